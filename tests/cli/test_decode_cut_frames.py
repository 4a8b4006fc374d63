"""`mrc decode` and the page flag a frame that was cut short, and give no length that they cannot know."""

import json

import pytest

from capture_files import in_erspan, pcap
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.cli import main
from mrc_conformance.report.page.evidence import _decoded
from mrc_spec.constants import Opcode
from mrc_spec.encode import encode, trim
from mrc_spec.headers import Aeth, Bth, Eeth, Ethernet, Ipv4, Meth, Reth, Udp
from mrc_spec.packets import Ack, EndpointResponse, Envelope, Write


def envelope():
    return Envelope(Ethernet(), Ipv4(), Udp(50000, 4971))


# 74 bytes of headers, 501 of payload, 3 of pad and the iCRC
WRITE = encode(
    Write(envelope(), Bth(Opcode.WRITE_ONLY), Meth(0, 1), None, Reth(0, 1, 501), None, payload=bytes(501))
)
TRIMMED = trim(WRITE, 200, 9)
ACK = encode(Ack(envelope(), Bth(Opcode.ACK), Aeth()))
RESPONSE = encode(EndpointResponse(envelope(), Bth(Opcode.ENDPOINT_RESPONSE), Eeth(0, 77)))
BY_DSCP = ("--trimmed-dscp", "9")


def snapped(frame, size):
    return CaptureRecord(0, frame[:size], len(frame) - size)


def unsigned(frame, size):
    return CaptureRecord(0, frame[:size], 0)


@pytest.fixture
def shown(tmp_path, capsys):
    def show(record, *options):
        (tmp_path / "capture").write_bytes(pcap([record]))
        for form in ((), ("--json",)):
            assert main(["decode", str(tmp_path / "capture"), *options, *form]) == 0
        text, fields = capsys.readouterr().out.splitlines()
        return text, json.loads(fields)

    return show


@pytest.mark.parametrize(
    ("record", "options", "words", "length", "trimmed", "cut"),
    [
        (CaptureRecord(0, WRITE, 0), (), "501 B", 501, False, None),
        (CaptureRecord(0, TRIMMED, 0), (), "126 B  trimmed", 126, True, None),
        (snapped(WRITE, 128), (), "501 B", 501, False, (128, 454, 0)),
        (snapped(WRITE, 580), (), "501 B", 501, False, (580, 2, 0)),
        (CaptureRecord(0, WRITE, 4), (), "501 B", 501, False, (582, 4, 0)),
        (in_erspan([CaptureRecord(0, WRITE, 0)], 2, cut=128)[0], (), "501 B", 501, False, (128, 454, 0)),
        (snapped(ACK, 59), (), "ACK", 0, False, (59, 3, 0)),
        (snapped(TRIMMED, 128), (), "? B  trimmed  (", None, True, (128, 72, 0)),
        (snapped(TRIMMED, 60), (), "? B  trimmed  (", None, True, (60, 140, 0)),
        (unsigned(WRITE, 128), (), "? B  trimmed or cut", None, None, (128, 0, 454)),
        (snapped(WRITE[:200], 128), (), "? B  trimmed or cut", None, None, (128, 72, 382)),
        (unsigned(TRIMMED, 128), (), "? B  trimmed  (", None, True, (128, 0, 72)),
        (unsigned(trim(WRITE, 128, 9, stale_length=True), 128), BY_DSCP, "? B", None, True, (128, 0, 454)),
        (unsigned(WRITE, 128), BY_DSCP, "cut or malformed", None, None, (128, 0, 454)),
        (unsigned(ACK, 59), (), "cut or malformed", None, None, (59, 0, 3)),
        (snapped(WRITE, 64), (), "unreadable: reth", None, None, (64, 518, 0)),
        (snapped(WRITE, 20), (), "unreadable: ipv4", None, None, (20, 562, None)),
        (unsigned(WRITE, 20), (), "cut or malformed: ipv4", None, None, (20, 0, None)),
        (snapped(RESPONSE, 60), (), "unreadable: eeth", None, None, (60, len(RESPONSE) - 60, 0)),
        (snapped(WRITE, 128), ("--port", "1"), "not MRC", None, False, (128, 454, 0)),
    ],
)
def test_a_cut_is_flagged_and_no_length_is_guessed(shown, record, options, words, length, trimmed, cut):
    text, fields = shown(record, *options)
    assert words in text
    assert ("cut short" in text) == bool(cut)
    assert fields["cut"] == (cut and dict(zip(("captured", "uncaptured", "unexplained"), cut, strict=True)))
    assert (fields.get("payload_length"), fields["trimmed"]) == (length, trimmed)


@pytest.mark.parametrize("cut", [snapped, unsigned])
def test_no_cut_at_any_byte_gives_a_wrong_length(cut):
    for size in range(1, len(WRITE)):
        headers = _decoded(cut(WRITE, size), 0).headers
        assert f"cut short at {size} bytes" in headers["cut"]["frame"]
        if rest := headers.get("rest"):
            assert rest == {"payload": "501 B" if cut is snapped else "unknown", "icrc": "cut off"}


def test_a_cut_inside_the_headers_leaves_those_before_it(shown):
    fields = shown(snapped(WRITE, 64))[1]
    assert (fields["mrc"], fields["bth"]["opcode"], fields["error"]["header"]) == (
        None,
        Opcode.WRITE_ONLY,
        "reth",
    )


def test_a_cut_does_not_excuse_a_malformed_frame(shown):
    text, fields = shown(snapped(WRITE[:24] + b"??" + WRITE[26:], 128))
    assert "  malformed: ipv4 at offset 14: checksum 0x3F3F is wrong  (cut short" in text
    assert fields["mrc"] is False
