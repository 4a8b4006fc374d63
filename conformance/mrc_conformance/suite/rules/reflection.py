"""What a SACK or NACK repeats of its trigger (§7.5.2.1, §7.5.2.2, §7.5.2.3, §7.5.5)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate
from mrc_conformance.judge.trackers.observations import FeedbackSeen, SackSeen
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_spec.constants import PathMark
from mrc_spec.headers import Ipv4


def _has_no_flow_label(seen: FeedbackSeen) -> bool:
    return seen.trigger is not None and isinstance(seen.trigger.packet.envelope.outermost, Ipv4)


@rule("MRC-7.5.2.1-1", FeedbackSeen)
def entropy_is_reflected(seen: FeedbackSeen) -> Outcome:
    if seen.trigger is None or seen.loose:
        return None
    envelope, readings = seen.trigger.packet.envelope, seen.context.readings
    fitting = entropy_readings(seen.trigger.packet, seen.entropy)

    def behaviour() -> str:
        return (
            f"the entropy field is 0x{seen.entropy:08X} for a request with "
            f"flow label 0x{envelope.flow_label:05X} and source port 0x{envelope.udp.sport:04X}"
        )

    if not fitting:
        port_is_there = envelope.udp.sport in divmod(seen.entropy, 1 << 16)
        return (
            None
            if _has_no_flow_label(seen) and port_is_there
            else Broken(
                behaviour(),
                f"entropy 0x{envelope.flow_label & 0xFFFF:04X}{envelope.udp.sport:04X}, "
                "with its halves either way round",
            )
        )
    outcome = readings.judge("R4", [order for order, _ in fitting], behaviour)
    if outcome is MET and envelope.outer:
        return readings.judge("R27", {source for _, source in fitting}, behaviour)
    return outcome


@rule("MRC-7.5.2.1-2", FeedbackSeen)
def absent_flow_label_is_returned_as_zero(seen: FeedbackSeen) -> Outcome:
    if seen.trigger is None or seen.loose or not _has_no_flow_label(seen):
        return None
    halves = divmod(seen.entropy, 1 << 16)
    if seen.trigger.packet.envelope.udp.sport not in halves:
        return None
    return (
        MET
        if 0 in halves
        else Broken(
            f"the entropy field is 0x{seen.entropy:08X}, but IPv4 has no flow label",
            f"zero beside source port 0x{seen.trigger.packet.envelope.udp.sport:04X}",
        )
    )


@rule("MRC-7.5.5-2", FeedbackSeen)
def context_ids_are_the_two_qpns(seen: FeedbackSeen) -> Outcome:
    requestor, responder = seen.connection.attributes.peer_qpn & 0xFFFF, seen.connection.qpn & 0xFFFF
    fitting = ["requestor_in_spdcid"] if seen.context_ids == (requestor, responder) else []
    fitting += ["responder_in_spdcid"] if seen.context_ids == (responder, requestor) else []

    def behaviour() -> str:
        return "spdcid is 0x{:04X} and dpdcid 0x{:04X}".format(*seen.context_ids)

    if not fitting:
        return Broken(
            f"{behaviour()}, but the QPNs end in 0x{requestor:04X} and 0x{responder:04X}",
            f"0x{requestor:04X} and 0x{responder:04X}, either way round",
        )
    return seen.context.readings.judge("R3", fitting, behaviour)


@rule("MRC-7.5.2.2-4", SackSeen, assumes=())
def offset_names_the_trigger(seen: SackSeen) -> Outcome:
    trigger, offset = seen.trigger, seen.sack.seth.ack_psn_offset
    if seen.sack.seth.pr or seen.loose or (trigger and trigger.fate is Fate.PROBE):
        return None
    if trigger is None:
        return Broken(
            f"ack_psn_offset {offset} names psn {seen.cack + offset:+d}, which was never sent",
            "the offset of a packet that arrived",
        )
    if not seen.named:
        return Broken(
            f"ack_psn_offset is {offset} in a SACK for {trigger}",
            f"ack_psn_offset {trigger.index - seen.cack}",
        )
    return MET if offset else None


@rule("MRC-7.5.2.3-1", SackSeen, assumes=())
def rtx_is_the_triggers(seen: SackSeen) -> Outcome:
    if seen.trigger is None or seen.loose:
        return None
    rtx, sent = seen.sack.bth.rtx, seen.trigger.packet.bth.rtx
    if rtx != sent:
        return Broken(f"the SACK's rtx bit is {rtx}; that of {seen.trigger} was {sent}", f"rtx {sent}")
    return MET if sent else None


@rule("MRC-7.5.2.3-2", SackSeen)
def congestion_mark_is_echoed(seen: SackSeen) -> Outcome:
    mark = seen.sack.seth.m
    if mark > PathMark.ALWAYS_SKIP:
        return Broken("m is 3, which is reserved", "m 0, 1 or 2")
    # A SACK that serves several packets may carry any one's mark, but not one that an earlier SACK had.
    newly_marked = seen.connection.last_marked > seen.connection.settled_sack
    if mark and not (newly_marked or (seen.trigger and seen.trigger.marked)):
        return Broken(
            f"m is {PathMark(mark).name}, with no new ECN mark and on a path that works",
            "SACK m NONE",
            warning=True,
        )
    if seen.trigger is None or seen.loose or not seen.trigger.marked:
        return None
    return MET if mark else Broken(f"{seen.trigger} was ECN-marked, but its SACK has m = NONE", "SACK m SKIP")
