"""What waivers excuse in a run, and which of them have outlived their use."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from enum import StrEnum

from mrc_conformance.gate.waiver_file import Waiver
from mrc_conformance.judge import Verdict
from mrc_conformance.report.results import (
    CaseResult,
    ReportedFinding,
    RequirementResult,
    masked_requirements,
)


class Standing(StrEnum):
    USED = "used"
    NOT_JUDGED = "not-judged"  # some of the cases that it is about did not run
    EXPIRED = "expired"
    UNMATCHED = "unmatched"
    UNNEEDED = "unneeded"


class Waiving:
    """One pass over a run's results. A waiver excuses what a device did, never a case that was cut short."""

    def __init__(self, waivers: Sequence[Waiver], today: date) -> None:
        self._valid = [waiver for waiver in waivers if waiver.expires is None or today <= waiver.expires]
        self.uses: Counter[Waiver] = Counter()

    def _excuses(self, requirement: str, case_id: str) -> bool:
        fitting = [w for w in self._valid if w.requirement == requirement and w.covers(case_id)]
        self.uses.update(fitting)
        return bool(fitting)

    def cases(self, cases: Sequence[CaseResult], applicable: Collection[str]) -> list[CaseResult]:
        waived = {waiver.requirement for waiver in self._valid}
        symptoms = {name for name, cause in masked_requirements(cases).items() if cause in waived}
        return [self._case(case, applicable, symptoms) if waived else case for case in cases]

    def _finding(self, finding: ReportedFinding, symptoms: set[str]) -> ReportedFinding:
        is_symptom = finding.requirement in symptoms and finding.verdict is Verdict.FAIL
        if self._excuses(finding.requirement, finding.case) or is_symptom:
            return replace(finding, verdict=Verdict.WAIVED, unwaived=finding.verdict)
        return finding

    def _case(self, case: CaseResult, applicable: Collection[str], symptoms: set[str]) -> CaseResult:
        findings = [self._finding(finding, symptoms) for finding in case.findings]
        waived = {finding.requirement for finding in findings if finding.unwaived}
        unjudged = not case.finished
        if case.verdict is Verdict.INCONCLUSIVE and case.finished:
            missed = {name for name in case.requirements if name in applicable and name not in case.exercised}
            waived |= {name for name in missed if self._excuses(name, case.id)}
            unjudged = not missed <= waived
        if not waived:
            return case
        left = {finding.verdict for finding in findings} | ({Verdict.INCONCLUSIVE} if unjudged else set())
        gravest = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.WARN)
        verdict = next((each for each in gravest if each in left), Verdict.WAIVED)
        return replace(case, verdict=verdict, unwaived=case.verdict, waived=sorted(waived), findings=findings)

    def undeclared(self, result: RequirementResult) -> RequirementResult:
        """A warning about a missing capability comes from no case."""
        fitting = [w for w in self._valid if w.requirement == result.id and w.cases is None]
        if result.verdict is not Verdict.WARN or not fitting:
            return result
        self.uses.update(fitting)
        return replace(result, verdict=Verdict.WAIVED)

    def standing(
        self, waiver: Waiver, cases: Sequence[CaseResult], left_out: Mapping[str, Sequence[str]] | None
    ) -> Standing:
        """`left_out` has the requirements of each case not selected. It is None if the run was cut short."""

        def concerns(case_id: str, requirements: Sequence[str]) -> bool:
            return waiver.covers(case_id) if waiver.cases else waiver.requirement in requirements

        if waiver not in self._valid:
            return Standing.EXPIRED
        if self.uses[waiver]:
            return Standing.USED
        own = [case for case in cases if concerns(case.id, case.requirements)]
        if (
            left_out is None
            or not all(c.finished for c in own)
            or any(concerns(*c) for c in left_out.items())
        ):
            return Standing.NOT_JUDGED
        exercised = any(waiver.requirement in case.exercised for case in cases if waiver.covers(case.id))
        return Standing.UNNEEDED if exercised else Standing.UNMATCHED
