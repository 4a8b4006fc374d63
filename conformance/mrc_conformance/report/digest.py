"""Groups and phrases a report's contents for the terminal, the summary and the page."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import (
    BaselineSection,
    FindingEntry,
    Report,
    WaiverEntry,
    is_of_captures,
)
from mrc_conformance.util.wording import wording
from mrc_spec import catalogue

_ALWAYS_COUNTED = (Verdict.PASS, Verdict.FAIL, Verdict.NOT_EXERCISED)
_ALIKE_SHOWN = 3
_UNITS = (("s", 10**9), ("ms", 10**6), ("µs", 1000))
_OUTCOMES = {0: Verdict.PASS, 1: Verdict.FAIL}


def suite(document: Report) -> str:
    about = document["suite"]
    notes = [f"commit {about['commit'][:12]}"] if about["commit"] else ["commit unknown"]
    notes += ["with changed files"] if about.get("changed") else []
    return f"{about['name']} {about['version']} ({', '.join(notes)})"


def baseline_of(document: Report) -> BaselineSection | None:
    return document["gate"]["baseline"] if document["gate"] else None


def _waivers(document: Report) -> list[WaiverEntry]:
    return document["gate"]["waivers"] if document["gate"] else []


def conclusion(document: Report) -> tuple[Verdict, str]:
    verdict, sentence = _conclusion(document)
    sentences = [sentence, *([] if document["complete"] else ["The run is incomplete."])]
    if lacks := parts_lacking(document):
        sentences.append(f"This is a part of a device, with no {lacks}.")
    if (selection := document.get("selection")) and "shard" in selection:
        sentences.append(f"This is shard {selection['shard']} of a run.")
    return verdict, " ".join(sentences)


def parts_lacking(document: Report) -> str | None:
    device = document.get("device")
    return ", no ".join(device["lacks"]) if device and "lacks" in device else None


CLOCKS = {
    Clock.PROCESS: "the tester's own, since an interface does not stamp what it sends",
    Clock.KERNEL: "the kernel's software timestamps",
    Clock.VETH: "the kernel's software timestamps, on veth",
    Clock.HARDWARE: "the hardware timestamps of the tester's NIC",
}


def bed_notes(document: Report) -> list[str]:
    """Returns what a reader should know of the test bed, in order to weigh what was not exercised."""
    device, notes = document.get("device"), []
    if device and (clock := CLOCKS.get(device.get("clock", Clock.VIRTUAL))):
        notes.append(f"Clock: {clock}")
    if device and "confined" in device:
        notes.append(f"Each QP was kept to one plane: {device['confined']}")
    return notes


def duration(nanoseconds: int) -> str:
    unit, size = next((each for each in _UNITS if nanoseconds >= each[1]), _UNITS[-1])
    return f"{nanoseconds / size:,.1f} {unit}"


def _conclusion(document: Report) -> tuple[Verdict, str]:
    outcome, counts = _OUTCOMES.get(document["exit_status"]), document["summary"]["requirements"]
    baseline = baseline_of(document)
    only_the_gate = (
        document["gate"] and document["gate"]["problems"] and (baseline or not counts[Verdict.FAIL])
    )
    if outcome is Verdict.FAIL and only_the_gate:
        return outcome, "The gate FAILED."
    if is_of_captures(document) and outcome is not Verdict.PASS:
        unjudged = "could not be fully judged" if document["frames"]["mrc"] else "holds no MRC"
        return outcome or Verdict.INCONCLUSIVE, f"The capture {'FAILED' if outcome else unjudged}."
    if outcome is not Verdict.PASS and (experiment := experiment_of(document)):
        return (
            outcome or Verdict.INCONCLUSIVE,
            f"The {experiment.called} {'FAILED' if outcome else 'could not be fully judged'}.",
        )
    if outcome is None:
        return Verdict.INCONCLUSIVE, "The device could not be fully judged."
    if outcome is Verdict.FAIL:
        return outcome, "The device FAILED."
    excused = [f"{counts[Verdict.FAIL]} failing as in the baseline"] if counts[Verdict.FAIL] else []
    excused += [f"{counts[Verdict.WAIVED]} waived"] if counts[Verdict.WAIVED] else []
    if excused:
        return Verdict.WAIVED, f"The gate passed. Requirements excused: {', '.join(excused)}."
    return outcome, "No requirement failed."


def tally(document: Report, kind: str) -> str:
    counts = document["summary"][kind]
    parts = [f"{counts[v]} {v.replace('-', ' ')}" for v in Verdict if counts[v] or v in _ALWAYS_COUNTED]
    total = sum(counts.values())
    return f"{total} {kind.removesuffix('s') if total == 1 else kind}: {', '.join(parts)}"


def findings_by_requirement(document: Report, verdict: Verdict) -> dict[str, list[FindingEntry]]:
    """Groups the findings with this verdict by requirement, the clearest first.

    The clearest finding is the first in its case. Ties go to one from a case written for the requirement, and
    then to the shortest timeline.
    """
    aims = {case["id"]: case["requirements"] for case in document.get("cases", ())}
    grouped: dict[str, list[FindingEntry]] = {name: [] for name in catalogue.requirements()}
    earliest: dict[str | None, int] = {}
    for finding in document["findings"]:
        case, position = finding.get("case"), finding.get("position", 0)
        earliest[case] = min(position, earliest.get(case, position))
        if finding["verdict"] == verdict:
            grouped[finding["requirement"]].append(finding)

    def clarity_rank(finding: FindingEntry) -> tuple[bool, bool, int]:
        case = finding.get("case")
        preceded = finding.get("position", 0) > earliest[case]
        return preceded, finding["requirement"] not in aims.get(case or "", ()), len(finding["timeline"])

    return {name: sorted(found, key=clarity_rank) for name, found in grouped.items() if found}


class Group(NamedTuple):
    """The findings under one requirement, the clearest first."""

    verdict: Verdict
    requirement: str
    findings: list[FindingEntry]


def causes(document: Report) -> list[tuple[Group, list[Group]]]:
    """Returns each likely cause with its consequences."""
    groups = {
        name: Group(verdict, name, found)
        for verdict in (Verdict.WARN, Verdict.FAIL)
        for name, found in findings_by_requirement(document, verdict).items()
    }
    return [
        (groups[cause["requirement"]], [groups[name] for name in cause["consequences"]])
        for cause in document["causes"]
    ]


def versus(finding: FindingEntry) -> str:
    """Returns the finding's message, followed by what was expected."""
    return (
        f"{finding['message']}; expected {finding['expected']}" if finding["expected"] else finding["message"]
    )


