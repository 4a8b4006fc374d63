"""What an egress queue did while it was held, worked out from the frames that left it afterwards."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_spec.switches import Moment

ENOUGH_FRAMES = 4  # With this many, one lost frame cannot lead to a conclusion.


@dataclass
class Hold:
    """One period in which the queue for a DSCP was stopped on some ports."""

    ports: tuple[int, ...]
    dscp: int
    offered: list[Transit] = field(default_factory=list)  # to the held queue, in order
    others: list[Transit] = field(default_factory=list)  # sent meanwhile, with other DSCPs
    pauses: list[Frame] = field(default_factory=list)
    released_after: int | None = None  # the number of the last frame before the release

    def passed(self, transit: Transit) -> bool:
        """Returns whether the frame came out of one of the held ports untrimmed, at any time."""
        return any(each.port in self.ports for each in transit.whole)

    def waited(self, transit: Transit) -> Exit | None:
        """Returns the frame's exit, if it left a held port untrimmed after the release."""
        released = self.released_after
        late = (each for each in transit.whole if released is not None and each.frame.number > released)
        return next((each for each in late if each.port in self.ports), None)

    @property
    def queued(self) -> list[tuple[Transit, Exit]]:
        return [(transit, left) for transit in self.offered if (left := self.waited(transit))]

    @property
    def filler_size(self) -> int:
        return self.offered[0].size if self.offered else 0

    @property
    def overflow(self) -> list[Transit]:
        """The last frames offered, if the queue refused enough of them to show that it was full.

        Frames missing from the head of the queue do not count, because some switches discard what has waited
        too long.
        """
        refused: list[Transit] = []
        for transit in self.offered:
            if transit.size >= self.filler_size and not self.passed(transit):
                refused.append(transit)
            elif transit.size >= self.filler_size and self.waited(transit):
                refused.clear()
        return refused if len(refused) >= ENOUGH_FRAMES else []

    @property
    def deepest(self) -> int:
        """The most bytes that any one of the ports sent from its queue after the release."""
        queued = self.queued
        return max(sum(transit.size for transit, left in queued if left.port == port) for port in self.ports)

    def depths(self, moment: Moment) -> Iterator[tuple[Transit, Exit, int]]:
        """Yields each queued frame, its exit, and the other bytes in its queue at enqueue or dequeue."""
        for port in self.ports:
            queue = [(transit, left) for transit, left in self.queued if left.port == port]
            queue = queue if moment is Moment.ENQUEUE else queue[::-1]
            before = accumulate((transit.size for transit, _ in queue), initial=0)
            yield from ((transit, left, depth) for (transit, left), depth in zip(queue, before, strict=False))

    def overtaking(self, exits: Iterable[tuple[Transit, Exit]]) -> Iterator[tuple[Exit, bool]]:
        """Yields each exit, and whether it left before the last of the frames queued ahead of it.

        Exits with too few frames ahead of them are skipped.
        """
        queued = self.queued
        lanes = {port: [(each, left) for each, left in queued if left.port == port] for port in self.ports}
        sent = {port: [each.frame.number for each, _ in lane] for port, lane in lanes.items()}
        latest = {
            port: list(accumulate((left.frame.number for _, left in lane), max))
            for port, lane in lanes.items()
        }
        for transit, left in exits:
            if (ahead := bisect(sent.get(left.port, []), transit.frame.number)) >= 2 * ENOUGH_FRAMES:
                yield left, left.frame.number < latest[left.port][ahead - 1]
