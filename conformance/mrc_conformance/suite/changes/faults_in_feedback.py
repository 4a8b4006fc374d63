"""Faults in when a responder speaks, and in what it says."""

from dataclasses import replace

from mrc_conformance.suite.changes.registry import fault
from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.feedback import Feedback
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.window import Window
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, FINAL_OPCODES, NackReason, Opcode
from mrc_spec.device import Refusal
from mrc_spec.headers import Bth, CcState, Ipv4, Seth
from mrc_spec.packets import Packet, Probe, Write, timestamp_of


@fault("no-sack-when-gap-fills", "MRC-7.5.2-6")
class NoSackWhenGapFills(SackPolicy):
    """An ack request that arrived early is forgotten."""

    def gap_has_filled(self, packet: Packet) -> bool:
        return False


@fault("no-sack-on-early-ack-request", "MRC-7.5.2-2")
class NoSackOnEarlyAckRequest(SackPolicy):
    """An ack request behind a hole draws no SACK until the hole fills."""

    def asks_for_sack(self, packet: Packet) -> bool:
        return bool(packet.bth.rtx or packet.envelope.outermost.ecn == ECN_CONGESTED)


@fault("no-sack-on-ecn", "MRC-7.5.2-3")
class NoSackOnEcn(SackPolicy):
    """An ECN mark triggers no SACK."""

    def asks_for_sack(self, packet: Packet) -> bool:
        return bool(packet.bth.a or packet.bth.rtx)


@fault("no-sack-on-rtx", "MRC-7.5.2-4")
class NoSackOnRtx(SackPolicy):
    """The rtx bit triggers a SACK only on a duplicate."""

    def asks_for_sack(self, packet: Packet) -> bool:
        return bool(packet.bth.a or packet.envelope.outermost.ecn == ECN_CONGESTED)

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        self.schedule(write, now)


@fault("threshold-counts-payload", "MRC-7.5.2-1")
class ThresholdCountsPayload(SackPolicy):
    """A short packet counts for its payload, not for 1 KiB."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        self.trigger_count -= max(1024 - len(write.packet.payload), 0)
        super().on_new(write, passed, now)


@fault("bitmap-stays-at-cack", "MRC-7.5.2.2-3")
class BitmapStaysAtCack(SackPolicy):
    """The bitmap always starts at cack_psn."""

    def next_base(self) -> int:
        super().next_base()
        return self.window.cack_psn


@fault("bitmap-past-window", "MRC-7.5.2.2-2")
class BitmapPastWindow(SackPolicy):
    """The bitmap starts at the highest PSN received."""

    def next_base(self) -> int:
        super().next_base()
        return self.window.max_rcv_psn


@fault("no-ack-when-gap-fills", "MRC-6.3.1-4")
class NoAckWhenGapFills(AckPolicy):
    """An ack request that arrived early never gets its transport ACK."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        if passed:
            super().on_new(write, passed, now)


@fault("duplicate-not-acked", "MRC-6.3.1-5")
class DuplicateNotAcked(AckPolicy):
    """A duplicate gets no transport ACK."""

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        pass


@fault("entropy-port-only", "MRC-7.5.2.1-1")
class EntropyPortOnly(Feedback):
    """Only the source port is reflected."""

    def entropy(self, request: Packet) -> int:
        return request.envelope.udp.sport


@fault("entropy-ipv4-leftover", "MRC-7.5.2.1-2")
class EntropyIpv4Leftover(Feedback):
    """Over IPv4, the bytes where a flow label would be are reflected."""

    def entropy(self, request: Packet) -> int:
        ip = request.envelope.outermost
        return super().entropy(request) | (ip.length << 16 if isinstance(ip, Ipv4) else 0)


@fault("context-ids-both-own", "MRC-7.5.5-2")
class ContextIdsBothOwn(Feedback):
    """spdcid and dpdcid both hold the responder's QPN."""

    def context_ids(self) -> tuple[int, int]:
        return self.qp.qpn & 0xFFFF, self.qp.qpn & 0xFFFF


@fault("trim-nack-true-length", "MRC-7.5.5.6-1")
class TrimNackTrueLength(Feedback):
    """A trim NACK has its own UDP length."""

    def nack_udp_length(self, request: Packet, reason: NackReason) -> int | None:
        return None


@fault("timestamp-not-compensated", "MRC-7.5.5.8-4")
class TimestampNotCompensated(Feedback):
    """A timestamp is reflected without the service time."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        return super().timestamp(trigger, trigger.time if timestamp_of(trigger.packet) else now)


@fault("service-time-in-nanoseconds", "MRC-7.5.5.8-5")
class ServiceTimeInNanoseconds(Feedback):
    """With no TSETH, the service time is reported in nanoseconds."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        timestamp = super().timestamp(trigger, now)
        return timestamp if timestamp_of(trigger.packet) else min(timestamp * 128, 0xFFFF)


