# A four-port NIC with two ports cabled to the tester. An illustration: it has not been run on hardware.
# ssh needs a key and a known host. The commands start in root's home, and all but mrc-agent are yours to write.
format: 1
name: four-port NIC
attachment: interfaces
agent: [ssh, root@DEVICE-HOST, ./mrc-agent, --libmrc, /opt/vendor/lib/libmrc.so, --declare, trim_lasthop]
ports:
  - {number: 1, interface: TESTER-PORT-1}
  - {number: 2, interface: TESTER-PORT-2, vlan: 100}
uncabled_ports: [3, 4]
device: {ipv6: "2001:db8::2"}
tester: {ipv6: "2001:db8::1"}
srv6: {device_sid: "fcbb:bb00:2::", return_path: "fcbb:bb00:1::"}
udp_port: 4791
dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}
limits: {sack_threshold: 16384, trim_size: 256}
timing: {settle_ms: 50, reply_timeout_ms: 1000}
settings:
  udp_port: fixed
  dscp_trimmed: [ssh, root@DEVICE-HOST, ./set-trimmed-dscp, "{value}"]
commands:
  identify: [ssh, root@DEVICE-HOST, ./firmware-version]
  on_failure: [ssh, root@DEVICE-HOST, ./dump-counters]
  reset: [ssh, root@DEVICE-HOST, ./reset-nic]
