# The switch that ovs.sh builds. docs/outside-switches.md has its verdicts.
format: 1
name: Open vSwitch, userspace datapath
role: switch
ports:
  - {number: 1, interface: t1, device_mac: "02:00:00:00:02:01"}
  - {number: 2, interface: t2}
  - {number: 3, interface: t3}
  - {number: 4, interface: t4}
tester: {ipv4: 198.18.1.2, ipv6: "2001:db8:1::2"}
readings: {R4: label_high}
switch:
  routes:
    - {to: "2001:db8:a::1", egress: 2}
    - {to: 203.0.113.1, egress: 3}
  ecmp:
    - {to: "2001:db8:b::1", egresses: [2, 3, 4]}
    - {to: 203.0.113.2, egresses: [2, 3, 4]}
  hop_fields:
    - to: "2001:db8:c::1"
      offset: 18
      width: 4
      egresses: [{value: 1, egress: 2}, {value: 2, egress: 3}, {value: 3, egress: 4}]
    - to: "2001:db8:c::2"
      offset: 4
      width: 4
      egresses: [{value: 1, egress: 2}, {value: 2, egress: 3}, {value: 3, egress: 4}]
    - to: 203.0.113.3
      offset: 2
      width: 4
      egresses: [{value: 1, egress: 2}, {value: 2, egress: 3}, {value: 3, egress: 4}]
  usid_blocks:
    - block: "fcbb:bb00::"
      format: f3216
      un: [{usid: 0x0001}]
      ua: [{usid: 0xe001, egress: 3}]
      next: [{usid: 0x0002, egress: 2}]
      srh: no
  trimming: {size: 256, margin: 0, last_hop_ports: [3]}
  congestion:
    limit_bytes: 0
    hold: [./ovs.sh, hold, "{port}", "{dscp}"]
    release: [./ovs.sh, release, "{port}", "{dscp}"]
