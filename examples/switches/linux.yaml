# The switch that linux.sh builds. docs/outside-switches.md has its verdicts.
format: 1
name: Linux forwarding with nftables
role: switch
device: {ipv6: "2001:db8:1::1"}
ports:
  - {number: 1, interface: t1}
  - {number: 2, interface: t2, addresses: ["2001:db8:2::2", 198.18.2.2]}
  - {number: 3, interface: t3, addresses: ["2001:db8:3::2", 198.18.3.2]}
  - {number: 4, interface: t4, addresses: ["2001:db8:4::2", 198.18.4.2]}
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
      srh: yes
  trimming: {size: 256, margin: 0, last_hop_ports: [3]}
  ecn: {min_bytes: 32000, max_bytes: 32000, at: enqueue}
  congestion:
    limit_bytes: 96000
    hold: [./linux.sh, hold, "{port}", "{dscp}"]
    release: [./linux.sh, release, "{port}", "{dscp}"]
    leak_frames: 1
