"""What a rule can say: MET, Broken, or None where its precondition did not hold."""

from dataclasses import dataclass
from typing import Final

from mrc_conformance.judge.assumptions import Assumption


class Met:
    """The requirement was put to the test, and held."""


MET: Final = Met()


@dataclass(frozen=True, slots=True)
class Violation:
    message: str  # what the device did
    expected: str  # what it should have done, in the timeline's notation
    frame: int | None = None  # by default, the frame that the observation is about
    warning: bool = False  # only warns, whatever the requirement's level
    # Set where the rule saw this other requirement broken under its own special circumstances. If
    # the device also breaks it without them, the circumstances are not the cause.
    symptom_of: str | None = None
    assumes: tuple[Assumption, ...] = ()  # besides what the rule always does


Outcome = Met | Violation | None


def violation_only(outcome: Outcome) -> Violation | None:
    """For a check that can break a requirement, but is too little to count as exercising it."""
    return outcome if isinstance(outcome, Violation) else None
