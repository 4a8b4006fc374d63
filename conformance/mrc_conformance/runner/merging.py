"""Joins the reports of a run's shards into the report that one run would have given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from mrc_conformance.judge import drafts, extensions
from mrc_conformance.report import document, stored
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.gate.waiver_file import Waiver
from mrc_conformance.report.model import Report, ReportKind
from mrc_conformance.report.output import manifest
from mrc_conformance.report.output.folder import Folder
from mrc_conformance.report.record import Incident, Record
from mrc_conformance.report.results import CaseResult
from mrc_conformance.runner import costs, resuming
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import NOTHING_SELECTED
from mrc_conformance.suite.inventory import requirements_by_case
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.files import read_at_most
from mrc_spec import catalogue


class Shard(NamedTuple):
    folder: Path
    number: int
    count_: int
    report: Report
    record: Record


def _identity(report: Report) -> dict[str, object]:
    """Returns what the shards of one run have in common."""
    profile = {key: value for key, value in (report["profile"] or {}).items() if key != "path"}
    return {
        "suite": report["suite"]["sha256"],
        "profile": profile,
        "extensions": [each["sha256"] for each in report.get("extensions", ())],
        "seed": report["seed"],
        "selection": {key: value for key, value in (report["selection"] or {}).items() if key != "shard"},
    }


def _adopt_the_catalogue_of(report: Report) -> None:
    """Takes the draft and the private requirements from the report, so that none of their code is needed."""
    drafts.adopt(Path("the shards' draft") if (text := _draft_of(report)) else None, text)
    for entry in report.get("extensions", ()):
        extension = extensions.Extension(
            entry["name"], "", sha256=entry["sha256"], rejudged=set(entry["judges"])
        )
        extension.requirements = [
            extensions.private_requirement(entry["name"], **each) for each in entry["requirements"]
        ]
        extensions.LOADED.append(extension)
    extensions.enter_in_the_catalogue()


def _draft_of(report: Report) -> str | None:
    return report["profile"].get("draft") if report["profile"] else None


def read(folders: Sequence[Path]) -> tuple[list[Shard], list[Incident]]:
    """Returns the shards, and an incident for each job that left no report. Raises UsageError."""
    shards: list[Shard] = []
    absent = [each for each in folders if not stored.path_of(each).exists()]
    for folder in (each for each in folders if each not in absent):
        with stored.opened(folder) as report:
            selection = report.get("selection")
            which = selection.get("shard") if selection else None
            if stored.kind_of(report) is not ReportKind.RUN or not which:
                raise UsageError(f"{folder} is not a report of `mrc run --shard K/N`")
            if not shards:
                _adopt_the_catalogue_of(report)
            first = shards[0].report if shards else report
            for key, value in _identity(report).items():
                if value != _identity(first)[key]:
                    raise UsageError(
                        f"{folder} and {shards[0].folder} are not of one run: their {key} differs"
                    )
            if report["suite"]["sha256"] != document.heading(ReportKind.RUN)["suite"]["sha256"]:
                raise UsageError(f"{folder} comes from another build of the suite; merge it with that one")
            number, count = costs.parse_shard(which)
            shards.append(
                Shard(stored.path_of(folder).parent, number, count, report, resuming.restore(report))
            )
    return shards, [Incident(f"{each} holds no report") for each in absent]


def gate_of(shards: Sequence[Shard], options: Options) -> Gate:
    """Returns the gate that the options give. What they leave out is as it was in the shards."""
    account = next((each.report["gate"] for each in shards if each.report["gate"]), None)
    if account and account["baseline"] and not options.baseline:
        options = replace(options, baseline=Path(account["baseline"]["path"]))
    gate = options.gate(ReportKind.RUN)
    if account is None:
        return gate
    waivers = [
        Waiver(
            each["requirement"],
            each["cases"],
            each["reason"],
            date.fromisoformat(each["expires"]) if each["expires"] else None,
            each["place"],
            each["matching"],
        )
        for each in account["waivers"]
    ]
    return replace(
        gate, waivers=gate.waivers if options.waivers else waivers, strict=gate.strict or account["strict"]
    )


def _gaps(shards: Sequence[Shard]) -> list[Incident]:
    counts = sorted({each.count_ for each in shards})
    if len(counts) > 1:
        return [Incident(f"the shards are of different splits, into {' and '.join(map(str, counts))}")]
    seen, count = Counter(each.number for each in shards), counts[0]
    missing = [str(number) for number in range(1, count + 1) if not seen[number]]
    gaps = [f"shard {number}/{count} is given {times} times" for number, times in seen.items() if times > 1]
    if missing:
        gaps.append(
            f"missing, of {count} shards: {', '.join(missing[:20])}{' and more' * (len(missing) > 20)}"
        )
    return list(map(Incident, gaps))


def _take_readings(record: Record, shard: Shard) -> None:
    for name, options in shard.record.readings.taken.items():
        known = record.readings.taken.get(name, options)
        if joint := known & options if catalogue.readings()[name].exclusive else known | options:
            record.readings.taken[name] = joint
        else:
            record.incidents.append(Incident(f"the device took different options of {name} in two shards"))


def _copy_files(case: CaseResult, shard: Shard, folder: Folder) -> None:
    for name in filter(None, (case.evidence, case.replay)):
        if not manifest.is_inside(name) or not (shard.folder / name).is_file():
            raise UsageError(f"{shard.folder} lacks {name}, which its report names")
        folder.add(name, read_at_most(shard.folder / name))


def merge(shards: Sequence[Shard], folder: Folder) -> Record:
    """Returns the record of the whole run, and copies the shards' captures and stories into `folder`."""
    first = shards[0].record
    record = Record(first.seed, first.profile, first.selection.copy(), incidents=_gaps(shards))
    del record.selection["shard"]
    record.started = min(each.record.started or "" for each in shards)
    record.every_capture = all(each.record.every_capture for each in shards)
    record.readings.pinned = {
        each["id"]: each["pinned"] for shard in shards for each in shard.report["readings"] if each["pinned"]
    }
    for shard in sorted(shards, key=lambda each: each.number):
        own, label = shard.record, f"shard {shard.number}/{shard.count_}"
        if own.device and (keys := resuming.differences(record.device, own.device)):
            record.incidents.append(Incident(f"{label} had another device: they differ in {keys}"))
        if own.device and (record.device is None or "tester_followed" in own.device):
            record.device = own.device
        record.incidents += [
            Incident(f"{label}: {each['message']}", each["case"])
            for each in shard.report["incidents"]
            if each["message"] != NOTHING_SELECTED
        ]
        for case in own.cases.values():
            # Of a repeated case, the one that found more stays, so that no failure is lost.
            if case.id not in record.cases or len(case.findings) > len(record.cases[case.id].findings):
                record.cases[case.id] = case
                _copy_files(case, shard, folder)
        record.commands += own.commands
        record.greetings += [each for each in own.greetings if each not in record.greetings]
        record.bins |= own.bins
        _take_readings(record, shard)
    _put_in_order(record)
    return record


def _put_in_order(record: Record) -> None:
    """Sorts the cases as the suite has them, and notes those that a narrowed selection may have left out."""
    known, selection = requirements_by_case(), record.selection
    place = {name: number for number, name in enumerate(known)}
    order = sorted(record.cases, key=lambda each: (place.get(costs.name_of(each), len(place)), each))
    record.cases = {each: record.cases[each] for each in order}
    present = set(map(costs.name_of, order))
    if selection["keyword"] or selection.get("smoke"):
        record.left_out = known | {
            costs.name_of(each.id): each.requirements for each in record.cases.values()
        }
    elif selection["requirements"]:
        record.left_out = {name: each for name, each in known.items() if name not in present}
