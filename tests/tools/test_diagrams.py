"""The page of formats, read back as the author of a parser would."""

import json
import re
import zlib

import pytest
from construct import BitsInteger, BitStruct, Padding

from helpers import ROOT
from mrc_conformance.tools.derived.diagrams import formats_page
from mrc_conformance.tools.derived.drawing import draw
from mrc_conformance.tools.derived.layouts import transport_codecs
from mrc_spec.codec import fields_of
from mrc_spec.formats import ORIGINS

PAGE = formats_page()
SECTIONS = {section.split()[0].lower(): section for section in PAGE.split("\n### ")[1:]}
FRAMES = json.loads((ROOT / "vectors/mrc_vectors/frames.json").read_text())["vectors"]


def rows(text, first_cell):
    lines = re.findall(rf"^\| ({first_cell} \|.*)\|$", text, re.M)
    return [[cell.strip(" `") for cell in line.split("|")] for line in lines]


def read_header(name, data):
    values = {}
    for field, span, width, mask, notes in rows(SECTIONS[name], r"`\w+`"):
        first, last = int(span.split("-")[0]), int(span.split("-")[-1])
        value = int.from_bytes(data[first : last + 1].ljust(last + 1 - first, b"\0"))
        if mask:
            value = (value & int(mask, 16)) // (int(mask, 16) & -int(mask, 16))
        values[field] = value - (value >> int(width) - 1 << int(width)) if "signed" in notes else value
    return values, int(re.search(r"^(\d+) bytes\.", SECTIONS[name], re.M)[1])


def test_a_parser_made_from_the_page_reads_every_whole_vector():
    stacks = {int(opcode, 16): stack.lower().split(", ") for opcode, _, stack in rows(PAGE, "0x..")}
    variant = {int(name[-1]): re.findall(r"(\d+): (0x..)", masks) for name, _, masks in rows(PAGE, r"IPv\d")}
    for vector in (each for each in FRAMES if not each["trimmed"]):
        frame, offsets = bytes.fromhex(vector["bytes"]), vector["offsets"]
        rest = frame[offsets["bth"] : offsets["icrc"]]
        bth, _ = read_header("bth", rest)
        stack = [name.strip("[]") for name in stacks[bth["opcode"]] if bth["ts"] or "[" not in name]
        found = {}
        for name in ["bth", *filter(SECTIONS.get, stack)]:
            found[name], size = read_header(name, rest)
            rest = rest[size:]
        assert found == {
            name: {key: int(value, 16) if isinstance(value, str) else value for key, value in fields.items()}
            for name, fields in vector["fields"].items()
            if offsets[name] >= offsets["bth"]
        }, vector["id"]
        assert len(rest) - bth["pad"] * ("pad" in stack) == vector["payload_length"], vector["id"]

        covered = bytearray(frame[offsets["ip"] : offsets["icrc"]])
        for offset, mask in variant[covered[0] >> 4]:
            covered[int(offset)] |= int(mask, 16)
        assert zlib.crc32(b"\xff" * 8 + covered).to_bytes(4, "little").hex() == vector["icrc"], vector["id"]


def owners_of_bits(diagram):
    """The name that the picture puts over each bit; None for a reserved one."""
    key, owners = dict(re.findall(r"^ +([A-Z]): (.*)", diagram, re.M)), []
    for row in re.split(r"^ *\+[-+]+$", diagram, flags=re.M)[1:-1]:
        lines = row.strip("\n").splitlines()
        assert int(lines[0].split("|")[0]) * 8 == len(owners)
        for cell in zip(*(line.split("|")[1:-1] for line in lines), strict=True):
            label = "".join(piece.strip(" .") for piece in cell)
            owners += [key.get(label, label).split("[")[0] or None] * ((len(cell[0]) + 1) // 2)
    return owners


@pytest.mark.parametrize("codec", transport_codecs(), ids=lambda codec: codec.name)
def test_a_header_has_its_bits_drawn_in_place_and_its_origin_stated(codec):
    section, origin = SECTIONS[codec.name], ORIGINS[codec.name]
    diagram = re.search(r"```text\n(.*?)\n```", section, re.S)[1]
    assert owners_of_bits(diagram) == [field.name for field in codec.fields for _ in range(field.width)]
    stated = " ".join(section.split("```")[0].split())
    assert origin.basis in re.search(r"\*\*(.*)\*\*", stated)[1].lower()
    assert all(part in stated for part in (origin.source, *origin.readings, f"Revision {origin.revision}"))


def test_narrow_and_split_fields_and_a_last_short_row_stay_readable():
    layout = BitStruct(
        "ack" / BitsInteger(1), "urgently" / BitsInteger(1), Padding(22), "split" / BitsInteger(24)
    )
    assert draw(fields_of(layout)).splitlines()[2:] == [
        "     +-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+",
        "   0 |a|A|. . . . . . . . . . . . . . . . . . . . . .|  split[23:16] |",
        "     |c| |. . . . . . . . . . . . . . . . . . . . . .|               |",
        "     |k| |. . . . . . . . . . . . . . . . . . . . . .|               |",
        "     +-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+",
        "   4 |          split[15:0]          |",
        "     +-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+",
        "     A: urgently",
    ]
