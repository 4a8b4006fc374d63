"""When to ask with a probe, because nothing is heard of packets that are under way (§7.4.6).

Once the window is full, the loss of its last few SACKs would otherwise stall the QP until the timer ran out.
"""

from mrc_reference.paths.profiles import Path

_ROUND_TRIPS = 2
_MOST_PROBES = 3  # the way back may be dead for an answer too


class Silence:
    def __init__(self) -> None:
        self.deadline: int | None = None
        self.asked: dict[int, Path] = {}  # by probe id
        self._wait = self._probes = 0

    def start(self, now: int, round_trip: int) -> None:
        """A packet was sent, or has arrived and left others under way."""
        self._wait, self._probes = _ROUND_TRIPS * round_trip, 0
        self.deadline = now + self._wait

    def end(self) -> None:
        self.deadline = None

    def take_due(self, now: int) -> bool:
        if self.deadline is None or now < self.deadline:
            return False
        self._probes += 1
        self.deadline = now + self._wait if self._probes < _MOST_PROBES else None
        return True
