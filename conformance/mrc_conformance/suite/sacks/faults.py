"""When a responder sends a SACK, and what it says: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import also, fault, on_the_way_out
from mrc_reference.acknowledging import SackPolicy
from mrc_reference.config import NEVER
from mrc_reference.endpoint import Endpoint
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Pipeline, Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.window import Standing, Window
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, PathMark
from mrc_spec.headers import Ipv4, Seth, Vlan
from mrc_spec.packets import Envelope, Packet, Sack, Write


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
        seth, lead = super().seth(request, base), psn.diff(self.window.max_rcv_psn, self.window.cack_psn)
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
        return psn.diff(self.max_rcv_psn, self.cack_psn)


@fault("one-pending-ack-request", "MRC-7.5.2-6")
class OnePendingAckRequest(SackPolicy):
    """While one early ack request waits, a later one is forgotten."""

    def gap_has_filled(self, packet: Packet) -> bool:
        ignored = replace(packet, bth=replace(packet.bth, a=0))
        return super().gap_has_filled(packet if self.awaited_psn is None else ignored)


@fault("probe-mark-not-echoed", "MRC-7.5.2.3-2")
class ProbeMarkNotEchoed(Feedback):
    """A probe's ECN mark is not echoed."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        return replace(seth, m=0) if seth.pr else seth


@fault("replies-on-disabled-port", "MRC-7.5.2.1-3")
class RepliesOnDisabledPort(Framer):
    """Replies leave by a port that was disabled."""

    def reply_port(self, request: Received[Packet]) -> int:
        return min(self.config.disabled_ports, default=request.port)


@on_the_way_out("sack-rtx-not-echoed", "MRC-7.5.2.3-1", Sack)
def sack_rtx_not_echoed(sack: Sack) -> None:
    """A SACK never has rtx set."""
    sack.bth.rtx = 0


@on_the_way_out("ecn-not-echoed", "MRC-7.5.2.3-2", Sack)
def ecn_not_echoed(sack: Sack) -> None:
    """A SACK's m is always NONE."""
    sack.seth.m = 0


@on_the_way_out("ack-psn-offset-unsigned", "MRC-7.5.2.2-4", Sack)
def ack_psn_offset_unsigned(sack: Sack) -> None:
    """A negative ack_psn_offset is sent as zero."""
    if not sack.seth.pr:
        sack.seth.ack_psn_offset = max(sack.seth.ack_psn_offset, 0)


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


@fault("trim-marks-received", "MRC-7.5-4")
class TrimMarksReceived(Responder):
    """A trimmed packet sets its bit in the bitmap."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        super().on_trimmed(trimmed, now)
        if self.window.standing(trimmed.packet.bth.psn) is Standing.NEW:
            self.window.record(trimmed.packet)


@on_the_way_out("no-ack-request-at-the-end", "MRC-7.5.2-5", Write)
def no_ack_request_at_the_end(write: Write) -> None:
    """Only retransmissions ask for an acknowledgement."""
    write.bth.a = write.bth.rtx


@fault("requestor-without-wrap", "MRC-7.5-1")
class RequestorWithoutWrap(Requestor):
    """The requestor reads the PSNs in its feedback as plain numbers."""

    def number(self, packet_psn: int) -> int:
        return packet_psn - self.qp.attributes.send_psn


@on_the_way_out("sack-to-broadcast", "MRC-7.5.2.1-3", Sack)
def sack_to_broadcast(sack: Sack) -> None:
    """A SACK goes to the broadcast MAC address, as if the next hop were unknown."""
    sack.envelope.eth.dst = b"\xff" * 6


@on_the_way_out("sack-in-vlan-1", "MRC-7.5.2.1-3", Sack)
def sack_in_vlan_1(sack: Sack) -> None:
    """A SACK has a tag for VLAN 1, whatever the link's is."""
    sack.envelope.vlans = (Vlan(1),)


@on_the_way_out("sack-with-no-hop-left", "MRC-7.5.2.1-3", Sack)
def sack_with_no_hop_left(sack: Sack) -> None:
    """A SACK's TTL or hop limit is zero."""
    ip = sack.envelope.outermost
    if isinstance(ip, Ipv4):
        ip.ttl = 0
    else:
        ip.hop_limit = 0


@fault("sack-names-a-trimmed-packet", "MRC-7.5-4", doubtful=True)
class SackNamesATrimmedPacket(Responder):
    """A trimmed packet also draws a SACK, whose ack_psn_offset names it."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        super().on_trimmed(trimmed, now)
        self.feedback.send_sack(trimmed, self.sacks.next_base(), now)


@on_the_way_out("ack-psn-offset-and-entropy-byte-swapped", "MRC-7.5.2.2-4", Sack)
def ack_psn_offset_and_entropy_byte_swapped(sack: Sack) -> None:
    """The two fields that name a SACK's trigger are sent least significant byte first."""
    seth = sack.seth
    if not seth.pr:
        offset = seth.ack_psn_offset.to_bytes(2, signed=True)
        seth.ack_psn_offset = int.from_bytes(offset, "little", signed=True)
        seth.entropy = int.from_bytes(seth.entropy.to_bytes(4), "little")


@on_the_way_out("ecn-bits-copied-to-m", "MRC-7.5.2.3-2", Sack)
def ecn_bits_copied_to_m(sack: Sack) -> None:
    """A mark is echoed as 3, which is CE's own code."""
    sack.seth.m = ECN_CONGESTED if sack.seth.m else PathMark.NONE


@on_the_way_out("every-sack-marked", "MRC-7.5.2.3-2", Sack, doubtful=True)
def every_sack_marked(sack: Sack) -> None:
    """A SACK's m is always SKIP."""
    sack.seth.m = PathMark.SKIP


@fault("ooo-count-starts-at-one", "MRC-7.5-3")
class OooCountStartsAtOne(Window):
    """Until a write arrives, ooo_count is 1."""

    @property
    def ooo_count(self) -> int:
        return super().ooo_count if self.bytes_received else 1


@on_the_way_out("srv6-sack-not-encapsulated", "MRC-7.5.2.1-3", Sack)
def srv6_sack_not_encapsulated(sack: Sack) -> None:
    """A SACK on an SRv6 connection has no outer header."""
    sack.envelope.outer = sack.envelope.srh = None


@fault("replies-on-denied-evs", "MRC-7.5.2.1-3")
class RepliesOnDeniedEvs(Framer):
    """Under SRv6, replies take the profile's first EV even if that is denied."""

    def reply_envelope(self, request: Received[Packet], qp: QueuePair | None) -> tuple[int, Envelope]:
        port, envelope = super().reply_envelope(request, qp)
        if qp is None or not qp.srv6:
            return port, envelope
        ip, path = envelope.ip, qp.ev_profile.paths[0]
        return path.ev.port, self.envelope_on(path, ip.src, ip.dst, ip.dscp)


@fault("delayed-sack-has-no-timer", "MRC-7.5.2-6")
class DelayedSackHasNoTimer(Endpoint):
    """A SACK waits to be merged with others, and leaves only when the next packet arrives on any QP."""

    def _process(self, received: Received[Packet], now: int) -> None:
        for _, _, responder in self._connections.values():
            if responder.sacks.deadline is not None:
                responder.sacks.deadline = now
                responder.send_due(now)
        super()._process(received, now)


@also("delayed-sack-has-no-timer")
class HoldsSacks(SackPolicy):
    delay_ns = NEVER // 2
