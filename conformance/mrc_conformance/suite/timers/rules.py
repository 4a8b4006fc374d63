"""The local ACK timer, and retry counts: the rules."""

from dataclasses import replace

from mrc_conformance.judge.assumptions import LOSS_PACKETS, SHORT_TIMEOUT
from mrc_conformance.judge.needs import AT_RESPONDER, Needs, Shows, breach
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    Finished,
    GaveUp,
    OnSender,
    Repeated,
    StoppedWithoutCause,
    TimedOut,
)
from mrc_conformance.judge.trackers.requestor.records import Disturbance, Track
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.judge.trackers.requestor.timers import FIRST_I, longest_wait, shortest_wait
from mrc_conformance.suite.shared.acceptance import is_no_error, must_be_taken
from mrc_conformance.suite.shared.progress import ended_in_error, gave_up_despite_endless_retry, survives
from mrc_conformance.suite.shared.timers import (
    TIMER_ASSUMPTIONS,
    in_silence,
    microseconds,
    only_probes,
    probes_on_timeout,
    retry_number,
    too_early,
    too_late,
)
from mrc_spec.constants import ENDLESS_RETRIES, TIMEOUT_UNIT_NS
from mrc_spec.device import QpState, Status

_MOST_LINEAR = 7


must_be_taken("MRC-6.2.3-3", Trait.AFTER_TRIM, "arrived whole after a trimmed copy", capture=AT_RESPONDER)


is_no_error("MRC-6.2.3-3", Disposition.TRIMMED, "was only trimmed", capture=AT_RESPONDER)
survives("MRC-7.4.2-3", Disturbance.SILENCE)


@rule(
    "MRC-6.2.3-2",
    Repeated,
    assumes=(LOSS_PACKETS, SHORT_TIMEOUT),
    capture=Needs(Shows.DEPARTED | Shows.TIMEOUT | Shows.LOSS_PACKETS),
)
def loss_is_found_before_the_timer(seen: Repeated) -> Outcome:
    """A requestor must be able to retransmit a lost packet before its ACK timer runs out.

    The rule looks at the first retransmission of a packet that SACKs showed missing and no NACK named, and
    passes if it came before the timer could run out. It fails only if the retransmission came a whole timeout
    after the post, and half a timeout after `limits.loss_packets` later packets had been SACKed. It never
    fails on a QP that was given a congestion control algorithm, whose window may have held the packet back.
    """
    track, facts = seen.track, seen.context.facts
    if track.copies > 1 or track.nacks or not track.missing:
        return None
    if not seen.by_timer:
        return MET
    timeout, time = seen.sender.attributes.wait_ns(), seen.copy.frame.time
    if seen.sender.has_a_window or track.evident_since is None or time - track.evident_since < timeout // 2:
        return None
    armed = track.work.posted_at if track.work else track.first.frame.time
    if (track.work is None and seen.context.is_a_run) or time - armed < timeout:
        return None  # A timer for this packet cannot have run out, though one for the whole QP may have.
    return Violation(
        f"{track} waited for the timer after {facts.loss_packets} later packets were SACKed",
        f"WRITE {track} rtx before the timeout",
    )


def _never_answered(sender: Sender) -> bool:
    """Returns whether the device probed on a timeout, and no probe since its last write has been answered."""
    return probes_on_timeout(sender) and sender.probes.last_answered < sender.last_data


def _is_linear(sender: Sender, track: Track) -> bool:
    """Returns whether the packet's next retry is linear under every option of reading R17."""
    return track.backoff_undone is None and retry_number(track) < sender.attributes.linear_retries


@rule("MRC-7.4.1-1", TimedOut)
def the_timer_retransmits(seen: TimedOut) -> Outcome:
    """An unacknowledged request must be retransmitted when the ACK timer runs out.

    This rule passes when the only outstanding packet is sent again with no feedback since its last copy, and
    never fails. The length of the wait is left to MRC-7.4.2-1 and MRC-7.4.2-2.
    """
    return MET


