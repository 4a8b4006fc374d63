"""Seeded faults in what a requestor sends, and in how its work requests end."""

from dataclasses import replace

from mrc_conformance.suite.changes.registry import fault, on_the_way_out
from mrc_reference.endpoint import Endpoint
from mrc_reference.framing import Framer
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.round_trip import RoundTrip, ticks
from mrc_reference.sending.scoreboard import Flight
from mrc_reference.sending.send_queue import Message, SendQueue
from mrc_spec import psn
from mrc_spec.constants import ACK_SYNDROMES, FINAL_OPCODES, Opcode
from mrc_spec.device import QpAttributes, QpState, Queue, Status, WriteRequest
from mrc_spec.encode import encode
from mrc_spec.headers import Meth, Tseth
from mrc_spec.packets import Ack, Packet, Probe, Sack, Write


@on_the_way_out("middle-sent-as-first", "MRC-6.2.2-2", Write)
def middle_sent_as_first(write: Write) -> None:
    """A message's Middle packets have the opcode of a First."""
    if write.bth.opcode == Opcode.WRITE_MIDDLE:
        write.bth.opcode = Opcode.WRITE_FIRST


@on_the_way_out("ts-bit-not-set", "MRC-6.2.2.1-2", Write)
def ts_bit_not_set(write: Write) -> None:
    """A TSETH follows the METH, and BTH.ts is 0."""
    write.bth.ts = 0


@on_the_way_out("rtx-and-ts-one-bit-high", "MRC-6.2.2.1-2", Write)
def rtx_and_ts_one_bit_high(write: Write) -> None:
    """rtx goes in the reserved bit before it, and ts in the place of rtx."""
    bth = write.bth
    bth.reserved, bth.rtx, bth.ts = bth.rtx, bth.ts, 0


@on_the_way_out("rtx-on-last-packet", "MRC-6.2.2.1-3", Write)
def rtx_on_last_packet(write: Write) -> None:
    """The ack-request bit leaks into rtx."""
    write.bth.rtx |= write.bth.a


@on_the_way_out("psn-one-ahead", "MRC-6.2.2.1-4", Write)
def psn_one_ahead(write: Write) -> None:
    """The first PSN is one after the agreed one."""
    write.bth.psn = psn.add(write.bth.psn, 1)


@on_the_way_out("qpn-cut-to-16-bits", "MRC-6.2.2.1-4", Write)
def qpn_cut_to_16_bits(write: Write) -> None:
    """Requests go to the peer's context id in place of its QPN."""
    write.bth.dqp &= 0xFFFF


@on_the_way_out("headers-counted-in-pmtu", "MRC-6.2.2.2-1", Write)
def headers_counted_in_pmtu(write: Write) -> None:
    """A full packet holds 24 bytes less than the PMTU."""
    if write.bth.opcode not in FINAL_OPCODES:
        write.payload = write.payload[:-24]


@on_the_way_out("r-key-in-first-packet-only", "MRC-6.2.2.2-3", Write)
def r_key_in_first_packet_only(write: Write) -> None:
    """Middle and Last packets have an R_Key of zero."""
    if write.bth.opcode in (Opcode.WRITE_MIDDLE, Opcode.WRITE_LAST):
        write.reth.r_key = 0


@on_the_way_out("dmalen-per-packet", "MRC-6.2.2.2-4", Write)
def dmalen_per_packet(write: Write) -> None:
    """dmalen is the packet's own payload length."""
    write.reth.dmalen = len(write.payload)


@on_the_way_out("tseth-ftype-zero", "MRC-6.2.2.3-1", Write)
def tseth_ftype_zero(write: Write) -> None:
    """A TSETH with a timestamp has ftype 0."""
    if write.tseth:
        write.tseth.ftype = 0


@on_the_way_out("msn-per-packet", "MRC-6.2.2.4-1", Write)
def msn_per_packet(write: Write) -> None:
    """MSN is the PSN's low 16 bits."""
    write.meth = replace(write.meth, msn=write.bth.psn & 0xFFFF)


@on_the_way_out("rqmsn-is-msn", "MRC-6.2.2.4-2", Write)
def rqmsn_is_msn(write: Write) -> None:
    """RQMSN steps for every message."""
    write.meth = replace(write.meth, rqmsn=write.meth.msn)


