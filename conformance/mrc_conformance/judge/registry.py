"""Registers the rules, and finds those that watch each class of observation."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

from mrc_conformance.judge import extensions
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.needs import ONLY_IN_A_RUN, Needs, Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue

S = TypeVar("S", bound=Observation)


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    requirement: str
    watches: type[Observation]
    check: Callable[[Any], Outcome]
    assumes: tuple[Assumption, ...]
    needs: Needs

    @property
    def judges_captures(self) -> bool:
        return Shows.CONTROL not in self.needs.to_fail


_RULES: list[Rule] = []


def rule(
    requirement: str,
    watches: type[S],
    assumes: tuple[Assumption, ...] | None = None,
    capture: Needs = ONLY_IN_A_RUN,
) -> Callable[[Callable[[S], Outcome]], Callable[[S], Outcome]]:
    """Registers the decorated function as a rule that judges `requirement` on each `watches`.

    `assumes` defaults to the assumptions of the observation class. `capture` says what a capture must show
    for `mrc check` to run the rule; without it, `mrc check` never does.
    """

    def register(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
        assumed = watches.ASSUMES if assumes is None else assumes
        if check.__module__.startswith("mrc_conformance."):
            _RULES.append(Rule(requirement, watches, check, assumed, capture))
        elif not extensions.owner_of(check):
            name = f"{check.__module__}.{check.__name__}"
            raise UsageError(f"the rule {name} is not loaded; give its file to --extend")
        elif extensions.being_loaded():  # Otherwise pytest has imported a loaded file again.
            _RULES.append(Rule(requirement, watches, _guarded(check), assumed, capture))
        return check

    if not (isinstance(watches, type) and issubclass(watches, Observation)):
        raise UsageError(f"a rule watches an observation, such as SackSeen, and not {watches!r}")
    return register


def _guarded(check: Callable[[S], Outcome]) -> Callable[[S], Outcome]:
    """Keeps an extension's rule that returns True or False from being taken for a violation."""

    @wraps(check)
    def guarded(seen: S) -> Outcome:
        outcome = check(seen)
        if outcome is None or outcome is MET or isinstance(outcome, Violation):
            return outcome
        raise UsageError(f"the rule {check.__name__} returned {outcome!r}; expected MET, a Violation or None")

    return guarded


def registered() -> list[Rule]:
    return _RULES


@catalogue.derived
def all_rules() -> list[Rule]:
    """Returns every rule. It imports the suite itself, so that no judge can run with only some rules."""
    importlib.import_module("mrc_conformance.suite.topics").load("rules")
    # Sort in the catalogue's order, so that the order of findings does not depend on the order of imports.
    place = {name: number for number, name in enumerate(catalogue.requirements())}
    for each in _RULES:
        if each.requirement not in place:
            name = f"{each.check.__module__}.{each.check.__name__}"
            raise UsageError(f"{name} judges {each.requirement}, which is not in requirements.yaml")
    reworded = extensions.rejudged()
    rules = (each for each in _RULES if each.requirement not in reworded or extensions.owner_of(each.check))
    return sorted(rules, key=lambda rule: place[rule.requirement])


@catalogue.derived
def rules_for(kind: type) -> tuple[Rule, ...]:
    """Returns the rules that watch this class of observation or one of its base classes."""
    return tuple(rule for rule in all_rules() if issubclass(kind, rule.watches))


@catalogue.derived
def needs_in_captures() -> dict[str, list[Needs]]:
    """Returns each requirement that a capture can judge, with what its rules need."""
    needs: dict[str, list[Needs]] = {}
    for each in all_rules():
        if each.judges_captures:
            needs.setdefault(each.requirement, []).append(each.needs)
    return needs
