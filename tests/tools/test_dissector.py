"""The Lua dissector, in a real tshark. Each run reads many frames, as starting one is what takes the time."""

import json
import os
import random
import shutil
import struct
import sys
import tempfile
from collections import defaultdict
from copy import deepcopy
from pathlib import Path

import pytest

from helpers import ROOT, execute, mrc, need_tool
from mrc_conformance.tools.derived.dissector import lua_source
from mrc_conformance.tools.derived.layouts import transport_codecs
from mrc_spec import headers, psn
from mrc_spec.constants import DEFAULT_UDP_PORT, ROCE_UDP_PORT, NackReason, Opcode
from mrc_spec.decode import FrameError, decode
from mrc_spec.encode import encode
from mrc_spec.headers import Aeth, Bth, CcState, Ethernet, Ipv4, Ipv6, Meth, Neth, Reth, Seth, Udp
from mrc_spec.packets import Ack, Envelope, Foreign, Nack, Sack, Write

VECTORS = ROOT / "vectors/mrc_vectors"
FRAMES = json.loads((VECTORS / "frames.json").read_text())["vectors"]
INVALID = json.loads((VECTORS / "invalid_frames.json").read_text())["vectors"]
HEADER_FIELDS = {
    f"mrc.{codec.name}.{field.name}": (codec, field)
    for codec in transport_codecs()
    for field in codec.fields
    if field.name
}
OTHER_FIELDS = [
    *("mrc.payload", "mrc.payload_length", "mrc.icrc", "mrc.icrc.status", "mrc.eeth.missing_bytes"),
    *("mrc.seth.received_psn", "mrc.seth.missing_psn", "mrc.seth.trigger_psn", "mrc.seth.probe_id"),
    *("mrc.seth.reserved", "mrc.trimmed", "mrc.cut", "mrc.malformed", "mrc.borrowed_length"),
    *("_ws.lua.error", "_ws.col.Info"),
]
BAD, GOOD, UNCHECKED = "012"
NOBODY = 65534


