"""Bytes to packets.

The layout of each header comes from `formats`, and the headers that follow a BTH from `frame.FRAME`. This
module adds what a definition cannot say: why a frame is malformed, and what is left of a trimmed one.
"""

from collections.abc import Callable, Container
from functools import cache
from typing import Any, NamedTuple

from mrc_spec import constants
from mrc_spec.checksums import ICRC_SIZE, ends_in_its_icrc, internet_checksum
from mrc_spec.codec import Codec, first_cut, unpacker
from mrc_spec.codec import FrameError as FrameError
from mrc_spec.constants import PROTOCOL_UDP, UDP_PORTS, WRITE_OPCODES, Opcode
from mrc_spec.frame import headers_after_bth
from mrc_spec.headers import BTH, CODECS, EETH, ETHERNET, IPV4, IPV6, SRH, UDP, VLAN, Bth, Ipv4, Ipv6, Srh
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

MAX_VLAN_TAGS = 2
_BY_ETHERTYPE: dict[int, Codec[Any]] = {constants.ETHERTYPE_IPV4: IPV4, constants.ETHERTYPE_IPV6: IPV6}
_BY_PROTOCOL: dict[int, Codec[Any]] = {constants.PROTOCOL_IPV4: IPV4, constants.PROTOCOL_IPV6: IPV6}
_BY_NAME = {codec.name: codec for codec in CODECS.values()}
_MORE_FRAGMENTS = 1
_KINDS: dict[int, type[Packet]] = dict.fromkeys(WRITE_OPCODES, Write) | {
    Opcode.ACK: Ack,
    Opcode.SACK: Sack,
    Opcode.NACK: Nack,
    Opcode.PROBE: Probe,
    Opcode.ENDPOINT_REQUEST: EndpointRequest,
    Opcode.ENDPOINT_RESPONSE: EndpointResponse,
}


class _Stack(NamedTuple):
    """The headers that follow a BTH."""

    kind: Any
    codecs: list[Codec[Any] | None]  # one for each name in the kind's STACK, or None if it is absent
    size: int
    unpack: Callable[[bytes, int], Any]


@cache
def _stack(opcode: int, ts: int) -> _Stack:
    kind, present = _KINDS.get(opcode, Foreign), headers_after_bth(opcode, ts)
    codecs = [_BY_NAME[name] if name in present else None for name in kind.STACK]
    return _Stack(kind, codecs, sum(codec.size for codec in codecs if codec), unpacker(codecs))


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
    envelope, outermost_start, ip_start, udp_start = _read_envelope(frame, udp_ports)
    ip, udp_length = envelope.ip, envelope.udp.length
    outermost = envelope.outer or ip
    # The IP length gives the end: Ethernet may add padding, and a trim NACK's UDP length is not its own.
    end = outermost_start + outermost.length + (IPV6.size if outermost.version == 6 else 0)
    lacking = end - len(frame) - uncaptured
    if lacking > 0:
        end -= lacking
    if end < len(frame):
        frame = frame[:end]
    bth = BTH.unpack(frame, udp_start + UDP.size)
    offset = udp_start + UDP.size + BTH.size

    if trimmed_dscps is None:
        trimmed = end - udp_start < udp_length and bth.opcode in WRITE_OPCODES
    else:
        trimmed = outermost.dscp in trimmed_dscps
    if trimmed:
        left = frame[: max(udp_start + udp_length - ICRC_SIZE - bth.pad, 0)]
        return _read_trimmed(left, offset, Trimmed(envelope, bth, stale_length=lacking > 0))

    if lacking > 0:
        cause = f"its length runs {lacking} bytes past the end of the frame"
        raise FrameError(f"ipv{outermost.version}", outermost_start, cause)
    if envelope.outer and ip.length + (udp_start if ip.version == 6 else ip_start) != end:
        cause = f"length {ip.length} disagrees with the outer header's"
        raise FrameError(f"ipv{ip.version}", ip_start, cause)
    if type(ip) is Ipv4:
        if ip.flags & _MORE_FRAGMENTS:
            raise FrameError("ipv4", ip_start, "the packet is a fragment")
        if internet_checksum(frame[ip_start:udp_start]):
            raise FrameError("ipv4", ip_start, f"checksum 0x{ip.checksum:04X} is wrong")
    if udp_length != end - udp_start and bth.opcode != Opcode.NACK:
        raise FrameError("udp", udp_start, f"length {udp_length} in a datagram of {end - udp_start}")
    if end - ICRC_SIZE < offset:
        raise FrameError("icrc", offset, f"needs {ICRC_SIZE} bytes, {end - offset} remain")

    packet = _read_body(frame, offset, end - ICRC_SIZE, envelope, bth)
    if end == len(frame):
        packet.icrc_ok = ends_in_its_icrc(frame, ip_start, end, ip.version)
    return packet


