"""Builds the report of `mrc check` from what was proven. See docs/captures.md."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_address
from typing import NamedTuple

from mrc_conformance.capture.ordering import SORTING_WINDOW, place_of
from mrc_conformance.capture.writer import pcapng
from mrc_conformance.judge.assumptions import SETTLE, TAP
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.needs import OF_A_TAP
from mrc_conformance.judge.notation import describe
from mrc_conformance.judge.registry import needs_in_captures
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import document, results
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import (
    CaptureReport,
    FindingEntry,
    PathEntry,
    PlaneEntry,
    ProfileSection,
    ReportKind,
    RequirementEntry,
)
from mrc_conformance.report.record import Incident
from mrc_conformance.report.timeline import CAPTURE_ENDS, expected_line, frame_line, note_line
from mrc_conformance.tools.check.endpoints import MOST_OPEN
from mrc_conformance.tools.check.frames import Fragment
from mrc_conformance.tools.check.judging import Judgement
from mrc_conformance.tools.check.options import Tap
from mrc_conformance.tools.check.proof import Charge, Outcome
from mrc_conformance.tools.check.routing import MOST_CONVERSATIONS
from mrc_conformance.util.wording import add_message
from mrc_spec import catalogue
from mrc_spec.catalogue import Requirement
from mrc_spec.decode import FrameError
from mrc_spec.device import Role
from mrc_spec.packets import Packet, Trimmed

MOST_ENDPOINTS_NAMED = 16  # for one requirement; further endpoints are counted with the last

# Stores a capture under a name that starts with the given stem. Returns that name, or None if the command has
# no output folder.
Keep = Callable[[str, bytes], str | None]


class Invocation(NamedTuple):
    """How `mrc check` was called."""

    files: list[str]
    tap: Tap = Tap.MIDDLE
    profile: ProfileSection | None = None
    started: str | None = None
    again: str = ""


@dataclass
class _Merged:
    """One host's violations of one requirement. The first gives the evidence."""

    first: Charge
    count: int
    also: list[str]
    other_endpoints: bool = False

    @property
    def verdict(self) -> Verdict:
        return Verdict.INCONCLUSIVE if self.first.doubt else self.first.suspicion.verdict


def _merged(charges: list[Charge]) -> list[_Merged]:
    proven = {
        (each.suspicion.requirement, each.address)
        for each in charges
        if not each.doubt and each.suspicion.verdict is Verdict.FAIL
    }
    named: dict[tuple[str, Verdict], dict[bytes, _Merged]] = {}
    for charge in sorted(charges, key=lambda each: (each.suspicion.frame or 0, each.suspicion.requirement)):
        suspicion, new = charge.suspicion, _Merged(charge, 0, [])
        if charge.doubt and (suspicion.requirement, charge.address) in proven:
            continue
        hosts = named.setdefault((suspicion.requirement, new.verdict), {})
        if charge.address in hosts or len(hosts) < MOST_ENDPOINTS_NAMED:
            merged = hosts.setdefault(charge.address, new)
        else:
            merged = next(reversed(hosts.values()))
            merged.other_endpoints = True
        merged.count += suspicion.count
        for message in (suspicion.broken.message, *suspicion.also):
            if message != merged.first.suspicion.broken.message:
                add_message(merged.also, message)
    return sorted(
        (each for hosts in named.values() for each in hosts.values()),
        key=lambda each: each.first.suspicion.frame or 0,
    )


