"""Follows up one finding: whether it repeats, and the shortest story that shows it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.runner.attempts import Attempt
from mrc_conformance.runner.exploration.shrinking import OutOfTries, shrink
from mrc_conformance.runner.exploration.story import Story
from mrc_conformance.runner.exploration.story_file import to_text

REPEATS = 3
Kind = tuple[str, Verdict, bool]  # Findings of one kind count as the same.


class Play(NamedTuple):
    story: Story
    attempt: Attempt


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

    def _shows(self, story: Story) -> bool:
        """Plays a story, and returns whether it shows the finding. If so, it becomes the best so far."""
        if self.fatal or time.monotonic() > self._deadline:
            raise OutOfTries
        played = Play(story, self._play(story))
        if played.attempt.lost:
            self.fatal = played
            return False
        found = {self._kind_of(each): each for each in played.attempt.findings}
        self.plays_by_kind |= dict.fromkeys(found, played)
        if again := found.get(self._kind_of(self.finding)):
            self.best, self.finding = played, again
        return again is not None

    def run(self, deadline: float, plainest: Story) -> None:
        """Checks that the finding repeats, then shrinks its story until `deadline` on the monotonic clock."""
        if any(not self.fatal and self._shows(self.best.story) for _ in range(REPEATS)):
            self._deadline = deadline
            shrink(self.best.story, self._shows, plainest)
        elif not self.fatal:
            self.finding.message += f" (seen once: it did not repeat in {REPEATS} more plays)"
