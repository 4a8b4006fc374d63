"""What a case declares, and the set-ups that it runs in."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Any, ClassVar, TypeVar

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge import extensions
from mrc_conformance.tester.declaration import Declaration
from mrc_conformance.tester.switching.subjects import Subjects
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue, psn
from mrc_spec.device import Role
from mrc_spec.switches import SwitchConfig

F = TypeVar("F", bound=Callable[..., None])
PLAIN = (Encapsulation.IPV4, Encapsulation.IPV6)

RETRIES_ARE_FIXED = "the agent cannot set the retry counts"


class NotExercised(Exception):
    """This device or test bed cannot be given the case's stimulus. The message says why."""


class RetryableNotExercised(NotExercised):
    """The test bed's latency got in the way of the stimulus. Another attempt may succeed."""


class Inconclusive(Exception):
    """This attempt proves nothing, through no fault of the device's. The message says why."""


class TooSlow(NotExercised):
    """A wait in virtual time would take too much real time."""


class NeverIdle(TooSlow):
    """A very long wait is affordable only while the device is idle, and this device keeps sending."""


class NothingMoreToLearn(Exception):
    """The device has failed in a way that leaves nothing to learn from the rest of the case."""


@dataclass(frozen=True)
class Setup:
    """The parameters that one run of an endpoint case uses."""

    envelope: Encapsulation
    pmtu: int
    wrap: bool  # the first PSN lies just below 2^24

    def first_psn(self, random: Random) -> int:
        wrapping, clear = psn.MODULUS - random.randint(1, 2), random.randrange(1 << 16, 0xFE0000)
        return wrapping if self.wrap else clear

    def __str__(self) -> str:
        return f"{self.envelope}-{self.pmtu}-{'wrap' if self.wrap else 'nowrap'}"


@dataclass(frozen=True)
class Plan:
    """What `exercises` declares about an endpoint case: its requirements, and which set-ups it needs."""

    role: ClassVar[Role] = Role.ENDPOINT
    unsuited: ClassVar[str] = (
        "the profile has none of its envelopes; each takes addresses, and SRv6 the srv6 section"
    )
    name: str
    requirements: tuple[str, ...]
    over: tuple[Encapsulation, ...]
    every_combination: bool
    once: bool = False
    largest_pmtu: bool = False
    soak: bool = False
    fixed_wait: bool = False

    def setups(self, declaration: Declaration, *, full_matrix: bool) -> list[Setup]:
        """Returns set-ups that cover each envelope, PMTU and kind of first PSN at least once.

        The pairing depends on the case's name, so that different cases cover different combinations. A case
        that is marked `once` gets a single set-up, unless the full matrix is asked for.
        """
        envelopes, pmtus = [each for each in declaration.envelopes if each in self.over], declaration.pmtus
        pmtus = pmtus[-1:] if self.largest_pmtu else pmtus
        if (full_matrix and not self.soak) or self.every_combination or not envelopes:
            return [Setup(*values) for values in product(envelopes, pmtus, (False, True))]
        turn = zlib.crc32(self.name.encode())
        if self.once:
            return [Setup(envelopes[turn % len(envelopes)], pmtus[0], wrap=bool(turn // 8 % 2))]
        return [
            Setup(
                envelopes[row % len(envelopes)], pmtus[(row + turn) % len(pmtus)], bool((row + turn // 8) % 2)
            )
            for row in range(max(len(envelopes), len(pmtus), 2))
        ]


@dataclass(frozen=True)
class SwitchSetup:
    name: str
    subject: object

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class SwitchPlan:
    """What `exercises_switch` declares about a case: its requirements, and the subjects that it runs on."""

    role: ClassVar[Role] = Role.SWITCH
    requirements: tuple[str, ...]
    subjects: Subjects[Any]

    @property
    def unsuited(self) -> str:
        return f"the profile's switch section lacks {self.subjects.lacking}"

    def setups(self, config: SwitchConfig) -> list[SwitchSetup]:
        return [SwitchSetup(name, subject) for name, subject in self.subjects.of(config).items()]


@dataclass(frozen=True)
class ExplorationPlan:
    """What `explores` declares about a case: the device's role, and how many stories to play."""

    role: ClassVar[Role] = Role.ENDPOINT
    requirements: ClassVar[tuple[str, ...]] = ()
    side: str
    stories: int

    def setups(self) -> list[int]:
        return list(range(1, self.stories + 1))


AnyPlan = Plan | SwitchPlan | ExplorationPlan
AnySetup = Setup | SwitchSetup | int
Explorer = Callable[[str], None]  # plays the case's story to the device in this role


def explores(side: str, stories: int) -> Callable[[F], F]:
    """Marks a case that runs once for each of `stories` generated stories. It aims at no requirement."""
    return _marking((), lambda name: ExplorationPlan(side, stories))


def exercises(
    *requirements: str,
    over: Iterable[Encapsulation] = Encapsulation,
    every_combination: bool = False,
    once: bool = False,
    largest_pmtu: bool = False,
    soak: bool = False,
    fixed_wait: bool = False,
) -> Callable[[F], F]:
    """Marks a case. To pass, it must exercise each of these requirements that applies to the device.

    `over` limits the envelopes. `every_combination` runs the case in every combination of envelope, PMTU and
    kind of first PSN. `once` is for a case of many packets: it runs in one set-up, with the smallest PMTU.
    `largest_pmtu` is for a case of many bytes. A `soak` case takes minutes, and runs once, only with --soak.
    `fixed_wait` says that the specification fixes how long the case waits, whatever the device's latency.
    """
    return _marking(
        requirements,
        lambda name: Plan(
            name, requirements, tuple(over), every_combination, once or soak, largest_pmtu, soak, fixed_wait
        ),
    )


def exercises_switch(*requirements: str, each: Subjects[Any]) -> Callable[[F], F]:
    """Marks a case for a switch, which runs once for each of these subjects."""
    return _marking(requirements, lambda name: SwitchPlan(requirements, each))


def _marking(requirements: tuple[str, ...], plan: Callable[[str], AnyPlan]) -> Callable[[F], F]:
    if not all(isinstance(each, str) for each in requirements):
        raise UsageError('a case names its requirements, as in @exercises("ACME-1")')
    # An extension's ids are checked once all of its files are loaded.
    if (unknown := set(requirements) - catalogue.requirements().keys()) and not extensions.being_loaded():
        raise ValueError(f"not in the catalogue: {sorted(unknown)}; a requirement of your own needs --extend")

    def mark(case: F) -> F:
        vars(case)["mrc_plan"] = plan(case.__name__.removeprefix("test_"))
        return case

    return mark


def is_a_soak(plan: AnyPlan | None) -> bool:
    return isinstance(plan, Plan) and plan.soak


def has_a_fixed_wait(plan: AnyPlan | None) -> bool:
    return isinstance(plan, Plan) and plan.fixed_wait


def plan_of(case: object) -> AnyPlan | None:
    plan = getattr(case, "mrc_plan", None)
    return plan if isinstance(plan, AnyPlan) else None
