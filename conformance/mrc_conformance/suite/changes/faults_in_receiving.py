"""Faults in what a responder takes, places, completes and refuses."""

from dataclasses import replace

from mrc_conformance.suite.changes.registry import CHANGES, Change, fault
from mrc_reference.pipeline import Pipeline, Received
from mrc_reference.responder import Responder
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_reference.window import Standing, Window
from mrc_spec import psn
from mrc_spec.constants import FINAL_OPCODES, ONLY_OPCODES, Opcode, Syndrome
from mrc_spec.device import Queue, Status
from mrc_spec.packets import Packet, Trimmed, Write

CHANGES["small-limits"] = Change("small-limits", "The largest MPR is 4.", "MRC-11.1-1", config={"max_mpr": 4})


@fault("window-one-short", "MRC-6.3.1-3")
class WindowOneShort(Window):
    """The last PSN of the window is dropped."""

    def standing(self, packet_psn: int) -> Standing:
        at_edge = self.distance(packet_psn) == self.mpr * psn.MPR_UNIT - 1
        return Standing.OUTSIDE if at_edge else super().standing(packet_psn)


@fault("window-one-long", "MRC-6.3.1-6")
class WindowOneLong(Window):
    """The first PSN beyond the window is taken."""

    def standing(self, packet_psn: int) -> Standing:
        just_beyond = self.distance(packet_psn) == self.mpr * psn.MPR_UNIT
        return Standing.NEW if just_beyond else super().standing(packet_psn)


@fault("in-order-only", "MRC-6.3.1-2")
class InOrderOnly(Window):
    """A packet ahead of ePSN is dropped, as in RC."""

    def standing(self, packet_psn: int) -> Standing:
        return Standing.OUTSIDE if self.distance(packet_psn) > 0 else super().standing(packet_psn)


@fault("compare-without-wrap", "MRC-7.5-1")
class CompareWithoutWrap(Window):
    """A PSN that is a smaller number than ePSN counts as a duplicate."""

    def standing(self, packet_psn: int) -> Standing:
        return Standing.DUPLICATE if packet_psn < psn.add(self.cack_psn, 1) else super().standing(packet_psn)


@fault("signed-compare", "MRC-7.5-1")
class SignedCompare(Window):
    """PSNs are compared as signed numbers, which works at the wrap and not where the top bit turns on."""

    def standing(self, packet_psn: int) -> Standing:
        behind = packet_psn ^ psn.HALF < psn.add(self.cack_psn, 1) ^ psn.HALF
        return Standing.DUPLICATE if behind else super().standing(packet_psn)


@fault("second-plane-loses-marks", "MRC-7.5.2.3-2")
class SecondPlaneLosesMarks(Pipeline):
    """The ECN bits of packets that come on any port but the first do not reach the transport."""

    def push(self, received: Received[Packet]) -> None:
        if received.port != 1:
            received.packet.envelope.outermost.ecn = 0
        super().push(received)


@fault("icrc-not-checked", "MRC-6.3.1-1")
class IcrcNotChecked(Validator):
    """A packet with a bad iCRC is taken."""

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        return super().headers_ok(replace(packet, icrc_ok=True), p_key)


@fault("p-key-not-checked", "MRC-6.3.1-1")
class PKeyNotChecked(Validator):
    """A packet from another partition is taken."""

    def p_keys_match(self, one: int, other: int) -> bool:
        return True


@fault("short-middle-taken", "MRC-6.3.5-3")
class ShortMiddleTaken(Validator):
    """A Middle packet may be shorter than the PMTU."""

    def length_fits_opcode(self, write: Write, pmtu: int) -> bool:
        return write.bth.opcode == Opcode.WRITE_MIDDLE or super().length_fits_opcode(write, pmtu)


@fault("dmalen-not-checked", "MRC-6.3.5-4")
class DmalenNotChecked(Validator):
    """dmalen is ignored."""

    def length_fits_dmalen(self, write: Write) -> bool:
        return True


