"""Which way a device has read each ambiguous passage."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field

from mrc_conformance.judge.outcome import MET, Met, Violation
from mrc_spec import catalogue

Behaviour = str | Callable[[], str]  # A callable lets a frequent rule format its message only when needed.

FIRST_MSNS = {0: "from_zero", 1: "from_one"}  # The options of reading R13.


def _words(behaviour: Behaviour) -> str:
    return behaviour if isinstance(behaviour, str) else behaviour()


@catalogue.derived
def _still_open(reading_id: str, pinned: str | None, taken: frozenset[str] | None) -> frozenset[str]:
    reading = catalogue.readings()[reading_id]
    if pinned is not None:
        return frozenset({pinned})
    return taken if reading.exclusive and taken is not None else frozenset(reading.options)


@catalogue.derived
def _is_plainly_met(
    reading_id: str, pinned: str | None, taken: frozenset[str] | None, fitting: frozenset[str]
) -> bool:
    """Returns whether the behaviour is lawful and teaches nothing new, as nearly all of a device's is."""
    trial = Readings({reading_id: pinned} if pinned else {}, {} if taken is None else {reading_id: taken})
    return trial.weigh(reading_id, fitting, "", may_mix=False) is MET and trial.taken.get(reading_id) == taken


@dataclass
class Readings:
    """The options that the profile pins, and those that the device has been seen to take."""

    pinned: Mapping[str, str] = field(default_factory=dict)
    # For an exclusive reading, the options that fit all that was seen. For any other, each option seen.
    taken: dict[str, frozenset[str]] = field(default_factory=dict)
    unseen: Container[str] = ()  # the readings that the trace cannot show

    def copy(self) -> "Readings":
        return Readings(self.pinned, dict(self.taken), self.unseen)

    def still_open(self, reading_id: str) -> frozenset[str]:
        """Returns the options of a reading that the device may still follow."""
        return _still_open(reading_id, self.pinned.get(reading_id), self.taken.get(reading_id))

    def judge(
        self, reading_id: str, fitting: Iterable[str], behaviour: Behaviour, *, may_mix: bool = False
    ) -> Met | Violation:
        """Records a behaviour that only the options in `fitting` would explain.

        Returns a violation if none of them is still open, and a warning if the behaviour shows an option that
        the catalogue warns of. With `may_mix`, the specification does not bind a device to its earlier
        choice, so a change only warns.
        """
        fitting, pinned = frozenset(fitting), self.pinned.get(reading_id)
        if reading_id in self.unseen or _is_plainly_met(
            reading_id, pinned, self.taken.get(reading_id), fitting
        ):
            return MET
        return self.weigh(reading_id, fitting, behaviour, may_mix=may_mix)

    def weigh(
        self, reading_id: str, fitting: frozenset[str], behaviour: Behaviour, *, may_mix: bool
    ) -> Met | Violation:
        """Does the work of `judge`, without its cache."""
        reading = catalogue.readings()[reading_id]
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
        # Once the device is known to have taken an option that warns, only behaviour that shows the option is
        # worth another warning.
        if remaining <= reading.warns and (fitting <= reading.warns or not allowed <= reading.warns):
            others = " or ".join(each for each in reading.options if each not in reading.warns)
            return Violation(
                f"{_words(behaviour)} (reading {reading_id})",
                f"{others} of reading {reading_id}",
                warning=True,
            )
        return MET
