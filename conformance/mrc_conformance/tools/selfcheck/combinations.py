"""Uses Hypothesis to draw combinations of legal variants that can be applied to one device."""

from collections.abc import Sequence

import hypothesis
from hypothesis import strategies as st

from mrc_conformance.runner.exploration.writing import GENERATING, isolated
from mrc_conformance.suite.changes import CHANGES, Change, find
from mrc_spec.device import Role

_MOST_AT_ONCE = 5
_MOST_SEEDS = 999_999


def _touches(change: Change) -> set[object]:
    """Returns the settings that a change gives, and the members of the reference that it replaces."""
    touched: set[object] = {key for key in change.config if key != "without"} | set(change.profile)
    for part in change.parts:
        own = [each for each in part.__mro__ if each.__module__.startswith("mrc_conformance")]
        original = next(each for each in part.__mro__ if each not in own)
        touched |= {(original, name) for each in own for name in vars(each) if not name.startswith("__")}
    return touched


def compatible(names: Sequence[str]) -> tuple[str, ...]:
    """Returns the names in order, leaving out any variant that conflicts with one kept before it."""
    kept: list[Change] = []
    for change in map(find, names):
        clashes = (
            _touches(change) & _touches(other)
            or other.name in change.never_with
            or change.name in other.never_with
            for other in kept
        )
        kept += [] if any(clashes) else [change]
    return tuple(change.name for change in kept)


def _variants(role: Role) -> list[Change]:
    """Leaves out the blocks, since another variant may take away the only role that one has."""
    lawful = (each for _, each in sorted(CHANGES.items()) if each.role is role and not each.requirement)
    return [each for each in lawful if not (each.layer and each.layer.lacks)]


def _draw(devices: st.SearchStrategy[list[str]], count: int, seed: int) -> list[tuple[str, ...]]:
    drawn: dict[object, tuple[str, ...]] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(GENERATING, max_examples=8 * count + 8)
    @hypothesis.given(devices)
    def note(chosen: list[str]) -> None:
        if len(together := compatible(chosen)) > 1:
            # Hypothesis varies its examples a little at a time, so keep only one draw for each layer.
            drawn[together[0] if together[0] not in CHANGES else frozenset(together)] = together

    with isolated():
        note()
    # Take the last draws, since the first are Hypothesis's simplest examples whatever the seed.
    return list(drawn.values())[::-1][:count]


def _combinations(role: Role, count: int, seed: int) -> list[tuple[str, ...]]:
    names = st.sampled_from([each.name for each in _variants(role)])
    devices = st.lists(names, min_size=3, max_size=_MOST_AT_ONCE, unique=True)
    return _draw(devices, count, seed) if count else []


def draw(count: int, seed: int) -> list[tuple[str, ...]]:
    """Returns up to `count` combinations of variants. A quarter of them are for a switch."""
    return [
        *_combinations(Role.ENDPOINT, count - count // 4, seed),
        *_combinations(Role.SWITCH, count // 4, seed),
    ]


def draw_layered(count: int, seed: int) -> list[tuple[str, ...]]:
    """Draws devices that combine a hardware layer, random timing, and a few variants that never warn."""
    names = st.sampled_from(
        [each.name for each in _variants(Role.ENDPOINT) if not (each.warns or each.layer)]
    )
    devices = st.builds(
        lambda number, variants: [f"layer-{number}", f"timing-{number}", *variants],
        st.integers(0, _MOST_SEEDS),
        st.lists(names, max_size=_MOST_AT_ONCE - 2, unique=True),
    )
    return _draw(devices, count, seed) if count else []
