"""The pytest plugin. `mrc run` brings its own; for your own pytest, add `-p mrc_conformance.plugin`."""

import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from mrc_conformance.report.model import Report
from mrc_conformance.report.results import EXIT_COULD_NOT_JUDGE
from mrc_conformance.report.terminal import new_console
from mrc_conformance.runner import workers
from mrc_conformance.runner.collection import Cases, ConformanceWarning
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.suite import extended
from mrc_conformance.util.errors import OutputError, UsageError
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import one_line

__all__ = ["ConformanceWarning"]  # for warning filters


class _OwnPytest:
    """What `mrc run` does around pytest, done from inside it."""

    def __init__(
        self, run: Run, driver: Cases | workers.Dispatcher, exits: ExitStack, *, has_cases: bool
    ) -> None:
        self._run = run
        self._driver = driver
        self._exits = exits
        self._station = driver.station if isinstance(driver, Cases) and has_cases else None
        self._report: Report | None = None

    def pytest_sessionstart(self) -> None:
        try:
            if self._station:
                self._station.start()
        except UsageError as error:
            self._driver.error = error
            raise pytest.UsageError(one_line(str(error))) from None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        error = self._driver.error
        if isinstance(error, UsageError):
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if session.config.option.collectonly or isinstance(error, UsageError):
            return
        if error or self._driver.interrupted:
            self._run.note_stop(error or KeyboardInterrupt())
        elif self._station:
            self._station.conclude()
        if self._station:
            self._station.close()
        self._report = report = self._run.save()
        failed_cases = sum(
            case.get("unwaived", case["verdict"]) in ("fail", "inconclusive") for case in report["cases"]
        )
        only_excused = (
            session.exitstatus == pytest.ExitCode.TESTS_FAILED and session.testsfailed == failed_cases
        )
        session.exitstatus = report["exit_status"] or (
            pytest.ExitCode.OK if only_excused else session.exitstatus
        )

    def pytest_terminal_summary(self) -> None:
        error = self._driver.error
        try:
            if self._report:
                self._run.reporter.deliver(self._report)
        except OutputError as unwritten:
            error = unwritten
        if isinstance(error, UsageError | OutputError):
            new_console().print(one_line(f"mrc: {error}"))

    def pytest_unconfigure(self) -> None:
        if self._station:
            self._station.close()
        error = self._driver.error
        self._exits.__exit__(type(error) if error else None, error, None)


class _Unwritable:
    """pytest takes an exit status only once its session has begun."""

    def __init__(self, error: OutputError) -> None:
        self._error = error

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        pytest.exit(one_line(str(self._error)), EXIT_COULD_NOT_JUDGE)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mrc", "MRC conformance; each option is that of `mrc run`")
    group.addoption("--mrc-device", type=Path, metavar="PROFILE")
    group.addoption("--mrc-agent", metavar="COMMAND")
    group.addoption("--mrc-socket", action="store_true")
    group.addoption("--mrc-extend", action="append", default=[], metavar="PATH|PACKAGE")
    group.addoption("--mrc-smoke", action="store_true")
    group.addoption("--mrc-shard", metavar="K/N")
    group.addoption("--mrc-bed", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-fault", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-variant", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-requirement", action="append", default=[], metavar="ID")
    group.addoption("--mrc-full-matrix", action="store_true")
    group.addoption("--mrc-soak", action="store_true")
    group.addoption("--mrc-seed", type=int, metavar="N")
    group.addoption("--mrc-out", type=Path, metavar="DIR")
    group.addoption("--mrc-evidence", choices=["failures", "all"], default="failures")
    group.addoption("--mrc-resume", action="store_true")
    group.addoption("--mrc-waivers", type=Path, action="append", default=[], metavar="FILE")
    group.addoption("--mrc-baseline", type=Path, metavar="REPORT")
    group.addoption("--mrc-strict", action="store_true")


def pytest_configure(config: pytest.Config) -> None:
    if workers.is_worker(config):
        workers.pytest_configure(config)
        return
    given = config.option
    options = Options(
        device=given.mrc_device,
        agent=given.mrc_agent,
        socket=given.mrc_socket,
        extend=tuple(given.mrc_extend),
        smoke=given.mrc_smoke,
        shard=given.mrc_shard,
        faults=tuple(given.mrc_fault),
        variants=tuple(given.mrc_variant),
        keyword=given.keyword,
        requirements=tuple(given.mrc_requirement),
        full_matrix=given.mrc_full_matrix,
        soak=given.mrc_soak,
        seed=given.mrc_seed,
        out=given.mrc_out,
        every_capture=given.mrc_evidence == "all",
        resume=given.mrc_resume,
        beds=tuple(given.mrc_bed),
        waivers=tuple(given.mrc_waivers),
        baseline=given.mrc_baseline,
        strict=given.mrc_strict,
    )
    try:
        with ExitStack() as exits:
            extended.adopt(options.extend)
            run = Run(options)
            exits.enter_context(run.reporter)
            if threading.current_thread() is threading.main_thread():
                # By default SIGTERM would end pytest at once, and leave a switch's queue held.
                exits.enter_context(one_interruption())
            if given.collectonly:
                run.reporter.leave_the_folder_alone()
            has_cases = run.begin()
            until_the_end = exits.pop_all()
    except UsageError as error:
        raise pytest.UsageError(one_line(str(error))) from None
    except OutputError as error:
        config.pluginmanager.register(_Unwritable(error))
        return
    spread = getattr(given, "dist", "no") != "no" and given.tx and not given.collectonly
    driver = workers.Dispatcher(run) if spread else Cases(run.station(), run.record)
    config.pluginmanager.register(driver)
    config.pluginmanager.register(_OwnPytest(run, driver, until_the_end, has_cases=has_cases))
