"""What a retransmission looks like, and loss detection from SACKs (§6.2.3, §7.4.4, §7.4.5)."""

from mrc_conformance.judge.assumptions import LOSS_PACKETS, REORDERING, SHORT_TIMEOUT
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import Repeated, Silent
from mrc_spec.packets import Write

ENOUGH_REORDERED = 16
REORDERED_BY_NS = 2000


@rule("MRC-7.4.4-1", Repeated, assumes=())
def retransmissions_have_rtx(seen: Repeated) -> Outcome:
    if seen.copy.packet.bth.rtx:
        return MET
    return (
        Broken(f"{seen.copy} was sent again without rtx", f"WRITE {seen.copy} rtx")
        if seen.track.original_seen
        else None
    )


def _content(packet: Write, immediate: bool) -> dict[str, object]:
    bth = packet.bth
    return {
        "opcode": bth.opcode,
        "solicited event": bth.se,
        "MSN": packet.meth.msn,
        "RQMSN": packet.meth.rqmsn if immediate else None,
        "RETH": packet.reth,
        "immediate value": packet.immdt,
        "payload": (packet.payload, bth.pad),
    }


@rule("MRC-7.4.4-12", Repeated, assumes=())
def retransmissions_repeat_the_original(seen: Repeated) -> Outcome:
    work = seen.track.work
    immediate = work is not None and work.request.immediate is not None
    return repeats(seen.track.first.packet, seen.copy.packet, seen.copy.index, immediate=immediate)


def repeats(original: Write, copy: Write, index: int, *, immediate: bool) -> Outcome:
    first, again = _content(original, immediate), _content(copy, immediate)
    changed = [name for name in first if first[name] != again[name]]
    return (
        Broken(
            f"the retransmission of psn {index:+d} has another {changed[0]}",
            f"the same {changed[0]} as at first",
        )
        if changed
        else MET
    )


@rule("MRC-6.2.3-2", Repeated, assumes=(LOSS_PACKETS, SHORT_TIMEOUT))
def loss_is_found_before_the_timer(seen: Repeated) -> Outcome:
    track, facts = seen.track, seen.context.facts
    if track.copies > 1 or track.nacks or not track.missing:
        return None
    if not seen.by_timer:
        return MET
    timeout, time = seen.sender.attributes.wait_ns(), seen.copy.frame.time
    if seen.sender.has_a_window or track.evident_since is None or time - track.evident_since < timeout // 2:
        return None
    if track.work is None or time - track.work.posted_at < timeout:
        return None  # sooner than its own timer, though perhaps by the QP's
    return Broken(
        f"{track} waited for the timer after {facts.loss_packets} later packets were SACKed",
        f"WRITE {track} rtx before the timeout",
    )


@rule("MRC-7.4.5-1", Silent, assumes=(REORDERING,))
def reordering_is_not_taken_for_loss(seen: Silent) -> Outcome:
    reordered, repeated = seen.sender.reordered, seen.sender.reordered_and_repeated
    if reordered < ENOUGH_REORDERED:
        return None
    if 2 * repeated > reordered:
        if seen.context.facts.real_time:
            return None  # by then they were many of a fabric's round trips old
        if seen.context.facts.jitter_ns > REORDERED_BY_NS:
            return None  # The device's own jitter makes them seem later than they were.
        return Broken(
            f"of {reordered} packets that were only briefly out of order, {repeated} were sent again",
            f"{reordered // 2} at most",
        )
    return MET


@rule("MRC-7.4.5-2", Repeated)
def sacks_cause_one_retransmission_at_most(seen: Repeated) -> Outcome:
    track = seen.track
    if seen.by_timer or track.waiting or not (track.missing and track.sacks_passed_it):
        return None
    # One retransmission of a message's last packet may be a tail-loss timer's, whatever SACKs showed.
    if track.unprompted <= track.ends_its_message:
        return None
    # Where a probe or a timer of the device's own may have caused either, SACKs cannot be blamed for sure.
    may_be_a_tail = track.ends_its_message or bool(track.first.packet.bth.a)
    doubtful = track.shown_by_probe or track.unprobed <= may_be_a_tail or seen.sender.self_timed
    doubtful |= seen.copy.frame.time - seen.sender.last_activity > seen.context.facts.at_once_ns
    return Broken(
        f"SACKs caused a second retransmission of {track}", "one retransmission at most", warning=doubtful
    )


@rule("MRC-7.4.5-2", Silent)
def a_lost_retransmission_waits_for_the_timer(seen: Silent) -> Outcome:
    waiting = (track for track in seen.sender.holes.values() if track.unprompted == 1 and not track.waiting)
    return (
        MET
        if any(track.sacks_passed_it >= seen.context.facts.loss_packets // 2 for track in waiting)
        else None
    )
