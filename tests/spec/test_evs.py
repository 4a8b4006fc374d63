"""EV expansion, worked by hand from the controller API's steps; and the statistics of spraying."""

from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_conformance.judge.trackers.requestor import chance
from mrc_spec.evs import Ev, EvField, EvFormat, EvMode, EvProfile

ONE_EV = (Ev(1, bytes(4)),)


def test_mask_bits_take_the_evs_bits_from_the_most_significant():
    # 101 fills the mask 0100_0110 over 1000_0001, and 01 fills 0011 over 1100.
    # The second field is zero-extended to 6 bits.
    fields = (EvField(8, 0b1000_0001, 0b0100_0110), EvField(4, 0b1100, 0b0011))
    profile = EvProfile(EvFormat.STRUCTURED, widths=(8, 6, 4), fields=fields)
    assert int.from_bytes(profile.expand(bytes([0b101_01_111]))) == 0b1100_0011_001101_0000 << 14


def test_a_set_initial_bit_under_the_mask_is_overwritten():
    profile = EvProfile(EvFormat.UDP, widths=(16,), fields=(EvField(16, 0xFFFF, 0x00F0),))
    assert profile.expand(b"\x50").hex() == "ff5f"


@pytest.mark.parametrize(
    ("widths", "block", "expanded"),
    [
        ((32, *[16] * 6), EvField(32, 0xFCBBBB00), "fcbbbb00e0ab" + "00" * 10),
        ((16,) * 8, EvField(16, 0xFCBB), "fcbbe0ab" + "00" * 12),
        ((32, *[16] * 14), EvField(32, 0xFCBBBB00), "fcbbbb00e0ab" + "00" * 26),
    ],
    ids=["F3216", "F1616", "with an SRH"],
)
def test_usid_containers(widths, block, expanded):
    profile = EvProfile(EvFormat.SRV6, widths=widths, fields=(block, EvField(16, 0xE000, 0xFF)))
    assert profile.expand(b"\xab").hex() == expanded


@given(st.data(), st.lists(st.integers(1, 8), min_size=1, max_size=4))
def test_split_undoes_pack_and_expand(data, widths):
    below = [st.integers(0, (1 << width) - 1) for width in widths]
    fields = [
        EvField(width, data.draw(each), data.draw(each)) for width, each in zip(widths, below, strict=True)
    ]
    bits = [data.draw(st.integers(0, (1 << field.mask.bit_count()) - 1)) for field in fields]
    profile = EvProfile(EvFormat.STRUCTURED, widths=tuple(widths), fields=tuple(fields))
    values = profile.split(profile.expand(profile.pack(bits)))
    assert [field.bits_of(value) for field, value in zip(fields, values, strict=True)] == bits
    assert all((value ^ field.init) & ~field.mask == 0 for field, value in zip(fields, values, strict=True))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"widths": (16, 17)}, "has 32 bits, not 33"),
        ({"widths": (8,), "fields": (EvField(4), EvField(4))}, "more fields than its format"),
        ({"widths": (8,), "fields": (EvField(9),)}, "wider than its format"),
        ({"widths": (8,), "fields": (EvField(4, init=16),)}, "init or mask"),
        ({"widths": (8,), "fields": (EvField(4, mask=16),)}, "init or mask"),
        ({"widths": (8,), "fields": (EvField(8, mask=0b101, max=4),)}, "fits its mask"),
        ({"widths": (32,), "fields": (EvField(32, mask=0xFFFF),), "evs": (Ev(1, b"a"),)}, "fewer bits"),
        ({"evs": (Ev(1, b"abc"),)}, "4 bytes, not 3"),
        ({"evs": ()}, "needs EVs"),
        ({"min_active": 2}, "min_active"),
        ({"mode": EvMode.GENERATED}, "needs fields"),
    ],
)
def test_invalid_profiles_say_why(settings, cause):
    with pytest.raises(ValueError, match=cause):
        EvProfile(EvFormat.STRUCTURED, **{"evs": ONE_EV} | settings).check()


@given(st.integers(1, 300), st.integers(0, 300), st.integers(1, 15))
def test_tails_are_the_exact_binomial_ones(packets, hits, sixteenths):
    share = Fraction(sixteenths, 16)
    terms = [comb(packets, n) * share**n * (1 - share) ** (packets - n) for n in range(packets + 1)]
    assert chance.at_most(hits, packets, float(share)) == pytest.approx(
        float(sum(terms[: hits + 1])), rel=1e-6, abs=1e-300
    )
    assert chance.at_least(hits, packets, float(share)) == pytest.approx(
        float(sum(terms[hits:])), rel=1e-6, abs=1e-300
    )


def test_one_of_eight_evs_is_missed_only_after_461_packets():
    assert (chance.neglected(460, 8), chance.neglected(461, 8)) == (False, True)
