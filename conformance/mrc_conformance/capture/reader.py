"""Reads pcap and pcapng as a stream of Ethernet frames."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mrc_conformance.capture import layout, links
from mrc_conformance.capture.sources import DECOMPRESSION_ERRORS, CaptureSource
from mrc_conformance.util.errors import UsageError

MAX_RECORD_BYTES = 16 * 1024 * 1024
_USUAL_SNAP_LENGTH = 256 * 1024  # Some writers exceed the snap length that they state, but not this one.
MOST_EXPANSION = 500  # Each frame's time and iCRC keep a real capture well below this.
_ALWAYS_EXPANDED = 8 << 20
_PCAP_HEADER_SIZE = 24
_CHUNK_BYTES = 128 * 1024  # Larger chunks push more out of the processor's cache.
_PACKET_HEADS = {
    (order, kind): struct.Struct(order + fields).unpack_from
    for order in "<>"
    for kind, fields in ((layout.ENHANCED_PACKET, "5I"), (layout.OBSOLETE_PACKET, "H2x4I"))
}
_BLOCK_HEADS = {order: struct.Struct(f"{order}II").unpack_from for order in "<>"}
_Record = tuple[int, bytes, int, int]
_UNKNOWN_COUNT = (1 << 64) - 1


class CaptureRecord(NamedTuple):
    time: int  # nanoseconds
    data: bytes  # with a blank Ethernet header if the link type has none
    uncaptured: int  # bytes that the snap length removed
    interface: int = 0


@dataclass
class FileInfo:
    """What the file's own metadata has said so far."""

    records: int = 0  # so the latest one's number, as Wireshark counts
    passed_over: Counter[str] = field(default_factory=Counter)  # records that hold no frame to judge, by kind
    interfaces: int = 0
    drops: int = 0  # frames that the capture itself missed


class CutShort(Exception):
    """The file ends in the middle of a record. Every earlier record has been read."""


class _Interface(NamedTuple):
    number: int  # counted across all the file's sections
    link: int
    snap_length: int
    ticks_per_second: int
    offset_ns: int


class _Stream:
    """Reads a file in chunks. `offset` is where the latest chunk starts in the uncompressed data."""

    def __init__(self, source: CaptureSource) -> None:
        self._source, self._read = source, source.from_the_start()
        self.name = source.name
        self.offset = 0

    def refuse(self, cause: str, at: int) -> UsageError:
        return UsageError(f"{self.name}: at offset {self.offset + at}: {cause}")

    def refill(self, chunk: bytes, at: int, size: int) -> bytes:
        """Returns the chunk from `at` on, extended to at least `size` bytes.

        The result is empty if the file ends at `at`.
        """
        self.offset += at
        parts, have = [chunk[at:]], len(chunk) - at
        while have < size:
            try:
                parts.append(self._read(_CHUNK_BYTES))
            except EOFError:
                raise CutShort(f"{self.name} ends in the middle of its compressed data") from None
            except DECOMPRESSION_ERRORS as error:
                raise self.refuse(str(error), have) from None
            if not parts[-1]:
                if have:
                    raise CutShort(
                        f"{self.name} ends in the middle of a record, at offset {self.offset + have}"
                    )
                break
            have += len(parts[-1])
            if self.offset + have > max(_ALWAYS_EXPANDED, MOST_EXPANSION * self._source.position):
                cause = (
                    f"it expands over {MOST_EXPANSION} times, as no real capture does; decompress it first"
                )
                raise self.refuse(cause, have)
        return b"".join(parts)


def read_capture(source: CaptureSource, file_info: FileInfo | None = None) -> Iterator[CaptureRecord]:
    """Returns an iterator over the file's records. It raises what `read_tuples` does."""
    return map(CaptureRecord._make, read_tuples(source, file_info))


