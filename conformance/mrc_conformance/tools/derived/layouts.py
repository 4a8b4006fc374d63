"""Header titles, value names and header stacks, shared by the dissector, scapy layers and diagrams."""

from enum import IntEnum
from typing import Any, NamedTuple

from mrc_spec import headers, packets
from mrc_spec.codec import Codec, Field
from mrc_spec.constants import (
    IMMEDIATE_OPCODES,
    WRITE_OPCODES,
    EndpointOp,
    NackReason,
    Opcode,
    PathMark,
    Syndrome,
)

PAD_MULTIPLE = 4
TRIMMABLE_OPCODES = WRITE_OPCODES | {Opcode.PROBE}

_PACKETS: dict[int, type[packets.Packet]] = {
    **dict.fromkeys(WRITE_OPCODES, packets.Write),
    Opcode.ACK: packets.Ack,
    Opcode.ENDPOINT_REQUEST: packets.EndpointRequest,
    Opcode.ENDPOINT_RESPONSE: packets.EndpointResponse,
    Opcode.SACK: packets.Sack,
    Opcode.NACK: packets.Nack,
    Opcode.PROBE: packets.Probe,
}
_ENVELOPE = (headers.Ethernet, headers.Vlan, headers.Ipv4, headers.Ipv6, headers.Srh, headers.Udp)
_PURPOSES = {
    "bth": "base transport",
    "meth": "message numbers",
    "tseth": "timestamp",
    "reth": "RDMA target",
    "immdt": "immediate data",
    "aeth": "transport ACK or NAK",
    "seth": "selective acknowledgement",
    "cc_state": "congestion state",
    "neth": "negative acknowledgement",
    "peth": "reliability probe",
    "erth": "endpoint request",
    "eeth": "endpoint response",
}
_VALUE_NAMES: dict[tuple[str, str | None], type[IntEnum]] = {
    ("bth", "opcode"): Opcode,
    ("aeth", "syndrome"): Syndrome,
    ("seth", "m"): PathMark,
    ("neth", "nack_reason"): NackReason,
    ("erth", "op"): EndpointOp,
    ("eeth", "op"): EndpointOp,
}
_READ_IN_HEX = {
    *("opcode", "p_key", "var_res", "dqp", "va", "r_key", "value", "syndrome", "entropy", "spdcid"),
    *("dpdcid", "sack_bitmap", "nack_reason", "vendor_info", "probe_id", "port_status_mask"),
}


class Span(NamedTuple):
    """The bytes that a field overlaps, and the field's mask when they are read as one big-endian number."""

    offset: int
    size: int
    mask: int

    @property
    def is_full(self) -> bool:
        return self.mask.bit_count() == self.size * 8


def span_of(field: Field) -> Span:
    offset, skipped = divmod(field.start, 8)
    size = (skipped + field.width + 7) // 8
    return Span(offset, size, (1 << field.width) - 1 << size * 8 - skipped - field.width)


def transport_codecs() -> list[Codec[Any]]:
    """Returns the codecs of the BTH and of every header that can follow it."""
    return [codec for header, codec in headers.CODECS.items() if header not in _ENVELOPE]


def stack_of(opcode: int, *, timestamped: bool) -> list[str]:
    """Returns the names of the headers after the BTH, or an empty list for an opcode that MRC lacks."""
    optional = {"tseth": timestamped, "immdt": opcode in IMMEDIATE_OPCODES}
    return [name for name in _PACKETS.get(opcode, packets.Foreign).STACK if optional.get(name, True)]


def abbreviation(header: str) -> str:
    return "ImmDt" if header == "immdt" else header.upper()


def title(header: str) -> str:
    return f"{abbreviation(header)} ({_PURPOSES[header]})" if header in _PURPOSES else abbreviation(header)


def value_names(header: str, field: Field) -> dict[int, str]:
    return {member.value: member.name for member in _VALUE_NAMES.get((header, field.name), ())}


def is_read_in_hex(field: Field) -> bool:
    return field.name in _READ_IN_HEX and not field.signed
