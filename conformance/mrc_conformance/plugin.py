"""The pytest plugin. `mrc run` brings its own; for your own pytest, add `-p mrc_conformance.plugin`."""

from pathlib import Path

import pytest

from mrc_conformance import workers
from mrc_conformance.collection import Cases, ConformanceWarning
from mrc_conformance.errors import UsageError
from mrc_conformance.options import Options
from mrc_conformance.report import terminal
from mrc_conformance.report.record import Document
from mrc_conformance.run import Run
from mrc_conformance.text import printable

__all__ = ["ConformanceWarning"]  # for warning filters


class _OwnPytest:
    """What `mrc run` does around pytest, done from inside it."""

    def __init__(self, run: Run, driver: Cases | workers.Foreman) -> None:
        self._run = run
        self._driver = driver
        self._station = driver.station if isinstance(driver, Cases) else None
        self._report: Document | None = None

    def pytest_sessionstart(self) -> None:
        try:
            if self._station:
                self._station.start()
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._driver.error and not self._station:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if session.config.option.collectonly or self._driver.error:
            return
        if self._driver.interrupted:
            self._run.note_interruption()
        elif self._station:
            self._station.conclude()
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
        if self._report:
            terminal.show(self._report, terminal.new_console(), self._run.options.out)
        elif self._driver.error and not self._station:
            terminal.new_console().print(printable(f"mrc: {self._driver.error}"))

    def pytest_unconfigure(self) -> None:
        if self._station:
            self._station.close()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mrc", "MRC conformance; each option is that of `mrc run`")
    group.addoption("--mrc-device", type=Path, metavar="PROFILE")
    group.addoption("--mrc-agent", metavar="COMMAND")
    group.addoption("--mrc-bed", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-fault", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-variant", action="append", default=[], metavar="NAME")
    group.addoption("--mrc-requirement", action="append", default=[], metavar="ID")
    group.addoption("--mrc-full-matrix", action="store_true")
    group.addoption("--mrc-seed", type=int, metavar="N")
    group.addoption("--mrc-out", type=Path, metavar="DIR")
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
        faults=tuple(given.mrc_fault),
        variants=tuple(given.mrc_variant),
        keyword=given.keyword,
        requirements=tuple(given.mrc_requirement),
        full_matrix=given.mrc_full_matrix,
        seed=given.mrc_seed,
        out=given.mrc_out,
        resume=given.mrc_resume,
        beds=tuple(given.mrc_bed),
        waivers=tuple(given.mrc_waivers),
        baseline=given.mrc_baseline,
        strict=given.mrc_strict,
    )
    try:
        run = Run(options)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    spread = getattr(given, "dist", "no") != "no" and given.tx and not given.collectonly
    driver = workers.Foreman(run) if spread else Cases(run.station(), run.record)
    config.pluginmanager.register(driver)
    config.pluginmanager.register(_OwnPytest(run, driver))
