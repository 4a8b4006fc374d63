"""Builds report.json, from which every other form of the report is rendered. See docs/reports.md."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from mrc_conformance import __version__
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import results, specification
from mrc_conformance.report.causes import causes
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.record import FORMAT, SUITE_NAME, Document, Incident, Record, ReportKind, now
from mrc_conformance.report.results import CaseResult, ReportedFinding, RequirementResult
from mrc_conformance.util import provenance
from mrc_conformance.util.command_lines import program_of
from mrc_spec import catalogue

_ONLY_IF_SET = {
    CaseResult: ("bed", "replay", "unwaived", "waived", "blocked_by", "met_at"),
    ReportedFinding: ("unwaived", "doubt", "also", "rule"),
    RequirementResult: ("case", "evidence", "frame"),
}
_UNFINISHED = Incident("the run is incomplete: it is still going on, or was stopped before its end")


def heading(kind: ReportKind) -> Document:
    judged_against = specification.describe()
    notice = specification.notice(judged_against)
    return {
        **({"notice": notice} if notice else {}),
        "format": FORMAT,
        "kind": kind,
        "suite": {"name": SUITE_NAME, "version": __version__, **provenance.of_this_suite()},
        "specification": judged_against,
    }


def agent_digest(command: Sequence[str]) -> str:
    """Hashes the agent's command line slowly, so that a password among its arguments is hard to guess."""
    text = json.dumps(list(command)).encode()
    return hashlib.scrypt(text, salt=SUITE_NAME.encode(), n=1 << 14, r=8, p=1, dklen=16).hex()


def identity(profile: Profile, faults: Sequence[str] = (), variants: Sequence[str] = ()) -> Document:
    """Returns the report's `profile` section, without command arguments or the file's comments."""
    draft, is_typed = catalogue.draft(), profile.agent and not profile.path
    return {
        "name": profile.name,
        "path": str(profile.path) if profile.path else None,
        "sha256": hashlib.sha256(profile.text.encode()).hexdigest() if profile.path else None,
        "role": profile.role,
        "attachment": profile.attachment,
        "agent": [program_of(profile.agent)] if profile.agent else [],
        **({"agent_digest": agent_digest(profile.agent)} if is_typed else {}),
        "faults": list(faults),
        "variants": list(variants),
        "timing": {name: value for name, value in asdict(profile.timing).items() if value is not None},
        "text": profile.public_text,
        **({"draft": draft.text} if draft else {}),
    }


def build(record: Record, gate: Gate, extras: Document | None = None) -> Document:
    """Returns the report of a run. `extras` are further keys, which are added before the gate decides."""
    waiving, scope = gate.waiving(record.kind), record.scope
    cases = waiving.cases(list(record.cases.values()), results.applicable(scope))
    requirements = list(map(waiving.undeclared, results.requirement_results(cases, scope)))
    report = {
        **heading(record.kind),
        "profile": record.profile or None,
        "started": record.started,
        "seed": record.seed,
        "selection": record.selection or None,
        "every_capture": record.every_capture,
        "device": record.device,
        "greetings": record.greetings,
        "complete": bool(cases) and all(case.finished for case in cases) and not record.incidents,
        "exit_status": None,
        "gate": None,
        "summary": {"requirements": tally(requirements), "cases": tally(cases)},
        "readings": readings(record.readings),
        "requirements": list(map(entry, requirements)),
        "findings": list(map(entry, results.all_findings(cases))),
        "cases": [entry(case, "findings", "measurements") for case in cases],
        "measurements": [each | {"case": case.id} for case in cases for each in case.measurements],
        "incidents": incidents(record.incidents),
        "earlier_incidents": incidents(record.earlier_incidents),
        "commands": record.commands,
        **(extras or {}),
    }
    return report | gate.decide(report, waiving, record.left_out) | {"causes": causes(report)}


def unfinished(record: Record, gate: Gate) -> Document:
    """Returns the report that the output folder shows while a run is under way."""
    return build(replace(record, incidents=[*record.incidents, _UNFINISHED]), gate)


def just_begun(kind: ReportKind, seed: int = 0) -> Document:
    """Returns a placeholder report, for a command that has no results until it ends."""
    return unfinished(Record(seed, {}, {}, now(), kind=kind), Gate())


def entry(result: CaseResult | ReportedFinding | RequirementResult, *listed_apart: str) -> Document:
    return {
        key: value
        for key, value in vars(result).items()
        if key not in listed_apart and (value or key not in _ONLY_IF_SET[type(result)])
    }


def incidents(of: Sequence[Incident]) -> list[Document]:
    """Returns the incidents as entries. Format 1 has a `stderr` key, left empty since stderr is private."""
    return [asdict(incident) | {"stderr": ""} for incident in of]


def tally(judged: Sequence[CaseResult | RequirementResult]) -> dict[str, int]:
    counts = Counter(each.verdict for each in judged)
    return {verdict: counts[verdict] for verdict in Verdict}


def readings(of: Readings) -> list[Document]:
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


def to_json(document: Document) -> str:
    text = json.dumps(document, indent=1) + "\n"
    # The notice of a changed catalogue belongs on the file's first line.
    return text.replace("{\n ", "{", 1) if "notice" in document else text
