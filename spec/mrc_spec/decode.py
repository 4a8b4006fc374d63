"""Bytes to packets."""

from collections.abc import Callable, Container
from typing import Any, TypeVar

from mrc_spec import constants, headers
from mrc_spec.checksums import ICRC_SIZE, ends_in_its_icrc, internet_checksum
from mrc_spec.codec import Codec
from mrc_spec.constants import IMMEDIATE_OPCODES, UDP_PORTS, WRITE_OPCODES, Opcode
from mrc_spec.headers import Bth, Ipv4, Ipv6
from mrc_spec.packets import (
    Ack,
    EndpointRequest,
    EndpointResponse,
    Envelope,
    Foreign,
    Nack,
    Packet,
    Probe,
    Sack,
    Trimmed,
    Write,
)
from mrc_spec.plain import decode_plain

H = TypeVar("H")
MAX_VLAN_TAGS = 2
_IP_VERSIONS = {constants.ETHERTYPE_IPV4: 4, constants.ETHERTYPE_IPV6: 6}
_INNER_IP_VERSIONS = {constants.PROTOCOL_IPV4: 4, constants.PROTOCOL_IPV6: 6}
_FRAGMENT_FLAG = 1
_CONTROL_PACKETS: dict[int, tuple[Callable[..., Packet], tuple[Codec[Any], ...]]] = {
    Opcode.ACK: (Ack, (headers.AETH,)),
    Opcode.SACK: (Sack, (headers.SETH, headers.CC_STATE)),
    Opcode.NACK: (Nack, (headers.NETH,)),
    Opcode.PROBE: (Probe, (headers.PETH,)),
    Opcode.ENDPOINT_REQUEST: (EndpointRequest, (headers.ERTH,)),
}


class FrameError(ValueError):
    """A frame that is not a well-formed MRC packet.

    `offset` is where `header` starts in the frame. `other_traffic` is true if the frame makes no
    claim to be MRC: another EtherType, IP protocol or UDP port.
    """

    def __init__(self, header: str, offset: int, cause: str, *, other_traffic: bool = False) -> None:
        super().__init__(f"{header} at offset {offset}: {cause}")
        self.header = header
        self.offset = offset
        self.cause = cause
        self.other_traffic = other_traffic


class _Reader:
    """Takes headers from `frame[offset:end]`."""

    __slots__ = ("end", "frame", "offset")

    def __init__(self, frame: bytes) -> None:
        self.frame = frame
        self.offset = 0
        self.end = len(frame)

    def take(self, codec: Codec[H]) -> H:
        offset = self.offset
        if offset + codec.size > self.end:
            raise FrameError(
                codec.name, offset, f"needs {codec.size} bytes, {max(self.end - offset, 0)} remain"
            )
        self.offset = offset + codec.size
        return codec.unpack(self.frame, offset)

    def take_if_whole(self, codec: Codec[H]) -> H | None:
        if self.offset + codec.size <= self.end:
            return self.take(codec)
        self.end = self.offset  # nothing after a broken header can be read
        return None

    def take_ip(self, version: int) -> Ipv4 | Ipv6:
        start = self.offset
        ip = self.take(headers.IPV4) if version == 4 else self.take(headers.IPV6)
        if ip.version != version:
            raise FrameError(f"ipv{version}", start, f"the version is {ip.version}")
        return ip

    def rest(self) -> bytes:
        return self.frame[self.offset : self.end]


def _ip_end(ip: Ipv4 | Ipv6, start: int) -> int:
    return start + ip.length + (headers.IPV6.size if ip.version == 6 else 0)


