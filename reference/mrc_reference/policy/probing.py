"""When each ASSUMED_BAD EV is probed, and which probe an answer belongs to (§7.4.6, §9.3.1)."""

from collections.abc import Collection
from dataclasses import dataclass

from mrc_reference.paths.profiles import Path

FIRST_INTERVAL_NS = 50_000
LONGEST_INTERVAL_NS = 8_000_000
_LONGEST_ROUND_TRIP_NS = 200_000_000


@dataclass(slots=True)
class Watch:
    due: int
    interval: int = FIRST_INTERVAL_NS


class Prober:
    def __init__(self) -> None:
        self.watches: dict[Path, Watch] = {}
        self.outstanding: dict[int, Path] = {}  # an id comes round again after 65,536 probes
        self.last_id = 0
        self.last_heard = 0
        self.round_trip = 0  # lately; a probe is not repeated before its answer could have come
        self.deadline: int | None = None

    def take_due(self, bad: Collection[Path], now: int) -> list[tuple[int, Path]]:
        """The probes to send now, as ids and paths."""
        if len(bad) == len(self.watches) and (self.deadline is None or now < self.deadline):
            return []
        self.watches = {path: self.watches.get(path) or Watch(now + FIRST_INTERVAL_NS) for path in bad}
        due = []
        for path, watch in self.watches.items():
            if watch.due <= now:
                # Slowly while data flows, so that a link that flaps is found again. A peer that answers
                # nothing at all is asked less and less often.
                silence = now - self.last_heard
                longer = watch.interval * 9 // 8 if silence < FIRST_INTERVAL_NS else 2 * watch.interval
                watch.interval = min(longer, max(LONGEST_INTERVAL_NS, silence))
                watch.due = now + max(watch.interval, min(self.round_trip, _LONGEST_ROUND_TRIP_NS))
                probe_id = self.next_id()
                self.outstanding[probe_id] = path
                due.append((probe_id, path))
        self.deadline = min((watch.due for watch in self.watches.values()), default=None)
        return due

    def next_id(self) -> int:
        self.last_id = self.last_id + 1 & 0xFFFF
        self.outstanding.pop(self.last_id, None)
        return self.last_id

    def answered(self, probe_id: int) -> Path | None:
        return self.outstanding.pop(probe_id, None)
