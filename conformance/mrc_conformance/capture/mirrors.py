"""Takes a mirrored frame out of what the mirror put around it: GRE, ERSPAN, VXLAN, TZSP or a timestamp."""

import zlib
from typing import NamedTuple

from mrc_conformance.capture.links import behind_ethernet
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.judge.trace import FCS_SIZE
from mrc_spec import constants, headers

MAX_TUNNELS = 2
_PROTOCOL_GRE = 47
_CHECKSUM, _KEY, _SEQUENCE = 0x8000, 0x2000, 0x1000
_ERSPAN_I_OR_II, _ERSPAN_III, _BRIDGED = 0x88BE, 0x22EB, 0x6558
_TRUNCATED, _SESSION = 0x400, 0x3FF
_IP_FRAME_TYPE = 2
_MORE_FRAGMENTS = 1
_MELLANOX, _MELLANOX_HEADER_SIZE = 0x8949, 22  # as SONiC's Everflow tests expect
_VXLAN_PORTS, _VXLAN_HAS_A_VNI = (4789, 8472), 0x08  # The second port is Linux's default.
_TZSP_PORT, _TZSP_PACKETS, _TZSP_ETHERNET = 37008, (0, 1), 1
_TZSP_PADDING, _TZSP_END = 0, 1
_ARISTA, _ARISTA_TIMESTAMP = 0xD28B, 1
_ARISTA_TIMESTAMP_SIZES = {0x10: 8, 0x20: 6}  # by a nibble of the version


class Mirrored(NamedTuple):
    record: CaptureRecord
    truncated: bool  # The mirror cut the frame, and does not say by how much.
    session: tuple[bytes, int]
    sequence: int | None


class IpHeader(NamedTuple):
    ip: headers.Ipv4 | headers.Ipv6
    payload_start: int
    end: int  # where its length field says that the packet ends


def outermost_ip(frame: bytes) -> IpHeader | None:
    """Returns the first IP header of an Ethernet frame, or None if it has none."""
    start = headers.ETHERNET.size
    while (ethertype := int.from_bytes(frame[start - 2 : start])) in constants.VLAN_ETHERTYPES:
        start += headers.VLAN.size
    if ethertype == constants.ETHERTYPE_IPV4 and len(frame) >= start + headers.IPV4.size:
        ipv4 = headers.IPV4.unpack(frame, start)
        return IpHeader(ipv4, start + ipv4.ihl * 4, start + ipv4.length)
    if ethertype == constants.ETHERTYPE_IPV6 and len(frame) >= start + headers.IPV6.size:
        ipv6, start = headers.IPV6.unpack(frame, start), start + headers.IPV6.size
        return IpHeader(ipv6, start, start + ipv6.length)
    return None


class _Cursor:
    """Reads a tunnel's header, field by field."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data, self.offset = data, offset

    def take(self, size: int) -> int:
        self.offset += size
        return int.from_bytes(self._data[self.offset - size : self.offset])

    @property
    def at_the_end(self) -> bool:
        return self.offset >= len(self._data)


class _Tunnel(NamedTuple):
    """What a tunnel's header says of the frame that follows it."""

    truncated: bool = False
    is_ip: bool = False
    session: int = 0
    sequence: int | None = None


def _read_gre(cursor: _Cursor) -> _Tunnel | None:
    """RFC 2890, with ERSPAN as in draft-foschiano-erspan."""
    flags, kind = cursor.take(2), cursor.take(2)
    cursor.take(4 * (bool(flags & _CHECKSUM) + bool(flags & _KEY)))
    sequence = cursor.take(4) if flags & _SEQUENCE else None
    first_word, is_ip = 0, False
    if kind == _ERSPAN_III:
        first_word, _, last_word = cursor.take(4), cursor.take(4), cursor.take(4)
        cursor.take(8 * (last_word & 1))  # the platform's sub-header
        is_ip = last_word >> 10 & 0x1F == _IP_FRAME_TYPE
    elif kind == _ERSPAN_I_OR_II and sequence is not None:
        first_word, _ = cursor.take(4), cursor.take(4)
    elif kind == _MELLANOX:
        cursor.take(_MELLANOX_HEADER_SIZE)
    elif kind not in (_ERSPAN_I_OR_II, _BRIDGED):
        return None
    return _Tunnel(bool(first_word & _TRUNCATED), is_ip, first_word & _SESSION, sequence)


