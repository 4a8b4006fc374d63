"""How fast the EVs that are left in a plane take over the turns of its bad ones.

The plane has lost capacity. Were the rest to fill the port at once, their queues would overflow before any
mark could say so. So the QP sits those turns out at first, and ever fewer of them while nothing is marked.
Other QPs may use the port meanwhile, since their paths may be whole.
"""

from collections import Counter
from collections.abc import Iterable

from mrc_reference.paths.profiles import Path

TAKE_OVER_PACKETS = 4096  # of the QP, until it sits no turn out; about 350 µs at 400 Gb/s


class TakeOver:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = Counter(path.ev.port for path in paths)
        self._packets = 0
        self._ends_at: dict[int, int] = {}  # by port, as a count of packets
        self.paused_until: dict[int, int] = {}  # by port

    def start_again(self, port: int) -> None:
        self._ends_at[port] = self._packets + TAKE_OVER_PACKETS

    def on_sent(self, port: int, bad: Iterable[Path], now: int, duration: int) -> None:
        """A packet keeps this port busy for `duration`."""
        self._packets += 1
        left = self._ends_at.get(port, 0) - self._packets
        if duration and left > 0 and (lost := sum(path.ev.port == port for path in bad)):
            turns = left / TAKE_OVER_PACKETS * lost / max(self._paths[port] - lost, 1)
            self.paused_until[port] = now + round(duration * (1 + turns))

    def resume(self, now: int) -> None:
        if self.paused_until:
            self.paused_until = {port: time for port, time in self.paused_until.items() if time > now}

    @property
    def deadline(self) -> int | None:
        return min(self.paused_until.values()) if self.paused_until else None
