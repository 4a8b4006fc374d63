"""Builds report.json, from which every other form of the report is rendered. See docs/reports.md."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import cast

from mrc_conformance import __version__
from mrc_conformance.device.profile.model import AttachmentKind, Profile
from mrc_conformance.judge import extensions
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import coverage, results, specification
from mrc_conformance.report.causes import causes
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.gate.waiving import Waiving
from mrc_conformance.report.model import (
    FORMAT,
    CaseEntry,
    ExtensionEntry,
    FindingEntry,
    Heading,
    IncidentEntry,
    ProfileSection,
    ReadingEntry,
    Report,
    ReportKind,
    SimulatedReport,
)
from mrc_conformance.report.record import SUITE_NAME, Incident, Record, now
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_conformance.util import provenance
from mrc_conformance.util.command_lines import program_of
from mrc_spec import catalogue
from mrc_spec.device import Role

_CASE_KEYS_IF_SET = ("bed", "replay", "unwaived", "waived", "blocked_by", "met_at")
_FINDING_KEYS_IF_SET = ("unwaived", "doubt", "also", "rule", "depends_on", "time_ns")
_UNFINISHED = Incident("the run is incomplete: it is still going on, or was stopped before its end")


def heading(kind: ReportKind) -> Heading:
    built = provenance.of_this_suite()
    first: Heading = {
        "format": FORMAT,
        "kind": kind,
        "suite": {
            "name": SUITE_NAME,
            "version": __version__,
            "commit": built["commit"],
            "changed": built["changed"],
            "sha256": built["sha256"],
        },
        "specification": specification.describe(),
    }
    notices = [specification.notice(first["specification"])]
    if extensions.LOADED:
        first["extensions"] = list(map(_extension_entry, extensions.LOADED))
        names = ", ".join(each.name for each in extensions.LOADED)
        notices.append(f"Judged with rules and cases that are not MRC's, from {names}")
    notice = ". ".join(filter(None, notices))
    return {"notice": notice, **first} if notice else first


def _extension_entry(extension: extensions.Extension) -> ExtensionEntry:
    return {
        "name": extension.name,
        "sha256": extension.sha256,
        "requirements": [
            {
                "id": each.id,
                "level": each.level,
                "role": each.role,
                "statement": each.statement,
                "needs": list(each.needs),
            }
            for each in extension.requirements
        ],
        "judges": sorted(extension.rejudged),
    }


def agent_digest(command: Sequence[str]) -> str:
    """Hashes the agent's command line slowly, so that a password among its arguments is hard to guess."""
    text = json.dumps(list(command)).encode()
    return hashlib.scrypt(text, salt=SUITE_NAME.encode(), n=1 << 14, r=8, p=1, dklen=16).hex()


def identity(profile: Profile, faults: Sequence[str] = (), variants: Sequence[str] = ()) -> ProfileSection:
    """Returns the report's `profile` section, without command arguments or the file's comments."""
    section: ProfileSection = {
        "name": profile.name,
        "path": str(profile.path) if profile.path else None,
        "sha256": hashlib.sha256(profile.text.encode()).hexdigest() if profile.path else None,
        "role": profile.role,
        "attachment": profile.attachment,
        "agent": [program_of(profile.agent)] if profile.agent else [],
        "faults": list(faults),
        "variants": list(variants),
        "timing": {name: value for name, value in asdict(profile.timing).items() if value is not None},
        "text": profile.public_text,
    }
    if profile.agent and not profile.path:
        section["agent_digest"] = agent_digest(profile.agent)
    if draft := catalogue.draft():
        section["draft"] = draft.text
    return section


