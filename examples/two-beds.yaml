# Two test beds with the same kind of NIC, for `mrc run -n 2`. It has not been run on hardware.
format: 1
name: two beds
device: {ipv6: "2001:db8::2"}
tester: {ipv6: "2001:db8::1"}
beds:
  - name: left
    agent: [ssh, LEFT-HOST, ./mrc-agent]
    ports: [{interface: TESTER-PORT-1}]
    commands: {reset: [ssh, LEFT-HOST, ./reset-nic]}
  - name: right
    agent: [ssh, RIGHT-HOST, ./mrc-agent]
    ports: [{interface: TESTER-PORT-2}]
    commands: {reset: [ssh, RIGHT-HOST, ./reset-nic]}
