"""Stories one after another, until something fails or the budget is spent."""

from collections.abc import Callable, Sequence
from itertools import cycle

from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult
from mrc_conformance.runner.exploration.story import Side
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.station import Station
from mrc_conformance.util.errors import UsageError


def search(
    station: Station,
    story_runner: StoryRunner,
    sides: Sequence[Side],
    spent: Callable[[], bool],
    enough: Callable[[CaseResult], bool],
) -> None:
    """Plays stories for each role in turn. Each role gets at least one, however small the budget.

    It stops sooner if a result is `enough`, or if the device is lost for good.
    """
    playable = [side for side in sides if story_runner.can_play(side)]
    if not playable:
        raise UsageError(NOT_A_REQUESTOR)
    try:
        for turn, side in enumerate(cycle(playable), 1):
            found = [enough(result) for result in story_runner.explore(side)]
            if station.bench is None or any(found) or (turn >= len(playable) and spent()):
                return
    finally:
        story_runner.conclude()