def account(
    judgement: Judgement, outcome: Outcome, called: Invocation, gate: Gate, keep: Keep
) -> CaptureReport:
    counts, waiving, merged = outcome.counts, gate.waiving(ReportKind.CHECK), _merged(outcome.charges)
    findings = [_finding(each, merged, called.again) for each in merged]
    for number, (finding, each) in enumerate(zip(findings, merged, strict=True), 1):
        finding["evidence"] = keep(f"findings/{number}.{finding['requirement']}", _capture(each.first))
        case = None if each.other_endpoints else f"{finding['side']}/{finding['address']}"
        if waiving.excuses(
            finding["requirement"], case, [finding["message"], *each.also], finding["expected"]
        ):
            finding |= {"verdict": Verdict.WAIVED, "unwaived": finding["verdict"]}
    doubts = {
        each.first.suspicion.requirement: each.first.doubt for each in reversed(merged) if each.first.doubt
    }
    requirements = [
        _result(requirement, findings, doubts.get(requirement.id), outcome)
        for requirement in catalogue.requirements().values()
    ]
    by_host, mixed = _readings_by_host(judgement, outcome)
    connections = [flow for flow in outcome.flows if flow.entry]
    paths: list[PathEntry] = [
        each | {"connection": n} for n, flow in enumerate(connections) for each in flow.paths
    ]
    report: CaptureReport = {
        # mypy wants a ** item to hold every optional key.
        **document.heading(ReportKind.CHECK),  # type: ignore[typeddict-item]
        "files": called.files,
        "tap_asked_for": called.tap,
        "profile": called.profile,
        "started": called.started,
        "tap": outcome.tap,
        "device": None,
        "gate": None,
        "complete": not judgement.info.interrupted,
        "exit_status": results.EXIT_COULD_NOT_JUDGE,
        "summary": {"requirements": document.tally(each["verdict"] for each in requirements)},
        "frames": {
            "total": sum(file.records for file in judgement.info.files),
            "mrc": counts.mrc,
            "repeated": counts.repeated,
            "icrc_unchecked": counts.icrc_unchecked + counts.unfilled,
            "headers_cut": counts.headers_cut,
            "unpaired": counts.unpaired,
            "owed": counts.owed,
            "other": dict(counts.other.most_common()),
        },
        "warnings": [*outcome.warnings, *mixed],
        "readings": document.readings(_all_taken(list(by_host.values()))),
        "endpoints": [
            {"address": str(ip_address(address)), "readings": document.readings(readings)}
            for address, readings in by_host.items()
            if readings.taken
        ],
        "requirements": requirements,
        "findings": findings,
        "connections": [flow.entry for flow in connections if flow.entry],
        "paths": sorted(paths, key=lambda each: -each["severity"]),
        "planes": _planes(paths),
        "incidents": document.incidents(list(map(Incident, _incidents(judgement, outcome)))),
        "causes": [],
    }
    for result in report["requirements"]:
        if result["verdict"] is Verdict.PASS and (frame := outcome.passes[result["id"]].frame):
            _add_where_met(result, frame, keep)
    document.conclude(report, gate, waiving, {})
    return report


def _planes(paths: list[PathEntry]) -> list[PlaneEntry]:
    planes: dict[tuple[int, int], PlaneEntry] = {}
    for path in paths:
        connection, plane = path["connection"], path["plane"]
        total = planes.setdefault(
            (connection, plane),
            {"connection": connection, "plane": plane, "packets": 0, "lost": 0, "trimmed": 0, "marked": 0},
        )
        for name in ("packets", "lost", "trimmed", "marked"):
            total[name] += path[name]
    return [planes[key] for key in sorted(planes)]


def _capture(charge: Charge) -> bytes:
    suspicion = charge.suspicion
    comments = {frame.number: f"frame {frame.number}" for frame in suspicion.frames}
    if suspicion.frame in comments:
        comments[suspicion.frame] += f"\n{suspicion.requirement}: {suspicion.broken.message}"
    return pcapng(suspicion.frames, comments)


def _add_where_met(result: RequirementEntry, frame: Frame, keep: Keep) -> None:
    requirement = result["id"]
    capture = pcapng([frame], {frame.number: f"frame {frame.number}\nmeets {requirement}"})
    file, number = place_of(frame.number)
    result |= {"evidence": keep(f"met/{requirement}", capture), "frame": number, "file": file or 1}


