"""A Hypothesis state machine that writes stories.

It keeps its own model of the traffic, and takes no input from the device. So a seed gives the same steps for
any device, and a device that behaves differently from play to play cannot upset Hypothesis.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

import hypothesis
from hypothesis import configuration, stateful
from hypothesis import strategies as st

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.runner.exploration.playing import VOCABULARY
from mrc_conformance.runner.exploration.story import ORDINARY_PSN, Choices, Side, Step, Story
from mrc_spec import psn

_STEPS = 48
_BATCH = 9  # In a longer run Hypothesis makes near copies of its examples, which waste time to play.
_FEWEST_KINDS = 3
_FIRST_PSNS = (ORDINARY_PSN, *(edge - before for edge in (psn.MODULUS, psn.HALF) for before in (1, 2, 5, 70)))
_NEED_A_PACKET = ("arrive", "nack", "all_arrive", "lose", "trim", "bad_key", "nak")
_NEED_A_PAST = ("duplicate", "old_feedback", "ack", "path_fails")
_FINAL = ("bad_key", "nak")
_AT_MOST = {
    "stream": 2,
    "plane_fails": 1,
    "other_qp": 3,
    "path_fails": 2,
    "answer_probes": 3,
    "all_arrive": 2,
    "ack": 4,
}
_ALWAYS = ("write", "post", "arrive", "trim", "nack")  # never left out, and twice as likely as the others
GENERATING = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    phases=[hypothesis.Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
)
_SETTINGS = hypothesis.settings(GENERATING, max_examples=_BATCH, stateful_step_count=_STEPS)


_FAVOURITE = object()  # stands for the story's favourite value of a field
_Draft = tuple[dict[str, Any], list[Step]]


class _Traffic(stateful.RuleBasedStateMachine):
    """Builds one story, allowing only the steps that make sense for the traffic so far.

    Rare events seldom meet by chance. So each story favours one value of each field, such as one plane, one
    place in the queue or marks on everything, and leaves out some kinds of step.
    """

    def __init__(self, finished: list[_Draft]) -> None:
        super().__init__()
        self.opening: dict[str, Any] = {}
        self.favourites: dict[str, Any] = {}
        self.left_out: set[str] = set()
        self.steps: list[Step] = []
        self.taken: Counter[str] = Counter()
        self.on_the_way = 0
        self._finished = finished

    def allows(self, name: str) -> bool:
        taken = self.taken
        if name in self.left_out:
            return False
        if taken[name] >= _AT_MOST.get(name, _STEPS) or (
            name in _FINAL and len(self.steps) < _STEPS * 3 // 4
        ):
            return False
        if name == "paths_mend":
            return taken[name] < taken["path_fails"]
        if name == "time_out":
            return bool(self.opening.get("short_timer") and self.on_the_way)
        if name in _NEED_A_PAST:
            return any(taken[each] for each in ("arrive", "all_arrive", "nack", "stream"))
        return self.on_the_way > 0 or name not in _NEED_A_PACKET

    def take(self, name: str, drawn: dict[str, Any], choices: Choices) -> None:
        fields = {key: self.favourites[key] if value is _FAVOURITE else value for key, value in drawn.items()}
        fields = {key: value for key, value in fields.items() if value in choices[key]}
        self.steps.append(Step(name, fields))
        self.taken[name] += 1
        if name in ("write", "post"):
            self.on_the_way += fields.get("packets", 1)
        elif name in ("arrive", "all_arrive"):
            self.on_the_way -= 1 if name == "arrive" else self.on_the_way

    def teardown(self) -> None:
        # Many faults show only once the holes are filled.
        self._finished.append((self.opening, [*self.steps, Step("all_arrive", {})]))


def _rule(name: str, choices: Choices) -> Any:
    fields = [st.sampled_from([*each, *[_FAVOURITE] * 2 * len(each)]) for each in choices.values()]

    @stateful.precondition(lambda self: self.allows(name))
    @stateful.rule(drawn=st.tuples(*fields))
    def rule(self: _Traffic, drawn: tuple[Any, ...]) -> None:
        self.take(name, dict(zip(choices, drawn, strict=True)), choices)

    rule.__name__ = name
    return rule


@cache
def _machine(side: Side) -> type[_Traffic]:
    vocabulary = VOCABULARY[side]
    values = {
        key: list(dict.fromkeys(each)) for step in reversed(vocabulary.values()) for key, each in step.items()
    }

    @stateful.initialize(
        first_psn=st.sampled_from(_FIRST_PSNS),
        short_timer=st.booleans() if side is Side.REQUESTOR else st.just(False),
        favourites=st.fixed_dictionaries({key: st.sampled_from(each) for key, each in values.items()}),
        left_out=st.tuples(
            *(st.sampled_from(("", "", "", name, name)) for name in vocabulary if name not in _ALWAYS)
        ),
    )
    def connect(
        self: _Traffic,
        first_psn: int,
        short_timer: bool,
        favourites: dict[str, Any],
        left_out: tuple[str, ...],
    ) -> None:
        self.left_out = set(left_out)
        self.opening, self.favourites = {"first_psn": first_psn, "short_timer": short_timer}, favourites

    names = [*vocabulary, *(name for name in _ALWAYS if name in vocabulary)]
    rules = {f"rule_{number}": _rule(name, vocabulary[name]) for number, name in enumerate(names)}
    return type(f"{side.title()}Traffic", (_Traffic,), {"connect": connect, **rules})


@contextmanager
def no_files_left() -> Iterator[None]:
    """Gives Hypothesis a temporary home, so that it leaves no caches in the user's folder."""
    usual = vars(configuration)["__hypothesis_home_directory"]
    with TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(usual)


@lru_cache(maxsize=4)
def _batch(side: Side, seed: str) -> list[_Draft]:
    finished: list[_Draft] = []
    with no_files_left():
        factory = hypothesis.seed(seed)(lambda: _machine(side)(finished))
        stateful.run_state_machine_as_test(factory, settings=_SETTINGS)  # type: ignore[no-untyped-call]
    return [each for each in finished if len({step.name for step in each[1]}) >= _FEWEST_KINDS]


def stories(
    side: Side, seed: int, envelopes: Sequence[Encapsulation], pmtus: Sequence[int]
) -> Iterator[Story]:
    """Yields stories without end, cycling through the envelopes and PMTUs."""
    numbers = count(seed)
    for batch in count():
        for opening, steps in _batch(side, f"{seed}/{batch}"):
            number = next(numbers)
            envelope, pmtu = (
                envelopes[number % len(envelopes)],
                pmtus[(number + number // len(envelopes)) % len(pmtus)],
            )
            yield Story(side, tuple(steps), envelope, pmtu, seed=number, **opening)