def section_of(requirement: str) -> str:
    own = catalogue.requirements()[requirement]
    return f"{own.section}, {own.place}" if own.is_private else ".".join(own.place.split(".")[:2])


def counts_by_section(document: Report) -> dict[str, Counter[str]]:
    sections: dict[str, Counter[str]] = {}
    for result in document["requirements"]:
        sections.setdefault(section_of(result["id"]), Counter())[result["verdict"]] += 1
    return sections


def reasons(document: Report, verdicts: Collection[Verdict]) -> dict[tuple[str, str], list[str]]:
    """Groups the requirements that have one of these verdicts by verdict and reason."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for result in document["requirements"]:
        if result["reason"] and result["verdict"] in verdicts:
            grouped.setdefault((result["verdict"], result["reason"]), []).append(result["id"])
    return grouped


def problems(document: Report) -> dict[str, list[str]]:
    """Returns the gate's problems: each message, with the requirements that it is about."""
    grouped: dict[str, list[str]] = {}
    for problem in document["gate"]["problems"] if document["gate"] else ():
        grouped.setdefault(problem["message"], []).extend(filter(None, [problem["requirement"]]))
    return grouped


def waivers_in_use(document: Report) -> dict[str, list[str]]:
    """Returns the waived requirements, grouped by the waiver's reason."""
    grouped: dict[str, dict[str, None]] = {}
    for waiver in _waivers(document):
        if waiver["uses"]:
            grouped.setdefault(_reason_for(waiver), {})[waiver["requirement"]] = None
    return {reason: list(names) for reason, names in grouped.items()}


def _reason_for(waiver: WaiverEntry) -> str:
    return waiver["reason"] + (f" (until {waiver['expires']})" if waiver["expires"] else "")


def excused(document: Report, reason: str) -> list[str]:
    """Returns the messages that the waivers with this reason excused."""
    own = (waiver for waiver in _waivers(document) if _reason_for(waiver) == reason)
    return distinct([message for waiver in own for message in waiver["excused"]])


def distinct(messages: list[str]) -> list[str]:
    """Drops duplicate messages, and keeps only the first few of those that differ just in their numbers."""
    alike: dict[str, list[str]] = {}
    for message in dict.fromkeys(messages):
        alike.setdefault(wording(message), []).append(message)
    lines = []
    for group in alike.values():
        lines += group[:_ALIKE_SHOWN]
        if len(group) > _ALIKE_SHOWN:
            lines[-1] += f" (and {len(group) - _ALIKE_SHOWN} more like it)"
    return lines


def listed(names: list[str], most: int = 6) -> str:
    return ", ".join(names) if len(names) <= most else f"{len(names)} requirements"


def measurements(document: Report) -> Iterator[str]:
    """Yields a line for each kind of measurement, with its range over the cases."""
    values: dict[str, list[float]] = {}
    for each in document.get("measurements", ()):
        values.setdefault(each["name"], []).append(each["value"])

    def span(*names: str) -> str:
        found = [value for name in names for value in values[name]]
        return " to ".join(dict.fromkeys(f"{value:,g}" for value in (min(found), max(found))))

    if "timer_shortest" in values:
        yield f"Timer: {span('timer_shortest', 'timer_longest')} times the nominal wait"
    if "evs_used" in values:
        yield f"Spraying: {span('evs_used')} EVs used, with an evenness of {span('ev_evenness')} (1 is even)"
    if steps := [each for each in document.get("measurements", ()) if "bounds" in each]:
        within = sum(each["bounds"][0] <= each["value"] <= each["bounds"][1] for each in steps)
        yield f"NSCC: the window was within its bounds after {within} of {len(steps)} steps"
    if "failover_packets" in values:
        time = f" and {span('failover_time')} ns" if "failover_time" in values else ""
        yield f"Failover: {span('failover_packets')} packets{time} from a path's death to its last use"