@fault("access-rights-not-checked", "MRC-6.3.5-2")
class AccessRightsNotChecked(Validator):
    """A region without remote write access is written."""

    def may_write(self, write: Write) -> bool:
        region = self.memory.region(write.reth.r_key)
        return super().may_write(write) or (
            region is not None and region.holds(write.reth.va, len(write.payload))
        )


@fault("bounds-on-first-packet-only", "MRC-6.2.2.2-5")
class BoundsOnFirstPacketOnly(Responder):
    """As in RC, only a message's first packet is checked against the region's bounds."""

    def on_new(self, write: Received[Write], now: int) -> None:
        packet, region = write.packet, self.validator.memory.region(write.packet.reth.r_key)
        unchecked = packet.bth.opcode not in (*ONLY_OPCODES, Opcode.WRITE_FIRST)
        if unchecked and region and not region.holds(packet.reth.va, len(packet.payload)):
            self.accept(replace(write, packet=replace(packet, payload=b"")), now)
        else:
            super().on_new(write, now)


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


@fault("one-message-at-a-time", "MRC-6.3-1")
class OneMessageAtATime(Responder):
    """A packet of a later message is dropped while an earlier one is incomplete."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if (write.packet.meth.msn - self.messages_done) & 0xFFFF <= 1:
            super().on_new(write, now)


@fault("sequence-nak", "MRC-6.3.5-6")
class SequenceNak(Responder):
    """A Last packet that arrives early draws RC's sequence NAK."""

    def on_new(self, write: Received[Write], now: int) -> None:
        bth = write.packet.bth
        if bth.opcode == Opcode.WRITE_LAST and self.window.distance(bth.psn) > 0:
            self.feedback.send_ack(write, Syndrome.SEQUENCE_ERROR, self.window.cack_psn, self.messages_done)
        super().on_new(write, now)


@fault("unsupported-opcode-dropped", "MRC-6.3.5-1")
class UnsupportedOpcodeDropped(Responder):
    """A Send, Read or Atomic is dropped in silence."""

    def on_unsupported(self, request: Received[Packet], now: int) -> None:
        pass


@fault("nak-without-error", "MRC-6.3.5-2")
class NakWithoutError(Responder):
    """The QP stays up after a remote access NAK."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        if syndrome is Syndrome.REMOTE_ACCESS_ERROR:
            self.feedback.send_ack(trigger, syndrome, failing_psn, self.messages_done)
        else:
            super().fail(trigger, syndrome, failing_psn)


@fault("rnr-nak", "MRC-6.3.3-2")
class RnrNak(Responder):
    """A WriteIMM with no receive posted draws RC's receiver-not-ready NAK."""

    def on_no_receive(self, write: Received[Write], immediate_psn: int) -> None:
        self.feedback.send_ack(write, 0x21, immediate_psn, self.messages_done)


@fault("trim-marks-received", "MRC-7.5-4")
class TrimMarksReceived(Responder):
    """A trimmed packet sets its bit in the bitmap."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        super().on_trimmed(trimmed, now)
        if self.window.standing(trimmed.packet.bth.psn) is Standing.NEW:
            self.window.record(trimmed.packet)


@fault("trim-remnant-placed", "MRC-7.5.3-1")
class TrimRemnantPlaced(Responder):
    """What is left of a trimmed packet's payload is placed."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        packet = trimmed.packet
        if isinstance(packet, Trimmed) and packet.reth and self.validator.memory.region(packet.reth.r_key):
            self.validator.memory.write(packet.reth.r_key, packet.reth.va, packet.payload)
        super().on_trimmed(trimmed, now)


@fault("trim-is-length-error", "MRC-6.2.3-3")
class TrimIsLengthError(Responder):
    """A trimmed packet is taken for an invalid request."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        self.fail(trimmed, Syndrome.INVALID_REQUEST, trimmed.packet.bth.psn)


@fault("probe-takes-psn", "MRC-6.5.1-1")
class ProbeTakesPsn(Responder):
    """A probe whose BTH.PSN is ePSN uses it up."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        if self.window.distance(probe.packet.bth.psn) == 0:
            self.window.record(probe.packet)
        super().on_probe(probe, now)


