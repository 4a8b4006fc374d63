"""Faults in how frames are read, built and addressed."""

import zlib

from mrc_conformance.suite.changes.registry import fault, on_the_way_out
from mrc_reference.config import Config
from mrc_reference.endpoint_ops import EndpointOps
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Pipeline, Received
from mrc_spec import psn
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import ACK_SYNDROMES, EndpointOp, Opcode, Syndrome
from mrc_spec.decode import ip_offsets
from mrc_spec.headers import CODECS, SETH, UDP, Ipv4
from mrc_spec.packets import (
    Ack,
    EndpointRequest,
    EndpointResponse,
    Foreign,
    Nack,
    Packet,
    Probe,
    Sack,
    Trimmed,
    Write,
)


@fault("icrc-big-endian", "MRC-6.2.2.1-1")
class IcrcBigEndian(Framer):
    """The iCRC is sent most significant byte first."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        frame = super().build(packet, udp_length)
        return frame[:-ICRC_SIZE] + frame[-ICRC_SIZE:][::-1]


@fault("icrc-from-bth", "MRC-6.2.2.1-1")
class IcrcFromBth(Framer):
    """The iCRC leaves out the IP and UDP headers."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        frame = super().build(packet, udp_length)
        bth_start = ip_offsets(frame)[2] + CODECS[type(packet.envelope.ip)].size + UDP.size
        return frame[:-ICRC_SIZE] + zlib.crc32(frame[bth_start:-ICRC_SIZE]).to_bytes(ICRC_SIZE, "little")


@fault("nack-cut-short", "MRC-6.2.2-1")
class NackCutShort(Framer):
    """A NACK's frame ends in the middle of its NETH."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        frame = super().build(packet, udp_length)
        return frame[:-12] if isinstance(packet, Nack) else frame


class Dropping(Framer):
    def drops(self, packet: Packet) -> bool:
        return False

    def parse(self, port: int, frame: bytes) -> Packet | None:
        packet = super().parse(port, frame)
        return None if packet is None or self.drops(packet) else packet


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


@fault("write-needs-tseth", "MRC-6.3.1-3")
class WriteNeedsTseth(Dropping):
    """A write without a TSETH is dropped."""

    def drops(self, packet: Packet) -> bool:
        return (isinstance(packet, Write) and not packet.tseth) or super().drops(packet)


@fault("srh-dropped", "MRC-9.3.5.1-1")
class SrhDropped(Dropping):
    """A packet that still has its SRH is dropped."""

    def drops(self, packet: Packet) -> bool:
        return packet.envelope.srh is not None or super().drops(packet)


@fault("probe-reserved-bits-checked", "MRC-7.5.5.3-2")
class ProbeReservedBitsChecked(Dropping):
    """A probe with the invariant reserved bits set is dropped."""

    def drops(self, packet: Packet) -> bool:
        return (isinstance(packet, Probe) and packet.bth.inv_res != 0) or super().drops(packet)


@fault("probes-ignored", "MRC-7.4.6-1")
class ProbesIgnored(Dropping):
    """Reliability probes are dropped."""

    def drops(self, packet: Packet) -> bool:
        return isinstance(packet, Probe) or super().drops(packet)


@fault("ev-probe-control-class-only", "MRC-7.4.7-1")
class EvProbeControlClassOnly(Dropping):
    """An EV probe is answered only in the control class."""

    def drops(self, packet: Packet) -> bool:
        other_class = packet.envelope.outermost.dscp != self.config.dscps.control
        return (isinstance(packet, EndpointRequest) and other_class) or super().drops(packet)


@fault("stray-endpoint-response-wedges", "MRC-7.3-3")
class StrayEndpointResponseWedges(Dropping):
    """The write after an endpoint response that nothing asked for is lost."""

    wedged = False

    def drops(self, packet: Packet) -> bool:
        lost = self.wedged and isinstance(packet, Write)
        self.wedged = isinstance(packet, EndpointResponse) or (self.wedged and not lost)
        return lost or super().drops(packet)


class RemembersItsStart(Dropping):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.first_udp_port, self.first_dscps = config.udp_port, config.dscps


@fault("udp-port-wired-in", "MRC-7.5.5.2-1")
class UdpPortWiredIn(RemembersItsStart):
    """Replies keep going to the UDP port that the device started with."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        packet.envelope.udp.dport = self.first_udp_port
        return super().build(packet, udp_length)


@fault("trimmed-dscp-wired-in", "MRC-7.5.3-4")
class TrimmedDscpWiredIn(RemembersItsStart):
    """A newly configured trimmed DSCP has no effect."""

    def drops(self, packet: Packet) -> bool:
        wired = (self.first_dscps.trimmed, self.first_dscps.trimmed_lasthop)
        return (isinstance(packet, Trimmed) and packet.envelope.outermost.dscp not in wired) or super().drops(
            packet
        )


