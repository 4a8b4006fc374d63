# A SONiC switch, as docs/switches.md configures it. NOT RUN ON HARDWARE.
format: 1
name: SONiC switch
role: switch
ports:
  - {number: 1, interface: eth1, name: Ethernet0}
  - {number: 2, interface: eth2, name: Ethernet8, addresses: ["2001:db8:2::2"]}
  - {number: 3, interface: eth3, name: Ethernet16, addresses: ["2001:db8:3::2"]}
device: {ipv6: "2001:db8:1::1"}
tester: {ipv6: "2001:db8:1::2"}
dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}
switch:
  routes:
    - {to: "2001:db8:a::1", egress: 2}
    - {to: "2001:db8:a::2", egress: 3}
  ecmp:
    - {to: "2001:db8:b::1", egresses: [2, 3]}
  usid_blocks:
    - block: "fcbb:bb00::"
      format: f3216
      un: [{usid: "0001", flavours: [usd]}] # [psp, usd] in releases up to 202505
      next: [{usid: "0002", egress: 2}]
  trimming: {size: 256, margin: 4} # 206 on a Tomahawk 5
  ecn: {min_bytes: 100000, max_bytes: 400000, at: dequeue}
  congestion:
    limit_bytes: 1000000
    hold: [ssh, admin@SWITCH, ./sonic-queue, hold, "{port}", "{dscp}"]
    release: [ssh, admin@SWITCH, ./sonic-queue, release, "{port}", "{dscp}"]
    classes: [no_trim, trimmable, retransmit] # control shares its queue with the switch's own protocols
    leak_frames: 8
    timeout_s: 90
