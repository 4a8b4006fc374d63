"""The device's timestamp clock, set against the trace's."""

from typing import NamedTuple

from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS

WRAP_NS = TIMESTAMP_MODULUS * TIMESTAMP_UNIT_NS
_TOLERANCE = 0.01
_DRIFT = 1e-4  # between two crystals


def _signed(nanoseconds: int) -> int:
    return (nanoseconds + WRAP_NS // 2) % WRAP_NS - WRAP_NS // 2


class ClockSample(NamedTuple):
    """A timestamp, taken between the post of its work request and the sight of its packet."""

    timestamp: int
    not_before: int
    not_after: int


class ClockStep(NamedTuple):
    earlier: ClockSample
    later: ClockSample
    slack: int

    @property
    def ticks(self) -> int:
        return (self.later.timestamp - self.earlier.timestamp) % TIMESTAMP_MODULUS

    @property
    def least(self) -> int:
        return round((self.later.not_before - self.earlier.not_after) * (1 - _TOLERANCE)) - self.slack

    @property
    def most(self) -> int:
        return round((self.later.not_after - self.earlier.not_before) * (1 + _TOLERANCE)) + self.slack

    @property
    def fits(self) -> bool:
        """Whether a clock of 128 ns can have moved so."""
        return (self.ticks * TIMESTAMP_UNIT_NS - self.least) % WRAP_NS <= self.most - self.least

    @property
    def telling(self) -> bool:
        """Whether a clock of half or twice that would most likely not have fitted."""
        return self.most - self.least <= min(self.least // 2, WRAP_NS // 4)


class Clock:
    def __init__(self) -> None:
        self.offset: int | None = None  # its time minus ours, modulo the wrap; never more than the truth
        self._doubt = self._set_at = 0
        self._origin: int | None = None
        self.earliest = self.latest = 0  # a packet's offset, relative to the first's
        self.instants = 0  # at which stamped packets left
        self._last_time = -1

    def note(self, timestamp: int, time: int, not_before: int) -> None:
        """A packet seen at `time` was stamped somewhere between `not_before` and then."""
        offset = timestamp * TIMESTAMP_UNIT_NS - time
        if self.offset is None or time - not_before <= self.doubt(time):
            self.offset, self._doubt, self._set_at = offset, time - not_before, time
        self._origin = offset if self._origin is None else self._origin
        apart = _signed(offset - self._origin)
        self.earliest, self.latest = min(self.earliest, apart), max(self.latest, apart)
        self.instants += time != self._last_time
        self._last_time = time

    def doubt(self, time: int) -> int:
        """How far ahead of `reading` the device's clock may be."""
        return self._doubt + round((time - self._set_at) * _DRIFT)

    def reading(self, time: int) -> int:
        """In nanoseconds, modulo the wrap."""
        return (time + (self.offset or 0)) % WRAP_NS
