"""Registers the rules, and finds those that watch each class of observation."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.outcome import Outcome
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.util.errors import UsageError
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
    """Registers the decorated function as a rule that judges `requirement` on each `watches`.

    `assumes` defaults to the assumptions of the observation class.
    """

    def register(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
        _RULES.append(Rule(requirement, watches, check, watches.ASSUMES if assumes is None else assumes))
        return check

    return register


@cache
def all_rules() -> list[Rule]:
    """Returns every rule. It imports the suite itself, so that no judge can run with only some rules."""
    importlib.import_module("mrc_conformance.suite.topics").load("rules")
    # Sort in the catalogue's order, so that the order of findings does not depend on the order of imports.
    place = {name: number for number, name in enumerate(catalogue.published_requirements())}
    for each in _RULES:
        if each.requirement not in place:
            name = f"{each.check.__module__}.{each.check.__name__}"
            raise UsageError(f"{name} judges {each.requirement}, which is not in requirements.yaml")
    return sorted(_RULES, key=lambda rule: place[rule.requirement])


@cache
def rules_for(kind: type) -> tuple[Rule, ...]:
    """Returns the rules that watch this class of observation or one of its base classes."""
    return tuple(rule for rule in all_rules() if issubclass(kind, rule.watches))
