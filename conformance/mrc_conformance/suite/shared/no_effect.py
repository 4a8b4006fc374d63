"""Rules that a packet leaves no trace in SACKs, memory or completions."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.observations import CompletionSeen, Placement, SackSeen


def _latest_untaken(seen: SackSeen, disposition: Disposition) -> Arrival | None:
    """The latest arrival of that fate whose PSN has not since arrived in earnest."""
    connection = seen.connection
    return next(
        (
            g
            for g in reversed(connection.not_taken)
            if g.disposition is disposition and not connection.possible.has(g.index)
        ),
        None,
    )


def is_not_counted(requirement: str, disposition: Disposition, description: str, *, exercises: bool) -> None:
    @rule(requirement, SackSeen)
    def not_counted(seen: SackSeen) -> Outcome:
        untaken = _latest_untaken(seen, disposition)
        if untaken is None:
            return None
        if seen.overclaims:
            message = f"frame {untaken.number} {description}, yet a SACK now reports more than has arrived"
            return Violation(message, f"no trace of frame {untaken.number}", symptom_of=seen.overclaims)
        return MET if exercises and seen.trigger and seen.trigger.epoch > untaken.epoch else None


def leaves_memory_and_queues_alone(requirement: str, disposition: Disposition, description: str) -> None:
    @rule(requirement, Placement)
    def not_placed(seen: Placement) -> Outcome:
        if seen.arrival.disposition is not disposition:
            return None
        if seen.placed:
            return Violation(
                f"{seen.arrival} {description}, yet its payload is in memory", "memory unchanged"
            )
        return MET if seen.arrival.vetted else None

    @rule(requirement, CompletionSeen)
    def not_completed(seen: CompletionSeen) -> Outcome:
        if seen.source and seen.source.disposition is disposition:
            return Violation(f"{seen.source} {description}, yet it completed a receive", "no completion")
        return None
