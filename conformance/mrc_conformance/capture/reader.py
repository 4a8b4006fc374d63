"""Reads pcap and pcapng, plain or gzipped, as a stream of Ethernet frames."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

from mrc_conformance.capture import layout
from mrc_conformance.errors import UsageError
from mrc_spec.constants import ETHERTYPE_IPV4, ETHERTYPE_IPV6

MAX_RECORD_BYTES = 16 * 1024 * 1024
_NO_MACS = bytes(12)


class Record(NamedTuple):
    time: int  # nanoseconds
    data: bytes  # with a blank Ethernet header if the link type has none
    uncaptured: int  # bytes that the snap length removed


class CutShort(Exception):
    """The file ends in the middle of a record. All before it has been read."""


class _Stream:
    def __init__(self, file: BufferedReader, name: str) -> None:
        self._file = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        self.name = name
        self.offset = 0

    def refuse(self, cause: str, offset: int) -> UsageError:
        return UsageError(f"{self.name}: at offset {offset}: {cause}")

    def read(self, size: int, *, may_end: bool = False) -> bytes:
        try:
            data = self._file.read(size)
        except EOFError:
            raise CutShort(f"{self.name} ends in the middle of its compressed data") from None
        except (OSError, zlib.error) as error:
            raise self.refuse(str(error), self.offset) from None
        self.offset += len(data)
        if len(data) < size and (data or not may_end):
            raise CutShort(f"{self.name} ends in the middle of a record, at offset {self.offset}")
        return data


def read_capture(file: BufferedReader, name: str) -> Iterator[Record]:
    """Raises UsageError for what is not a capture, and CutShort after the last whole record of one."""
    stream = _Stream(file, name)
    try:
        magic = stream.read(4)
    except CutShort:
        raise stream.refuse(
            "the file is empty" if not stream.offset else "too short to be a capture", 0
        ) from None
    if int.from_bytes(magic) == layout.SECTION:
        return _read_pcapng(stream, magic)
    for order in "<>":
        if tick := layout.PCAP_NANOSECONDS_PER_TICK.get(struct.unpack(f"{order}I", magic)[0]):
            return _read_pcap(stream, order, tick)
    raise stream.refuse(f"not a pcap or pcapng file (it starts with {magic.hex()})", 0)


def _read_pcap(stream: _Stream, order: str, tick: int) -> Iterator[Record]:
    link = _known_link(stream, struct.unpack(f"{order}16xI", stream.read(20))[0] & 0xFFFF, 20)
    while header := stream.read(16, may_end=True):
        seconds, ticks, captured, length = struct.unpack(f"{order}4I", header)
        if captured > MAX_RECORD_BYTES:
            raise stream.refuse(f"an impossible record length, {captured}", stream.offset - 8)
        yield Record(
            seconds * 10**9 + ticks * tick,
            _as_ethernet(link, stream.read(captured)),
            max(length - captured, 0),
        )


def _read_pcapng(stream: _Stream, first_word: bytes) -> Iterator[Record]:
    order, word = "<", first_word
    interfaces: list[tuple[int, int]] = []  # link type, ticks in a second
    while word:
        start, head = stream.offset - 4, stream.read(8)
        if int.from_bytes(word) == layout.SECTION:
            order, interfaces = ">" if int.from_bytes(head[4:]) == layout.BYTE_ORDER_MARK else "<", []
        kind, length = struct.unpack(f"{order}II", word + head[:4])
        if not 12 <= length <= MAX_RECORD_BYTES or length % 4:
            raise stream.refuse(f"an impossible block length, {length}", start + 4)
        body = (head[4:] + stream.read(length - 12))[:-4]
        try:
            if kind == layout.INTERFACE:
                link = _known_link(stream, struct.unpack_from(f"{order}H", body)[0], start + 8)
                interfaces.append((link, _ticks_per_second(body[8:], order)))
            elif kind == layout.ENHANCED_PACKET:
                interface, high, low, captured, size = struct.unpack_from(f"{order}5I", body)
                (link, rate), data = interfaces[interface], body[20 : 20 + captured]
                yield Record(
                    (high << 32 | low) * 10**9 // rate, _as_ethernet(link, data), max(size - len(data), 0)
                )
            elif kind == layout.SIMPLE_PACKET:
                (size,) = struct.unpack_from(f"{order}I", body)
                data = body[4 : 4 + size]
                yield Record(0, _as_ethernet(interfaces[0][0], data), size - len(data))
        except (struct.error, IndexError):
            raise stream.refuse("a block that is too short, or names no known interface", start) from None
        word = stream.read(4, may_end=True)


def _ticks_per_second(options: bytes, order: str) -> int:
    offset = 0
    while offset + 4 <= len(options):
        code, length = struct.unpack_from(f"{order}HH", options, offset)
        if code == layout.TIME_RESOLUTION and length:
            exponent = options[offset + 4]
            return 1 << (exponent & 0x7F) if exponent & 0x80 else int(10**exponent)
        offset += 4 + length + -length % 4
    return 10**6


def _known_link(stream: _Stream, link: int, offset: int) -> int:
    if link not in (layout.LINK_ETHERNET, layout.LINK_COOKED_V1, layout.LINK_COOKED_V2, *layout.LINK_RAW_IP):
        raise stream.refuse(f"link type {link} is not Ethernet, raw IP or Linux cooked", offset)
    return link


def _as_ethernet(link: int, data: bytes) -> bytes:
    if link == layout.LINK_COOKED_V1:
        return _NO_MACS + data[14:]
    if link == layout.LINK_COOKED_V2:
        return _NO_MACS + data[:2] + data[20:]
    if link in layout.LINK_RAW_IP:
        return _NO_MACS + (ETHERTYPE_IPV6 if data[:1] >= b"\x60" else ETHERTYPE_IPV4).to_bytes(2) + data
    return data
