"""The headers and payload of a write's packets: the seeded faults."""

import zlib
from dataclasses import replace

from mrc_conformance.suite.mutations import declare, fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import FromItsFirstAddress, with_a_byte_flipped
from mrc_conformance.suite.shared.subnets import SUBNET_PER_PLANE
from mrc_reference.endpoint import Endpoint
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.memory import Memory
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.scoreboard import Flight
from mrc_reference.sending.send_queue import SendQueue
from mrc_spec import psn
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import FINAL_OPCODES, ONLY_OPCODES, NackReason, Opcode
from mrc_spec.decode import ip_offsets
from mrc_spec.device import QpAttributes, WriteRequest
from mrc_spec.encode import encode
from mrc_spec.headers import CODECS, UDP, Meth, Tseth
from mrc_spec.packets import Ack, Nack, Packet, Sack, Write

_AFTER_THE_ACK_REQUEST_BIT = 1 << 30  # a reserved bit, with the BTH taken as one number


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


@fault("bounds-on-first-packet-only", "MRC-6.2.2.2-5")
class BoundsOnFirstPacketOnly(Responder):
    """As in RC, only a message's first packet is checked against the region's bounds."""

    def on_new(self, write: Received[Write], now: int) -> None:
        packet, region = write.packet, self.validator.memory.region(write.packet.reth.r_key)
        unchecked = packet.bth.opcode not in (*ONLY_OPCODES, Opcode.WRITE_FIRST)
        if unchecked and region and not region.holds(packet.reth.va, len(packet.payload)):
            self.accept(replace(write, packet=replace(packet, payload=b"")), now)
        else:
            super().on_new(write, now)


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
    bth.reserved, bth.rtx, bth.ts = bth.rtx * _AFTER_THE_ACK_REQUEST_BIT, bth.ts, 0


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


@fault("writes-from-first-address", "MRC-6.2.2.1-4")
class WritesFromFirstAddress(FromItsFirstAddress):
    """With an address on each port, every QP's writes come from the first."""

    kinds = (Write,)


declare("writes-from-first-address", ports=SUBNET_PER_PLANE)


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


@on_the_way_out("msn-per-packet", "MRC-6.2.2.4-1", Write)
def msn_per_packet(write: Write) -> None:
    """MSN is the PSN's low 16 bits."""
    write.meth = replace(write.meth, msn=write.bth.psn & 0xFFFF)


@on_the_way_out("rqmsn-is-msn", "MRC-6.2.2.4-2", Write)
def rqmsn_is_msn(write: Write) -> None:
    """RQMSN steps for every message."""
    write.meth = replace(write.meth, rqmsn=write.meth.msn)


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


@fault("third-packet-never-leaves", "MRC-6.2.2.1-4")
class ThirdPacketNeverLeaves(Framer):
    """A full Middle packet that follows another Middle uses up its PSN, and is not sent."""

    previous = 0

    def send(self, port: int, packet: Packet, udp_length: int | None = None) -> None:
        if not self.previous == packet.bth.opcode == Opcode.WRITE_MIDDLE:
            super().send(port, packet, udp_length)
        self.previous = packet.bth.opcode


@fault("psn-of-the-qp-before", "MRC-6.2.2.1-4")
class PsnOfTheQpBefore(Endpoint):
    """A new QP starts at the send PSN of the one that was connected before it."""

    last_psn: int | None = None

    def connect(self, qpn: int, attributes: QpAttributes) -> None:
        kept, self.last_psn = self.last_psn, attributes.send_psn
        super().connect(qpn, attributes if kept is None else replace(attributes, send_psn=kept))


@fault("bounds-compared-in-32-bits", "MRC-6.2.2.2-5")
class BoundsComparedIn32Bits(Responder):
    """Only the low 32 bits of an address are compared with the region's."""

    def on_new(self, write: Received[Write], now: int) -> None:
        reth = write.packet.reth
        if region := self.validator.memory.region(reth.r_key):
            reth.va = region.address + (reth.va - region.address) % (1 << 32)
        super().on_new(write, now)


