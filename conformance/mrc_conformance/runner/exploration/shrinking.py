"""Shrinks a story that shows a finding to the shortest and simplest one that still shows it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from mrc_conformance.runner.exploration.playing import VOCABULARY
from mrc_conformance.runner.exploration.story import ORDINARY_PSN, Step, Story


class OutOfTries(Exception):
    """Raised by `shows` to stop the shrinking. The best story so far is the result."""


def _with(story: Story, start: int, end: int, *steps: Step) -> Story:
    """Returns the story with its steps from `start` up to `end` replaced by `steps`."""
    return replace(story, steps=(*story.steps[:start], *steps, *story.steps[end:]))


def _plainer(story: Story, place: int) -> Iterator[Story]:
    """Yields stories in which one field of the step at `place` has an earlier, simpler choice."""
    name, fields = story.steps[place]
    for field, value in fields.items():
        choices = list(dict.fromkeys(VOCABULARY[story.role][name][field]))
        for choice in choices[: choices.index(value)] if value in choices else choices:
            yield _with(story, place, place + 1, Step(name, {**fields, field: choice}))


def _with_a_wait(story: Story) -> Iterator[Story]:
    """Yields stories with a run of steps replaced by one wait, since the run may only pass the time."""
    waits = [Step(name, {}) for name in ("time_out", "settle") if name in VOCABULARY[story.role]]
    size = len(story.steps)
    while (size := size * 2 // 3) > 1:
        for end in range(len(story.steps), size - 1, -max(size // 3, 1)):
            yield from (_with(story, end - size, end, wait) for wait in waits)


def _in_pairs(story: Story) -> Iterator[Story]:
    """Yields stories without one step, and with a later step removed or given another `pick`.

    A step can often be removed only together with another, such as a write with its packet's arrival.
    """
    for first in range(len(story.steps)):
        shorter = _with(story, first, first + 1)
        for second in range(first, len(shorter.steps)):
            yield _with(shorter, second, second + 1)
        for place, (_, fields) in enumerate(shorter.steps):
            if "pick" in fields and place >= first:
                yield from (_repicked(shorter, place, pick) for pick in (0, 1, -1) if pick != fields["pick"])


def _repicked(story: Story, place: int, pick: int) -> Story:
    name, fields = story.steps[place]
    return _with(story, place, place + 1, Step(name, {**fields, "pick": pick}))


class _Shrinker:
    def __init__(self, story: Story, shows: Callable[[Story], bool]) -> None:
        self.best = story
        self._shows = shows
        self._tried: set[str] = set()

    def takes(self, candidate: Story) -> bool:
        """Tries a new candidate, and keeps it if it shows the finding. Returns whether it was kept."""
        if candidate == self.best or (key := repr(candidate)) in self._tried:
            return False
        self._tried.add(key)
        if shown := self._shows(candidate):
            self.best = candidate
        return shown

    def drop_steps(self) -> None:
        size = max(len(self.best.steps) // 2, 1)
        while size:
            for end in range(len(self.best.steps), 0, -size):
                self.takes(_with(self.best, max(end - size, 0), end))
            size //= 2

    def simplify(self, plainest: Story) -> None:
        for field in ("envelope", "pmtu", "first_psn", "short_timer"):
            self.takes(replace(self.best, **{field: getattr(plainest, field)}))
        for place in range(len(self.best.steps)):
            while any(map(self.takes, _plainer(self.best, place))):
                pass


def shrink(story: Story, shows: Callable[[Story], bool], plainest: Story) -> Story:
    """Returns the simplest story found that `shows` accepts. `plainest` has the set-up to prefer."""
    shrinker = _Shrinker(story, shows)
    try:
        while True:
            before = shrinker.best
            shrinker.drop_steps()
            shrinker.simplify(replace(plainest, first_psn=ORDINARY_PSN, short_timer=False))
            bolder = chain(_with_a_wait(before), _in_pairs(before))
            if shrinker.best == before and not any(map(shrinker.takes, bolder)):
                return before
    except OutOfTries:
        return shrinker.best
