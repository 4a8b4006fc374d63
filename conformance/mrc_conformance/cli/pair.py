"""`mrc pair`"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.report import document
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import CaptureReport, ReportKind
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.report.pair_digest import PLOTS
from mrc_conformance.report.record import Record, now
from mrc_conformance.runner.options import Options
from mrc_conformance.tools.check import account as check
from mrc_conformance.tools.check.judging import default_processes, judge
from mrc_conformance.tools.check.options import CaptureOptions
from mrc_conformance.tools.check.progress import showing_progress
from mrc_conformance.tools.check.proof import weigh
from mrc_conformance.tools.pair.account import account
from mrc_conformance.tools.pair.devices import claim
from mrc_conformance.tools.pair.mirror import Mirror
from mrc_conformance.tools.pair.options import PairOptions, parse_sizes
from mrc_conformance.tools.pair.plots import plots
from mrc_conformance.tools.pair.running import PairRun
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import shell_line


def main(arguments: argparse.Namespace) -> int:
    options = Options.for_a_report(arguments, seed=arguments.seed).checked()
    gate, again = options.gate(ReportKind.PAIR), arguments.launcher or shell_line(_again(arguments))
    wanted = PairOptions(
        arguments.time,
        arguments.qps,
        parse_sizes(arguments.sizes),
        arguments.seed,
        arguments.timeout,
        arguments.nscc,
        not arguments.no_faults,
    )
    with ExitStack() as exits:
        profiles = claim(arguments.device, exits)
        reporter = exits.enter_context(Reporter(options.out, [*options.inputs, *arguments.device], PLOTS))
        captures = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="mrc-pair-")))
        with one_interruption() as ignore_signals:
            reporter.begin(document.just_begun(ReportKind.PAIR, arguments.seed))
            record = Record(arguments.seed, started=now(), kind=ReportKind.PAIR)
            with ExitStack() as agents:
                run = PairRun(profiles, wanted, agents)
                reporter.note_a_device()
                run.run(captures, ignore_signals)
            judge_mirror = partial(_judge_mirror, reporter.keep_capture)
            judged = account(run, record, again, gate, reporter.keep_capture, judge_mirror)
            if folder := reporter.folder:
                for name, content in plots(run).items():
                    folder.add(name, content)
            report = reporter.finish(judged)
        return reporter.deliver(report, as_json=arguments.json)


def _judge_mirror(keep: check.Keep, mirror: Mirror, addresses: set[bytes]) -> CaptureReport:
    """Judges the capture as `mrc check` does, without other hosts' traffic. Ctrl-C cuts it short."""
    with closing(CaptureSource(str(mirror.path))) as source:
        options, sources = CaptureOptions(ports={mirror.profile.udp_port}), [source]
        with one_interruption(), showing_progress(sources) as on_progress:
            judgement = judge(sources, options, on_progress, default_processes(sources))
    own = [each for each in judgement.conversations if addresses.issuperset(each.hosts)]
    judgement = replace(judgement, conversations=own)

    def keep_apart(stem: str, content: bytes) -> str | None:
        return keep(f"mirror-{mirror.label}/{stem}", content)

    return check.account(judgement, weigh(judgement), check.Invocation([]), Gate(), keep_apart)


def _again(arguments: argparse.Namespace) -> Iterator[str]:
    yield from ("mrc", "pair")
    for option in ("device", "extend"):
        yield from (word for value in getattr(arguments, option) for word in (f"--{option}", str(value)))
    for option in ("time", "qps", "sizes", "seed", "timeout"):
        if (value := getattr(arguments, option)) is not None:
            yield from (f"--{option}", str(value))
    yield from ("--nscc", *map(str, arguments.nscc)) if arguments.nscc else ()
    yield from ["--no-faults"] * arguments.no_faults