@fault("replies-on-disabled-port", "MRC-7.5.2.1-3")
class RepliesOnDisabledPort(Framer):
    """Replies leave by a port that was disabled."""

    def reply_port(self, request: Received[Packet]) -> int:
        return min(self.config.disabled_ports, default=request.port)


@fault("port-status-ignored", "MRC-7.4.8-2")
class PortStatusIgnored(EndpointOps):
    """A port status update gets no answer."""

    def supports(self, op: int) -> bool:
        return op != EndpointOp.PORT_STATUS and super().supports(op)


@fault("endpoint-service-time-left-out", "MRC-7.3-4")
class EndpointServiceTimeLeftOut(EndpointOps):
    """An endpoint response's timestamp ignores the service time."""

    def on_request(self, request: Received[EndpointRequest], now: int) -> None:
        super().on_request(request, request.time)


@fault("probes-on-slow-path", "MRC-7.4.6-6")
class ProbesOnSlowPath(Pipeline):
    """Probes are answered by firmware, 300 µs late."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + 300_000 * isinstance(received.packet, Probe)


@fault("trims-on-slow-path", "MRC-7.5.3-7")
class TrimsOnSlowPath(Pipeline):
    """Trimmed packets are NACKed by firmware, 300 µs late."""

    def delay(self, received: Received[Packet]) -> int:
        return super().delay(received) + 300_000 * isinstance(received.packet, Trimmed)


@on_the_way_out("udp-checksum-set", "MRC-7.5.5.2-2", Packet)
def udp_checksum_set(packet: Packet) -> None:
    """Over IPv6 the UDP checksum is not zero."""
    packet.envelope.udp.checksum = 0 if isinstance(packet.envelope.ip, Ipv4) else 0xFFFF


@on_the_way_out("sack-migration-bit", "MRC-7.5.5.3-1", Sack)
def sack_migration_bit(sack: Sack) -> None:
    """A SACK has BTH.m set, as RC's packets do."""
    sack.bth.m = 1


@on_the_way_out("sack-ts-bit", "MRC-7.5.5.3-3", Sack)
def sack_ts_bit(sack: Sack) -> None:
    """A SACK has BTH.ts set."""
    sack.bth.ts = 1


@on_the_way_out("sack-p-key-zero", "MRC-7.5.5.3-4", Sack)
def sack_p_key_zero(sack: Sack) -> None:
    """A SACK's P_Key is zero."""
    sack.bth.p_key = 0


@on_the_way_out("dqp-16-bits", "MRC-7.5.1.1-1", Sack)
def dqp_16_bits(sack: Sack) -> None:
    """A SACK is addressed with only the 16 bits of the context id."""
    sack.bth.dqp &= 0xFFFF


@on_the_way_out("ack-in-data-class", "MRC-7.5.5.1-1", Ack)
def ack_in_data_class(ack: Ack) -> None:
    """Transport ACKs are sent with DSCP 0."""
    ack.envelope.outermost.dscp = 0


@on_the_way_out("ack-credit-zero", "MRC-6.4-1", Ack)
def ack_credit_zero(ack: Ack) -> None:
    """An ACK's credit field is 0."""
    if ack.aeth.syndrome in ACK_SYNDROMES:
        ack.aeth.syndrome = 0


@on_the_way_out("sack-psn-zero", "MRC-7.5.5-1", Sack)
def sack_psn_zero(sack: Sack) -> None:
    """A SACK's BTH.PSN is always zero."""
    sack.bth.psn = 0


@on_the_way_out("sack-cc-type", "MRC-7.5.5.4-1", Sack)
def sack_cc_type(sack: Sack) -> None:
    """A SACK has the NACK's cc_type."""
    sack.seth.cc_type = 2


@on_the_way_out("nack-cc-type", "MRC-7.5.5.6-2", Nack)
def nack_cc_type(nack: Nack) -> None:
    """A NACK has the SACK's cc_type."""
    nack.neth.cc_type = 0


@on_the_way_out("sack-rtx-not-echoed", "MRC-7.5.2.3-1", Sack)
def sack_rtx_not_echoed(sack: Sack) -> None:
    """A SACK never has rtx set."""
    sack.bth.rtx = 0


@on_the_way_out("nack-rtx-not-echoed", "MRC-7.5.3-6", Nack)
def nack_rtx_not_echoed(nack: Nack) -> None:
    """A NACK never has rtx set."""
    nack.bth.rtx = 0


@on_the_way_out("ecn-not-echoed", "MRC-7.5.2.3-2", Sack)
def ecn_not_echoed(sack: Sack) -> None:
    """A SACK's m is always NONE."""
    sack.seth.m = 0


