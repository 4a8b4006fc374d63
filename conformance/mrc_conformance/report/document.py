"""report.json: the one record of a run, which every other form is drawn from. See docs/reports.md."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mrc_conformance import __version__
from mrc_conformance.errors import UsageError
from mrc_conformance.gate.policy import Gate
from mrc_conformance.judge import Verdict
from mrc_conformance.observe.readings import Readings
from mrc_conformance.profile.model import Profile
from mrc_conformance.report import results
from mrc_conformance.report.causes import causes
from mrc_conformance.report.record import Document, Incident, Record
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_spec import catalogue

FORMAT = 1
_ONLY_IF_SET = ("bed", "replay", "unwaived", "waived", "blocked_by", "doubt")


def heading() -> Document:
    return {
        "format": FORMAT,
        "suite": {"name": "mrc-conformance", "version": __version__},
        "specification": {"name": "OCP MRC", "revision": catalogue.revision()},
    }


def identity(profile: Profile, faults: Sequence[str] = (), variants: Sequence[str] = ()) -> Document:
    return {
        "name": profile.name,
        "path": str(profile.path) if profile.path else None,
        "sha256": hashlib.sha256(profile.text.encode()).hexdigest() if profile.path else None,
        "role": profile.role,
        "attachment": profile.attachment,
        "agent": list(profile.agent),
        "faults": list(faults),
        "variants": list(variants),
        "timing": {name: value for name, value in asdict(profile.timing).items() if value is not None},
        "text": profile.text,
    } | ({"draft": draft.text} if (draft := catalogue.draft()) else {})


def build(record: Record, gate: Gate) -> Document:
    cases, requirements, exit_status, account = gate.decide(record)
    report = {
        **heading(),
        "profile": record.profile,
        "started": record.started,
        "seed": record.seed,
        "selection": record.selection,
        "device": record.device,
        "complete": bool(cases) and all(case.finished for case in cases) and not record.incidents,
        "exit_status": exit_status,
        "gate": account,
        "summary": {"requirements": tally(requirements), "cases": tally(cases)},
        "readings": readings(record.readings),
        "requirements": [vars(result) for result in requirements],
        "findings": [_entry(finding) for finding in results.all_findings(cases)],
        "cases": [_entry(case, "findings", "measurements") for case in cases],
        "measurements": [each | {"case": case.id} for case in cases for each in case.measurements],
        "incidents": [asdict(incident) for incident in record.incidents],
        "earlier_incidents": [asdict(incident) for incident in record.earlier_incidents],
        "commands": record.commands,
    }
    return report | {"causes": causes(report)}


def _entry(result: CaseResult | ReportedFinding, *listed_apart: str) -> Document:
    return {
        key: value
        for key, value in vars(result).items()
        if key not in listed_apart and (value or key not in _ONLY_IF_SET)
    }


def tally(judged: Sequence[CaseResult | results.RequirementResult]) -> dict[str, int]:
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
    return json.dumps(document, indent=1) + "\n"


def load(path: Path) -> Record:
    """A stored report, as the record to go on from."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT or document["suite"]["version"] != __version__:
            raise UsageError(
                f"{path} was written by version {document['suite']['version']}; run again from the start"
            )
        return restore(document)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a report of `mrc run`, or is damaged: {error!r}") from None


def restore(document: Document) -> Record:
    findings: dict[str, list[Document]] = {case["id"]: [] for case in document["cases"]}
    for finding in document["findings"]:
        findings[finding["case"]].append(finding)
    cases = {case["id"]: CaseResult.restored(case, findings[case["id"]]) for case in document["cases"]}
    for each in document.get("measurements", ()):
        cases[each["case"]].measurements.append(
            {key: each[key] for key in ("name", "value", "unit", "requirement")}
        )
    record = Record(
        seed=int(document["seed"]),
        profile=dict(document["profile"]),
        selection={key: document["selection"][key] for key in ("keyword", "requirements", "full_matrix")},
        started=document.get("started"),
        device=document["device"],
        cases=cases,
        readings=Readings(taken={each["id"]: frozenset(each["taken"]) for each in document["readings"]}),
        commands=list(document["commands"]),
        earlier_incidents=[
            Incident(**each) for each in (*document["earlier_incidents"], *document["incidents"])
        ],
    )
    build(record, Gate())  # what is damaged shows now, not at the end of the run
    return record