@on_the_way_out("no-rtx-bit", "MRC-7.4.4-1", Write)
def no_rtx_bit(write: Write) -> None:
    """Retransmissions do not have rtx set."""
    write.bth.rtx = 0


@on_the_way_out("retransmission-loses-immediate", "MRC-7.4.4-12", Write)
def retransmission_loses_immediate(write: Write) -> None:
    """A retransmission's immediate value is zero."""
    if write.bth.rtx and write.immdt:
        write.immdt.value = 0


@on_the_way_out("no-ack-request-at-the-end", "MRC-7.5.2-5", Write)
def no_ack_request_at_the_end(write: Write) -> None:
    """Only retransmissions ask for an acknowledgement."""
    write.bth.a = write.bth.rtx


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


@on_the_way_out("probe-ids-swapped", "MRC-7.5.5.7-1", Probe)
def probe_ids_swapped(probe: Probe) -> None:
    """A probe has the peer's context id in spdcid."""
    probe.peth.spdcid, probe.peth.dpdcid = probe.peth.dpdcid, probe.peth.spdcid


@fault("write-without-pad", "MRC-6.2.2.2-6")
class WriteWithoutPad(Framer):
    """A payload is not padded to four bytes."""

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        return encode(packet, padding=b"") if isinstance(packet, Write) else super().build(packet, udp_length)


@fault("address-not-advanced", "MRC-6.2.2.2-2")
class AddressNotAdvanced(Builder):
    """Every packet of a message has its first packet's address."""

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        write = super().write(flight, path, stamp, ack_request=ack_request)
        write.reth.va = flight.message.request.remote_address
        return write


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


@fault("coarse-timestamps", "MRC-6.2.2.3-2")
class CoarseTimestamps(RoundTrip):
    """Timestamps come from a clock that ticks every 1,024 ns."""

    def stamp(self, now: int) -> Tseth | None:
        return super().stamp(now & ~1023)


