"""Checks that a requestor stops using a path that is in trouble, and uses it again afterwards."""

from mrc_conformance.judge.assumptions import FAILOVER_TIME
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor import chance
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.judge.trackers.requestor.observations import InEpisode, Transmitted


def unused_for_too_long(seen: InEpisode, since: int, packets: int) -> bool:
    """Returns whether a recovered path has gone unused for too long.

    The failover time must have passed since `since`, and `packets` must be too many to miss it by chance.
    """
    episode, sender = seen.episode, seen.sender
    waited = sender.shared.time - since >= seen.context.facts.failover_ns
    return waited and chance.neglected(packets, max(len(sender.paths.uses), len(episode.affected_evs), 2))


def comes_back(seen: InEpisode, what: str) -> Outcome:
    """Checks that paths which the device stopped using carry data again once the trouble has ended."""
    episode = seen.episode
    if episode.over:
        return MET
    if (
        episode.avoided_at is None
        or episode.ended_at is None
        or not unused_for_too_long(seen, episode.ended_at, episode.packets_since)
    ):
        return None
    return Violation(
        f"{what} carried none of the {episode.packets_since} packets after that ended",
        "data on it again",
        assumes=(FAILOVER_TIME,),
    )


def forbidding_episode(seen: Transmitted, *troubles: Trouble) -> Episode | None:
    """Returns the current episode if it is one of `troubles` and forbids this packet's path or port."""
    episode, copy = seen.sender.episode, seen.copy
    if episode is None or episode.trouble not in troubles or not episode.binds(seen.sender.shared.epoch):
        return None
    return episode if episode.covers(copy.path, copy.frame.port) else None
