"""Rules that a valid packet is taken, whatever its circumstances."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import Accepted, Rejected

VALID_PACKETS = "MRC-6.3.1-3"


def must_be_taken(requirement: str, trait: Trait, circumstance: str, *, exercises: bool = True) -> None:
    if exercises:

        @rule(requirement, Accepted)
        def taken(seen: Accepted) -> Outcome:
            return MET if trait in seen.arrival.traits else None

    @rule(requirement, Rejected)
    def not_rejected(seen: Rejected) -> Outcome:
        if seen.arrival.disposition is not Disposition.NEW or trait not in seen.arrival.traits:
            return None
        return Violation(
            f"{seen.arrival} {circumstance}, and {seen.how}",
            f"{seen.arrival} taken",
            symptom_of=VALID_PACKETS,
        )


def is_no_error(requirement: str, disposition: Disposition, description: str) -> None:
    @rule(requirement, Rejected)
    def raises_no_error(seen: Rejected) -> Outcome:
        return (
            Violation(f"{seen.arrival} {description}, yet it {seen.how}", "no error")
            if seen.arrival.disposition is disposition
            else None
        )
