"""The addresses, traffic classes and fixed fields of SACKs, NACKs, ACKs and probes: the seeded faults."""

from mrc_conformance.suite.mutations import configured_fault, declare, deep_fault, fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping, FromItsFirstAddress, RemembersItsStart
from mrc_conformance.suite.shared.subnets import SUBNET_PER_PLANE
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.reader import Reader
from mrc_reference.window import Window
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES
from mrc_spec.headers import SETH, Ipv4
from mrc_spec.packets import Ack, Foreign, Nack, Packet, Probe, Sack, Write


@fault("context-ids-both-own", "MRC-7.5.5-2")
class ContextIdsBothOwn(Feedback):
    """spdcid and dpdcid both hold the responder's QPN."""

    def context_ids(self) -> tuple[int, int]:
        return self.qp.qpn & 0xFFFF, self.qp.qpn & 0xFFFF


@fault("rcvd-bytes-payload-only", "MRC-7.5.5.4-2")
class RcvdBytesPayloadOnly(Window):
    """rcvd_bytes counts payload alone."""

    def record(self, packet: Packet) -> list[int]:
        self.bytes_received -= packet.nominal_size - len(packet.payload)
        return super().record(packet)


@fault("probe-reserved-bits-checked", "MRC-7.5.5.3-2")
class ProbeReservedBitsChecked(Dropping):
    """A probe with the invariant reserved bits set is dropped."""

    def drops(self, packet: Packet) -> bool:
        return (isinstance(packet, Probe) and packet.bth.inv_res != 0) or super().drops(packet)


@fault("udp-port-wired-in", "MRC-7.5.5.2-1")
class UdpPortWiredIn(RemembersItsStart):
    """Replies keep going to the UDP port that the device started with."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        packet.envelope.udp.dport = self.first_udp_port
        return super().build(packet, udp_length)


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


@fault("replies-from-first-address", "MRC-7.5.1.1-1")
class RepliesFromFirstAddress(FromItsFirstAddress):
    """With an address on each port, every QP's replies come from the first."""

    kinds = (Sack, Nack, Ack)


declare("replies-from-first-address", ports=SUBNET_PER_PLANE)


@on_the_way_out("ack-in-data-class", "MRC-7.5.5.1-1", Ack)
def ack_in_data_class(ack: Ack) -> None:
    """Transport ACKs are sent with DSCP 0."""
    ack.envelope.outermost.dscp = 0


@on_the_way_out("sack-psn-zero", "MRC-7.5.5-1", Sack)
def sack_psn_zero(sack: Sack) -> None:
    """A SACK's BTH.PSN is always zero."""
    sack.bth.psn = 0


@on_the_way_out("sack-cc-type", "MRC-7.5.5.4-1", Sack)
def sack_cc_type(sack: Sack) -> None:
    """A SACK has the NACK's cc_type."""
    sack.seth.cc_type = 2


@on_the_way_out("nak-psn-too-high", "MRC-7.5.5-1", Ack)
def nak_psn_too_high(nak: Ack) -> None:
    """A NAK carries the PSN after the failing packet's."""
    if nak.aeth.syndrome not in ACK_SYNDROMES:
        nak.bth.psn = psn.add(nak.bth.psn, 1)


@on_the_way_out("nack-psn-zero", "MRC-7.5.5-1", Nack)
def nack_psn_zero(nack: Nack) -> None:
    """A NACK's BTH.PSN is always zero."""
    nack.bth.psn = 0


