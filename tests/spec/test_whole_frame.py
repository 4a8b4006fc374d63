"""The Construct definition of a whole frame, against the fast decoder and encoder."""

from dataclasses import asdict

import pytest
from construct import ConstructError
from hypothesis import assume, given
from hypothesis import strategies as st

import strategies
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.frame import FRAME
from mrc_spec.headers import Aeth, Bth, Ethernet, Ipv4, Udp
from mrc_spec.packets import Ack, Envelope

ACK = encode(Ack(Envelope(Ethernet(), Ipv4(), Udp(50000, 4971)), Bth(0xD1, dqp=7, psn=41), Aeth(0x1F, 1)))


def named_fields(header):
    return header and {name: value for name, value in asdict(header).items() if name != "reserved"}


def as_fields(packet):
    envelope = packet.envelope
    headers = {
        "eth": envelope.eth,
        "ip": envelope.outermost,
        "srh": envelope.srh,
        "inner_ip": envelope.outer and envelope.ip,
        "udp": envelope.udp,
        "bth": packet.bth,
        **{name: getattr(packet, name) for name in packet.STACK},
    }
    return {
        **{name: named_fields(header) for name, header in headers.items()},
        "vlans": list(map(named_fields, envelope.vlans)) or None,
        "segments": envelope.segments if envelope.srh else None,
        "payload": packet.payload,
    }


def whole(packet):
    assume(not getattr(packet, "missing_bytes", 0))
    return packet


@given(strategies.any_packet.map(whole), st.binary(max_size=8))
def test_it_parses_what_the_decoder_does(packet, trailer):
    frame = encode(packet)
    parsed = FRAME.parse(frame + trailer)
    present = {name: value for name, value in parsed.items() if name[0] != "_" and value is not None}
    expected = {name: value for name, value in as_fields(decode(frame)).items() if value is not None}
    assert present.pop("icrc") == frame[-4:]
    assert not any(present.pop("padding"))
    assert present == expected


@given(strategies.any_packet.map(whole))
def test_it_builds_what_the_encoder_does(packet):
    for header in (packet.bth, *(getattr(packet, name) for name in packet.STACK)):
        if hasattr(header, "reserved"):
            header.reserved = 0
    frame = encode(packet)
    assert FRAME.build(as_fields(packet)) == frame
    assert FRAME.build(FRAME.parse(frame)) == frame


def test_an_edited_frame_keeps_its_icrc_unless_that_is_cleared():
    fields = FRAME.parse(ACK)
    fields.bth.psn += 1
    assert decode(FRAME.build(fields)).icrc_ok is False
    fields.icrc = None
    packet = decode(FRAME.build(fields))
    assert (packet.bth.psn, packet.icrc_ok) == (42, True)


@pytest.mark.parametrize(
    "frame",
    [ACK[:-1], ACK[:12] + b"\x08\x06" + ACK[14:], ACK[:23] + b"\x06" + ACK[24:]],
    ids=["cut short", "ARP", "TCP"],
)
def test_it_refuses_other_frames(frame):
    with pytest.raises(ConstructError):
        FRAME.parse(frame)
