"""When each ASSUMED_BAD EV is probed, and which probe an answer belongs to (§7.4.6, §9.3.1)."""

from collections.abc import Collection
from dataclasses import dataclass

from mrc_reference.paths.profiles import Path

FIRST_INTERVAL_NS = 50_000
LONGEST_INTERVAL_NS = 8_000_000
_LONGEST_ROUND_TRIP_NS = 200_000_000


@dataclass(slots=True)
class Watch:
    """When one ASSUMED_BAD EV is probed next."""

    due: int
    interval: int = FIRST_INTERVAL_NS


class Prober:
    def __init__(self) -> None:
        self.watches: dict[Path, Watch] = {}
        self.outstanding: dict[int, Path] = {}  # by probe id
        self.last_id = 0
        self.last_heard = 0  # when the peer last sent any feedback
        self.round_trip = 0  # the latest that was measured
        self.deadline: int | None = None

    def take_due(self, bad: Collection[Path], now: int) -> list[tuple[int, Path]]:
        """Returns the id and the path of each probe to send now."""
        if len(bad) == len(self.watches) and (self.deadline is None or now < self.deadline):
            return []
        self.watches = {path: self.watches.get(path) or Watch(now + FIRST_INTERVAL_NS) for path in bad}
        due = []
        for path, watch in self.watches.items():
            if watch.due <= now:
                self.put_off(watch, now)
                probe_id = self.next_id()
                self.outstanding[probe_id] = path
                due.append((probe_id, path))
        self.deadline = min((watch.due for watch in self.watches.values()), default=None)
        return due

    def put_off(self, watch: Watch, now: int) -> None:
        silence = now - self.last_heard
        # While data flows the interval grows slowly, so that a link that flaps is soon found again. A peer
        # that answers nothing at all is asked half as often each time.
        data_flows = silence < FIRST_INTERVAL_NS
        longer = watch.interval * 9 // 8 if data_flows else watch.interval * 2
        watch.interval = min(longer, max(LONGEST_INTERVAL_NS, silence))
        # A probe is not repeated before its answer could have come.
        watch.due = now + max(watch.interval, min(self.round_trip, _LONGEST_ROUND_TRIP_NS))

    def next_id(self) -> int:
        """Ids have 16 bits. Reusing one gives up the old probe, so that ids stay distinct (MRC-7.4.6-5)."""
        self.last_id = (self.last_id + 1) % (1 << 16)
        self.outstanding.pop(self.last_id, None)
        return self.last_id

    def answered(self, probe_id: int) -> Path | None:
        return self.outstanding.pop(probe_id, None)