@on_the_way_out("nack-timestamp-zero", "MRC-7.5.5.6-3", Nack)
def nack_timestamp_zero(nack: Nack) -> None:
    """A NACK never returns the timestamp."""
    nack.neth.tx_timestamp = 0


@on_the_way_out("sack-timestamp-zero", "MRC-7.4.4-10", Sack)
def sack_timestamp_zero(sack: Sack) -> None:
    """A SACK never returns the timestamp."""
    sack.cc_state.tx_timestamp = 0


@on_the_way_out("dynamic-mpr-zero", "MRC-7.5.4-3", Sack)
def dynamic_mpr_zero(sack: Sack) -> None:
    """A probe's answer leaves mpr at zero."""
    if sack.seth.pr:
        sack.seth.mpr = 0


@on_the_way_out("static-mpr-in-packets", "MRC-7.5.4-1", Sack)
def static_mpr_in_packets(sack: Sack) -> None:
    """With dynamic MPR off, mpr is 128."""
    sack.seth.mpr = sack.seth.mpr or 128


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


@on_the_way_out("ack-psn-offset-unsigned", "MRC-7.5.2.2-4", Sack)
def ack_psn_offset_unsigned(sack: Sack) -> None:
    """A negative ack_psn_offset is sent as zero."""
    if not sack.seth.pr:
        sack.seth.ack_psn_offset = max(sack.seth.ack_psn_offset, 0)


@on_the_way_out("endpoint-response-qpn", "MRC-7.3-1", EndpointResponse)
def endpoint_response_qpn(response: EndpointResponse) -> None:
    """An endpoint response goes to QPN 1."""
    response.bth.dqp = 1


@on_the_way_out("endpoint-op-not-echoed", "MRC-7.3-2", EndpointResponse)
def endpoint_op_not_echoed(response: EndpointResponse) -> None:
    """An endpoint response's op is always EV probe."""
    response.eeth.op = EndpointOp.EV_PROBE


@on_the_way_out("endpoint-timestamp-zero", "MRC-7.5.6.2-1", EndpointResponse)
def endpoint_timestamp_zero(response: EndpointResponse) -> None:
    """An endpoint response never returns the timestamp."""
    response.eeth.tx_timestamp = 0


@on_the_way_out("ev-probe-answer-class", "MRC-7.4.7-2", EndpointResponse)
def ev_probe_answer_class(response: EndpointResponse) -> None:
    """An EV probe's answer is sent with DSCP 0."""
    if response.eeth.op == EndpointOp.EV_PROBE:
        response.envelope.ip.dscp = 0


@on_the_way_out("port-status-answer-class", "MRC-7.4.8-3", EndpointResponse)
def port_status_answer_class(response: EndpointResponse) -> None:
    """A port status update's answer is sent with DSCP 0."""
    if response.eeth.op == EndpointOp.PORT_STATUS:
        response.envelope.ip.dscp = 0


@on_the_way_out("ack-with-rc-opcode", "MRC-6.3-3", Ack)
def ack_with_rc_opcode(ack: Ack) -> None:
    """Transport ACKs have RC's opcode, 0x11."""
    ack.bth.opcode = Opcode.ACK & 0x1F


@on_the_way_out("access-nak-as-invalid-request", "MRC-6.3.5-2", Ack)
def access_nak_as_invalid_request(nak: Ack) -> None:
    """A remote access error is NAKed as an invalid request."""
    if nak.aeth.syndrome == Syndrome.REMOTE_ACCESS_ERROR:
        nak.aeth.syndrome = Syndrome.INVALID_REQUEST


@on_the_way_out("nak-psn-too-high", "MRC-7.5.5-1", Ack)
def nak_psn_too_high(nak: Ack) -> None:
    """A NAK carries the PSN after the failing packet's."""
    if nak.aeth.syndrome not in ACK_SYNDROMES:
        nak.bth.psn = psn.add(nak.bth.psn, 1)


@on_the_way_out("nack-psn-zero", "MRC-7.5.5-1", Nack)
def nack_psn_zero(nack: Nack) -> None:
    """A NACK's BTH.PSN is always zero."""
    nack.bth.psn = 0


@on_the_way_out("ev-probe-answer-misaddressed", "MRC-7.4.7-1", EndpointResponse)
def ev_probe_answer_misaddressed(response: EndpointResponse) -> None:
    """An EV probe's answer keeps the probe's destination address."""
    if response.eeth.op == EndpointOp.EV_PROBE:
        response.envelope.ip.dst = response.envelope.ip.src


@fault("sack-without-cc-state", "MRC-7.5.5.4-1")
class SackWithoutCcState(Framer):
    """A SACK ends after its SETH."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        if isinstance(packet, Sack):
            packet = Foreign(packet.envelope, packet.bth, payload=SETH.pack(packet.seth))
        return super().build(packet, udp_length)
