"""Header prediction for writes: a Middle packet that differs from an earlier one only as it must.

That is in its PSN, address, timestamp and path. No rule on a write looks at the last two, so the rules would
say of it what they said of the earlier one. It is decoded only if something needs its fields.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast
from zlib import crc32

from mrc_conformance.trace import Frame
from mrc_spec import headers
from mrc_spec.checksums import ends_in_its_icrc, variant_bits
from mrc_spec.constants import Opcode
from mrc_spec.packets import Envelope, Write
from mrc_spec.plain import decode_plain
from mrc_spec.psn import HALF, MODULUS

Course = tuple[int, ...]  # what the packets of one message have in common
Ev = tuple[int, int, int]
_new = object.__new__
_MOST_MOULDS = 4096
_MOST_SHAPES = 64
_MOST_PATHS = 4096
_UNTRAVELLED = None, None
_MIDDLE = int(Opcode.WRITE_MIDDLE)
_VARYING = {
    "eth": ("dst", "src"),
    "outer": ("flow_label", "dst"),
    "ip": ("flow_label", "identification", "checksum"),
    "udp": ("sport",),
    "bth": ("psn",),
    "tseth": ("tx_timestamp",),
    "reth": ("va",),
}
_EV = ("udp.sport", "ip.flow_label", "outer.dst")


def ev_of(envelope: Envelope) -> Ev:
    return (
        envelope.udp.sport,
        envelope.flow_label,
        int.from_bytes(envelope.outer.dst) if envelope.outer else 0,
    )


def course_of(packet: Write, index: int, pmtu: int) -> Course:
    meth, reth = packet.meth, packet.reth
    return meth.msn, meth.rqmsn, reth.r_key, reth.dmalen, reth.va - index * pmtu


@dataclass(slots=True, eq=False)
class Mould:
    """A packet that later ones are compared with."""

    packet: Write  # without its payload
    size: int
    nominal_size: int
    psn: int
    va: int
    tseth_start: int
    # Once the rules have passed it
    flow: Any = None
    index: int = 0
    course: Course = ()
    flags: int = 0


@dataclass(slots=True, eq=False)
class Likeness(Frame):
    """A frame that fits a mould. Until it is decoded, its `content` is the mould's."""

    mould: Mould = None  # type: ignore[assignment]
    distance: int = 0  # in PSNs, from the mould's packet; 0 once `content` is its own
    ev: Ev = (0, 0, 0)

    @property
    def timestamp(self) -> int:
        return headers.TSETH.unpack(self.data, self.mould.tseth_start).tx_timestamp


def decoded(frame: Likeness) -> Write:
    if frame.distance:
        own = decode_plain(frame.data, None, frame.uncaptured, frame.mould.packet.icrc_ok)
        frame.content, frame.distance = cast(Write, own), 0
    return cast(Write, frame.content)


class _Shape:
    """Where the fields lie, with a frame's headers taken as one number."""

    def __init__(self, packet: Write) -> None:
        stack, ip = dict(_stack(packet)), packet.envelope.ip
        self.layout, self.version = _layout(packet), ip.version
        self.size = sum(codec.size for codec in stack.values())
        self.fixed = (1 << 8 * self.size) - 1
        starts, places, start = {}, {}, 0
        for name, codec in stack.items():
            starts[name] = start
            for field in codec.fields:
                if field.name in _VARYING.get(name, ()):
                    shift, mask = 8 * (self.size - start) - field.start - field.width, (1 << field.width) - 1
                    places[f"{name}.{field.name}"] = shift, mask
                    self.fixed ^= mask << shift
            start += codec.size
        self.ip_start, self.udp_start = starts["ip"], starts["udp"]
        self.end = self.udp_start + packet.envelope.udp.length
        self.tseth_start = starts.get("tseth", 0)
        self.places = (*places["bth.psn"], *places["reth.va"])
        self._ev_places = [places.get(name, (0, 0)) for name in _EV]
        self.moulds: dict[int, Mould] = {}

        # A CRC is linear, so sound frames that agree in what the iCRC leaves out have one CRC as a whole.
        covered, variant = variant_bits(ip.version)
        after_ip = 8 * (self.size - self.ip_start)
        self.path = ((1 << 8 * self.ip_start) - 1) << after_ip | variant << after_ip - 8 * covered
        for shift, mask in self._ev_places:
            self.path |= mask << shift
        self.paths: dict[int, tuple[Ev, int | None]] = {}  # that CRC, unless the capture cuts its frames

    def ev_if_sound(self, head: int, data: bytes) -> Ev | None:
        whole = self.end <= len(data)
        if whole and not ends_in_its_icrc(data, self.ip_start, self.end, self.version):
            return None
        ev = cast(Ev, tuple([head >> shift & mask for shift, mask in self._ev_places]))
        if len(self.paths) < _MOST_PATHS:
            self.paths[head & self.path] = ev, crc32(data[: self.end]) if whole else None
        return ev


