"""Which rules there are, and which observations each one sees."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.outcome import Outcome
from mrc_conformance.judge.trackers.observations import Observation
from mrc_spec import catalogue

S = TypeVar("S", bound=Observation)


class Rule(NamedTuple):
    requirement: str
    watches: type[Observation]
    check: Callable[[Any], Outcome]
    assumes: tuple[Assumption, ...]


_RULES: list[Rule] = []


def rule(
    requirement: str, watches: type[S], assumes: tuple[Assumption, ...] | None = None
) -> Callable[[Callable[[S], Outcome]], Callable[[S], Outcome]]:
    """Unless `assumes` is given, the rule rests on whatever the observation does."""

    def register(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
        _RULES.append(Rule(requirement, watches, check, watches.ASSUMES if assumes is None else assumes))
        return check

    return register


@cache
def all_rules() -> list[Rule]:
    """The suite is loaded here, by name, so that no judge can be made that knows only some of the rules."""
    importlib.import_module("mrc_conformance.suite.topics").load("rules")
    # The catalogue's order, so that the order of findings does not depend on what was imported first.
    place = {name: number for number, name in enumerate(catalogue.published_requirements())}
    return sorted(_RULES, key=lambda rule: place[rule.requirement])


@cache
def rules_for(kind: type) -> tuple[Rule, ...]:
    return tuple(rule for rule in all_rules() if issubclass(kind, rule.watches))
