"""Reliability probes: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping
from mrc_reference.feedback import Feedback
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Pipeline, Received
from mrc_reference.policy.probing import Prober
from mrc_reference.responder import Responder
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight
from mrc_reference.window import Standing
from mrc_spec import psn
from mrc_spec.constants import Opcode
from mrc_spec.headers import Bth, Seth, Tseth
from mrc_spec.packets import Packet, Probe, Sack, Write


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


@fault("probes-ignored", "MRC-7.4.6-1")
class ProbesIgnored(Dropping):
    """Reliability probes are dropped."""

    def drops(self, packet: Packet) -> bool:
        return isinstance(packet, Probe) or super().drops(packet)


@fault("probes-on-slow-path", "MRC-7.4.6-6")
class ProbesOnSlowPath(Pipeline):
    """Probes are answered by firmware, 300 µs late."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + 300_000 * isinstance(received.packet, Probe)


@on_the_way_out("probe-id-15-bits", "MRC-7.4.6-2", Sack)
def probe_id_15_bits(sack: Sack) -> None:
    """A probe id loses its top bit."""
    if sack.seth.pr:
        sack.seth.ack_psn_offset &= 0x7FFF


@on_the_way_out("probe-answer-no-bitmap", "MRC-7.4.6-7", Sack)
def probe_answer_no_bitmap(sack: Sack) -> None:
    """A probe's answer has an empty bitmap."""
    if sack.seth.pr:
        sack.seth.sack_bitmap = 0


@on_the_way_out("pr-on-retransmission", "MRC-7.5.5.5-1", Sack)
def pr_on_retransmission(sack: Sack) -> None:
    """pr is set along with rtx."""
    sack.seth.pr |= sack.bth.rtx


@fault("probe-takes-psn", "MRC-6.5.1-1")
class ProbeTakesPsn(Responder):
    """A probe whose BTH.PSN is ePSN uses it up."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        if self.window.distance(probe.packet.bth.psn) == 0:
            self.window.record(probe.packet)
        super().on_probe(probe, now)


@fault("probe-psn-checked", "MRC-7.4.6-3")
class ProbePsnChecked(Responder):
    """A probe whose non-zero BTH.PSN lies outside the window is dropped."""

    def on_probe(self, probe: Received[Packet], now: int) -> None:
        probe_psn = probe.packet.bth.psn
        if not probe_psn or self.window.standing(probe_psn) is not Standing.OUTSIDE:
            super().on_probe(probe, now)


@fault("probe-answer-acknowledges", "MRC-7.4.6-4")
class ProbeAnswerAcknowledges(Requestor):
    """The id in a probe's answer is read as the offset of a packet that arrived."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        if sack.seth.pr:
            self.on_delivered(self.board.mark_sacked([self.board.cack + sack.seth.ack_psn_offset]))


@fault("one-probe-id", "MRC-7.4.6-5")
class OneProbeId(Prober):
    """Every probe has the same id."""

    def next_id(self) -> int:
        return 1


@on_the_way_out("probe-ids-swapped", "MRC-7.5.5.7-1", Probe)
def probe_ids_swapped(probe: Probe) -> None:
    """A probe has the peer's context id in spdcid."""
    probe.peth.spdcid, probe.peth.dpdcid = probe.peth.dpdcid, probe.peth.spdcid


@fault("probe-takes-a-psn", "MRC-6.5.1-1")
class ProbeTakesAPsn(Builder):
    """Data that follows a probe skips a PSN."""

    probed = False

    def probe(self, probe_id: int, path: Path, stamp: Tseth | None) -> Probe:
        self.probed = True
        return super().probe(probe_id, path, stamp)

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        write = super().write(flight, path, stamp, ack_request=ack_request)
        write.bth.psn = psn.add(write.bth.psn, self.probed)
        return write


@on_the_way_out("probe-ftype-zero", "MRC-7.5.5.7-1", Probe)
def probe_ftype_zero(probe: Probe) -> None:
    """A probe with a timestamp has ftype 0."""
    probe.peth.ftype = 0


@on_the_way_out("probe-answer-has-next-psn", "MRC-7.4.6-3", Sack, doubtful=True)
def probe_answer_has_next_psn(sack: Sack) -> None:
    """The answer to a probe has ePSN in its BTH."""
    if sack.seth.pr:
        sack.bth.psn = psn.add(sack.seth.cack_psn, 1)


@on_the_way_out("probe-to-the-context-id", "MRC-7.5.5.7-1", Probe)
def probe_to_the_context_id(probe: Probe) -> None:
    """A probe is addressed with only the low 16 bits of the peer's QPN."""
    probe.bth.dqp &= 0xFFFF
