"""Stories one after another, until something fails or the budget is spent."""

from collections.abc import Callable, Sequence
from itertools import cycle

from mrc_conformance.errors import UsageError
from mrc_conformance.explore.hunt import Hunt
from mrc_conformance.explore.story import Side
from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult
from mrc_conformance.station import Station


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
