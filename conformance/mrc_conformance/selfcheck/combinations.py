"""Legal variants that can be had together, drawn by Hypothesis."""

from collections.abc import Sequence

import hypothesis
from hypothesis import strategies as st

from mrc_conformance.agent.changes import CHANGES, Change
from mrc_conformance.explore.writing import GENERATING, no_files_left
from mrc_spec.device import Role

_MOST_AT_ONCE = 5


def _touches(change: Change) -> set[object]:
    """The settings that it gives, and the members of the reference that it replaces."""
    touched: set[object] = {key for key in change.config if key != "without"}
    for part in change.parts:
        own = [each for each in part.__mro__ if each.__module__.startswith("mrc_conformance")]
        original = next(each for each in part.__mro__ if each not in own)
        touched |= {(original, name) for each in own for name in vars(each) if not name.startswith("__")}
    return touched


def compatible(names: Sequence[str]) -> tuple[str, ...]:
    """Each of these that leaves alone what the ones before it change."""
    kept: list[Change] = []
    for change in (CHANGES[name] for name in names):
        clashes = (
            _touches(change) & _touches(other)
            or other.name in change.never_with
            or change.name in other.never_with
            for other in kept
        )
        kept += [] if any(clashes) else [change]
    return tuple(change.name for change in kept)


def _draw(role: Role, count: int, seed: int) -> list[tuple[str, ...]]:
    names = [name for name, each in CHANGES.items() if each.role is role and not each.requirement]
    drawn: dict[frozenset[str], tuple[str, ...]] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(GENERATING, max_examples=4 * count + 8)
    @hypothesis.given(st.lists(st.sampled_from(names), min_size=3, max_size=_MOST_AT_ONCE, unique=True))
    def note(chosen: list[str]) -> None:
        if len(together := compatible(chosen)) > 1:
            drawn[frozenset(together)] = together

    with no_files_left():
        note()
    return list(drawn.values())[::-1][:count]  # the first are Hypothesis's simplest, whatever the seed


def draw(count: int, seed: int) -> list[tuple[str, ...]]:
    """One in four is a switch."""
    return (
        [*_draw(Role.ENDPOINT, count - count // 4, seed), *_draw(Role.SWITCH, count // 4, seed)]
        if count
        else []
    )