@fault("remote-address-carry-lost", "MRC-6.2.2.2-2")
class RemoteAddressCarryLost(Builder):
    """A message that crosses a 4 GiB boundary keeps the upper half of its first address."""

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        write = super().write(flight, path, stamp, ack_request=ack_request)
        write.reth.va = flight.message.request.remote_address >> 32 << 32 | write.reth.va & 0xFFFF_FFFF
        return write


@fault("byte-flipped-on-the-wire-now-and-then", "MRC-6.2.2.2-6")
class ByteFlippedOnTheWire(Builder):
    """One byte of every 61st packet is read wrongly from memory, before the iCRC is computed."""

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        packet = super().write(flight, path, stamp, ack_request=ack_request)
        return with_a_byte_flipped(packet) if flight.number % 61 == 60 else packet


@on_the_way_out("ack-with-a-payload", "MRC-6.2.2-1", Ack)
def ack_with_a_payload(ack: Ack) -> None:
    """Four bytes follow the AETH."""
    ack.payload = bytes(4)


@on_the_way_out("reserved-bit-set", "MRC-6.2.2-1", Sack, doubtful=True)
def reserved_bit_set(sack: Sack) -> None:
    """A SACK has the reserved bit after BTH.a set."""
    sack.bth.reserved = _AFTER_THE_ACK_REQUEST_BIT


@fault("nack-length-counts-no-icrc", "MRC-6.2.2-1")
class NackLengthCountsNoIcrc(Feedback):
    """A NACK for want of resources has the request's UDP length, less the iCRC."""

    def nack_udp_length(self, request: Packet, reason: NackReason) -> int | None:
        return super().nack_udp_length(request, reason) or request.envelope.udp.length - ICRC_SIZE


@on_the_way_out("immediate-sent-byte-swapped", "MRC-6.2.2-2", Write)
def immediate_sent_byte_swapped(write: Write) -> None:
    """The immediate value leaves in the host's byte order."""
    if write.immdt:
        write.immdt.value = int.from_bytes(write.immdt.value.to_bytes(4), "little")


@on_the_way_out("writes-as-a-limited-member", "MRC-6.2.2.1-4", Write)
def writes_as_a_limited_member(write: Write) -> None:
    """A write's P_Key has lost its membership bit."""
    write.bth.p_key &= 0x7FFF


@fault("msn-steps-by-two", "MRC-6.2.2.4-1", doubtful=True)
class MsnStepsByTwo(SendQueue):
    """Each message uses up two MSNs."""

    def next_meth(self, request: WriteRequest) -> Meth:
        meth = super().next_meth(request)
        self.msn = (self.msn + 1) & 0xFFFF
        return meth


@fault("first-msn-not-as-pinned", "MRC-6.2.2.4-1")
class FirstMsnNotAsPinned(SendQueue):
    """The profile says that MSN starts at 1, and it starts at 2."""

    def __init__(self, qp: QueuePair, memory: Memory) -> None:
        super().__init__(qp, memory)
        self.msn += 1


declare("first-msn-not-as-pinned", readings={"R13": "from_one"})


@on_the_way_out("last-packet-overfilled", "MRC-6.2.2.2-1", Write)
def last_packet_overfilled(write: Write) -> None:
    """A message's Last packet is filled up to 4,100 bytes."""
    if write.bth.opcode == Opcode.WRITE_LAST:
        write.payload = write.payload.ljust(4100, b"\0")


@on_the_way_out("dmalen-of-last-packet-short", "MRC-6.2.2.2-4", Write)
def dmalen_of_last_packet_short(write: Write) -> None:
    """A Last packet's dmalen leaves out 256 bytes."""
    if write.bth.opcode == Opcode.WRITE_LAST:
        write.reth.dmalen -= 256


@on_the_way_out("rqmsn-steps-too-soon", "MRC-6.2.2.4-2", Write)
def rqmsn_steps_too_soon(write: Write) -> None:
    """The Last packet of a WriteIMM has the next message's RQMSN."""
    if write.bth.opcode == Opcode.WRITE_LAST_IMM:
        write.meth = replace(write.meth, rqmsn=(write.meth.rqmsn + 1) & 0xFFFF)