def build(record: Record, gate: Gate) -> Report:
    """Returns the report of a run."""
    waiving, scope = gate.waiving(record.kind), record.scope
    cases = waiving.cases(list(record.cases.values()), results.applicable(scope, record.lacks))
    requirements = list(map(waiving.undeclared, results.requirement_results(cases, scope, record.lacks)))
    report: Report = {
        # mypy wants a ** item to hold every optional key.
        **heading(record.kind),  # type: ignore[typeddict-item]
        "profile": record.profile,
        "started": record.started,
        "seed": record.seed,
        "selection": record.selection if record.profile else None,
        "every_capture": record.every_capture,
        "device": record.device,
        "greetings": record.greetings,
        "complete": bool(cases) and all(case.finished for case in cases) and not record.incidents,
        "exit_status": results.EXIT_COULD_NOT_JUDGE,
        "gate": None,
        "summary": {
            "requirements": tally(each["verdict"] for each in requirements),
            "cases": tally(case.verdict for case in cases),
        },
        "readings": readings(record.readings),
        "requirements": requirements,
        "findings": list(map(finding_entry, results.all_findings(cases))),
        "cases": list(map(_case_entry, cases)),
        "measurements": [each for case in cases for each in case.measurements],
        "incidents": incidents(record.incidents),
        "earlier_incidents": incidents(record.earlier_incidents),
        "commands": record.commands,
        "causes": [],
    }
    if record.profile and record.profile["attachment"] != AttachmentKind.INTERFACES:
        simulated = cast(SimulatedReport, report)
        simulated["simulated_ns"] = sum(case.simulated_ns for case in cases)
        simulated["frames"] = sum(case.frames for case in cases)
    else:
        for entry in report["cases"]:
            del entry["simulated_ns"], entry["frames"]
    if record.kind is ReportKind.RUN and record.device and Role.ENDPOINT in scope:
        report["coverage"] = coverage.section(record.bins, record.device, record.selection)
    conclude(report, gate, waiving, record.left_out)
    return report


def conclude(report: Report, gate: Gate, waiving: Waiving, left_out: Mapping[str, Sequence[str]]) -> None:
    """Fills in the keys that follow from the others: the exit status, the gate's account and the causes."""
    report["exit_status"], report["gate"] = gate.decide(report, waiving, left_out)
    report["causes"] = causes(report)


def unfinished(record: Record, gate: Gate) -> Report:
    """Returns the report that the output folder shows while a run is under way."""
    return build(replace(record, incidents=[*record.incidents, _UNFINISHED]), gate)


def just_begun(kind: ReportKind, seed: int = 0) -> Report:
    """Returns a placeholder report, for a command that has no results until it ends."""
    return unfinished(Record(seed, started=now(), kind=kind), Gate())


def finding_entry(finding: ReportedFinding) -> FindingEntry:
    keys = {key: value for key, value in vars(finding).items() if value or key not in _FINDING_KEYS_IF_SET}
    return cast(FindingEntry, keys)


def _case_entry(case: CaseResult) -> CaseEntry:
    keys = {key: value for key, value in vars(case).items() if value or key not in _CASE_KEYS_IF_SET}
    del keys["findings"], keys["measurements"]  # The report lists these for all cases together.
    return cast(CaseEntry, keys)


def incidents(of: Sequence[Incident]) -> list[IncidentEntry]:
    return [{"message": each.message, "case": each.case, "stderr": ""} for each in of]


def tally(verdicts: Iterable[Verdict]) -> dict[Verdict, int]:
    counts = Counter(verdicts)
    return {verdict: counts[verdict] for verdict in Verdict}


def readings(of: Readings) -> list[ReadingEntry]:
    return [
        {
            "id": reading.id,
            "subject": reading.subject,
            "taken": [option for option in reading.options if option in of.taken[reading.id]],
            "pinned": of.pinned.get(reading.id),
        }
        for reading in catalogue.readings().values()
        if reading.id in of.taken
    ]


def to_json(document: Report) -> str:
    text = json.dumps(document, indent=1) + "\n"
    # The notice of a changed catalogue belongs on the file's first line.
    return text.replace("{\n ", "{", 1) if "notice" in document else text
