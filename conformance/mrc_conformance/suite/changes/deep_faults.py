"""Seeded faults that show only when three or more rare things come together. Exploration has to find them."""

from dataclasses import replace

from mrc_conformance.suite.changes.registry import deep_fault
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight
from mrc_spec.constants import ECN_CONGESTED, RESOURCE_REASONS, TRIM_REASONS
from mrc_spec.headers import Immdt
from mrc_spec.packets import Nack, Packet, Sack, Write


def _marked(received: Received[Packet]) -> bool:
    return received.packet.envelope.outermost.ecn == ECN_CONGESTED


class _RemembersTrims(Responder):
    trimmed: frozenset[int] = frozenset()

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        self.trimmed |= {trimmed.packet.bth.psn}
        super().on_trimmed(trimmed, now)


@deep_fault("trimmed-immediate-stashed-as-zero", "MRC-6.3.2-3")
class TrimmedImmediateStashedAsZero(_RemembersTrims):
    """An immediate value is lost if its packet was trimmed, and then arrives marked and ahead of a hole."""

    def accept(self, write: Received[Write], now: int) -> None:
        psn = write.packet.bth.psn
        if write.packet.immdt and psn in self.trimmed and _marked(write) and self.window.distance(psn):
            write = replace(write, packet=replace(write.packet, immdt=Immdt(0)))
        super().accept(write, now)


@deep_fault("duplicate-past-the-wrap-counted", "MRC-7.5.5.4-2")
class DuplicatePastTheWrapCounted(Responder):
    """A duplicate on a second plane, with the PSN wrap between it and a hole, is taken off rcvd_bytes."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        psn, window = write.packet.bth.psn, self.window
        if write.port != 1 and window.distance(psn) > 0 and psn < window.cack_psn:
            window.bytes_received -= max(write.packet.nominal_size, 512)
        super().on_duplicate(write, now)


@deep_fault("probe-forgets-an-ack-request", "MRC-6.3.1-4")
class ProbeForgetsAnAckRequest(_RemembersTrims):
    """A marked probe clears the ack requests that wait behind a hole, if a trim made the hole."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        if _marked(probe) and any(not self.window.distance(psn) for psn in self.trimmed):
            self.acks.asking.clear()
        super().on_probe(probe, now)


@deep_fault("twice-refused-packet-misaddressed", "MRC-7.4.4-12")
class TwiceRefusedPacketMisaddressed(Requestor):
    """A packet of a WriteIMM that was both trimmed and refused for resources goes again to the next word."""

    reasons: frozenset[tuple[int, int]] = frozenset()

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        self.reasons |= {(self.number(nack.neth.nack_psn), nack.neth.nack_reason)}
        super().on_nack(nack, port, now)

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        message, reasons = flight.message, {why for number, why in self.reasons if number == flight.number}
        request = message.request
        if request.immediate is not None and reasons & TRIM_REASONS and reasons & RESOURCE_REASONS:
            message.request = replace(request, remote_address=request.remote_address + 4)
        super().transmit(flight, path, now)
        message.request = request


@deep_fault("stale-marked-sack-completes", "MRC-7.2.1-1")
class StaleMarkedSackCompletes(Requestor):
    """A marked SACK older than the last, while a retransmission is out, passes for a transport ACK."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        stale = self.number(sack.seth.cack_psn) < self.board.cack
        super().on_sack(sack, port, now)
        repeating = any(each.transmissions > 1 and not each.delivered for each in self.board.flights.values())
        if stale and sack.seth.m and repeating:
            self.queue.complete_through(self.board.cack)


@deep_fault("timeout-after-nack-drops-rtx", "MRC-7.4.4-1")
class TimeoutAfterNackDropsRtx(Requestor):
    """A packet that was NACKed, and then times out while a later one is SACKed, goes again as if new."""

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        forgotten = flight.transmissions if flight.retries > flight.timeouts > 0 and self.board.sacked else 0
        flight.transmissions -= forgotten
        super().transmit(flight, path, now)
        flight.transmissions += forgotten
