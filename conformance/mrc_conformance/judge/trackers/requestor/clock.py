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


class ClockStep:
    """Two samples of one clock. Between `least` and `most` nanoseconds passed from one to the other."""

    def __init__(self, earlier: ClockSample, later: ClockSample, slack: int) -> None:
        self.earlier, self.later = earlier, later
        self.ticks = (later.timestamp - earlier.timestamp) % TIMESTAMP_MODULUS
        self.least = least = round((later.not_before - earlier.not_after) * (1 - _TOLERANCE)) - slack
        self.most = most = round((later.not_after - earlier.not_before) * (1 + _TOLERANCE)) + slack
        # A clock that counts 128 ns can have advanced by `ticks` in that time.
        self.fits = (self.ticks * TIMESTAMP_UNIT_NS - least) % WRAP_NS <= most - least
        # The bounds are tight enough that a clock of half or twice the rate is unlikely to fit.
        self.telling = most - least <= least // 2 and most - least <= WRAP_NS // 4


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
        if not self.earliest <= apart <= self.latest:
            self.earliest, self.latest = min(self.earliest, apart), max(self.latest, apart)
        self.instants += time != self._last_time
        self._last_time = time

    def doubt(self, time: int) -> int:
        """Returns how far ahead of `reading` the device's clock may be."""
        return self._doubt + round((time - self._set_at) * _DRIFT)

    def reading(self, time: int) -> int:
        """Returns the device's clock at a time of the trace, in nanoseconds modulo the wrap."""
        return (time + (self.offset or 0)) % WRAP_NS
