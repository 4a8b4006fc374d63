# The requirements of OCP MRC 1.0 (2026-03-21), paraphrased. An id is MRC-<section>-<n>; it is never
# dropped or reused. docs/requirements.md explains the levels, roles and other keys.
format: 1
revision: "1.0"
requirements:
  - id: MRC-6.2.1-1
    level: MUST
    role: req
    statement: Work requests complete in the order they were posted.
  - id: MRC-6.2.2-1
    level: DEF
    role: any
    statement: Only the twelve MRC opcodes are sent, each with its own header stack.
  - id: MRC-6.2.2-2
    level: DEF
    role: req
    statement: >-
      A message is one Only packet, or First, any number of Middle, and Last; immediate data rides on the
      final packet alone.
  - id: MRC-6.2.2.1-1
    level: MUST
    role: any
    statement: Every packet carries a correct iCRC.
  - id: MRC-6.2.2.1-2
    level: DEF
    role: req
    statement: BTH.ts is 1 exactly when a TSETH follows the METH.
  - id: MRC-6.2.2.1-3
    level: DEF
    role: req
    statement: BTH.rtx is 0 on a packet's first transmission.
  - id: MRC-6.2.2.1-4
    level: DEF
    role: req
    statement: >-
      Requests go to the peer's QPN with PSNs that start at the agreed value and rise by one per packet.
  - id: MRC-6.2.2.1-5
    level: DEF
    role: sw
    statement: A frame's iCRC and IPv4 header checksum are still valid after forwarding and marking.
    source: RoCEv2's invariant CRC, which MRC keeps
  - id: MRC-6.2.2.2-1
    level: MUST
    role: req
    statement: Every packet of a message except its last holds exactly one PMTU of payload.
  - id: MRC-6.2.2.2-2
    level: MUST
    role: req
    statement: Every write packet has a RETH, whose address rises by one PMTU from packet to packet.
  - id: MRC-6.2.2.2-3
    level: DEF
    role: req
    statement: The R_Key is the same in all packets of a message.
  - id: MRC-6.2.2.2-4
    level: DEF
    role: req
    statement: dmalen is the length of the whole work request, in every packet.
    readings: [R12]
  - id: MRC-6.2.2.2-5
    level: MUST
    role: rsp
    statement: Each packet is checked against the memory region's bounds.
    readings: [R12]
  - id: MRC-6.2.2.2-6
    level: DEF
    role: req
    statement: >-
      The payload is the posted buffer's bytes, padded to four bytes with BTH.pad saying how many were added.
  - id: MRC-6.2.2.3-1
    level: DEF
    role: req
    statement: A TSETH that carries a timestamp has ftype 1; tsr 0 means 128 ns units.
  - id: MRC-6.2.2.3-2
    level: SHOULD
    role: req
    statement: >-
      The timestamp is taken within 0.5 µs of transmission, from a clock of 128 ns or finer. Measuring it
      needs hardware timestamps.
  - id: MRC-6.2.2.3-3
    level: SHOULD
    role: req
    statement: Timestamps are taken where jitter is least.
    untestable: Where in its pipeline a device takes a timestamp does not show from outside.
  - id: MRC-6.2.2.4-1
    level: DEF
    role: req
    statement: Every write packet has a METH whose MSN names its message.
    readings: [R13]
  - id: MRC-6.2.2.4-2
    level: DEF
    role: req
    statement: >-
      RQMSN steps once per WriteIMM message and is the same in all its packets; elsewhere it means nothing.
    readings: [R13]
  - id: MRC-6.2.3-1
    level: MUST
    role: req
    statement: Loss is recovered by a timer, per packet or per connection.
  - id: MRC-6.2.3-2
    level: MUST
    role: req
    statement: Loss is also recovered faster than by the timer; the algorithm is free.
    bound: true
  - id: MRC-6.2.3-3
    level: MUST
    role: rsp
    statement: Trimmed packets can be received.
  - id: MRC-6.2.4-1
    level: DEF
    role: req
    statement: >-
      A transport NAK (invalid request, remote access, remote operational) fails the work request with the
      matching status, moves the QP to ERROR and flushes the rest.
  - id: MRC-6.2.4-2
    level: DEF
    role: req
    statement: >-
      Running out of retries through reliability NACKs is a class B error: retry-exceeded status, ERROR,
      flush.
  - id: MRC-6.2.4-3
    level: DEF
    role: req
    statement: An acknowledgement of something never sent, or long complete, is dropped without effect.
  - id: MRC-6.2.4-4
    level: DEF
    role: req
    statement: A local protection error fails the work request as in RC.
  - id: MRC-6.3-1
    level: MUST
    role: rsp
    statement: Packets are taken in any order, across message boundaries.
  - id: MRC-6.3-2
    level: MUST
    role: rsp
    statement: Immediate data is kept while its message is incomplete.
  - id: MRC-6.3-3
    level: MUST
    role: rsp
    statement: Transport ACKs, SACKs and NACKs can all be sent.
  - id: MRC-6.3.1-1
    level: DEF
    role: rsp
    statement: >-
      RC's header checks still apply: a bad iCRC, transport version, P_Key or QPN is dropped without reply or
      effect.
  - id: MRC-6.3.1-2
    level: MUST
    role: rsp
    statement: Arriving ahead of ePSN (cack_psn + 1) is never by itself grounds for a drop.
  - id: MRC-6.3.1-3
    level: MUST
    role: rsp
    statement: >-
      Every PSN in [ePSN, ePSN + max_psn_range) is valid: accepted, or refused with a resource NACK.
  - id: MRC-6.3.1-4
    level: MUST
    role: rsp
    statement: An accepted packet gets a transport ACK where RC would send one.
    readings: [R14]
  - id: MRC-6.3.1-5
    level: MUST
    role: rsp
    statement: >-
      A packet already received, up to 2^23 behind ePSN or inside the window, is a valid duplicate:
      acknowledged, and never completed twice.
    readings: [R15, R33]
  - id: MRC-6.3.1-6
    level: MUST
    role: rsp
    statement: A packet outside those ranges changes no memory and no state.
    readings: [R2]
  - id: MRC-6.3.1-7
    level: INFO
    role: rsp
    statement: A packet whose source or destination IP address is not the connection's is dropped.
    source: RC's validation of a request, which §6.3.1 keeps, as Linux's Soft-RoCE driver carries it out
  - id: MRC-6.3.2-1
    level: SHOULD
    role: rsp
    statement: Payload is placed on arrival, without waiting for earlier packets.
  - id: MRC-6.3.2-2
    level: MUST
    role: rsp
    statement: A WriteIMM completes only once its own data and that of every earlier request is in memory.
  - id: MRC-6.3.2-3
    level: DEF
    role: rsp
    statement: WriteIMM completions come in the order sent, each once, with the right immediate value.
  - id: MRC-6.3.2-4
    level: DEF
    role: rsp
    statement: Each payload lands at its packet's RETH address, and no other byte changes.
  - id: MRC-6.3.3-1
    level: MUST
    role: rsp
    statement: Up to max_wimm_inflight immediate values are held until their completions.
  - id: MRC-6.3.3-2
    level: DEF
    role: rsp
    statement: >-
      A WriteIMM with no receive posted gives NAK remote operational error and ERROR; RNR NAK is never sent.
  - id: MRC-6.3.5-1
    level: DEF
    role: rsp
    statement: >-
      An unsupported or reserved opcode (Send, Read, Atomic among them) gives NAK invalid request and ERROR.
    readings: [R16]
  - id: MRC-6.3.5-2
    level: DEF
    role: rsp
    statement: >-
      A non-empty write with a bad R_Key, region permission or address gives NAK remote access error and
      ERROR; that packet writes nothing.
  - id: MRC-6.3.5-3
    level: DEF
    role: rsp
    statement: >-
      A payload length that contradicts the opcode (Only 0..PMTU, First and Middle exactly PMTU, Last 1..PMTU)
      gives NAK invalid request.
  - id: MRC-6.3.5-4
    level: DEF
    role: rsp
    statement: A payload that contradicts the packet's own dmalen gives NAK invalid request.
    readings: [R12]
  - id: MRC-6.3.5-5
    level: DEF
    role: rsp
    statement: A WriteIMM that finds no room for its immediate value gives NAK invalid request (class C).
    readings: [R31]
  - id: MRC-6.3.5-6
    level: DEF
    role: rsp
    statement: >-
      Order is never an error: no PSN-sequence NAK, no opcode-sequence NAK.
  - id: MRC-6.3.5-7
    level: INFO
    role: rsp
    statement: A QP in ERROR flushes its receives, both those that were waiting and those posted later.
    source: RC's fault classes, which Table 6-14 keeps, as Linux's Soft-RoCE driver carries them out
  - id: MRC-6.3.5-8
    level: INFO
    role: rsp
    statement: >-
      An error that ends a responder's QP is reported, in the completion of the receive that it belongs to, or
      else as an asynchronous event.
    source: RC's fault classes, which Table 6-14 keeps, from a summary of InfiniBand's section 9.9.3
    hook: true
  - id: MRC-6.4-1
    level: MUST
    role: rsp
    statement: The credit field of every ACK's AETH is 0x1F.
  - id: MRC-6.5.1-1
    level: DEF
    role: any
    statement: Reliability probes and their answers use up no PSN.
  - id: MRC-7.2.1-1
    level: MUST
    role: req
    statement: A SACK never completes a work request; only a transport ACK does.
  - id: MRC-7.2.1-2
    level: DEF
    role: req
    statement: A packet that was SACKed and then NAKed by the transport fails its work request.
  - id: MRC-7.3-1
    level: MUST
    role: any
    statement: Endpoint requests and responses go to QPN 2.
  - id: MRC-7.3-2
    level: DEF
    role: rsp
    statement: An endpoint response repeats the request's op and the low 16 bits of its BTH.PSN.
  - id: MRC-7.3-3
    level: MUST
    role: any
    statement: >-
      Lost, repeated or reordered endpoint packets cause no fault and disturb no QP; no retry is owed.
  - id: MRC-7.3-4
    level: SHOULD
    role: rsp
    statement: Endpoint responses account for service time.
    needs: [service_time]
  - id: MRC-7.4.1-1
    level: MUST
    role: req
    statement: Unacknowledged requests are retransmitted when the local ACK timer runs out.
  - id: MRC-7.4.1-2
    level: MUST
    role: req
    statement: The timeout is set per QP.
  - id: MRC-7.4.2-1
    level: DEF
    role: req
    statement: The first `linear` retries (0..7) each wait 1.024 µs × 2^timeout.
    readings: [R17]
  - id: MRC-7.4.2-2
    level: DEF
    role: req
    statement: Exponential retry i waits the linear time × 2^(i+1), at most 1.024 µs × 2^24.
    readings: [R17]
  - id: MRC-7.4.2-3
    level: DEF
    role: req
    statement: After linear + exponential retries with no acknowledgement the QP enters ERROR.
  - id: MRC-7.4.2-4
    level: DEF
    role: req
    statement: An exponential count of 25 retries for ever.
  - id: MRC-7.4.3-1
    level: MUST
    role: req
    statement: In ECMP and structured modes the EV is in the UDP source port and, on IPv6, the flow label.
  - id: MRC-7.4.3-2
    level: MUST
    role: req
    statement: In SRv6 mode the EV is in the outer destination address and, if used, the SRH.
  - id: MRC-7.4.4-1
    level: MUST
    role: req
    statement: Every retransmission has BTH.rtx set.
  - id: MRC-7.4.4-2
    level: SHOULD
    role: req
    statement: A packet that was acknowledged while waiting for retransmission is not sent again.
  - id: MRC-7.4.4-3
    level: SHOULD
    role: req
    statement: >-
      A packet named by a retriable NACK is sent again, up to the retry limit, unless known to be received.
  - id: MRC-7.4.4-4
    level: MUST
    role: req
    statement: A NACK past the retry limit moves the QP to ERROR at once.
    readings: [R30]
  - id: MRC-7.4.4-5
    level: MUST
    role: req
    statement: UNEXP_EVENT moves the QP to ERROR at once, with remote-operation-error status.
  - id: MRC-7.4.4-6
    level: MUST
    role: req
    statement: All seven NACK reasons are understood.
  - id: MRC-7.4.4-7
    level: MUST
    role: rsp
    statement: NO_BITMAP, NO_PKT_BUFFER, NO_RESOURCE, PSN_OOR_WINDOW and UNEXP_EVENT are supported.
    readings: [R2]
    hook: true
  - id: MRC-7.4.4-8
    level: MUST
    role: req
    statement: After a NACK-driven retransmission the packet's timer restarts at its base value.
    readings: [R17]
  - id: MRC-7.4.4-9
    level: SHOULD
    role: req
    statement: The retransmission avoids the EV that the NACK reported.
  - id: MRC-7.4.4-10
    level: MUST
    role: rsp
    statement: >-
      A request's timestamp comes back in the SACK that it triggers, unless service time is compensated or
      masked (§7.5.5.8).
  - id: MRC-7.4.4-11
    level: MUST
    role: req
    statement: No PSN beyond the cumulative acknowledgement + max_psn_range is sent.
    readings: [R18]
  - id: MRC-7.4.4-12
    level: DEF
    role: req
    statement: >-
      A retransmission differs from the original only in rtx and DSCP (and in path, timestamp and ack
      request).
  - id: MRC-7.4.4-13
    level: INFO
    role: req
    statement: Retransmissions obey the congestion window like any packet.
    needs: [nscc]
  - id: MRC-7.4.5-1
    level: MUST
    role: req
    statement: Packets that are merely reordered or queued are not retransmitted wholesale.
    bound: true
  - id: MRC-7.4.5-2
    level: MUST
    role: req
    statement: SACK-based loss detection retransmits a given packet once at most.
  - id: MRC-7.4.6-1
    level: MUST
    role: rsp
    statement: A reliability probe is answered by a SACK with pr = 1.
  - id: MRC-7.4.6-2
    level: MUST
    role: rsp
    statement: That SACK has the probe id in ack_psn_offset.
  - id: MRC-7.4.6-3
    level: MUST
    role: rsp
    statement: A probe's BTH.PSN is neither interpreted nor echoed.
    readings: [R9]
  - id: MRC-7.4.6-4
    level: MUST
    role: req
    statement: A probe response's BTH.PSN is not interpreted, and its ack_psn_offset acknowledges nothing.
  - id: MRC-7.4.6-5
    level: INFO
    role: req
    statement: Outstanding probes have distinct ids.
  - id: MRC-7.4.6-6
    level: SHOULD
    role: rsp
    statement: Probes are answered about as fast as data.
  - id: MRC-7.4.6-7
    level: MUST
    role: rsp
    statement: >-
      A probe's SACK obeys every SACK rule: a true cack_psn and bitmap, and reflected entropy.
  - id: MRC-7.4.7-1
    level: MUST
    role: rsp
    statement: An EV probe on any traffic class is answered, to its source address, with its id.
    readings: [R29]
  - id: MRC-7.4.7-2
    level: INFO
    role: rsp
    statement: The answer travels in the control class.
    readings: [R10]
  - id: MRC-7.4.7-3
    level: INFO
    role: req
    statement: Outstanding EV probes have distinct ids and leave on the EV and port asked for.
    needs: [ev_probe]
  - id: MRC-7.4.8-1
    level: DEF
    role: req
    statement: A port status update has one bit per local port, 1 for reachable.
    readings: [R19]
    needs: [port_status]
  - id: MRC-7.4.8-2
    level: DEF
    role: rsp
    statement: A port status update is answered with its id.
  - id: MRC-7.4.8-3
    level: INFO
    role: any
    statement: Both the update and its answer travel in the control class.
  - id: MRC-7.4.8-4
    level: INFO
    role: req
    statement: Planes that the peer reports down stop being used, and are used again once reported up.
  - id: MRC-7.5-1
    level: MUST
    role: any
    statement: >-
      PSN arithmetic is modulo 2^24: everything works across the wrap.
  - id: MRC-7.5-2
    level: MUST
    role: rsp
    statement: cack_psn is the last PSN before the first hole; it never goes back and never passes a hole.
  - id: MRC-7.5-3
    level: MUST
    role: rsp
    statement: cack_psn and the highest received PSN start at the initial PSN − 1.
  - id: MRC-7.5-4
    level: MUST
    role: rsp
    statement: Trimmed packets do not count as received in any state or counter.
  - id: MRC-7.5-5
    level: MUST
    role: rsp
    statement: The lowest unreported PSN is tracked.
    untestable: The variable is internal; what it does to the bitmap's base is judged under MRC-7.5.2.2-3.
  - id: MRC-7.5.1-1
    level: MUST
    role: rsp
    statement: >-
      rcv_cwnd_pen is 0..127, and 0 on a QP with responder flow control switched off; each QP can switch it
      off.
  - id: MRC-7.5.1-2
    level: INFO
    role: req
    statement: >-
      A penalty shrinks the window: 64 for one RTT halves it, 127 takes it to one packet per RTT, 0 does
      nothing.
    needs: [nscc]
  - id: MRC-7.5.1-3
    level: INFO
    role: req
    statement: With restore_cwnd set, the earlier window returns when the penalty ends.
    needs: [nscc]
  - id: MRC-7.5.1.1-1
    level: DEF
    role: rsp
    statement: SACK, NACK and ACK are addressed to the requestor's QPN.
  - id: MRC-7.5.2-1
    level: SHOULD
    role: rsp
    statement: >-
      A SACK goes out once the bytes since the last one pass the threshold, each packet counting at least 1
      KiB.
    readings: [R20]
  - id: MRC-7.5.2-2
    level: SHOULD
    role: rsp
    statement: A packet with the ack-request bit triggers a SACK.
  - id: MRC-7.5.2-3
    level: SHOULD
    role: rsp
    statement: An ECN-marked packet triggers a SACK.
  - id: MRC-7.5.2-4
    level: SHOULD
    role: rsp
    statement: A packet with rtx set triggers a SACK.
  - id: MRC-7.5.2-5
    level: MUST
    role: req
    statement: The last packet before the sender goes idle has the ack-request bit.
  - id: MRC-7.5.2-6
    level: MUST
    role: rsp
    statement: >-
      Once an ack-request packet and all before it have arrived, in any order, a SACK follows, at the latest
      when no hole remains.
  - id: MRC-7.5.2-7
    level: MUST
    role: rsp
    statement: A non-zero SACK.mpr is the range that the responder really tracks.
    readings: [R8]
  - id: MRC-7.5.2.1-1
    level: MUST
    role: rsp
    statement: >-
      SACK and NACK return the request's flow label and UDP source port in their entropy field, in every
      routing mode.
    readings: [R4, R27]
  - id: MRC-7.5.2.1-2
    level: MUST
    role: rsp
    statement: An entropy part that the request lacked (the flow label on IPv4) is returned as zero.
  - id: MRC-7.5.2.1-3
    level: SHOULD
    role: rsp
    statement: Control packets themselves travel on a working path.
    readings: [R4]
  - id: MRC-7.5.2.2-1
    level: MUST
    role: rsp
    statement: The bitmap tells the true state of 64 PSNs from cack_psn + sack_offset.
    readings: [R5]
  - id: MRC-7.5.2.2-2
    level: INFO
    role: rsp
    statement: >-
      The bitmap normally lies inside the window, at or above cack_psn; a negative offset is lawful.
    readings: [R6]
  - id: MRC-7.5.2.2-3
    level: INFO
    role: rsp
    statement: >-
      Bases favour the lowest unreported PSN and move up, so that every received packet gets reported.
    readings: [R6]
  - id: MRC-7.5.2.2-4
    level: DEF
    role: rsp
    statement: ack_psn_offset is the triggering PSN − cack_psn, as a signed 16-bit number.
    readings: [R15]
  - id: MRC-7.5.2.2-5
    level: MUST
    role: rsp
    statement: ooo_count equals how many PSNs past the first hole have arrived.
  - id: MRC-7.5.2.3-1
    level: DEF
    role: rsp
    statement: A SACK's rtx bit is that of its triggering packet.
  - id: MRC-7.5.2.3-2
    level: DEF
    role: rsp
    statement: After an ECN-marked trigger, m is SKIP or ALWAYS_SKIP. It is never 3.
  - id: MRC-7.5.3-1
    level: MUST
    role: rsp
    statement: >-
      A trimmed packet is never placed and never completes anything, however much payload is left in it.
    readings: [R34]
  - id: MRC-7.5.3-2
    level: MUST
    role: rsp
    statement: A packet dropped for want of a bitmap or a buffer gets a NACK naming that resource.
    readings: [R11]
    hook: true
  - id: MRC-7.5.3-3
    level: MUST
    role: rsp
    statement: A packet with the trimmed DSCP gets a TRIMMED NACK.
    needs: [trim_nack]
  - id: MRC-7.5.3-4
    level: MUST
    role: rsp
    statement: The trimmed DSCP, and the last-hop DSCP if supported, can be configured.
    needs: [trim_nack]
  - id: MRC-7.5.3-5
    level: MUST
    role: rsp
    statement: A last-hop trim gets TRIMMED_LASTHOP or TRIMMED.
    needs: [trim_nack, trim_lasthop]
  - id: MRC-7.5.3-6
    level: DEF
    role: rsp
    statement: A NACK names the packet's PSN and repeats its rtx bit.
  - id: MRC-7.5.3-7
    level: SHOULD
    role: rsp
    statement: The NACK goes out promptly.
  - id: MRC-7.5.3-8
    level: MUST
    role: req
    statement: >-
      A packet named by either trim NACK is sent again, unless known to be received or out of retries.
  - id: MRC-7.5.3-9
    level: MUST
    role: req
    statement: Transfers finish against a peer that sends no trim NACKs.
  - id: MRC-7.5.3-10
    level: SHOULD
    role: sw
    statement: A trimmed frame keeps all encapsulation, the BTH and the TSETH.
    needs: [trimming]
  - id: MRC-7.5.3-11
    level: MUST
    role: rsp
    statement: An error in processing the bitmap draws a NACK.
    readings: [R11]
    hook: true
  - id: MRC-7.5.3-12
    level: MUST
    role: sw
    statement: A trimmable packet is trimmed when its queue does not admit it, and only then.
    source: Ultra Ethernet §4.1, through a summary
    needs: [trimming]
  - id: MRC-7.5.3-13
    level: MUST
    role: sw
    statement: A trimmed frame keeps at least the trim size, and is no longer than the original.
    source: Ultra Ethernet §4.1, through a summary
    readings: [R26]
    needs: [trimming]
  - id: MRC-7.5.3-14
    level: SHOULD
    role: sw
    statement: >-
      Trimming changes only the DSCP, length and checksum of the outermost IP header; the hop limit falls as
      for any packet.
    source: Ultra Ethernet §4.1, through a summary
    needs: [trimming]
  - id: MRC-7.5.3-15
    level: MUST
    role: sw
    statement: A trimmed packet's IP length and IPv4 header checksum are corrected.
    source: >-
      Ultra Ethernet §4.1, through a summary. That this holds for IPv6's payload length is inferred, and only
      warns.
    readings: [R26]
    needs: [trimming]
  - id: MRC-7.5.3-16
    level: SHOULD
    role: sw
    statement: A trimmed packet keeps its ECN bits, and is not marked.
    source: Ultra Ethernet §4.1, through a summary
    needs: [trimming]
  - id: MRC-7.5.3-17
    level: SHOULD
    role: sw
    statement: A trimmed packet takes the path of the original.
    source: Ultra Ethernet §4.1, through a summary
    needs: [trimming]
  - id: MRC-7.5.3-18
    level: INFO
    role: sw
    statement: A trimmed packet still has the trimmed DSCP once its SRv6 header is removed.
    source: Ultra Ethernet §4.1, through a summary. It asks this of any tunnel; that SRv6 is one is inferred.
    needs: [srv6]
  - id: MRC-7.5.4-1
    level: MUST
    role: rsp
    statement: With dynamic MPR off, SACK.mpr is 0.
    readings: [R8]
  - id: MRC-7.5.4-2
    level: MUST
    role: req
    statement: With dynamic MPR off, SACK.mpr is ignored.
  - id: MRC-7.5.4-3
    level: MUST
    role: rsp
    statement: With dynamic MPR on, every SACK has a non-zero mpr.
    needs: [dynamic_mpr]
  - id: MRC-7.5.4-4
    level: MUST
    role: req
    statement: A new mpr is adopted from a SACK that advances cack_psn.
    needs: [dynamic_mpr]
  - id: MRC-7.5.4-5
    level: MUST
    role: req
    statement: After a shrink, new packets and retransmissions beyond cack_psn + mpr wait.
    needs: [dynamic_mpr]
  - id: MRC-7.5.4-6
    level: SHOULD
    role: req
    statement: A zero mpr while dynamic MPR is on is reported to software.
    needs: [dynamic_mpr]
    hook: true
  - id: MRC-7.5.5-1
    level: DEF
    role: rsp
    statement: BTH.PSN is cack_psn in an ACK and a SACK, and the packet's PSN in a NACK.
    readings: [R9, R14]
  - id: MRC-7.5.5-2
    level: DEF
    role: any
    statement: spdcid and dpdcid hold the low 16 bits of the two QPNs.
    readings: [R3]
  - id: MRC-7.5.5-3
    level: INFO
    role: any
    statement: An IPv4 packet has the don't-fragment bit set.
    source: RoCEv2's CA17-7, known at second hand; §7.5.5 has the IP header follow RoCE's rules
  - id: MRC-7.5.5.1-1
    level: DEF
    role: rsp
    statement: SACK, NACK and ACK carry the control DSCP.
  - id: MRC-7.5.5.1-2
    level: MUST
    role: req
    statement: >-
      Data carries the configured data DSCP (trimmable or no-trim); retransmissions may carry the retransmit
      DSCP.
  - id: MRC-7.5.5.1-3
    level: DEF
    role: req
    statement: Reliability probes carry a data or the control DSCP.
    readings: [R10]
  - id: MRC-7.5.5.1-4
    level: SHOULD
    role: sw
    statement: The control class has priority over data, and is neither trimmed nor subject to WRED.
  - id: MRC-7.5.5.1-5
    level: SHOULD
    role: sw
    statement: Data classes are best-effort (no PFC pause) and ECN-marked.
  - id: MRC-7.5.5.1-6
    level: DEF
    role: sw
    statement: >-
      Of the data DSCPs, only trimmable ones are trimmed; the result carries the trimmed or last-hop DSCP and
      travels in the high class.
    needs: [trimming]
  - id: MRC-7.5.5.2-1
    level: MUST
    role: any
    statement: The UDP destination port can be configured, and defaults to 4971.
    readings: [R1]
  - id: MRC-7.5.5.2-2
    level: MUST
    role: any
    statement: The UDP checksum is zero.
  - id: MRC-7.5.5.2-3
    level: DEF
    role: sw
    statement: Trimming leaves the UDP length at its original value.
    needs: [trimming]
  - id: MRC-7.5.5.2-4
    level: DEF
    role: sw
    statement: A packet with a zero UDP checksum is forwarded with it, over IPv6 too.
    source: MRC §7.5.5.2, by which every packet has one
  - id: MRC-7.5.5.3-1
    level: DEF
    role: any
    statement: >-
      SACKs, NACKs and probes have se, m, pad, the transport version, BTH byte 4 and the low four bits of byte
      8 at zero. Table 7-11 covers neither transport ACKs nor endpoint packets, so they are bound only in
      their version; the other fields of an endpoint packet draw a warning.
  - id: MRC-7.5.5.3-2
    level: DEF
    role: any
    statement: Those fields, the version aside, are ignored on receipt.
  - id: MRC-7.5.5.3-3
    level: DEF
    role: rsp
    statement: BTH.ts is never set on a response.
  - id: MRC-7.5.5.3-4
    level: DEF
    role: any
    statement: Control packets carry the provisioned P_Key.
    readings: [R21]
  - id: MRC-7.5.5.4-1
    level: DEF
    role: rsp
    statement: A SACK has cc_type 0 and an 8-byte CC_STATE.
  - id: MRC-7.5.5.4-2
    level: DEF
    role: rsp
    statement: >-
      rcvd_bytes is the running sum of (UDP length + 40), in 256-byte units rounded up, modulo 2^24 or a
      narrower declared width.
    readings: [R22]
  - id: MRC-7.5.5.5-1
    level: DEF
    role: rsp
    statement: pr is set only in answer to a probe.
  - id: MRC-7.5.5.6-1
    level: MUST
    role: rsp
    statement: A trim NACK's UDP length field is the trimmed packet's original length.
    readings: [R7]
    needs: [trim_nack]
  - id: MRC-7.5.5.6-2
    level: DEF
    role: rsp
    statement: nack_reason is one of the seven defined values, and cc_type is 2.
  - id: MRC-7.5.5.6-3
    level: DEF
    role: rsp
    statement: A NACK returns the packet's timestamp, or 0 if it had none.
    readings: [R23]
  - id: MRC-7.5.5.6-4
    level: DEF
    role: sw
    statement: >-
      Trim NACKs and trimmed packets are forwarded as they are, though their UDP length is not their own.
    source: MRC §7.5.5.2 and §7.5.5.6. It only warns of a switch that does not trim.
  - id: MRC-7.5.5.7-1
    level: DEF
    role: req
    statement: A probe is a PETH with both context ids, and ftype 1 if it has a timestamp.
    readings: [R3]
  - id: MRC-7.5.5.8-1
    level: MUST
    role: any
    statement: A device with service time supports it in both roles.
    needs: [service_time]
  - id: MRC-7.5.5.8-2
    level: MUST
    role: req
    statement: A timestamp that is to be compensated is in 128 ns units.
    needs: [service_time]
  - id: MRC-7.5.5.8-3
    level: MUST
    role: req
    statement: A requestor that stores send times takes the reported service time off its RTT.
    needs: [service_time, nscc]
  - id: MRC-7.5.5.8-4
    level: MUST
    role: rsp
    statement: >-
      A 128 ns timestamp comes back advanced by the service time; one with tsr 1 comes back unchanged.
    needs: [service_time]
  - id: MRC-7.5.5.8-5
    level: MUST
    role: rsp
    statement: With no TSETH, the timestamp field reports the service time in 128 ns units.
    needs: [service_time]
  - id: MRC-7.5.6.1-1
    level: DEF
    role: req
    statement: An ERTH has op 0 or 1, and a port mask only when op is 0.
  - id: MRC-7.5.6.2-1
    level: DEF
    role: rsp
    statement: >-
      An EETH's timestamp is the request's (compensated or not) if it had one; otherwise the service time or
      zero.
    readings: [R24]
  - id: MRC-8.2-1
    level: SHOULD
    role: req
    statement: >-
      No mark, delay under target: the window grows in proportion to the headroom.
    needs: [nscc]
  - id: MRC-8.2-2
    level: SHOULD
    role: req
    statement: >-
      No mark, delay at or over target: the window grows by the fair increase.
    needs: [nscc]
  - id: MRC-8.2-3
    level: SHOULD
    role: req
    statement: >-
      Mark, delay at or over target: the window shrinks multiplicatively.
    needs: [nscc]
  - id: MRC-8.2-4
    level: SHOULD
    role: req
    statement: >-
      Mark, delay under target: the window does not shrink.
    needs: [nscc]
  - id: MRC-8.2-5
    level: SHOULD
    role: req
    statement: >-
      Congestion control is NSCC: trims and inferred loss shrink the window, and quick adapt acts under
      overload.
  - id: MRC-8.2-6
    level: SHOULD
    role: req
    statement: Writes that are sent under NSCC are ECN-capable.
    needs: [nscc]
    source: MRC §8.2, which makes ECN one of NSCC's two signals, and RFC 3168, by which only ECT is marked
  - id: MRC-8.2-7
    level: SHOULD
    role: req
    statement: The window moves by the amounts that NSCC gives with the parameters that were set.
    needs: [nscc]
    source: MRC §8.2, and second-hand accounts of Ultra Ethernet 1.0.1 §3.6.13
  - id: MRC-8.2-8
    level: SHOULD
    role: req
    statement: Once a whole window has met no delay and no mark, the fast increase adds fi_scale for each byte.
    needs: [nscc]
    hook: true
    source: MRC §8.2, and second-hand accounts of Ultra Ethernet 1.0.1 §3.6.13
  - id: MRC-8.3-1
    level: MUST
    role: req
    statement: A QP's state is kept until everything is acknowledged or it is in ERROR.
    untestable: How long a device keeps internal state does not show from outside.
  - id: MRC-8.3-2
    level: INFO
    role: req
    statement: The scheduler serves every ready QP (idle, active, ready, pending).
  - id: MRC-8.3.1-1
    level: INFO
    role: req
    statement: >-
      A packet is sent only while cwnd exceeds the bytes in flight, each packet counting UDP length + 40.
    needs: [nscc]
  - id: MRC-8.3.1-2
    level: MUST
    role: req
    statement: The acknowledged-bytes counter works across its 24-bit wrap.
    needs: [nscc]
  - id: MRC-8.4-1
    level: INFO
    role: req
    statement: A SACK whose rcvd_bytes is older than one already seen opens no window.
    needs: [nscc]
  - id: MRC-8.4-2
    level: MUST
    role: req
    statement: A requestor that sends no timestamps does not read SACK.tx_timestamp as a send time.
    readings: [R23]
    needs: [nscc]
  - id: MRC-8.4-3
    level: SHOULD
    role: req
    statement: >-
      Without timestamps, an RTT sample is used only if it is clear which transmission it belongs to.
    needs: [nscc]
  - id: MRC-8.4-4
    level: INFO
    role: req
    statement: The bytes that rcvd_bytes reports leave flight, even if no bitmap has shown their packets.
    needs: [nscc]
    source: the calculation of newly received bytes in §8.3.1 and §8.4
  - id: MRC-8.5-1
    level: INFO
    role: req
    statement: >-
      A NACK takes its packet's bytes out of flight, and none if the packet is already acknowledged.
    needs: [nscc]
  - id: MRC-8.7-1
    level: MUST
    role: req
    statement: A packet charged to the window is committed to being sent.
    untestable: The moment at which a packet is charged to the window does not show from outside.
  - id: MRC-9.1-1
    level: DEF
    role: req
    statement: >-
      A structured EV is 32 bits over the flow label's low 16 bits and the UDP source port; IPv4 has the port
      only.
    readings: [R4]
    needs: [structured_ev]
  - id: MRC-9.1-2
    level: DEF
    role: sw
    statement: >-
      A switch picks the egress port from its configured hop field, and from nothing else in the EV.
    needs: [structured_ev]
  - id: MRC-9.2-1
    level: DEF
    role: req
    statement: There is one SRH at most, holding further uSIDs or a copy of the address.
    needs: [srv6]
  - id: MRC-9.3-1
    level: INFO
    role: sw
    statement: A frame leaves once, by the port that its route names, with its DSCP and flow label.
    source: MRC §9.3, in which the EV alone selects a path
  - id: MRC-9.3.1-1
    level: MUST
    role: req
    statement: Packets rotate over the EVs of the QP's profile.
  - id: MRC-9.3.1-2
    level: SHOULD
    role: req
    statement: >-
      The order is pseudo-random: QPs that share a profile do not move in step.
  - id: MRC-9.3.1-3
    level: MUST
    role: sw
    statement: A switch can be configured to mark ECN, and marks under congestion.
  - id: MRC-9.3.1-4
    level: SHOULD
    role: req
    statement: EVs start GOOD unless configured otherwise.
  - id: MRC-9.3.1-5
    level: SHOULD
    role: req
    statement: An EV reported with m = SKIP or a TRIMMED NACK is passed over, and comes back later.
  - id: MRC-9.3.1-6
    level: INFO
    role: req
    statement: TRIMMED_LASTHOP does not make an EV skipped.
  - id: MRC-9.3.1-7
    level: INFO
    role: req
    statement: m = ALWAYS_SKIP makes the EV ASSUMED_BAD.
  - id: MRC-9.3.1-8
    level: MUST
    role: req
    statement: Data uses active EVs only.
    readings: [R25]
  - id: MRC-9.3.1-9
    level: MUST
    role: req
    statement: A dead path is detected and its EV becomes ASSUMED_BAD.
    bound: true
  - id: MRC-9.3.1-10
    level: SHOULD
    role: req
    statement: An ASSUMED_BAD EV is probed from time to time.
  - id: MRC-9.3.1-11
    level: INFO
    role: req
    statement: A probe answered with m = NONE makes the EV GOOD, and with m = SKIP makes it SKIP.
  - id: MRC-9.3.1-12
    level: SHOULD
    role: req
    statement: A GOOD EV is eligible for use.
  - id: MRC-9.3.1-13
    level: INFO
    role: sw
    statement: >-
      Nothing is marked under the low ECN threshold, and every ECN-capable packet is over the high one.
  - id: MRC-9.3.2-1
    level: INFO
    role: req
    statement: One QP sprays over all planes, and each EV always leaves by the same port.
    needs: [multi_plane]
  - id: MRC-9.3.2-2
    level: MUST
    role: req
    statement: Feedback that arrives on another plane is credited to the plane that the request used.
    needs: [multi_plane]
  - id: MRC-9.3.2.1-1
    level: DEF
    role: req
    statement: A DENIED EV or port carries no data; the others take its share.
  - id: MRC-9.3.3-1
    level: INFO
    role: sw
    statement: ECMP keeps an EV on one path, and spreads different EVs over all paths.
    needs: [ecmp]
  - id: MRC-9.3.5-1
    level: DEF
    role: req
    statement: An SRv6 packet is IP inside IPv6, with a uSID container as the outer destination.
    needs: [srv6]
  - id: MRC-9.3.5-2
    level: MUST
    role: req
    statement: An SRH uses RFC 9800's compressed encoding.
    needs: [srv6]
  - id: MRC-9.3.5-3
    level: DEF
    role: sw
    statement: >-
      A uN or uA hop removes its uSID, shifts the rest left, and forwards accordingly; the inner packet is
      untouched.
    needs: [srv6]
  - id: MRC-9.3.5-4
    level: DEF
    role: sw
    statement: When the container is used up, the SRH's next segment becomes the destination.
    needs: [srv6]
  - id: MRC-9.3.5-5
    level: DEF
    role: sw
    statement: A uSID hop lowers the hop limit by one, and discards a packet that arrives with 1 or 0.
    source: RFC 9800 §4.1 and RFC 8986 §4.1
    needs: [srv6]
  - id: MRC-9.3.5-6
    level: DEF
    role: sw
    statement: While the container has more uSIDs, an SRH is left as it is.
    source: RFC 9800 §4.1
    needs: [srv6]
  - id: MRC-9.3.5-7
    level: DEF
    role: sw
    statement: With PSP, and only with it, promoting the last segment removes the SRH.
    source: >-
      RFC 8986 §4.16.1, through summaries. That the next header and payload length are corrected is recalled,
      and only warns.
    needs: [srv6]
  - id: MRC-9.3.5-8
    level: DEF
    role: sw
    statement: >-
      With USD, the last uSID removes the outer header and any SRH, and the inner packet is forwarded.
    source: >-
      RFC 8986 §4.16.3, through summaries. That an outer ECN mark is carried inwards is recalled, and only
      warns.
    needs: [srv6]
  - id: MRC-9.3.5-9
    level: INFO
    role: sw
    statement: A uSID that the switch has no entry for is neither consumed nor flooded.
    source: inferred from RFC 9800 §4.1, in which only its owner acts on a uSID
    needs: [srv6]
  - id: MRC-9.3.5.1-1
    level: MUST
    role: any
    statement: Packets that arrive with the outer header still on, with or without an SRH, are handled.
    readings: [R32]
    needs: [srv6]
    warn_if_undeclared: true
  - id: MRC-9.3.5.1-2
    level: MUST
    role: any
    statement: Packets that arrive already decapsulated are handled.
    readings: [R32]
    needs: [srv6]
    warn_if_undeclared: true
  - id: MRC-9.4.2-1
    level: MUST
    role: req
    statement: Data uses only an explicit profile's EVs; not all need appear.
    needs: [explicit_ev]
  - id: MRC-9.4.3-1
    level: DEF
    role: req
    statement: Every field of a generated EV lies between its minimum and maximum.
    needs: [generated_ev]
  - id: MRC-9.4.3-2
    level: INFO
    role: ctl
    statement: >-
      Field widths add up to at most 16 (ECMP), 32 (structured), 128 (uSID) or 256 bits (with SRH).
  - id: MRC-10.1.2.2-1
    level: MUST
    role: any
    statement: >-
      MPR, the WriteIMM limit, dynamic MPR, trim NACK and service time are exchanged out of band; dynamic MPR
      is on only if both ends have it.
  - id: MRC-10.2.1-1
    level: INFO
    role: ctl
    statement: Read, Send and Atomic work requests are refused.
  - id: MRC-10.2.1-2
    level: INFO
    role: ctl
    statement: A capability that the device reports can be used.
    source: inferred from §10.2.1, in which software learns the capabilities by asking the device
  - id: MRC-10.2.2-1
    level: INFO
    role: ctl
    statement: The controller can deny an EV and allow it again during traffic.
  - id: MRC-10.2.2-2
    level: INFO
    role: ctl
    statement: An EV that turns bad or good raises an event naming it.
    needs: [ev_events]
  - id: MRC-10.2.2-3
    level: INFO
    role: ctl
    statement: No more EVs turn bad than leaves the profile's minimum active.
    needs: [explicit_ev, ev_events]
    source: ev_min_active in the controller API's header, mrc_ctl.h
  - id: MRC-11.1-1
    level: INFO
    role: any
    statement: >-
      MPR 1..32 and WriteIMM limits 0..32 are supported; 16 QPs can each have MPR 8 and 32 WriteIMMs.
