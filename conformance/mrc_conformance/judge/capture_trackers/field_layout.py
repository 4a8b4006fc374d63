"""Where a frame's header fields lie, so that a frame can be matched to a template without decoding."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar, cast
from zlib import crc32

from mrc_spec import headers
from mrc_spec.checksums import ends_in_its_icrc, variant_bits
from mrc_spec.packets import Packet

M = TypeVar("M")
Ev = tuple[int, int, int]
UNTRAVELLED = None, None
_MOST_TEMPLATES = 4096
_MOST_SHAPES = 64
_MOST_PATHS = 4096
_VARYING = {
    "eth": ("dst", "src"),
    "outer": ("flow_label", "dst"),
    "ip": ("flow_label", "identification", "checksum"),
    "udp": ("sport",),
    "bth": ("psn",),
    "tseth": ("tx_timestamp",),
    "reth": ("va",),
    "seth": ("m", "ack_psn_offset", "entropy", "cack_psn", "sack_offset", "sack_bitmap"),
    "cc_state": ("tx_timestamp", "ooo_count", "rcvd_bytes"),
}
_EV = ("udp.sport", "ip.flow_label", "outer.dst")


class FieldLayout(Generic[M]):
    """The layout of one stack of headers, read as a single integer, and the templates that have it.

    `fixed` masks the bits that must equal a template's. `path` masks the EV, the headers before the IP
    header, and the bits that the iCRC leaves out.
    """

    def __init__(self, packet: Packet) -> None:
        stack, ip = dict(_stack(packet)), packet.envelope.ip
        self.layout, self.version = _layout(packet), ip.version
        self.size = sum(codec.size for codec in stack.values())
        self.fixed = (1 << 8 * self.size) - 1
        self.starts: dict[str, int] = {}
        places, start = {}, 0
        for name, codec in stack.items():
            self.starts[name] = start
            for field in codec.fields:
                if field.name in _VARYING.get(name, ()):
                    shift, mask = 8 * (self.size - start) - field.start - field.width, (1 << field.width) - 1
                    places[f"{name}.{field.name}"] = shift, mask
                    self.fixed ^= mask << shift
            start += codec.size
        self.ip_start, self.udp_start = self.starts["ip"], self.starts["udp"]
        self.end = self.udp_start + packet.envelope.udp.length
        self.psn, self.va = places["bth.psn"], places.get("reth.va", (0, 0))
        self._ev_places = [places.get(name, (0, 0)) for name in _EV]
        self.templates: dict[int, M] = {}  # the templates, by their fixed bits

        # A CRC is linear, so frames with a correct iCRC that agree in the bits that it leaves out all have
        # the same CRC-32 as a whole. One call of crc32 then checks the iCRC.
        covered, variant = variant_bits(ip.version)
        after_ip = 8 * (self.size - self.ip_start)
        self.path = ((1 << 8 * self.ip_start) - 1) << after_ip | variant << after_ip - 8 * covered
        for shift, mask in self._ev_places:
            self.path |= mask << shift
        # For each path, its EV and that CRC. The CRC is None if the capture cuts its frames.
        self.paths: dict[int, tuple[Ev, int | None]] = {}

    def keep(self, data: bytes, template: M) -> None:
        if len(self.templates) >= _MOST_TEMPLATES:
            self.templates.clear()
        self.templates[int.from_bytes(data[: self.size]) & self.fixed] = template

    def ev_if_sound(self, head: int, data: bytes) -> Ev | None:
        """Returns the frame's EV and remembers its path, or returns None if its iCRC is wrong."""
        whole = self.end <= len(data)
        if whole and not ends_in_its_icrc(data, self.ip_start, self.end, self.version):
            return None
        ev = cast(Ev, tuple([head >> shift & mask for shift, mask in self._ev_places]))
        if len(self.paths) < _MOST_PATHS:
            self.paths[head & self.path] = ev, crc32(data[: self.end]) if whole else None
        return ev


def shape_for(shapes: dict[int, FieldLayout[M]], length: int, packet: Packet) -> FieldLayout[M] | None:
    """Returns the layout for frames of this length, or None if the packet does not have that layout.

    `shapes` holds one layout for each length on the wire, and gains one if the length is new and there is
    room.
    """
    if length not in shapes and len(shapes) < _MOST_SHAPES:
        shapes[length] = FieldLayout(packet)
    shape = shapes.get(length)
    return shape if shape and shape.layout == _layout(packet) else None


def _layout(packet: Packet) -> tuple[int, ...]:
    envelope = packet.envelope
    return envelope.ip.version, envelope.ip.length, len(envelope.vlans), bool(envelope.outer), packet.bth.ts


def _stack(packet: Packet) -> Iterator[tuple[str, Any]]:
    envelope = packet.envelope
    before = {"eth": envelope.eth, "vlan": envelope.vlans and envelope.vlans[0], "outer": envelope.outer}
    after = {name: getattr(packet, name) for name in ("bth", *packet.STACK)}
    for name, header in (before | {"ip": envelope.ip, "udp": envelope.udp} | after).items():
        if header:
            yield name, headers.CODECS[type(header)]
