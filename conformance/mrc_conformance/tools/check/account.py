"""Builds the report of `mrc check` from what the checker found. See docs/captures.md."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from ipaddress import ip_address
from typing import NamedTuple

from mrc_conformance.capture.writer import pcapng
from mrc_conformance.judge.capture_trackers.directory import MOST_CONNECTIONS
from mrc_conformance.judge.capture_trackers.engine import REMEMBERED_FRAMES, CaptureViolation
from mrc_conformance.judge.capture_trackers.exchanges import MOST_OPEN
from mrc_conformance.judge.capture_trackers.flow import Flow
from mrc_conformance.judge.capture_trackers.fragment import Fragment
from mrc_conformance.judge.capture_trackers.options import SHOWN_AT, Tap
from mrc_conformance.judge.capture_trackers.requests import MOST_COPIES
from mrc_conformance.judge.capture_trackers.statistics import Statistics
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.notation import describe
from mrc_conformance.judge.registry import needs_in_captures
from mrc_conformance.judge.trace import Frame, place_of
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import document, results
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import (
    CaptureReport,
    ConnectionEntry,
    FindingEntry,
    ProfileSection,
    ReportKind,
    RequirementEntry,
    RttSection,
)
from mrc_conformance.report.record import Incident
from mrc_conformance.report.timeline import CAPTURE_ENDS, expected_line, frame_line, note_line
from mrc_conformance.tools.check.judging import Judgement
from mrc_conformance.tools.check.ordering import SORTING_WINDOW
from mrc_spec import catalogue
from mrc_spec.catalogue import Requirement
from mrc_spec.decode import FrameError
from mrc_spec.device import Role
from mrc_spec.packets import Packet, Trimmed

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


def account(
    judgement: Judgement, called: Invocation, gate: Gate, keep: Keep, *, every_capture: bool = False
) -> CaptureReport:
    checker, frame_counts, waiving = judgement.checker, judgement.frame_counts, gate.waiving(ReportKind.CHECK)
    violations = sorted(checker.engine.findings.values(), key=lambda each: each.frame or 0)
    findings = [_finding(each, violations, called.again) for each in violations]
    for number, (finding, violation) in enumerate(zip(findings, violations, strict=True), 1):
        finding["evidence"] = keep(f"findings/{number}.{violation.requirement}", _capture(violation))
        case = None if violation.other_endpoints else f"{finding['side']}/{finding['address']}"
        messages = [finding["message"], *violation.also]
        if waiving.excuses(violation.requirement, case, messages, finding["expected"]):
            finding |= {"verdict": Verdict.WAIVED, "unwaived": finding["verdict"]}
    flows = checker.directory.flows
    shows = Shows.ANY
    for each in (
        *(SHOWN_AT[flow.view] for flow in flows),
        *(h.declared for h in checker.directory.hosts.values()),
    ):
        shows |= each
    requirements = [
        _result(requirement, findings, checker.engine.exercised, shows)
        for requirement in catalogue.requirements().values()
    ]
    hosts = checker.directory.hosts.values()
    report: CaptureReport = {
        # mypy wants a ** item to hold every optional key.
        **document.heading(ReportKind.CHECK),  # type: ignore[typeddict-item]
        "files": called.files,
        "tap_asked_for": called.tap,
        "profile": called.profile,
        "started": called.started,
        "tap": judgement.terms.tap,
        "device": None,
        "gate": None,
        "complete": not judgement.interrupted,
        "exit_status": results.EXIT_COULD_NOT_JUDGE,
        "summary": {"requirements": document.tally(each["verdict"] for each in requirements)},
        "frames": {
            "total": frame_counts.total,
            "mrc": frame_counts.mrc,
            "repeated": checker.replies.echoes + sum(flow.echoes for flow in flows),
            "icrc_unchecked": frame_counts.icrc_unchecked,
            "headers_cut": frame_counts.headers_cut,
            "unpaired": checker.replies.unpaired,
            "owed": checker.replies_owed,
            "other": dict(frame_counts.other.most_common()),
        },
        "warnings": [*judgement.warnings, *_warnings(judgement)],
        "readings": document.readings(_all_taken([host.readings for host in hosts])),
        "endpoints": [
            {"address": str(ip_address(host.address)), "readings": document.readings(host.readings)}
            for host in hosts
            if host.readings.taken
        ],
        "requirements": requirements,
        "findings": findings,
        "connections": [_connection(flow) for flow in flows],
        "incidents": document.incidents(list(map(Incident, (*_incidents(judgement), *_limits(judgement))))),
        "causes": [],
    }
    for result in report["requirements"] if every_capture else ():
        if result["verdict"] is Verdict.PASS:
            _add_where_met(result, checker.engine.exercised[result["id"]], keep)
    document.conclude(report, gate, waiving, {})
    return report


def _capture(violation: CaptureViolation) -> bytes:
    comments = {frame.number: f"frame {frame.number}" for frame in violation.frames}
    if violation.frame in comments:
        comments[violation.frame] += f"\n{violation.requirement}: {violation.broken.message}"
    return pcapng(violation.frames, comments)


def _add_where_met(result: RequirementEntry, frame: Frame, keep: Keep) -> None:
    requirement = result["id"]
    capture = pcapng([frame], {frame.number: f"frame {frame.number}\nmeets {requirement}"})
    file, number = place_of(frame.number)
    result |= {"evidence": keep(f"met/{requirement}", capture), "frame": number, "file": file or 1}


def _all_taken(each_hosts: list[Readings]) -> Readings:
    union = Readings(next((readings.pinned for readings in each_hosts if readings.pinned), {}))
    for readings in each_hosts:
        for name, options in readings.taken.items():
            union.taken[name] = union.taken.get(name, frozenset()) | options
    return union


def _incidents(judgement: Judgement) -> Iterator[str]:
    frame_counts = judgement.frame_counts
    if judgement.interrupted:
        yield f"the check was interrupted after {frame_counts.total:,} frames"
    elif not frame_counts.mrc:
        held = ", ".join(f"{kind} ({count:,})" for kind, count in frame_counts.other.most_common(8))
        ports = " or ".join(map(str, sorted(judgement.terms.ports)))
        yield f"there is no MRC on UDP port {ports}; the capture holds {held or 'no frames'}"
    elif not judgement.checker.engine.exercised:
        yield "no frame was whole enough to judge"


def _limits(judgement: Judgement) -> Iterator[str]:
    """Yields a message for each part of the capture that a limit of the checker left unjudged."""
    checker, advice = judgement.checker, "split the capture by address, and check each part"
    if checker.directory.overflowed:
        yield f"beyond the first {MOST_CONNECTIONS:,} connections, each frame was judged by itself; {advice}"
    if count := checker.engine.outlived:
        yield (
            f"{count:,} frames were not compared with a request more than {REMEMBERED_FRAMES:,} frames "
            f"before them; {advice}"
        )
    if count := checker.engine.copies_beyond:
        yield f"{count:,} copies of a PSN, beyond its first {MOST_COPIES}, were judged by themselves"
    if count := checker.exchanges.given_up:
        yield f"{count:,} endpoint operations were not paired, with over {MOST_OPEN:,} remembered; {advice}"
    if judgement.unsortable:
        yield f"frames are sorted only within {SORTING_WINDOW:,}, so --tap was not judged; sort the file"
    if count := judgement.frame_counts.nested:
        yield f"{count:,} frames lie inside more than two VLAN tags or two tunnels, and were not read"


def _warnings(judgement: Judgement) -> Iterator[str]:
    directory = judgement.checker.directory
    if judgement.terms.at and directory.hosts and directory.hosts.keys().isdisjoint(judgement.terms.at):
        yield "no MRC frame is from or to the address of --at, so all is judged as with --tap middle"
    if late := sum(
        flow.view is not Tap.MIDDLE and flow.anchor.first_reply is not None and not flow.anchor.ever_held
        for flow in directory.flows
    ):
        yield f"connections whose start was missed, and that are judged as with --tap middle: {late:,}"
    if stale := judgement.frame_counts.stale_lengths:
        yield (
            f"{stale:,} frames are shorter than their IP length, and are taken for trims; "
            "if a mirror cut them, give --truncated-at"
        )


def _finding(violation: CaptureViolation, others: list[CaptureViolation], again: str) -> FindingEntry:
    broken, verdict = violation.broken, violation.verdict
    cause = next((o for o in others if o.key == (broken.symptom_of, verdict, violation.host.address)), None)
    hidden = verdict is Verdict.FAIL and cause is not None and cause.count > violation.count
    file, frame = place_of(violation.frame) if violation.frame else (None, None)
    finding: FindingEntry = {
        "requirement": violation.requirement,
        "verdict": Verdict.INCONCLUSIVE if hidden else verdict,
        "message": broken.message,
        "frame": frame,
        "file": file or 1,
        "side": violation.side,
        "address": str(ip_address(violation.host.address)),
        "other_endpoints": violation.other_endpoints,
        "trusts_the_tap": violation.trusts_the_tap,
        "assumes": violation.assumes,
        "expected": broken.expected,
        "count": violation.count,
        "symptom_of": broken.symptom_of,
        "timeline": _timeline(violation),
        "rule": results.rule_section(violation.requirement, violation.rule),
        "again": again,
        "evidence": None,
    }
    return finding | {"also": violation.also} if violation.also else finding


def _timeline(violation: CaptureViolation) -> list[str]:
    flow, lines = violation.flow, []
    responder = flow.context if flow else violation.host
    msb_first = responder.readings.still_open("R5") == {"msb_first"}
    if flow and flow.origin is not None:
        lines.append(
            note_line(f"(QP 0x{flow.qpn:06X} of {ip_address(responder.address)}; psn +0 is {flow.origin})")
        )
    for frame in violation.frames:
        file, number = place_of(frame.number)
        text = _described(frame, flow.origin if flow else None, msb_first) + f"  (file {file})" * bool(file)
        lines.append(frame_line(replace(frame, number=number), text, CAPTURE_ENDS))
    return [*lines, expected_line(violation.broken.expected)] if violation.broken.expected else lines


def _described(frame: Frame, origin: int | None, msb_first: bool) -> str:
    content = frame.content
    assert isinstance(content, Packet)
    if not isinstance(content, Fragment):
        cut = bool(frame.uncaptured) or (isinstance(content, Trimmed) and content.stale_length)
        return describe(content, origin, msb_first=msb_first, cut=cut)
    why = f"malformed: {content.whole}" if isinstance(content.whole, FrameError) else "cut by the capture"
    return f"{describe(content, origin)}  {why}"


def _result(
    requirement: Requirement, findings: list[FindingEntry], exercised: Container[str], shows: Shows
) -> RequirementEntry:
    own = {finding["verdict"]: finding for finding in findings if finding["requirement"] == requirement.id}
    verdict, reason = Verdict.NOT_EXERCISED, None
    if standing := results.standing(requirement, {Role.ENDPOINT: None}):
        verdict, reason = standing
    elif Verdict.FAIL in own:
        verdict = Verdict.FAIL
    elif hidden := own.get(Verdict.INCONCLUSIVE):
        of_its_cause = {each["verdict"] for each in findings if each["requirement"] == hidden["symptom_of"]}
        verdict = Verdict.NOT_EXERCISED if of_its_cause == {Verdict.WAIVED} else Verdict.INCONCLUSIVE
        reason = results.hidden_by(str(hidden["symptom_of"]))
    elif own:
        verdict = Verdict.WARN if Verdict.WARN in own else Verdict.WAIVED
    elif requirement.id in exercised:
        parts = [needs.part for needs in needs_in_captures()[requirement.id] if needs.part]
        verdict, reason = Verdict.PASS, parts[0] if parts else None
    else:
        reason = _why_not_exercised(requirement.id, shows)
    return results.requirement_entry(requirement, verdict, reason)


def _why_not_exercised(requirement: str, shown: Shows) -> str:
    """Says why the capture did not exercise a requirement. `shown` is what the tap and the profile gave."""
    of_its_rules = needs_in_captures().get(requirement)
    if not of_its_rules:
        return "only `mrc run` judges it"
    lacking = [needs.lacking(shown) for needs in of_its_rules if needs.can_pass]
    if not lacking:
        return "a capture can show a breach of it, and not that it is met"
    least = min(lacking, key=len)
    return f"it needs {' and '.join(least)}" if least else "nothing in the capture put it to the test"


def _round_trips(figures: Statistics) -> RttSection | None:
    if not figures.round_trips:
        return None
    mean = figures.rtt_total // figures.round_trips
    return {"samples": figures.round_trips, "min": figures.rtt_least, "mean": mean, "max": figures.rtt_most}


def _connection(flow: Flow) -> ConnectionEntry:
    figures = flow.statistics
    duration, uses = figures.last_time - figures.first_time, figures.evs.values()
    return {
        "requestor": str(ip_address(flow.requestor.address)),
        "responder": str(ip_address(flow.context.address)),
        "requestor_qpn": flow.attributes.peer_qpn if flow.reply_keys else None,
        "responder_qpn": flow.qpn,
        "udp_port": flow.udp_port,
        "pmtu": flow.pmtu,
        "tap": flow.view if flow.anchor.ever_held else Tap.MIDDLE,
        "duration_ns": max(duration, 0),
        "goodput_bps": figures.payload_bytes * 8 * 10**9 // duration if duration > 0 else None,
        "writes": figures.writes,
        "payload_bytes": figures.payload_bytes,
        "retransmissions": figures.retransmissions,
        "trims": figures.trims,
        "trim_nacks": figures.trim_nacks,
        "marks": figures.marks,
        "marks_echoed": figures.marks_echoed,
        "probes": figures.probes,
        "sacks": figures.sacks,
        "nacks": figures.nacks,
        "acks": figures.acks,
        "naks": figures.naks,
        "reordering_depth": figures.reordering_depth,
        "rtt_ns": _round_trips(figures),
        "evs": {"used": len(uses), "least": min(uses, default=0), "most": max(uses, default=0)},
    }
