"""Waiting for seconds of virtual time, which is free for most models and too much for a slow simulator."""

import time

from mrc_conformance.device.profile.model import Timing
from mrc_conformance.tester.case import TooSlow

_SAMPLE_S = 0.5  # of real time, before the rest of a wait is estimated from it
_SLOW_SAMPLES = 2  # One may be slow only because the machine paused.


class LongWait:
    """Splits a wait into growing steps, so that none comes near the control timeout."""

    def __init__(self, timing: Timing, began: int, duration: int) -> None:
        self._timing = timing
        self._began, self._duration = began, duration
        self._started_s = time.monotonic()
        self._sample_began = (self._started_s, began)  # in real and in virtual time
        self._slow_samples = 0

    def _is_too_slow(self, now_s: float, now: int) -> bool:
        """Returns whether samples in a row have shown a pace at which the wait would outlast the patience."""
        began_s, began = self._sample_began
        if now_s - began_s <= _SAMPLE_S:
            return False
        self._sample_began = (now_s, now)
        needed_s = (now_s - began_s) * self._duration / max(now - began, 1)
        self._slow_samples = self._slow_samples + 1 if needed_s > self._timing.patience_s else 0
        return self._slow_samples >= _SLOW_SAMPLES

    def forget_samples(self, now: int) -> None:
        """Starts to measure the pace afresh, when the time so far went on the device's own frames."""
        self._sample_began, self._slow_samples = (time.monotonic(), now), 0

    def next_stop(self, now: int) -> int:
        """Returns the virtual time at which the next step ends.

        Raises TooSlow if the wait cannot be finished within the profile's `patience_s`.
        """
        timing, done = self._timing, max(now - self._began, 1)
        now_s = time.monotonic()
        spent_s = max(now_s - self._started_s, 1e-6)
        if self._is_too_slow(now_s, now):
            raise TooSlow(
                f"{self._duration / 1e9:.3g} s of the device's time take too long; see timing.patience_s"
            )
        affordable = round(done / spent_s * timing.control_timeout_s / 4)
        stride = max(min(7 * done, affordable), timing.settle_ns)
        return min(now + stride, self._began + self._duration)
