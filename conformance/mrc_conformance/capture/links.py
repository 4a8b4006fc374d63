"""Turns a record of each link type into an Ethernet frame. The layouts are those of tcpdump.org's list."""

from collections.abc import Callable

from mrc_spec.constants import ETHERTYPE_IPV4, ETHERTYPE_IPV6

ETHERNET = 1
_NO_MACS = bytes(12)
_ERF_HEADER_SIZE, _ERF_EXTENSION_SIZE, _ERF_ETHERNET_PAD = 16, 8, 2
_ERF_MORE_HEADERS = 0x80
_ERF_ETHERNET_TYPES, _ERF_IP_TYPES = (2, 11, 16, 20), (22, 23)
_ERF_RECEIVE_ERROR = 0x10
DAMAGED = "flagged as damaged by the capture"


class Unreadable(Exception):
    """The record holds nothing that could be MRC. The message says what it holds."""


def behind_ethernet(ip_packet: bytes) -> bytes:
    return _NO_MACS + (ETHERTYPE_IPV6 if ip_packet[:1] >= b"\x60" else ETHERTYPE_IPV4).to_bytes(2) + ip_packet


def _from_erf(record: bytes, uncaptured: int) -> tuple[bytes, int]:
    """Endace's format, in which the length on the wire is the ERF header's and not the file's."""
    if len(record) < _ERF_HEADER_SIZE:
        raise Unreadable("too short or malformed to tell")
    kind, flags, wire_length = record[8], record[9], int.from_bytes(record[14:16])
    start, more = _ERF_HEADER_SIZE, kind & _ERF_MORE_HEADERS
    while more and start < len(record):
        start, more = start + _ERF_EXTENSION_SIZE, record[start] & _ERF_MORE_HEADERS
    kind &= ~_ERF_MORE_HEADERS
    if kind not in (*_ERF_ETHERNET_TYPES, *_ERF_IP_TYPES):
        raise Unreadable(f"ERF type {kind}")
    if flags & _ERF_RECEIVE_ERROR:
        raise Unreadable(DAMAGED)
    start += _ERF_ETHERNET_PAD if kind in _ERF_ETHERNET_TYPES else 0
    data = record[start : start + wire_length]  # The record may be padded.
    return data if kind in _ERF_ETHERNET_TYPES else behind_ethernet(data), wire_length - len(data)


def _from_ip(record: bytes, uncaptured: int) -> tuple[bytes, int]:
    return behind_ethernet(record), uncaptured


# Each takes a record and its uncaptured bytes, and gives the frame and its uncaptured bytes.
TO_ETHERNET: dict[int, Callable[[bytes, int], tuple[bytes, int]]] = {
    ETHERNET: lambda record, uncaptured: (record, uncaptured),
    **dict.fromkeys((12, 14, 101, 228, 229), _from_ip),  # Systems have numbered raw IP differently.
    113: lambda record, uncaptured: (_NO_MACS + record[14:], uncaptured),  # Linux cooked
    276: lambda record, uncaptured: (_NO_MACS + record[:2] + record[20:], uncaptured),  # Linux cooked v2
    197: _from_erf,
}
