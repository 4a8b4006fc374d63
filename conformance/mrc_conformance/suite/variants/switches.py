"""Switches unlike the reference that fail nothing."""

from itertools import count

from mrc_conformance.suite.mutations import variant
from mrc_reference.switching.congestion import Marker, Trimmer
from mrc_reference.switching.forwarding import Forwarder
from mrc_reference.switching.queues import EgressPort, Queue
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec.datagram import Datagram
from mrc_spec.switches import USID_SIZE, Egress, UsidBlock

_CELL = 254
_SECOND = 1_000_000_000
_SLOW_NS = 20 * _SECOND


@variant("trim-leaves-ip-length")
class TrimLeavesIpLength(Trimmer):
    """The IP length stays that of the original, as SONiC's test plan has it (R26; a warning)."""

    def trim(self, packet: Datagram) -> None:
        length = packet.ip.length
        super().trim(packet)
        packet.ip.length = length


@variant("trim-size-counts-fcs")
class TrimSizeCountsFcs(Trimmer):
    """The trim size includes the FCS."""

    def configured(self, packet: Datagram) -> int:
        return super().configured(packet) - 4


@variant("trims-few")
class TrimsFew(Trimmer):
    """Retransmissions, and packets that are short already, are dropped and not trimmed."""

    def may_trim(self, packet: Datagram) -> bool:
        return packet.ip.dscp == self.dscps.trimmable and len(packet.payload) > self.kept(packet)


@variant("trimmed-class-policed")
class TrimmedClassPoliced(EgressPort):
    """Two trimmed packets in three are dropped in their own class."""

    trims = 0

    def offer_trimmed(self, packet: Datagram) -> None:
        self.trims += 1
        if self.trims % 3 == 0:
            super().offer_trimmed(packet)


@variant("queues-count-cells")
class QueuesCountCells(EgressPort):
    """A frame takes up a whole number of 254-byte cells."""

    def size(self, packet: Datagram) -> int:
        return -(-super().size(packet) // _CELL) * _CELL


@variant("one-shared-buffer")
class OneSharedBuffer(EgressPort):
    """A data queue can take all of the port's buffer, and leave none for trimmed frames (warnings)."""

    def admits(self, queue: Queue, packet: Datagram) -> bool:
        full = any(each.held and each.limit - each.depth < _CELL * 5 for each in self.data.values())
        return super().admits(queue, packet) and not full


@variant("one-data-queue")
class OneDataQueue(EgressPort):
    """All data classes share a queue."""

    def queue_for(self, dscp: int) -> Queue:
        queue = super().queue_for(dscp)
        return queue if queue is self.high else self.data[self.dscps.no_trim]


@variant("port-wide-hold")
class PortWideHold(EgressPort):
    """A hold stops the whole port, and the high class then has one turn in four."""

    turn = 0

    def set_held(self, dscp: int, now: int, *, held: bool) -> None:
        for each in (self.dscps.control, *self.data):
            super().set_held(each, now, held=held)

    def next_queue(self) -> Queue:
        self.turn += 1
        data_waits = any(map(self.is_ready, self.data.values()))
        return self.next_data_queue() if data_waits and self.turn % 4 else super().next_queue()


@variant("leaky-hold")
class LeakyHold(EgressPort):
    """A held queue lets out its first frame, and another when it has twenty."""

    leaks = 0

    def set_held(self, dscp: int, now: int, *, held: bool) -> None:
        self.leaks = 0
        super().set_held(dscp, now, held=held)

    def is_ready(self, queue: Queue) -> bool:
        due = (self.leaks, len(queue.packets)) in ((0, 1), (1, 20))
        return super().is_ready(queue) or due

    def dequeue(self, queue: Queue) -> bytes:
        self.leaks += queue.held
        return super().dequeue(queue)


@variant("slow-hold")
class SlowHold(EgressPort):
    """A hold takes effect 20 s after it is asked for."""

    asked: tuple[int, int] | None = None

    def set_held(self, dscp: int, now: int, *, held: bool) -> None:
        self.asked = (dscp, now + _SLOW_NS) if held else None
        super().set_held(dscp, now, held=False)

    def offer(self, packet: Datagram, now: int) -> bool:
        if self.asked and now >= self.asked[1]:
            self.queue_for(self.asked[0]).held = True
        return super().offer(packet, now)


@variant("slow-hold-by-a-shaper")
class SlowHoldByAShaper(SlowHold):
    """A slow hold that then lets a frame out of an empty queue each second."""

    leaked_at = 0

    def offer(self, packet: Datagram, now: int) -> bool:
        queue = self.queue_for(packet.ip.dscp)
        if self.asked and now >= max(self.asked[1], self.leaked_at + _SECOND) and not queue.packets:
            self.leaked_at = now
            self.enqueue(self.high, packet)
            return True
        return super().offer(packet, now)


@variant("marks-by-a-step")
class MarksByAStep(Marker):
    """It marks nothing up to the high threshold."""

    def congested(self, depth: int) -> bool:
        return depth > self.ecn.max_bytes


@variant("lag-sprays")
class LagSprays(Forwarder):
    """A LAG's members take packets in turn."""

    turns = count()

    def member(self, egress: Egress, packet: Datagram) -> int:
        return egress[next(self.turns) % len(egress)] if len(egress) > 1 else egress[0]


@variant("default-route")
class DefaultRoute(Forwarder):
    """What it has no route for, an unknown uSID included, goes the way of the first route."""

    def egress(self, packet: Datagram) -> Egress:
        return super().egress(packet) or self.config.routes[0].egress


@variant("uniform-mode")
class UniformMode(UsidProcessor):
    """Decapsulation copies the outer DSCP and hop limit inwards."""

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        inner.ip.dscp, inner.hops = outer.ip.dscp, outer.hops
        return super().decapsulate(outer, inner)


@variant("looks-one-usid-ahead")
class LooksOneUsidAhead(UsidProcessor):
    """A container ends at its first empty place (a warning)."""

    def has_argument(self, block: UsidBlock, packet: Datagram) -> bool:
        return any(packet.ip.dst[len(block.prefix) + USID_SIZE :][:USID_SIZE])
