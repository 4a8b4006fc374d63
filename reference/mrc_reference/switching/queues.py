"""One egress port: a queue for each data class, and a high one that goes first (§7.5.5.1)."""

from collections import deque
from dataclasses import dataclass, field

from mrc_reference.switching.congestion import Marker, Trimmer
from mrc_spec import headers
from mrc_spec.constants import FRAMING_BYTES
from mrc_spec.datagram import Datagram
from mrc_spec.device import Dscps, Link
from mrc_spec.switches import Moment

_ENQUEUE, _DEQUEUE = Moment.ENQUEUE, Moment.DEQUEUE  # Python 3.11 is slow to look these up.


def link_header_size(link: Link) -> int:
    return headers.ETHERNET.size + (headers.VLAN.size if link.vlan else 0)


@dataclass(slots=True, eq=False)
class Queue:
    limit: int
    packets: deque[Datagram] = field(default_factory=deque)
    depth: int = 0
    held: bool = False


class EgressPort:
    def __init__(
        self,
        link: Link,
        dscps: Dscps,
        limit: int,
        gbps: float,
        marker: Marker | None,
        trimmer: Trimmer | None,
    ) -> None:
        self.link = link
        self.dscps = dscps
        self.gbps = gbps
        self.marker = marker
        self.trimmer = trimmer
        self.high = Queue(limit)
        self.data = {dscp: Queue(limit) for dscp in (dscps.no_trim, dscps.trimmable, dscps.retransmit)}
        self.free_at = 0.0  # when the wire is next free
        self.queued = 0  # packets, in all its queues
        self._link_header_size = link_header_size(link)
        self._turns = deque(self.data.values())
        self._queues = (*self._turns, self.high)

    def queue_for(self, dscp: int) -> Queue:
        if dscp in (self.dscps.control, self.dscps.trimmed, self.dscps.trimmed_lasthop):
            return self.high
        return self.data.get(dscp) or self.data[self.dscps.no_trim]

    def size(self, packet: Datagram) -> int:
        """Returns the bytes that a packet takes up in a queue."""
        return self._link_header_size + packet.size

    def admits(self, queue: Queue, packet: Datagram) -> bool:
        """With a limit of 0, a queue refuses everything while it is held, and nothing otherwise."""
        return queue.depth + self.size(packet) <= queue.limit if queue.limit else not queue.held

    def offer(self, packet: Datagram, now: int) -> bool:
        """Queues a packet, or if its queue is full trims or drops it. Returns whether it was queued whole."""
        if self.free_at < now:
            self.free_at = now
        queue = self.queue_for(packet.ip.dscp)
        if self.admits(queue, packet):
            self.enqueue(queue, packet)
            return True
        if self.trimmer and self.trimmer.may_trim(packet):
            self.trimmer.trim(packet)
            self.offer_trimmed(packet)
        return False

    def offer_trimmed(self, packet: Datagram) -> None:
        if self.admits(self.high, packet):
            self.enqueue(self.high, packet)

    def enqueue(self, queue: Queue, packet: Datagram) -> None:
        self.consider_marking(_ENQUEUE, queue, packet)
        queue.packets.append(packet)
        self.queued += 1
        queue.depth += self.size(packet)

    def consider_marking(self, moment: Moment, queue: Queue, packet: Datagram) -> None:
        if self.marker and queue is not self.high:
            self.marker.passes(moment, packet, queue.depth)

    def set_held(self, dscp: int, now: int, *, held: bool) -> None:
        self.free_at = max(self.free_at, now)
        self.queue_for(dscp).held = held

    def is_ready(self, queue: Queue) -> bool:
        return bool(queue.packets) and not queue.held

    @property
    def busy(self) -> bool:
        for queue in self._queues:  # noqa: SIM110  (any() takes three times as long)
            if queue.packets and self.is_ready(queue):
                return True
        return False

    def next_queue(self) -> Queue:
        return self.high if self.high.packets and self.is_ready(self.high) else self.next_data_queue()

    def next_data_queue(self) -> Queue:
        while True:
            self._turns.rotate(-1)
            if self._turns[-1].packets and self.is_ready(self._turns[-1]):
                return self._turns[-1]

    def transmit(self, now: int) -> list[bytes]:
        """Returns the frames that have started on the wire by now."""
        frames = []
        while self.queued and self.free_at <= now and self.busy:
            frame = self.dequeue(self.next_queue())
            frames.append(frame)
            self.free_at += (len(frame) + FRAMING_BYTES) * 8 / self.gbps
        return frames

    def dequeue(self, queue: Queue) -> bytes:
        packet = queue.packets.popleft()
        self.queued -= 1
        queue.depth -= self.size(packet)
        self.consider_marking(_DEQUEUE, queue, packet)
        return packet.frame(self.link)
