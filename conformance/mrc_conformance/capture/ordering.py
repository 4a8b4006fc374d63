"""Puts the records of several files or interfaces in time order, and notes what their times are worth."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import islice, pairwise
from operator import itemgetter

from mrc_conformance.capture.reader import CutShort, FileInfo, read_capture, read_tuples
from mrc_conformance.capture.sources import CaptureSource

SORTING_WINDOW = 2048
_STEP_NS = 1_000_000  # Receive queues are written out in turn more often than this.
_MOST_BYTES = 16 << 20  # in one batch

# A record's time, frame, uncaptured bytes, port, number in its file, and file. The last three count from 1.
Placed = tuple[int, bytes, int, int, int, int]


class Place(int):
    """A frame's rank in time order, which prints as its number in its own file."""

    file: int | None  # from 1, if there are several
    number: int

    def __str__(self) -> str:
        return f"{self.number} of file {self.file}" if self.file else str(self.number)

    def __format__(self, spec: str) -> str:
        return format(self.number, spec) if spec else str(self)


def place_of(number: int) -> tuple[int | None, int]:
    """Returns the frame's file (None if there is only one) and its number in that file."""
    return (number.file, number.number) if isinstance(number, Place) else (None, number)


@dataclass
class CaptureInfo:
    """What the files have shown of themselves so far."""

    files: list[FileInfo] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ports: int = 0  # the interfaces and files that were captured side by side
    tick_ns: int = 0  # the resolution of the timestamps, if it is coarse
    steps: int = 0  # the times that an interface's clock went back
    resorted: bool = False  # Some frames were written out of time order.
    unsortable: bool = False
    interrupted: bool = False


class Merger:
    """Reads the files as one capture. Each interface is a port, and the files of a ring share theirs."""

    def __init__(self, sources: Sequence[CaptureSource]) -> None:
        self.info = CaptureInfo([FileInfo() for _ in sources])
        self._sources = sources
        self._ports: dict[tuple[int, int], int] = {}
        self._lanes: list[str] = []  # for each set of ports, the name of the file that used it last
        self._free_lanes: set[int] = set()

    def batches(self) -> Iterator[list[Placed]]:
        """Yields the records in order, sorted within SORTING_WINDOW. Raises UsageError."""
        records = self._merged() if len(self._sources) > 1 else self._records(0)
        waiting: list[Placed] = []
        latest: dict[int, int] = {}
        last, offset = None, 0
        while True:
            fresh = _delayed(self._batch(records), offset)
            if last is None and not waiting:
                self.info.tick_ns = _tick_of(fresh)
            unsorted = waiting + fresh
            waiting = sorted(unsorted, key=itemgetter(0))
            if waiting != unsorted:
                steps, self.info.resorted = self._count_steps(fresh, latest), True
                self.info.steps += steps
                if steps and len(self._sources) == 1 and (place := _only_step(unsorted)):
                    # The clock was set back, so sorting would mix the frames before and after that.
                    step = unsorted[place - 1][0] - unsorted[place][0]
                    unsorted[place:] = _delayed(unsorted[place:], step)
                    offset, fresh = offset + step, unsorted[-len(fresh) :]
                    waiting = sorted(unsorted, key=itemgetter(0))
            if fresh:
                latest = {fresh[-1][3]: fresh[-1][0]}
            ready = len(waiting) - (len(fresh) if not self.info.interrupted else 0)
            if ready:
                self.info.unsortable |= last is not None and waiting[0][0] < last - _STEP_NS
                last = waiting[ready - 1][0]
                yield waiting[:ready]
            if not fresh or self.info.interrupted:
                return
            del waiting[:ready]

    def _batch(self, records: Iterator[Placed]) -> list[Placed]:
        batch: list[Placed] = []
        size = 0
        try:
            for record in islice(records, SORTING_WINDOW):
                batch.append(record)
                size += len(record[1])
                if size > _MOST_BYTES:
                    break
        except KeyboardInterrupt:
            self.info.interrupted = True
        return batch

    def _count_steps(self, records: list[Placed], latest: dict[int, int]) -> int:
        steps = 0
        for time, _, _, port, _, _ in records:
            steps += time < latest.get(port, time) - _STEP_NS
            latest[port] = time
        return steps

    def _records(self, file: int) -> Iterator[Placed]:
        source, ports = self._sources[file], {}
        # A file that starts after another has ended takes over its ports. The most alike name is likeliest.
        likeness = {
            each: SequenceMatcher(None, self._lanes[each], source.name).ratio()
            for each in sorted(self._free_lanes)
        }
        lane = max(likeness, key=likeness.__getitem__, default=len(self._lanes))
        self._free_lanes.discard(lane)
        self._lanes[lane : lane + 1] = [source.name]
        info = self.info.files[file]
        try:
            for time, data, uncaptured, interface in read_tuples(source, info):
                if interface not in ports:
                    ports[interface] = self._port(lane, interface)
                yield time, data, uncaptured, ports[interface], info.records, file + 1
        except CutShort as warning:
            self.info.warnings.append(f"{warning}; it is judged up to there")
        self._free_lanes.add(lane)

    def _port(self, lane: int, interface: int) -> int:
        """Numbers the ports. Those of the first file keep their interfaces' numbers."""
        if (lane, interface) not in self._ports:
            taken = set(self._ports.values())
            usual = interface + 1 if len(self._sources) == 1 else lane + 1
            self._ports[lane, interface] = usual if usual not in taken else max(taken) + 1
            self.info.ports = len(self._ports)
        return self._ports[lane, interface]

    def _first_time(self, file: int) -> int:
        source = self._sources[file]
        try:
            return next((each.time for each in read_capture(source)), 0) if source.size is not None else 0
        except CutShort:
            return 0

    def _merged(self) -> Iterator[Placed]:
        """Opens each file only when its time comes, so that a long ring needs little memory."""
        starts = sorted(((self._first_time(file), file) for file in range(len(self._sources))), reverse=True)
        heads: list[tuple[int, int, Placed, Iterator[Placed]]] = []
        while heads or starts:
            if starts and (not heads or starts[-1][0] < heads[0][0]):
                file = starts.pop()[1]
                records = self._records(file)
            else:
                _, file, record, records = heapq.heappop(heads)
                yield record
            if following := next(records, None):
                heapq.heappush(heads, (following[0], file, following, records))


def _only_step(records: list[Placed]) -> int | None:
    """Returns the place at which the time goes far back, if it does so just once."""
    places = [n for n in range(1, len(records)) if records[n][0] < records[n - 1][0] - _STEP_NS]
    return places[0] if len(places) == 1 else None


def _delayed(records: list[Placed], by: int) -> list[Placed]:
    return [(each[0] + by, *each[1:]) for each in records] if by else records


def _tick_of(records: list[Placed]) -> int:
    """Returns the smallest step between two times, if some frames share a time and so may show the tick."""
    times = sorted(record[0] for record in records)
    steps = [later - earlier for earlier, later in pairwise(times)]
    if 4 * steps.count(0) <= len(steps):
        return 0
    return min(filter(None, steps), default=10**9)
