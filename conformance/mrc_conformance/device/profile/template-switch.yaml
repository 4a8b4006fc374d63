# A device profile for a switch on real interfaces. docs/switches.md describes every key.
format: 1
name: my-switch
role: switch

# The tester sends on the first port and listens on all. It answers for each port's addresses,
# which are the switch's next hops. A name stands for {port} in the commands below.
ports:
  - {number: 1, interface: TESTER-INTERFACE-1}
  - {number: 2, interface: TESTER-INTERFACE-2, addresses: ["2001:db8:2::2"], name: Ethernet8}
  - {number: 3, interface: TESTER-INTERFACE-3, addresses: ["2001:db8:3::2"], name: Ethernet16}
device: {ipv6: "2001:db8:1::1"} # the switch's address on the first port
tester: {ipv6: "2001:db8:1::2"}

# dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}
# pmtus: [1024, 4096]
# readings: {R4: label_high} # for hop fields over IPv6: the top half of the EV; or port_high

# How the switch is configured. Only routes is needed; what is left out is not tested.
switch:
  routes:
    - {to: "2001:db8:a::1", egress: 2}
    - {to: "2001:db8:a::2", egress: 3}
  # ecmp:
  #   - {to: "2001:db8:b::1", egresses: [2, 3]}
  # hop_fields:
  #   - {to: "2001:db8:c::1", offset: 0, width: 10, egresses: [{value: 1, egress: 2}, {value: 2, egress: 3}]}
  # usid_blocks:
  #   - block: "fcbb:bb00::"
  #     format: f3216
  #     un: [{usid: "0001", flavours: [psp, usd]}]
  #     ua: [{usid: e001, egress: 3}]
  #     next: [{usid: "0002", egress: 2}]
  # trimming: {size: 256, margin: 4, last_hop_ports: [3]}
  # ecn: {min_bytes: 100000, max_bytes: 400000, at: dequeue}
  # congestion:
  #   limit_bytes: 1000000
  #   hold: [ssh, admin@SWITCH, ./queue, hold, "{port}", "{dscp}"]
  #   release: [ssh, admin@SWITCH, ./queue, release, "{port}", "{dscp}"]
