"""The cases that there are, without running them."""

from collections.abc import Callable, Iterable
from functools import cache
from types import ModuleType
from typing import get_type_hints

from mrc_conformance.judge import extensions
from mrc_conformance.suite import stories, topics, transcripts
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.case import ExplorationPlan, SwitchPlan, plan_of
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue

Case = Callable[..., None]
ROLES = ("requestor", "responder", "switch")


@cache
def role_of(case: Case) -> str:
    """The role in which a case tests the device. It follows from the peer that the tester plays."""
    plan = plan_of(case)
    if isinstance(plan, ExplorationPlan):
        return plan.side
    if isinstance(plan, SwitchPlan):
        return "switch"
    return "requestor" if get_type_hints(case).get("peer") is ResponderPeer else "responder"


def case_id(case: Case, test_name: str) -> str:
    """The same wherever the suite is installed: the role, then the test's name and its parameters."""
    return f"{role_of(case)}/{test_name.removeprefix('test_')}"


def written_in(modules: Iterable[ModuleType]) -> list[Case]:
    members = (member for module in modules for member in vars(module).values())
    return list(dict.fromkeys(filter(plan_of, members)))


@catalogue.derived
def cases_of(role: str) -> dict[str, Case]:
    """By the names of their tests, in the order in which they run."""
    written = [*written_in(topics.load("cases")), *stories.CASES]
    added = written_in(module for each in extensions.LOADED for module in each.modules)
    by_name: dict[str, Case] = {}
    for case in (*written, *transcripts.cases_of(role), *added):
        name = f"test_{case.__name__.removeprefix('test_')}"
        if role_of(case) == role and by_name.setdefault(name, case) is not case:
            raise UsageError(f"two cases for a {role} are named {name}")
    return by_name


@catalogue.derived
def all_cases() -> dict[str, Case]:
    """By their ids, without parameters."""
    return {case_id(case, name): case for role in ROLES for name, case in cases_of(role).items()}


@catalogue.derived
def requirements_by_case() -> dict[str, list[str]]:
    return {name: list(plan.requirements) for name, case in all_cases().items() if (plan := plan_of(case))}


@catalogue.derived
def cases_by_requirement() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for case, requirements in requirements_by_case().items():
        for requirement in requirements:
            found.setdefault(requirement, []).append(case)
    return found
