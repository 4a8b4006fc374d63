"""`mrc check`"""

import argparse
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from mrc_conformance.capture.sources import Source
from mrc_conformance.check.account import account
from mrc_conformance.check.judging import judge
from mrc_conformance.check.progress import showing_progress
from mrc_conformance.check.terms import Tap, Terms
from mrc_conformance.errors import UsageError
from mrc_conformance.files import write_atomically
from mrc_conformance.interruption import one_interruption
from mrc_conformance.profile.loader import load_profile
from mrc_conformance.report import document, terminal
from mrc_conformance.report.folder import Folder
from mrc_spec.constants import UDP_PORTS
from mrc_spec.device import Role


def main(arguments: argparse.Namespace) -> int:
    terms, out = _terms(arguments), arguments.out
    about = {
        "files": arguments.captures,
        "tap_asked_for": terms.tap,
        "profile": terms.profile and document.identity(terms.profile),
        "started": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
    with ExitStack() as stack:
        twice = terms.tap is not Tap.MIDDLE
        sources = [stack.enter_context(closing(Source(name, twice=twice))) for name in arguments.captures]
        folder = Folder(out, sparing=[Path(name) for name in arguments.captures]) if out else None
        ignore_signals = stack.enter_context(one_interruption())
        with showing_progress(sources) as on_progress:
            judgement = judge(sources, terms, on_progress)
        ignore_signals()
        report, evidence = account(judgement, about, shlex.join(_again(arguments)), with_evidence=bool(out))
        if folder:
            for name, capture in evidence.items():
                write_atomically(out / name, capture)
            folder.write(report)
    return terminal.deliver(report, out, as_json=arguments.json)


def _terms(arguments: argparse.Namespace) -> Terms:
    names, out = arguments.captures, arguments.out
    paths = [name if name == "-" else Path(name).resolve() for name in names]
    if len(set(paths)) < len(paths):
        raise UsageError(
            f"{next(n for n, p in zip(names, paths, strict=True) if paths.count(p) > 1)} is named twice"
        )
    if out and any(isinstance(path, Path) and path.parent == (out / "findings").resolve() for path in paths):
        raise UsageError(f"the report would replace a capture in {out / 'findings'}; give another --out")
    if arguments.at and arguments.tap == Tap.MIDDLE:
        raise UsageError("--at names the tapped device, so it goes with --tap responder or --tap requestor")
    profile = load_profile(arguments.device) if arguments.device else None
    if profile and profile.role is Role.SWITCH:
        raise UsageError(
            f"{arguments.device} is a switch's profile, and a capture is judged for its endpoints"
        )
    declared = {profile.udp_port} if profile and "udp_port" in profile.given else set()
    ports = frozenset(arguments.port or UDP_PORTS | declared)
    return Terms(
        Tap(arguments.tap), [each.packed for each in arguments.at], profile, ports, arguments.truncated_at
    )


def _again(arguments: argparse.Namespace) -> Iterator[str]:
    yield from ("mrc", "check", "--tap", arguments.tap)
    for option, values in (
        ("--at", arguments.at),
        ("--device", [arguments.device]),
        ("--port", arguments.port or ()),
        ("--truncated-at", [arguments.truncated_at]),
    ):
        yield from (word for value in values if value for word in (option, str(value)))
    yield from (f"./{name}" if name.startswith("-") and name != "-" else name for name in arguments.captures)
