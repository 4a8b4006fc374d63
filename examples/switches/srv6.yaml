# The switch that srv6.sh builds. docs/outside-switches.md has its verdicts.
format: 1
name: Linux 6.12 SRv6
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
  hop_fields:
    - to: "2001:db8:c::1"
      offset: 18
      width: 4
      egresses: [{value: 1, egress: 2}, {value: 2, egress: 3}, {value: 3, egress: 4}]
  usid_blocks:
    - block: "fcbb:bb00::"
      format: f3216
      un: [{usid: 0x0001}, {usid: 0x0003, flavours: [psp]}]
      ua: [{usid: 0xe001, egress: 3}]
      next: [{usid: 0x0002, egress: 2}]
      srh: yes
    - block: "fcbc::"
      format: f1616
      un: [{usid: 0x0001, flavours: [usd]}]
      next: [{usid: 0x0002, egress: 4}]
      srh: no # End.DT46 drops a packet that has segments left
  ecn: {min_bytes: 16000, max_bytes: 48000, at: enqueue}
  congestion:
    limit_bytes: 96000
    hold: [./srv6.sh, hold, "{port}", "{dscp}"]
    release: [./srv6.sh, release, "{port}", "{dscp}"]
    leak_frames: 1
