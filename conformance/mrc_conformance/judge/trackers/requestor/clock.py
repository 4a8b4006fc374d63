"""Compares the device's timestamp clock with the trace's time."""

from typing import NamedTuple

from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS

WRAP_NS = TIMESTAMP_MODULUS * TIMESTAMP_UNIT_NS
_TOLERANCE = 0.01
_DRIFT = 1e-4  # between two crystals


def _signed(nanoseconds: int) -> int:
    return (nanoseconds + WRAP_NS // 2) % WRAP_NS - WRAP_NS // 2


class ClockSample(NamedTuple):
    """A timestamp, which the device took after the work request was posted and before the packet was seen."""

    timestamp: int
    not_before: int
    not_after: int


class ClockStep(NamedTuple):
    """Two samples of one clock. Between `least` and `most` nanoseconds passed from one to the other."""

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
        """Whether a clock that counts 128 ns can have advanced by `ticks` in that time."""
        return (self.ticks * TIMESTAMP_UNIT_NS - self.least) % WRAP_NS <= self.most - self.least

    @property
    def telling(self) -> bool:
        """Whether the bounds are tight enough that a clock of half or twice the rate is unlikely to fit."""
        return self.most - self.least <= min(self.least // 2, WRAP_NS // 4)


class Clock:
    """An estimate of the device's clock, from the timestamps in its packets."""

    def __init__(self) -> None:
        # The device's time minus the trace's, modulo the wrap. It is never an overestimate.
        self.offset: int | None = None
        self._doubt = self._set_at = 0
        self._origin: int | None = None
        self.earliest = self.latest = 0  # the extremes of the packets' offsets, relative to the first
        self.instants = 0  # the number of distinct times at which stamped packets left
        self._last_time = -1

    def note(self, timestamp: int, time: int, not_before: int) -> None:
        """Records the timestamp of a packet that was stamped between `not_before` and `time`."""
        offset = timestamp * TIMESTAMP_UNIT_NS - time
        if self.offset is None or time - not_before <= self.doubt(time):
            self.offset, self._doubt, self._set_at = offset, time - not_before, time
        self._origin = offset if self._origin is None else self._origin
        apart = _signed(offset - self._origin)
        self.earliest, self.latest = min(self.earliest, apart), max(self.latest, apart)
        self.instants += time != self._last_time
        self._last_time = time

    def doubt(self, time: int) -> int:
        """Returns how far ahead of `reading` the device's clock may be."""
        return self._doubt + round((time - self._set_at) * _DRIFT)

    def reading(self, time: int) -> int:
        """Returns the device's clock at a time of the trace, in nanoseconds modulo the wrap."""
        return (time + (self.offset or 0)) % WRAP_NS
