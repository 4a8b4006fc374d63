"""Tracks the replies that a responder owes, in a capture taken at its own port.

A capture has no `Settled` events. Instead, a reply is overdue once the device has answered the request or a
later one, and the settle time has passed since. Even then the QP may have been destroyed, so a violation is
held in `Flow.held` until that QP answers again.
"""

from typing import cast

from mrc_conformance.judge.capture_trackers.arrivals import ASKS, CapturedArrival
from mrc_conformance.judge.capture_trackers.delivery import suspected
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine, CaptureViolation
from mrc_conformance.judge.capture_trackers.flow import LONG_AGO, NEVER, Flow, probe_id_of
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Known, Trait
from mrc_conformance.judge.trackers.observations import Closed, Quiet, Rejected, SackSeen
from mrc_conformance.judge.trackers.requests import PARTITION
from mrc_spec.constants import NackReason
from mrc_spec.packets import Ack, Nack, Sack, Trimmed
from mrc_spec.psn import BITMAP_BITS, mirrored

_MOST_KEPT = 8
_SAMPLE = 64
_NEW = Disposition.NEW


def note_answer(
    engine: CaptureEngine, flow: Flow, frame: Frame, trigger: Arrival, sack: SackSeen | None
) -> None:
    """Records that the responder answered `trigger`, and upholds or discards the held violations.

    Call it before the flow's state is updated with the reply.
    """
    flow.context.note_answer(frame.time, trigger.frame.number)
    if trigger.frame.number < flow.owed.alive_from:
        flow.owed.alive_from = trigger.frame.number
    if sack and trigger.disposition is not Disposition.TRIMMED:
        flow.context.whole_dscps.add(trigger.packet.envelope.outermost.dscp)
    if sack and (flow.owed.unreported or flow.owed.dropped):
        _look_for_a_drop(engine, flow, sack, trigger)
    if flow.owed.held:
        held, flow.owed.held = flow.owed.held, []
        if trigger.frame.number > flow.owed.held_after and not (
            flow.ended or flow.derailed or flow.owed.dropped
        ):
            for violation in held:
                engine.record_violation(violation)


def note_late_reply(flow: Flow, reply: Sack | Nack | Ack) -> None:
    """Credits a NACK or a probe's answer to a request that is remembered only as owed a reply."""
    if isinstance(reply, Ack) or (isinstance(reply, Sack) and not reply.seth.pr):
        return
    for arrival in (*flow.owed.unanswered, *flow.ack_requests):
        if isinstance(reply, Nack):
            # It is not known which copy the NACK was for, so its reason is not judged against any.
            cast(CapturedArrival, arrival).doubtful |= (
                arrival.packet.bth.psn == reply.neth.nack_psn and arrival.nack_reason is None
            )
        elif probe_id_of(arrival.packet) == reply.seth.ack_psn_offset & 0xFFFF:
            arrival.probe_answered = True