def read_tuples(source: CaptureSource, file_info: FileInfo | None = None) -> Iterator[_Record]:
    """Returns an iterator over the fields of each `CaptureRecord`, since a plain tuple is far quicker.

    Raises UsageError if the file is not a valid capture. If the file ends within a record, the iterator
    raises CutShort after the last whole one.
    """
    try:
        stream, file_info = _Stream(source), file_info or FileInfo()
        chunk = stream.refill(b"", 0, 4)
    except CutShort:
        raise UsageError(f"{source.name}: at offset 0: too short to be a capture") from None
    if not chunk:
        raise stream.refuse("the file is empty", 0)
    if int.from_bytes(chunk[:4]) == layout.SECTION:
        return _read_pcapng(stream, chunk, file_info)
    for order in "<>":
        if tick := layout.PCAP_NANOSECONDS_PER_TICK.get(struct.unpack_from(f"{order}I", chunk)[0]):
            return _read_pcap(stream, chunk, order, tick, file_info)
    raise stream.refuse(f"not a pcap or pcapng file (it starts with {chunk[:4].hex()})", 0)


def _read_pcap(
    stream: _Stream, chunk: bytes, order: str, tick: int, file_info: FileInfo
) -> Iterator[_Record]:
    try:
        chunk, at = stream.refill(chunk, 0, _PCAP_HEADER_SIZE), _PCAP_HEADER_SIZE
    except CutShort:
        raise stream.refuse("too short to be a capture", 0) from None
    snap_length, link = struct.unpack_from(f"{order}16xII", chunk)
    link &= 0xFFFF  # The rest says whether frames have an FCS.
    largest = min(max(snap_length, _USUAL_SNAP_LENGTH), MAX_RECORD_BYTES)
    unpack, is_ethernet = struct.Struct(f"{order}4I").unpack_from, link == links.ETHERNET
    size = len(chunk)
    while True:
        if at + 16 > size:
            chunk, at = stream.refill(chunk, at, 16), 0
            if not (size := len(chunk)):
                return
        seconds, ticks, captured, length = unpack(chunk, at)
        if captured > largest or not (captured or length):
            raise stream.refuse(f"an impossible record length, {captured}", at + 8)
        start = at + 16
        if start + captured > size:
            chunk, start = stream.refill(chunk, at, 16 + captured), 16
            size = len(chunk)
        at = start + captured
        data, uncaptured = chunk[start:at], length - captured if length > captured else 0
        file_info.records += 1
        if not is_ethernet:
            if not (frame := _as_ethernet(link, data, uncaptured, file_info)):
                continue
            data, uncaptured = frame
        yield seconds * 1_000_000_000 + ticks * tick, data, uncaptured, 0


def _blocks(stream: _Stream, chunk: bytes) -> Iterator[tuple[int, int, str, bytes]]:
    """Yields each pcapng block's offset in the current chunk, its type, its byte order and its body."""
    order, at = "<", 0
    while True:
        if at + 12 > len(chunk):
            chunk, at = stream.refill(chunk, at, 12), 0
            if not chunk:
                return
        kind, length = _BLOCK_HEADS[order](chunk, at)
        if kind == layout.SECTION:  # This block type reads the same in either byte order.
            mark = chunk[at + 8 : at + 12]
            if layout.BYTE_ORDER_MARK not in (int.from_bytes(mark, "little"), int.from_bytes(mark)):
                raise stream.refuse("a section with no byte-order mark", at + 8)
            order = ">" if int.from_bytes(mark) == layout.BYTE_ORDER_MARK else "<"
            kind, length = _BLOCK_HEADS[order](chunk, at)
        if not 12 <= length <= MAX_RECORD_BYTES or length % 4:
            raise stream.refuse(f"an impossible block length, {length}", at + 4)
        if at + length > len(chunk):
            chunk, at = stream.refill(chunk, at, length), 0
        end = at + length
        if chunk[end - 4 : end] != chunk[at + 4 : at + 8]:
            raise stream.refuse(f"an impossible block length, {length}: its end gives another", at + 4)
        yield at, kind, order, chunk[at + 8 : end - 4]
        at = end


