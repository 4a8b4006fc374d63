"""WriteIMM completions (§6.3, §6.3.2, §6.3.3)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate, Trait
from mrc_conformance.judge.trackers.observations import CompletionMissing, CompletionSeen

COMPLETIONS = "MRC-6.3.2-3"


def _value(immediate: int | None) -> str:
    return "no immediate value" if immediate is None else f"immediate 0x{immediate:08X}"


@rule(COMPLETIONS, CompletionSeen)
def completions_come_in_order_and_once(seen: CompletionSeen) -> Outcome:
    source, due, value = seen.source, seen.due, _value(seen.completion.immediate)
    if source is None:
        expected = f"completion with {_value(due.immediate)}" if due else "no completion"
        return Broken(f"a receive completed with {value}, which was never sent", expected)
    if not seen.source_pending:
        return (
            Broken(f"{source} completed a receive again", "one completion")
            if source.fate in (Fate.NEW, Fate.DUPLICATE)
            else None
        )
    if due and source is not due:
        return Broken(f"{source} completed before {due}", f"completion with {_value(due.immediate)}")
    if seen.connection.receives and seen.completion.wr_id != seen.connection.receives[0]:
        oldest = seen.connection.receives[0]
        return Broken(
            f"{source} completed receive {seen.completion.wr_id}, but the oldest posted is {oldest}",
            f"a completion of receive {oldest}",
        )
    return MET if Trait.AHEAD in source.traits else None


@rule(COMPLETIONS, CompletionMissing)
def every_write_with_immediate_completes(seen: CompletionMissing) -> Outcome:
    return Broken(f"{seen.arrival} never completed", f"completion with {_value(seen.arrival.immediate)}")


@rule("MRC-6.3.2-2", CompletionSeen)
def completion_waits_for_earlier_requests(seen: CompletionSeen) -> Outcome:
    for fault in seen.connection.faults:
        if seen.source and not fault.optional and fault.arrival.index <= seen.source.index:
            return Broken(f"{seen.source} completed, though {fault.arrival} was {fault.why}", "no completion")
    hole = seen.connection.possible.cack + 1
    if seen.source and seen.source_pending and seen.source.index > hole:
        return Broken(f"{seen.source} completed while psn {hole:+d} had not been sent", "no completion")
    return None


@rule("MRC-6.3.1-5", CompletionSeen)
def duplicates_complete_nothing(seen: CompletionSeen) -> Outcome:
    if seen.source and seen.source.fate in (Fate.DUPLICATE, Fate.STALE):
        return Broken(f"a duplicate of {seen.source} completed a receive", "no completion")
    return None


def _value_is_kept(requirement: str, trait: Trait, circumstance: str, *, exercises: bool) -> None:
    @rule(requirement, CompletionSeen)
    def delivered(seen: CompletionSeen) -> Outcome:
        due = seen.due
        if due is None or trait not in due.traits:
            return None
        if seen.source is due:
            return MET if exercises else None
        if seen.source is None:
            return Broken(
                f"{due} {circumstance}, and completed with the wrong value",
                f"completion with {_value(due.immediate)}",
                symptom_of=COMPLETIONS,
            )
        return None

    @rule(requirement, CompletionMissing)
    def not_lost(seen: CompletionMissing) -> Outcome:
        if trait not in seen.arrival.traits:
            return None
        return Broken(
            f"{seen.arrival} {circumstance}, and never completed",
            f"completion with {_value(seen.arrival.immediate)}",
            symptom_of=COMPLETIONS,
        )


_value_is_kept(
    "MRC-6.3-2", Trait.AHEAD_OF_OWN_MESSAGE, "arrived before the rest of its message", exercises=True
)
_value_is_kept("MRC-6.3.3-1", Trait.FILLS_STASH, "was one of max_wimm_inflight values held", exercises=True)
_value_is_kept("MRC-6.3.5-5", Trait.OVERFLOWS_STASH, "was held over the limit with no NAK", exercises=False)
