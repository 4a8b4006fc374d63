"""Trimmed packets at a responder, and its NACKs: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping, RemembersItsStart
from mrc_reference.feedback import Feedback
from mrc_reference.pipeline import Pipeline, Received
from mrc_reference.responder import Responder
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.constants import TRIM_REASONS, NackReason
from mrc_spec.device import Queue, Refusal, Status
from mrc_spec.packets import Nack, Packet, Trimmed, Write


@fault("trim-nack-true-length", "MRC-7.5.5.6-1")
class TrimNackTrueLength(Feedback):
    """A trim NACK has its own UDP length."""

    def nack_udp_length(self, request: Packet, reason: NackReason) -> int | None:
        return None


@fault("one-resource-reason", "MRC-7.5.3-2")
class OneResourceReason(Responder):
    """NO_RESOURCE stands in for NO_PKT_BUFFER."""

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        super().refuse(request, NackReason.NO_RESOURCE if reason is NackReason.NO_PKT_BUFFER else reason, now)


@fault("bitmap-error-silent", "MRC-7.5.3-11")
class BitmapErrorSilent(Responder):
    """An error in the bitmap drops the packet in silence."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if self.refusal is Refusal.BITMAP_ERROR:
            self.refusal = None
        else:
            super().on_new(write, now)


@fault("trimmed-needs-icrc", "MRC-7.5.3-3")
class TrimmedNeedsIcrc(Dropping):
    """A trimmed frame is dropped for having no iCRC."""

    def drops(self, packet: Packet) -> bool:
        return isinstance(packet, Trimmed) or super().drops(packet)


@fault("lasthop-trim-ignored", "MRC-7.5.3-5")
class LasthopTrimIgnored(Dropping):
    """A frame with the last-hop DSCP is dropped."""

    def drops(self, packet: Packet) -> bool:
        return packet.envelope.outermost.dscp == self.config.dscps.trimmed_lasthop or super().drops(packet)


@fault("trimmed-dscp-wired-in", "MRC-7.5.3-4")
class TrimmedDscpWiredIn(RemembersItsStart):
    """A newly configured trimmed DSCP has no effect."""

    def drops(self, packet: Packet) -> bool:
        wired = (self.first_dscps.trimmed, self.first_dscps.trimmed_lasthop)
        return (isinstance(packet, Trimmed) and packet.envelope.outermost.dscp not in wired) or super().drops(
            packet
        )


@fault("trims-on-slow-path", "MRC-7.5.3-7")
class TrimsOnSlowPath(Pipeline):
    """Trimmed packets are NACKed by firmware, 300 µs late."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + 300_000 * isinstance(received.packet, Trimmed)


@on_the_way_out("nack-cc-type", "MRC-7.5.5.6-2", Nack)
def nack_cc_type(nack: Nack) -> None:
    """A NACK has the SACK's cc_type."""
    nack.neth.cc_type = 0


@on_the_way_out("nack-rtx-not-echoed", "MRC-7.5.3-6", Nack)
def nack_rtx_not_echoed(nack: Nack) -> None:
    """A NACK never has rtx set."""
    nack.bth.rtx = 0


@on_the_way_out("nack-timestamp-zero", "MRC-7.5.5.6-3", Nack)
def nack_timestamp_zero(nack: Nack) -> None:
    """A NACK never returns the timestamp."""
    nack.neth.tx_timestamp = 0


@fault("trim-remnant-placed", "MRC-7.5.3-1")
class TrimRemnantPlaced(Responder):
    """What is left of a trimmed packet's payload is placed."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        packet = trimmed.packet
        if isinstance(packet, Trimmed) and packet.reth and self.validator.memory.region(packet.reth.r_key):
            self.validator.memory.write(packet.reth.r_key, packet.reth.va, packet.payload)
        super().on_trimmed(trimmed, now)


@fault("trim-completes", "MRC-7.5.3-1")
class TrimCompletes(Responder):
    """A trimmed WriteIMM that has kept its ImmDt completes a receive."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        packet = trimmed.packet
        if isinstance(packet, Trimmed) and packet.immdt and self.qp.receives:
            self.qp.complete(Queue.RECEIVE, self.qp.receives.popleft(), Status.SUCCESS, packet.immdt.value)
        super().on_trimmed(trimmed, now)


@fault("no-timer-without-trim-nacks", "MRC-7.5.3-9")
class NoTimerWithoutTrimNacks(Retry):
    """The timer is not started on a QP whose peer sends no trim NACKs."""

    def arm(self, flight: Flight, now: int) -> None:
        if self.qp.attributes.peer_trim_nack:
            super().arm(flight, now)


@fault("lasthop-nack-ignored", "MRC-7.5.3-8")
class LasthopNackIgnored(Requestor):
    """TRIMMED_LASTHOP is dropped."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason != NackReason.TRIMMED_LASTHOP:
            super().on_nack(nack, port, now)


@fault("trim-is-fatal", "MRC-7.5.3-8")
class TrimIsFatal(Requestor):
    """A trim NACK ends the connection."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason == NackReason.TRIMMED:
            nack.neth.nack_reason = NackReason.UNEXP_EVENT
        super().on_nack(nack, port, now)


@fault("trim-nack-length-checked", "MRC-7.5.3-8")
class TrimNackLengthChecked(Reader):
    """A NACK whose UDP length is not its own is dropped, and so is every trim NACK."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        packet = feedback.packet
        return not isinstance(packet, Nack) or packet.neth.nack_reason not in TRIM_REASONS


@on_the_way_out("nack-psn-one-low", "MRC-7.5.3-6", Nack)
def nack_psn_one_low(nack: Nack) -> None:
    """nack_psn is the PSN before that of the packet which it answers."""
    nack.neth.nack_psn = psn.add(nack.neth.nack_psn, -1)


@on_the_way_out("nack-reasons-numbered-in-a-row", "MRC-7.5.5.6-2", Nack)
def nack_reasons_numbered_in_a_row(nack: Nack) -> None:
    """The reasons are numbered from 0, in the order of Table 7-17."""
    nack.neth.nack_reason = sorted(NackReason).index(NackReason(nack.neth.nack_reason))
