"""Does some faulty device reach every place where a rule can object?

A place is a call of `Violation` in the suite's source. Each seeded fault gets the cases of its own
requirement, and each variant those of the requirements that it warns on. If a place is left, it is listed
and the exit status is 1.
"""

import ast
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

import mrc_conformance
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.selfcheck.pool import run_all
from mrc_conformance.tools.selfcheck.trials import attached, run_cases

TESTS_FOLDER = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS_FOLDER))
from captured_faults import proven  # noqa: E402

PACKAGE = Path(mrc_conformance.__file__).parent
Place = tuple[Path, int]
# Some rules run only on a capture, so these faults are captured too.
CAPTURED = (
    "no-rtx-bit",
    "rtx-on-last-packet",
)
# No run in lock step can reach the rest. These tests give them a faulty device's capture, stamps or case.
TESTS = (
    "tools/test_check_after_errors.py",
    "tools/test_check_labs.py::test_blank_icrcs_fail_at_a_responder_that_takes_none_of_them",
    "tools/test_vectors.py::test_a_device_is_held_to_a_transcripts_end",
    "judge/test_stamped_timing.py",
    "judge/test_judge.py::test_a_cases_own_assertion_becomes_a_finding",
)


def places() -> set[Place]:
    return {
        (path, node.lineno)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Violation"
    }


def reached_by(trial: Callable[[str], None], name: str) -> set[Place]:
    reached = set()
    initialise = Violation.__init__

    def noting(*arguments: object, **keywords: object) -> None:
        caller = sys._getframe(1)
        reached.add((Path(caller.f_code.co_filename), caller.f_lineno))
        initialise(*arguments, **keywords)

    with mock.patch.object(Violation, "__init__", noting):
        trial(name)
    return reached


def in_a_run(name: str) -> None:
    change = CHANGES[name]
    aims = {change.requirement, *change.warns}
    with attached(Options(faults=(name,)) if change.requirement else Options(variants=(name,))) as (
        _,
        station,
    ):
        list(run_cases(station, lambda case: not aims.isdisjoint(case.plan.requirements), name))


def in_captures(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        list(proven(name, Path(folder)))


def in_a_test(name: str) -> None:
    assert pytest.main(["-q", "--no-header", str(TESTS_FOLDER / name)]) == 0, name


def main() -> int:
    names = [name for name, each in CHANGES.items() if each.requirement or each.warns]
    jobs = [partial(reached_by, in_captures, name) for name in names if name in CAPTURED]
    jobs += [partial(reached_by, in_a_run, name) for name in names]
    every = places()
    by_devices = every.intersection(set().union(*run_all(jobs)))
    os.environ["MRC_ROTATION"] = "all"
    missed = every.difference(by_devices, *run_all([partial(reached_by, in_a_test, name) for name in TESTS]))
    for path, line in sorted(missed):
        print(f"{path.relative_to(PACKAGE)}:{line}")
    print(f"{len(names)} devices reach {len(by_devices)} of {len(every)} places.")
    print(f"The tests reach {len(every - by_devices - missed)} more.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
