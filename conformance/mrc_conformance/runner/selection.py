"""Whether a selection of cases is empty on every device, which can be known before one is reached."""

from collections.abc import Generator
from itertools import product

import pytest

from mrc_conformance.device.profile.model import Encapsulation, Profile
from mrc_conformance.report.model import SelectionSection
from mrc_conformance.runner import collection, sealed
from mrc_conformance.tester.case import AnyPlan, ExplorationPlan, Setup, SwitchPlan, plan_of
from mrc_spec.constants import PMTUS


class _Preview:
    """A plugin that only collects."""

    def __init__(self, profile: Profile, requirements: list[str], *, with_setups: bool) -> None:
        self._profile, self._requirements, self._with_setups = profile, requirements, with_setups
        self.found = False

    def _setups(self, plan: AnyPlan) -> list[object]:
        if isinstance(plan, ExplorationPlan):
            return [*plan.setups()]
        if isinstance(plan, SwitchPlan):
            return [*plan.setups(self._profile.switch)]
        return [Setup(*each) for each in product(Encapsulation, PMTUS, (False, True))]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if plan := plan_of(metafunc.function):
            setups = self._setups(plan) if self._with_setups else []
            metafunc.parametrize("peer", ["none", *map(str, setups)])

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        collection.keep_for(items, self._requirements)
        yield
        self.found = bool(items)
        items.clear()


def is_empty(profile: Profile, selection: SelectionSection) -> bool:
    """Returns whether no case can match the selection. Raises UsageError if the -k expression is wrong."""
    if not (selection["keyword"] or selection["requirements"]):
        return False
    # Try without set-ups first. Most expressions name none, and they multiply the cases by fifty.
    for with_setups in (False, True):
        preview = _Preview(profile, selection["requirements"], with_setups=with_setups)
        status, _ = sealed.run_pytest(preview, sealed.own_cases(), selection["keyword"])
        if status == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        if preview.found:
            return False
    return True
