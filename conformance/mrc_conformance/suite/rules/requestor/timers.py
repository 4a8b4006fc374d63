"""The local ACK timer and the retry count (§6.2.3, §7.4.1, §7.4.2)."""

from mrc_conformance.judge.assumptions import SHORT_TIMEOUT, TIMER_RANGE
from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import OVERDUE
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    Derailed,
    Finished,
    GaveUp,
    OnSender,
    Repeated,
    TimedOut,
)
from mrc_conformance.judge.trackers.requestor.records import Provocation, Track
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.judge.trackers.requestor.timers import (
    FIRST_I,
    longest_wait,
    may_have_no_ev_left,
    shortest_wait,
)
from mrc_conformance.suite.rules.requestor.completions import ended_in_error
from mrc_conformance.suite.rules.requestor.progress import gave_up_for_good
from mrc_spec.constants import ENDLESS_RETRIES, TIMEOUT_UNIT_NS
from mrc_spec.device import QpState, Status

_MOST_LINEAR = 7
_TIMED = (*OVERDUE, SHORT_TIMEOUT, TIMER_RANGE)


def _us(nanoseconds: int) -> str:
    return f"{nanoseconds / 1000:,.1f} µs"


def _slot(track: Track) -> int:
    return track.timeouts + track.early_copies  # Early retransmissions may have been counted.


def _early(seen: TimedOut) -> Broken | None:
    least = shortest_wait(seen.sender, seen.track.timeouts)
    if seen.at_most >= least:
        return None
    return Broken(
        f"retry {seen.track.timeouts + 1} came after {_us(seen.at_most)}", f"no sooner than {_us(least)}"
    )


def _late(seen: TimedOut | Audited, track: Track) -> Broken | None:
    most, waited = (
        longest_wait(seen.sender, _slot(track)),
        seen.at_least if isinstance(seen, TimedOut) else seen.idle,
    )
    if waited <= most or may_have_no_ev_left(seen.sender, track):
        return None
    came = "came" if isinstance(seen, TimedOut) else "had not come"
    message = f"retry {track.timeouts + 1} {came} after {_us(waited)}"
    return Broken(message, f"no later than {_us(most)}; see timer_lateness", warning=_only_asks(seen.sender))


def _asking(sender: Sender) -> bool:
    """When its timer runs out a device may ask before it sends again, and nobody has answered this one.

    A probe that came too soon for the timer shows nothing about it. Only virtual time says when the last
    packet left.
    """
    facts, newest = sender.context.facts, sender.newest
    armed = newest.frame.time if newest and not facts.real_time else sender.busy_since
    soonest = armed + shortest_wait(sender, 0) - facts.unaccounted_ns
    return any(
        frame.number > sender.last_data and frame.time >= soonest for frame, _ in sender.probes.values()
    )


def _never_answered(sender: Sender) -> bool:
    return _asking(sender) and sender.last_answered_probe < sender.last_data


def _only_asks(sender: Sender) -> bool:
    return _asking(sender) and all(track.copies == 1 for track in sender.outstanding)


def _in_silence(seen: Audited) -> Track | None:
    """The only outstanding packet, if its timer is all that can move it and it has retries left."""
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    track = sender.lone if seen.state is QpState.READY and sender.sound else None
    if (
        track is None
        or sender.last_feedback > track.latest.frame.number
        or (sender.last_feedback and not track.nacks)
    ):
        return None
    return None if limit is not None and track.copies > limit else track


def _is_linear(sender: Sender, track: Track) -> bool:
    return track.backoff_undone is None and _slot(track) < sender.attributes.linear_retries


@rule("MRC-7.4.1-1", TimedOut)
def the_timer_retransmits(seen: TimedOut) -> Outcome:
    return MET


@rule("MRC-7.4.1-1", Audited, assumes=_TIMED)
def the_timer_runs_out(seen: Audited) -> Outcome:
    track = _in_silence(seen)
    if track is None or track.timeouts or track.nacks or not (late := _late(seen, track)):
        return None
    return Broken(
        f"{track} was not sent again in {_us(seen.idle)} of silence", late.expected, warning=late.warning
    )


def _other_timeouts(seen: OnSender) -> set[int]:
    return {each.attributes.timeout for each in seen.sender.scene.senders} - {seen.sender.attributes.timeout}


