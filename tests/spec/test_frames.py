import contextlib
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import strategies
from mrc_spec.constants import NackReason, Opcode
from mrc_spec.decode import FrameError, decode, ip_offsets
from mrc_spec.encode import encode, smallest_trim, trim
from mrc_spec.headers import Aeth, Bth, Ethernet, Ipv4, Ipv6, Meth, Neth, Reth, Srh, Tseth, Udp
from mrc_spec.packets import Ack, Envelope, Foreign, Nack, Trimmed, Write


def envelope(version=4, **extras):
    return Envelope(Ethernet(), Ipv4(dscp=26) if version == 4 else Ipv6(dscp=26), Udp(49152, 4971), **extras)


def write(payload=b"hello", **how):
    bth = Bth(Opcode.WRITE_ONLY, ts=1)
    return Write(envelope(**how), bth, Meth(), Tseth(7), Reth(dmalen=len(payload)), None, payload=payload)


def changed(frame, offset, value):
    return frame[:offset] + bytes([value]) + frame[offset + 1 :]


@given(strategies.any_packet, st.binary(max_size=8))
def test_round_trip_with_ethernet_padding_or_an_fcs(packet, trailer):
    decoded = decode(encode(packet) + trailer)
    assert decoded == packet
    assert decoded.icrc_ok is True


@given(strategies.any_packet)
def test_icrc_equals_one_computed_byte_by_byte(packet):
    frame = encode(packet)
    covered = bytearray(frame[ip_offsets(frame)[2] : -4])
    if covered[0] >> 4 == 4:
        variant = [1, 8, 10, 11, 26, 27, 32]
    else:
        covered[0] |= 0x0F
        variant = [1, 2, 3, 7, 46, 47, 52]
    for offset in variant:
        covered[offset] = 0xFF
    assert frame[-4:] == zlib.crc32(b"\xff" * 8 + covered).to_bytes(4, "little")


@given(st.binary(max_size=200))
def test_arbitrary_bytes_raise_only_frame_errors(data):
    for ethertype in (b"", b"\x08\x00\x45", b"\x86\xdd\x60"):
        with pytest.raises(FrameError):
            decode(bytes(12) + ethertype + data[:30])
        with contextlib.suppress(FrameError):
            decode(bytes(12) + ethertype + data, udp_ports=None)


@settings(max_examples=600)
@given(
    st.data(), strategies.any_packet, st.sampled_from([None, (), range(64)]), st.sampled_from([0, 0, 5000])
)
@pytest.mark.rotated(8)
def test_damaged_frames_decode_or_say_why_not(data, packet, trimmed_dscps, uncaptured):
    frame = data.draw(strategies.damaged(encode(packet)))
    try:
        decoded = decode(frame, trimmed_dscps=trimmed_dscps, uncaptured=uncaptured)
    except FrameError as error:
        assert str(error) == f"{error.header} at offset {error.offset}: {error.cause}"
        assert 0 <= error.offset <= len(frame)
    else:
        assert decoded.payload in frame


@given(strategies.writes(), st.integers(0, 150), st.booleans())
def test_a_trimmed_frame_keeps_its_headers_and_its_udp_length(packet, more, stale):
    frame = encode(packet)
    size = smallest_trim(frame) + more
    trimmed = decode(trim(frame, size, 9, stale_length=stale), trimmed_dscps={9})
    assert isinstance(trimmed, Trimmed)
    assert (trimmed.bth, trimmed.meth, trimmed.tseth) == (packet.bth, packet.meth, packet.tseth)
    assert trimmed.envelope.udp == packet.envelope.udp
    assert trimmed.stale_length == (stale and size < len(frame))
    assert trimmed.icrc_ok is None
    assert packet.payload.startswith(trimmed.payload)
    if size < len(frame):  # known by its length alone, as in a bare capture
        assert isinstance(decode(trim(frame, size, 9, stale_length=stale)), Trimmed)


def test_smallest_trims():
    srv6 = {"version": 6, "outer": Ipv6()}
    stacks = [{}, {"version": 6}, srv6, srv6 | {"srh": Srh(), "segments": bytes(16)}]
    assert [smallest_trim(encode(write(**stack))) for stack in stacks] == [62, 82, 122, 146]


def test_a_trim_nack_is_framed_by_its_ip_length():
    nack = decode(encode(Nack(envelope(), Bth(Opcode.NACK), Neth(NackReason.TRIMMED)), udp_length=4144))
    assert (nack.envelope.udp.length, nack.envelope.ip.length, nack.icrc_ok) == (4144, 64, True)


def test_a_snap_length_is_no_trim():
    frame = encode(write(bytes(1000)))
    packet = decode(frame[:128], uncaptured=len(frame) - 128)
    assert isinstance(packet, Write)
    assert packet.icrc_ok is None


def test_wrong_frames_can_be_built():
    assert decode(encode(write(), icrc=bytes(4))).icrc_ok is False
    assert len(encode(write(), padding=b"")) == len(encode(write())) - 3
    assert decode(encode(Foreign(envelope(), Bth(0xC4), payload=b"send"))).payload == b"send"
    unannounced = write()
    unannounced.bth.ts = 0
    assert decode(encode(unannounced)).reth != unannounced.reth


@pytest.mark.parametrize(
    ("frame", "header", "offset", "cause", "other_traffic"),
    [
        (bytes(5), "eth", 0, "needs 14 bytes, 5 remain", False),
        (bytes(12) + b"\x08\x06" + bytes(46), "eth", 0, "0x0806", True),
        (changed(encode(write()), 14, 0x65), "ipv4", 14, "version is 6", False),
        (changed(encode(write()), 23, 6), "ipv4", 14, "not UDP", True),
        (changed(encode(write()), 22, 1), "ipv4", 14, "checksum", False),
        (changed(encode(write()), 37, 0), "udp", 34, "port", True),
        (encode(write(), ip_length=500), "ipv4", 14, "past the end", False),
        (encode(write(version=6), udp_length=9), "udp", 54, "length 9", False),
        (encode(write(version=6, outer=Ipv6()), ip_length=1), "ipv6", 54, "disagrees", False),
        (
            encode(write(outer=Ipv6(), srh=Srh(last_entry=1), segments=bytes(16))),
            "srh",
            54,
            "segment list",
            False,
        ),
        (encode(Foreign(envelope(), Bth(Opcode.SACK), payload=bytes(30))), "cc_state", 82, "2 remain", False),
        (
            encode(Foreign(envelope(), Bth(Opcode.WRITE_LAST_IMM), payload=bytes(20))),
            "immdt",
            74,
            "0 remain",
            False,
        ),
        (
            encode(Foreign(envelope(), Bth(Opcode.WRITE_LAST, pad=3), payload=bytes(22))),
            "payload",
            74,
            "pad",
            False,
        ),
        (encode(Ack(envelope(), Bth(Opcode.ACK), Aeth()), icrc=b""), "aeth", 54, "needs 4 bytes", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_header_offset_and_cause(frame, header, offset, cause, other_traffic):
    with pytest.raises(FrameError, match=cause) as caught:
        decode(frame, trimmed_dscps=())
    assert (caught.value.header, caught.value.offset, caught.value.other_traffic) == (
        header,
        offset,
        other_traffic,
    )