def _read_pcapng(stream: _Stream, chunk: bytes, file_info: FileInfo) -> Iterator[_Record]:
    interfaces: list[_Interface] = []
    time = 0
    dropped: dict[tuple[int, int], int] = {}  # Interface statistics are running totals.
    for start, kind, order, body in _blocks(stream, chunk):
        try:
            if unpack_head := _PACKET_HEADS.get((order, kind)):
                which, high, low, captured, size = unpack_head(body)
                if 20 + captured > len(body):
                    raise stream.refuse(f"an impossible record length, {captured}", start + 20)
                number, link, _, rate, offset_ns = interfaces[which]
                file_info.records += 1
                if rest := body[20 + captured + -captured % 4 :]:
                    options = _options(rest, order)
                    file_info.drops += _count(options.get(layout.PACKET_DROPS), order)
                    if _count(options.get(layout.PACKET_FLAGS), order) & layout.LINK_ERRORS:
                        file_info.passed_over[links.DAMAGED] += 1
                        continue
                uncaptured = size - captured if size > captured else 0
                if frame := _as_ethernet(link, body[20 : 20 + captured], uncaptured, file_info):
                    time = (high << 32 | low) * 1_000_000_000 // rate + offset_ns
                    yield time, *frame, number
            elif kind == layout.SIMPLE_PACKET:
                (size,), first = struct.unpack_from(f"{order}I", body), interfaces[0]
                data = body[4 : 4 + min(size, first.snap_length or size)]
                file_info.records += 1
                if frame := _as_ethernet(first.link, data, size - len(data), file_info):
                    yield time, *frame, first.number  # It has no time of its own.
            elif kind == layout.SECTION:
                interfaces = []
            elif kind == layout.INTERFACE:
                interfaces.append(_interface(order, body, file_info.interfaces))
                file_info.interfaces += 1
            elif kind == layout.INTERFACE_STATISTICS:
                number = interfaces[struct.unpack_from(f"{order}I", body)[0]].number
                for code in (layout.INTERFACE_DROPS, layout.SYSTEM_DROPS):
                    total = _count(_options(body[12:], order).get(code), order)
                    file_info.drops += max(total - dropped.get((number, code), 0), 0)
                    dropped[number, code] = max(total, dropped.get((number, code), 0))
        except (struct.error, IndexError):
            raise stream.refuse("a block that is too short, or names no known interface", start) from None


def _interface(order: str, body: bytes, number: int) -> _Interface:
    link, snap_length = struct.unpack_from(f"{order}H2xI", body)
    options = _options(body[8:], order)
    exponent = (options.get(layout.TIME_RESOLUTION) or b"\6")[0]
    rate = 1 << (exponent & 0x7F) if exponent & 0x80 else 10**exponent
    (offset_s,) = struct.unpack(f"{order}q", options.get(layout.TIME_OFFSET, bytes(8)))
    return _Interface(number, link, snap_length, rate, offset_s * 10**9)


def _options(data: bytes, order: str) -> dict[int, bytes]:
    found, offset = {}, 0
    while offset + 4 <= len(data):
        code, length = struct.unpack_from(f"{order}HH", data, offset)
        found[code] = data[offset + 4 : offset + 4 + length]
        offset += 4 + length + -length % 4
    return found


def _count(option: bytes | None, order: str) -> int:
    count = int.from_bytes(option or b"", "little" if order == "<" else "big")
    return 0 if count >= _UNKNOWN_COUNT else count


def _as_ethernet(link: int, data: bytes, uncaptured: int, file_info: FileInfo) -> tuple[bytes, int] | None:
    """Returns the frame and its uncaptured bytes. If the record holds none, it is counted and passed over."""
    if link == links.ETHERNET:
        return data, uncaptured
    try:
        if link not in links.TO_ETHERNET:
            raise links.Unreadable(f"link type {link}")
        return links.TO_ETHERNET[link](data, uncaptured)
    except links.Unreadable as what:
        file_info.passed_over[str(what)] += 1
        return None