@rule("MRC-7.4.1-2", TimedOut)
def each_qp_keeps_its_own_timeout(seen: TimedOut) -> Outcome:
    if not _is_linear(seen.sender, seen.track):
        return None
    lateness, broken = seen.context.facts.timer_lateness, _early(seen) or _late(seen, seen.track)
    others, earlier = _other_timeouts(seen), seen.context.facts.earlier_timeout
    if broken and others and earlier is not None:
        others.add(earlier)
    if broken is None:
        distinct = any(
            2 ** abs(other - seen.sender.attributes.timeout) > lateness
            for other in others & seen.sender.scene.timers_shown
        )
        return MET if distinct else None
    if any(
        seen.at_least <= lateness * (TIMEOUT_UNIT_NS << other)
        and seen.at_most >= (TIMEOUT_UNIT_NS << other) * 0.99
        for other in others
    ):
        return Broken(
            f"{broken.message}, as another QP's timeout would have it",
            broken.expected,
            symptom_of="MRC-7.4.2-1",
        )
    return None


@rule("MRC-7.4.1-2", Audited, assumes=_TIMED)
def no_qp_waits_for_anothers_timeout(seen: Audited) -> Outcome:
    late = objection(the_timer_runs_out(seen))
    if (
        late is None
        or late.warning
        or max(_other_timeouts(seen), default=0) <= seen.sender.attributes.timeout
    ):
        return None
    return Broken(
        f"{late.message}, while another QP has a longer timeout",
        late.expected,
        symptom_of="MRC-7.4.1-1",
    )


@rule("MRC-7.4.2-1", TimedOut)
def linear_retries_wait_the_timeout(seen: TimedOut) -> Outcome:
    track, linear = seen.track, seen.sender.attributes.linear_retries
    if track.backoff_undone is not None or track.timeouts > linear:
        return None
    if not _is_linear(seen.sender, track):
        return _early(seen)  # this wait is linear or not, as the first one is counted or not
    return _early(seen) or _late(seen, track) or (MET if track.timeouts else None)


@rule("MRC-7.4.2-1", Audited, assumes=_TIMED)
def a_linear_retry_is_not_overdue(seen: Audited) -> Outcome:
    track = _in_silence(seen)
    return _late(seen, track) if track and track.timeouts and _is_linear(seen.sender, track) else None


@rule("MRC-7.4.2-2", TimedOut)
def exponential_retries_double_the_wait(seen: TimedOut) -> Outcome:
    sender, track = seen.sender, seen.track
    if track.backoff_undone is not None or _is_linear(sender, track):
        return None
    if track.timeouts <= sender.attributes.linear_retries:
        return _late(seen, track)
    if broken := _early(seen) or _late(seen, track):
        return broken
    fitting = {
        option
        for option, i in FIRST_I.items()
        if shortest_wait(sender, track.timeouts, i) <= seen.at_most
        and seen.at_least <= longest_wait(sender, _slot(track), i)
    }
    behaviour = f"retry {track.timeouts + 1} came after {_us(seen.at_most)}"
    readings = seen.context.readings
    # A late timer can look like the other option, so only a pin makes a change of option a fault.
    return (
        readings.judge("R17", fitting, behaviour)
        if "R17" in readings.pinned or fitting & readings.still_open("R17")
        else MET
    )


@rule("MRC-7.4.2-2", Audited, assumes=_TIMED)
def an_exponential_retry_is_not_overdue(seen: Audited) -> Outcome:
    track = _in_silence(seen)
    if (
        track is None
        or not track.timeouts
        or track.backoff_undone is not None
        or _is_linear(seen.sender, track)
    ):
        return None
    return _late(seen, track)


@rule("MRC-7.4.2-3", TimedOut)
def retries_stop_at_the_limit(seen: TimedOut) -> Outcome:
    limit, track = seen.sender.attributes.retry_limit, seen.track
    if limit is None or track.nacks or track.timeouts < limit:
        return None
    return Broken(
        f"{track} was retried {track.timeouts + 1} times; linear and exponential retries make {limit}",
        f"QP error after {limit} retries",
    )