def tshark(capture, *options, lua=None):
    """With no preferences or plugins of the user's; and not as root, for whom 4.4 loads no scripts."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "frames.pcap").write_bytes(capture)
        if lua:
            (home / "mrc.lua").write_text(lua)
            options += (f"-Xlua_script:{home / 'mrc.lua'}",)
        for path in (home, *home.iterdir()):
            path.chmod(0o755)
        environment = os.environ | {"HOME": name, "WIRESHARK_CONFIG_DIR": name}
        done = execute(
            [need_tool("tshark"), "-nr", "frames.pcap", *options], cwd=home, env=environment, **user
        )
    assert done.status == 0 and "Lua" not in done.stderr, done.stderr
    return done.stdout


def table(capture, fields, *options, lua=None):
    lines = tshark(capture, "-Tfields", *(f"-e{field}" for field in fields), *options, lua=lua).splitlines()
    return [{k: v for k, v in zip(fields, line.split("\t"), strict=True) if v} for line in lines]


def pcap(frames):
    """A frame is its bytes, or those and the length that they were cut from."""
    records = [each if isinstance(each, tuple) else (each, len(each)) for each in frames]
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(
        struct.pack("<4I", 0, 0, len(data), size) + data for data, size in records
    )


def dissect(frames, *options, lua=None):
    rows = table(pcap(frames), [*HEADER_FIELDS, *OTHER_FIELDS], *options, lua=lua or lua_source())
    assert len(rows) == len(frames)
    assert [number for number, row in enumerate(rows) if "_ws.lua.error" in row] == []
    return rows


def header_values(row):
    return {name: int(text, 0) for name, text in row.items() if name in HEADER_FIELDS}


def expected_values(vector):
    """Fields past the end of a short EETH are zeros in a vector, and absent from the tree."""
    end = vector["offsets"]["payload"]
    return {
        name: int(value, 16) if isinstance(value := vector["fields"][codec.name][field.name], str) else value
        for name, (codec, field) in HEADER_FIELDS.items()
        if codec.name in vector["fields"]
        and vector["offsets"][codec.name] * 8 + field.start + field.width <= end * 8
    }


def numbers(row, name):
    return [int(text, 0) for text in row.get(name, "").split(",") if text]


def envelope(ip=Ipv4, sport=50000, dport=DEFAULT_UDP_PORT):
    return Envelope(Ethernet(), ip(), Udp(sport, dport))


def sack(where=None, **seth):
    return Sack(where or envelope(), Bth(Opcode.SACK, dqp=7), Seth(**seth), CcState(rcvd_bytes=9))


def write(where=None):
    bth = Bth(Opcode.WRITE_ONLY, dqp=7, psn=41, a=1)
    return Write(where or envelope(), bth, Meth(msn=1), None, Reth(dmalen=99), None, payload=bytes(range(99)))


def test_every_field_of_every_vector():
    outermost = [each["fields"].get("outer", each["fields"]["ip"]) for each in FRAMES if each["trimmed"]]
    dscps = ",".join({str(ip["dscp"]) for ip in outermost})
    frames = [bytes.fromhex(each["bytes"]) for each in FRAMES]
    for vector, frame, row in zip(
        FRAMES, frames, dissect(frames, f"-omrc.trimmed_dscps:{dscps}"), strict=True
    ):
        start, size = vector["offsets"]["payload"], vector["payload_length"]
        assert header_values(row) == expected_values(vector), vector["id"]
        assert row.get("mrc.payload", "") == frame[start : start + size].hex(), vector["id"]
        assert int(row.get("mrc.payload_length", 0)) == size, vector["id"]
        assert row.get("mrc.icrc") == (vector["icrc"] and f"0x{vector['icrc']}"), vector["id"]
        assert row["mrc.icrc.status"] == (UNCHECKED if vector["trimmed"] else GOOD), vector["id"]
        assert ("mrc.trimmed" in row) == vector["trimmed"] and "mrc.malformed" not in row, vector["id"]


def test_wiresharks_own_infiniband_dissector_agrees_on_the_bth():
    names = {"opcode": "opcode", "se": "se", "m": "m", "padcnt": "pad", "tver": "tver", "p_key": "p_key"}
    names |= {"destqp": "dqp", "a": "a", "psn": "psn"}
    fields = [f"infiniband.bth.{name}" for name in (*names, "reserved7")]
    capture = (VECTORS / "frames.pcap").read_bytes()
    rows = table(capture, fields, f"-dudp.port=={DEFAULT_UDP_PORT},infiniband")
    for vector, row in zip(FRAMES, rows, strict=True):
        bth = vector["fields"]["bth"]
        # InfiniBand reserves the seven bits that hold MRC's own flags.
        expected = [
            *(bth[name] for name in names.values()),
            bth["rtx"] << 5 | bth["ts"] << 4 | bth["inv_res"],
        ]
        seen = [int({"True": "1", "False": "0"}.get(row[field], row[field]), 0) for field in fields]
        assert seen == expected, vector["id"]


def odd_frames():
    nack = Nack(envelope(Ipv6), Bth(Opcode.NACK), Neth(NackReason.TRIMMED, nack_psn=5, tx_timestamp=77))
    whole, wrapping = encode(write()), psn.MODULUS - 3
    quoted = whole[headers.ETHERNET.size : 90]
    icmp = headers.IPV4.pack(Ipv4(protocol=1, length=28 + len(quoted))) + bytes([3, 3, *bytes(6)]) + quoted
    gre = headers.IPV4.pack(Ipv4(protocol=47, length=24 + len(whole))) + bytes.fromhex("00006558")
    return {
        "write": whole,
        "wrapping": encode(sack(cack_psn=wrapping, sack_offset=-1, sack_bitmap=0b1011010, ack_psn_offset=5)),
        "probe reply": encode(sack(pr=1, ack_psn_offset=-2)),
        "reserved": encode(sack(reserved=1 << headers.SETH.size * 8 - 1, mpr=3)),
        "nak": encode(Ack(envelope(), Bth(Opcode.ACK, psn=4), Aeth(0x62, 3))),
        **{f"nack {size}": encode(nack, udp_length=size) for size in (24, 40, 4000)},
        "trailer": encode(nack, udp_length=4000) + b"\xee" * 8,
        "trimmed": whole[:100],
        "snapped": (whole[:100], len(whole)),
        "snapped in a header": (encode(sack(cack_psn=8))[:72], len(encode(sack()))),
        "quoted": whole[: headers.ETHERNET.size] + icmp,
        "wrong udp length": encode(sack(), udp_length=400),
        "no room": encode(Foreign(envelope(), Bth(Opcode.SACK), payload=bytes(8))),
        "mirrored": whole[: headers.ETHERNET.size] + gre + whole,
        "roce port": encode(write(envelope(dport=ROCE_UDP_PORT))),
        **{f"from {port}": encode(write(envelope(sport=port))) for port in (53, 123, 4789, ROCE_UDP_PORT)},
        "own port": encode(write(envelope(dport=6000))),
        "to another service": encode(Foreign(envelope(sport=DEFAULT_UDP_PORT, dport=50000), Bth(0x0A))),
        **{each["id"]: bytes.fromhex(each["bytes"]) for each in (*INVALID, *FRAMES)},
    }


@pytest.fixture(scope="module")
def odd():
    frames = odd_frames()
    return dict(zip(frames, dissect(list(frames.values()), "-dudp.port==6000,mrc"), strict=True))


@pytest.mark.parametrize(
    ("name", "info"),
    [
        ("write", "WRITE_ONLY qp=0x000007 psn=41 msn=1 len=99 [AR]"),
        ("wrapping", "SACK qp=0x000007 cack=16777213 have=16777215..0,2 for=2"),
        ("probe reply", "SACK qp=0x000007 cack=0 probe=0xfffe"),
        ("nak", "NAK REMOTE_ACCESS_ERROR qp=0x000000 psn=4 msn=3"),
        ("nack 4000", "NACK TRIMMED qp=0x000000 psn=5"),
        ("trimmed", "WRITE_ONLY qp=0x000007 psn=41 msn=1 len=26 [trimmed, AR]"),
        ("snapped", "WRITE_ONLY qp=0x000007 psn=41 msn=1 len=99 [cut, AR]"),
        ("snapped in a header", "SACK qp=0x000007 cack=8 for=8 [cut]"),
        ("wrong udp length", "SACK qp=0x000007 cack=0 for=0 [malformed]"),
        ("no room", "SACK qp=0x000000 [malformed]"),
    ],
)
def test_the_info_column(odd, name, info):
    assert odd[name]["_ws.col.Info"] == info


def test_a_sack_is_shown_as_psns(odd):
    assert numbers(odd["wrapping"], "mrc.seth.received_psn") == [psn.MODULUS - 3, psn.MODULUS - 1, 0, 2]
    assert numbers(odd["wrapping"], "mrc.seth.missing_psn") == [psn.MODULUS - 2, 1]
    assert numbers(odd["wrapping"], "mrc.seth.trigger_psn") == [2]
    assert numbers(odd["probe reply"], "mrc.seth.probe_id") == [0xFFFE]
    assert "mrc.seth.trigger_psn" not in odd["probe reply"]


def test_preferences_turn_the_bitmap_round_and_the_icrc_check_off():
    frame = encode(sack(cack_psn=100, sack_offset=1, sack_bitmap=psn.mirrored(0b110)))
    (row,) = dissect([frame], "-omrc.bit_order:msb_first", "-omrc.check_icrc:false")
    assert numbers(row, "mrc.seth.received_psn") == [102, 103]
    assert row["mrc.icrc.status"] == UNCHECKED


@pytest.mark.parametrize("name", ["nack 24", "nack 40", "nack 4000", "trailer"])
def test_a_trim_nack_is_read_by_its_ip_length(odd, name):
    row = odd[name]
    assert (row["mrc.neth.tx_timestamp"], row["mrc.icrc.status"]) == ("77", GOOD)
    assert "mrc.borrowed_length" in row and "mrc.malformed" not in row and "mrc.trimmed" not in row


def test_without_dscps_a_trim_is_known_by_its_length(odd):
    for vector in FRAMES:
        is_short = len(vector["bytes"]) // 2 < vector["offsets"]["udp"] + vector["fields"]["udp"]["length"]
        assert ("mrc.trimmed" in odd[vector["id"]]) == (vector["trimmed"] and is_short), vector["id"]


@pytest.mark.parametrize("name", ["snapped", "quoted"])
def test_a_cut_that_no_switch_made_is_no_trim(odd, name):
    assert "mrc.cut" in odd[name] and "mrc.trimmed" not in odd[name]
    assert (odd[name]["mrc.payload_length"], odd[name]["mrc.icrc.status"]) == ("99", UNCHECKED)


@pytest.mark.parametrize(
    "name", ["mirrored", "roce port", "own port", "from 53", "from 123", "from 4789", "from 4791"]
)
def test_ports_and_a_mirrors_tunnel_make_no_difference(odd, name):
    # The iCRC covers the ports; and 4.4 fills its column fields before a postdissector has run.
    ignored = {"mrc.icrc": "", "_ws.col.Info": ""}
    assert odd[name] | ignored == odd["write"] | ignored


def test_a_datagram_that_is_only_from_mrcs_port_is_left_alone(odd):
    assert header_values(odd["to another service"]) == {}


def test_a_short_eeth_and_reserved_bits_are_pointed_out(odd):
    short = [each for each in FRAMES if "mrc.eeth.missing_bytes" in odd[each["id"]]]
    assert short
    for vector in short:
        missing = decode(bytes.fromhex(vector["bytes"])).missing_bytes
        assert numbers(odd[vector["id"]], "mrc.eeth.missing_bytes") == [missing]
    assert odd["reserved"]["mrc.seth.reserved"] == "80".ljust(headers.SETH.size * 2, "0")
    assert "mrc.seth.reserved" not in odd["wrapping"]


def test_the_icrc_of_each_invalid_vector_is_judged_as_the_decoder_does(odd):
    statuses = set()
    for vector in INVALID:
        try:
            expected = {True: GOOD, False: BAD, None: UNCHECKED}[
                decode(bytes.fromhex(vector["bytes"])).icrc_ok
            ]
        except FrameError:
            continue
        assert odd[vector["id"]]["mrc.icrc.status"] == expected, vector["id"]
        statuses.add(expected)
    assert statuses >= {GOOD, BAD}


def test_damage_causes_no_lua_error():
    chance, frames, by_shape = random.Random(1), [], defaultdict(list)
    for vector in FRAMES:
        frame, headers_end = bytes.fromhex(vector["bytes"]), vector["offsets"]["payload"]
        by_shape[vector["fields"]["bth"]["opcode"]].append(vector)
        for _ in range(4):
            damaged = bytearray(frame[: headers_end + 40])
            for _ in range(chance.randint(1, 6)):
                damaged[chance.randrange(headers.ETHERNET.size, headers_end)] = chance.randrange(256)
            frames.append(bytes(damaged))
    for vector in (chance.choice(alike) for alike in by_shape.values()):
        frame, start = bytes.fromhex(vector["bytes"]), vector["offsets"]["bth"]
        packet = decode(frame)
        for size in range(start, min(len(frame), start + 56)):
            short = Foreign(deepcopy(packet.envelope), packet.bth, payload=frame[start:size])
            frames += [frame[:size], (frame[:size], len(frame)), encode(short, icrc=b"")]
    rows = dissect(frames)
    assert all(sum(note in row for row in rows) > 100 for note in ("mrc.malformed", "mrc.cut", "mrc.trimmed"))


def test_plain_roce_is_dissected_as_without_the_plugin():
    frames = []
    for opcode, size in ((0x04, 16), (0x0A, 32), (0x11, 4), (0x64, 40), (0x81, 16), (0xFF, 8), (0x0A, 3)):
        for ip in (Ipv4, Ipv6):
            frame = encode(
                Foreign(envelope(ip, dport=ROCE_UDP_PORT), Bth(opcode, dqp=9), payload=bytes(size))
            )
            frames += [frame, frame[:-9], (frame[:-9], len(frame))]
    plain, plugged = tshark(pcap(frames), "-PV"), tshark(pcap(frames), "-PV", lua=lua_source())
    assert plain.count("Base Transport Header") > len(frames) // 2
    # Wireshark lists every dissector that a frame passed through, even one that added nothing.
    assert plugged != plain and plugged.replace(":udp:mrc:", ":udp:") == plain


EDITS = {
    '"rqmsn" / BitsInteger(16),': '"rqmsn" / BitsInteger(48),',
    'Padding(9),\n    "m" / BitsInteger(2),': 'Padding(6),\n    "m" / BitsInteger(2),',
    '"sack_bitmap" / BitsInteger(64),': '"sack_bitmap" / BitsInteger(56),\n    Padding(11),',
}
AFTER_THE_EDIT = """
import json
from dataclasses import asdict
from scapy.layers.l2 import Ether
from mrc_conformance import scapy_layers
from mrc_conformance.tools.derived import diagrams, dissector
from mrc_spec.encode import encode
from test_dissector import sack, write

