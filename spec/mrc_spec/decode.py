"""Bytes to packets.

The layout of each header comes from `formats`, and the headers that follow a BTH from `frame.FRAME`. This
module and `envelopes` add what a definition cannot say: why a frame is malformed, and what is left of a trim.
"""

from collections.abc import Callable, Container
from functools import cache
from typing import Any

from mrc_spec.checksums import ICRC_SIZE, ends_in_its_icrc, internet_checksum
from mrc_spec.codec import FrameError as FrameError
from mrc_spec.codec import first_cut, unpacker
from mrc_spec.constants import UDP_PORTS, WRITE_OPCODES, Opcode
from mrc_spec.envelopes import Layout, read_envelope
from mrc_spec.frame import headers_after_bth
from mrc_spec.headers import BTH, CODECS, EETH, IPV4, Bth, Ipv4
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

_BY_NAME = {codec.name: codec for codec in CODECS.values()}
_MORE_FRAGMENTS = 1
_NACK = int(Opcode.NACK)
_BTH_SIZE = BTH.size
(_TS_BYTE,) = BTH.bytes_of(0, "ts")
_TS_BIT = BTH.mask("ts").to_bytes(BTH.size)[_TS_BYTE]
_KINDS: dict[int, type[Packet]] = dict.fromkeys(WRITE_OPCODES, Write) | {
    Opcode.ACK: Ack,
    Opcode.SACK: Sack,
    Opcode.NACK: Nack,
    Opcode.PROBE: Probe,
    Opcode.ENDPOINT_REQUEST: EndpointRequest,
    Opcode.ENDPOINT_RESPONSE: EndpointResponse,
}


class _Stack:
    """A BTH and the headers that follow it."""

    def __init__(self, opcode: int, ts: int) -> None:
        kind, present = _KINDS.get(opcode, Foreign), headers_after_bth(opcode, int(ts != 0))
        self.codecs = [_BY_NAME[name] for name in kind.STACK if name in present]  # without the BTH
        self.size = 0
        places = {}
        for codec in (BTH, *self.codecs):
            places[codec.name] = codec, self.size
            self.size += codec.size
        self.unpack: Callable[[bytes, int], Any] = unpacker(kind, places)


_stack = cache(_Stack)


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
    envelope, layout = read_envelope(frame, udp_ports)
    outermost, start = envelope.outer or envelope.ip, layout.bth_start
    # The IP length gives the end: Ethernet may add padding, and a trim NACK's UDP length is not its own.
    end, size, lacking = layout.length_from + outermost.length, len(frame), 0
    if end != size:
        lacking = max(end - size - uncaptured, 0)
        end -= lacking
        frame, size = frame[:end], min(size, end)
    if size < start + _BTH_SIZE:
        raise first_cut([BTH], start, size)
    opcode, datagram_size = frame[start], end - layout.udp_start

    if trimmed_dscps is None:
        trimmed = datagram_size < envelope.udp.length and opcode in WRITE_OPCODES
    else:
        trimmed = outermost.dscp in trimmed_dscps
    if trimmed:
        return _read_trimmed(
            frame, layout, Trimmed(envelope, BTH.unpack(frame, start), stale_length=lacking > 0)
        )

    if lacking or layout.ip is IPV4 or envelope.outer:
        _check_the_ip_headers(frame, envelope, layout, end, lacking)
    if envelope.udp.length != datagram_size and opcode != _NACK:
        cause = f"length {envelope.udp.length} in a datagram of {datagram_size}"
        raise FrameError("udp", layout.udp_start, cause)

    stack, icrc_start = _stack(opcode, frame[start + _TS_BYTE] & _TS_BIT), end - ICRC_SIZE
    body = start + stack.size
    if body > icrc_start or body > size:
        packet = _read_a_short_body(frame, start, end, envelope, stack)
    else:
        packet = stack.unpack(frame, start)
        packet.envelope = envelope
        if type(packet) is Write:
            icrc_start -= packet.bth.pad
            if body > icrc_start:
                raise FrameError("payload", body, f"shorter than its pad of {packet.bth.pad}")
            packet.payload_size = icrc_start - body
        packet.payload = frame[body:icrc_start]
    if end == size:
        packet.icrc_ok = ends_in_its_icrc(frame, layout.ip_start, end, envelope.ip.version)
    return packet