def _read_envelope(reader: _Reader, udp_ports: Container[int] | None) -> tuple[Envelope, int, int]:
    """Returns the envelope and the offsets of its outermost and innermost IP headers."""
    eth = reader.take(headers.ETHERNET)
    ethertype = eth.ethertype
    vlans: tuple[headers.Vlan, ...] = ()
    while ethertype in constants.VLAN_ETHERTYPES and len(vlans) < MAX_VLAN_TAGS:
        vlans += (reader.take(headers.VLAN),)
        ethertype = vlans[-1].ethertype
    if ethertype not in _IP_VERSIONS:
        raise FrameError("eth", 0, f"EtherType 0x{ethertype:04X} is not IP", other_traffic=True)

    outermost_start = ip_start = reader.offset
    ip = reader.take_ip(_IP_VERSIONS[ethertype])
    outer, srh, segments = None, None, b""
    protocol = ip.protocol if isinstance(ip, Ipv4) else ip.next_header
    if isinstance(ip, Ipv6) and protocol != constants.PROTOCOL_UDP:
        if protocol == constants.PROTOCOL_ROUTING:
            srh, segments = _read_srh(reader)
            protocol = srh.next_header
        if protocol not in _INNER_IP_VERSIONS:
            raise FrameError("ipv6", ip_start, f"next header {protocol} is not MRC's", other_traffic=True)
        outer, ip_start = ip, reader.offset
        ip = reader.take_ip(_INNER_IP_VERSIONS[protocol])
        protocol = ip.protocol if isinstance(ip, Ipv4) else ip.next_header
    if protocol != constants.PROTOCOL_UDP:
        raise FrameError(f"ipv{ip.version}", ip_start, f"protocol {protocol} is not UDP", other_traffic=True)
    if isinstance(ip, Ipv4) and (ip.ihl != 5 or ip.fragment_offset):
        cause = "a later fragment" if ip.fragment_offset else f"the header length is {ip.ihl} words, not 5"
        raise FrameError("ipv4", ip_start, cause, other_traffic=ip.ihl >= 5)

    udp_start = reader.offset
    udp = reader.take(headers.UDP)
    if udp_ports is not None and udp.dport not in udp_ports:
        raise FrameError("udp", udp_start, f"port {udp.dport} is not MRC's", other_traffic=True)
    return Envelope(eth, ip, udp, vlans, outer, srh, segments), outermost_start, ip_start


def _read_srh(reader: _Reader) -> tuple[headers.Srh, bytes]:
    start = reader.offset
    srh = reader.take(headers.SRH)
    if srh.routing_type != constants.ROUTING_TYPE_SRH:
        raise FrameError("srh", start, f"routing type {srh.routing_type} is not an SRH", other_traffic=True)
    segments = reader.frame[reader.offset : reader.offset + srh.length * 8]
    if len(segments) < max(srh.length * 8, (srh.last_entry + 1) * 16):
        raise FrameError("srh", start, f"{len(segments)} bytes do not hold the segment list it describes")
    reader.offset += len(segments)
    return srh, segments


def decode(
    frame: bytes,
    *,
    udp_ports: Container[int] | None = UDP_PORTS,
    trimmed_dscps: Container[int] | None = None,
    uncaptured: int = 0,
) -> Packet:
    """Decodes an Ethernet frame, or raises FrameError. A wrong iCRC is no error: see `icrc_ok`.

    udp_ports: the destination ports that mean MRC; None for any.
    trimmed_dscps: the DSCPs that mark a trimmed frame. With None, a write that is shorter on the
        wire than its UDP length is taken as trimmed.
    uncaptured: how many bytes a capture's snap length removed from the end.
    """
    packet = decode_plain(frame, udp_ports, uncaptured)
    if packet and (trimmed_dscps is None or packet.envelope.outermost.dscp not in trimmed_dscps):
        return packet
    return decode_any(frame, udp_ports, trimmed_dscps, uncaptured)