@rule("MRC-7.4.1-1", Audited, assumes=TIMER_ASSUMPTIONS)
def the_timer_runs_out(seen: Audited) -> Outcome:
    """An unacknowledged request must be retransmitted when the ACK timer runs out.

    The rule fails if the only outstanding packet gets no feedback, has retries left, and has not timed out
    once after the longest wait allowed (`timing.timer_lateness` times the nominal wait, four by default). It
    only warns if the device sent a probe instead. It holds back if the packet has already been tried on every
    EV.
    """
    track = in_silence(seen)
    if track is None or track.timeouts or track.nacks or not (late := too_late(seen, track)):
        return None
    return Violation(
        f"{track} was not sent again in {microseconds(seen.idle)} of silence",
        late.expected,
        warning=late.warning,
    )


def _other_timeouts(seen: OnSender) -> set[int]:
    return {each.attributes.timeout for each in seen.sender.shared.senders} - {seen.sender.attributes.timeout}


@rule("MRC-7.4.1-2", TimedOut)
def each_qp_keeps_its_own_timeout(seen: TimedOut) -> Outcome:
    """Each QP must use the ACK timeout that was set for it.

    The rule fails if a linear retry comes too early or too late for its own QP, at a time that fits another
    QP's timeout. It passes only when two QPs have each kept to timeouts that differ by more than the lateness
    allowed. Exponential retries, and retries after a NACK, are not checked.
    """
    if not _is_linear(seen.sender, seen.track):
        return None
    lateness, violation = seen.context.facts.timer_lateness, too_early(seen) or too_late(seen, seen.track)
    others, earlier = _other_timeouts(seen), seen.context.facts.earlier_timeout
    if violation and others and earlier is not None:
        others.add(earlier)
    if violation is None:
        distinct = any(
            2 ** abs(other - seen.sender.attributes.timeout) > lateness
            for other in others & seen.sender.shared.timers_shown
        )
        return MET if distinct else None
    if any(
        seen.at_least <= lateness * (TIMEOUT_UNIT_NS << other)
        and seen.at_most >= (TIMEOUT_UNIT_NS << other) * 0.99
        for other in others
    ):
        message = f"{violation.message}, as another QP's timeout would have it"
        return replace(violation, message=message, symptom_of="MRC-7.4.2-1")
    return None


@rule("MRC-7.4.1-2", Audited, assumes=TIMER_ASSUMPTIONS)
def no_qp_waits_for_anothers_timeout(seen: Audited) -> Outcome:
    """Each QP must use the ACK timeout that was set for it.

    The rule fails if a QP's first timeout is overdue, as in MRC-7.4.1-1, while another QP has a longer
    timeout. It holds back if the device sent a probe instead of the packet.
    """
    late = violation_only(the_timer_runs_out(seen))
    if (
        late is None
        or late.warning
        or max(_other_timeouts(seen), default=0) <= seen.sender.attributes.timeout
    ):
        return None
    return Violation(
        f"{late.message}, while another QP has a longer timeout",
        late.expected,
        symptom_of="MRC-7.4.1-1",
    )


@rule("MRC-7.4.2-1", TimedOut, capture=breach(Shows.DEPARTED | Shows.TIMEOUT))
def linear_retries_wait_the_timeout(seen: TimedOut) -> Outcome:
    """Each linear retry must wait 1.024 µs times 2^timeout.

    The rule times the only outstanding packet while it gets no feedback, and allows 1% less or, in virtual
    time, up to `timing.timer_lateness` times as long (four by default). Up to three retransmissions before
    the first timeout are put down to fast loss detection, and a retry that may be linear or exponential
    (reading R17) is only checked for being early. A late first retry only warns if a probe came before it,
    and retries after a NACK are left to MRC-7.4.4-8.
    """
    track, linear = seen.track, seen.sender.attributes.linear_retries
    if track.backoff_undone is not None or track.timeouts > linear:
        return None
    if not _is_linear(seen.sender, track):
        # This wait is exponential if the device counts the first transmission's wait as a linear retry.
        return too_early(seen)
    return too_early(seen) or too_late(seen, track) or (MET if track.timeouts else None)


@rule("MRC-7.4.2-1", Audited, assumes=TIMER_ASSUMPTIONS)
def a_linear_retry_is_not_overdue(seen: Audited) -> Outcome:
    """Each linear retry must come after 1.024 µs times 2^timeout.

    The rule fails if the only outstanding packet has timed out before, gets no feedback, and is not sent
    again within `timing.timer_lateness` times that wait (four by default). It holds back after a NACK, and if
    the packet has already been tried on every EV.
    """
    track = in_silence(seen)
    return too_late(seen, track) if track and track.timeouts and _is_linear(seen.sender, track) else None


