"""Collects the cases once with pytest, so that one process can run them many times without pytest."""

import inspect
import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from typing import Any, NamedTuple

import pytest

from mrc_conformance.runner import sealed
from mrc_conformance.suite.inventory import case_id
from mrc_conformance.tester.case import AnyPlan, is_a_soak, plan_of

_PLACEHOLDER = "SETUP"


class Listed(NamedTuple):
    pattern: str
    plan: AnyPlan
    function: Callable[..., None]
    arguments: dict[str, Any]

    def id_in(self, setup: object) -> str:
        return self.pattern.replace(_PLACEHOLDER, "none" if setup is None else str(setup))


class _Lister:
    def __init__(self) -> None:
        self.found: list[Listed] = []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        metafunc.parametrize("peer", [None], ids=[_PLACEHOLDER])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            if isinstance(item, pytest.Function) and (plan := plan_of(item.function)) and not is_a_soak(plan):
                names = set(inspect.signature(item.function).parameters) - {"peer"}
                arguments = {name: item.callspec.params[name] for name in names}
                self.found.append(Listed(case_id(item.function, item.name), plan, item.function, arguments))


@cache
def listing() -> list[Listed]:
    lister, said = _Lister(), io.StringIO()
    with sealed.environment(), redirect_stdout(said):
        status = pytest.main([*sealed.own_cases(), *sealed.ARGUMENTS, "--collect-only"], plugins=[lister])
    if status != pytest.ExitCode.OK:
        raise RuntimeError(f"the cases could not be collected:\n{said.getvalue()}")
    return lister.found