def decode_any(
    frame: bytes, udp_ports: Container[int] | None, trimmed_dscps: Container[int] | None, uncaptured: int
) -> Packet:
    reader = _Reader(frame)
    envelope, outermost_start, ip_start = _read_envelope(reader, udp_ports)
    udp_start = reader.offset - headers.UDP.size
    wire_end = len(frame) + uncaptured
    outermost_end = _ip_end(envelope.outermost, outermost_start)
    # Ethernet padding and an FCS may follow, and a trim NACK's UDP length is not its own.
    end = min(outermost_end, wire_end)
    reader.end = min(end, len(frame))
    bth = reader.take(headers.BTH)

    if trimmed_dscps is None:
        trimmed = bth.opcode in WRITE_OPCODES and end - udp_start < envelope.udp.length
    else:
        trimmed = envelope.outermost.dscp in trimmed_dscps
    if trimmed:
        reader.end = min(reader.end, udp_start + envelope.udp.length - ICRC_SIZE - bth.pad)
        return _read_trimmed(reader, envelope, bth, stale_length=outermost_end > wire_end)

    ip = envelope.ip
    if outermost_end > wire_end:
        cause = f"its length runs {outermost_end - wire_end} bytes past the end of the frame"
        raise FrameError(f"ipv{envelope.outermost.version}", outermost_start, cause)
    if envelope.outer and _ip_end(ip, ip_start) != end:
        raise FrameError(
            f"ipv{ip.version}", ip_start, f"length {ip.length} disagrees with the outer header's"
        )
    if isinstance(ip, Ipv4):
        if ip.flags & _FRAGMENT_FLAG:
            raise FrameError("ipv4", ip_start, "the packet is a fragment")
        if internet_checksum(frame[ip_start:udp_start]):
            raise FrameError("ipv4", ip_start, f"checksum 0x{ip.checksum:04X} is wrong")
    if envelope.udp.length != end - udp_start and bth.opcode != Opcode.NACK:
        raise FrameError("udp", udp_start, f"length {envelope.udp.length} in a datagram of {end - udp_start}")
    icrc_start = end - ICRC_SIZE
    if icrc_start < reader.offset:
        raise FrameError("icrc", reader.offset, f"needs {ICRC_SIZE} bytes, {end - reader.offset} remain")

    reader.end = min(icrc_start, len(frame))
    packet = _read_body(reader, envelope, bth, icrc_start)
    if end <= len(frame):
        packet.icrc_ok = ends_in_its_icrc(frame, ip_start, end, ip.version)
    return packet


def _read_body(reader: _Reader, envelope: Envelope, bth: Bth, icrc_start: int) -> Packet:
    opcode = bth.opcode
    if opcode in WRITE_OPCODES:
        meth = reader.take(headers.METH)
        tseth = reader.take(headers.TSETH) if bth.ts else None
        reth = reader.take(headers.RETH)
        immdt = reader.take(headers.IMMDT) if opcode in IMMEDIATE_OPCODES else None
        if icrc_start - bth.pad < reader.offset:
            raise FrameError("payload", reader.offset, f"shorter than its pad of {bth.pad}")
        reader.end = min(reader.end, icrc_start - bth.pad)
        return Write(envelope, bth, meth, tseth, reth, immdt, payload=reader.rest())
    if opcode in _CONTROL_PACKETS:
        kind, codecs = _CONTROL_PACKETS[opcode]
        return kind(envelope, bth, *[reader.take(codec) for codec in codecs], payload=reader.rest())
    if opcode == Opcode.ENDPOINT_RESPONSE:
        body, size = reader.rest(), headers.EETH.size
        if len(body) < min(size, icrc_start - reader.offset):
            # The capture cut it, so the zeros that stand in for a short EETH would be made up.
            raise FrameError("eeth", reader.offset, f"needs {size} bytes, {len(body)} remain")
        if len(body) < 4:
            raise FrameError("eeth", reader.offset, f"{len(body)} bytes are too few for its first word")
        eeth = headers.EETH.unpack(body.ljust(size, b"\0"), 0)
        return EndpointResponse(envelope, bth, eeth, max(size - len(body), 0), payload=body[size:])
    return Foreign(envelope, bth, payload=reader.rest())


def _read_trimmed(reader: _Reader, envelope: Envelope, bth: Bth, *, stale_length: bool) -> Trimmed:
    packet = Trimmed(envelope, bth, stale_length=stale_length)
    if bth.opcode in WRITE_OPCODES:
        packet.meth = reader.take_if_whole(headers.METH)
        packet.tseth = reader.take_if_whole(headers.TSETH) if bth.ts else None
        packet.reth = reader.take_if_whole(headers.RETH)
        packet.immdt = reader.take_if_whole(headers.IMMDT) if bth.opcode in IMMEDIATE_OPCODES else None
    elif bth.opcode == Opcode.PROBE:
        packet.peth = reader.take_if_whole(headers.PETH)
    packet.payload = reader.rest()
    return packet


def ip_offsets(frame: bytes) -> tuple[Envelope, int, int]:
    """A UDP frame's envelope, and where its outermost and innermost IP headers start."""
    return _read_envelope(_Reader(frame), None)


def envelope_and_bth(frame: bytes, udp_ports: Container[int] | None) -> tuple[Envelope, Bth]:
    """What can be read of a frame that is malformed or cut further on. Raises FrameError."""
    reader = _Reader(frame)
    return _read_envelope(reader, udp_ports)[0], reader.take(headers.BTH)
