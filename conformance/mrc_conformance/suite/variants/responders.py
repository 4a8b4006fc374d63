"""Lawful responders, and readings that show in both roles. None may fail a requirement."""

from dataclasses import replace

from mrc_conformance.suite.mutations import also, configure, configured_variant, on_the_way_out, variant
from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.endpoint import Endpoint
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Pipeline, Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.reader import Reader
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_reference.window import Standing, Window
from mrc_spec import psn
from mrc_spec.constants import MRC_OPCODE_SPACE, NackReason, Opcode, Syndrome
from mrc_spec.device import AsyncEvent, Capability, Completion, QpState
from mrc_spec.evs import EvFormat
from mrc_spec.headers import Seth
from mrc_spec.packets import Ack, EndpointResponse, Envelope, Nack, Packet, Probe, Sack, Write

for _capability in (
    "trim_nack",
    "trim_lasthop",
    "dynamic_mpr",
    "service_time",
    "ev_probe",
    "srv6",
    "multi_plane",
    "flow_control",
):
    configured_variant(
        f"no-{_capability.replace('_', '-')}", f"It lacks {_capability}.", without={Capability(_capability)}
    )
configured_variant("smallest-limits", "An MPR of 1 and one WriteIMM.", max_mpr=1, max_wimm=1)
configured_variant("no-immediates", "A WriteIMM limit of 0.", max_wimm=0)
configured_variant("instant", "It answers in no time at all.", service_time_ns=0)
configured_variant("high-threshold", "A SACK only every 256 KiB.", sack_threshold=256 * 1024)


@variant("jittery")
class Jittery(Pipeline):
    """Packets take up to 12 µs longer, and so are processed out of order."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + self.random.randrange(12_000)


@variant("slow-and-jittery")
class SlowAndJittery(Pipeline):
    """Packets take from 50 to 200 µs longer."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + self.random.randrange(50_000, 200_000)


@variant("late-completions")
class LateCompletions(Endpoint):
    """A completion can be polled only 3 ms after it is earned."""

    ripening: tuple[tuple[int, Completion], ...] = ()

    def poll(self) -> tuple[list[Completion], list[AsyncEvent]]:
        completions, events = super().poll()
        self.ripening += tuple((self._now + 3_000_000, each) for each in completions)
        ripe = [each for due, each in self.ripening if due <= self._now]
        self.ripening = self.ripening[len(ripe) :]
        return ripe, events


@variant("fewest-sacks")
class FewestSacks(SackPolicy):
    """Only what the specification lists draws a SACK, and one serves all the triggers of 300 µs."""

    delay_ns = 300_000


configure("fewest-sacks", sack_threshold=(1 << 24) - 1)


@variant("probes-first")
class ProbesFirst(Pipeline):
    """Probes overtake 200 µs of queued data."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + 200_000 * (not isinstance(received.packet, Probe))


@variant("merged-acks")
class MergedAcks(AckPolicy):
    """Transport ACKs wait 100 µs, and are merged."""

    delay_ns = 100_000


@variant("ack-everything")
class AckEverything(AckPolicy):
    """A transport ACK for every packet that moves cack_psn, and for every duplicate."""

    def on_new(self, write: Received[Packet], passed: list[int], now: int) -> None:
        if passed:
            self.schedule(write, now)

    def on_duplicate(self, write: Received[Packet], now: int) -> None:
        self.schedule(write, now)


@variant("merged-sacks")
class MergedSacks(SackPolicy):
    """SACKs wait 20 µs, and one serves all the triggers in that time."""

    delay_ns = 20_000


@variant("sack-everything")
class SackEverything(SackPolicy):
    """A SACK for every packet."""

    def asks_for_sack(self, packet: Packet) -> bool:
        return True


@variant("sack-when-no-hole-remains")
class SackWhenNoHoleRemains(SackPolicy):
    """The specification's prev_ar example: an early ack request is answered once no hole remains."""

    def gap_has_filled(self, packet: Packet) -> bool:
        if packet.bth.a:
            self.awaited_psn = packet.bth.psn
        return not self.window.out_of_order and super().gap_has_filled(packet)


@variant("bitmap-below-cack")
class BitmapBelowCack(SackPolicy):
    """With no hole, the bitmap ends at cack_psn, so that its offset is negative."""

    def next_base(self) -> int:
        base = super().next_base()
        return base if self.window.out_of_order else psn.add(self.window.cack_psn, 1 - psn.BITMAP_BITS)


