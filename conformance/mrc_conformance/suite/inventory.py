"""The cases that there are, without running them."""

from collections.abc import Callable
from functools import cache
from typing import get_type_hints

from mrc_conformance.suite import stories, topics, transcripts
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.case import ExplorationPlan, SwitchPlan, plan_of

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
    return "requestor" if get_type_hints(case)["peer"] is ResponderPeer else "responder"


def case_id(case: Case, test_name: str) -> str:
    """The same wherever the suite is installed: the role, then the test's name and its parameters."""
    return f"{role_of(case)}/{test_name.removeprefix('test_')}"


@cache
def cases_of(role: str) -> dict[str, Case]:
    """By the names of their tests, in the order in which they run."""
    written = [member for module in topics.load("cases") for member in vars(module).values()]
    written += stories.CASES
    cases = [each for each in written if plan_of(each) and role_of(each) == role] + transcripts.cases_of(role)
    by_name = {case.__name__: case for case in cases}
    if len(by_name) < len(cases):
        twice = sorted({case.__name__ for case in cases if by_name[case.__name__] is not case})
        raise ValueError(f"two cases for a {role} have the same name: {twice}")
    return by_name


@cache
def all_cases() -> dict[str, Case]:
    """By their ids, without parameters."""
    return {case_id(case, name): case for role in ROLES for name, case in cases_of(role).items()}


@cache
def requirements_by_case() -> dict[str, list[str]]:
    return {name: list(plan.requirements) for name, case in all_cases().items() if (plan := plan_of(case))}


@cache
def cases_by_requirement() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for case, requirements in requirements_by_case().items():
        for requirement in requirements:
            found.setdefault(requirement, []).append(case)
    return found
