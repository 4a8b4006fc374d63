"""`mrc check`"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.report import document
from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.report.record import now
from mrc_conformance.runner.options import Options
from mrc_conformance.tools.check.account import Invocation, account
from mrc_conformance.tools.check.judging import default_processes, judge
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_conformance.tools.check.plots import plots
from mrc_conformance.tools.check.progress import showing_progress
from mrc_conformance.tools.check.proof import weigh
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import shell_line
from mrc_spec.constants import UDP_PORTS
from mrc_spec.device import Role


def main(arguments: argparse.Namespace) -> int:
    terms, options = _terms(arguments), Options.for_a_report(arguments, device=arguments.device).checked()
    gate = options.gate(ReportKind.CHECK)
    profile = document.identity(terms.profile) if terms.profile else None
    called = Invocation(arguments.captures, terms.tap, profile, now(), shell_line(_again(arguments)))
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(CaptureSource(name))) for name in arguments.captures]
        captures = [Path("/dev/stdin" if name == "-" else name) for name in arguments.captures]
        reporter = stack.enter_context(Reporter(options.out, [*options.inputs, *captures]))
        with one_interruption() as ignore_signals:
            reporter.begin(document.just_begun(ReportKind.CHECK))
            with showing_progress(sources) as on_progress:
                judgement = judge(sources, terms, on_progress, arguments.n or default_processes(sources))
            ignore_signals()
            outcome = weigh(judgement)
            judged = account(judgement, outcome, called, gate, reporter.keep_capture)
            if folder := reporter.folder:
                for name, content in plots(outcome, judgement.began).items():
                    folder.add(name, content)
            report = reporter.finish(judged)
        return reporter.deliver(report, as_json=arguments.json)


def _terms(arguments: argparse.Namespace) -> CaptureOptions:
    names = arguments.captures
    paths = [name if name == "-" else Path(name).resolve() for name in names]
    if len(set(paths)) < len(paths):
        twice = Counter(paths).most_common(1)[0][0]
        raise UsageError(f"{names[paths.index(twice)]} is named twice")
    if arguments.at and arguments.tap == Tap.MIDDLE:
        raise UsageError("--at names the tapped device, so it goes with --tap responder or --tap requestor")
    profile = load_profile(arguments.device) if arguments.device else None
    if profile and profile.role is Role.SWITCH:
        raise UsageError(
            f"{arguments.device} is a switch's profile, and a capture is judged for its endpoints"
        )
    declared = {profile.udp_port} if profile and "udp_port" in profile.given else set()
    ports = frozenset(arguments.port or UDP_PORTS | declared)
    at, keeps_passes = [each.packed for each in arguments.at], arguments.evidence == "all"
    return CaptureOptions(Tap(arguments.tap), at, profile, ports, arguments.truncated_at, keeps_passes)


def _again(arguments: argparse.Namespace) -> Iterator[str]:
    yield from ("mrc", "check", "--tap", arguments.tap)
    for option, values in (
        ("--at", arguments.at),
        ("--device", [arguments.device]),
        ("--spec", [arguments.spec]),
        ("--extend", arguments.extend),
        ("--port", arguments.port or ()),
        ("--truncated-at", [arguments.truncated_at]),
    ):
        yield from (word for value in values if value for word in (option, str(value)))
    yield from (f"./{name}" if name.startswith("-") and name != "-" else name for name in arguments.captures)
