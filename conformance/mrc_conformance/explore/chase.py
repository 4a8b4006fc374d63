"""Follows up one finding: whether it repeats, and the shortest story that shows it."""

import time
from collections.abc import Callable

from mrc_conformance.attempts import Attempt
from mrc_conformance.explore.shrinking import OutOfTries, shrink
from mrc_conformance.explore.story import Story
from mrc_conformance.judge import Finding

REPEATS = 3


class Chase:
    def __init__(
        self, play: Callable[[Story], Attempt], finding: Finding, story: Story, attempt: Attempt
    ) -> None:
        self._play = play
        self._quarry = finding.requirement, finding.verdict
        self._deadline = float("inf")
        self.story, self.attempt = story, attempt
        self.fatal: tuple[Story, Attempt] | None = None  # a play that lost the device

    def finding_in(self, attempt: Attempt) -> Finding | None:
        return next(
            (each for each in attempt.findings if (each.requirement, each.verdict) == self._quarry), None
        )

    def _shows(self, story: Story) -> bool:
        if self.fatal or time.monotonic() > self._deadline:
            raise OutOfTries
        attempt = self._play(story)
        if attempt.lost:
            self.fatal = story, attempt
        elif self.finding_in(attempt):
            self.story, self.attempt = story, attempt
            return True
        return False

    def run(self, shrink_s: float, plainest: Story) -> None:
        if not any(not self.fatal and self._shows(self.story) for _ in range(REPEATS)):
            if finding := self.finding_in(self.attempt):
                finding.message += f" (seen once: it did not repeat in {REPEATS} more plays)"
            return
        self._deadline = time.monotonic() + shrink_s
        shrink(self.story, self._shows, plainest)