def _readings_by_host(judgement: Judgement, outcome: Outcome) -> tuple[dict[bytes, Readings], list[str]]:
    """Returns the options that each host took, and a warning for each reading on which its QPs differ."""
    by_host: dict[bytes, Readings] = {}
    mixed: dict[str, None] = {}
    for end in (end for flow in outcome.flows if not flow.confused for end in flow.ends):
        taken = by_host.setdefault(
            end.address, Readings(judgement.options.profile_of(end.address).readings)
        ).taken
        for name, options in end.readings.items():
            earlier = taken.get(name, options)
            exclusive = catalogue.readings()[name].exclusive
            taken[name] = (earlier & options if exclusive else None) or earlier | options
            if exclusive and not earlier & options:
                mixed[
                    f"the connections of {ip_address(end.address)} take different options of reading {name}"
                ] = None
    return by_host, list(mixed)[:MOST_ENDPOINTS_NAMED]


def _all_taken(each_hosts: list[Readings]) -> Readings:
    union = Readings(next((readings.pinned for readings in each_hosts if readings.pinned), {}))
    for readings in each_hosts:
        for name, options in readings.taken.items():
            union.taken[name] = union.taken.get(name, frozenset()) | options
    return union


def _incidents(judgement: Judgement, outcome: Outcome) -> Iterator[str]:
    """Yields a message for each thing that kept the check, or a part of it, from judging."""
    counts, advice = outcome.counts, "split the capture by address, and check each part"
    if judgement.info.interrupted:
        yield f"the check was interrupted after {sum(file.records for file in judgement.info.files):,} frames"
    elif not counts.mrc:
        held = ", ".join(f"{kind} ({count:,})" for kind, count in counts.other.most_common(8))
        ports = " or ".join(map(str, sorted(judgement.options.ports)))
        yield f"there is no MRC on UDP port {ports}; the capture holds {held or 'no frames'}"
    elif not outcome.passes and not outcome.charges:
        yield "no frame was whole enough to judge"
    if counts.beyond_the_limit:
        yield (
            f"beyond the first {MOST_CONVERSATIONS:,} connections, each frame was judged by itself; {advice}"
        )
    if counts.too_late:
        yield (
            f"{counts.too_late:,} retransmissions came too long after their originals to be compared with "
            "them"
        )
    if count := counts.unpaired_operations:
        yield f"{count:,} endpoint operations were not paired, with over {MOST_OPEN:,} remembered; {advice}"
    if judgement.info.unsortable and not judgement.info.steps and judgement.options.tap is not Tap.MIDDLE:
        yield f"frames are sorted only within {SORTING_WINDOW:,}, so --tap was not judged; sort the file"
    if counts.nested:
        yield f"{counts.nested:,} frames lie inside more than two VLAN tags or two tunnels, and were not read"


def _finding(merged: _Merged, others: list[_Merged], again: str) -> FindingEntry:
    charge, suspicion = merged.first, merged.first.suspicion
    broken, own = suspicion.broken, (suspicion.broken.symptom_of, suspicion.verdict, charge.address)
    cause = next(
        (o for o in others if (o.first.suspicion.requirement, o.verdict, o.first.address) == own), None
    )
    hidden = merged.verdict is Verdict.FAIL and cause is not None and cause.count > merged.count
    file, frame = place_of(suspicion.frame) if suspicion.frame else (None, None)
    trusts_the_tap = bool(suspicion.rests_on & OF_A_TAP)
    finding: FindingEntry = {
        "requirement": suspicion.requirement,
        "verdict": Verdict.INCONCLUSIVE if hidden else merged.verdict,
        "message": broken.message,
        "frame": frame,
        "file": file or 1,
        "side": "responder" if suspicion.of_a_responder else "requestor",
        "address": str(ip_address(charge.address)),
        "other_endpoints": merged.other_endpoints,
        "trusts_the_tap": trusts_the_tap,
        "assumes": [each.name for each, does in ((TAP, trusts_the_tap), (SETTLE, suspicion.waited)) if does],
        "expected": broken.expected,
        "count": merged.count,
        "symptom_of": broken.symptom_of,
        "timeline": _timeline(charge),
        "rule": results.rule_section(suspicion.requirement, suspicion.rule),
        "again": again,
        "evidence": None,
    }
    return finding | {"also": merged.also} if merged.also else finding


