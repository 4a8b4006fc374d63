"""Builds the report of a fabric run. Each endpoint appears as one case for each role that it played."""

import time
from collections.abc import Iterator
from dataclasses import replace

from mrc_conformance.capture.writer import pcapng
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import document, fabric_digest, results
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import FabricReport, Report
from mrc_conformance.report.record import Record
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_conformance.tools.fabric.experiment import Experiment
from mrc_conformance.tools.fabric.figures import clashes_on, figures
from mrc_conformance.tools.fabric.monitor import EndpointMonitor, QpEnd
from mrc_spec import catalogue
from mrc_spec.constants import TIMEOUT_UNIT_NS

# A packet and its reply each wait twice for the tester: to be read, and to be forwarded.
_LAGS_IN_A_ROUND_TRIP = 4


def _drops(experiment: Experiment) -> str | None:
    return f"the test bed dropped {experiment.frames_dropped} frames" if experiment.frames_dropped else None


def _excuses(experiment: Experiment) -> dict[QpEnd, str]:
    """Returns, for each QP whose findings may not be its device's fault, the reason why."""
    excuses: dict[QpEnd, str] = {}
    for flow in experiment.flows:
        why = _drops(experiment)
        if not why and (clashes := clashes_on(experiment, flow)):
            why = f"it and its peer differ on reading {', '.join(each.reading for each in clashes)}"
        excuses |= dict.fromkeys((flow.requestor, flow.responder), why) if why else {}
    return excuses


def _case(
    monitor: EndpointMonitor, role: str, ends: list[QpEnd], excuses: dict[QpEnd, str], again: str
) -> CaseResult:
    evidence = monitor.capture_name
    case = CaseResult(
        f"{role}/{monitor.member.name}", Verdict.PASS, [], attempts=1, finished=True, evidence=evidence
    )
    for end in ends:
        findings = end.judge.findings
        if end in excuses and findings:
            case.requirements = sorted({*case.requirements, *(each.requirement for each in findings)})
            case.verdict, case.reason = (
                Verdict.INCONCLUSIVE,
                f"{excuses[end]}, so it is not held to {', '.join(case.requirements)}",
            )
            continue
        case.exercised = sorted({*case.exercised, *end.judge.exercised})
        case.met_at = end.judge.met_at | case.met_at
        case.findings += [
            ReportedFinding.of(each, case.id, timeline, evidence, again)
            for each, timeline in zip(findings, end.timelines, strict=True)
        ]
    case.exercised = [name for name in case.exercised if name not in case.requirements]
    found = {each.verdict for each in case.findings}
    if doubt := next(filter(None, (each.doubt for each in case.findings)), None):
        case.verdict, case.reason = Verdict.INCONCLUSIVE, case.reason or doubt
    if Verdict.FAIL in found or (found and not case.reason):
        case.verdict = Verdict.FAIL if Verdict.FAIL in found else Verdict.WARN
        # If some requirements went unjudged, waiving this failure must not hide that.
        case.finished = not case.requirements
    return (
        case
        if case.exercised or case.reason
        else replace(case, verdict=Verdict.NOT_EXERCISED, reason="it saw no frame")
    )


def _cases(experiment: Experiment, again: str) -> Iterator[tuple[EndpointMonitor, CaseResult]]:
    excuses = _excuses(experiment)
    for monitor in experiment.monitors:
        for role, ends in (("requestor", monitor.sending), ("responder", monitor.receiving)):
            if ends:
                yield monitor, _case(monitor, role, list(ends.values()), excuses, again)


def _bed_trouble(experiment: Experiment) -> str | None:
    """Describes any trouble of the test bed that could make a lawful device run out of retries or time."""
    if drops := _drops(experiment):
        return drops
    scenario, added = experiment.scenario, _LAGS_IN_A_ROUND_TRIP * experiment.lag_ns
    behind = f"the tester fell {fabric_digest.duration(experiment.lag_ns)} behind, which is too much for"
    if added >= (timeout := TIMEOUT_UNIT_NS << scenario.qp.timeout):
        return f"{behind} a timeout of {fabric_digest.duration(timeout)}; start from pair-live"
    if scenario.limit_us and added > scenario.base_rtt_ns:
        return f"{behind} limit_us to be held to"
    return None


def _status(report: FabricReport, gate: Gate) -> int:
    """Returns the exit status.

    It also counts wrong bytes, QP errors and unfinished flows, even if no rule blames a device for them. A
    baseline can excuse those, but a waiver cannot.
    """
    if gate.baseline and not gate.baseline.more_troubles(report):
        report = report | {"bytes_wrong": 0, "qp_errors": 0, "flows_unfinished": 0}
    if report["bytes_wrong"] or report["exit_status"] == results.EXIT_FAILED:
        return results.EXIT_FAILED
    if report["incidents"]:
        return results.EXIT_COULD_NOT_JUDGE
    cut_off = report["flows_unfinished"] and not report["gave_up"]
    if (report["qp_errors"] or cut_off) and not report["bed_trouble"]:
        return results.EXIT_FAILED
    if fabric_digest.failures(report) or any(fabric_digest.doubts(report)):
        return results.EXIT_COULD_NOT_JUDGE
    return report["exit_status"]


def account(experiment: Experiment, record: Record, again: str, gate: Gate) -> FabricReport:
    """Returns the report. `record` supplies the seed, the start time and any incidents."""
    cases = list(_cases(experiment, again))
    for _, case in cases:
        case.met_at = case.met_at if record.every_capture else {}
        if record.incidents and case.verdict is Verdict.PASS:
            case.verdict, case.reason = Verdict.INCONCLUSIVE, "the run ended early"
    record.cases = {case.id: case for _, case in cases}
    record.offered = frozenset(name for member in experiment.members for name in member.declared.capabilities)
    for member in experiment.members:
        for name, options in member.readings.taken.items():
            record.readings.taken[name] = record.readings.taken.get(name, frozenset()) | options
    report: FabricReport = {
        **document.build(record, gate),
        **figures(experiment),
        "bed_trouble": _bed_trouble(experiment),
    }
    members = {case.id: monitor.member for monitor, case in cases}
    for finding in report["findings"]:
        finding |= {
            "endpoint": members[finding["case"]].number,
            "device": members[finding["case"]].profile.name,
        }
    for result in report["requirements"]:
        if catalogue.requirements()[result["id"]].role == "sw":
            result["reason"] = "the fabric's switches are not judged"
        elif result["verdict"] is Verdict.NOT_EXERCISED:
            result["reason"] = "nothing in the scenario put it to the test"
    return report | {"exit_status": _status(report, gate)}


def captures(experiment: Experiment, report: Report) -> Iterator[tuple[str, bytes]]:
    epoch = (time.time_ns() - time.monotonic_ns()) * experiment.real_time
    for monitor in experiment.monitors:
        comments: dict[int, str] = {}
        for finding in (each for each in report["findings"] if each["endpoint"] == monitor.member.number):
            if frame := finding["frame"]:
                earlier = comments.get(frame, "")
                comments[frame] = f"{earlier}\n{finding['requirement']}: {finding['message']}".lstrip()
        if monitor.capture and monitor.capture_name:
            yield monitor.capture_name, pcapng(monitor.capture, comments, epoch)
