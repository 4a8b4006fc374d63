"""The Wireshark dissector: `dissector.lua`, with the layouts and constants filled in."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from mrc_conformance.tools.derived import layouts
from mrc_spec import constants, headers, psn
from mrc_spec.checksums import ICRC_SIZE, variant_bits
from mrc_spec.codec import Codec, Field
from mrc_spec.constants import Opcode

SIGNATURE = "-- MRC for Wireshark. `mrc dissector` wrote this file, and will replace it if asked to again.\n"
_PLACE_FOR_TABLES = "--[[ generated tables ]]\n"
_WIDEST_MASK = 4  # bytes; a Lua number cannot hold a wider mask for Wireshark 4.0
_LINE = 110


class _Hex(int):
    def __str__(self) -> str:
        return f"0x{self:02X}"


def lua_source() -> str:
    template = files("mrc_conformance.tools.derived").joinpath("dissector.lua").read_text(encoding="utf-8")
    tables = "".join(f"local {name} = {_lua(value)}\n" for name, value in _tables().items())
    return SIGNATURE + template.replace(_PLACE_FOR_TABLES, tables)


def _tables() -> dict[str, object]:
    tunnel_protocols = (constants.PROTOCOL_IPV4, constants.PROTOCOL_IPV6, constants.PROTOCOL_ROUTING)
    return {
        "MRC_PORT": constants.DEFAULT_UDP_PORT,
        "ROCE_PORT": constants.ROCE_UDP_PORT,
        "PSN_MODULUS": psn.MODULUS,
        "ICRC_SIZE": ICRC_SIZE,
        "UDP_SIZE": headers.UDP.size,
        "ECN_CONGESTED": constants.ECN_CONGESTED,
        "TUNNEL_PROTOCOLS": dict.fromkeys(tunnel_protocols, True),
        "OPCODE_SPACE": _bounds(constants.MRC_OPCODE_SPACE),
        "ACK_SYNDROMES": _bounds(constants.ACK_SYNDROMES),
        "IP": {4: _ip(headers.IPV4, 4), 6: _ip(headers.IPV6, 6)},
        "OPCODES": {_Hex(opcode): _opcode(opcode) for opcode in Opcode},
        "HEADERS": [_header(codec) for codec in layouts.transport_codecs()],
    }


def _bounds(values: range) -> dict[str, int]:
    return {"first": _Hex(values[0]), "last": _Hex(values[-1])}


def _ip(codec: Codec[Any], version: int) -> dict[str, object]:
    size, variant = variant_bits(version)
    return {
        "size": codec.size,
        "uncounted": codec.size if version == 6 else 0,
        **{
            field.name: {"start": field.start, "width": field.width}
            for field in codec.fields
            if field.name in ("dscp", "ecn", "length", "next_header")
        },
        "variant_bits": _nonzero_bytes(variant, size),
    }


def _nonzero_bytes(bits: int, size: int) -> dict[int, int]:
    return {offset: _Hex(byte) for offset, byte in enumerate(bits.to_bytes(size)) if byte}


def _opcode(opcode: Opcode) -> dict[str, object]:
    return {
        "name": opcode.name,
        "write": opcode in constants.WRITE_OPCODES,
        "trimmable": opcode in layouts.TRIMMABLE_OPCODES,
        "stack": layouts.stack_of(opcode, timestamped=False),
        "timestamped_stack": layouts.stack_of(opcode, timestamped=True),
    }


def _header(codec: Codec[Any]) -> dict[str, object]:
    named = codec.mask(*(field.name for field in codec.fields if field.name))
    return {
        "name": codec.name,
        "title": layouts.title(codec.name),
        "size": codec.size,
        "reserved_bits": _nonzero_bytes(named ^ (1 << codec.size * 8) - 1, codec.size),
        "fields": [_field(codec.name, field) for field in codec.fields if field.name],
    }


def _field(header: str, field: Field) -> dict[str, object]:
    span = layouts.span_of(field)
    if field.is_bytes or field.width > 64:
        kind = "bytes"
    else:
        bits = 64 if field.width > 32 else min(span.size * 8, 32)
        kind = f"int{bits}" if field.signed else f"uint{bits}"
    return {
        "name": field.name,
        "start": field.start,
        "width": field.width,
        "kind": kind,
        "signed": field.signed,
        "hex": layouts.is_read_in_hex(field),
        "mask": _Hex(span.mask) if not span.is_full and span.size <= _WIDEST_MASK else None,
        "names": layouts.value_names(header, field) or None,
    }


def _lua(value: object, indent: str = "") -> str:
    """Returns the value as a Lua literal. Keys set to None or False are left out, since nil is false too."""
    inner = indent + "    "
    if isinstance(value, Mapping):
        items = [
            f"{key if isinstance(key, str) else f'[{key}]'} = {_lua(each, inner)}"
            for key, each in value.items()
            if each is not None and each is not False
        ]
    elif isinstance(value, list):
        items = [_lua(each, inner) for each in value]
    else:
        return json.dumps(value) if isinstance(value, str | bool) else str(value)
    line = f"{{ {', '.join(items)} }}" if items else "{}"
    if len(indent + line) < _LINE and "\n" not in line:
        return line
    return "{\n" + "".join(f"{inner}{item},\n" for item in items) + indent + "}"
