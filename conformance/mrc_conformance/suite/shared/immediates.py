"""Rules for the immediate value of a WriteIMM, which several requirements share."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Trait
from mrc_conformance.judge.trackers.observations import CompletionMissing, CompletionSeen

COMPLETIONS = "MRC-6.3.2-3"


def immediate_text(immediate: int | None) -> str:
    return "no immediate value" if immediate is None else f"immediate 0x{immediate:08X}"


def immediate_is_kept(requirement: str, trait: Trait, circumstance: str, *, exercises: bool) -> None:
    """Registers the rules that a WriteIMM with this trait completes with its immediate value.

    Unless `exercises` is set, they can fail the requirement but cannot pass it.
    """

    @rule(requirement, CompletionSeen)
    def delivered(seen: CompletionSeen) -> Outcome:
        """An immediate value that the responder has to hold must reach its completion unchanged.

        The rule applies when the next WriteIMM to complete arrived in the circumstance that the requirement
        describes. It fails if a receive then completes with a value that no packet carried. Completions that
        are out of order or repeated are left to MRC-6.3.2-3.
        """
        due = seen.due
        if due is None or trait not in due.traits:
            return None
        if seen.source is due:
            return MET if exercises else None
        if seen.source is None:
            return Violation(
                f"{due} {circumstance}, and completed with the wrong value",
                f"completion with {immediate_text(due.immediate)}",
                symptom_of=COMPLETIONS,
            )
        return None

    @rule(requirement, CompletionMissing)
    def not_lost(seen: CompletionMissing) -> Outcome:
        """A WriteIMM whose immediate value the responder has to hold must complete in the end.

        The rule fails if one that arrived in the circumstance that the requirement describes has no
        completion after the reply timeout. It holds back while a hole remains before the WriteIMM, and after
        an error on the connection.
        """
        if trait not in seen.arrival.traits:
            return None
        return Violation(
            f"{seen.arrival} {circumstance}, and never completed",
            f"completion with {immediate_text(seen.arrival.immediate)}",
            symptom_of=COMPLETIONS,
        )
