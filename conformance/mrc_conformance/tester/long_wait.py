"""Waiting for seconds of virtual time, which is free for most models and too much for a slow simulator."""

import time

from mrc_conformance.device.profile.model import Timing
from mrc_conformance.tester.case import TooSlow

_SAMPLE_S = 0.5  # of real time, before the rest of a wait is estimated from it


class LongWait:
    """Splits a wait into growing steps, so that none comes near the control timeout."""

    def __init__(self, timing: Timing, began: int, duration: int) -> None:
        self._timing = timing
        self._began, self._duration = began, duration
        self._started_s = time.monotonic()

    def next_stop(self, now: int) -> int:
        """Returns the virtual time at which the next step ends.

        Raises TooSlow if the wait cannot be finished within the profile's `patience_s`.
        """
        timing, done = self._timing, max(now - self._began, 1)
        spent_s = max(time.monotonic() - self._started_s, 1e-6)
        if spent_s > _SAMPLE_S and spent_s * self._duration / done > timing.patience_s:
            raise TooSlow(
                f"{self._duration / 1e9:.3g} s of the device's time take too long; see timing.patience_s"
            )
        affordable = round(done / spent_s * timing.control_timeout_s / 4)
        stride = max(min(7 * done, affordable), timing.settle_ns)
        return min(now + stride, self._began + self._duration)