@variant("responder-in-spdcid")
class ResponderInSpdcid(Feedback):
    """Reading R3, the other way."""

    def context_ids(self) -> tuple[int, int]:
        return super().context_ids()[::-1]


@also("responder-in-spdcid")
class DemandsResponderInSpdcid(Reader):
    def accepts(self, feedback: Received[Packet]) -> bool:
        packet = feedback.packet
        ids = packet.seth if isinstance(packet, Sack) else packet.neth if isinstance(packet, Nack) else None
        return ids is None or ids.dpdcid == self.qp.qpn & 0xFFFF


@variant("port-high-entropy")
class PortHighEntropy(Feedback):
    """Reading R4, the other way."""

    def entropy(self, request: Packet) -> int:
        label, port = divmod(super().entropy(request), 1 << 16)
        return port << 16 | label


@also("port-high-entropy")
class ReadsPortHighEntropy(Reader):
    def entropy(self, path: Path) -> int:
        label, port = divmod(super().entropy(path), 1 << 16)
        if self.profile.settings.format is EvFormat.STRUCTURED and label:
            return label << 16 | port  # the halves went out the other way round too
        return port << 16 | label


@also("port-high-entropy")
class SendsPortHighEvs(Builder):
    def envelope(self, path: Path, dscp: int) -> Envelope:
        if self.qp.ev_profile.settings.format is EvFormat.STRUCTURED:
            path = replace(path, sport=path.label, label=path.sport)
        return super().envelope(path, dscp)


@variant("outer-flow-label")
class OuterFlowLabel(Feedback):
    """Reading R27: the outer flow label is reflected."""

    def entropy(self, request: Packet) -> int:
        return super().entropy(
            replace(request, envelope=replace(request.envelope, ip=request.envelope.outermost))
        )


@variant("every-nack-has-request-length")
class EveryNackHasRequestLength(Feedback):
    """Reading R7: every NACK has the request's UDP length."""

    def nack_udp_length(self, request: Packet, reason: NackReason) -> int | None:
        return request.envelope.udp.length


@variant("masks-service-time")
class MasksServiceTime(Feedback):
    """It compensates for its service time whether or not the peer can."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        return trigger.reflected_timestamp(
            now, service_time=Capability.SERVICE_TIME in self.qp.config.capabilities
        )


@variant("adaptive-mpr")
class AdaptiveMpr(Feedback):
    """With dynamic MPR on, it advertises the smallest window while there is a hole."""

    def seth(self, request: Packet, base: int) -> Seth:
        seth = super().seth(request, base)
        return replace(seth, mpr=1) if seth.mpr and self.window.out_of_order else seth


@variant("port-kept-by-qp")
class PortKeptByQp(Feedback):
    """A QP keeps replying to the UDP port that it was connected under."""

    def __init__(self, qp: QueuePair, window: Window, framer: Framer) -> None:
        super().__init__(qp, window, framer)
        self.udp_port = qp.config.udp_port

    def envelope(self, trigger: Received[Packet]) -> tuple[int, Envelope]:
        port, envelope = super().envelope(trigger)
        envelope.udp.dport = self.udp_port
        return port, envelope


@variant("msb-first-bitmap")
class MsbFirstBitmap(Window):
    """Reading R5, the other way."""

    def bitmap(self, base: int) -> int:
        return psn.mirrored(super().bitmap(base))


@also("msb-first-bitmap")
class ReadsMsbFirstBitmap(Reader):
    def bitmap(self, sack: Sack) -> int:
        return psn.mirrored(sack.seth.sack_bitmap)


@variant("spare-stash")
class SpareStash(Stash):
    """Reading R31: there is always room for one more immediate value."""

    def has_room(self) -> bool:
        return True


@variant("foreign-opcodes-naked")
class ForeignOpcodesNaked(Validator):
    """Reading R16: another transport's opcode draws a NAK."""

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        return super().headers_ok(replace(packet, bth=replace(packet.bth, opcode=MRC_OPCODE_SPACE[0])), p_key)


@variant("whole-message-bounds")
class WholeMessageBounds(Validator):
    """Reading R12: a First packet is refused if its message would end outside the region."""

    def may_write(self, write: Write) -> bool:
        region = self.memory.region(write.reth.r_key)
        if (
            write.bth.opcode == Opcode.WRITE_FIRST
            and region
            and not region.holds(write.reth.va, write.reth.dmalen)
        ):
            return False
        return super().may_write(write)


@variant("nack-beyond-window")
class NackBeyondWindow(Responder):
    """Reading R2: a packet beyond the window draws PSN_OOR_WINDOW."""

    def on_outside(self, write: Received[Write], now: int) -> None:
        self.refuse(write, NackReason.PSN_OOR_WINDOW, now)


