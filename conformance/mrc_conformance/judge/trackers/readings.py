"""Which way a device has read each ambiguous passage."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from mrc_conformance.judge.outcome import MET, Met, Violation
from mrc_spec import catalogue

Behaviour = str | Callable[[], str]  # a rule that runs on most frames puts off making its words

FIRST_MSNS = {0: "from_zero", 1: "from_one"}  # The options of reading R13.


def _words(behaviour: Behaviour) -> str:
    return behaviour if isinstance(behaviour, str) else behaviour()


@dataclass
class Readings:
    pinned: Mapping[str, str] = field(default_factory=dict)
    # For an exclusive reading, the options that fit all that was seen. For another, each one seen.
    taken: dict[str, frozenset[str]] = field(default_factory=dict)

    def copy(self) -> "Readings":
        return Readings(self.pinned, dict(self.taken))

    def still_open(self, reading_id: str) -> frozenset[str]:
        reading = catalogue.readings()[reading_id]
        if reading_id in self.pinned:
            return frozenset({self.pinned[reading_id]})
        if reading.exclusive and reading_id in self.taken:
            return self.taken[reading_id]
        return frozenset(reading.options)

    def judge(
        self, reading_id: str, fitting: Iterable[str], behaviour: Behaviour, *, may_mix: bool = False
    ) -> Met | Violation:
        """Records a behaviour that the options in `fitting`, and no others, would explain.

        With `may_mix`, no sentence binds a device to its earlier choice, so a change only warns.
        """
        reading, fitting = catalogue.readings()[reading_id], frozenset(fitting)
        allowed = self.still_open(reading_id)
        remaining = fitting & allowed
        if not remaining:
            why = "the profile pins" if reading_id in self.pinned else "the device has so far kept to"
            why = "the draft settles on" if reading.settled else why
            took, kept = " or ".join(sorted(fitting)), " or ".join(sorted(allowed))
            return Violation(
                f"{_words(behaviour)}: that is {took} of reading {reading_id}, but {why} {kept}",
                f"{kept} of reading {reading_id}",
                warning=may_mix and reading_id not in self.pinned and not reading.settled,
            )
        if reading.exclusive and len(fitting) < len(reading.options):
            self.taken[reading_id] = remaining
        elif len(fitting) == 1:
            self.taken[reading_id] = self.taken.get(reading_id, frozenset()) | fitting
        # Once it is known to have taken such an option, only behaviour that shows it is worth a warning.
        if remaining <= reading.warns and (fitting <= reading.warns or not allowed <= reading.warns):
            others = " or ".join(each for each in reading.options if each not in reading.warns)
            return Violation(
                f"{_words(behaviour)} (reading {reading_id})",
                f"{others} of reading {reading_id}",
                warning=True,
            )
        return MET
