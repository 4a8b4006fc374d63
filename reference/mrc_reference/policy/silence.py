"""When to ask with a probe, because nothing is heard of packets that are under way (§7.4.6).

Once the window is full, the loss of its last few SACKs would otherwise stall the QP until the timer ran out.
"""

from mrc_reference.paths.profiles import Path

_ROUND_TRIPS = 2
_MOST_PROBES = 3  # One is too few, since its answer can be lost as the SACKs were.


class Silence:
    def __init__(self) -> None:
        self.deadline: int | None = None
        self.asked: dict[int, Path] = {}  # by probe id
        self._wait = 0
        self._probes = 0

    def start(self, now: int, round_trip: int) -> None:
        """Restarts the wait. Call it when a packet is sent, or arrives while others are still under way."""
        self._wait = _ROUND_TRIPS * round_trip
        self._probes = 0
        self.deadline = now + self._wait

    def end(self) -> None:
        self.deadline = None

    def take_due(self, now: int) -> bool:
        """Returns whether to send a probe now, and if so starts the wait for the next."""
        if self.deadline is None or now < self.deadline:
            return False
        self._probes += 1
        self.deadline = now + self._wait if self._probes < _MOST_PROBES else None
        return True
