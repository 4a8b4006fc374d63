"""Finds the headers that come before a frame's BTH: Ethernet, VLAN tags, SRv6, IP and UDP.

`_walk` reads them one by one, and says what is wrong with them. Nearly every frame has the same headers as an
earlier one, so their `Layout` is remembered, and reads them all in one step.
"""

from collections.abc import Container
from functools import cache
from operator import itemgetter
from typing import Any

from mrc_spec import constants
from mrc_spec.codec import Codec, FrameError, unpacker
from mrc_spec.constants import PROTOCOL_UDP
from mrc_spec.headers import ETHERNET, IPV4, IPV6, SRH, UDP, VLAN, Ipv4, Ipv6, Srh
from mrc_spec.packets import Envelope

MAX_VLAN_TAGS = 2
_BY_ETHERTYPE: dict[int, Codec[Any]] = {constants.ETHERTYPE_IPV4: IPV4, constants.ETHERTYPE_IPV6: IPV6}
_BY_PROTOCOL: dict[int, Codec[Any]] = {constants.PROTOCOL_IPV4: IPV4, constants.PROTOCOL_IPV6: IPV6}
# Every field that `_walk` looks at, but for the UDP port.
_DECIDING = {
    ETHERNET: ("ethertype",),
    VLAN: ("ethertype",),
    IPV4: ("version", "ihl", "fragment_offset", "protocol"),
    IPV6: ("version", "next_header"),
    SRH: ("next_header", "length", "routing_type", "last_entry"),
    UDP: (),
}
_MOST_LAYOUTS = 6
_MOST_SIGNATURES = 256


class Layout:
    """Where the headers lie, in the frames that have one stack of them."""

    def __init__(self, tags: int, has_outer: bool, segments_size: int | None, ip: Codec[Any]) -> None:
        """`segments_size` is None if there is no SRH."""
        self.ip = ip
        self.outermost_start = self.ip_start = ETHERNET.size + tags * VLAN.size
        self._tag_starts = range(ETHERNET.size, self.outermost_start, VLAN.size)
        self._segments = slice(0, 0)
        places: dict[str, tuple[Codec[Any], int]] = {"eth": (ETHERNET, 0)}
        if has_outer:
            places["outer"] = IPV6, self.ip_start
            self.ip_start += IPV6.size
        if segments_size is not None:
            places["srh"] = SRH, self.ip_start
            self._segments = slice(self.ip_start + SRH.size, self.ip_start + SRH.size + segments_size)
            self.ip_start = self._segments.stop
        self.udp_start = self.ip_start + ip.size
        self.bth_start = self.udp_start + UDP.size
        places |= {"ip": (ip, self.ip_start), "udp": (UDP, self.udp_start)}
        # IPv6's length leaves its own header out, and IPv4's does not.
        self.length_from = self.outermost_start + (IPV6.size if has_outer or ip is IPV6 else 0)

        self._unpack = unpacker(Envelope, places)
        self.read = self._read_with_lists if tags or segments_size else self._unpack
        headers = [*places.values(), *((VLAN, start) for start in self._tag_starts)]
        self.signature_of = itemgetter(
            *(byte for codec, start in headers for byte in codec.bytes_of(start, *_DECIDING[codec]))
        )
        self.signatures: set[tuple[int, ...]] = set()  # Any frame with one of these has this layout.

    def _read_with_lists(self, frame: bytes, offset: int, /) -> Envelope:
        envelope = self._unpack(frame, offset)
        envelope.vlans = tuple([VLAN.unpack(frame, start) for start in self._tag_starts])
        envelope.segments = frame[self._segments]
        return envelope


_layout = cache(Layout)
_recent: list[Layout] = []


def read_envelope(frame: bytes, udp_ports: Container[int] | None) -> tuple[Envelope, Layout]:
    """Raises FrameError. `udp_ports` are the destination ports that mean MRC, or None for any."""
    for layout in _recent:
        if len(frame) >= layout.bth_start and layout.signature_of(frame) in layout.signatures:
            break
    else:
        layout = _walk(frame)
        if len(layout.signatures) < _MOST_SIGNATURES:
            layout.signatures.add(layout.signature_of(frame))
        _recent[:] = [layout, *(each for each in _recent if each is not layout)][:_MOST_LAYOUTS]
    envelope = layout.read(frame, 0)
    if udp_ports is not None and envelope.udp.dport not in udp_ports:
        raise FrameError(
            "udp", layout.udp_start, f"port {envelope.udp.dport} is not MRC's", other_traffic=True
        )
    return envelope, layout


def _walk(frame: bytes) -> Layout:
    ethertype, offset, tags = ETHERNET.unpack(frame, 0).ethertype, ETHERNET.size, 0
    while ethertype in constants.VLAN_ETHERTYPES and tags < MAX_VLAN_TAGS:
        ethertype, offset, tags = VLAN.unpack(frame, offset).ethertype, offset + VLAN.size, tags + 1
    if ethertype not in _BY_ETHERTYPE:
        raise FrameError("eth", 0, f"EtherType 0x{ethertype:04X} is not IP", other_traffic=True)

    ip_start, has_outer, segments_size = offset, False, None
    ip, protocol, offset = _read_ip(frame, offset, _BY_ETHERTYPE[ethertype])
    if protocol != PROTOCOL_UDP and type(ip) is Ipv6:
        if protocol == constants.PROTOCOL_ROUTING:
            srh = _read_srh(frame, offset)
            segments_size = srh.length * 8
            protocol, offset = srh.next_header, offset + SRH.size + segments_size
        if protocol not in _BY_PROTOCOL:
            raise FrameError("ipv6", ip_start, f"next header {protocol} is not MRC's", other_traffic=True)
        has_outer, ip_start = True, offset
        ip, protocol, offset = _read_ip(frame, offset, _BY_PROTOCOL[protocol])
    if protocol != PROTOCOL_UDP:
        raise FrameError(f"ipv{ip.version}", ip_start, f"protocol {protocol} is not UDP", other_traffic=True)
    if type(ip) is Ipv4 and (ip.ihl != 5 or ip.fragment_offset):
        cause = "a later fragment" if ip.fragment_offset else f"the header length is {ip.ihl} words, not 5"
        raise FrameError("ipv4", ip_start, cause, other_traffic=ip.ihl >= 5)
    UDP.unpack(frame, offset)  # It raises if the header is cut.
    return _layout(tags, has_outer, segments_size, IPV4 if type(ip) is Ipv4 else IPV6)


def _read_ip(frame: bytes, start: int, codec: Codec[Any]) -> tuple[Ipv4 | Ipv6, int, int]:
    """Returns the IP header, the protocol that it carries, and where that starts."""
    ip = codec.unpack(frame, start)
    if ip.version != (4 if codec is IPV4 else 6):
        raise FrameError(codec.name, start, f"the version is {ip.version}")
    return ip, ip.protocol if codec is IPV4 else ip.next_header, start + codec.size


def _read_srh(frame: bytes, start: int) -> Srh:
    srh = SRH.unpack(frame, start)
    if srh.routing_type != constants.ROUTING_TYPE_SRH:
        raise FrameError("srh", start, f"routing type {srh.routing_type} is not an SRH", other_traffic=True)
    size = min(srh.length * 8, len(frame) - start - SRH.size)
    if size < max(srh.length * 8, (srh.last_entry + 1) * 16):
        raise FrameError("srh", start, f"{size} bytes do not hold the segment list it describes")
    return srh
