"""`mrc run`: pytest over the cases, sealed from the user's own set-up."""

import argparse
import io
import os
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from mrc_conformance import cases, drafts, sealed
from mrc_conformance.collection import Cases
from mrc_conformance.errors import UsageError
from mrc_conformance.interruption import hide_abandoned_hooks, one_interruption
from mrc_conformance.options import Options
from mrc_conformance.report import terminal
from mrc_conformance.report.progress import showing_progress
from mrc_conformance.run import Run
from mrc_conformance.workers import REMOTE_ADVICE, Foreman


def main(arguments: argparse.Namespace) -> int:
    drafts.adopt(arguments.spec)
    run = Run(
        Options.for_a_device(
            arguments,
            keyword=arguments.keyword,
            requirements=tuple(arguments.requirement),
            full_matrix=arguments.full_matrix,
            seed=arguments.seed,
            out=arguments.out,
            resume=arguments.resume,
            waivers=tuple(arguments.waivers),
            baseline=arguments.baseline,
            spec=arguments.spec,
            strict=arguments.strict,
            launcher=arguments.launcher,
        )
    )
    spreading, station = _spreading(arguments, run), run.station()
    with one_interruption() as ignore_signals:
        try:
            try:
                if spreading:
                    _run_pytest(run, Foreman(run, sealed.ENVIRONMENT), spreading)
                else:
                    station.start()
                if station.bench:
                    _run_pytest(run, Cases(station, run.record), sealed.own_cases())
                    station.conclude()
            finally:
                ignore_signals()
                station.close()
        except KeyboardInterrupt:
            run.note_interruption()
        report = run.save()
    return terminal.deliver(report, run.options.out, as_json=arguments.json)


def _spreading(arguments: argparse.Namespace, run: Run) -> list[str]:
    """pytest's arguments for a run with workers. They name no file, since a worker may be elsewhere."""
    workers = arguments.workers
    if workers is not None and arguments.tx:
        raise UsageError("give -n or --tx, not both; --tx popen is a worker on this machine")
    for spec in arguments.tx:
        if not re.search(r"(^|//|\*)(popen($|//)|(vagrant_)?ssh=|socket=)", spec):
            raise UsageError(f"--tx {spec}: expected popen, or the like of ssh=USER@HOST//python=PATH")
    if workers == "auto":
        workers = run.most_workers or os.cpu_count()
    if not arguments.tx and (workers or 0) < 2:
        return []
    return [
        *("--pyargs", cases.__name__, f"--config-file={os.devnull}"),
        # Under a root that holds one worker's installation and not another's, their tests' ids would differ.
        f"--rootdir={Path(os.devnull).parent}",
        *("-p", "xdist.plugin", "-p", "mrc_conformance.workers"),
        *("--dist=load", "--maxschedchunk=2", "--max-worker-restart=0"),
        *([f"--tx={spec}" for spec in arguments.tx] or [f"--numprocesses={workers}"]),
    ]


def _run_pytest(run: Run, plugin: Cases | Foreman, arguments: list[str]) -> None:
    command = [*arguments, *sealed.ARGUMENTS, "-k", f" {run.record.selection['keyword']}"]
    said = io.StringIO()  # pytest's own account, which matters only if pytest itself goes wrong
    sys.unraisablehook = hide_abandoned_hooks
    with (
        showing_progress() as run.on_progress,
        sealed.environment(),
        redirect_stdout(said),
        redirect_stderr(said),
    ):
        status = pytest.main(command, plugins=[plugin])
    if plugin.error:
        raise plugin.error
    if status == pytest.ExitCode.USAGE_ERROR:
        raise UsageError(said.getvalue().strip().removeprefix("ERROR: "))
    if plugin.interrupted:
        raise KeyboardInterrupt
    if status == pytest.ExitCode.NO_TESTS_COLLECTED and not run.record.incidents:
        run.note("no case matches the selection, so nothing was exercised")
    elif status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not run.record.incidents:
        hint = f"; {REMOTE_ADVICE}" if any(each.startswith("--tx=") for each in arguments) else ""
        run.note(f"pytest stopped early: {_without_traceback(said.getvalue())}{hint}")


def _without_traceback(said: str) -> str:
    internal = [line for line in said.splitlines() if line.startswith("INTERNALERROR>")]
    return internal[-1].removeprefix("INTERNALERROR> ") if internal else f"\n{said[-4000:]}"
