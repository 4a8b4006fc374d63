from hypothesis import given
from hypothesis import strategies as st

from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_spec import psn

indexes = st.integers(0, 150)


@given(st.integers(0, psn.MODULUS - 1), st.integers(-psn.HALF, psn.HALF - 1))
def test_diff_undoes_add(origin, distance):
    assert psn.diff(psn.add(origin, distance), origin) == distance


def test_across_the_wrap():
    assert psn.add(0xFFFFFF, 1) == 0
    assert psn.later(0xFFFFFE, 1) == psn.later(1, 0xFFFFFE) == 1
    assert psn.diff(psn.HALF, 0) == -psn.HALF
    assert [psn.signed16(n) for n in (0x7FFF, 0x8000, 0xFFFF, -1)] == [32767, -32768, -1, -1]


@given(
    st.lists(st.tuples(st.sampled_from(["plus", "plus", "minus", "through"]), indexes)), st.integers(-80, 200)
)
def test_psn_set_behaves_as_a_set(steps, base):
    ours, model = PsnSet(), set(range(-100, 0))
    for operation, index in steps:
        ours = getattr(ours, operation)(index)
        model = (
            model - {index}
            if operation == "minus"
            else model | {*range(index if operation == "plus" else 0, index + 1)}
        )
    assert {index for index in range(-100, 300) if ours.has(index)} == model
    assert (ours.cack + 1, ours.top) == (min({*range(300)} - model), max(model))
    assert ours.bitmap(base) == sum(1 << bit for bit in range(64) if base + bit in model)
    assert ours.count_above(base) == sum(index > base for index in model)
