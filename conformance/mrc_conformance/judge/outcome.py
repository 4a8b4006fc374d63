"""What a rule can return: MET, a Violation, or None if its precondition did not hold."""

from dataclasses import dataclass
from typing import Final

from mrc_conformance.judge.assumptions import Assumption


class Met:
    """The requirement was put to the test, and held."""


MET: Final = Met()


@dataclass(frozen=True, slots=True)
class Violation:
    """The device broke the requirement."""

    message: str  # what the device did
    expected: str  # what it should have done, in the timeline's notation
    frame: int | None = None  # by default, the frame that the observation is about
    warning: bool = False  # only warns, whatever the requirement's level
    # Set if the rule saw this other requirement violated in the rule's own special circumstances. If the
    # device also violates it without them, the circumstances are not the cause.
    symptom_of: str | None = None
    assumes: tuple[Assumption, ...] = ()  # in addition to the rule's own assumptions


Outcome = Met | Violation | None


def violation_only(outcome: Outcome) -> Violation | None:
    """Turns MET into None, for a check that can show a violation but is too weak to earn a pass."""
    return outcome if isinstance(outcome, Violation) else None