@rule("MRC-7.4.2-3", Audited, assumes=_TIMED)
def the_last_timeout_ends_the_connection(seen: Audited) -> Outcome:
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    track = sender.lone if seen.state is QpState.READY and sender.sound and not sender.last_feedback else None
    if (
        track is None
        or limit is None
        or track.copies <= limit
        or seen.idle <= longest_wait(sender, _slot(track))
    ):
        return None
    return Broken(f"{_us(seen.idle)} after the last of {limit} retries, the QP is not in ERROR", "QP error")


@rule("MRC-7.4.2-3", GaveUp)
def running_out_of_timeouts_is_an_error(seen: GaveUp) -> Outcome:
    if seen.track.nacks or not seen.sender.timer_may_have_fired(seen.sender.scene.time):
        return None
    return ended_in_error(seen.sender, seen.state, Status.RETRY_EXCEEDED, None, False)


@rule("MRC-7.4.2-4", Repeated)
def endless_retry_outlasts_every_count(seen: Repeated) -> Outcome:
    attributes = seen.sender.attributes
    return (
        MET
        if attributes.retry_limit is None and seen.track.copies > _MOST_LINEAR + ENDLESS_RETRIES + 1
        else None
    )


@rule("MRC-7.4.2-4", Derailed)
def endless_retry_never_gives_up(seen: Derailed) -> Outcome:
    return (
        Broken(f"with an exponential count of 25, {seen.how}", "endless retry")
        if gave_up_for_good(seen.sender)
        else None
    )


@rule("MRC-7.4.4-8", TimedOut)
def a_nack_sets_the_timer_back(seen: TimedOut) -> Outcome:
    sender, track = seen.sender, seen.track
    # Early copies that keep on as a timer's would show only in the wait after the first.
    telling = min(track.early_copies, 1)
    if (
        track.backoff_undone is None
        or track.timeouts > telling
        or sender.attributes.linear_retries <= telling
    ):
        return None
    if broken := _early(seen) or _late(seen, track):
        return Broken(
            f"after a NACK-driven retransmission, the next {broken.message.split(' ', 2)[2]}", broken.expected
        )
    backed_off = shortest_wait(sender, track.backoff_undone) > longest_wait(sender, 0)
    return MET if backed_off and track.timeouts == telling else None


@rule("MRC-7.4.4-8", Audited, assumes=_TIMED)
def the_timer_runs_after_a_nack(seen: Audited) -> Outcome:
    track = _in_silence(seen)
    if (
        track is None
        or track.backoff_undone is None
        or track.timeouts
        or not seen.sender.attributes.linear_retries
    ):
        return None
    late = _late(seen, track)
    return late and Broken(
        f"{_us(seen.idle)} after a NACK-driven retransmission, the timer had not run out", late.expected
    )


@rule("MRC-6.2.3-1", Finished)
def the_timer_recovered_a_loss(seen: Finished) -> Outcome:
    return MET if seen.sender.recovered_by_timer else None


@rule("MRC-6.2.3-1", Audited, assumes=_TIMED)
def no_loss_outlasts_the_timer(seen: Audited) -> Outcome:
    sender = seen.sender
    stuck = sender.outstanding if seen.overdue and sender.last_feedback and not _in_silence(seen) else []
    if (
        not stuck
        or _only_asks(sender)
        or _never_answered(sender)
        or seen.idle <= longest_wait(sender, sender.retries)
    ):
        return None
    what = "was SACKed and never ACKed" if sender.cack == sender.top else "is unacknowledged"
    track = next((each for each in stuck if each.reported_in is None), stuck[-1])
    return Broken(
        f"{track} {what}, and nothing was sent again in {_us(seen.idle)}",
        f"WRITE {track} rtx",
        warning=_asking(sender),
    )


@rule("MRC-7.5.3-9", Audited, assumes=_TIMED)
def no_silent_loss_outlasts_the_timer(seen: Audited) -> Outcome:
    broken = None if seen.sender.attributes.peer_trim_nack else objection(no_loss_outlasts_the_timer(seen))
    return broken and Broken(
        f"after {Provocation.SILENT_LOSS.value}, {broken.message}",
        broken.expected,
        warning=broken.warning,
        symptom_of="MRC-6.2.3-1",
    )
