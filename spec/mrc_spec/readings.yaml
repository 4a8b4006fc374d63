# Where MRC 1.0 can be read more than one way, and what the suite accepts. `options` are what a report
# records and a profile may pin; the first is the reference's. docs/requirements.md explains the other keys.
format: 1
revision: "1.0"
readings:
  - id: R1
    subject: UDP port
    text: >-
      §7.5.5.2 gives 4971 as "the standard" RoCE port; that port is 4791, which Table 7-9's figure reportedly
      shows.
    accepted: >-
      Whatever is configured; 4971 by default, and a default of 4791 is a warning. Decoders try both.
    options: [port_4971, port_4791]
    warns: [port_4791]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      Each drops all that the other sends, until one is given the other's port.
    proposal: >-
      Name one default port, and call it RoCE's only if it is 4791.
  - id: R2
    subject: PSN past the window
    text: §6.3.1 says drop in silence; Table 7-3 makes PSN_OOR_WINDOW mandatory.
    accepted: Silence; or that NACK. Never placement or a change of state.
    options: [silence, nack]
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      Nothing. Without the NACK, a requestor waits for its timer.
    proposal: >-
      Allow either: a silent drop, or a PSN_OOR_WINDOW NACK.
  - id: R3
    subject: spdcid and dpdcid in SACK and NACK
    text: >-
      Tables 7-15 and 7-17: spdcid is the requestor's. §7.5.1.1 and Table 7-6: it is the responder's.
    accepted: >-
      Requestor in spdcid; or responder in spdcid. In a probe spdcid is the sender's; zero ids there are a
      warning (Table 7-6 leaves them blank).
    options: [requestor_in_spdcid, responder_in_spdcid]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      A requestor that finds its QP by the context ids discards every SACK and NACK. Losses then wait for the
      timer, and its window never opens.
    proposal: >-
      Put the requestor's id in spdcid, as Tables 7-15 and 7-17 do, and correct §7.5.1.1 and Table 7-6.
  - id: R4
    subject: The entropy word
    text: >-
      §9.1 names the flow label first; the figure is unknown. §7.5.2.3 says copy the entropy, §7.5.2.1 that a
      control packet's own path is free.
    accepted: >-
      Flow label's low 16 bits high and port low; or the reverse. Only the entropy field must reflect; the
      control packet's own port and label are free.
    options: [label_high, port_high]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      Marks and trims are credited to an EV that does not exist, and working paths look dead.
    proposal: >-
      Put the flow label's low 16 bits in the high half of the word, and the source port in the low.
  - id: R5
    subject: Bitmap bit order
    text: Not stated; §4.4 numbers bits from the least significant.
    accepted: >-
      Bit i of the 64-bit number is base + i; or bit 63 − i is. A zero for a received PSN at or below cack_psn
      is a warning.
    options: [lsb_first, msb_first]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      The requestor takes lost packets for received and received ones for lost. What it wrongly believes
      received is not sent again in time.
    proposal: >-
      Let bit i of the big-endian 64-bit number stand for base + i.
  - id: R6
    subject: Bitmap base
    text: The algorithm is informative, and the stated range mixes a PSN with a size.
    accepted: >-
      Any base with a truthful bitmap. The informative algorithm itself can give a negative offset. A bitmap
      reaching past the window is a warning.
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      Nothing, if requestors take any base.
    proposal: >-
      Require a true bitmap from any base, negative offsets included, and drop the stated range.
  - id: R7
    subject: UDP length of a trim NACK
    text: §7.5.5.6 demands the trimmed packet's length, which makes the datagram invalid UDP.
    accepted: >-
      As written: it is a MUST. Other NACK reasons may carry their true length or the request's. Decoders
      take both.
    options: [true_length, request_length]
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      A receiver or a middlebox that checks the UDP length drops the NACK, and the loss waits for a SACK or
      the timer.
    proposal: >-
      Say that only a trim NACK has the request's UDP length, and that receivers must not check it.
  - id: R8
    subject: SACK.mpr
    text: §7.5.2 says always fill it; §7.5.4 says zero unless dynamic MPR is on.
    accepted: Zero when off. The QP's own value when off is a warning, and anything else fails.
    options: [zero, own_value]
    warns: [own_value]
    exclusive: true
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      Nothing: with dynamic MPR off, requestors ignore the field.
    proposal: >-
      Require zero while dynamic MPR is off, and correct §7.5.2.
  - id: R9
    subject: BTH.PSN of a probe response
    text: Reserved in §7.4.6; cumulative PSN in Table 7-11.
    accepted: Zero; or cack_psn. Any other value is a warning, and an echo of the probe's fails.
    options: [zero, cack_psn]
    exclusive: true
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      Nothing: requestors ignore the field.
    proposal: >-
      Make it zero, and correct Table 7-11.
  - id: R10
    subject: Class of probes
    text: >-
      Reliability probe: control in §7.5.5.1, data in Table 7-8. EV probe response: control in §7.4.7, any in
      Table 7-8.
    accepted: >-
      Either class for a reliability probe (data by default). An EV probe response outside the control class
      is a warning.
    options: [data_class, control_class]
    splits: false
    seen: false
    in_bytes: true
    breaks: >-
      A probe in the control class measures a queue that data does not use.
    proposal: >-
      Send reliability probes in the data class, as Table 7-8 does, and EV probe responses in the control
      class.
  - id: R11
    subject: NACK reasons PSNE and GERR
    text: Named in §7.5.3, with no code.
    accepted: NO_RESOURCE or UNEXP_EVENT; PSN_OOR_WINDOW for PSNE.
    options: [no_resource, unexp_event, psn_oor_window]
    splits: false
    seen: false
    in_bytes: true
    breaks: >-
      One device ends the QP for an error that another retries.
    proposal: >-
      Give PSNE and GERR codes in Table 7-3, or replace them with reasons that have one.
  - id: R12
    subject: dmalen
    text: >-
      Table 6-5: the whole operation. Table 6-14's note compares a packet's payload with it.
    accepted: >-
      The whole operation's length. A responder must reject a payload longer than dmalen, and an Only packet
      of any other length. Bounds apply to address + payload; a First or Only packet may also be refused on
      address + dmalen.
    options: [packet_bounds, message_bounds]
    splits: false
    seen: false
    in_bytes: true
    breaks: >-
      A responder that compares each payload with dmalen refuses every message of several packets.
    proposal: >-
      Say that dmalen is the whole operation's length, and that only an Only packet must equal it.
  - id: R13
    subject: First MSN and RQMSN
    text: Not stated.
    accepted: >-
      Both start at 1; or each starts anywhere else (0 is seen), and the report records where. They wrap at 16
      bits.
    options: [from_one, from_zero]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      A responder that orders WriteIMMs by RQMSN waits for one that never comes, or refuses the first.
    proposal: >-
      Start both at 1.
  - id: R14
    subject: Transport ACK and NAK
    text: >-
      Table 7-6 puts cack_psn in BTH.PSN; RC puts the expected PSN in a NAK, which there is also the failing
      packet's, and lets it acknowledge all before.
    accepted: >-
      ACK: cack_psn, or an earlier PSN that never goes back; ACKs may be merged, and one is owed once
      everything up to an ack-request packet has arrived. NAK: the failing packet's PSN; or cack_psn; or ePSN;
      sent at once or when the holes before it fill. AETH.msn counts completed messages.
    options: [failing_psn, cack_psn, expected_psn]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      The requestor fails the wrong work request, or completes one that was never placed.
    proposal: >-
      Put the failing packet's PSN in a NAK, and say whether it acknowledges what came before.
  - id: R15
    subject: Old duplicates
    text: >-
      Exactly 2^23 behind is in neither range; a PSN before the first one was never received; more than 32,768
      behind does not fit ack_psn_offset.
    accepted: >-
      In those three cases: an acknowledgement or silence, with any offset; never a change of state. A
      duplicate is owed a reply only if it has the ack-request or rtx bit. A trimmed duplicate may get a NACK,
      a SACK or nothing.
    options: [acknowledged, silence]
    splits: false
    seen: true
    breaks: >-
      Nothing in practice: no requestor repeats a packet that old.
    proposal: >-
      Allow silence for a duplicate that ack_psn_offset cannot name, and assign the PSN exactly 2^23 behind.
  - id: R16
    subject: Foreign opcodes
    text: >-
      Table 6-14 refers to RC, which drops another transport's opcodes and NAKs unsupported ones of its own.
      §10.2.1 has any invalid opcode end the QP.
    accepted: >-
      An unsupported request opcode in 0xC0-0xDF: NAK and ERROR. Outside that range: a silent drop; or NAK and
      ERROR.
    options: [drop, nak]
    splits: false
    seen: false
    breaks: >-
      A stray RoCE packet ends a QP on one device and not on another.
    proposal: >-
      Drop opcodes outside 0xC0-0xDF in silence, and confine §10.2.1 to those inside.
  - id: R17
    subject: Timers
    text: §7.4.4 resets the timer on retransmission, yet §7.4.2 backs off; the first i is not given.
    accepted: >-
      The reset applies to NACK-driven retransmissions. i starts at 0; or at 1. A timer is never early; how
      late it may be is the profile's (by default 4 times, as in RC). The retry count is per packet; or per QP
      and cleared by progress. The first transmission's wait may or may not count as a linear retry. Measure
      with one packet outstanding and a silent peer.
    options: [from_zero, from_one]
    exclusive: true
    splits: false
    seen: false
    breaks: >-
      Equal settings give different times to failure.
    proposal: >-
      Count i from 0, and restart the timer at its base only after a NACK.
  - id: R18
    subject: The requestor's window edge
    text: unack_psn is called the first hole, yet starts one below the first PSN.
    accepted: >-
      The last PSN allowed is cack_psn + max_psn_range, as §7.5.4 has it. One more is a warning with dynamic
      MPR off, and fails with it on.
    options: [exact, one_more]
    warns: [one_more]
    exclusive: true
    splits: false
    seen: false
    breaks: >-
      A requestor sends one packet past the responder's window, which is dropped and sent again.
    proposal: >-
      Define the last PSN allowed as cack_psn + max_psn_range.
  - id: R19
    subject: Port status bits
    text: Bit positions "correspond" to port numbers, which the API counts from 1.
    accepted: Port 1 is bit 0; or bit 1.
    options: [port_1_in_bit_0, port_1_in_bit_1]
    exclusive: true
    splits: true
    seen: false
    in_bytes: true
    breaks: >-
      The peer stops using a working plane, and goes on using the one that is down.
    proposal: >-
      Put port 1 in bit 0.
  - id: R20
    subject: SACK threshold
    text: sack_gen_threshold has no default, and no way to set it.
    accepted: >-
      The agent or the profile declares it, or it draws no warning. More SACKs than needed are fine, and one SACK may serve
      several triggers that arrive together.
    splits: false
    seen: false
    breaks: >-
      A sender whose window is under the threshold gets SACKs only by asking for them.
    proposal: >-
      Give sack_gen_threshold a default, and exchange it with the other attributes.
  - id: R21
    subject: P_Key of control packets
    text: Table 7-11 speaks of a provisioned reserved value and gives none.
    accepted: The QP's P_Key; or one that the agent or the profile declares.
    options: [qp_p_key, declared_p_key]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      A device that checks P_Keys drops every SACK, NACK and probe.
    proposal: >-
      Use the QP's own P_Key, or name the reserved value.
  - id: R22
    subject: rcvd_bytes
    text: §8.3.1 defines the size of a packet, and not which packets count.
    accepted: >-
      New, untrimmed write packets only, as in Ultra Ethernet; or probes too; or duplicates too (a warning).
      Counting payload alone fails.
    options: [writes, writes_and_probes, duplicates_too]
    warns: [duplicates_too]
    exclusive: true
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      The requestor's count of bytes in flight drifts, so it sends more or less than its window.
    proposal: >-
      Count only new, untrimmed write packets.
  - id: R23
    subject: Timestamp field when the request had none
    text: >-
      Table 7-17: zero. §7.5.5.8: the service time. §8.4 says ignore it; §7.5.5.8 says read it.
    accepted: >-
      The service time if that capability is on. Otherwise zero in a NACK, and anything in a SACK. A probe has
      no TSETH, so with that capability its answer may hold the service time in place of its timestamp.
    splits: false
    seen: false
    in_bytes: true
    breaks: >-
      A requestor that stores send times takes a meaningless service time off its RTT.
    proposal: >-
      Report the service time where that capability was agreed, and zero otherwise.
  - id: R24
    subject: EETH layout
    text: Its table adds up to 270 bits.
    accepted: >-
      36 bytes, with op at 0x0C of byte 1. The size and the timestamp's offset are inferred, so another is a
      warning; so is op at 0x30 or 0x03, which contradict the table.
    options: [as_inferred, other_layout]
    warns: [other_layout]
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      The answer to an EV probe is misread or dropped, so a path that works stays out of use.
    proposal: >-
      Correct Table 7-23 to add up to 36 bytes, and state the offsets of op and the timestamp.
  - id: R25
    subject: Sending on a SKIP EV
    text: §9.3.1 says MUST use active EVs; §11.2.2 allows a SKIP one after a bounded search.
    accepted: >-
      A SKIP EV is at most a warning. An ASSUMED_BAD EV fails only inside the device's declared recovery time,
      and not if the minimum of active EVs forces it. A DENIED one always fails.
    splits: false
    seen: false
    breaks: >-
      Nothing between devices; a path that is congested gets some data.
    proposal: >-
      Let §9.3.1 allow the SKIP EV that §11.2.2 does.
  - id: R26
    subject: Shape of a trimmed frame
    text: Ultra Ethernet corrects the IP length; SONiC's test plan says it is left stale.
    accepted: >-
      A responder must take a corrected length; dropping a stale one is a warning, and so is a stale one from
      a switch. The trim size and its margin are the profile's (128, 206 and 256 bytes exist).
    options: [stale_length_taken, stale_length_dropped]
    warns: [stale_length_dropped]
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      A responder drops the frames that a switch has trimmed, so losses wait for a SACK or the timer.
    proposal: >-
      Require switches to correct the IP length, and responders to take a stale one too.
  - id: R27
    subject: SRv6 envelope
    text: >-
      Not stated: which DSCP, ECN and flow label count, and the way back.
    accepted: >-
      The outer DSCP and ECN count, where there is an outer header. The inner flow label is reflected; or the
      outer one. The way back is the responder's own configured path.
    options: [inner_label, outer_label]
    exclusive: true
    splits: true
    seen: true
    in_bytes: true
    breaks: >-
      Feedback names a flow label that the requestor does not know its path by.
    proposal: >-
      Say that the outer DSCP and ECN count, that the inner flow label is reflected, and how the way back is
      chosen.
  - id: R28
    subject: BTH se and m
    text: Table 7-11 lists m first; InfiniBand has se first.
    accepted: InfiniBand's order. Both are zero on control packets.
    splits: false
    seen: true
    in_bytes: true
    breaks: >-
      Nothing while both bits are zero.
    proposal: >-
      List se before m in Table 7-11, as InfiniBand does.
  - id: R29
    subject: Answering EV probes
    text: §7.4.7 has both a MUST to echo and a MAY to support.
    accepted: Binding on a device that declares ev_probe; from any other, silence is a warning.
    splits: true
    seen: false
    breaks: >-
      A requestor that probes with EV probes never brings a mended path back.
    proposal: >-
      Require every responder to answer EV probes.
  - id: R30
    subject: The NACK retry limit
    text: §7.4.4 says exceeded in one place and reached in another; Table 7-3 and §6.2.4 say reached.
    accepted: >-
      ERROR on the NACK after number linear + exponential; or on that number itself. Never with endless retry.
    options: [exceeded, reached]
    exclusive: true
    splits: false
    seen: false
    breaks: >-
      One device gives up one NACK sooner than another.
    proposal: >-
      Say exceeded throughout §6.2.4, §7.4.4 and Table 7-3.
  - id: R31
    subject: Who keeps the WriteIMM limit
    text: §5.1 says that the connection enforces it; §6.3.3 leaves it to software.
    accepted: >-
      A requestor holds the excess; or refuses it; or sends it. A responder may have spare room, and then
      completes them correctly.
    options: [no_spare_room, spare_room]
    splits: false
    seen: false
    breaks: >-
      A requestor that leaves the limit to software can end the QP by posting one WriteIMM too many.
    proposal: >-
      Say whether the requestor holds the excess back.
  - id: R32
    subject: Receiving SRv6
    text: §9.3.5.1 is a MUST with no condition, though SRv6 is one mode of three.
    accepted: A device that does not declare srv6 gets a warning for these rows.
    splits: true
    seen: false
    breaks: >-
      A device with no SRv6 drops all that arrives with its outer header on.
    proposal: >-
      Make §9.3.5.1 depend on support for SRv6, or say that all devices must receive it.
  - id: R33
    subject: A duplicate's payload
    text: RC does not execute it again; MRC is silent.
    accepted: Not placed again. Placing it again (which can overwrite a reused buffer) is a warning.
    options: [not_placed, placed_again]
    warns: [placed_again]
    splits: false
    seen: false
    breaks: >-
      A late duplicate overwrites a buffer that the application has reused.
    proposal: >-
      Forbid placing a duplicate's payload.
  - id: R34
    subject: A trimmed probe
    text: Table 7-8 makes probes trimmable, yet a NACK needs a PSN.
    accepted: Silence; or a SACK; or a NACK. No PSN state changes.
    options: [silence, sack, nack]
    splits: false
    seen: false
    breaks: >-
      Nothing: a probe that gets no answer is sent again.
    proposal: >-
      Drop a trimmed probe in silence.
  - id: R35
    subject: SETH size
    text: Table 7-15 adds up to 230 bits.
    accepted: >-
      28 bytes: its six extra reserved bits are an erratum.
    splits: false
    seen: false
    in_bytes: true
    breaks: >-
      Every field after cack_psn would be six bits out.
    proposal: >-
      Remove the six reserved bits after cack_psn from Table 7-15.
