"""How fast the EVs that are left in a plane take over the turns of its bad ones.

A plane with bad EVs has lost capacity. If its other EVs filled the port at once, their queues would overflow
before any ECN mark could say so. So at first the QP leaves the port idle for the bad EVs' share of the time.
That pause shrinks with each packet, and starts again in full when the plane shows congestion. Other QPs may
use the port meanwhile, since their paths may be whole.
"""

from collections import Counter
from collections.abc import Iterable

from mrc_reference.paths.profiles import Path

TAKE_OVER_PACKETS = 4096  # The pause ends after so many of the QP's packets, or about 350 µs at 400 Gb/s.


class TakeOver:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = Counter(path.ev.port for path in paths)
        self._packets = 0
        self._ends_at: dict[int, int] = {}  # by port, as a count of packets
        self.paused_until: dict[int, int] = {}  # by port

    def start_again(self, port: int) -> None:
        self._ends_at[port] = self._packets + TAKE_OVER_PACKETS

    def on_sent(self, port: int, bad: Iterable[Path], now: int, duration: int) -> None:
        """Pauses the port after a packet that keeps it busy for `duration`."""
        self._packets += 1
        packets_left = self._ends_at.get(port, 0) - self._packets
        if duration == 0 or packets_left <= 0:
            return
        bad_paths = sum(path.ev.port == port for path in bad)
        if bad_paths > 0:
            other_paths = max(self._paths[port] - bad_paths, 1)
            idle_turns = packets_left / TAKE_OVER_PACKETS * bad_paths / other_paths
            self.paused_until[port] = now + round(duration * (1 + idle_turns))

    def resume(self, now: int) -> None:
        if self.paused_until:
            self.paused_until = {port: time for port, time in self.paused_until.items() if time > now}

    @property
    def deadline(self) -> int | None:
        return min(self.paused_until.values()) if self.paused_until else None