@variant("nak-with-cack")
class NakWithCack(Responder):
    """Reading R14: a NAK carries cack_psn."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        super().fail(trigger, syndrome, self.window.cack_psn)


@also("nak-with-cack")
class ReadsNakWithCack(Reader):
    def failing_packet(self, named: int) -> int:
        return named + 1


@variant("nak-with-epsn")
class NakWithEpsn(Responder):
    """Reading R14: a NAK carries ePSN, as in RC."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        expected = psn.add(self.window.cack_psn, 1)
        super().fail(trigger, syndrome, expected if psn.diff(expected, failing_psn) < 0 else failing_psn)


@variant("general-error-with-nak")
class GeneralErrorWithNak(Responder):
    """A general-error NACK goes before each transport NAK (§7.5.3)."""

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        self.refuse(trigger, NackReason.UNEXP_EVENT, trigger.time + self.qp.config.service_time_ns)
        super().fail(trigger, syndrome, failing_psn)


@variant("cold-start")
class ColdStart(Responder):
    """For 100 µs from a QP's first write, while its context is fetched, writes draw NO_RESOURCE."""

    warm_at: int | None = None

    def on_new(self, write: Received[Write], now: int) -> None:
        self.warm_at = self.warm_at or now + 100_000
        if now < self.warm_at and not self.refusal:
            self.refuse(write, NackReason.NO_RESOURCE, now)
        else:
            super().on_new(write, now)


@variant("nak-after-holes-fill")
class NakAfterHolesFill(Responder):
    """Reading R14: a NAK waits until every packet before the failing one has arrived."""

    postponed: tuple[Received[Packet], Syndrome, int] | None = None

    def fail(self, trigger: Received[Packet], syndrome: Syndrome, failing_psn: int) -> None:
        if self.postponed is None or psn.diff(failing_psn, self.postponed[2]) < 0:
            self.postponed = trigger, syndrome, failing_psn

    def send_due(self, now: int) -> None:
        if self.postponed and self.window.distance(self.postponed[2]) <= 0 and self.qp.state is QpState.READY:
            super().fail(*self.postponed)
        super().send_due(now)


@variant("probes-counted")
class ProbesCounted(Responder):
    """Reading R22: probes count in rcvd_bytes."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        self.window.bytes_received += probe.packet.nominal_size
        super().on_probe(probe, now)


@variant("nacks-every-trim")
class NacksEveryTrim(Responder):
    """Readings R15 and R34: trimmed duplicates and probes are NACKed too, and every trim as TRIMMED."""

    def on_trimmed(self, trimmed: Received[Packet], now: int) -> None:
        is_probe = trimmed.packet.bth.opcode == Opcode.PROBE
        inside = is_probe or self.window.standing(trimmed.packet.bth.psn) is not Standing.OUTSIDE
        if inside and Capability.TRIM_NACK in self.qp.config.capabilities:
            self.refuse(trimmed, NackReason.TRIMMED, now)


@variant("short-of-buffers")
class ShortOfBuffers(Responder):
    """About one new packet in 23 is refused with NO_PKT_BUFFER, unless it is a retransmission."""

    def on_new(self, write: Received[Write], now: int) -> None:
        if not self.refusal and not write.packet.bth.rtx and write.packet.envelope.udp.sport % 23 == 0:
            self.refuse(write, NackReason.NO_PKT_BUFFER, now)
        else:
            super().on_new(write, now)


@variant("replies-on-any-plane")
class RepliesOnAnyPlane(Framer):
    """Replies are sprayed over all the ports that work."""

    def reply_port(self, request: Received[Packet]) -> int:
        ports = self.config.usable_ports
        return ports[request.packet.envelope.udp.sport % len(ports)]


@on_the_way_out("probe-answer-has-cack", None, Sack)
def probe_answer_has_cack(sack: Sack) -> None:
    """Reading R9: a probe's answer has cack_psn in its BTH."""
    sack.bth.psn = sack.seth.cack_psn


@on_the_way_out("rc-style-acks", None, Ack)
def rc_style_acks(ack: Ack) -> None:
    """Transport ACKs have BTH.m set, as RoCE NICs send them."""
    ack.bth.m = 1


@on_the_way_out("short-eeth", None, EndpointResponse)
def short_eeth(response: EndpointResponse) -> None:
    """Reading R24: the EETH is 32 bytes long."""
    response.missing_bytes = 4
