"""Builds the report of a pair. Each device is a case for each of its two roles."""

from collections import Counter
from collections.abc import Callable
from ipaddress import ip_address

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import document, results
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import (
    CaptureReport,
    LabFaultEntry,
    MirrorEntry,
    PairDeviceEntry,
    PairReport,
    PairSection,
)
from mrc_conformance.report.record import Incident, Record
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_conformance.tools.pair.blame import Direction, Keep, Troubles
from mrc_conformance.tools.pair.devices import Device
from mrc_conformance.tools.pair.mirror import Mirror
from mrc_conformance.tools.pair.running import FaultSpan, PairRun
from mrc_conformance.util.errors import UsageError

# Judges what a mirror's capture holds of traffic between these addresses, as `mrc check` does.
JudgeMirror = Callable[[Mirror, set[bytes]], CaptureReport]


def _add_mirror(
    run: PairRun, mirror: Mirror, judged: CaptureReport, cases: dict[str, CaseResult], again: str
) -> CaseResult:
    """Gives each finding of a mirror to its device's case, and returns a case for what the mirror met."""
    owners = {
        str(ip_address(address)): each for each in run.devices for address in each.profile.device_addresses
    }
    reasons = {each["id"]: each["reason"] for each in judged["requirements"]}
    for each in judged["findings"]:
        case, requirement = cases[f"{each['side']}/{owners[each['address']].name}"], each["requirement"]
        is_in_doubt = each["verdict"] is Verdict.INCONCLUSIVE
        case.findings.append(
            ReportedFinding(
                requirement,
                each["verdict"],
                each["message"],
                None,
                case.id,
                each["expected"],
                each["count"],
                each["symptom_of"],
                each["timeline"],
                each["evidence"],
                again,
                doubt=(reasons[requirement] or "the mirror does not prove it") if is_in_doubt else None,
                also=each.get("also", []),
                rule=each.get("rule"),
            )
        )
    met = [each["id"] for each in judged["requirements"] if each["verdict"] is Verdict.PASS]
    return CaseResult(f"mirror/{mirror.label}", Verdict.PASS, [], met, attempts=1, finished=True)


def _mirror_entry(mirror: Mirror, judged: CaptureReport) -> MirrorEntry:
    return {
        "device": mirror.label,
        "frames": judged["frames"]["mrc"],
        "retransmissions": sum(each["retransmissions"] for each in judged["connections"]),
        "warnings": [*filter(None, [mirror.ended_early]), *judged["warnings"]],
    }


def _settle(case: CaseResult, *, ended_early: bool) -> None:
    found = {each.verdict for each in case.findings}
    unmet = {*case.requirements, *(each.requirement for each in case.findings)}
    case.exercised = [name for name in case.exercised if name not in unmet]
    case.reason = case.reason or next(filter(None, (each.doubt for each in case.findings)), None)
    if Verdict.FAIL in found:
        case.verdict = Verdict.FAIL
        case.finished = not case.requirements  # Waiving the failure must not hide what went unjudged.
    elif case.reason or ended_early:
        case.verdict, case.reason = Verdict.INCONCLUSIVE, case.reason or "the run ended early"
    elif found:
        case.verdict = Verdict.WARN
    elif not case.exercised:
        case.verdict, case.reason = Verdict.NOT_EXERCISED, "no message completed"


def _gbps(size: int, nanoseconds: int) -> float:
    return round(8 * size / max(nanoseconds, 1), 6)


def _device_entry(run: PairRun, device: Device) -> PairDeviceEntry:
    own, peer = run.tallies[device.side], run.tallies[1 - device.side]
    written = sum(each["bytes"] for each in peer.samples)
    counters = {key: own.counted(key) for key in ("sent", "received", "dropped")}
    return {
        "label": device.label,
        "name": device.declared.name,
        "identity": run.identities.get(device.side),
        "profile": document.identity(device.profile),
        "notes": list(device.declared.notes),
        "messages": own.total("completed"),
        "bytes": written,
        "goodput_gbps": _gbps(written, run.posted_until_ns),
        "stalls": own.latest.get("stalls", 0) + len(run.stalled(device.side)) * run.drained,
        "longest_wait_ns": max((each["wait_ns"] for each in own.samples), default=0),
        "longest_turn_ns": own.latest.get("longest_turn_ns", 0),
        "qp_states": dict(Counter(map(str, own.states))),
        "counters": {key: count for key, count in counters.items() if count is not None},
    }


