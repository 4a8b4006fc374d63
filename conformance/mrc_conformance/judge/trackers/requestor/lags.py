"""How much the lag from a timestamp to its packet's transmission varies, by the stamps of the tester's NIC.

The two clocks tick at slightly different rates, so an even lag is a straight line of any slope.
"""

from statistics import linear_regression

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_spec.constants import TIMESTAMP_UNIT_NS

_MOST_SAMPLES = 256
_WANDER = 1e-5  # how far a clock's rate may change within a case, as when a PTP daemon steers it
_APART_NS = 2000  # Packets closer than this may share one reading of the device's clock.
_ERROR_NS = 2 * Clock.HARDWARE.error_ns


class Lags:
    """The packets of one port."""

    def __init__(self) -> None:
        self._origin = 0
        self._samples: list[tuple[int, int]] = []  # each one's time and lag, from an arbitrary zero
        self._instants = 0

    def note(self, timestamp: int, time: int) -> None:
        if not self._samples:
            self._origin = time
        time -= self._origin
        lag = time - timestamp * TIMESTAMP_UNIT_NS
        last_time, last_lag = self._samples[-1] if self._samples else (-_APART_NS, lag)
        if time > last_time and len(self._samples) < _MOST_SAMPLES:
            self._samples.append((time, last_lag + (lag - last_lag + WRAP_NS // 2) % WRAP_NS - WRAP_NS // 2))
            self._instants += time - last_time >= _APART_NS

    @property
    def comparisons(self) -> int:
        """The separate instants beyond the two that any line would fit."""
        return max(self._instants - 2, 0)

    def least_spread(self) -> int:
        """Returns a variation that no drift explains: how far a packet is off two others' line."""
        samples, spread = self._samples, 0.0
        for stride in (1, 2, 4, 8, 16):
            triples = zip(samples, samples[stride:], samples[2 * stride :], strict=False)
            for (began, first), (time, lag), (ended, last) in triples:
                off = lag - first - (last - first) * (time - began) / (ended - began)
                spread = max(spread, abs(off) - _WANDER * min(time - began, ended - time) - _ERROR_NS)
        return round(spread)

    def most_spread(self) -> int:
        """Returns a variation that holds every packet, about the line that fits them best."""
        if len(self._samples) < 3:
            return 0
        slope = linear_regression(*zip(*self._samples, strict=True)).slope
        level = [lag - slope * time for time, lag in self._samples]
        return round(max(level) - min(level)) + _ERROR_NS