@fault("decapsulated-dropped", "MRC-9.3.5.1-2")
class DecapsulatedDropped(Responder):
    """An SRv6 QP drops a write that has lost its outer header."""

    def on_write(self, write: Received[Write], now: int) -> None:
        if write.packet.envelope.outer or not self.qp.srv6:
            super().on_write(write, now)


@fault("duplicate-completes-again", "MRC-6.3.1-5")
class DuplicateCompletesAgain(Responder):
    """A duplicate WriteIMM completes another receive."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if write.packet.immdt and self.qp.receives:
            self.qp.complete(
                Queue.RECEIVE, self.qp.receives.popleft(), Status.SUCCESS, write.packet.immdt.value
            )
        super().on_duplicate(write, now)


@fault("immediate-lost-when-early", "MRC-6.3-2")
class ImmediateLostWhenEarly(Responder):
    """A Last packet's immediate value is lost if the packet arrives before the rest of its message."""

    def accept(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        if (
            packet.bth.opcode in FINAL_OPCODES - ONLY_OPCODES
            and packet.immdt
            and self.window.standing(psn.add(packet.bth.psn, -1)) is Standing.NEW
        ):
            packet.immdt.value = 0
        super().accept(write, now)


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


@fault("stash-overwrites", "MRC-6.3.5-5")
class StashOverwrites(Stash):
    """A full stash overwrites its oldest value."""

    def has_room(self) -> bool:
        return True

    def hold(self, psn: int, immediate: int) -> None:
        if len(self.held) >= max(self.capacity, 1):
            del self.held[next(iter(self.held))]
        super().hold(psn, immediate)


@fault("immediate-not-checked", "MRC-6.3.5-2")
class ImmediateNotChecked(Responder):
    """A WriteIMM with a bad key is not placed, but completes."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if write.packet.immdt and not self.validator.may_write(write.packet):
            self.accept(replace(write, packet=replace(write.packet, payload=b"")), now)
        else:
            super().on_new(write, now)


@fault("bad-packet-releases-stash", "MRC-6.3.2-2")
class BadPacketReleasesStash(Responder):
    """A packet with a bad key fills its hole, so the WriteIMMs behind it complete."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        if syndrome is Syndrome.REMOTE_ACCESS_ERROR and isinstance(trigger.packet, Write) and self.stash.held:
            self.accept(
                Received(replace(trigger.packet, payload=b""), trigger.port, trigger.time), trigger.time
            )
        super().fail(trigger, syndrome, failing_psn)


@fault("duplicate-key-checked", "MRC-6.3.1-5")
class DuplicateKeyChecked(Responder):
    """A late duplicate for a region that has since been deregistered ends the connection."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if self.validator.may_write(write.packet):
            super().on_duplicate(write, now)
        else:
            self.fail(write, Syndrome.REMOTE_ACCESS_ERROR, write.packet.bth.psn)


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


@fault("trim-completes", "MRC-7.5.3-1")
class TrimCompletes(Responder):
    """A trimmed WriteIMM that has kept its ImmDt completes a receive."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        packet = trimmed.packet
        if isinstance(packet, Trimmed) and packet.immdt and self.qp.receives:
            self.qp.complete(Queue.RECEIVE, self.qp.receives.popleft(), Status.SUCCESS, packet.immdt.value)
        super().on_trimmed(trimmed, now)


@fault("probe-psn-checked", "MRC-7.4.6-3")
class ProbePsnChecked(Responder):
    """A probe whose non-zero BTH.PSN lies outside the window is dropped."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        probe_psn = probe.packet.bth.psn
        if not probe_psn or self.window.standing(probe_psn) is not Standing.OUTSIDE:
            super().on_probe(probe, now)
