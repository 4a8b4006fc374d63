"""`mrc run`: pytest over the cases, sealed from the user's own set-up."""

import argparse
import json
import os
import re
from contextlib import closing
from pathlib import Path

import pytest

from mrc_conformance import cases
from mrc_conformance.device.profile.model import AttachmentKind
from mrc_conformance.report.digest import duration
from mrc_conformance.report.progress import showing_progress
from mrc_conformance.runner import sealed
from mrc_conformance.runner.collection import Cases
from mrc_conformance.runner.costs import cost_of, name_of
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import NOTHING_SELECTED, Run
from mrc_conformance.runner.station import Station
from mrc_conformance.runner.workers import REMOTE_ADVICE, Dispatcher
from mrc_conformance.suite.inventory import all_cases
from mrc_conformance.tester.case import has_a_fixed_wait, plan_of
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import DeviceLost, UsageError
from mrc_conformance.util.processes import cores
from mrc_conformance.util.text import one_line

_MOST_BY_DEFAULT = 16  # Each worker takes seconds to start, so more would save nothing.


def main(arguments: argparse.Namespace) -> int:
    run = Run(
        Options.for_a_device(
            arguments,
            keyword=arguments.keyword,
            requirements=tuple(arguments.requirement),
            full_matrix=arguments.full_matrix,
            soak=arguments.soak,
            smoke=arguments.smoke,
            shard=arguments.shard,
            stop_at_a_failure=arguments.exitfirst,
            seed=arguments.seed,
            resume=arguments.resume,
            spec=arguments.spec,
            launcher=arguments.launcher,
        )
    )

    def work(station: Station) -> None:
        if spreading:
            _run_pytest(run, Dispatcher(run, sealed.ENVIRONMENT), spreading)
            return
        station.start()
        if station.bench:
            _run_pytest(run, Cases(station, run.record, lambda: run.must_stop), sealed.own_cases())
            station.conclude()

    with run.reporter:
        if arguments.list:
            return _list(run, as_json=arguments.json)
        spreading = _spreading(arguments, run)
        return run.reporter.deliver(run.carry_out(work), as_json=arguments.json)


def _list(run: Run, *, as_json: bool) -> int:
    """Prints the selected cases with their estimated cost. The device is greeted, to learn its set-ups."""
    run.reporter.leave_the_folder_alone()
    with closing(run.station()) as station:
        station.start()
        if station.bench is None:
            raise DeviceLost(run.record.incidents[-1].message)
        latency = station.bench.profile.timing.latency_ns
        arguments = [*sealed.own_cases(), "--collect-only"]
        sealed.run_pytest(Cases(station, run.record), arguments, run.record.selection["keyword"])
    cases = [(each, cost_of(each.id, latency)) for each in run.record.cases.values()]
    if as_json:
        entries = [
            {"id": each.id, "requirements": each.requirements, **cost._asdict()} for each, cost in cases
        ]
        print(json.dumps(entries, indent=1))
        return 0
    fixed = {each.id for each, _ in cases if has_a_fixed_wait(plan_of(all_cases()[name_of(each.id)]))}
    print(f"{'simulated':>12} {'frames':>7}  case and requirements")
    for each, cost in cases:
        about = " ".join([each.id, *each.requirements, *["(fixed_wait)"] * (each.id in fixed)])
        print(f"{duration(cost.simulated_ns):>12} {cost.frames:>7,}  {one_line(about)}")
    time = sum(cost.simulated_ns for each, cost in cases if each.id not in fixed)
    apart = f", apart from {len(fixed)} whose waits the specification fixes" if fixed else ""
    frames = sum(cost.frames for _, cost in cases)
    print(f"{len(cases):,} cases: about {frames:,} frames and {duration(time)}{apart}")
    return 0


def _is_a_whole_run_of_the_reference(run: Run) -> bool:
    """A few cases are over before workers could start, and a user's model may not bear a second copy."""
    options, is_built_in = run.options, run.profile.attachment is AttachmentKind.BUILTIN
    is_narrowed = options.keyword or options.requirements or options.smoke or options.shard
    return is_built_in and not (is_narrowed or options.resume or run.profile.beds)


def _spreading(arguments: argparse.Namespace, run: Run) -> list[str]:
    """pytest's arguments for a run with workers. They name no file, since a worker may be elsewhere."""
    workers = arguments.workers
    if workers is not None and arguments.tx:
        raise UsageError("give -n or --tx, not both; --tx popen is a worker on this machine")
    for spec in arguments.tx:
        if not re.search(r"(^|//|\*)(popen($|//)|(vagrant_)?ssh=|socket=)", spec):
            raise UsageError(f"--tx {spec}: expected popen, or the like of ssh=USER@HOST//python=PATH")
    if workers == "auto":
        workers = run.most_workers or cores()
    elif workers is None and _is_a_whole_run_of_the_reference(run):
        workers = min(cores(), _MOST_BY_DEFAULT)
    if not arguments.tx and (workers or 0) < 2:
        return []
    return [
        *("--pyargs", cases.__name__, f"--config-file={os.devnull}"),
        # Under a root that holds one worker's installation and not another's, their tests' ids would differ.
        f"--rootdir={Path(os.devnull).parent}",
        *("-p", "xdist.plugin", "-p", "mrc_conformance.runner.workers"),
        *("--dist=load", "--maxschedchunk=2", "--max-worker-restart=0"),
        *([f"--tx={spec}" for spec in arguments.tx] or [f"--numprocesses={workers}"]),
    ]


def _run_pytest(run: Run, plugin: Cases | Dispatcher, arguments: list[str]) -> None:
    with showing_progress() as run.on_progress:
        status, said = sealed.run_pytest(plugin, arguments, run.record.selection["keyword"])
    if plugin.error:
        raise plugin.error
    if plugin.interrupted:
        raise KeyboardInterrupt
    if status == pytest.ExitCode.NO_TESTS_COLLECTED and not run.record.incidents:
        run.note(NOTHING_SELECTED)
    elif status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not run.record.incidents:
        hint = f"; {REMOTE_ADVICE}" if any(each.startswith("--tx=") for each in arguments) else ""
        private_output.keep("pytest", _without_traceback(said))
        run.note(f"pytest stopped early{hint}")


def _without_traceback(said: str) -> str:
    internal = [line for line in said.splitlines() if line.startswith("INTERNALERROR>")]
    return internal[-1].removeprefix("INTERNALERROR> ") if internal else said[-4000:]
