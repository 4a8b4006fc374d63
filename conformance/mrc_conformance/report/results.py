"""The result of each case, and how those results combine into a verdict for each requirement."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mrc_conformance.judge.blocks import missing_for, without
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.judge.registry import all_rules
from mrc_conformance.report.model import (
    CaseEntry,
    FindingEntry,
    MeasurementEntry,
    RequirementEntry,
    RuleSection,
)
from mrc_conformance.suite.sources import description
from mrc_spec import catalogue
from mrc_spec.catalogue import Requirement
from mrc_spec.device import Capability, Part, Role

# The roles in which a device is judged, each with its declared capabilities, or None if they are unknown.
Scope = Mapping[Role, frozenset[Capability] | None]
EXIT_OK, EXIT_FAILED, EXIT_COULD_NOT_JUDGE = 0, 1, 3
_BOTH_ROLES_AT_ONCE = "MRC-7.5.5.8-1"
NOT_A_REQUESTOR = "the agent does not declare requestor, so the device cannot be made to send"


@catalogue.derived
def rule_section(requirement: str, name: str) -> RuleSection | None:
    """Returns what a report says of the rule behind a finding, or None if no rule made the finding."""
    for rule in all_rules():
        if (rule.requirement, rule.check.__name__) == (requirement, name):
            return {"name": f"{rule.check.__module__}.{name}", "description": description(rule)}
    return None


@dataclass
class ReportedFinding:
    requirement: str
    verdict: Verdict
    message: str
    frame: int | None
    case: str
    expected: str = ""
    count: int = 1
    symptom_of: str | None = None
    timeline: list[str] = field(default_factory=list)
    evidence: str | None = None  # the capture's path, relative to the report
    again: str = ""
    unwaived: Verdict | None = None  # if it is waived, the verdict without the waiver
    assumes: list[str] = field(default_factory=list)  # the bounds and declarations that it rests on
    position: int = 0  # the index in the case's trace of the event that showed it
    doubt: str | None = None  # why it is inconclusive, if it rests on an assumption of ours
    also: list[str] = field(default_factory=list)  # other messages from its repeats
    rule: RuleSection | None = None
    depends_on: str | None = None
    time_ns: int | None = None  # in lock step, the simulator's own time

    @classmethod
    def of(
        cls, finding: Finding, case: str, timeline: list[str], evidence: str | None, again: str
    ) -> "ReportedFinding":
        return cls(
            finding.requirement,
            finding.verdict,
            finding.message,
            finding.frame,
            case,
            finding.expected,
            finding.count,
            finding.symptom_of,
            timeline,
            evidence,
            again,
            assumes=list(finding.assumes),
            position=finding.position,
            doubt=finding.doubt,
            also=finding.also,
            rule=rule_section(finding.requirement, finding.rule),
            depends_on=finding.depends_on,
        )


class Cost(NamedTuple):
    simulated_ns: int = 0
    frames: int = 0


@dataclass
class CaseResult:
    id: str
    verdict: Verdict
    requirements: list[str]  # those that the case has to exercise
    exercised: list[str] = field(default_factory=list)
    reason: str | None = None
    attempts: int = 0
    finished: bool = False  # if not, --resume runs it again
    evidence: str | None = None
    findings: list[ReportedFinding] = field(default_factory=list)
    measurements: list[MeasurementEntry] = field(default_factory=list)
    bed: str | None = None
    waived: list[str] = field(default_factory=list)  # the requirements that are excused in it
    unwaived: Verdict | None = None
    replay: str | None = None  # the story file's path, relative to the report
    blocked_by: str | None = None  # the requirement whose failure kept it from being run
    # With --evidence all, the frame of the case's capture in which each requirement was met.
    met_at: dict[str, int] = field(default_factory=dict)
    simulated_ns: int = 0
    frames: int = 0

    @classmethod
    def pending(cls, case_id: str, requirements: list[str]) -> "CaseResult":
        """Returns the result of a selected case that has not run yet, which is inconclusive."""
        return cls(case_id, Verdict.INCONCLUSIVE, requirements, reason="the run ended before its cases")

    @classmethod
    def restored(cls, stored: CaseEntry, findings: list[FindingEntry]) -> "CaseResult":
        """Rebuilds a stored result as it was first judged, without the effects of waivers and masking."""

        def as_judged(entry: CaseEntry | FindingEntry) -> dict[str, Any]:
            return {**entry, "verdict": Verdict(entry.get("unwaived") or entry["verdict"]), "unwaived": None}

        own = [ReportedFinding(**as_judged(finding)) for finding in findings]
        own = [
            each if each.verdict is Verdict.WARN or each.doubt else replace(each, verdict=Verdict.FAIL)
            for each in own
        ]
        return replace(cls(**as_judged(stored)), findings=own, waived=[])


def requirement_entry(requirement: Requirement, verdict: Verdict, reason: str | None) -> RequirementEntry:
    entry: RequirementEntry = {
        "id": requirement.id,
        "level": requirement.level,
        "verdict": verdict,
        "role": requirement.role,
        "statement": requirement.statement,
        "reason": reason,
    }
    return entry | {"private": True} if requirement.is_private else entry


def masked_requirements(cases: Sequence[CaseResult]) -> dict[str, str]:
    """Returns the requirements whose failures are masked, each with the requirement that masks it.

    A requirement is masked if its every failure is a symptom of one that the device also fails elsewhere. For
    example, a device that drops every early packet drops those across the PSN wrap too, and that says nothing
    about its PSN arithmetic.
    """
    causes: dict[str, set[str | None]] = {}
    broken_in: dict[str, set[str]] = {}
    for case in cases:
        for finding in case.findings:
            if Verdict.FAIL in (finding.verdict, finding.unwaived):
                causes.setdefault(finding.requirement, set()).add(finding.symptom_of)
                broken_in.setdefault(finding.requirement, set()).add(case.id)
    return {
        requirement: min(filter(None, its_causes))
        for requirement, its_causes in causes.items()
        if all(cause and broken_in.get(cause, set()) - broken_in[requirement] for cause in its_causes)
    }


def all_findings(cases: Sequence[CaseResult]) -> list[ReportedFinding]:
    masked = masked_requirements(cases)
    return [
        replace(finding, verdict=Verdict.INCONCLUSIVE)
        if finding.requirement in masked and finding.verdict is Verdict.FAIL
        else finding
        for case in cases
        for finding in case.findings
    ]


def requirement_results(
    cases: Sequence[CaseResult], scope: Scope, lacks: Collection[Part] = ()
) -> list[RequirementEntry]:
    masked, findings = masked_requirements(cases), all_findings(cases)
    exercised_by: dict[str, list[str]] = {}
    for case in cases:
        for name in case.exercised:
            exercised_by.setdefault(name, []).append(case.id)
    with_frames = [case for case in cases if case.met_at]
    results = []
    for requirement in catalogue.requirements().values():
        exercised = exercised_by.get(requirement.id, [])
        own = [case for case in cases if requirement.id in case.requirements]
        found = {finding.verdict for finding in findings if finding.requirement == requirement.id}
        doubts = [
            f"{each.case}: {each.doubt}"
            for each in findings
            if each.requirement == requirement.id and each.doubt and not each.unwaived
        ]
        found |= {Verdict.WAIVED for case in own if requirement.id in case.waived}
        verdict, reason = standing(requirement, scope, lacks) or _judged(
            requirement, own, found, exercised, masked.get(requirement.id), doubts
        )
        result = requirement_entry(requirement, verdict, reason)
        result["cases"] = len(exercised)
        showing = (case for case in (*own, *with_frames) if requirement.id in case.met_at)
        if verdict is Verdict.PASS and (shown := next(showing, None)):
            result |= {"case": shown.id, "evidence": shown.evidence, "frame": shown.met_at[requirement.id]}
        results.append(result)
    return results


def applicable(scope: Scope, lacks: Collection[Part]) -> set[str]:
    return {name for name, each in catalogue.requirements().items() if not standing(each, scope, lacks)}


def standing(
    requirement: Requirement, scope: Scope, lacks: Collection[Part] = ()
) -> tuple[Verdict, str] | None:
    """Returns the verdict and reason that hold whatever the device does, such as not applicable, or None."""
    if requirement.binds not in scope:
        return Verdict.NOT_APPLICABLE, f"it binds {'a switch' if requirement.role == 'sw' else 'an endpoint'}"
    if part := missing_for(requirement, lacks):
        return Verdict.NOT_APPLICABLE, without(part)
    if requirement.untestable:
        return Verdict.UNTESTABLE, requirement.untestable
    capabilities = scope[requirement.binds]
    if requirement.binds_requestor and capabilities is not None and Capability.REQUESTOR not in capabilities:
        return Verdict.NOT_EXERCISED, NOT_A_REQUESTOR
    if capabilities is not None and (
        lacking := [name for name in requirement.needs if name not in capabilities]
    ):
        reason = f"the device does not declare {' or '.join(lacking)}"
        if requirement.warn_if_undeclared:
            return (
                Verdict.WARN,
                f"{reason}, though the specification sets no condition (reading {requirement.readings[0]})",
            )
        return Verdict.NOT_APPLICABLE, reason
    return None


def blocked_by(requirement: str) -> str:
    return f"the failure of {requirement} keeps even a plain write from finishing"


def hidden_by(requirement: str) -> str:
    return f"the device breaks {requirement} in other circumstances too, which hides this"


def _judged(
    requirement: Requirement,
    own: list[CaseResult],
    found: set[Verdict],
    exercised: list[str],
    masked_by: str | None,
    doubts: list[str],
) -> tuple[Verdict, str | None]:
    """Returns a requirement's verdict and reason. `own` are the cases that were written for it."""
    if Verdict.FAIL in found:
        return Verdict.FAIL, None
    if masked_by:
        return (
            Verdict.INCONCLUSIVE if Verdict.INCONCLUSIVE in found else Verdict.NOT_EXERCISED,
            hidden_by(masked_by),
        )
    if doubts:
        return Verdict.INCONCLUSIVE, doubts[0]
    blocked = [case.reason for case in own if case.blocked_by]
    if blocked and not (exercised or found) and all(case.finished for case in own):
        return Verdict.NOT_EXERCISED, blocked[0]
    for case in own:
        if not case.finished or (
            case.verdict is Verdict.INCONCLUSIVE and requirement.id not in case.exercised
        ):
            return Verdict.INCONCLUSIVE, f"{case.id}: {case.reason}" if case.attempts else case.reason
        if case.verdict is Verdict.FAIL and not exercised and Verdict.WAIVED not in found:
            return Verdict.INCONCLUSIVE, f"{case.id} failed before it got this far"
    if Verdict.WARN in found:
        return Verdict.WARN, None
    if Verdict.WAIVED in found:
        return Verdict.WAIVED, None
    skipped = [case for case in own if case.verdict is Verdict.NOT_EXERCISED]
    if exercised and skipped and requirement.binds is Role.SWITCH:
        return Verdict.PASS, f"in part; {skipped[0].id} was not exercised: {skipped[0].reason}"
    if exercised:
        roles = {case.partition("/")[0] for case in exercised}
        one_sided = requirement.role == "any" and len(roles) == 1 and requirement.id != _BOTH_ROLES_AT_ONCE
        return Verdict.PASS, f"judged as it bears on a {min(roles)}" if one_sided else None
    for case in own:
        if case.unwaived is Verdict.FAIL:
            return Verdict.NOT_EXERCISED, f"a waived failure of {', '.join(case.waived)} hides it"
    reasons = sorted(
        filter(None, (case.reason for case in own)), key=lambda reason: reason == NOT_A_REQUESTOR
    )
    return Verdict.NOT_EXERCISED, reasons[0] if reasons else "none of its cases ran"
