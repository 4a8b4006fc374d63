"""Generates docs/formats.md: a diagram and a table for each header, and notes for writing a parser."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from mrc_conformance.tools.derived import layouts
from mrc_conformance.tools.derived.drawing import draw
from mrc_spec import catalogue, constants, formats, headers, psn
from mrc_spec.checksums import ICRC_SIZE, variant_bits
from mrc_spec.codec import Codec, Field
from mrc_spec.constants import Opcode

_BASES = {
    "text": "**From the specification's text**",
    "inferred": "**Inferred** in part",
    "inherited": "**Inherited**",
}
_REMARKS = {
    "bth": "`pad` counts a write's pad bytes, and `ts` says whether a write has a TSETH.",
    "aeth": (
        f"Any syndrome up to 0x{constants.ACK_SYNDROMES[-1]:02X} is an ACK, though MRC sends only the one "
        "named here."
    ),
    "seth": (
        f"PSNs count modulo 2^{psn.MODULUS.bit_length() - 1}. The packet that triggered the SACK is "
        "`cack_psn + ack_psn_offset`; but if `pr` is set, that field's bits are the `probe_id` being "
        "answered. The bitmap starts at `cack_psn + sack_offset`, and a set bit means received. Its first "
        "PSN is in the least significant bit, or on some devices the most (R5). `mpr` counts "
        f"{psn.MPR_UNIT} packets at a time."
    ),
    "tseth": f"With `tsr` clear, a timestamp ticks every {constants.TIMESTAMP_UNIT_NS} ns.",
    "eeth": "A device may send a shorter one. Read it as if zeros followed.",
}


def formats_page() -> str:
    blocks = [
        "*`mrc vectors generate` writes this page from `spec/mrc_spec/formats.py`. Edit that file instead.*",
        "# Packet formats",
        _paragraph(
            "These are the layouts that the suite itself uses. They were "
            "worked out from the specification's tables, without its figures; each header says how sure its "
            "layout is. R1, R2 and so on are [readings](requirements.md) of ambiguous passages."
        ),
        *_frame(),
        *_pad_and_icrc(),
        *_lengths(),
        "## Headers",
        _paragraph(
            "Every field is big-endian. In a diagram, bit 0 is the most significant bit of the row's first "
            "byte, dots are reserved bits (send zero, and ignore them), and a narrow field's name runs "
            "downwards. `x[15:8]` is part of a field, whose own bit 0 is its least significant. To read a "
            "field from a table, take its bytes as one number, apply the mask if it has one, and shift out "
            f"the mask's trailing zeros. {_signed_fields()}"
        ),
        *(block for codec in layouts.transport_codecs() for block in _header(codec)),
    ]
    return "\n\n".join(blocks) + "\n"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 110, break_long_words=False, break_on_hyphens=False)


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _frame() -> list[str]:
    tags = ", ".join(f"0x{ethertype:04X}" for ethertype in constants.VLAN_ETHERTYPES)
    return [
        "## A frame",
        "```text\nEthernet, [VLAN tags], [outer IPv6, [SRH]], IPv4 or IPv6, UDP, BTH, "
        "the opcode's headers, [payload, pad], iCRC\n```",
        _paragraph(
            f"Up to two VLAN tags may come first (EtherTypes {tags}). SRv6 adds the outer IPv6 header, whose "
            f"next header is {constants.PROTOCOL_IPV4} for IPv4, {constants.PROTOCOL_IPV6} for IPv6, or "
            f"{constants.PROTOCOL_ROUTING} for an SRH ({formats.ORIGINS['srh'].source}) that then names one "
            "of those two. UDP comes straight after the inner IP header, which has no options. Its "
            f"destination port is {constants.DEFAULT_UDP_PORT} or {constants.ROCE_UDP_PORT} (R1), and its "
            "checksum is zero in both IP versions. The second port is also RoCE's; there, MRC is told by an "
            f"opcode from 0x{constants.MRC_OPCODE_SPACE[0]:02X} to 0x{constants.MRC_OPCODE_SPACE[-1]:02X}."
        ),
        _table(
            ("Opcode", "Name", "After the BTH"),
            [(f"0x{opcode:02X}", opcode.name, _stack(opcode)) for opcode in Opcode],
        ),
        "A header in brackets is there only if the BTH's `ts` is set.",
    ]


def _stack(opcode: Opcode) -> str:
    always = layouts.stack_of(opcode, timestamped=False)
    parts = [
        layouts.abbreviation(name) if name in always else f"[{layouts.abbreviation(name)}]"
        for name in layouts.stack_of(opcode, timestamped=True)
    ]
    return ", ".join(parts + ["payload", "pad"] * (opcode in constants.WRITE_OPCODES))


def _pad_and_icrc() -> list[str]:
    return [
        "## Pad and iCRC",
        _paragraph(
            f"Zero bytes bring a write's payload up to a multiple of {layouts.PAD_MULTIPLE}, and the BTH's "
            "`pad` says how many there are. No field holds the payload's length: it is what lies between the "
            "headers and the pad."
        ),
        _paragraph(
            f"The iCRC is the last {ICRC_SIZE} bytes of the IP packet. Go by the IP length, since the UDP "
            "length may be another packet's, and Ethernet may add padding or an FCS. It is Ethernet's "
            "CRC-32, as zlib's `crc32` gives it (reflected polynomial 0xEDB88320; all ones in, inverted "
            "out), and is the one little-endian number in the frame. Run it over eight bytes of 0xFF, then "
            "over everything from the inner IP header up to the iCRC, with these fields set to all ones:"
        ),
        _table(
            ("Over", "Fields", "As bytes to OR in, by offset from the IP header"),
            [_variant_row(4, headers.IPV4), _variant_row(6, headers.IPV6)],
        ),
    ]


def _variant_row(version: int, ip: Codec[Any]) -> tuple[str, str, str]:
    size, bits = variant_bits(version)
    names, below = [], size * 8
    for codec in (ip, headers.UDP, headers.BTH):
        below -= codec.size * 8
        names += [
            f"`{codec.name}.{field.name}`"
            for field in codec.fields
            if field.name and bits >> below & codec.mask(field.name)
        ]
    masks = [f"{offset}: 0x{byte:02X}" for offset, byte in enumerate(bits.to_bytes(size)) if byte]
    return f"IPv{version}", ", ".join(names), ", ".join(masks)


def _lengths() -> list[str]:
    reasons = " or ".join(reason.name for reason in sorted(constants.TRIM_REASONS))
    return [
        "## Lengths that disagree on purpose",
        _paragraph(
            "**A trimmed request.** A congested switch cuts off a request's tail, and the iCRC with it, and "
            "marks the outermost IP header with a DSCP that is configured for the purpose. It may shorten "
            "that header's length or not (R26). The UDP length, and any inner IP length, still describe the "
            "whole request. So look at the DSCP before any length, and read only the headers that are whole. "
            "If the DSCPs are unknown, a request with fewer bytes than its UDP length was trimmed."
        ),
        _paragraph(
            f"**A NACK.** With reason {reasons}, its UDP length is copied from the request that it reports, "
            "and with other reasons it may be (R7). That can be more or less than the NACK's own size. Its "
            "IP length is right, and its iCRC covers the copied value."
        ),
    ]


def _signed_fields() -> str:
    signed = [
        f"`{codec.name}.{field.name}`"
        for codec in layouts.transport_codecs()
        for field in codec.fields
        if field.signed
    ]
    return f"Signed, in two's complement: {', '.join(signed) or 'none'}. All other fields are unsigned."


def _header(codec: Codec[Any]) -> list[str]:
    return [
        f"### {layouts.title(codec.name)}",
        _paragraph(f"{codec.size} bytes. {_origin(formats.ORIGINS[codec.name])}"),
        f"```text\n{draw(codec.fields)}\n```",
        _table(
            ("Field", "Bytes", "Bits", "Mask", "Values"),
            [_field_row(codec.name, field) for field in codec.fields if field.name],
        ),
        *([_paragraph(_REMARKS[codec.name])] if codec.name in _REMARKS else []),
    ]


def _origin(origin: formats.Origin) -> str:
    known = catalogue.readings()
    readings = [f"{name} ({known[name].subject})" if name in known else name for name in origin.readings]
    return (
        f"{_BASES[origin.basis]}: {origin.source}. Readings: {', '.join(readings) or 'none'}. "
        f"Revision {origin.revision}."
    )


def _field_row(header: str, field: Field) -> tuple[object, ...]:
    span = layouts.span_of(field)
    number = "0x{:02X}" if layouts.is_read_in_hex(field) else "{}"
    values = [f"{number.format(value)} {name}" for value, name in layouts.value_names(header, field).items()]
    return (
        f"`{field.name}`",
        f"{span.offset}-{span.offset + span.size - 1}" if span.size > 1 else span.offset,
        field.width,
        "" if span.is_full else f"0x{span.mask:0{span.size * 2}X}",
        "[see above](#a-frame)" if field.name == "opcode" else ", ".join(["signed"] * field.signed + values),
    )
