"""Going on with a stored run, if it was of the same device, settings and suite."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from mrc_conformance import __version__
from mrc_conformance.judge import drafts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import document, stored
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import DeviceSection, FindingEntry, ProfileSection, Report, ReportKind
from mrc_conformance.report.record import Incident, Record, RunEvent
from mrc_conformance.report.results import CaseResult
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.station import SANITY_CASE
from mrc_conformance.util import command_lines
from mrc_conformance.util.errors import UsageError

_MAY_DIFFER_BETWEEN_BEDS = ("name", "notes", "clock")
_OF_THE_PROFILE = {"sha256": "profile", "agent_digest": "agent"}
_OF_THE_PROFILE |= {key: key for key in ("attachment", "agent", "faults", "variants", "draft")}


def restore(report: Report) -> Record:
    """Rebuilds a run's record from its report."""
    findings: dict[str, list[FindingEntry]] = {case["id"]: [] for case in report["cases"]}
    for finding in report["findings"]:
        findings[finding["case"]].append(finding)
    cases = {case["id"]: CaseResult.restored(case, findings[case["id"]]) for case in report["cases"]}
    for each in report.get("measurements", ()):
        cases[each["case"]].measurements.append(each)
    incidents = (*report["earlier_incidents"], *report["incidents"])
    if not (report["profile"] and report["selection"]):
        raise ValueError("it has no profile or no selection")
    record = Record(
        seed=int(report["seed"]),
        profile=report["profile"],
        selection=report["selection"],
        started=report.get("started"),
        device=report["device"],
        cases=cases,
        readings=Readings(taken={each["id"]: frozenset(each["taken"]) for each in report["readings"]}),
        commands=list(report["commands"]),
        earlier_incidents=[Incident(each["message"], each["case"]) for each in incidents],
        every_capture=report.get("every_capture", False),
        greetings=list(report.get("greetings", ())),
        bins=set(report["coverage"]["hit"]) if "coverage" in report else set(),
    )
    document.build(record, Gate())  # A damaged report fails here, not at the end of the run.
    return record


def resumed(out: Path, options: Options, wanted: Record) -> Record:
    """Returns the record stored in `out`. Raises UsageError unless it is of the same run.

    `wanted` is the record that these options would start.
    """
    with stored.opened(out) as report:
        if (kind := stored.kind_of(report)) is not ReportKind.RUN:
            raise UsageError(f"--resume: {out} holds a report of `mrc {kind}`, not of `mrc run`")
        suite, ours = report["suite"], document.heading(ReportKind.RUN)["suite"]
        if suite["version"] != __version__ or suite.get("sha256") not in (None, ours["sha256"]):
            raise UsageError(
                f"--resume: the suite has changed since the run in {out}; run again from the start"
            )
        loaded = document.heading(ReportKind.RUN).get("extensions", [])
        if report.get("extensions", []) != loaded:
            raise UsageError(f"--resume: the run in {out} had other extensions; give the same --extend")
        record = restore(report)
        assert record.profile and wanted.profile
        if "sha256" not in suite:
            _migrate(record, record.profile, options)
    for key, what in _OF_THE_PROFILE.items():
        if record.profile.get(key) != wanted.profile.get(key):
            raise UsageError(f"--resume: the run in {out} had another {what}; give the same device options")
    selects_others = any(
        value and value != record.selection.get(key) for key, value in wanted.selection.items()
    )
    if (
        options.seed not in (None, record.seed)
        or selects_others
        or wanted.every_capture > record.every_capture
    ):
        raise UsageError(
            f"--resume: the run in {out} had another seed, selection or --evidence; leave them out"
        )
    record.profile = wanted.profile
    record.cases.pop(SANITY_CASE, None)
    return record


def _migrate(record: Record, profile: ProfileSection, options: Options) -> None:
    """Converts a record of the first release, removing the commands' arguments and output that it stored."""
    if profile["agent"] and not profile["path"]:
        profile["agent_digest"] = document.agent_digest(command_lines.literal(profile["agent"]))
    if profile["agent"]:
        profile["agent"] = [command_lines.program_of(profile["agent"])]
    if "draft" in profile:
        profile["draft"] = drafts.load_draft(Path("the stored draft"), profile["draft"]).text
    for each in record.commands:
        each["command"] = command_lines.program_of(shlex.split(each["command"]))
        each["output"] = each["output"] if each["name"] == "identify" else ""
    for case in record.cases.values():
        for finding in case.findings:
            finding.again = options.command_for(case.id, record.seed, case.bed)
        if case.reason and not case.finished:
            case.reason = _first_clause(case.reason)
    record.earlier_incidents = [
        *(replace(each, message=_first_clause(each.message)) for each in record.earlier_incidents),
        Incident("an earlier release of the suite began this run"),
    ]


def _first_clause(message: str) -> str:
    return re.split(r"[:,]|(?<=^worker) ", message, maxsplit=1)[0]


def with_new_hooks(stored: DeviceSection | None, device: DeviceSection) -> DeviceSection | None:
    """An earlier release did not record the hooks that it did not know, so a gain of hooks is no change."""
    if stored and set(stored["hooks"]) <= set(device["hooks"]):
        return stored | {"hooks": device["hooks"]}
    return stored


def differences(known: DeviceSection | None, device: DeviceSection, *, same_bed: bool = False) -> str:
    """Returns the keys in which two descriptions of a device differ, joined by commas."""
    free = ("tester_followed", *(() if same_bed else _MAY_DIFFER_BETWEEN_BEDS))
    return ", ".join(
        key for key, value in (known or {}).items() if key not in free and value != device.get(key)
    )


def change_of_device(record: Record, run_event: RunEvent) -> str | None:
    """Returns how the device on a bed differs from what the record already says of it, or None."""
    if run_event.command and run_event.command["name"] == "identify":
        for each in record.commands:
            is_its_own = each["name"] == "identify" and each.get("bed") == run_event.bed
            if is_its_own and any(each[key] != run_event.command[key] for key in ("status", "output")):
                return "the output of its identify command has changed"
    if run_event.greeting:
        for known in record.greetings:
            if (known["bed"], known["role"]) == (
                run_event.bed,
                run_event.greeting["role"],
            ) and known != run_event.greeting:
                named = (
                    differences(record.device, run_event.device, same_bed=True) if run_event.device else ""
                )
                return f"its greeting has changed{' in ' if named else ''}{named}"
    return None