def _check_the_ip_headers(frame: bytes, envelope: Envelope, layout: Layout, end: int, lacking: int) -> None:
    ip, ip_start, udp_start = envelope.ip, layout.ip_start, layout.udp_start
    if lacking:
        cause = f"its length runs {lacking} bytes past the end of the frame"
        raise FrameError(f"ipv{envelope.outermost.version}", layout.outermost_start, cause)
    if envelope.outer and ip.length + (udp_start if ip.version == 6 else ip_start) != end:
        cause = f"length {ip.length} disagrees with the outer header's"
        raise FrameError(f"ipv{ip.version}", ip_start, cause)
    if type(ip) is Ipv4:
        if ip.flags & _MORE_FRAGMENTS:
            raise FrameError("ipv4", ip_start, "the packet is a fragment")
        if internet_checksum(frame[ip_start:udp_start]):
            raise FrameError("ipv4", ip_start, f"checksum 0x{ip.checksum:04X} is wrong")


def _read_a_short_body(frame: bytes, start: int, end: int, envelope: Envelope, stack: _Stack) -> Packet:
    """Raises FrameError, unless it is an endpoint response."""
    bth, offset, icrc_start = BTH.unpack(frame, start), start + BTH.size, end - ICRC_SIZE
    if icrc_start < offset:
        raise FrameError("icrc", offset, f"needs {ICRC_SIZE} bytes, {end - offset} remain")
    if bth.opcode != Opcode.ENDPOINT_RESPONSE:
        raise first_cut(stack.codecs, offset, min(icrc_start, len(frame)))
    return _read_endpoint_response(frame, offset, icrc_start, envelope, bth)


def _read_endpoint_response(frame: bytes, offset: int, end: int, envelope: Envelope, bth: Bth) -> Packet:
    """Reads a short EETH as if zeros followed, since reading R24 leaves its size open."""
    body = frame[offset:end]
    if len(body) < min(EETH.size, end - offset):
        raise first_cut([EETH], offset, len(frame))  # The capture cut it, so the zeros would be made up.
    if len(body) < 4:
        raise FrameError("eeth", offset, f"{len(body)} bytes are too few for its first word")
    eeth = EETH.unpack(body.ljust(EETH.size, b"\0"), 0)
    return EndpointResponse(envelope, bth, eeth, EETH.size - len(body))


def _read_trimmed(frame: bytes, layout: Layout, packet: Trimmed) -> Trimmed:
    """Adds the headers that are left whole, and the payload if all are."""
    frame = frame[: max(layout.udp_start + packet.envelope.udp.length - ICRC_SIZE - packet.bth.pad, 0)]
    offset = layout.bth_start + BTH.size
    for codec in _stack(packet.bth.opcode, packet.bth.ts * _TS_BIT).codecs:
        if codec.name in Trimmed.STACK:
            if offset + codec.size > len(frame):
                return packet
            setattr(packet, codec.name, codec.unpack(frame, offset))
            offset += codec.size
    packet.payload = frame[offset:]
    return packet


def ip_offsets(frame: bytes) -> tuple[Envelope, int, int]:
    """A UDP frame's envelope, and where its outermost and innermost IP headers start."""
    envelope, layout = read_envelope(frame, None)
    return envelope, layout.outermost_start, layout.ip_start


def envelope_and_bth(frame: bytes, udp_ports: Container[int] | None) -> tuple[Envelope, Bth]:
    """What can be read of a frame that is malformed or cut further on. Raises FrameError."""
    envelope, layout = read_envelope(frame, udp_ports)
    return envelope, BTH.unpack(frame, layout.bth_start)
