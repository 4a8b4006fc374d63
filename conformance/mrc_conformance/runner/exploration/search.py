"""Stories one after another, until something fails or the budget is spent."""

from collections.abc import Callable, Sequence
from itertools import cycle

from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult
from mrc_conformance.runner.exploration.hunt import Hunt
from mrc_conformance.runner.exploration.story import Side
from mrc_conformance.runner.station import Station
from mrc_conformance.util.errors import UsageError


def search(
    station: Station,
    hunt: Hunt,
    sides: Sequence[Side],
    spent: Callable[[], bool],
    enough: Callable[[CaseResult], bool],
) -> None:
    """The roles take turns. Each gets one story, however small the budget."""
    sources = [hunt.stories(side) for side in sides if hunt.can_play(side)]
    if not sources:
        raise UsageError(NOT_A_REQUESTOR)
    try:
        for turn, source in enumerate(cycle(sources), 1):
            found = [enough(result) for result in hunt.explore(next(source))]
            if station.bench is None or any(found) or (turn >= len(sources) and spent()):
                return
    finally:
        hunt.conclude()
