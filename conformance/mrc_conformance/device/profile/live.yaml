# The test bed of `tox -e live`, which adds the agent's command.
format: 1
name: reference over veth
attachment: interfaces
ports:
  - {number: 1, interface: tester1}
  - {number: 2, interface: tester2, vlan: 100}
  - {number: 3, interface: tester3}
  - {number: 4, interface: tester4}
device: {ipv4: 192.0.2.2, ipv6: "2001:db8::2"}
tester: {ipv4: 192.0.2.1, ipv6: "2001:db8::1"}
dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}
srv6: {device_sid: "fcbb:bb00:2::", return_path: "fcbb:bb00:1::"}
# The reference works in arrival order, so the sentinel alone shows that it has caught up.
# It carries out a control call before it replies.
# Between reading its clock and sending, it spends some tens of microseconds in Python.
timing: {settle_ms: 5, control_delay_ms: 0, path_ns: 5000, unaccounted_ns: 60000}
