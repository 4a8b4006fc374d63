"""`mrc fabric`"""

import argparse
import shlex
from collections.abc import Iterator

from mrc_conformance.fabric.account import captures
from mrc_conformance.fabric.plots import plots
from mrc_conformance.fabric.running import Orders, run
from mrc_conformance.fabric.scenario_file import BUILT_IN, load_scenario
from mrc_conformance.files import write_atomically
from mrc_conformance.interruption import one_interruption
from mrc_conformance.options import Options
from mrc_conformance.report import terminal
from mrc_conformance.report.folder import Folder


def main(arguments: argparse.Namespace) -> int:
    if arguments.scenario is None:
        print("\n".join(f"{name:<13} {load_scenario(name).description}" for name in BUILT_IN))
        return 0
    out, seed = arguments.out, Options(seed=arguments.seed).checked().seed or 0
    orders = Orders(
        load_scenario(arguments.scenario),
        seed,
        arguments.device,
        arguments.fault,
        arguments.variant,
        arguments.single_path,
        bool(out),
        arguments.launcher or shlex.join(_again(arguments)),
    )
    folder = Folder(out) if out else None
    with one_interruption() as ignore_signals:
        experiment, report = run(orders)
        ignore_signals()
        if folder:
            for name, content in (*captures(experiment, report), *plots(experiment).items()):
                write_atomically(out / name, content)
            folder.write(report)
    return terminal.deliver(report, out, as_json=arguments.json)


def _again(arguments: argparse.Namespace) -> Iterator[str]:
    yield from ("mrc", "fabric", arguments.scenario, "--seed", str(arguments.seed))
    for option in ("device", "fault", "variant"):
        yield from (word for value in getattr(arguments, option) for word in (f"--{option}", str(value)))
    yield from ["--single-path"] * arguments.single_path
