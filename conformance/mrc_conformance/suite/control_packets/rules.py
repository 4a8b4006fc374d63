"""The addresses, traffic classes and fixed fields of SACKs, NACKs, ACKs and probes: the rules."""

from mrc_conformance.judge.assumptions import CONTROL_P_KEY, DSCPS, RCVD_BYTES_WIDTH
from mrc_conformance.judge.needs import (
    ANYWHERE,
    AS_A_RESPONDER,
    AT_RESPONDER,
    ONE_FRAME,
    RESPONDERS_PART,
    RESPONDERS_STATE,
    WITH_DSCPS,
    Needs,
    Shows,
    breach,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Trait
from mrc_conformance.judge.trackers.observations import (
    AckSeen,
    Closed,
    ControlSent,
    FeedbackSeen,
    Malformed,
    NackSeen,
    NakSeen,
    Replied,
    SackSeen,
    Sent,
)
from mrc_conformance.judge.trackers.requestor.observations import Audited, Probed, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.sack_bounds import rcvd_bytes_fit, rcvd_units
from mrc_conformance.suite.shared.acceptance import must_be_taken
from mrc_conformance.suite.shared.addresses import misaddressing
from mrc_conformance.suite.shared.fields import range_text
from mrc_conformance.suite.shared.probes import ANSWERED, names_both_contexts, owed_an_answer
from mrc_conformance.suite.shared.progress import survives
from mrc_conformance.suite.shared.resending import ignored_nack
from mrc_conformance.suite.shared.window import window_size
from mrc_spec.constants import DEFAULT_UDP_PORT, DONT_FRAGMENT, ROCE_UDP_PORT, SACK_CC_TYPE, TRIM_REASONS
from mrc_spec.headers import Ipv4
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Nack, Probe, Sack

_ZERO_IN_CONTROL_PACKETS = ("tver", "se", "m", "pad", "var_res", "inv_res")
_RESPONSES = (Sack, Nack, Ack, EndpointResponse)
_NARROWEST_COUNTER = 8  # bits


@rule("MRC-7.5.5-1", AckSeen, capture=Needs(Shows.SENT))
def ack_carries_the_cumulative_psn(seen: AckSeen) -> Outcome:
    """A transport ACK's BTH.PSN is cumulative, so it must not cover a packet that has not arrived, and
    must not go back.

    It may lag behind cack_psn (reading R14). ACKs can overtake each other, so going back is judged only
    against those seen before the last pause in the traffic.
    """
    connection = seen.connection
    if seen.index > connection.possible.cack:
        hole = connection.possible.cack + 1
        return Violation(
            f"an ACK covers psn {hole:+d}, which has not arrived", f"ACK psn {hole - 1:+d} at most"
        )
    if seen.index < connection.replies.settled_ack:
        return Violation("an ACK's PSN went back", f"ACK psn {connection.replies.settled_ack:+d} at least")
    return MET


@rule("MRC-7.5.5-1", NakSeen, capture=AT_RESPONDER)
def nak_carries_the_failing_or_the_cumulative_psn(seen: NakSeen) -> Outcome:
    """A transport NAK's BTH.PSN must be the failing packet's PSN, cack_psn or ePSN (reading R14).

    A device that changes from one of these to another only warns, unless that reading is pinned or
    settled. The rule holds back if no request has earned a NAK with that syndrome, and once an earlier NAK
    or a fatal NACK has ended the connection.
    """
    connection = seen.connection
    if not seen.faults or connection.ended:
        return None
    failing = {fault.arrival.index for fault in seen.faults}
    lowest_cack = min(min(fault.arrival.known.psns.cack for fault in seen.faults), min(failing) - 1)
    fitting = {"failing_psn"} if seen.index in failing else set()
    if lowest_cack <= seen.index <= connection.possible.cack:
        fitting.add("cack_psn")
    if lowest_cack < seen.index <= min(connection.possible.cack + 1, *failing):
        fitting.add("expected_psn")
    if not fitting:
        return Violation(
            f"a NAK has psn {seen.index:+d}, not the failing packet's, cack_psn or ePSN",
            f"NAK psn {min(failing):+d}",
        )
    return seen.context.readings.judge("R14", fitting, f"a NAK has psn {seen.index:+d}", may_mix=True)


@rule("MRC-7.5.5-1", SackSeen, assumes=(), capture=ONE_FRAME)
def sack_carries_the_cumulative_psn(seen: SackSeen) -> Outcome:
    """A SACK's BTH.PSN must equal its cack_psn. Probe responses are left to MRC-7.4.6-3 (reading R9)."""
    sack = seen.sack
    if sack.seth.pr:
        return None
    return (
        MET
        if sack.bth.psn == sack.seth.cack_psn
        else Violation(
            f"a SACK's BTH.PSN is 0x{sack.bth.psn:06X}, not its cack_psn",
            f"BTH.PSN 0x{sack.seth.cack_psn:06X}",
        )
    )


@rule("MRC-7.5.5-1", NackSeen, capture=ANYWHERE)
def nack_carries_the_packets_psn(seen: NackSeen) -> Outcome:
    """A NACK's BTH.PSN must be that of the packet that it answers.

    The rule holds back if that packet cannot be identified, or is a trimmed probe or an old duplicate
    (reading R15).
    """
    if seen.trigger is None or seen.loose:
        return None
    return (
        MET
        if seen.nack.bth.psn == seen.trigger.packet.bth.psn
        else Violation(
            f"a NACK's BTH.PSN is 0x{seen.nack.bth.psn:06X}, not the packet's",
            f"BTH.PSN 0x{seen.trigger.packet.bth.psn:06X}",
        )
    )


must_be_taken("MRC-7.5.5.2-1", Trait.CHANGED_UDP_PORT, "went to a newly configured UDP port", exercises=False)


@rule("MRC-7.5.5.2-1", Sent, capture=breach(Shows.UDP_PORT))
def udp_port_is_the_configured_one(seen: Sent) -> Outcome:
    """Every packet must go to the configured UDP destination port, whose default is 4971.

    After a change, packets that may have been under way can still use the previous port, and probes and
    endpoint requests any earlier one. A pass needs a packet on a changed port. Only then is the device's
    declared default judged: 4791 only warns (reading R1), and anything else but 4971 fails.
    """
    context, port = seen.context, seen.packet.envelope.udp.dport
    if port not in (context.udp_port, context.previous_udp_port):
        if isinstance(seen.packet, Probe | EndpointRequest) and port in context.earlier_udp_ports:
            return None  # The device may have sent it of its own accord, before the change took effect.
        return Violation(
            f"sent to UDP port {port}, while {context.udp_port} is configured", f"UDP port {context.udp_port}"
        )
    if port == context.facts.udp_port:
        return None  # Only a change of port shows that the port can be configured.
    default = context.facts.default_udp_port
    if default is None:
        return MET
    if default not in (DEFAULT_UDP_PORT, ROCE_UDP_PORT):
        return Violation(f"the device declares a default UDP port of {default}", f"{DEFAULT_UDP_PORT}")
    return context.readings.judge("R1", {f"port_{default}"}, f"the default UDP port is {default}")


@rule("MRC-7.5.5.2-2", Sent, capture=ONE_FRAME)
def udp_checksum_is_zero(seen: Sent) -> Outcome:
    """Every packet that the device sends must have a UDP checksum of zero, over IPv4 and IPv6 alike."""
    checksum = seen.packet.envelope.udp.checksum
    return Violation(f"the UDP checksum is 0x{checksum:04X}, not zero", "checksum 0") if checksum else MET


@rule("MRC-7.5.5.3-1", ControlSent, capture=ONE_FRAME)
def unused_bth_fields_are_zero(seen: ControlSent) -> Outcome:
    """In a SACK, NACK or probe, the BTH's se, m, pad count and transport version must be zero, and so must
    byte 4 and the low four bits of byte 8 (Table 7-11).

    That table does not cover transport ACKs and NAKs, so only their version is judged. In an endpoint
    request or response a wrong version fails, and the other fields only warn.
    """
    bth = seen.packet.bth
    # Table 7-11 leaves the transport ACK to RC, where m is often 1 and byte 4 may carry BECN.
    if isinstance(seen.packet, Ack) and not bth.tver:
        return None
    if not (bth.tver or bth.se or bth.m or bth.pad or bth.var_res or bth.inv_res):
        return MET
    name = next(name for name in _ZERO_IN_CONTROL_PACKETS if getattr(bth, name))
    # Table 7-11 does not name endpoint packets either, and §7.5.6 gives them only the headers below the BTH.
    by_analogy = isinstance(seen.packet, EndpointRequest | EndpointResponse) and not bth.tver
    return Violation(
        f"BTH.{name} is {getattr(bth, name)} in a control packet", f"BTH.{name} 0", warning=by_analogy
    )


@rule("MRC-7.5.5.3-3", ControlSent, capture=ONE_FRAME)
def responses_announce_no_timestamp_header(seen: ControlSent) -> Outcome:
    """BTH.ts must be 0 in every SACK, NACK, transport ACK or NAK, and endpoint response."""
    if not isinstance(seen.packet, _RESPONSES):
        return None
    return Violation("BTH.ts is set on a response", "BTH.ts 0") if seen.packet.bth.ts else MET


@rule("MRC-7.5.5.3-4", Replied, capture=Needs(Shows.PAIRED | Shows.P_KEY))
def control_packets_carry_the_provisioned_p_key(seen: Replied) -> Outcome:
    """A SACK, NACK, ACK or NAK must carry the QP's P_Key, or one that is declared for control packets.

    SACKs and NACKs must keep to one of the two (reading R21). Any other P_Key in a SACK or NACK is
    inconclusive until `control_p_key` is declared, since it may have been provisioned. The rule holds back
    for a reply that belongs to no known QP.
    """
    if seen.connection is None:
        return None
    p_key, own, declared = (
        seen.packet.bth.p_key,
        seen.connection.attributes.p_key,
        seen.context.facts.control_p_key,
    )
    fitting = {option for option, key in (("qp_p_key", own), ("declared_p_key", declared)) if key == p_key}
    if not fitting:
        return Violation(
            f"the P_Key is 0x{p_key:04X}; the QP's is 0x{own:04X}, and the profile declares no such other",
            f"P_Key 0x{own:04X}",
            assumes=() if isinstance(seen.packet, Ack) else (CONTROL_P_KEY,),
        )
    if isinstance(seen.packet, Ack):
        return None
    return seen.context.readings.judge("R21", fitting, f"a control packet has P_Key 0x{p_key:04X}")


@rule("MRC-7.5.1.1-1", Replied, capture=breach(Shows.SENT))
def replies_go_to_the_requestors_qp(seen: Replied) -> Outcome:
    """A SACK, NACK, ACK or NAK must have the requestor's QPN as its destination QP, and must go from the
    responder's IP address to the requestor's.

    Under SRv6 the inner addresses are judged. A reply that belongs to no connected QP is a violation too.
    If each port has its own addresses, a reply that leaves by another port than its QP's with that port's
    addresses only warns.
    """
    dqp = seen.packet.bth.dqp
    if seen.connection is None:
        return Violation(
            f"a reply went to QPN 0x{dqp:06X}, which is no requestor's", "the peer_qpn of a connected QP"
        )
    attributes = seen.connection.attributes
    if dqp != attributes.peer_qpn:
        return Violation(
            f"a reply went to QPN 0x{dqp:06X}; the requestor's is 0x{attributes.peer_qpn:06X}",
            f"QPN 0x{attributes.peer_qpn:06X}",
        )
    return misaddressing(seen.context.facts, attributes, "a reply", seen.packet, seen.frame.port) or MET


@rule("MRC-7.5.5.1-1", Replied, assumes=(DSCPS,), capture=WITH_DSCPS)
def replies_travel_in_the_control_class(seen: Replied) -> Outcome:
    """A SACK, NACK, ACK or NAK must carry the control DSCP in its outermost IP header.

    On real interfaces a violation is inconclusive until the profile gives the device's DSCPs.
    """
    dscp, control = seen.packet.envelope.outermost.dscp, seen.context.dscps.control
    return (
        MET
        if dscp == control
        else Violation(f"a reply has DSCP {dscp}; the control DSCP is {control}", f"DSCP {control}")
    )


@rule("MRC-7.5.5.3-2", Closed, capture=RESPONDERS_PART)
def unused_bth_fields_are_ignored(seen: Closed) -> Outcome:
    """A responder must ignore the BTH's se, m, pad count, byte 4 and the low four bits of byte 8 in a
    probe, so a probe with any of them set must still be answered.

    The rule holds back if the probe drew a NACK, and on a QP that has had an error or has dropped a valid
    packet.
    """
    bth = seen.arrival.packet.bth
    if not owed_an_answer(seen) or not (bth.se or bth.m or bth.pad or bth.var_res or bth.inv_res):
        return None
    if seen.arrival.probe_answered:
        return MET
    return Violation(
        "a probe with BTH fields set that are to be ignored got no answer", "SACK pr", symptom_of=ANSWERED
    )


@rule("MRC-7.5.5-2", FeedbackSeen, capture=Needs(Shows.PAIRED, part=AS_A_RESPONDER))
def context_ids_are_the_two_qpns(seen: FeedbackSeen) -> Outcome:
    """In a SACK or NACK, spdcid and dpdcid must hold the low 16 bits of the requestor's and the
    responder's QPN.

    Either order is accepted, but a device must keep to one (reading R3).
    """
    requestor, responder = seen.connection.attributes.peer_qpn & 0xFFFF, seen.connection.qpn & 0xFFFF
    fitting = ["requestor_in_spdcid"] if seen.context_ids == (requestor, responder) else []
    fitting += ["responder_in_spdcid"] if seen.context_ids == (responder, requestor) else []

    def behaviour() -> str:
        return "spdcid is 0x{:04X} and dpdcid 0x{:04X}".format(*seen.context_ids)

    if not fitting:
        return Violation(
            f"{behaviour()}, but the QPNs end in 0x{requestor:04X} and 0x{responder:04X}",
            f"0x{requestor:04X} and 0x{responder:04X}, either way round",
        )
    return seen.context.readings.judge("R3", fitting, behaviour)


@rule("MRC-7.5.5.4-1", SackSeen, assumes=(), capture=ONE_FRAME)
def sack_has_cc_state_of_type_zero(seen: SackSeen) -> Outcome:
    """Every SACK must have cc_type 0, and nothing between its 8-byte CC_STATE and the iCRC."""
    if seen.sack.payload:
        return Violation(f"the CC_STATE is {8 + len(seen.sack.payload)} bytes long, not 8", "8 bytes")
    cc_type = seen.sack.seth.cc_type
    return (
        MET
        if cc_type == SACK_CC_TYPE
        else Violation(f"a SACK's cc_type is {cc_type}, not 0", f"cc_type {SACK_CC_TYPE}")
    )


@rule("MRC-7.5.5.4-1", Malformed, capture=ONE_FRAME)
def cc_state_is_whole(seen: Malformed) -> Outcome:
    """A SACK must carry an 8-byte CC_STATE, so one that ends too early to hold it is a violation.

    Frames that are malformed in other ways are left to other requirements.
    """
    return (
        Violation(f"a SACK lacks its CC_STATE: {seen.error}", "8 bytes of CC_STATE")
        if seen.error.header == "cc_state"
        else None
    )


def _fits_a_narrower_counter(seen: SackSeen) -> bool:
    """Returns whether rcvd_bytes would be right for a counter of fewer bits, which Table 7-5 allows."""
    count = seen.sack.cc_state.rcvd_bytes
    widths = range(max(count.bit_length(), _NARROWEST_COUNTER), seen.context.facts.rcvd_bytes_width)
    return any(rcvd_bytes_fit(seen.connection, seen.known, count, width)[0] for width in widths)


@rule("MRC-7.5.5.4-2", SackSeen, capture=RESPONDERS_STATE)
def rcvd_bytes_sums_nominal_sizes(seen: SackSeen) -> Outcome:
    """A SACK's rcvd_bytes must be the sum of UDP length + 40 over the new, untrimmed writes, in 256-byte
    units rounded up; writes that may still be in the responder's pipeline can count or not.

    A device may also count probes if it always does, and counting duplicates only warns (reading R22). A
    value that a counter of 8 to 23 bits would explain is inconclusive until `limits.rcvd_bytes_width` is
    declared, and a pass needs an exactly known sum over at least four packets. The rule holds back if
    cack_psn is too low, and on a QP that has had an error or has dropped a valid packet.
    """
    connection = seen.connection
    if seen.rcvd_bytes_fits is None or seen.cack < seen.known.psns.cack:
        return None
    low, high = rcvd_units(seen.known.write_bytes), rcvd_units(connection.write_bytes)

    def behaviour() -> str:
        return (
            f"rcvd_bytes is {seen.sack.cc_state.rcvd_bytes} where the new writes make {range_text(low, high)}"
        )

    if not seen.rcvd_bytes_fits:
        narrower = (RCVD_BYTES_WIDTH,) if _fits_a_narrower_counter(seen) else ()
        return Violation(behaviour(), f"rcvd_bytes {range_text(low, high)}", assumes=narrower)
    outcome = seen.context.readings.judge("R22", seen.rcvd_bytes_fits, behaviour)
    # It takes several packets for their headers to add up to a unit, so fewer cannot earn a pass.
    return outcome if low == high and seen.known.psns.count_above(-1) >= 4 else violation_only(outcome)


@rule("MRC-7.5.5.3-2", Audited)
def a_nack_counts_whatever_its_unused_fields_hold(seen: Audited) -> Outcome:
    """A requestor must ignore the BTH's se, m, pad count, byte 4 and the low four bits of byte 8 in a
    NACK.

    It is a violation if a trim NACK with any of them set draws no retransmission within the reply timeout.
    The rule holds back if the packet has since been acknowledged, lies beyond the PSN window or has
    reached the retry limit, and while another packet in flight may be filling the congestion window.
    """
    track = ignored_nack(seen)
    if track is None or not track.odd_nack or track.nack_reason not in TRIM_REASONS:
        return None
    return Violation(
        f"{track} was not sent again after a NACK with BTH fields set that are to be ignored",
        f"WRITE {track} rtx",
        symptom_of="MRC-7.5.3-8",
    )


@rule("MRC-7.5.5.1-3", Probed, assumes=(DSCPS,), capture=WITH_DSCPS)
def probes_have_a_data_or_the_control_dscp(seen: Probed) -> Outcome:
    """A reliability probe must carry a data DSCP (trimmable, no-trim or retransmit) or the control DSCP in
    its outermost IP header.

    The specification gives both classes, so either is accepted (reading R10). On real interfaces a
    violation is inconclusive until the profile gives the device's DSCPs.
    """
    context = seen.context
    dscps, dscp = context.dscps, seen.probe.envelope.outermost.dscp
    classes = {
        "data_class": (dscps.trimmable, dscps.no_trim, dscps.retransmit),
        "control_class": (dscps.control,),
    }
    fitting = {option for option, members in classes.items() if dscp in members}
    behaviour = f"a probe has DSCP {dscp}"
    if not fitting:
        return Violation(
            f"{behaviour}, which is neither data nor control", f"DSCP {dscps.trimmable} or {dscps.control}"
        )
    # Pinning R10 sets the class of the tester's own probes, and does not bind the device.
    return MET if "R10" in context.readings.pinned else context.readings.judge("R10", fitting, behaviour)


@rule("MRC-7.5.5-2", Probed)
def probes_carry_the_qpns(seen: Probed) -> Outcome:
    """A reliability probe must have the low 16 bits of its sender's QPN in spdcid, and those of the peer's
    in dpdcid.

    If both are zero it only warns, since Table 7-6 leaves them blank (reading R3).
    """
    return names_both_contexts(seen.probe, seen.sender.qpn, seen.sender.attributes.peer_qpn)


@rule("MRC-7.5.5.3-4", Probed, capture=Needs(Shows.CONNECTION | Shows.P_KEY))
def probes_carry_the_provisioned_p_key(seen: Probed) -> Outcome:
    """A reliability probe must carry the QP's P_Key or one that is declared for control packets, and a
    device must keep to one of the two (reading R21).

    Any other P_Key is inconclusive until `control_p_key` is declared, since it may have been provisioned.
    """
    context, p_key, own = seen.context, seen.probe.bth.p_key, seen.sender.attributes.p_key
    keys = {"qp_p_key": own, "declared_p_key": context.facts.control_p_key}
    fitting = {option for option, key in keys.items() if key == p_key}
    if not fitting:
        return Violation(
            f"a probe's P_Key is 0x{p_key:04X}; the QP's is 0x{own:04X}, and the profile declares no other",
            f"P_Key 0x{own:04X}",
            assumes=(CONTROL_P_KEY,),
        )
    return context.readings.judge("R21", fitting, f"a probe has P_Key 0x{p_key:04X}")


survives("MRC-7.5.5.3-2", Disturbance.ODD_BTH, exercises=True)


@rule("MRC-7.5.5.1-2", Transmitted, assumes=(DSCPS,), capture=WITH_DSCPS)
def data_has_a_data_dscp(seen: Transmitted) -> Outcome:
    """A write must carry the trimmable or the no-trim DSCP in its outermost IP header; one with BTH.rtx
    set may carry the retransmit DSCP instead.

    On real interfaces a violation is inconclusive until the profile gives the device's DSCPs.
    """
    packet, dscps = seen.copy.packet, seen.context.dscps
    dscp = packet.envelope.outermost.dscp
    if dscp in (dscps.trimmable, dscps.no_trim) or (packet.bth.rtx and dscp == dscps.retransmit):
        return MET
    return Violation(
        f"{seen.copy} has DSCP {dscp}; the data DSCPs are {dscps.trimmable} and {dscps.no_trim}",
        f"DSCP {dscps.trimmable} or {dscps.no_trim}",
    )


@rule("MRC-7.5.5.3-2", Audited)
def a_sack_counts_whatever_its_unused_fields_hold(seen: Audited) -> Outcome:
    """A requestor must ignore the BTH's se, m, pad count, byte 4 and the low four bits of byte 8 in a
    SACK.

    After SACKs with any of them set have covered all that it sent, it is a violation to stall past the
    reply timeout, with data waiting, one PSN window beyond the last transport ACK (give or take a packet).
    The rule holds back unless the requestor has run further than that on SACKs alone before.
    """
    sender = seen.sender
    if not (
        seen.overdue
        and sender.backlog
        and sender.cack == sender.top
        and Disturbance.ODD_BTH in sender.disturbances
    ):
        return None
    if (
        not abs(sender.top - sender.acked - window_size(sender))
        <= 1
        < sender.most_unacked - window_size(sender)
    ):
        return None
    return Violation(
        "plain SACKs moved its window, and SACKs with BTH fields set that are to be ignored did not",
        f"WRITE psn {sender.top + 1:+d}",
    )


@rule("MRC-7.5.5-3", Sent, capture=ONE_FRAME)
def ipv4_packets_forbid_fragmenting(seen: Sent) -> Outcome:
    """Every IPv4 packet from the device should have the don't-fragment bit set, as RoCEv2's do."""
    ip = seen.packet.envelope.ip
    if type(ip) is not Ipv4:
        return None
    return MET if ip.flags & DONT_FRAGMENT else Violation("the IPv4 header's DF bit is clear", "DF set")
