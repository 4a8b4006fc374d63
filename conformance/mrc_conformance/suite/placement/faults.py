"""Placing payload in memory, and completing a WriteIMM: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import deep_fault, fault
from mrc_conformance.suite.shared.faulty_parts import RemembersTrims, is_marked, with_a_byte_flipped
from mrc_reference.endpoint import Endpoint
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.stash import Stash
from mrc_spec.constants import Opcode, Syndrome
from mrc_spec.headers import Immdt
from mrc_spec.packets import Packet, Write


@fault("pad-written", "MRC-6.3.2-4")
class PadWritten(Responder):
    """The pad is written to memory with the payload."""

    def place(self, packet: Write) -> None:
        padded = replace(packet, payload=packet.payload + bytes(packet.bth.pad))
        super().place(padded if self.validator.may_write(padded) else packet)


@fault("placement-waits-for-order", "MRC-6.3.2-1")
class PlacementWaitsForOrder(Responder):
    """Payloads are buffered until no hole lies before them."""

    buffered: tuple[Write, ...] = ()

    def place(self, packet: Write) -> None:
        self.buffered += (packet,)

    def send_due(self, now: int) -> None:
        for packet in self.buffered:
            if self.window.distance(packet.bth.psn) < 0:
                super().place(packet)
        self.buffered = tuple(p for p in self.buffered if self.window.distance(p.bth.psn) >= 0)
        super().send_due(now)


@fault("rnr-nak", "MRC-6.3.3-2")
class RnrNak(Responder):
    """A WriteIMM with no receive posted draws RC's receiver-not-ready NAK."""

    def on_no_receive(self, write: Received[Write], immediate_psn: int) -> None:
        self.feedback.send_ack(write, 0x21, immediate_psn, self.messages_done)


@fault("completes-early", "MRC-6.3.2-2")
class CompletesEarly(Stash):
    """A WriteIMM completes as soon as its final packet arrives."""

    def release(self, passed: list[int]) -> list[tuple[int, int]]:
        return super().release(list(self.held))


@fault("completes-in-arrival-order", "MRC-6.3.2-3")
class CompletesInArrivalOrder(Stash):
    """WriteIMMs that become due together complete in the order they arrived."""

    def release(self, passed: list[int]) -> list[tuple[int, int]]:
        return super().release([held for held in self.held if held in passed])


@fault("stash-one-short", "MRC-6.3.3-1")
class StashOneShort(Stash):
    """The stash holds one value fewer than max_wimm_inflight."""

    def has_room(self) -> bool:
        return len(self.held) < self.capacity - 1


@fault("bad-packet-releases-stash", "MRC-6.3.2-2")
class BadPacketReleasesStash(Responder):
    """A packet with a bad key fills its hole, so the WriteIMMs behind it complete."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        if syndrome is Syndrome.REMOTE_ACCESS_ERROR and isinstance(trigger.packet, Write) and self.stash.held:
            self.accept(
                Received(replace(trigger.packet, payload=b""), trigger.port, trigger.time), trigger.time
            )
        super().fail(trigger, syndrome, failing_psn)


@fault("newest-receive-first", "MRC-6.3.2-3")
class NewestReceiveFirst(Responder):
    """Receives are used newest first."""

    def accept(self, write: Received[Write], now: int) -> None:
        self.qp.receives.reverse()
        super().accept(write, now)
        self.qp.receives.reverse()


@fault("completion-overtakes-data", "MRC-6.3.2-2")
class CompletionOvertakesData(Responder):
    """Payloads reach memory 100 µs after the completion that announces them."""

    on_the_bus: tuple[Write, ...] = ()
    lands_at: int | None = None

    @property
    def deadlines(self) -> tuple[int | None, ...]:
        return (*super().deadlines, self.lands_at)

    def place(self, packet: Write) -> None:
        self.on_the_bus += (packet,)

    def send_due(self, now: int) -> None:
        if self.lands_at is not None and now >= self.lands_at:
            for packet in self.on_the_bus:
                super().place(packet)
            self.on_the_bus, self.lands_at = (), None
        elif self.on_the_bus and self.lands_at is None:
            self.lands_at = now + 100_000
        super().send_due(now)


@fault("no-receive-silent", "MRC-6.3.3-2")
class NoReceiveSilent(Responder):
    """A WriteIMM with no receive posted draws no NAK."""

    def on_no_receive(self, write: Received[Write], immediate_psn: int) -> None:
        pass


@deep_fault("trimmed-immediate-stashed-as-zero", "MRC-6.3.2-3")
class TrimmedImmediateStashedAsZero(RemembersTrims):
    """An immediate value is lost if its packet was trimmed, and then arrives marked and ahead of a hole."""

    def accept(self, write: Received[Write], now: int) -> None:
        psn = write.packet.bth.psn
        if write.packet.immdt and psn in self.trimmed and is_marked(write) and self.window.distance(psn):
            write = replace(write, packet=replace(write.packet, immdt=Immdt(0)))
        super().accept(write, now)


@fault("receive-lost-at-the-rings-end", "MRC-6.3.2-3")
class ReceiveLostAtTheRingsEnd(Responder):
    """A receive is skipped each time that the QP's ring of 1,024 wraps."""

    immediates = 0

    def accept(self, write: Received[Write], now: int) -> None:
        if write.packet.immdt:
            self.immediates += 1
            if self.immediates % 1024 == 0 and self.qp.receives:
                self.qp.receives.popleft()
        super().accept(write, now)


@fault("carry-lost-at-4-gib", "MRC-6.3.2-4")
class CarryLostAt4Gib(Responder):
    """The part of a payload that lies past a 4 GiB boundary does not reach its address."""

    def place(self, packet: Write) -> None:
        room = (1 << 32) - packet.reth.va % (1 << 32)
        super().place(replace(packet, payload=packet.payload[:room]))


@fault("lone-middle-held-back", "MRC-6.3.2-1")
class LoneMiddleHeldBack(Responder):
    """A Middle packet is not placed until its message's First or Last has come."""

    known: frozenset[int] = frozenset()
    held: tuple[Write, ...] = ()

    def place(self, packet: Write) -> None:
        self.held += (packet,)
        if packet.bth.opcode != Opcode.WRITE_MIDDLE:
            self.known |= {packet.meth.msn}
        for each in self.held:
            if each.meth.msn in self.known:
                super().place(each)
        self.held = tuple(each for each in self.held if each.meth.msn not in self.known)


@fault("qp-contexts-alias", "MRC-6.3.2-4")
class QpContextsAlias(Endpoint):
    """A QP that is connected while 256 others are places no payload."""

    def _process(self, received: Received[Packet], now: int) -> None:
        packet = received.packet
        is_aliased = packet.bth.dqp in list(self._connections)[256:]
        if is_aliased and isinstance(packet, Write) and packet.payload:
            packet.payload = self.memory.read(packet.reth.r_key, packet.reth.va, len(packet.payload))
        super()._process(received, now)


@fault("byte-flipped-in-memory-now-and-then", "MRC-6.3.2-4")
class ByteFlippedInMemory(Responder):
    """One byte of every 61st payload is wrong in memory."""

    payloads = 0

    def place(self, packet: Write) -> None:
        self.payloads += bool(packet.payload)
        super().place(with_a_byte_flipped(packet) if self.payloads % 61 == 0 else packet)