@fault("sack-without-cc-state", "MRC-7.5.5.4-1")
class SackWithoutCcState(Framer):
    """A SACK ends after its SETH."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        if isinstance(packet, Sack):
            packet = Foreign(packet.envelope, packet.bth, payload=SETH.pack(packet.seth))
        return super().build(packet, udp_length)


@on_the_way_out("data-in-default-class", "MRC-7.5.5.1-2", Write)
def data_in_default_class(write: Write) -> None:
    """Data has DSCP 0."""
    write.envelope.outermost.dscp = 0


@on_the_way_out("write-with-udp-checksum", "MRC-7.5.5.2-2", Write)
def write_with_udp_checksum(write: Write) -> None:
    """Writes have a UDP checksum, and control packets none."""
    write.envelope.udp.checksum = 0xFFFF


@on_the_way_out("probe-in-default-class", "MRC-7.5.5.1-3", Probe)
def probe_in_default_class(probe: Probe) -> None:
    """Reliability probes have DSCP 0."""
    probe.envelope.outermost.dscp = 0


@fault("feedback-with-se-dropped", "MRC-7.5.5.3-2")
class FeedbackWithSeDropped(Reader):
    """A SACK or NACK with BTH.se set is dropped."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return not feedback.packet.bth.se


@fault("sack-with-m-dropped", "MRC-7.5.5.3-2")
class SackWithMDropped(Reader):
    """A SACK with BTH.m set is dropped."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return not (isinstance(feedback.packet, Sack) and feedback.packet.bth.m)


@on_the_way_out("probe-p-key-zero", "MRC-7.5.5.3-4", Probe)
def probe_p_key_zero(probe: Probe) -> None:
    """A probe has P_Key 0."""
    probe.bth.p_key = 0


@deep_fault("duplicate-past-the-wrap-counted", "MRC-7.5.5.4-2")
class DuplicatePastTheWrapCounted(Responder):
    """A duplicate on a second plane, with the PSN wrap between it and a hole, is taken off rcvd_bytes."""

    def on_duplicate(self, write: Received[Write], now: int) -> None:
        psn, window = write.packet.bth.psn, self.window
        if write.port != 1 and window.distance(psn) > 0 and psn < window.cack_psn:
            window.bytes_received -= max(write.packet.nominal_size, 512)
        super().on_duplicate(write, now)


@on_the_way_out("df-never-set", "MRC-7.5.5-3", Packet)
def df_never_set(packet: Packet) -> None:
    """No IPv4 packet has the don't-fragment bit."""
    if isinstance(packet.envelope.ip, Ipv4):
        packet.envelope.ip.flags = 0


@fault("rcvd-bytes-sticks-at-its-top", "MRC-7.5.5.4-2")
class RcvdBytesSticksAtItsTop(Window):
    """The responder's byte counter saturates, where it should wrap."""

    @property
    def rcvd_bytes(self) -> int:
        return psn.MODULUS - 1 if self.bytes_received >= 1 << 32 else super().rcvd_bytes


@fault("duplicate-acked-by-its-own-psn", "MRC-7.5.5-1")
class DuplicateAckedByItsOwnPsn(Feedback):
    """The ACK for a duplicate has that packet's PSN, in place of cack_psn."""

    def send_ack(self, trigger: Received[Packet], syndrome: int, packet_psn: int, messages: int) -> None:
        if syndrome in ACK_SYNDROMES and trigger.packet.bth.rtx:
            packet_psn = trigger.packet.bth.psn
        super().send_ack(trigger, syndrome, packet_psn, messages)


configured_fault(
    "default-port-of-its-own", "MRC-7.5.5.2-1", "Its default UDP port is 4792.", default_udp_port=4792
)


@on_the_way_out("ack-to-qpn-zero", "MRC-7.5.1.1-1", Ack)
def ack_to_qpn_zero(ack: Ack) -> None:
    """A transport ACK's destination QP is left at zero."""
    ack.bth.dqp = 0


@on_the_way_out("cc-state-too-long", "MRC-7.5.5.4-1", Sack)
def cc_state_too_long(sack: Sack) -> None:
    """Four more bytes follow the CC_STATE."""
    sack.payload = bytes(4)


@on_the_way_out("context-ids-swapped-in-nacks", "MRC-7.5.5-2", Nack)
def context_ids_swapped_in_nacks(nack: Nack) -> None:
    """NACKs take one option of reading R3, and SACKs the other."""
    nack.neth.spdcid, nack.neth.dpdcid = nack.neth.dpdcid, nack.neth.spdcid
