"""`mrc fabric`"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from mrc_conformance.report import document
from mrc_conformance.report.fabric_digest import PLOTS
from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.runner.options import Options
from mrc_conformance.tools.fabric.account import captures
from mrc_conformance.tools.fabric.plots import plots
from mrc_conformance.tools.fabric.running import FabricOptions, run
from mrc_conformance.tools.fabric.scenario_file import BUILT_IN, load_scenario
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import shell_line


def main(arguments: argparse.Namespace) -> int:
    if arguments.scenario is None:
        print("\n".join(f"{name:<13} {load_scenario(name).description}" for name in BUILT_IN))
        return 0
    options = Options.for_a_report(arguments, seed=arguments.seed).checked()
    scenario, gate = load_scenario(arguments.scenario), options.gate(ReportKind.FABRIC)
    inputs = [*options.inputs, *arguments.device, Path(arguments.scenario)]
    with Reporter(options.out, inputs, PLOTS) as reporter:
        folder = reporter.folder
        orders = FabricOptions(
            scenario,
            arguments.seed,
            arguments.device,
            arguments.fault,
            arguments.variant,
            arguments.single_path,
            captures=bool(folder),
            again=arguments.launcher or shell_line(_again(arguments)),
            gate=gate,
            every_capture=options.every_capture,
            free_stem=folder.free_stem if folder else str,
            on_reaching=reporter.note_a_device,
        )
        with one_interruption() as ignore_signals:
            reporter.begin(document.just_begun(ReportKind.FABRIC, arguments.seed))
            experiment, judged = run(orders)
            ignore_signals()
            if folder:
                for name, content in (*captures(experiment, judged), *plots(experiment).items()):
                    folder.add(name, content)
            report = reporter.finish(judged)
        return reporter.deliver(report, as_json=arguments.json)


def _again(arguments: argparse.Namespace) -> Iterator[str]:
    yield from ("mrc", "fabric", arguments.scenario, "--seed", str(arguments.seed))
    yield from (word for source in arguments.extend for word in ("--extend", source))
    for option in ("device", "fault", "variant"):
        yield from (word for value in getattr(arguments, option) for word in (f"--{option}", str(value)))
    yield from ["--single-path"] * arguments.single_path