def _layout(packet: Write) -> tuple[int, ...]:
    envelope = packet.envelope
    return envelope.ip.version, envelope.ip.length, len(envelope.vlans), bool(envelope.outer), packet.bth.ts


def _stack(packet: Write) -> Iterator[tuple[str, Any]]:
    envelope = packet.envelope
    before = {"eth": envelope.eth, "vlan": envelope.vlans and envelope.vlans[0], "outer": envelope.outer}
    after = {"bth": packet.bth, "meth": packet.meth, "tseth": packet.tseth, "reth": packet.reth}
    for name, header in (before | {"ip": envelope.ip, "udp": envelope.udp} | after).items():
        if header:
            yield name, headers.CODECS[type(header)]


class Moulds:
    def __init__(self) -> None:
        self.shapes: dict[int, _Shape] = {}  # by the frame's length on the wire

    def cast_from(self, frame: Frame, packet: Write) -> Frame:
        """For a sound write that `decode_plain` has read. One that will serve comes back as a likeness."""
        data, length = frame.data, len(frame.data) + frame.uncaptured
        if packet.bth.opcode != _MIDDLE or packet.bth.rtx:
            return frame
        if length not in self.shapes and len(self.shapes) < _MOST_SHAPES:
            self.shapes[length] = _Shape(packet)
        shape = self.shapes.get(length)
        if shape is None or shape.layout != _layout(packet):
            return frame
        if len(shape.moulds) >= _MOST_MOULDS:
            shape.moulds.clear()
        bare = Write(
            packet.envelope, packet.bth, packet.meth, packet.tseth, packet.reth, None, icrc_ok=packet.icrc_ok
        )
        mould = Mould(
            bare, packet.payload_size, packet.nominal_size, packet.bth.psn, packet.reth.va, shape.tseth_start
        )
        shape.moulds[int.from_bytes(data[: shape.size]) & shape.fixed] = mould
        return Likeness(
            frame.number, frame.time, frame.port, False, data, packet, False, frame.uncaptured, mould
        )

    def match(self, number: int, time: int, port: int, data: bytes, uncaptured: int) -> Likeness | None:
        captured = len(data)
        shape = self.shapes.get(captured + uncaptured)
        if shape is None or captured < shape.size:
            return None
        head = int.from_bytes(data[: shape.size])
        mould = shape.moulds.get(head & shape.fixed)
        if mould is None:
            return None
        psn, psns, va, vas = shape.places
        distance = ((head >> psn & psns) - mould.psn + HALF) % MODULUS - HALF
        if head >> va & vas != mould.va + distance * mould.size or not distance:
            return None
        if shape.version == 4 and int.from_bytes(data[shape.ip_start : shape.udp_start]) % 0xFFFF:
            return None  # its checksum
        like, whole = mould.packet, shape.end <= captured
        if whole != (like.icrc_ok is True):
            return None
        ev, crc = shape.paths.get(head & shape.path, _UNTRAVELLED)
        if ev is None or (whole and crc32(data[: shape.end]) != crc):
            ev = shape.ev_if_sound(head, data)
            if ev is None:
                return None
        frame = _new(Likeness)  # its __init__ would take twice as long
        frame.number, frame.time, frame.port = number, time, port
        frame.data, frame.content, frame.uncaptured = data, like, uncaptured
        frame.from_device = frame.sentinel = False
        frame.mould, frame.distance, frame.ev = mould, distance, ev
        return frame