def _read_envelope(frame: bytes, udp_ports: Container[int] | None) -> tuple[Envelope, int, int, int]:
    """Returns the envelope, and the offsets of its outermost IP, innermost IP and UDP headers."""
    eth = ETHERNET.unpack(frame, 0)
    ethertype, offset = eth.ethertype, ETHERNET.size
    vlans: Any = ()
    while ethertype in constants.VLAN_ETHERTYPES and len(vlans) < MAX_VLAN_TAGS:
        vlans += (VLAN.unpack(frame, offset),)
        ethertype, offset = vlans[-1].ethertype, offset + VLAN.size
    if ethertype not in _BY_ETHERTYPE:
        raise FrameError("eth", 0, f"EtherType 0x{ethertype:04X} is not IP", other_traffic=True)

    outermost_start = ip_start = offset
    ip, protocol, offset = _read_ip(frame, offset, _BY_ETHERTYPE[ethertype])
    outer, srh, segments = None, None, b""
    if protocol != PROTOCOL_UDP and type(ip) is Ipv6:
        if protocol == constants.PROTOCOL_ROUTING:
            srh, segments = _read_srh(frame, offset)
            protocol, offset = srh.next_header, offset + SRH.size + len(segments)
        if protocol not in _BY_PROTOCOL:
            raise FrameError("ipv6", ip_start, f"next header {protocol} is not MRC's", other_traffic=True)
        outer, ip_start = ip, offset
        ip, protocol, offset = _read_ip(frame, offset, _BY_PROTOCOL[protocol])
    if protocol != PROTOCOL_UDP:
        raise FrameError(f"ipv{ip.version}", ip_start, f"protocol {protocol} is not UDP", other_traffic=True)
    if type(ip) is Ipv4 and (ip.ihl != 5 or ip.fragment_offset):
        cause = "a later fragment" if ip.fragment_offset else f"the header length is {ip.ihl} words, not 5"
        raise FrameError("ipv4", ip_start, cause, other_traffic=ip.ihl >= 5)

    udp = UDP.unpack(frame, offset)
    if udp_ports is not None and udp.dport not in udp_ports:
        raise FrameError("udp", offset, f"port {udp.dport} is not MRC's", other_traffic=True)
    return Envelope(eth, ip, udp, vlans, outer, srh, segments), outermost_start, ip_start, offset


def _read_ip(frame: bytes, start: int, codec: Codec[Any]) -> tuple[Ipv4 | Ipv6, int, int]:
    """Returns the IP header, the protocol that it carries, and where that starts."""
    ip = codec.unpack(frame, start)
    if ip.version != (4 if codec is IPV4 else 6):
        raise FrameError(codec.name, start, f"the version is {ip.version}")
    return ip, ip.protocol if codec is IPV4 else ip.next_header, start + codec.size


def _read_srh(frame: bytes, start: int) -> tuple[Srh, bytes]:
    srh = SRH.unpack(frame, start)
    if srh.routing_type != constants.ROUTING_TYPE_SRH:
        raise FrameError("srh", start, f"routing type {srh.routing_type} is not an SRH", other_traffic=True)
    segments = frame[start + SRH.size : start + SRH.size + srh.length * 8]
    if len(segments) < max(srh.length * 8, (srh.last_entry + 1) * 16):
        raise FrameError("srh", start, f"{len(segments)} bytes do not hold the segment list it describes")
    return srh, segments


def _read_body(frame: bytes, offset: int, icrc_start: int, envelope: Envelope, bth: Bth) -> Packet:
    kind, codecs, size, unpack = _stack(bth.opcode, bth.ts)
    if kind is EndpointResponse:
        return _read_endpoint_response(frame, offset, icrc_start, envelope, bth)
    start, end = offset + size, icrc_start - bth.pad if kind is Write else icrc_start
    if start > icrc_start:
        raise first_cut(codecs, offset, min(icrc_start, len(frame)))
    packet: Packet = kind(envelope, bth, *unpack(frame, offset))
    if start > end:
        raise FrameError("payload", start, f"shorter than its pad of {bth.pad}")
    packet.payload = frame[start:end]
    return packet


def _read_endpoint_response(frame: bytes, offset: int, end: int, envelope: Envelope, bth: Bth) -> Packet:
    """Reads a short EETH as if zeros followed, since reading R24 leaves its size open."""
    body = frame[offset:end]
    if len(body) < min(EETH.size, end - offset):
        raise first_cut([EETH], offset, len(frame))  # The capture cut it, so the zeros would be made up.
    if len(body) < 4:
        raise FrameError("eeth", offset, f"{len(body)} bytes are too few for its first word")
    eeth = EETH.unpack(body.ljust(EETH.size, b"\0"), 0)
    return EndpointResponse(envelope, bth, eeth, max(EETH.size - len(body), 0), payload=body[EETH.size :])


def _read_trimmed(frame: bytes, offset: int, packet: Trimmed) -> Trimmed:
    """Adds the headers that are left whole, and the payload if all are."""
    for codec in _stack(packet.bth.opcode, packet.bth.ts).codecs:
        if codec and codec.name in Trimmed.STACK:
            if offset + codec.size > len(frame):
                return packet
            setattr(packet, codec.name, codec.unpack(frame, offset))
            offset += codec.size
    packet.payload = frame[offset:]
    return packet


def ip_offsets(frame: bytes) -> tuple[Envelope, int, int]:
    """A UDP frame's envelope, and where its outermost and innermost IP headers start."""
    return _read_envelope(frame, None)[:3]


def envelope_and_bth(frame: bytes, udp_ports: Container[int] | None) -> tuple[Envelope, Bth]:
    """What can be read of a frame that is malformed or cut further on. Raises FrameError."""
    envelope, _, _, udp_start = _read_envelope(frame, udp_ports)
    return envelope, BTH.unpack(frame, udp_start + UDP.size)