def review(engine: CaptureEngine, flow: Flow, now: int) -> None:
    """Judges the requests whose replies are overdue by `now`. Call it before recording that frame."""
    through = flow.context.settled_through(now)
    if flow.anchor.holds:
        overdue = [
            arrival for arrival in (*flow.owed.unanswered, *flow.live) if arrival.frame.number <= through
        ]
        owed = [
            a
            for a in overdue
            if not _is_of_no_interest(engine, flow, cast(CapturedArrival, a)) and _is_owed(flow, a)
        ]
        engine.closed.update(
            cast(CapturedArrival, a).flags for a in owed if a.disposition is _NEW and a.sacked
        )
        violations = [each for arrival in owed for each in _close(engine, flow, arrival, overdue=True)]
        if flow.live and flow.live[-1].frame.number <= through:
            violations += _consider_quiet(engine, flow, overdue=True)
            flow.replies.settled_ack = flow.replies.highest_ack
        if violations:
            flow.owed.held = [*flow.owed.held, *violations][:_MOST_KEPT]
            flow.owed.held_after = engine.recent[-1][0].number
        taken = (a for a in owed if a.disposition is Disposition.NEW and a.sure and not a.nack_reason)
        lacking = [(a, engine.recent[-1][0].number) for a in taken if not flow.certain.psns.has(a.index)]
        flow.owed.unreported = [*flow.owed.unreported, *lacking][:_MOST_KEPT]
    for waiting in (flow.owed.unanswered, flow.live):
        while waiting and waiting[0].frame.number <= through:
            waiting.popleft()
    oldest = flow.owed.unanswered or flow.live
    # While the device answers nothing, there is no use in a review at every frame.
    settle = flow.context.settle_ns
    flow.owed.review_at = max(oldest[0].frame.time + settle, now + settle // 64) if oldest else now + settle


def retire(engine: CaptureEngine, flow: Flow, arrival: CapturedArrival) -> None:
    """Closes an arrival that is about to be forgotten, or keeps it if it is still owed a reply."""
    requests = flow.ack_requests
    if (
        arrival.flags & ASKS
        and requests
        and requests[0] is arrival
        and arrival.index <= flow.replies.highest_ack
    ):
        requests.popleft()
    if not flow.anchor.holds or _is_of_no_interest(engine, flow, arrival):
        return
    if _is_paid(flow, arrival):
        if _is_owed(flow, arrival):
            engine.closed[arrival.flags] += arrival.disposition is _NEW and arrival.sacked
            _close(engine, flow, arrival, overdue=False)
    elif len(flow.owed.unanswered) < _MOST_KEPT:
        flow.owed.unanswered.append(arrival)


def _is_of_no_interest(engine: CaptureEngine, flow: Flow, arrival: CapturedArrival) -> bool:
    """Returns whether the rules can skip an arrival, because they could only pass it.

    It was accepted, and either was owed no SACK or got one, as enough like it already have.
    """
    if arrival.disposition is not _NEW or arrival.index > flow.confirmed:
        return False
    return not arrival.flags or (
        flow.replies.last_sack > arrival.frame.number and engine.closed[arrival.flags] >= _SAMPLE
    )


def conclude(engine: CaptureEngine, flow: Flow) -> int:
    """Closes a flow's answered requests when it ends, and returns how many were still owed a reply."""
    if not flow.anchor.holds or flow.owed.review_at == NEVER:
        return 0
    replies_owed = 0
    for arrival in (*flow.owed.unanswered, *flow.live):
        if not _is_of_no_interest(engine, flow, cast(CapturedArrival, arrival)) and _is_owed(flow, arrival):
            if _is_paid(flow, arrival):
                _close(engine, flow, arrival, overdue=False)
            else:
                replies_owed += arrival.disposition is not Disposition.NEW or bool(arrival.packet.bth.a)
    _consider_quiet(engine, flow, overdue=False)
    return replies_owed


def _is_owed(flow: Flow, arrival: Arrival) -> bool:
    """Returns whether the device must have received this packet as captured. Also sets `arrival.sure`."""
    packet, host = arrival.packet, flow.context
    dscp = packet.envelope.outermost.dscp
    if isinstance(packet, Trimmed):
        recognised = dscp in flow.owed.nacked_dscps or dscp in host.nacked_dscps
        if Shows.DSCPS in host.declared:
            lasthop = dscp != host.dscps.trimmed
        else:
            lasthop = flow.owed.nacked_dscps.get(dscp) == NackReason.TRIMMED_LASTHOP
        arrival.traits = {Trait.LASTHOP} if lasthop else set()
    else:
        recognised = dscp in host.whole_dscps
    owed = (
        recognised
        and arrival.frame.number >= flow.owed.alive_from
        and not cast(CapturedArrival, arrival).doubtful
        and arrival.disposition is not Disposition.DISCARDED
        and not (packet.bth.p_key ^ flow.attributes.p_key) & PARTITION
    )
    refused = arrival.nack_reason is not None and arrival.disposition is not Disposition.TRIMMED
    arrival.sure = owed and not refused and (arrival.index == LONG_AGO or flow.is_surely_inside(arrival))
    return owed


def _is_paid(flow: Flow, arrival: Arrival) -> bool:
    """Returns whether the request has had the reply that it was owed."""
    number = arrival.frame.number
    if arrival.nack_reason or arrival.disposition is Disposition.PROBE:
        return bool(arrival.nack_reason) or arrival.probe_answered
    if arrival.disposition is Disposition.TRIMMED:
        return False
    if (
        arrival.disposition is Disposition.DUPLICATE
        and arrival.packet.bth.a
        and arrival.index <= arrival.known.psns.cack
    ):
        return flow.replies.last_ack > number
    replied_since = max(flow.replies.last_sack, flow.replies.last_ack) > number
    return replied_since and flow.certain.psns.has(arrival.index)


def _close(engine: CaptureEngine, flow: Flow, arrival: Arrival, *, overdue: bool) -> list[CaptureViolation]:
    return engine.consider(
        flow.rule_set, Closed(flow.context, arrival.frame.number, flow, arrival), overdue=overdue
    )


def _consider_quiet(engine: CaptureEngine, flow: Flow, *, overdue: bool) -> list[CaptureViolation]:
    """Runs the rules on `Quiet`. If `overdue`, the device is assumed to have accepted all that it must."""
    certain = flow.certain
    psns = certain.psns
    for arrival in (*flow.ack_requests, *flow.live):
        if _is_owed(flow, arrival) and arrival.sure and not arrival.nack_reason and overdue:
            psns = (
                psns.plus(arrival.index)
                if arrival.disposition in (Disposition.NEW, Disposition.DUPLICATE)
                else psns
            )
    flow.certain = Known(psns)
    violations = engine.consider(flow.rule_set, Quiet(flow.context, None, flow), overdue=overdue)
    flow.certain = certain
    if overdue and not psns.ahead and psns == flow.possible:
        flow.ack_requests.clear()
    return violations


def _look_for_a_drop(engine: CaptureEngine, flow: Flow, seen: SackSeen, trigger: Arrival) -> None:
    """Makes `Rejected` if SACKs still omit a packet that arrived over a settle time ago."""
    bits = seen.sack.seth.sack_bitmap
    for arrival, since in list(flow.owed.unreported):
        offset = arrival.index - seen.base
        in_bitmap = 0 <= offset < BITMAP_BITS
        lacks = not (bits | mirrored(bits)) >> offset & 1 if in_bitmap else arrival.index == seen.cack + 1
        if arrival.index <= seen.cack or arrival.nack_reason or flow.certain.psns.has(arrival.index):
            flow.owed.unreported.remove((arrival, since))
        elif lacks and trigger.frame.number > since and seen.known.psns != flow.possible:
            flow.owed.dropped = flow.owed.dropped or arrival
    dropped = flow.owed.dropped
    # Until the holes before it have filled, a NAK may still be on its way (reading R14).
    if dropped and seen.cack + 1 >= dropped.index:
        if flow.healthy and not dropped.nack_reason:
            how = "was dropped: a SACK still lacked it after the settle time"
            engine.hear(
                flow.rule_set, Rejected(flow.context, dropped.number, flow, suspected(flow, dropped), how)
            )
        flow.owed.dropped, flow.owed.unreported = None, []
        flow.owed.held.clear()
