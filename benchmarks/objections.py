"""Which of the places where a rule can object does no seeded fault reach?

A place is a call of `Violation` in the suite's source. Each fault gets every case of its own requirement.
Arguments name the faults to run, if not all.
"""

import ast
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import mrc_conformance
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.selfcheck.pool import run_all
from mrc_conformance.tools.selfcheck.trials import attached, run_cases

PACKAGE = Path(mrc_conformance.__file__).parent
Place = tuple[Path, int]


def places() -> set[Place]:
    return {
        (path, node.lineno)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Violation"
    }


def reached_by(fault: str) -> set[Place]:
    reached = set()
    initialise = Violation.__init__

    def noting(*arguments: object, **keywords: object) -> None:
        caller = sys._getframe(1)
        reached.add((Path(caller.f_code.co_filename), caller.f_lineno))
        initialise(*arguments, **keywords)

    requirement = CHANGES[fault].requirement
    with mock.patch.object(Violation, "__init__", noting), attached(Options(faults=(fault,))) as (_, station):
        list(run_cases(station, lambda case: requirement in case.plan.requirements, fault))
    return reached


def main() -> None:
    faults = sys.argv[1:] or [name for name, each in CHANGES.items() if each.requirement]
    every = places()
    missed = every.difference(*run_all([partial(reached_by, name) for name in faults]))
    for path, line in sorted(missed):
        print(f"{path.relative_to(PACKAGE)}:{line}")
    print(f"{len(faults)} faults reach {len(every) - len(missed)} of {len(every)} places.")


if __name__ == "__main__":
    main()