@fault("flow-control-stays-on", "MRC-7.5.1-1")
class FlowControlStaysOn(Feedback):
    """Switching flow control off has no effect."""

    def cc_state(self, trigger: Received[Packet], now: int) -> CcState:
        self.flow_control = True
        return super().cc_state(trigger, now)


@fault("probe-psn-echoed", "MRC-7.4.6-3")
class ProbePsnEchoed(Feedback):
    """A probe's answer repeats its BTH.PSN."""

    probe: Probe | None = None

    def seth(self, request: Packet, base: int) -> Seth:
        self.probe = request if isinstance(request, Probe) else None
        return super().seth(request, base)

    def bth(self, opcode: Opcode, packet_psn: int, rtx: int = 0) -> Bth:
        return super().bth(
            opcode, self.probe.bth.psn if self.probe and opcode is Opcode.SACK else packet_psn, rtx
        )


@fault("cack-starts-at-first-psn", "MRC-7.5-3")
class CackStartsAtFirstPsn(Feedback):
    """Until a write arrives, cack_psn is the initial PSN itself."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        if not self.window.bytes_received:
            seth.cack_psn = self.qp.attributes.receive_psn
        return seth


@fault("cack-passes-hole", "MRC-7.5-2")
class CackPassesHole(Feedback):
    """cack_psn is the highest PSN received."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth, lead = super().seth(request, base), self.window.ahead.bit_length()
        seth.cack_psn, seth.sack_offset = self.window.max_rcv_psn, seth.sack_offset - lead
        seth.ack_psn_offset -= 0 if seth.pr else lead
        return seth


@fault("mpr-overstated", "MRC-7.5.2-7")
class MprOverstated(Feedback):
    """With dynamic MPR on, SACKs advertise one unit more than is tracked."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        seth.mpr += seth.mpr > 0
        return seth


@fault("bitmap-off-by-one", "MRC-7.5.2.2-1")
class BitmapOffByOne(Window):
    """Bit 0 of the bitmap stands for the PSN after its base."""

    def bitmap(self, base: int) -> int:
        return super().bitmap(psn.add(base, 1))


@fault("ooo-count-is-span", "MRC-7.5.2.2-5")
class OooCountIsSpan(Window):
    """ooo_count is the distance to the highest PSN, holes included."""

    @property
    def ooo_count(self) -> int:
        return self.ahead.bit_length()


@fault("rcvd-bytes-payload-only", "MRC-7.5.5.4-2")
class RcvdBytesPayloadOnly(Window):
    """rcvd_bytes counts payload alone."""

    def record(self, packet: Packet) -> list[int]:
        self.bytes_received -= packet.nominal_size - len(packet.payload)
        return super().record(packet)


@fault("dynamic-mpr-one-sided", "MRC-10.1.2.2-1")
class DynamicMprOneSided(Responder):
    """The MPR changes, and is advertised, though the peer has no dynamic MPR."""

    def resize_window(self, mpr: int) -> None:
        self.qp.attributes = replace(self.qp.attributes, peer_dynamic_mpr=True)
        super().resize_window(mpr)


@fault("one-resource-reason", "MRC-7.5.3-2")
class OneResourceReason(Responder):
    """NO_RESOURCE stands in for NO_PKT_BUFFER."""

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        super().refuse(request, NackReason.NO_RESOURCE if reason is NackReason.NO_PKT_BUFFER else reason, now)


@fault("no-unexp-event", "MRC-7.4.4-7")
class NoUnexpEvent(Responder):
    """An unexpected event drops the packet in silence."""

    def refuse(self, request: Received[Packet], reason: NackReason, now: int) -> None:
        if reason is not NackReason.UNEXP_EVENT:
            super().refuse(request, reason, now)


@fault("bitmap-error-silent", "MRC-7.5.3-11")
class BitmapErrorSilent(Responder):
    """An error in the bitmap drops the packet in silence."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if self.refusal is Refusal.BITMAP_ERROR:
            self.refusal = None
        else:
            super().on_new(write, now)


@fault("one-pending-ack-request", "MRC-7.5.2-6")
class OnePendingAckRequest(SackPolicy):
    """While one early ack request waits, a later one is forgotten."""

    def gap_has_filled(self, packet: Packet) -> bool:
        ignored = replace(packet, bth=replace(packet.bth, a=0))
        return super().gap_has_filled(packet if self.awaited_psn is None else ignored)


@fault("ack-request-on-last-only", "MRC-6.3.1-4")
class AckRequestOnLastOnly(AckPolicy):
    """The ack-request bit of a First or Middle packet draws no transport ACK."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        write.packet.bth.a &= write.packet.bth.opcode in FINAL_OPCODES
        super().on_new(write, passed, now)


@fault("probe-mark-not-echoed", "MRC-7.5.2.3-2")
class ProbeMarkNotEchoed(Feedback):
    """A probe's ECN mark is not echoed."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        return replace(seth, m=0) if seth.pr else seth
