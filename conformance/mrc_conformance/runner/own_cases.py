"""What an extension's case may do that the suite's cases do not: judge the device with `assert`."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from mrc_conformance.judge import extensions, trace
from mrc_conformance.judge.registry import all_rules
from mrc_conformance.tester.case import NotExercised, NothingMoreToLearn
from mrc_spec import catalogue


def with_assertions(play: Callable[[Any], None], requirements: tuple[str, ...]) -> Callable[[Any], None]:
    """Returns the case with a failed `assert` made a finding, under the gravest of its requirements.

    A requirement that no rule judges is met by the case running to its end.
    """

    def asserting(peer: Any) -> None:
        wire = peer.wire
        own = [name for name in requirements if wire.judge.applies(name)]
        try:
            play(peer)
        except pytest.skip.Exception as skip:
            raise NotExercised(str(skip)) from None
        except (AssertionError, pytest.fail.Exception) as error:
            place = extensions.place_of(error)
            is_the_suites = isinstance(error, AssertionError) and place != _innermost(error)
            if place is None or is_the_suites or not own:
                raise
            gravest = min(own, key=lambda name: not catalogue.requirements()[name].level.binding)
            message = f"{Path(place.filename).name}:{place.lineno}: {str(error) or f'`{place.line}` failed'}"
            wire.record(trace.Asserted(gravest, message))
            raise NothingMoreToLearn from None
        for name in set(own) - {each.requirement for each in all_rules()}:
            wire.record(trace.Asserted(name, None))

    return asserting


def _innermost(error: BaseException) -> traceback.FrameSummary:
    return traceback.extract_tb(error.__traceback__)[-1]
