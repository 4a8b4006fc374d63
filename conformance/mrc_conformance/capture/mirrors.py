"""Takes a mirrored frame out of its GRE tunnel: ERSPAN I, II and III, and plain bridging."""

import zlib
from typing import NamedTuple

from mrc_conformance.capture.reader import CaptureRecord, behind_ethernet
from mrc_conformance.judge.trace import FCS_SIZE
from mrc_spec import constants, headers

MAX_TUNNELS = 2
_PROTOCOL_GRE = 47
_CHECKSUM, _KEY, _SEQUENCE = 0x8000, 0x2000, 0x1000
_ERSPAN_I_OR_II, _ERSPAN_III, _BRIDGED = 0x88BE, 0x22EB, 0x6558
_TRUNCATED, _SESSION = 0x400, 0x3FF
_IP_FRAME_TYPE = 2
_MORE_FRAGMENTS = 1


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


def unwrap(record: CaptureRecord) -> Mirrored | None:
    """Returns the frame inside a mirror's tunnel, or None if the record is not such a tunnel."""
    if not (outer := outermost_ip(record.data)):
        return None
    ip, offset, end = outer
    if isinstance(ip, headers.Ipv4):
        if ip.protocol != _PROTOCOL_GRE or ip.fragment_offset:
            return None
    elif ip.next_header != _PROTOCOL_GRE:
        return None
    wire_end = len(record.data) + record.uncaptured
    truncated = end > wire_end or (isinstance(ip, headers.Ipv4) and bool(ip.flags & _MORE_FRAGMENTS))

    def take(size: int) -> int:
        nonlocal offset
        offset += size
        return int.from_bytes(record.data[offset - size : offset])

    flags, kind = take(2), take(2)
    offset += 4 * (bool(flags & _CHECKSUM) + bool(flags & _KEY))
    sequence = take(4) if flags & _SEQUENCE else None
    first_word, is_ip = 0, False
    if kind == _ERSPAN_III:
        first_word, _, last_word = take(4), take(4), take(4)
        offset += 8 * (last_word & 1)  # the platform's sub-header
        is_ip = last_word >> 10 & 0x1F == _IP_FRAME_TYPE
    elif kind == _ERSPAN_I_OR_II and sequence is not None:
        first_word, _ = take(4), take(4)
    elif kind not in (_ERSPAN_I_OR_II, _BRIDGED):
        return None
    data, uncaptured = record.data[offset:end], max(min(end, wire_end) - max(len(record.data), offset), 0)
    inner = record._replace(data=behind_ethernet(data) if is_ip else data, uncaptured=uncaptured)
    return Mirrored(
        inner, truncated or bool(first_word & _TRUNCATED), (ip.src, first_word & _SESSION), sequence
    )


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
    """Unwraps one file's frames, and counts the gaps in each mirror session's sequence numbers."""

    _MOST_SESSIONS = 4096

    def __init__(self) -> None:
        self.lost = 0
        self._sequences: dict[tuple[bytes, int], int] = {}

    def inner(self, record: CaptureRecord) -> CaptureRecord:
        """Returns the mirrored frame, or the record itself if it is not a tunnel."""
        for _ in range(MAX_TUNNELS):
            if not (mirrored := unwrap(record)):
                break
            record = as_truncated(mirrored.record) if mirrored.truncated else mirrored.record
            last, sequence = self._sequences.get(mirrored.session), mirrored.sequence
            if sequence is not None and (last is not None or len(self._sequences) < self._MOST_SESSIONS):
                # Some switches send a constant and some keep only 16 bits, so only a forward jump counts as a
                # loss.
                step = sequence - (sequence if last is None else last)
                self.lost += max(step - 1, 0)
                self._sequences[mirrored.session] = sequence
        return record
