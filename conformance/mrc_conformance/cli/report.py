"""`mrc report`"""

import argparse
import json
from pathlib import Path

from mrc_conformance.report import digest, document, stored
from mrc_conformance.report.gate.difference import difference
from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.output import manifest, verification
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.report.results import EXIT_FAILED, EXIT_OK
from mrc_conformance.runner.options import Options
from mrc_conformance.util.errors import DeviceLost, UsageError
from mrc_conformance.util.text import as_typed, one_line

FORMAT = 1


def main(arguments: argparse.Namespace) -> int:
    if arguments.action == "verify":
        return _verify(arguments.folder)
    if arguments.action == "merge":
        return _merge(arguments)
    return _diff(arguments.old, arguments.new, as_json=arguments.json)


def _say(*lines: str) -> None:
    print("\n".join(one_line(as_typed(line)) for line in lines))


def _merge(arguments: argparse.Namespace) -> int:
    from mrc_conformance.runner import merging  # It brings in the whole suite, which the other actions spare.

    if any(arguments.out.resolve() == stored.path_of(each).resolve().parent for each in arguments.folders):
        raise UsageError(f"--out {arguments.out} is one of the shards; give a folder of its own")
    shards, absent = merging.read(arguments.folders)
    if not shards:
        raise DeviceLost(f"no shard left a report: {absent[0].message}")
    options = Options(
        out=arguments.out,
        waivers=tuple(arguments.waivers),
        baseline=arguments.baseline,
        strict=arguments.strict,
    )
    gate = merging.gate_of(shards, options)
    with Reporter(options.out, options.inputs) as reporter:
        assert reporter.folder
        reporter.begin(document.just_begun(ReportKind.RUN))
        record = merging.merge(shards, reporter.folder)
        record.incidents += absent
        return reporter.deliver(reporter.finish(document.build(record, gate)), as_json=arguments.json)


def _verify(folder: Path) -> int:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name the --out folder of a run")
    if problems := verification.problems(folder):
        _say(*problems, f"{folder} is not as its run left it.")
        return EXIT_FAILED
    with stored.opened(folder) as report:
        outcome = [*filter(None, [report.get("notice")]), f"Its report says: {digest.conclusion(report)[1]}"]
        _say(
            *(f"{name} is not part of the report" for name in verification.unlisted(folder)),
            f"The {len(manifest.read(folder))} files in {manifest.NAME} are as their run left them.",
            *outcome,
        )
    return EXIT_OK


def _diff(old: Path, new: Path, *, as_json: bool) -> int:
    found = difference(old, new)
    status = EXIT_FAILED if found["worse"] else EXIT_OK
    if as_json:
        print(json.dumps({"format": FORMAT, "exit_status": status, **found}, indent=1))
        return status
    lines = list(found["notes"])
    for heading in ("worse", "better"):
        for each in found[heading]:
            subject = f" {each['requirement']}" if each["requirement"] else ""
            lines.append(f"{heading.upper()}{subject}: {each['message']}")
    _say(*lines, f"{len(found['worse'])} worse, {len(found['better'])} better.")
    return status
