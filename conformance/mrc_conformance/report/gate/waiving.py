"""Applies waivers to a run's results, and finds the waivers that are stale."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from enum import StrEnum

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report.gate.waiver_file import Waiver
from mrc_conformance.report.model import CaseEntry, RequirementEntry
from mrc_conformance.report.results import CaseResult, ReportedFinding, masked_requirements


class WaiverStatus(StrEnum):
    USED = "used"
    NOT_JUDGED = "not-judged"  # the run cannot show whether the waiver is still needed
    EXPIRED = "expired"
    UNMATCHED = "unmatched"
    UNNEEDED = "unneeded"


class Waiving:
    """Applies waivers to one run, and counts their uses. A case that was cut short is never excused."""

    def __init__(self, waivers: Sequence[Waiver], today: date, *, of_the_suite: bool = True) -> None:
        """`of_the_suite` is true for `mrc run`, the only command with cases written for each requirement."""
        self._valid: dict[str, list[Waiver]] = {}
        for waiver in waivers:
            if waiver.expires is None or today <= waiver.expires:
                self._valid.setdefault(waiver.requirement, []).append(waiver)
        self._today, self._of_the_suite = today, of_the_suite
        self.uses: Counter[Waiver] = Counter()
        self.excused: dict[Waiver, dict[str, None]] = {}  # the distinct messages excused, in order

    def excuses(
        self, requirement: str, case_id: str | None, messages: Sequence[str], expected: str = ""
    ) -> bool:
        """Whether a waiver covers every one of the messages. It records the uses.

        `expected` is appended to the first message before matching, as it is in the reports.
        """
        waivers = self._valid.get(requirement, ())
        covering = [w for w in waivers if w.cases is None or (case_id and w.covers(case_id))]
        shown = [f"{messages[0]}; expected {expected}" if expected else messages[0], *messages[1:]]
        fitting = [[waiver for waiver in covering if waiver.matches(text)] for text in shown]
        for message, own in zip(messages, fitting, strict=True):
            for waiver in own:
                self.excused.setdefault(waiver, {})[message] = None
        self.uses.update({waiver for own in fitting for waiver in own})
        return all(fitting)

    def cases(self, cases: Sequence[CaseResult], applicable: Collection[str]) -> list[CaseResult]:
        if not self._valid:
            return list(cases)
        symptoms = {name for name, cause in masked_requirements(cases).items() if cause in self._valid}
        return [self._case(case, applicable, symptoms) for case in cases]

    def _finding(self, finding: ReportedFinding, symptoms: set[str]) -> ReportedFinding:
        is_symptom = finding.requirement in symptoms and finding.verdict is Verdict.FAIL
        messages = [finding.message, *finding.also]
        if self.excuses(finding.requirement, finding.case, messages, finding.expected) or is_symptom:
            return replace(finding, verdict=Verdict.WAIVED, unwaived=finding.verdict)
        return finding

    def _case(self, case: CaseResult, applicable: Collection[str], symptoms: set[str]) -> CaseResult:
        findings = [self._finding(finding, symptoms) for finding in case.findings]
        waived = {finding.requirement for finding in findings if finding.unwaived}
        unjudged = not case.finished
        if case.verdict is Verdict.INCONCLUSIVE and case.finished:
            missed = {name for name in case.requirements if name in applicable and name not in case.exercised}
            if self._of_the_suite:
                waived |= {name for name in missed if self.excuses(name, case.id, [case.reason or ""])}
            unjudged = not missed <= waived
        if not waived:
            return case
        left = {finding.verdict for finding in findings} | ({Verdict.INCONCLUSIVE} if unjudged else set())
        gravest = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.WARN)
        verdict = next((each for each in gravest if each in left), Verdict.WAIVED)
        return replace(case, verdict=verdict, unwaived=case.verdict, waived=sorted(waived), findings=findings)

    def undeclared(self, result: RequirementEntry) -> RequirementEntry:
        """Waives a warning about an undeclared capability, which has a reason but no case or finding."""
        reason = result["reason"]
        if result["verdict"] is Verdict.WARN and reason and self.excuses(result["id"], None, [reason]):
            return result | {"verdict": Verdict.WAIVED}
        return result

    def standing(
        self, waiver: Waiver, cases: Sequence[CaseEntry], left_out: Mapping[str, Sequence[str]] | None
    ) -> WaiverStatus:
        """Returns whether the waiver was used, is stale, or could not be judged.

        `left_out` maps each unselected case to its requirements. It is None if the run was cut short.
        """

        def concerns(case_id: str, requirements: Sequence[str]) -> bool:
            return waiver.covers(case_id) if waiver.cases else waiver.requirement in requirements

        if waiver.expires and waiver.expires < self._today:
            return WaiverStatus.EXPIRED
        if self.uses[waiver]:
            return WaiverStatus.USED
        # A capture or a story that does not show a fault is no proof that the fault is gone.
        if left_out is None or not self._of_the_suite or any(concerns(*each) for each in left_out.items()):
            return WaiverStatus.NOT_JUDGED
        if not all(case["finished"] for case in cases if concerns(case["id"], case["requirements"])):
            return WaiverStatus.NOT_JUDGED
        exercised = any(
            waiver.requirement in case["exercised"] for case in cases if waiver.covers(case["id"])
        )
        return WaiverStatus.UNNEEDED if exercised else WaiverStatus.UNMATCHED
