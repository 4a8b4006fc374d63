"""The Hypothesis state machine that writes a story while it plays it, and shrinks one that finds something.

Each step is chosen among those that the device's frames so far have made possible. One rule takes every kind
of step, so Hypothesis sees the same draws whatever the device does. With a rule and a precondition for each
kind, it would give up on a device whose timing differs from one play to the next.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import hypothesis
from hypothesis import Phase, configuration, stateful
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.internal.constants_ast import Constants

from mrc_conformance.runner.attempts import Attempt, OpenAttempt
from mrc_conformance.runner.exploration.playing import VOCABULARY, Playback
from mrc_conformance.runner.exploration.steering import RETRANSMISSION, Outline
from mrc_conformance.runner.exploration.story import Step, Story

Begin = Callable[[Story], OpenAttempt]
_STEPS = 48
_FINAL = ("bad_key", "nak")  # These end a story, so they wait for its last quarter.
_AT_MOST = {"stream": 2, "other_qp": 3, "path_fails": 2, "all_arrive": 2, "ack": 4}
_SET_UP = ("envelope", "pmtu", "first_psn", "short_timer")
# A step is one draw of bytes, for its kind and each of its fields, because Hypothesis deletes only short runs
# of draws. It shrinks each byte towards 0, which stands for the plainest choice. All zeros stand for no step,
# since that is the first thing that the shrinker tries.
_STEP_BYTES = 1 + max(len(fields) for steps in VOCABULARY.values() for fields in steps.values())
_NEARLY_ALWAYS = st.integers(0, 255).map(bool)
GENERATING = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    phases=[Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


class _Shown(Exception):
    pass


class _Traffic(stateful.RuleBasedStateMachine):
    """Plays one story, and hands it to `shows` together with the attempt."""

    playback: Playback

    def __init__(
        self, outline: Outline, plainest: Story, begin: Begin, shows: Callable[[Story, Attempt], bool]
    ) -> None:
        super().__init__()
        self.outline, self.plainest, self.begin, self.shows = outline, plainest, begin, shows
        self.steps: list[Step] = []
        self.draws = 0
        self.attempt: OpenAttempt | None = None

    @stateful.initialize(
        real=_NEARLY_ALWAYS, kept=st.tuples(*[_NEARLY_ALWAYS] * len(_SET_UP)), fill_holes=_NEARLY_ALWAYS
    )
    def connect(self, real: bool, kept: tuple[bool, ...], fill_holes: bool) -> None:
        hypothesis.assume(real)  # Hypothesis always begins with all draws at 0.
        plain = {
            name: getattr(self.plainest, name) for name, keep in zip(_SET_UP, kept, strict=True) if not keep
        }
        self.story, self.fill_holes = replace(self.outline.opening, **plain), fill_holes
        self.attempt = self.begin(self.story)
        self.attempt.give(lambda peer: setattr(self, "playback", Playback(self.story, peer)))

    @property
    def goes_on(self) -> bool:
        return bool(self.attempt and self.attempt.is_open and not self.playback.player.over)

    @stateful.rule(drawn=st.binary(min_size=_STEP_BYTES, max_size=_STEP_BYTES))
    def next_step(self, drawn: bytes) -> None:
        self.draws += 1
        if not any(drawn):
            return
        kinds = self.outline.kinds
        first = drawn[0] * len(kinds) // 256
        # If the drawn kind has nothing to act on, the next in the list takes its place.
        if self.goes_on and (name := next(filter(self.allows, kinds[first:] + kinds[:first]), None)):
            if sum(step.name == name for step in self.steps) >= _AT_MOST.get(name, _STEPS):
                return  # If another kind took its place, the shrinker could not remove the earlier ones.
            choices = VOCABULARY[self.story.role][name]
            fields = {
                field: self.value(name, field, choices[field], byte)
                for field, byte in zip(choices, drawn[1:], strict=False)
            }
            self.take(Step(name, fields))

    def allows(self, name: str) -> bool:
        too_early = name in _FINAL and self.draws < _STEPS * 3 // 4
        return not too_early and self.playback.can(name)

    def value(self, name: str, field: str, choices: Any, byte: int) -> Any:
        """Two times in three, it is the story's favourite."""
        favourites, place = self.outline.favourites, byte * 3 * len(choices) // 256
        favourite = favourites.get(f"{name}.{field}", favourites[field])
        if place < len(choices):
            return choices[place]
        if favourite is RETRANSMISSION:
            return next(iter(self.playback.player.retransmissions), 0)
        return favourite if favourite in choices else choices[0]

    def take(self, step: Step) -> None:
        assert self.attempt
        self.steps.append(step)
        self.attempt.give(lambda _: self.playback.take(step))

    def teardown(self) -> None:
        if self.attempt is None:
            return
        # Many faults show only once the holes are filled.
        if self.fill_holes and self.goes_on and self.playback.can("all_arrive"):
            self.take(Step("all_arrive", {}))
        self.attempt.give(lambda _: self.playback.end())
        self.attempt.close()
        if not sys.exception() and self.shows(
            replace(self.story, steps=tuple(self.steps)), self.attempt.attempt
        ):
            raise _Shown


@contextmanager
def isolated() -> Iterator[None]:
    """Gives Hypothesis a temporary home, so that it leaves no caches in the user's folder.

    It also keeps Hypothesis from drawing the constants of whatever modules are loaded. Those differ between
    a worker and the main process, so one seed would give two stories.
    """
    usual = vars(configuration)["__hypothesis_home_directory"]
    no_constants = patch.object(HypothesisProvider, "_local_constants", Constants(), create=True)
    with TemporaryDirectory() as folder, no_constants:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(usual)


def write(outline: Outline, plainest: Story, begin: Begin, shows: Callable[[Story, Attempt], bool]) -> None:
    """Plays the outline's story. If `shows` accepts it, Hypothesis goes on with ever simpler ones.

    The same outline gives the same story on a deterministic device. `plainest` has the set-up to prefer.
    """
    factory = hypothesis.seed(outline.opening.seed)(lambda: _Traffic(outline, plainest, begin, shows))
    settings = hypothesis.settings(
        GENERATING, max_examples=1, stateful_step_count=_STEPS, phases=[Phase.generate, Phase.shrink]
    )
    with isolated(), suppress(_Shown, Flaky):
        stateful.run_state_machine_as_test(factory, settings=settings)  # type: ignore[no-untyped-call]
