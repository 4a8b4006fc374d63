"""Follows up one finding: whether it repeats, and the shortest story that shows it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.runner.attempts import Attempt
from mrc_conformance.runner.exploration.story import Story
from mrc_conformance.runner.exploration.story_file import to_text

REPEATS = 3
Kind = tuple[str, Verdict, bool]  # Findings of one kind count as the same.


class Play(NamedTuple):
    story: Story
    attempt: Attempt


Shrink = Callable[[Callable[[Play], bool]], None]  # plays simpler stories, and asks if each shows the finding


class _StopShrinking(BaseException):
    """It is no Exception, which Hypothesis would take for one more failure."""


class Reproducer:
    def __init__(
        self,
        play: Callable[[Story], Attempt],
        kind_of: Callable[[Finding], Kind],
        finding: Finding,
        first: Play,
    ) -> None:
        self._play, self._kind_of = play, kind_of
        self._deadline = float("inf")
        self.finding = finding
        self.best = first
        self.plays_by_kind: dict[Kind, Play] = {}  # a play for each kind of finding seen in the replays
        self.fatal: Play | None = None  # the play in which the device was lost, if any

    @property
    def text(self) -> str:
        finding = self.finding
        return to_text(self.best.story, f"{finding.requirement} ({finding.verdict}): {finding.message}")

    def _shows(self, played: Play) -> bool:
        """Returns whether a play shows the finding. The shortest such play is kept as the best."""
        if played.attempt.lost:
            self.fatal = played
            raise _StopShrinking
        found = {self._kind_of(each): each for each in played.attempt.findings}
        self.plays_by_kind |= dict.fromkeys(found, played)
        again = found.get(self._kind_of(self.finding))
        if again and len(played.story.steps) <= len(self.best.story.steps):
            self.best, self.finding = played, again
        if time.monotonic() > self._deadline:
            raise _StopShrinking
        return again is not None

    def run(self, deadline: float, shrink: Shrink) -> None:
        """Checks that the finding repeats, then shrinks its story until `deadline` on the monotonic clock."""
        story = self.best.story
        with suppress(_StopShrinking):
            if not any(self._shows(Play(story, self._play(story))) for _ in range(REPEATS)):
                self.finding.message += f" (seen once: it did not repeat in {REPEATS} more plays)"
            elif time.monotonic() < deadline:
                self._deadline = deadline
                shrink(self._shows)
