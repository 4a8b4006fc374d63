# The functional coverage model: what the tester's stimulus should reach on an endpoint. It says what was
# tried, and never how the device fared. docs/stimulus.md explains the keys.
format: 1

# Each field of each header in formats.py has a bin for its least and its greatest value, unless it is named here.
fields:
  without_bins:
    the test bed or the device chooses it: >-
      eth.dst eth.src vlan.pcp vlan.dei vlan.vid ipv4.src ipv4.dst ipv4.dscp ipv6.src ipv6.dst ipv6.dscp
      udp.dport bth.dqp seth.spdcid seth.dpdcid neth.spdcid neth.dpdcid peth.spdcid peth.dpdcid
    it follows from the rest of the frame: >-
      eth.ethertype vlan.ethertype ipv4.length ipv4.protocol ipv4.checksum ipv6.length ipv6.next_header
      srh.next_header srh.length srh.last_entry udp.length
    it has one lawful value on arrival: >-
      ipv4.version ipv4.ihl ipv4.flags ipv4.fragment_offset ipv6.version srh.routing_type srh.segments_left
      srh.flags udp.checksum tseth.ftype seth.cc_type seth.cc_fl neth.cc_type neth.cc_fl
    it reflects the device's own request: >-
      seth.entropy neth.entropy cc_state.tx_timestamp neth.tx_timestamp eeth.op eeth.tx_timestamp
    the groups below have its values: bth.opcode
  edges:  # where not every value of the field is defined
    ipv4.ttl: [1, 255]
    ipv6.hop_limit: [1, 255]
    udp.sport: [1, 0xFFFF]
    aeth.syndrome: [0x1F, 0x63]
    seth.m: [0, 2]
    neth.nack_reason: [0x01, 0x19]
    peth.ftype: [0, 1]
    erth.ftype: [0, 1]
    erth.op: [0, 1]

# Each value of a point is a bin, and so is each combination of the points of a cross.
groups:
  write:  # each write packet to the responder
    points:
      opcode: [first, middle, last, last_imm, only, only_imm]
      fate: [in_order, ahead, trimmed, duplicate, invalid]
    crosses: [[opcode, fate]]
  behind_a_hole:  # a write that arrives while an earlier PSN is missing
    points:
      kind: [plain, immediate]
      history: [first, after_trim, duplicate]
      mark: [none, ce]
      plane: [first, other]
      psn: [plain, across_the_wrap]
    crosses: [[kind, history, mark, plane, psn]]
  probe_at_a_hole:
    points:
      hole: [lost, trimmed]
      mark: [none, ce]
    crosses: [[hole, mark]]
  qp_state:  # a request, and the state of the QP that it names
    points:
      packet: [write, trimmed, probe]
      state: [ready, unconnected, destroyed, error]
    crosses: [[packet, state]]
  size:  # of a message
    points:
      role: [responder, requestor]
      bytes: ["0", "1", under_pmtu, pmtu, pmtu+1, more, 2^16, over_2^16, over_2^20, from_2^31]
    crosses: [[role, bytes]]
  address:  # a message that crosses a multiple of the boundary, or ends at the top of memory
    points:
      role: [responder, requestor]
      boundary: [2^16, 2^31, 2^32, 2^48, 2^63, 2^64]
    crosses: [[role, boundary]]
  key:  # the R_Key and address of a write
    points:
      region: [live, unknown, deregistered, read_only, wrong_above_bit_31]
  wrap:
    points:
      role: [responder, requestor]
      counter: [psn, msn, rqmsn, rcvd_bytes]
    crosses: [[role, counter]]
  resource:
    points:
      use:
        [window_edge, past_the_window, stash_full, past_the_stash, over_1024_receives, over_1024_posts,
         over_256_qps, several_peers, receive_posted_in_error]
  setbacks:  # two retransmissions of one packet, by their causes
    points:
      kind: [plain, immediate]
      first: [trim, refusal, loss]
      second: [trim, refusal, loss]
    crosses: [[kind, first, second]]
  sack:  # to the requestor
    points:
      order: [newest, overtaken_by_a_sack, overtaken_by_an_ack]
      mark: [none, skip, always_skip]
    crosses: [[order, mark]]

# Why a bin may be missed. A row holds for the bins that match one of its patterns, and the first such row counts.
# With `unless`, it holds only on a device or in a run that lacks that capability, hook, envelope or option.
misses:
  - bins: ["*bytes=from_2^31*"]
    reason: the tester holds a message in memory, and sends none over 1 MiB
  - bins: [field/seth.ack_psn_offset=*, field/seth.sack_offset=*, field/seth.mpr=0xff, field/cc_state.ooo_count=0x7fff]
    reason: it takes a window of 32,640 packets or more
  - bins: ["sack/order=overtaken_by_an_ack,mark=skip"]
    reason: the ACK lets packets out before the mark arrives, so a brief skip could not be judged
  - bins: [field/aeth.msn=0xffffff]
    reason: it takes 16 million messages on one QP
  - bins: [field/erth.port_status_mask=0x0]
    reason: a peer that says that none of its ports works could not be reached again
  - bins: ["*role=requestor*", setbacks/*, sack/*, "*over_1024_posts", field/aeth.*, field/seth.*, field/cc_state.*, field/neth.*]
    unless: requestor
    reason: the agent does not declare requestor
  - bins: ["*plane=other*"]
    unless: two_planes
    reason: it takes multi_plane and two cabled ports
  - bins: ["*immediate*", "*_imm*", "*stash*", "*receive*", field/immdt.*, "*rqmsn"]
    unless: immediates
    reason: the device's max_wimm is 0
  - bins: [field/ipv4.*]
    unless: ipv4
    reason: the run has no IPv4
  - bins: [field/ipv6.*]
    unless: ipv6
    reason: the run has no IPv6
  - bins: [field/srh.*]
    unless: srv6_srh
    reason: the run has no SRv6 with an SRH
  - bins: ["address/role=responder*"]
    unless: place_memory
    reason: the agent has no place_memory hook
  - bins: [field/meth.msn=*, "wrap/*msn"]
    unless: soak
    reason: it takes --soak, or for a requestor the preset_counters hook
  - bins: ["wrap/*rcvd_bytes", field/cc_state.rcvd_bytes=0xffffff]
    unless: soak
    reason: it takes a hook that presets the counter, or for a responder --soak