@rule("MRC-7.4.2-2", TimedOut, capture=breach(Shows.DEPARTED | Shows.TIMEOUT | Shows.RETRIES))
def exponential_retries_double_the_wait(seen: TimedOut) -> Outcome:
    """Exponential retry i must wait the linear time times 2^(i+1), up to 1.024 µs times 2^24.

    The rule times the only outstanding packet while it gets no feedback, and allows 1% less or, in virtual
    time, up to `timing.timer_lateness` times as long (four by default). The count i may start at 0 or 1
    unless reading R17 is pinned, and a retry that may still be linear is only checked for being late. Retries
    after a NACK are not checked, nor is lateness once the packet has been tried on every EV, and a late first
    retry only warns if a probe came before it.
    """
    sender, track = seen.sender, seen.track
    if track.backoff_undone is not None or _is_linear(sender, track):
        return None
    if track.timeouts <= sender.attributes.linear_retries:
        return too_late(seen, track)
    if violation := too_early(seen) or too_late(seen, track):
        return violation
    fitting = {
        option
        for option, i in FIRST_I.items()
        if shortest_wait(sender, track.timeouts, i) <= seen.at_most
        and seen.at_least <= longest_wait(sender, retry_number(track), i)
    }
    behaviour = f"retry {track.timeouts + 1} came after {microseconds(seen.at_most)}"
    readings = seen.context.readings
    # A late timer can look like the other option of R17, so a mismatch fails only if the reading is pinned.
    return (
        readings.judge("R17", fitting, behaviour)
        if "R17" in readings.pinned or fitting & readings.still_open("R17")
        else MET
    )


@rule("MRC-7.4.2-2", Audited, assumes=TIMER_ASSUMPTIONS)
def an_exponential_retry_is_not_overdue(seen: Audited) -> Outcome:
    """Exponential retry i must come after the linear time times 2^(i+1), up to 1.024 µs times 2^24.

    The rule fails if the only outstanding packet has timed out before, gets no feedback, and is not sent
    again within `timing.timer_lateness` times the longest wait that reading R17 allows. It holds back after a
    NACK, and if the packet has already been tried on every EV.
    """
    track = in_silence(seen)
    if (
        track is None
        or not track.timeouts
        or track.backoff_undone is not None
        or _is_linear(seen.sender, track)
    ):
        return None
    return too_late(seen, track)


@rule("MRC-7.4.2-3", TimedOut, capture=breach(Shows.DEPARTED | Shows.TIMEOUT | Shows.RETRIES))
def retries_stop_at_the_limit(seen: TimedOut) -> Outcome:
    """A packet that gets no feedback must not be retried more than linear plus exponential times.

    The rule applies to the only outstanding packet, and does not count up to three retransmissions before its
    first timeout. It holds back with endless retry, and if the packet was NACKed.
    """
    limit, track = seen.sender.attributes.retry_limit, seen.track
    if limit is None or track.nacks or track.timeouts < limit:
        return None
    return Violation(
        f"{track} was retried {track.timeouts + 1} times; linear and exponential retries make {limit}",
        f"QP error after {limit} retries",
    )


@rule("MRC-7.4.2-3", Audited, assumes=TIMER_ASSUMPTIONS)
def the_last_timeout_ends_the_connection(seen: Audited) -> Outcome:
    """When the last retry times out with no acknowledgement, the QP must enter ERROR.

    The rule fails if the only outstanding packet has used all its retries, and the QP is still ready after
    the longest wait allowed. It holds back with endless retry, and if the QP has had any feedback.
    """
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    track = sender.lone if seen.state is QpState.READY and sender.sound and not sender.last_feedback else None
    if (
        track is None
        or limit is None
        or track.copies <= limit
        or seen.idle <= longest_wait(sender, retry_number(track))
    ):
        return None
    return Violation(
        f"{microseconds(seen.idle)} after the last of {limit} retries, the QP is not in ERROR", "QP error"
    )


