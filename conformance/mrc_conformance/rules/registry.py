"""Which rules there are, and which observations each one sees."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mrc_conformance.observe.observations import Observation
from mrc_conformance.outcome import Outcome

S = TypeVar("S", bound=Observation)


class Rule(NamedTuple):
    requirement: str
    watches: type[Observation]
    check: Callable[[Any], Outcome]


RULES: list[Rule] = []


def rule(requirement: str, watches: type[S]) -> Callable[[Callable[[S], Outcome]], Callable[[S], Outcome]]:
    def register(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
        RULES.append(Rule(requirement, watches, check))
        return check

    return register


@cache
def rules_for(kind: type) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES if issubclass(kind, rule.watches))
