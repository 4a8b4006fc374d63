"""Which rules there are, and which observations each one sees."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from mrc_conformance.assumptions import Assumption
from mrc_conformance.observe.observations import Observation
from mrc_conformance.outcome import Outcome

S = TypeVar("S", bound=Observation)


class Rule(NamedTuple):
    requirement: str
    watches: type[Observation]
    check: Callable[[Any], Outcome]
    assumes: tuple[Assumption, ...]


RULES: list[Rule] = []


def rule(
    requirement: str, watches: type[S], assumes: tuple[Assumption, ...] | None = None
) -> Callable[[Callable[[S], Outcome]], Callable[[S], Outcome]]:
    """Unless `assumes` is given, the rule rests on whatever the observation does."""

    def register(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
        RULES.append(Rule(requirement, watches, check, watches.ASSUMES if assumes is None else assumes))
        return check

    return register


@cache
def rules_for(kind: type) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES if issubclass(kind, rule.watches))
