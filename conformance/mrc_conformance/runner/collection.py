"""Turns the cases into pytest's tests, and runs each on a test bed."""

import inspect
import warnings
from collections.abc import Callable, Generator
from typing import Any

import pytest

from mrc_conformance.judge import extensions
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import document, terminal
from mrc_conformance.report.record import Record
from mrc_conformance.report.results import CaseResult, applicable
from mrc_conformance.runner import costs
from mrc_conformance.runner.attempts import Script
from mrc_conformance.runner.exploration.story import Side
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.own_cases import with_assertions
from mrc_conformance.runner.station import Station
from mrc_conformance.suite.inventory import all_cases, case_id, requirements_by_case, role_of
from mrc_conformance.tester.case import AnyPlan, ExplorationPlan, has_a_fixed_wait, is_a_soak, plan_of
from mrc_conformance.util.text import one_line
from mrc_spec.device import Capability, Part, Role


class ConformanceWarning(UserWarning):
    pass


def _plan(item: pytest.Item) -> AnyPlan | None:
    return plan_of(item.function) if isinstance(item, pytest.Function) else None


def _id(item: pytest.Item) -> str:
    assert isinstance(item, pytest.Function)
    return case_id(item.function, item.name)


def _requirements(items: list[pytest.Item]) -> dict[str, list[str]]:
    return {_id(item): list(plan.requirements) for item in items if (plan := _plan(item))}


def _keep(items: list[pytest.Item], ids: set[str]) -> None:
    items[:] = [item for item in items if _plan(item) is None or _id(item) in ids]


def keep_for(items: list[pytest.Item], requirements: list[str]) -> None:
    """Keeps the cases for these requirements, if any are given, and lets -k match a case's id."""
    wanted = set(requirements)
    items[:] = [
        i for i in items if not (wanted and (plan := _plan(i)) and wanted.isdisjoint(plan.requirements))
    ]
    for item in filter(_plan, items):
        item.extra_keyword_matches.add(_id(item))
        if has_a_fixed_wait(_plan(item)):
            item.extra_keyword_matches.add("fixed_wait")


class CaseRunner:
    """Runs a case's function on a test bed."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._story_runner = StoryRunner(station)

    def perform(
        self, case: str, plan: AnyPlan, function: Callable[..., None], arguments: dict[str, Any], setup: Any
    ) -> CaseResult:
        self._station.take_up(plan.role)
        if self._station.bench is None:
            return CaseResult.pending(case, list(plan.requirements))
        if isinstance(plan, ExplorationPlan):
            results: list[CaseResult] = []
            function(peer=lambda side: results.append(self._story_runner.as_a_case(case, Side(side), setup)))
            return results[0]
        judges_requestor = role_of(function) == "requestor"
        script = Script(lambda peer: function(peer=peer, **arguments), judges_requestor)
        if extensions.owner_of(function):
            script = Script(with_assertions(script.play, plan.requirements), judges_requestor, True)
        return self._station.execute(case, plan, script, setup)


class Cases:
    """The pytest plugin that gives each case its set-ups, and runs it against the device."""

    def __init__(
        self, station: Station, record: Record, must_stop: Callable[[], bool] = lambda: False
    ) -> None:
        """`record` has the selection, and the cases that are done already."""
        self._must_stop = must_stop
        self.station = station
        self.error: Exception | None = None
        self.interrupted = False
        self._record = record
        self._case_runner = CaseRunner(station)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if plan := plan_of(metafunc.function):
            setups = self.station.setups(plan, full_matrix=self._record.selection["full_matrix"])
            # The argument holds the set-up until pytest_pyfunc_call swaps it for a peer.
            metafunc.parametrize("peer", setups or [None], ids=[str(setup) for setup in setups] or ["none"])

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        roles = self.station.roles or list(Role)
        soak = self._record.selection.get("soak")

        def is_offered(plan: AnyPlan | None) -> bool:
            return plan is None or (plan.role in roles and (soak or not is_a_soak(plan)))

        items[:] = [item for item in items if is_offered(_plan(item))]
        collected = _requirements(items)
        selection = self._record.selection
        if selection.get("smoke") and self.station.bench:
            _keep(items, self._smoke_set(items))
        keep_for(items, selection["requirements"])
        yield
        if "shard" in selection and self.station.bench:
            latency = self.station.bench.profile.timing.latency_ns
            _keep(items, costs.shard(list(_requirements(items)), selection["shard"], latency))
        selected, names = _requirements(items), {name.partition("[")[0] for name in collected}
        left_out = {name: each for name, each in collected.items() if name not in selected}
        left_out |= {
            name: each
            for name, each in requirements_by_case().items()
            if name not in names and is_offered(plan_of(all_cases()[name]))
        }
        if self.station.bench:
            self.station.tell(selected=selected, left_out=left_out)

    def _smoke_set(self, items: list[pytest.Item]) -> set[str]:
        """A device that is both an endpoint and a switch gets the endpoint's."""
        bench, role = self.station.bench, self.station.roles[0]
        assert bench
        lacks, capabilities = bench.facts.lacks, bench.facts.capabilities
        absent = {*lacks, *([] if Capability.REQUESTOR in capabilities else [Part.REQUESTOR])}
        cases = {
            name: requirements
            for name, requirements in _requirements(items).items()
            if "[none" not in name and name.partition("/")[0] not in absent
        }
        return costs.smoke_set(cases, applicable({role: capabilities}, lacks))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if (plan := _plan(pyfuncitem)) is None:
            return None
        result = self._record.cases.get(_id(pyfuncitem))
        try:
            if result and result.finished:
                self.station.tell(case=result)
            else:
                result = self._execute(pyfuncitem, plan)
        except Exception as error:  # Otherwise pytest would report it as a failure of the device.
            self.error = error
            pytest.exit("the run cannot go on")
        if self.station.bench is None:
            pyfuncitem.session.shouldfail = "the device was lost"
        elif self._must_stop():
            pyfuncitem.session.shouldfail = "a case failed"
        _tell_pytest(result)
        return True

    def _execute(self, item: pytest.Function, plan: AnyPlan) -> CaseResult:
        function = item.function
        arguments = {name: item.funcargs[name] for name in inspect.signature(function).parameters}
        setup = arguments.pop("peer")
        return self._case_runner.perform(_id(item), plan, function, arguments, setup)


def _tell_pytest(result: CaseResult) -> None:
    details = "\n\n".join(
        terminal.finding_text(document.finding_entry(finding)) for finding in result.findings
    )
    if result.verdict is Verdict.FAIL:
        pytest.fail(details, pytrace=False)
    elif result.verdict is Verdict.INCONCLUSIVE:
        pytest.fail(one_line(f"inconclusive: {result.reason}"), pytrace=False)
    elif result.verdict is Verdict.WARN:
        warnings.warn(details, ConformanceWarning, stacklevel=1)
    elif result.verdict is not Verdict.PASS:
        pytest.skip(one_line(f"{result.verdict}: {result.reason}"))
