"""Compares a report with an earlier one, the baseline, to find regressions and lost coverage."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import fabric_digest, stored
from mrc_conformance.report.model import CaseEntry, FindingEntry, Report, is_of_a_fabric
from mrc_conformance.util.wording import wording

JUDGED = (Verdict.PASS, Verdict.WARN, Verdict.FAIL, Verdict.WAIVED)
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    """A reason why the gate does not pass."""

    kind: str
    requirement: str | None
    message: str
    verdict: Verdict = Verdict.FAIL  # FAIL or INCONCLUSIVE


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _name(case_id: str) -> str:
    return case_id.partition("[")[0]


def _breadth(report: Report) -> set[str]:
    if not (device := report["device"]):
        return set()
    planes = range(1, device["planes_tested"] + 1)
    return {
        *map(str, device["envelopes"]),
        *(f"PMTU {n}" for n in device["pmtus"]),
        *(f"plane {n}" for n in planes),
        *(f"the switch's port {n}" for n in device.get("switch", {}).get("ports", ())),
        *(["the full matrix"] if report["selection"] and report["selection"]["full_matrix"] else []),
        *(["the soak cases"] if report["selection"] and report["selection"].get("soak") else []),
    }


def _troubles(report: Report) -> Counter[str]:
    counts = fabric_digest.troubles(report) if is_of_a_fabric(report) else {}
    return Counter({words: int(count) for words, count in counts.items()})


def _messages(finding: FindingEntry) -> list[str]:
    return [finding["message"], *finding.get("also", ())]


class Baseline:
    def __init__(self, path: Path) -> None:
        """Loads a report, using only keys that every release writes. Raises UsageError."""
        self.path = path
        with stored.opened(path) as report:
            self.kind = stored.kind_of(report)
            self._seed, self._suite = report.get("seed"), report["suite"].get("sha256")
            self._breadth = _breadth(report)
            self.requirements = {str(each["id"]): Verdict(each["verdict"]) for each in report["requirements"]}
            attempted = (case for case in report.get("cases", ()) if case["attempts"])
            self.cases = {str(case["id"]): Verdict(case["verdict"]) for case in attempted}
            self._troubles = _troubles(report)
            # The verdicts of the findings before waivers, by (requirement, case). None means any case.
            self._findings: dict[tuple[str, str | None], set[Verdict]] = {}
            self._wordings: dict[str, set[str]] = {}
            for each in report["findings"]:
                name, verdict = each["requirement"], Verdict(each.get("unwaived", each["verdict"]))
                for case in (None, each.get("case")):
                    self._findings.setdefault((name, case), set()).add(verdict)
                self._wordings.setdefault(name, set()).update(map(wording, _messages(each)))

    def knows(self, requirement: str, verdict: Verdict, case_id: str | None = None) -> bool:
        """Whether the baseline had a finding at least this severe. A masked failure counts as a failure."""
        as_grave = {Verdict.FAIL, Verdict.INCONCLUSIVE, verdict}
        return bool(as_grave & self._findings.get((requirement, case_id), set())) or (
            case_id is None and self.requirements.get(requirement) == verdict
        )

    def known(self, report: Report) -> list[str]:
        """Returns the requirements that fail in the report and failed in the baseline too."""
        failing = (each["id"] for each in report["requirements"] if each["verdict"] == Verdict.FAIL)
        return [name for name in failing if self.knows(name, Verdict.FAIL)]

    def improved(self, report: Report) -> list[str]:
        passing = (each["id"] for each in report["requirements"] if each["verdict"] == Verdict.PASS)
        return [name for name in passing if self.requirements.get(name) is not Verdict.PASS]

    def more_troubles(self, report: Report) -> list[str]:
        """For a fabric run, lists which of wrong bytes, QP errors and unfinished flows have increased."""
        return [
            f"{words}: {count:,}, and before {self._troubles[words]:,}"
            for words, count in _troubles(report).items()
            if count > self._troubles[words]
        ]

    def regressions(self, report: Report, *, strict: bool) -> Iterator[Problem]:
        # Findings can be compared case by case only if the command and the seed are the same.
        repeats = stored.kind_of(report) is self.kind and report.get("seed") == self._seed
        for result in report["requirements"]:
            name, verdict = result["id"], result["verdict"]
            if verdict != Verdict.FAIL and not (strict and verdict == Verdict.WARN):
                continue
            own = [
                each
                for each in report["findings"]
                if (each["requirement"], each["verdict"]) == (name, verdict)
            ]
            if not self.knows(name, verdict):
                before = self.requirements.get(name, "absent")
                yield Problem("regression", name, f"it was {before}, and is now {verdict}")
            elif repeats and (spread := self._spread(own, report)):
                yield Problem("regression", name, f"it is now also broken in {_some(spread)}")
            elif repeats and (message := self._new_message(own, report)):
                yield Problem("regression", name, f"it is now also broken in another way: {message}")

    def _spread(self, findings: list[FindingEntry], report: Report) -> list[str]:
        # Generated stories are left out. They name no requirement, and may differ from the baseline's.
        written = {case["id"] for case in report.get("cases", ()) if case["requirements"]}
        return [
            each["case"]
            for each in findings
            if each.get("case") in written
            and self.cases.get(each["case"]) in JUDGED
            and not self.knows(each["requirement"], each["verdict"], each["case"])
        ]

    def _new_message(self, findings: list[FindingEntry], report: Report) -> str | None:
        """Returns a message that the baseline lacks, if any.

        Only reports from the same build are compared, since another may word the same fault differently.
        """
        if self._suite is None or self._suite != report["suite"].get("sha256"):
            return None
        for each in findings:
            was_run = "case" not in each or self.cases.get(each["case"]) in JUDGED
            for message in _messages(each) if was_run else ():
                if wording(message) not in self._wordings.get(each["requirement"], ()):
                    return message
        return None

    def lost_coverage(self, report: Report, left_out: Collection[str]) -> Iterator[Problem]:
        """Yields what the baseline judged and this report does not.

        A requirement that became inconclusive is not held against the device, since the test bed may be at
        fault.
        """
        for result in report["requirements"]:
            before, now = self.requirements.get(result["id"]), result["verdict"]
            if before in JUDGED and now not in (*JUDGED, Verdict.UNTESTABLE):
                verdict = Verdict.INCONCLUSIVE if now == Verdict.INCONCLUSIVE else Verdict.FAIL
                message = f"it was {before}, and is now {now}: {result['reason']}"
                yield Problem("lost-coverage", result["id"], message, verdict)
        if dropped := sorted(name for name in left_out if self.cases.get(name) in JUDGED):
            yield Problem("lost-coverage", None, f"the selection leaves out {_some(dropped)}")
        if idle := self._no_longer_judged(report.get("cases", ())):
            yield Problem("lost-coverage", None, f"no longer exercised: {_some(idle)}")
        if narrower := sorted(self._breadth - _breadth(report)):
            yield Problem("lost-coverage", None, f"no longer tested: {', '.join(narrower)}")

    def _no_longer_judged(self, cases: Sequence[CaseEntry]) -> list[str]:
        """Returns the cases that only the baseline judged, ignoring set-ups, which vary by release."""
        idle = {_name(case["id"]) for case in cases} - {
            _name(case["id"]) for case in cases if case["verdict"] in (*JUDGED, Verdict.INCONCLUSIVE)
        }
        return sorted(idle & {_name(case_id) for case_id, verdict in self.cases.items() if verdict in JUDGED})

    def newly_inconclusive(self, report: Report) -> bool:
        return any(
            case["verdict"] == Verdict.INCONCLUSIVE
            and not (case["attempts"] and self.cases.get(case["id"]) is Verdict.INCONCLUSIVE)
            for case in report.get("cases", ())
        )
