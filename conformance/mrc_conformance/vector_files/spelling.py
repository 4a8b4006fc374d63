"""Converts frames and headers to the vectors' JSON. Fields of up to 32 bits are numbers, the rest hex."""

import ipaddress
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.codec import Codec
from mrc_spec.decode import decode
from mrc_spec.packets import EndpointResponse, Packet, Trimmed, Write

H = TypeVar("H")
Entry = dict[str, Any]
WIDEST_NUMBER = 32  # bits; many JSON parsers round a much wider number
_ANY_DSCP = range(64)


def vector(name: str, why: str, requirements: str, readings: Mapping[str, str] = {}, **body: Any) -> Entry:
    """Returns a vector.

    `requirements` are ids without "MRC-", separated by spaces. `readings` maps each reading to the option
    that the vector takes, or to "" if any option fits.
    """
    ids = [f"MRC-{each}" for each in requirements.split()]
    return {"id": name, "why": why, "requirements": ids, "readings": dict(readings), **body}


def address(text: str) -> bytes:
    return ipaddress.ip_address(text).packed


def spelt(header: Any) -> Entry:
    entry: Entry = {}
    for field in headers.CODECS[type(header)].fields:
        if field.name:
            value = getattr(header, field.name)
            if field.is_bytes:
                entry[field.name] = value.hex()
            elif field.width > WIDEST_NUMBER:
                entry[field.name] = f"{value:0{-(-field.width // 4)}x}"
            else:
                entry[field.name] = int(value)
    return entry


def header_from(codec: Codec[H], entry: Entry) -> H:
    values = {}
    for field in codec.fields:
        if field.name:
            value = entry[field.name]
            if isinstance(value, str):
                value = bytes.fromhex(value) if field.is_bytes else int(value, 16)
            values[field.name] = value
    return codec.header(**values)


def stack(packet: Packet) -> Iterator[tuple[str, Any]]:
    """Yields the name and value of each of the packet's headers, in wire order."""
    envelope = packet.envelope
    named = [
        ("eth", envelope.eth),
        *zip(("vlan", "inner_vlan"), envelope.vlans, strict=False),
        *((name, getattr(envelope, name)) for name in ("outer", "srh", "ip", "udp")),
        *((name, getattr(packet, name)) for name in ("bth", *packet.STACK)),
    ]
    return ((name, header) for name, header in named if header)


def fields_of(packet: Packet) -> Entry:
    fields = {name: spelt(header) for name, header in stack(packet)}
    if packet.envelope.srh:
        fields["srh"]["segments"] = packet.envelope.segments.hex()
    return fields


def encapsulation_of(packet: Packet) -> str:
    envelope = packet.envelope
    return "srv6_srh" if envelope.srh else "srv6" if envelope.outer else f"ipv{envelope.ip.version}"


def described(frame: bytes, *, trimmed: bool = False) -> Entry:
    packet = decode(frame, trimmed_dscps=_ANY_DSCP if trimmed else ())
    offsets, start = {}, 0
    for name, header in stack(packet):
        offsets[name] = start
        start += headers.CODECS[type(header)].size + len(packet.envelope.segments) * (name == "srh")
    offsets["payload"] = start = start - (packet.missing_bytes if isinstance(packet, EndpointResponse) else 0)
    icrc = None
    if not isinstance(packet, Trimmed):
        offsets["icrc"] = start = start + len(packet.payload) + packet.bth.pad * isinstance(packet, Write)
        icrc = frame[start : start + ICRC_SIZE].hex()
    return {
        "encapsulation": encapsulation_of(packet),
        "trimmed": trimmed,
        "offsets": offsets,
        "fields": fields_of(packet),
        "payload_length": len(packet.payload),
        "icrc": icrc,
        "bytes": frame.hex(),
    }


def payload_of(entry: Entry) -> bytes:
    start = entry["offsets"]["payload"]
    return bytes.fromhex(entry["bytes"])[start : start + entry["payload_length"]]
