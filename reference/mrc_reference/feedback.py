"""What goes into a SACK, a NACK and a transport ACK (§7.5.5)."""

from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.window import Window
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, TRIM_REASONS, NackReason, Opcode, PathMark
from mrc_spec.headers import Aeth, Bth, CcState, Neth, Seth
from mrc_spec.packets import Ack, Envelope, Nack, Packet, Probe, Sack


class Feedback:
    def __init__(self, qp: QueuePair, window: Window, framer: Framer) -> None:
        self.qp = qp
        self.window = window
        self.framer = framer
        self.flow_control = True
        self.penalty = 0
        self.restore_cwnd = False

    def envelope(self, trigger: Received[Packet]) -> tuple[int, Envelope]:
        return self.framer.reply_envelope(trigger, self.qp)

    def entropy(self, request: Packet) -> int:
        """Reflects the request's EV, so that the requestor knows which path is meant (MRC-7.5.2.1-1)."""
        return (request.envelope.flow_label & 0xFFFF) << 16 | request.envelope.udp.sport

    def context_ids(self) -> tuple[int, int]:
        """Returns spdcid and dpdcid (MRC-7.5.5-2, reading R3)."""
        return self.qp.attributes.peer_qpn & 0xFFFF, self.qp.qpn & 0xFFFF

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        return trigger.reflected_timestamp(now, service_time=self.qp.service_time)

    def bth(self, opcode: Opcode, packet_psn: int, rtx: int = 0) -> Bth:
        return Bth(opcode, self.qp.attributes.peer_qpn, packet_psn, self.qp.attributes.p_key, rtx=rtx)

    def seth(self, request: Packet, base: int) -> Seth:
        window = self.window
        spdcid, dpdcid = self.context_ids()
        congested = request.envelope.outermost.ecn == ECN_CONGESTED
        if isinstance(request, Probe):
            names_trigger = request.peth.probe_id  # MRC-7.4.6-2
        else:
            names_trigger = request.bth.psn - window.cack_psn  # MRC-7.5.2.2-4
        return Seth(
            m=PathMark.SKIP if congested else PathMark.NONE,  # MRC-7.5.2.3-2
            pr=isinstance(request, Probe),
            ack_psn_offset=psn.signed16(names_trigger),
            entropy=self.entropy(request),
            spdcid=spdcid,
            dpdcid=dpdcid,
            cack_psn=window.cack_psn,
            mpr=window.mpr if self.qp.dynamic_mpr else 0,  # MRC-7.5.4-1, MRC-7.5.4-3
            sack_offset=psn.signed16(base - window.cack_psn),
            sack_bitmap=window.bitmap(base),
        )

    def cc_state(self, trigger: Received[Packet], now: int) -> CcState:
        return CcState(
            tx_timestamp=self.timestamp(trigger, now),
            ooo_count=self.window.ooo_count,
            restore_cwnd=self.flow_control and self.restore_cwnd,
            rcv_cwnd_pen=self.penalty if self.flow_control else 0,
            rcvd_bytes=self.window.rcvd_bytes,
        )

    def send_sack(self, trigger: Received[Packet], base: int, now: int) -> None:
        port, envelope = self.envelope(trigger)
        seth = self.seth(trigger.packet, base)
        bth = self.bth(Opcode.SACK, 0 if seth.pr else seth.cack_psn, trigger.packet.bth.rtx)
        self.framer.send(port, Sack(envelope, bth, seth, self.cc_state(trigger, now)))

    def nack_udp_length(self, request: Packet, reason: NackReason) -> int | None:
        """A trim NACK tells the requestor how long the packet was (MRC-7.5.5.6-1)."""
        return request.envelope.udp.length if reason in TRIM_REASONS else None

    def send_nack(self, trigger: Received[Packet], reason: NackReason, now: int) -> None:
        request = trigger.packet
        port, envelope = self.envelope(trigger)
        spdcid, dpdcid = self.context_ids()
        neth = Neth(
            nack_reason=reason,
            entropy=self.entropy(request),
            spdcid=spdcid,
            dpdcid=dpdcid,
            nack_psn=request.bth.psn,
            tx_timestamp=self.timestamp(trigger, now),
        )
        # The PSN names the packet, and the rtx bit says whether it was its first copy (MRC-7.5.3-6).
        nack = Nack(envelope, self.bth(Opcode.NACK, request.bth.psn, request.bth.rtx), neth)
        self.framer.send(port, nack, self.nack_udp_length(request, reason))

    def send_ack(self, trigger: Received[Packet], syndrome: int, packet_psn: int, messages: int) -> None:
        port, envelope = self.envelope(trigger)
        self.framer.send(
            port, Ack(envelope, self.bth(Opcode.ACK, packet_psn), Aeth(syndrome, messages % psn.MODULUS))
        )
