# The test bed of `tox -e live -- --subnet-per-plane`, which adds the agent's command.
format: 1
name: reference over veth, with a subnet for each plane
attachment: interfaces
ports:
  - number: 1
    interface: tester1
    device: {ipv4: 192.0.2.2, ipv6: "2001:db8:1::2"}
    tester: {ipv4: 192.0.2.1, ipv6: "2001:db8:1::1"}
  - number: 2
    interface: tester2
    vlan: 100
    device: {ipv4: 192.0.2.18, ipv6: "2001:db8:2::2"}
    tester: {ipv4: 192.0.2.17, ipv6: "2001:db8:2::1"}
  - number: 3
    interface: tester3
    device: {ipv4: 192.0.2.34, ipv6: "2001:db8:3::2"}
    tester: {ipv4: 192.0.2.33, ipv6: "2001:db8:3::1"}
  - number: 4
    interface: tester4
    device: {ipv4: 192.0.2.50, ipv6: "2001:db8:4::2"}
    tester: {ipv4: 192.0.2.49, ipv6: "2001:db8:4::1"}
dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}
srv6: {}
# As in live.yaml.
timing: {settle_ms: 5, control_delay_ms: 0, path_ns: 5000, unaccounted_ns: 60000}
