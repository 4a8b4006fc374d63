"""Whether a retransmission came too early or too late."""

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
    return track.timeouts + track.early_copies  # Early retransmissions may have been counted.


def too_early(seen: TimedOut) -> Violation | None:
    least = shortest_wait(seen.sender, seen.track.timeouts)
    if seen.at_most >= least:
        return None
    return Violation(
        f"retry {seen.track.timeouts + 1} came after {microseconds(seen.at_most)}",
        f"no sooner than {microseconds(least)}",
    )


def too_late(seen: TimedOut | Audited, track: Track) -> Violation | None:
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


def only_probes(sender: Sender) -> bool:
    return probes_on_timeout(sender) and all(track.copies == 1 for track in sender.outstanding)


def in_silence(seen: Audited) -> Track | None:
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
