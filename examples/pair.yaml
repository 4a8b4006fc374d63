# One device of `mrc pair`, with the lab's faults and mirror (docs/pair.md). The other profile needs only name, agent and device.
format: 1
name: vendor-a
agent: [ssh, root@HOST-A, ./mrc-agent, --libmrc, /opt/vendor/lib/libmrc.so]
device: {ipv6: "2001:db8::2"}
commands:
  identify: [ssh, root@HOST-A, ibv_devinfo]
pair:
  faults:
    # The commands are SONiC's. Ethernet8 is cabled to one of several ports of this device.
    - name: port 2 down
      start: [ssh, admin@SWITCH, sudo, config, interface, shutdown, Ethernet8]
      stop: [ssh, admin@SWITCH, sudo, config, interface, startup, Ethernet8]
  # The switch mirrors both directions to this machine. tcpdump needs root or CAP_NET_RAW.
  mirror: [tcpdump, -i, MIRROR-INTERFACE, -U, -w, "-"]
