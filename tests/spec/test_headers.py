import dataclasses

import pytest
from construct import BitsInteger, BitStruct, Padding
from hypothesis import given
from hypothesis import strategies as st

import strategies
from mrc_spec import headers
from mrc_spec.codec import Codec

CODECS = {codec.name: codec for codec in headers.CODECS.values()}
every_header = pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)

# Written out by hand, as (first byte, mask from that byte on), so that a slip in a format shows.
LAYOUTS = {
    "bth": (
        12,
        {
            "opcode": (0, "ff"),
            "se": (1, "80"),
            "m": (1, "40"),
            "pad": (1, "30"),
            "tver": (1, "0f"),
            "p_key": (2, "ffff"),
            "var_res": (4, "ff"),
            "dqp": (5, "ffffff"),
            "a": (8, "80"),
            "rtx": (8, "20"),
            "ts": (8, "10"),
            "inv_res": (8, "0f"),
            "psn": (9, "ffffff"),
        },
    ),
    "meth": (4, {"rqmsn": (0, "ffff"), "msn": (2, "ffff")}),
    "tseth": (4, {"tx_timestamp": (0, "ffff"), "tsr": (2, "80"), "ftype": (3, "0f")}),
    "reth": (16, {"va": (0, "ff" * 8), "r_key": (8, "ff" * 4), "dmalen": (12, "ff" * 4)}),
    "immdt": (4, {"value": (0, "ff" * 4)}),
    "aeth": (4, {"syndrome": (0, "ff"), "msn": (1, "ffffff")}),
    "seth": (
        28,
        {
            "m": (1, "60"),
            "pr": (1, "02"),
            "ack_psn_offset": (2, "ffff"),
            "entropy": (4, "ff" * 4),
            "spdcid": (8, "ffff"),
            "dpdcid": (10, "ffff"),
            "cack_psn": (13, "ffffff"),
            "cc_type": (16, "f0"),
            "cc_fl": (16, "0f"),
            "mpr": (17, "ff"),
            "sack_offset": (18, "ffff"),
            "sack_bitmap": (20, "ff" * 8),
        },
    ),
    "cc_state": (
        8,
        {
            "tx_timestamp": (0, "ffff"),
            "ooo_count": (2, "7fff"),
            "restore_cwnd": (4, "80"),
            "rcv_cwnd_pen": (4, "7f"),
            "rcvd_bytes": (5, "ffffff"),
        },
    ),
    "neth": (
        20,
        {
            "nack_reason": (2, "ff"),
            "vendor_info": (3, "ff"),
            "entropy": (4, "ff" * 4),
            "spdcid": (8, "ffff"),
            "dpdcid": (10, "ffff"),
            "nack_psn": (13, "ffffff"),
            "cc_type": (16, "f0"),
            "cc_fl": (16, "0f"),
            "tx_timestamp": (18, "ffff"),
        },
    ),
    "peth": (
        16,
        {
            "vendor_info": (3, "ff"),
            "probe_id": (4, "ffff"),
            "spdcid": (8, "ffff"),
            "dpdcid": (10, "ffff"),
            "tx_timestamp": (12, "ffff"),
            "tsr": (14, "80"),
            "ftype": (15, "0f"),
        },
    ),
    "erth": (
        16,
        {
            "op": (1, "03"),
            "vendor_info": (3, "ff"),
            "port_status_mask": (4, "ff" * 4),
            "tx_timestamp": (12, "ffff"),
            "tsr": (14, "80"),
            "ftype": (15, "0f"),
        },
    ),
    "eeth": (36, {"op": (1, "0c"), "tx_timestamp": (28, "ffff")}),
}


def named(header):
    return {name: value for name, value in dataclasses.asdict(header).items() if name != "reserved"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_field_lies_where_the_specification_puts_it(name):
    codec, (size, fields) = CODECS[name], LAYOUTS[name]
    assert codec.size == size
    assert {field.name for field in codec.fields if field.name} == set(fields)
    for field, (offset, mask) in fields.items():
        assert codec.mask(field).to_bytes(size) == (bytes(offset) + bytes.fromhex(mask)).ljust(size, b"\0"), (
            field
        )


@every_header
@given(data=st.data())
def test_fast_encoder_equals_construct(codec, data):
    header = data.draw(strategies.header(codec))
    built = codec.pack(header)
    assert built == codec.layout.build(named(header))
    assert codec.unpack(built, 0) == header


@every_header
@given(data=st.data())
def test_fast_decoder_equals_construct_and_keeps_reserved_bits(codec, data):
    raw = data.draw(st.binary(min_size=codec.size, max_size=codec.size))
    header = codec.unpack(b"xyz" + raw, 3)
    parsed = codec.layout.parse(raw)
    assert named(header) == {name: parsed[name] for name in named(header)}
    assert getattr(header, "reserved", 0) == int.from_bytes(raw) & ~codec.mask(*named(header))
    assert codec.pack(header) == raw


@pytest.mark.parametrize(
    ("header", "field"),
    [
        (headers.Bth(psn=1 << 24), "bth.psn"),
        (headers.Bth(a=2), "bth.a"),
        (headers.Bth(dqp=-1), "bth.dqp"),
        (headers.Seth(sack_offset=1 << 15), "seth.sack_offset"),
        (headers.Seth(ack_psn_offset=-(1 << 15) - 1), "seth.ack_psn_offset"),
        (headers.Ipv4(src=bytes(16)), "ipv4.src"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(header, field):
    with pytest.raises(ValueError, match=field):
        headers.CODECS[type(header)].pack(header)


def test_the_codec_follows_a_field_that_moves():
    moved = BitStruct(
        Padding(3), "tsr" / BitsInteger(1), "ftype" / BitsInteger(4), "tx_timestamp" / BitsInteger(16)
    )
    codec = Codec("tseth", moved, headers.Tseth)
    assert codec.pack(headers.Tseth(tx_timestamp=0x1234, tsr=1, ftype=2)) == bytes.fromhex("121234")


def test_a_layout_and_a_record_that_differ_are_refused():
    with pytest.raises(TypeError, match="msn"):
        Codec("meth", BitStruct("rqmsn" / BitsInteger(16)), headers.Meth)