@rule("MRC-7.4.2-3", GaveUp)
def running_out_of_timeouts_is_an_error(seen: GaveUp) -> Outcome:
    """When timeouts use up the retries, a work request must end as retry-exceeded and the QP enter ERROR.

    All later work requests must be flushed. The rule applies once the device has given up, and holds back if
    its most retransmitted outstanding packet was NACKed or its ACK timer cannot have run out.
    """
    if seen.track.nacks or not seen.sender.timer_may_have_fired(seen.sender.shared.time):
        return None
    return ended_in_error(seen.sender, seen.state, Status.RETRY_EXCEEDED, None, False)


@rule("MRC-7.4.2-4", Repeated)
def endless_retry_outlasts_every_count(seen: Repeated) -> Outcome:
    """With an exponential retry count of 25, a requestor must retry for ever.

    This rule passes once a packet has been retransmitted more than 33 times, which no finite count allows,
    and never fails.
    """
    attributes = seen.sender.attributes
    return (
        MET
        if attributes.retry_limit is None and seen.track.copies > _MOST_LINEAR + ENDLESS_RETRIES + 1
        else None
    )


@rule("MRC-7.4.2-4", StoppedWithoutCause)
def endless_retry_never_gives_up(seen: StoppedWithoutCause) -> Outcome:
    """With an exponential retry count of 25, a requestor must retry for ever.

    The rule fails if a work request on such a QP ends as retry-exceeded. It holds back if the QP has met a
    fatal error.
    """
    return (
        Violation(f"with an exponential count of 25, {seen.how}", "endless retry")
        if gave_up_despite_endless_retry(seen.sender)
        else None
    )


@rule("MRC-6.2.3-1", Finished)
def the_timer_recovered_a_loss(seen: Finished) -> Outcome:
    """A requestor must recover from loss by a timer, kept for each packet or for the connection.

    This rule passes when all work has succeeded after a retransmission that the timer explains, and never
    fails.
    """
    return MET if seen.sender.recovery.by_timer else None


@rule("MRC-6.2.3-1", Audited, assumes=TIMER_ASSUMPTIONS)
def no_loss_outlasts_the_timer(seen: Audited) -> Outcome:
    """A requestor must retransmit by its timer while any packet, even a SACKed one, lacks a transport ACK.

    The rule fails if a QP that has had feedback then sends no write for longer than its timer and the reply
    timeout allow. It holds back if the device answered its timeout with a probe that got no answer, and at
    most warns if only some of those probes were answered. A single packet with no feedback since its last
    copy is left to the rules of §7.4.
    """
    sender = seen.sender
    stuck = sender.outstanding if seen.overdue and sender.last_feedback and not in_silence(seen) else []
    if (
        not stuck
        or only_probes(sender)
        or _never_answered(sender)
        or seen.idle <= longest_wait(sender, sender.recovery.retries)
    ):
        return None
    what = "was SACKed and never ACKed" if sender.cack == sender.top else "is unacknowledged"
    track = next((each for each in stuck if each.reported_in is None), stuck[-1])
    return Violation(
        f"{track} {what}, and nothing was sent again in {microseconds(seen.idle)}",
        f"WRITE {track} rtx",
        warning=probes_on_timeout(sender),
    )


@rule("MRC-7.4.2-3", Audited, assumes=())
def no_retry_is_counted_before_the_timer(seen: Audited) -> Outcome:
    """A QP must not run out of retries before its ACK timer can have run out, unless it was NACKed.

    The time counts from when the QP last had no work. The rule holds back after any retransmission, or any
    SACK that showed a hole. It passes when a QP that allows no retry has completed work which was posted a
    whole timeout after its first.
    """
    sender, posted = seen.sender, seen.sender.posted
    if sender.attributes.retry_limit is None or sender.recovery.retries or sender.recovery.loss_suspected:
        return None
    if posted.failed_by is not None and posted.failed[0].status is Status.RETRY_EXCEEDED:
        if sender.timer_may_have_fired(posted.failed_by):
            return None
        return Violation(
            f"{posted.failed[0]} ended as {Status.RETRY_EXCEEDED} within "
            f"{microseconds(posted.failed_by - posted.busy_since)} of its post",
            f"no timeout before {microseconds(sender.attributes.wait_ns())}",
        )
    idled = posted.busy_since - posted.works[0].posted_at >= longest_wait(sender, 0)
    return MET if idled and not sender.attributes.retry_limit and posted.all_succeeded() else None