def _read_udp_tunnel(cursor: _Cursor) -> _Tunnel | None:
    _, port, _ = cursor.take(2), cursor.take(2), cursor.take(4)
    if port in _VXLAN_PORTS:  # RFC 7348
        return _Tunnel() if cursor.take(8) >> 56 & _VXLAN_HAS_A_VNI else None
    if port != _TZSP_PORT:
        return None
    version, kind, encapsulation = cursor.take(1), cursor.take(1), cursor.take(2)
    if version != 1 or kind not in _TZSP_PACKETS or encapsulation != _TZSP_ETHERNET:
        return None
    while not cursor.at_the_end and (tag := cursor.take(1)) != _TZSP_END:
        if tag != _TZSP_PADDING:
            cursor.take(cursor.take(1))
    return _Tunnel()


def unwrap(record: CaptureRecord) -> Mirrored | None:
    """Returns the frame inside a mirror's tunnel, or None if the record is not such a tunnel."""
    if not (outer := outermost_ip(record.data)):
        return None
    ip, start, end = outer
    if isinstance(ip, headers.Ipv4) and ip.fragment_offset:
        return None
    protocol = ip.protocol if isinstance(ip, headers.Ipv4) else ip.next_header
    read = {_PROTOCOL_GRE: _read_gre, constants.PROTOCOL_UDP: _read_udp_tunnel}.get(protocol)
    cursor = _Cursor(record.data, start)
    if not (read and (tunnel := read(cursor))):
        return None
    wire_end = len(record.data) + record.uncaptured
    truncated = end > wire_end or (isinstance(ip, headers.Ipv4) and bool(ip.flags & _MORE_FRAGMENTS))
    data = record.data[cursor.offset : end]
    uncaptured = max(min(end, wire_end) - max(len(record.data), cursor.offset), 0)
    inner = CaptureRecord(
        record.time, behind_ethernet(data) if tunnel.is_ip else data, uncaptured, record.interface
    )
    return Mirrored(inner, truncated or tunnel.truncated, (ip.src, tunnel.session), tunnel.sequence)


def without_a_timestamp_header(frame: bytes) -> bytes:
    """Removes the header that an Arista switch puts after the source MAC or a VLAN tag, if there is one."""
    start = headers.ETHERNET.size
    while (ethertype := int.from_bytes(frame[start - 2 : start])) in constants.VLAN_ETHERTYPES:
        start += headers.VLAN.size
    if ethertype != _ARISTA:
        return frame
    cursor = _Cursor(frame, start)
    subtype, version = cursor.take(2), cursor.take(2)
    size = _ARISTA_TIMESTAMP_SIZES.get(version & 0xF0) if subtype == _ARISTA_TIMESTAMP else None
    return frame[: start - 2] + frame[cursor.offset + size :] if size else frame


def ends_in_its_fcs(frame: bytes) -> bool:
    return zlib.crc32(frame[:-FCS_SIZE]).to_bytes(FCS_SIZE, "little") == frame[-FCS_SIZE:]


def as_truncated(record: CaptureRecord) -> CaptureRecord:
    """Returns the record with the bytes that it lacks, by its IP length, counted as uncaptured."""
    if ends_in_its_fcs(record.data):  # The mirror computed a new FCS over the bytes that it kept.
        record = record._replace(data=record.data[:-FCS_SIZE])
    outer = outermost_ip(record.data)
    lacking = outer.end - len(record.data) if outer else 0
    return record._replace(uncaptured=max(record.uncaptured, lacking))


class Unwrapper:
    """Unwraps a capture's frames, and counts those that each mirror session's sequence numbers skip."""

    _MOST_SESSIONS = 4096
    _MOST_REORDERED = 1024

    def __init__(self) -> None:
        self.lost = 0
        self._highest: dict[tuple[bytes, int], int] = {}

    def inner(self, record: CaptureRecord) -> CaptureRecord:
        """Returns the mirrored frame, or the record itself if nothing is around it."""
        for depth in range(MAX_TUNNELS + 1):
            if (data := without_a_timestamp_header(record.data)) is not record.data:
                record = record._replace(data=data)
            if depth == MAX_TUNNELS or not (mirrored := unwrap(record)):
                break
            record = as_truncated(mirrored.record) if mirrored.truncated else mirrored.record
            if mirrored.sequence is not None:
                self._count(mirrored.session, mirrored.sequence)
        return record

    def _count(self, session: tuple[bytes, int], sequence: int) -> None:
        if session not in self._highest and len(self._highest) >= self._MOST_SESSIONS:
            return
        step = sequence - self._highest.setdefault(session, sequence)
        if -self._MOST_REORDERED < step < 0:
            self.lost = max(self.lost - 1, 0)  # It was only late.
        else:
            # Some switches send a constant and some keep only 16 bits, so only a forward jump is a loss.
            self.lost += max(step - 1, 0)
            self._highest[session] = sequence