def _fault_entry(run: PairRun, span: FaultSpan) -> LabFaultEntry:
    first, last = span.start_ns // run.interval_ns, (span.end_ns or run.ended_ns) // run.interval_ns + 1
    samples = [each for tally in run.tallies for each in tally.samples[first:last]]
    return {
        "name": span.fault.name,
        "device": span.device.label,
        "start_ns": span.start_ns,
        "end_ns": span.end_ns,
        "recovered_ns": span.recovered_ns,
        "longest_wait_ns": max((each["wait_ns"] for each in samples), default=0),
        "goodput_gbps": _gbps(sum(each["bytes"] for each in samples), (last - first) * run.interval_ns),
    }


def account(
    run: PairRun, record: Record, again: str, gate: Gate, keep: Keep, judge: JudgeMirror
) -> PairReport:
    """Returns the report. `record` supplies the seed and the start time."""
    troubles, mirrors, incidents = Troubles(), list[MirrorEntry](), list(run.incidents)
    directions = [Direction(run, side, keep, again, troubles) for side in (0, 1)]
    cases = {case.id: case for each in directions for case in (each.requestor, each.responder)}
    if run.drained and not all(each.total("completed") for each in run.tallies):
        troubles.doubts.append(
            "A device completed no message; check the cabling, the routes and the addresses"
        )
    addresses = {address for each in run.devices for address in each.profile.device_addresses}
    for mirror in run.mirrors if not run.interrupted else ():
        incidents += [mirror.ended_early or ""] * mirror.broke
        try:
            judged = judge(mirror, addresses)
        except UsageError as error:
            cause = str(error).replace(str(mirror.path), "its output")
            incidents += [f"{mirror.name} gave no capture: {cause}"] * (not mirror.broke)
            continue
        incidents += [f"{mirror.label}'s mirror: {each['message']}" for each in judged["incidents"]]
        case = _add_mirror(run, mirror, judged, cases, again)
        cases[case.id] = case
        mirrors.append(_mirror_entry(mirror, judged))
    for case in cases.values():
        for each in case.findings:
            # Some forms of the report show a finding without its case.
            each.message = f"{case.id.partition('/')[2]}: {each.message}"
        _settle(case, ended_early=not run.drained)
    record.cases, record.commands, record.incidents = cases, run.commands, list(map(Incident, incidents))
    record.offered = frozenset(name for each in run.devices for name in each.declared.capabilities)
    section: PairSection = {
        "devices": [_device_entry(run, each) for each in run.devices],
        "qps": run.options.qps,
        "sizes": list(run.options.sizes),
        "depth": run.plan.depth,
        "pmtu": run.usual.pmtu,
        "timeout_ns": run.usual.wait_ns(),
        "duration_ns": run.posted_until_ns,
        "faults": [_fault_entry(run, each) for each in run.faults],
        "mirrors": mirrors,
        "failures": troubles.failures,
        "doubts": troubles.doubts,
    }
    report: PairReport = {**document.build(record, gate), "pair": section}
    for finding in report["findings"]:
        device = next(each for each in run.devices if finding["case"].partition("/")[2] == each.name)
        finding |= {"endpoint": device.side, "device": device.profile.name}
    for result in report["requirements"]:
        if result["verdict"] is Verdict.NOT_EXERCISED:
            result["reason"] = "nothing in the load put it to the test"
        elif result["verdict"] is Verdict.PASS:
            result["reason"] = None  # The note on roles takes a mirror for a role.
    if troubles.failures:
        report["exit_status"] = results.EXIT_FAILED
    elif troubles.doubts and report["exit_status"] == results.EXIT_OK:
        report["exit_status"] = results.EXIT_COULD_NOT_JUDGE
    return report
