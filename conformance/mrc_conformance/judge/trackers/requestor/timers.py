"""The waits that §7.4.2 allows, under every option of reading R17."""

from mrc_conformance.judge.trackers.requestor.records import Track
from mrc_conformance.judge.trackers.requestor.sender import Sender

FIRST_I = {"from_zero": 0, "from_one": 1}
# Table 6-10 leaves tail-loss retransmissions open. Any beyond this many are put down to the timer.
MOST_EARLY_COPIES = 3
_CLOCK_TOLERANCE = 0.01


def shortest_wait(sender: Sender, timeouts: int, first_i: int = 0) -> int:
    """Returns the shortest wait allowed after that many timeouts, in nanoseconds.

    It assumes that the first transmission's wait does not count as a linear retry.
    """
    past = timeouts - sender.attributes.linear_retries if sender.context.facts.retries_are_set else 0
    return round(sender.attributes.wait_ns(past + first_i if past > 0 else 0) * (1 - _CLOCK_TOLERANCE))


def longest_wait(sender: Sender, timeouts: int, first_i: int = 1) -> int:
    """Returns the longest wait allowed after that many timeouts, in nanoseconds.

    It assumes that the first transmission's wait counts as a linear retry, and that the timer is as late as
    the profile allows.
    """
    facts = sender.context.facts
    past = timeouts - sender.attributes.linear_retries * facts.retries_are_set
    wait = sender.attributes.wait_ns(past + 1 + first_i if past >= 0 else 0)
    slack = facts.unaccounted_ns + sender.primed_later
    return round(wait * facts.timer_lateness * (1 + _CLOCK_TOLERANCE)) + slack


def may_have_no_ev_left(sender: Sender, track: Track) -> bool:
    """Returns whether the packet has been sent once on every EV, so that none may be active.

    A timeout may make an EV inactive, and data takes active ones only (§9.3.1).
    """
    paths = sender.paths
    declared = paths.profile.count if paths.profile and not sender.context.is_a_run else 0
    evs = len(paths.listed) or declared or len(sender.context.facts.links)
    return len(track.earlier_paths | {track.latest.path}) == track.copies >= max(evs, 2)