@fault("timestamps-in-256-ns", "MRC-7.5.5.8-2")
class TimestampsIn256Ns(RoundTrip):
    """With service time on, timestamps count 256 ns and still have tsr 0."""

    def stamp(self, now: int) -> Tseth | None:
        return Tseth(ticks(now // 2)) if self.timestamps and self.qp.service_time else super().stamp(now)


@fault("msn-sticks-at-the-wrap", "MRC-6.2.2.4-1")
class MsnSticksAtTheWrap(SendQueue):
    """MSN stays at 0xFFFF."""

    def next_meth(self, request: WriteRequest) -> Meth:
        meth = super().next_meth(request)
        self.msn = self.msn or 0xFFFF
        return meth


@fault("rqmsn-skips-zero", "MRC-6.2.2.4-2")
class RqmsnSkipsZero(SendQueue):
    """RQMSN wraps from 0xFFFF to 1."""

    def next_meth(self, request: WriteRequest) -> Meth:
        self.rqmsn = self.rqmsn or 1
        return super().next_meth(request)


@fault("newest-completes-first", "MRC-6.2.1-1")
class NewestCompletesFirst(SendQueue):
    """The work requests that one ACK covers complete in reverse."""

    def complete_through(self, number: int) -> None:
        completions = self.qp.notices.completions
        before = len(completions)
        super().complete_through(number)
        completions[before:] = completions[before:][::-1]


@fault("rest-not-flushed", "MRC-6.2.4-1")
class RestNotFlushed(SendQueue):
    """After an error, the later work requests never complete."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        if culprit:
            self.qp.complete(Queue.SEND, culprit.request.wr_id, status)
        self.incomplete.clear()
        self.unsent.clear()


@fault("protection-error-flushed", "MRC-6.2.4-4")
class ProtectionErrorFlushed(SendQueue):
    """A work request with a bad local buffer completes as flushed."""

    def flush(self, culprit: Message | None, status: Status) -> None:
        super().flush(None if status is Status.LOCAL_PROTECTION_ERROR else culprit, status)


@fault("read-accepted", "MRC-10.2.1-1")
class ReadAccepted(SendQueue):
    """A Read can be posted."""

    def supports(self, operation: str) -> bool:
        return operation in ("write", "read")


@fault("sack-completes", "MRC-7.2.1-1")
class SackCompletes(Requestor):
    """A SACK's cack_psn completes work requests."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        super().on_sack(sack, port, now)
        self.acked = max(self.acked, self.board.cack)
        self.queue.complete_through(self.acked)


@fault("nak-after-sack-ignored", "MRC-7.2.1-2")
class NakAfterSackIgnored(Requestor):
    """A NAK is dropped if its packet has been SACKed."""

    def on_nak(self, failing: int, status: Status) -> None:
        if failing > self.board.cack:
            super().on_nak(failing, status)


@fault("naks-all-alike", "MRC-6.2.4-1")
class NaksAllAlike(Requestor):
    """Every NAK gives the status of a remote operation error."""

    def on_nak(self, failing: int, status: Status) -> None:
        super().on_nak(failing, Status.REMOTE_OPERATION_ERROR)


@fault("future-ack-taken", "MRC-6.2.4-3")
class FutureAckTaken(Requestor):
    """An ACK for a PSN that was never sent acknowledges all that was."""

    def on_ack(self, ack: Ack) -> None:
        if ack.aeth.syndrome in ACK_SYNDROMES and self.number(ack.bth.psn) >= self.queue.sent:
            ack.bth.psn = psn.add(self.qp.attributes.send_psn, self.queue.sent - 1)
        super().on_ack(ack)


@fault("requestor-without-wrap", "MRC-7.5-1")
class RequestorWithoutWrap(Requestor):
    """The requestor reads the PSNs in its feedback as plain numbers."""

    def number(self, packet_psn: int) -> int:
        return packet_psn - self.qp.attributes.send_psn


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


@fault("encapsulated-feedback-dropped", "MRC-9.3.5.1-1")
class EncapsulatedFeedbackDropped(Reader):
    """The requestor drops feedback that has an SRH."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return feedback.packet.envelope.srh is None


@fault("decapsulated-feedback-dropped", "MRC-9.3.5.1-2")
class DecapsulatedFeedbackDropped(Reader):
    """An SRv6 requestor drops feedback that has lost its outer header."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return feedback.packet.envelope.outer is not None or not self.qp.srv6


@fault("old-nak-is-fatal", "MRC-6.2.4-3")
class OldNakIsFatal(Requestor):
    """A NAK for a packet that completed long ago ends the connection."""

    def on_ack(self, ack: Ack) -> None:
        if ack.aeth.syndrome not in ACK_SYNDROMES and self.number(ack.bth.psn) < self.acked:
            ack.bth.psn = psn.add(self.qp.attributes.send_psn, self.acked + 1)
        super().on_ack(ack)


@fault("doorbell-wakes-a-dead-qp", "MRC-6.2.4-1")
class DoorbellWakesADeadQp(Requestor):
    """A post to a QP in ERROR sends an old packet again before it is flushed."""

    def run_timers(self, now: int) -> None:
        for flight in list(self.board.flights.values())[:1] if self.qp.state is QpState.ERROR else ():
            self.transmit(flight, self.selector.next_in_turn(), now)
        super().run_timers(now)


@fault("third-packet-never-leaves", "MRC-6.2.2.1-4")
class ThirdPacketNeverLeaves(Framer):
    """A full Middle packet that follows another Middle uses up its PSN, and is not sent."""

    previous = 0

    def send(self, port: int, packet: Packet, udp_length: int | None = None) -> None:
        if not self.previous == packet.bth.opcode == Opcode.WRITE_MIDDLE:
            super().send(port, packet, udp_length)
        self.previous = packet.bth.opcode


@on_the_way_out("probe-ftype-zero", "MRC-7.5.5.7-1", Probe)
def probe_ftype_zero(probe: Probe) -> None:
    """A probe with a timestamp has ftype 0."""
    probe.peth.ftype = 0


@on_the_way_out("probe-p-key-zero", "MRC-7.5.5.3-4", Probe)
def probe_p_key_zero(probe: Probe) -> None:
    """A probe has P_Key 0."""
    probe.bth.p_key = 0


@fault("psn-of-the-qp-before", "MRC-6.2.2.1-4")
class PsnOfTheQpBefore(Endpoint):
    """A new QP starts at the send PSN of the one that was connected before it."""

    last_psn: int | None = None

    def connect(self, qpn: int, attributes: QpAttributes) -> None:
        kept, self.last_psn = self.last_psn, attributes.send_psn
        super().connect(qpn, attributes if kept is None else replace(attributes, send_psn=kept))
