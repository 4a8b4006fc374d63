"""Spreads the cases over test beds with pytest-xdist. As a plugin, this module is the worker's half.

A worker needs only the installed suite. The `Dispatcher` sends it the profile, and it sends back its run
events and captures.
"""

import json
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from mrc_conformance import __version__
from mrc_conformance.judge import extensions
from mrc_conformance.report import document
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.record import Incident, RunEvent
from mrc_conformance.runner import resuming
from mrc_conformance.runner.collection import Cases
from mrc_conformance.runner.options import Options, short_worker
from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station
from mrc_conformance.suite import extended
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import shell_line

REMOTE_ADVICE = "a worker of --tx needs //python= to name a Python there that has this suite"
_ORDERS, _EVENTS, _ERROR = "mrc_orders", "mrc_news", "mrc_error"


class Dispatcher:
    """The controller's half: it gives each worker its orders, and passes their run events to the run."""

    def __init__(self, run: Run, environment: dict[str, str] | None = None) -> None:
        self.run = run
        self.error: Exception | None = None
        self.interrupted = False
        self._environment = environment or {}
        self._specs: dict[str, str] = {}  # of --tx, by worker
        self._uncollected = ""
        self._refused = False  # Once the run has refused a run event, it is given no more.

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: list[Any]) -> None:
        run, self._config = self.run, config
        if run.most_workers is not None and len(specs) > run.most_workers:
            self.error = UsageError(
                f"{len(specs)} workers need as many test beds, not {run.most_workers}; "
                "a profile lists them under beds"
            )
            raise pytest.UsageError(str(self.error))
        for spec in specs:
            spec.env.update(self._environment)
            if not config.option.numprocesses:
                self._specs[spec.id] = str(spec).removeprefix("execmodel=main_thread_only//")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        options, beds = self.run.options, [bed.bed for bed in self.run.beds if bed.bed]
        # A worker of -n takes any free bed. A worker of --tx takes the bed at its own position in the list.
        if spec := self._specs.get(node.gateway.id):
            beds = beds[list(self._specs).index(node.gateway.id) :][:1]
            bed = ["--bed", *beds] if beds else []
            short, whole = (shell_line([*bed, "--tx", each]) for each in (short_worker(spec), spec))
            self.run.reporter.whole_options.setdefault(short, whole)
        orders = {
            "version": __version__,
            "device": options.device and str(options.device),
            "path": options.device and str(options.device.resolve()),
            "text": self.run.profile.text,
            "options": {
                key: getattr(options, key)
                for key in (
                    "agent",
                    "socket",
                    "faults",
                    "variants",
                    "full_matrix",
                    "soak",
                    "every_capture",
                    "launcher",
                    "extend",
                )
            },
            "spec": options.spec and str(options.spec),
            "extensions": [
                (str(Path(each.source).resolve()) if Path(each.source).exists() else each.source, each.sha256)
                for each in extensions.LOADED
            ],
            "beds": beds,
            "tx": spec,
            "out": options.out and str(options.out),
            "record": document.build(self.run.record, Gate()),
        }
        node.workerinput[_ORDERS] = json.dumps(orders)

    def _absorb(self, batch: list[str]) -> None:
        try:
            for text in () if self._refused else batch:
                self.run.absorb(RunEvent.from_json(text))
        except Exception as error:
            self.error, self._refused = error, True
        if self.error or self.run.unlike_beds or self.run.must_stop:
            session: Any = self._config.pluginmanager.get_plugin("dsession")
            session.triggershutdown()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._uncollected = self._uncollected or (report.longreprtext if report.failed else "")

    def pytest_sessionfinish(self) -> None:
        """Notes a failed collection, unless an incident, such as beds that differ, already explains it."""
        if self._uncollected and not self.run.record.incidents:
            private_output.keep("pytest", self._uncollected[:1000])
            self.run.note("the workers could not agree on the cases")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._absorb(getattr(report, _EVENTS, []))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        output = getattr(node, "workeroutput", {})
        if _ERROR in output:
            self.error = self.error or UsageError(output[_ERROR])
        elif error and not self.interrupted:
            cause = str(error).strip().splitlines()[-1:]
            hint = f"; {REMOTE_ADVICE}" if "ModuleNotFoundError" in str(error) else ""
            private_output.keep(f"worker {node.gateway.id}", "".join(cause))
            self.run.note(f"worker {node.gateway.id} was lost{hint}")
        self._absorb(output.pop(_EVENTS, []))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt


class _Worker(Cases):
    """Runs cases on a station of its own, and sends its run events back with pytest's reports."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self._outbox: list[str] = []
        given: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in orders["options"].items()
        }
        paths = {key: orders[key] and Path(orders[key]) for key in ("device", "path", "out", "spec")}
        extended.adopt(
            [source for source, _ in orders["extensions"]],
            paths["spec"],
            orders["record"]["profile"].get("draft"),
        )
        for (source, sha256), own in zip(orders["extensions"], extensions.LOADED, strict=True):
            if own.sha256 != sha256:
                raise UsageError(f"--extend {source}: the worker's copy differs from this machine's")
        options = Options(
            **given,
            device=paths["device"],
            out=paths["out"],
            beds=tuple(orders["beds"]),
            tx=orders["tx"],
            spec=paths["spec"],
        )
        profile = replace(options, device=paths["path"]).profile(orders["text"])
        record = resuming.restore(orders["record"])
        record.readings.pinned = profile.readings
        station = Station(options, options.beds_of(profile), record.seed, record.readings, self._post)
        super().__init__(station, record)
        self._listening = ExitStack()
        self._listening.enter_context(private_output.listening(lambda entry: station.tell(private=entry)))

    def _post(self, run_event: RunEvent) -> None:
        self._outbox.append(run_event.to_json())

    def _take_event(self) -> list[str]:
        batch, self._outbox = self._outbox, []
        return batch

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        try:
            self.station.start()
        except UsageError as error:
            bed = self.station.profile.bed
            self.error = UsageError(f"bed {bed}: {error}") if bed and self.station.claimed else error

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.station.bench is None:
            session.shouldfail = "the device was not reached"
            session.items.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        setattr(report, _EVENTS, self._take_event())
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            if not self.interrupted:
                self.station.conclude()
        finally:
            self.station.close()
        output = vars(session.config)["workeroutput"]
        if isinstance(self.error, UsageError):
            output[_ERROR] = str(self.error)
        elif self.error:
            self.station.tell(incident=Incident(private_output.keep_error(self.error)))
        self._listening.close()
        output[_EVENTS] = self._take_event()


class _Unfit:
    """Stands in for a worker that cannot follow its orders, and reports why."""

    def __init__(self, error: UsageError) -> None:
        self._error = error

    def pytest_ignore_collect(self) -> bool:
        return True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        vars(session.config)["workeroutput"][_ERROR] = f"on a worker: {self._error}"


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def pytest_configure(config: pytest.Config) -> None:
    if is_worker(config):
        orders = json.loads(vars(config)["workerinput"][_ORDERS])
        if orders["version"] != __version__:
            raise pytest.UsageError(f"it has mrc-conformance {__version__}, not {orders['version']}")
        try:
            config.pluginmanager.register(_Worker(orders))
        except UsageError as error:
            config.pluginmanager.register(_Unfit(error))
