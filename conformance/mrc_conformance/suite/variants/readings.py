"""Lawful devices for the options of readings that no other variant takes. Some draw a warning."""

from mrc_conformance.suite.mutations import configured_variant, declare, variant
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.window import Standing
from mrc_spec.constants import ROCE_UDP_PORT, NackReason, Opcode
from mrc_spec.device import Refusal
from mrc_spec.headers import Seth
from mrc_spec.packets import Ack, Packet, Probe, Trimmed, Write

_CONTROL_P_KEY = 0xFFF0

configured_variant(
    "roce-default-port", "Reading R1: its default port is 4791.", default_udp_port=ROCE_UDP_PORT
)


@variant("static-mpr-in-sacks")
class StaticMprInSacks(Feedback):
    """Reading R8: a SACK has the QP's MPR even with dynamic MPR off."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        seth.mpr = self.window.mpr
        return seth


class _BitmapErrorReason(Responder):
    reason: NackReason

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        is_the_error = self.refusal is Refusal.BITMAP_ERROR and isinstance(request.packet, Write)
        super().refuse(request, self.reason if is_the_error else reason, now)


@variant("bitmap-error-is-unexpected")
class BitmapErrorIsUnexpected(_BitmapErrorReason):
    """Reading R11: a bitmap error draws UNEXP_EVENT."""

    reason = NackReason.UNEXP_EVENT


@variant("bitmap-error-is-out-of-window")
class BitmapErrorIsOutOfWindow(_BitmapErrorReason):
    """Reading R11: a bitmap error draws PSN_OOR_WINDOW."""

    reason = NackReason.PSN_OOR_WINDOW


@variant("ancient-duplicates-ignored")
class AncientDuplicatesIgnored(Responder):
    """Reading R15: a PSN that is over 32,768 behind, or from before the first, draws nothing."""

    passed = 0

    def accept(self, write: Received[Write], now: int) -> None:
        before = self.window.cack_psn
        super().accept(write, now)
        self.passed -= self.window.distance(before) + 1

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        if -self.window.distance(write.packet.bth.psn) <= min(self.passed, 1 << 15):
            super().on_duplicate(write, now)


@variant("reserved-p-key")
class ReservedPKey(Framer):
    """Reading R21: reliability packets have a P_Key of their own, which the profile declares."""

    def parse(self, port: int, frame: bytes) -> Packet | None:
        packet = super().parse(port, frame)
        if packet and not isinstance(packet, Write | Ack) and packet.bth.p_key == _CONTROL_P_KEY:
            packet.bth.p_key = self.config.p_key
        return packet

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        if not isinstance(packet, Write | Ack):
            packet.bth.p_key = _CONTROL_P_KEY
        return super().build(packet, udp_length)


declare("reserved-p-key", control_p_key=_CONTROL_P_KEY)


@variant("duplicates-counted", never_with=("probes-counted",))
class DuplicatesCounted(Responder):
    """Reading R22: duplicates count in rcvd_bytes."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        self.window.bytes_received += write.packet.nominal_size
        super().on_duplicate(write, now)


@variant("stale-length-dropped")
class StaleLengthDropped(Responder):
    """Reading R26: a trimmed frame whose IP length was not corrected is dropped."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        if not (isinstance(trimmed.packet, Trimmed) and trimmed.packet.stale_length):
            super().on_trimmed(trimmed, now)


@variant("duplicates-placed-again")
class DuplicatesPlacedAgain(Responder):
    """Reading R33: a valid duplicate's payload is written again."""

    def on_write(self, write: Received[Write], now: int) -> None:
        packet = write.packet
        again = (
            self.window.standing(packet.bth.psn) is Standing.DUPLICATE
            and self.window.distance(packet.bth.psn) > -128
        )
        if again and not self.validator.nak_for(packet, self.qp.attributes.pmtu):
            self.place(packet)
        super().on_write(write, now)


@variant("trimmed-probes-answered")
class TrimmedProbesAnswered(Responder):
    """Reading R34: a trimmed probe that has kept its PETH is answered as any other."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        packet = trimmed.packet
        if isinstance(packet, Trimmed) and packet.bth.opcode == Opcode.PROBE and packet.peth:
            probe = Probe(packet.envelope, packet.bth, packet.peth)
            self.on_probe(Received(probe, trimmed.port, trimmed.time), now)
        else:
            super().on_trimmed(trimmed, now)
