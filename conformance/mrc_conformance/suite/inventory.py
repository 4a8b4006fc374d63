"""The cases that there are, without running them."""

import importlib
import pkgutil
from functools import cache

from mrc_conformance import cases
from mrc_conformance.tester.case import plan_of


def case_id(module_name: str, test_name: str) -> str:
    """The same wherever the suite is installed: the role, then the test's name and its parameters."""
    role = module_name.split(".")[-2:][0]
    return f"{role}/{test_name.removeprefix('test_')}"


@cache
def requirements_by_case() -> dict[str, list[str]]:
    return {
        case_id(module.name, name): list(plan.requirements)
        for module in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}.")
        for name, member in vars(importlib.import_module(module.name)).items()
        if (plan := plan_of(member))
    }


@cache
def cases_by_requirement() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for case, requirements in requirements_by_case().items():
        for requirement in requirements:
            found.setdefault(requirement, []).append(case)
    return found