bitmap = 1 << 55 | 8
report = sack(m=2, ack_psn_offset=-7, entropy=0xF1E2D3C4, cack_psn=50, sack_offset=-1, sack_bitmap=bitmap)
request = write()
request.meth.rqmsn = 1 << 47 | 5
frames, values = [encode(report), encode(request)], []
for frame, name, header in zip(frames, ("SETH", "METH"), (report.seth, request.meth)):
    values.append({key: value for key, value in asdict(header).items() if key != "reserved"})
    assert values[-1].items() <= Ether(frame)[f"Mrc{name}"].fields.items()
print(json.dumps([list(map(bytes.hex, frames)), values, dissector.lua_source(), diagrams.formats_page()]))
"""


def test_the_dissector_layers_and_diagrams_follow_an_edit_of_the_formats(tmp_path):
    formats = shutil.copytree(ROOT / "spec/mrc_spec", tmp_path / "mrc_spec") / "formats.py"
    text = formats.read_text()
    for old, new in EDITS.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    formats.write_text(text)
    search_path = os.pathsep.join((str(tmp_path), str(ROOT / "tests"), str(ROOT / "tests/tools")))
    done = execute([sys.executable, "-c", AFTER_THE_EDIT], env=os.environ | {"PYTHONPATH": search_path})
    frames, (seth, meth), source, page = done.report

    report, request = dissect(list(map(bytes.fromhex, frames)), lua=source)
    assert {name: int(report[f"mrc.seth.{name}"], 0) for name in seth} == seth
    assert {name: int(request[f"mrc.meth.{name}"], 0) for name in meth} == meth
    assert numbers(report, "mrc.seth.received_psn") == [52, 104]
    assert (request["mrc.reth.dmalen"], request["mrc.icrc.status"]) == ("99", GOOD)
    assert "| `rqmsn` | 0-5 | 48 |" in page and "| `entropy` | 3-7 | 32 | 0x07FFFFFFF8 |" in page


def test_the_command_replaces_only_its_own_file(tmp_path):
    ours, link, theirs = tmp_path / "mrc.lua", tmp_path / "link.lua", tmp_path / "theirs.lua"
    assert mrc("dissector", cwd=tmp_path).status == 0
    ours.write_text(ours.read_text()[:300])
    link.symlink_to(ours)
    theirs.write_bytes(b"\xff-- by hand\n")
    assert mrc("dissector", link).status == 0
    assert link.is_symlink() and ours.read_text() == mrc("dissector", "-").stdout == lua_source()
    for path, complaint in (
        (theirs, "did not write it"),
        (tmp_path, "is a folder"),
        (theirs / "mrc.lua", "cannot write"),
        (tmp_path / ("x" * 300), "cannot write"),
    ):
        refused = mrc("dissector", path)
        assert refused.status == 2 and complaint in refused.stderr
    assert theirs.read_bytes() == b"\xff-- by hand\n"
    assert sorted(tmp_path.iterdir()) == [link, ours, theirs]
