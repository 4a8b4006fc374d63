"""Checks of whether a retransmission came too early or too late."""

from mrc_conformance.judge.assumptions import SHORT_TIMEOUT, TIMER_RANGE
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.trackers.observations import OVERDUE
from mrc_conformance.judge.trackers.requestor.observations import Audited, TimedOut
from mrc_conformance.judge.trackers.requestor.records import Track
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.judge.trackers.requestor.timers import longest_wait, may_have_no_ev_left, shortest_wait
from mrc_spec.device import QpState

TIMER_ASSUMPTIONS = (*OVERDUE, SHORT_TIMEOUT, TIMER_RANGE)


def microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1000:,.1f} µs"


def retry_number(track: Track) -> int:
    """Returns how many retries the device may have counted, including those before its first timeout."""
    return track.timeouts + track.early_copies


def too_early(seen: TimedOut) -> Violation | None:
    """Returns a violation if the retry came sooner than any reading of §7.4.2 allows."""
    least = shortest_wait(seen.sender, seen.track.timeouts)
    if seen.at_most >= least:
        return None
    return Violation(
        f"retry {seen.track.timeouts + 1} came after {microseconds(seen.at_most)}",
        f"no sooner than {microseconds(least)}",
    )


def too_late(seen: TimedOut | Audited, track: Track) -> Violation | None:
    """Returns a violation if the retry came, or is still missing, after the longest wait that is allowed.

    It is only a warning if the device sent a probe when its timer ran out, and has retransmitted nothing.
    """
    most, waited = (
        longest_wait(seen.sender, retry_number(track)),
        seen.at_least if isinstance(seen, TimedOut) else seen.idle,
    )
    if waited <= most or may_have_no_ev_left(seen.sender, track):
        return None
    came = "came" if isinstance(seen, TimedOut) else "had not come"
    message = f"retry {track.timeouts + 1} {came} after {microseconds(waited)}"
    return Violation(
        message, f"no later than {microseconds(most)}; see timer_lateness", warning=only_probes(seen.sender)
    )


def probes_on_timeout(sender: Sender) -> bool:
    """Returns whether an unanswered probe, sent after the last write, may have been caused by a timeout.

    A device may probe before it retransmits. A probe that came before the timer could run out does not count.
    Only virtual time shows when the last packet left, so real time counts from when the QP became busy.
    """
    facts, newest = sender.context.facts, sender.newest
    armed = newest.frame.time if newest and not facts.real_time else sender.posted.busy_since
    soonest = armed + shortest_wait(sender, 0) - facts.unaccounted_ns
    return any(
        frame.number > sender.last_data and frame.time >= soonest
        for frame, _ in sender.probes.unanswered.values()
    )


def only_probes(sender: Sender) -> bool:
    """Returns whether the device probed on a timeout, and has retransmitted no outstanding packet."""
    return probes_on_timeout(sender) and all(track.copies == 1 for track in sender.outstanding)


def in_silence(seen: Audited) -> Track | None:
    """Returns the only outstanding packet, if it has retries left and only the timer can cause the next."""
    sender, limit = seen.sender, seen.sender.attributes.retry_limit
    track = sender.lone if seen.state is QpState.READY and sender.sound else None
    if (
        track is None
        or sender.last_feedback > track.latest.frame.number
        or (sender.last_feedback and not track.nacks)
    ):
        return None
    return None if limit is not None and track.copies > limit else track
