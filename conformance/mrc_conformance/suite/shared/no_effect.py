"""Rules that a packet leaves no trace in SACKs, memory or completions."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate
from mrc_conformance.judge.trackers.observations import CompletionSeen, Placement, SackSeen


def _ghost(seen: SackSeen, fate: Fate) -> Arrival | None:
    """The latest arrival of that fate whose PSN has not since arrived in earnest."""
    connection = seen.connection
    return next(
        (g for g in reversed(connection.ghosts) if g.fate is fate and not connection.possible.has(g.index)),
        None,
    )


def is_not_counted(requirement: str, fate: Fate, description: str, *, exercises: bool) -> None:
    @rule(requirement, SackSeen)
    def not_counted(seen: SackSeen) -> Outcome:
        ghost = _ghost(seen, fate)
        if ghost is None:
            return None
        if seen.overclaims:
            message = f"frame {ghost.number} {description}, yet a SACK now reports more than has arrived"
            return Broken(message, f"no trace of frame {ghost.number}", symptom_of=seen.overclaims)
        return MET if exercises and seen.trigger and seen.trigger.epoch > ghost.epoch else None


def leaves_memory_and_queues_alone(requirement: str, fate: Fate, description: str) -> None:
    @rule(requirement, Placement)
    def not_placed(seen: Placement) -> Outcome:
        if seen.arrival.fate is not fate:
            return None
        if seen.placed:
            return Broken(f"{seen.arrival} {description}, yet its payload is in memory", "memory unchanged")
        return MET if seen.arrival.vetted else None

    @rule(requirement, CompletionSeen)
    def not_completed(seen: CompletionSeen) -> Outcome:
        if seen.source and seen.source.fate is fate:
            return Broken(f"{seen.source} {description}, yet it completed a receive", "no completion")
        return None
