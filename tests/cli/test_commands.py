import gzip
import json
import struct
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import strategies
from helpers import AGENT, ROOT, execute, mrc
from mrc_conformance.capture.reader import CutShort, read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.capture.writer import pcapng
from mrc_conformance.judge.trace import Frame
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue
from mrc_spec.constants import Opcode
from mrc_spec.encode import encode
from mrc_spec.headers import Bth, CcState, Ethernet, Ipv4, Seth, Udp
from mrc_spec.packets import Envelope, Sack

SACK = encode(
    Sack(
        Envelope(Ethernet(), Ipv4(bytes([192, 0, 2, 2]), bytes([192, 0, 2, 1])), Udp(50000, 4791)),
        Bth(Opcode.SACK, dqp=5, psn=10),
        Seth(cack_psn=10, ack_psn_offset=-2, sack_bitmap=0b111001),
        CcState(ooo_count=3),
    )
)
FRAMES = [SACK, bytes(60), SACK[:-1] + b"?", SACK[:60]]


def pcap(frames, order="<", link=1):
    records = (struct.pack(f"{order}4I", 1, 0, len(frame), len(frame)) + frame for frame in frames)
    return struct.pack(f"{order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link) + b"".join(records)


def as_pcapng(frames):
    return pcapng([Frame(number, 10**9, 1, True, data, None) for number, data in enumerate(frames, 1)], {})


@pytest.mark.parametrize(
    "content",
    [pcap(FRAMES), pcap(FRAMES, ">"), gzip.compress(pcap(FRAMES)), as_pcapng(FRAMES)],
    ids=lambda _: "",
)
def test_decode_json(tmp_path, content):
    (tmp_path / "capture").write_bytes(content)
    good, other, corrupt, cut = map(
        json.loads, mrc("decode", "--json", tmp_path / "capture").stdout.splitlines()
    )
    assert (good["frame"], good["mrc"], good["trimmed"], good["icrc_ok"], good["time_ns"]) == (
        1,
        True,
        False,
        True,
        10**9,
    )
    assert (good["bth"]["opcode"], good["seth"]["ack_psn_offset"], good["cc_state"]["ooo_count"]) == (
        0xDC,
        -2,
        3,
    )
    assert (other["mrc"], other["error"], corrupt["icrc_ok"], cut["error"]["header"]) == (
        False,
        None,
        False,
        "ipv4",
    )


def test_decode_shows_what_precedes_a_cut(tmp_path):
    (tmp_path / "capture").write_bytes(pcap(FRAMES)[:-5])
    with (tmp_path / "capture").open("rb") as capture:
        result = mrc("decode", "-", stdin=capture)
    assert (result.status, len(result.stdout.splitlines())) == (0, 3)
    assert "192.0.2.2 -> 192.0.2.1  qp 0x000005  SACK           cack 10  have 13..15  for 8" in result.stdout
    assert "ends in the middle of a record" in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "at offset 0: the file is empty"),
        (b"hello, world", "at offset 0: not a pcap"),
        (pcap(FRAMES, link=105), "cannot be read: link type 105"),
        (pcap([]) + struct.pack("<4I", 0, 0, 1 << 31, 0), "at offset 32: an impossible record length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_decode_refuses_what_is_no_capture(tmp_path, content, cause):
    (tmp_path / "capture").write_bytes(content)
    result = mrc("decode", tmp_path / "capture")
    assert (result.status, cause in result.stderr) == (2, True)


@given(st.data(), st.sampled_from([pcap(FRAMES), as_pcapng(FRAMES), gzip.compress(pcap(FRAMES), mtime=0)]))
def test_a_damaged_capture_is_read_or_refused(tmp_path_factory, data, content):
    path = tmp_path_factory.getbasetemp() / "damaged-capture"
    path.write_bytes(data.draw(strategies.damaged(content)))
    try:
        assert all(record.uncaptured >= 0 for record in read_capture(CaptureSource(str(path))))
    except (UsageError, CutShort) as error:
        assert str(error).startswith(str(path))


def test_requirements():
    entries = {entry["id"]: entry for entry in json.loads(mrc("requirements", "--json").stdout)}
    assert list(entries) == list(catalogue.requirements())
    gap = entries["MRC-7.5.2-6"]
    assert (gap["level"], gap["role"], gap["faults"], gap["untestable"]) == (
        "MUST",
        "rsp",
        ["no-sack-when-gap-fills", "one-pending-ack-request", "delayed-sack-has-no-timer"],
        None,
    )
    assert "responder/sack_follows_when_the_gap_before_an_ack_request_fills" in gap["cases"]
    assert entries["MRC-7.5-5"]["untestable"]
    assert (
        "83 requirements: 82 with cases, 82 with a seeded fault"
        in mrc("requirements", "--role", "rsp").stdout
    )
    assert "R3: spdcid" in mrc("requirements", "7.5.5-2").stdout
    assert len(json.loads(mrc("requirements", "--readings", "--json").stdout)) == 35


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--device", "absent.yaml"], "cannot read absent.yaml"),
        (["run", "--device", "a.yaml", "--agent", "x"], "not both"),
        (["run", "--agent", "/no/such/agent"], "cannot start the agent"),
        (["run", "--agent", "'open"], "No closing quotation"),
        (["run", "--agent", AGENT, "--fault", "rnr-nak"], "give them to `mrc agent`"),
        (["run", "--fault", "rnr-nack"], "did you mean rnr-nak?"),
        (["run", "--variant", "rnr-nak"], "there is no variant"),
        (["run", "--requirement", "MRC-1-1"], "there is no requirement"),
        (["run", "-k", "and and"], "-k"),
        (["run", "--seed", "-1"], "the seed must be"),
        (["run", "--resume"], "needs the --out folder"),
        (["run", "--resume", "--out", "absent"], "cannot read"),
        (["run", "--out", "/dev/null/out"], "cannot write"),
        (["decode", "absent.pcap"], "cannot read absent.pcap"),
        (["agent", "--fault", "none"], "there is no fault"),
        (["init", "."], "is a folder"),
    ],
)
def test_bad_usage_is_exit_2_with_the_cause(tmp_path, arguments, message):
    result = mrc(*arguments, cwd=tmp_path)
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"construct", "pytest", "rich", "scapy", "yaml"}), (["run", "-k", "ecn_mark"], {"scapy"})],
)
def test_libraries_are_imported_only_when_needed(arguments, unwanted):
    result = execute([sys.executable, "-X", "importtime", "-m", "mrc_conformance", *arguments])
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "mrc_conformance.cli" in imported
    assert imported.isdisjoint(unwanted)


def test_a_requirement_leads_to_the_lines_that_define_it():
    (entry,) = mrc("requirements", "MRC-7.5.2-6", "--json").report
    assert entry["folder"] == "mrc_conformance/suite/sacks"
    named = {each["name"]: each["defined_in"] for each in entry["rules"]} | entry["defined_in"]
    assert named.keys() > {*entry["cases"], *entry["faults"]}
    for name, place in named.items():
        file, line = place.split(":")
        start = (ROOT / "conformance" / file).read_text().splitlines()[int(line) - 1 :][:4]
        assert "transcript_" in name or name.split("/")[-1] in " ".join(start)
    text = mrc("requirements", "MRC-7.5.2-6").stdout
    assert all(place in text for place in named.values())