def _timeline(charge: Charge) -> list[str]:
    flow, expected, lines = charge.flow, charge.suspicion.broken.expected, []
    msb_first = any(end.readings.get("R5") == frozenset({"msb_first"}) for end in flow.ends)
    if flow.entry and flow.origin is not None:
        lines.append(
            note_line(
                f"(QP 0x{flow.entry['responder_qpn']:06X} of {flow.entry['responder']}; psn +0 is "
                f"{flow.origin})"
            )
        )
    for frame in charge.suspicion.frames:
        file, number = place_of(frame.number)
        text = _described(frame, flow.origin, msb_first) + f"  (file {file})" * bool(file)
        lines.append(frame_line(replace(frame, number=number), text, CAPTURE_ENDS))
    return [*lines, expected_line(expected)] if expected else lines


def _described(frame: Frame, origin: int | None, msb_first: bool) -> str:
    content = frame.content
    assert isinstance(content, Packet)
    if not isinstance(content, Fragment):
        cut = bool(frame.uncaptured) or (isinstance(content, Trimmed) and content.stale_length)
        return describe(content, origin, msb_first=msb_first, cut=cut)
    why = f"malformed: {content.whole}" if isinstance(content.whole, FrameError) else "cut by the capture"
    return f"{describe(content, origin)}  {why}"


def _result(
    requirement: Requirement,
    findings: list[FindingEntry],
    doubt: str | None,
    outcome: Outcome,
) -> RequirementEntry:
    own = {finding["verdict"]: finding for finding in findings if finding["requirement"] == requirement.id}
    verdict, reason = Verdict.NOT_EXERCISED, None
    if standing := results.standing(requirement, {Role.ENDPOINT: None}):
        verdict, reason = standing
    elif Verdict.FAIL in own:
        verdict = Verdict.FAIL
    elif doubt and Verdict.INCONCLUSIVE in own:
        verdict, reason = Verdict.INCONCLUSIVE, f"{own[Verdict.INCONCLUSIVE]['message']}, but {doubt}"
    elif hidden := own.get(Verdict.INCONCLUSIVE):
        of_its_cause = {each["verdict"] for each in findings if each["requirement"] == hidden["symptom_of"]}
        verdict = Verdict.NOT_EXERCISED if of_its_cause == {Verdict.WAIVED} else Verdict.INCONCLUSIVE
        reason = results.hidden_by(str(hidden["symptom_of"]))
    elif own:
        verdict = Verdict.WARN if Verdict.WARN in own else Verdict.WAIVED
    elif requirement.id in outcome.passes:
        parts = [needs.part for needs in needs_in_captures()[requirement.id] if needs.part]
        verdict, reason = Verdict.PASS, parts[0] if parts else None
    else:
        reason = _why_not_exercised(requirement.id, outcome)
    return results.requirement_entry(requirement, verdict, reason)


def _why_not_exercised(requirement: str, outcome: Outcome) -> str:
    if requirement in outcome.unclear:
        return "it appears to be broken, but only where the capture lacks frames"
    of_its_rules = needs_in_captures().get(requirement)
    if not of_its_rules:
        return "only `mrc run` judges it"
    lacking = [needs.lacking(outcome.shows) for needs in of_its_rules if needs.can_pass]
    if not lacking:
        return "a capture can show a breach of it, and not that it is met"
    least = min(lacking, key=len)
    return f"it needs {' and '.join(least)}" if least else "nothing in the capture put it to the test"
