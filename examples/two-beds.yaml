# Two test beds with the same kind of NIC, for `mrc run -n 2`. It has not been run on hardware.
# The beds share their addresses, so they must not share a network.
format: 1
name: two beds
device: {ipv6: "2001:db8::2"}
tester: {ipv6: "2001:db8::1"}
beds:
  - name: left
    agent: [ssh, root@LEFT-HOST, ./mrc-agent]
    ports: [{interface: TESTER-PORT-1}]
    commands: {reset: [ssh, root@LEFT-HOST, ./reset-nic]}
  - name: right
    agent: [ssh, root@RIGHT-HOST, ./mrc-agent]
    ports: [{interface: TESTER-PORT-2}]
    commands: {reset: [ssh, root@RIGHT-HOST, ./reset-nic]}
