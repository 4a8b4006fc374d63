"""Lists what got worse and what got better between two reports, ignoring waivers."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import specification, stored
from mrc_conformance.report.gate.baseline import JUDGED, Baseline
from mrc_conformance.report.model import Report, RequirementEntry
from mrc_conformance.util.errors import UsageError

# None stands for not judged. Once findings are unwaived, WAIVED remains only where there was no finding.
_FROM_BEST = (Verdict.PASS, None, Verdict.WAIVED, Verdict.WARN, Verdict.FAIL)


def _unwaived(report: Report) -> Report:
    findings = [each | {"verdict": each.get("unwaived", each["verdict"])} for each in report["findings"]]
    found = {(each["requirement"], each["verdict"]) for each in findings}

    def verdict(result: RequirementEntry) -> Verdict:
        if result["verdict"] != Verdict.WAIVED:
            return Verdict(result["verdict"])
        return next((v for v in (Verdict.FAIL, Verdict.WARN) if (result["id"], v) in found), Verdict.WAIVED)

    requirements = [each | {"verdict": verdict(each)} for each in report["requirements"]]
    return report | {"findings": findings, "requirements": requirements}


class ChangeEntry(TypedDict):
    requirement: str | None
    message: str


class Difference(TypedDict):
    worse: list[ChangeEntry]
    better: list[ChangeEntry]
    notes: list[str]


def _change(requirement: str | None, message: str) -> ChangeEntry:
    return {"requirement": requirement, "message": message}


def _by_verdict(before: dict[str, Verdict], report: Report) -> Iterator[tuple[bool, ChangeEntry]]:
    """Yields each change of a requirement's verdict, with whether it is for the worse."""
    now = {str(each["id"]): each["verdict"] for each in report["requirements"]}
    for name in before | now:
        old, new = before.get(name), now.get(name)
        if old == new or not (old in JUDGED or new in JUDGED):
            continue
        is_worse = new not in JUDGED or _FROM_BEST.index(new) > _FROM_BEST.index(
            old if old in JUDGED else None
        )
        yield is_worse, _change(name, f"it was {old or 'absent'}, and is now {new or 'absent'}")


def difference(old_path: Path, new_path: Path) -> Difference:
    """Compares two reports. Raises UsageError."""
    baseline = Baseline(old_path)
    with stored.opened(old_path) as old:
        before = {str(each["id"]): each["verdict"] for each in _unwaived(old)["requirements"]}
        notes = list(_notes("OLD", old))
    with stored.opened(new_path) as report:
        kinds, new = {baseline.kind, stored.kind_of(report)}, _unwaived(report)
        if len(kinds) > 1 and not all(kind.is_of_cases for kind in kinds):
            raise UsageError(f"these are reports of different commands, {' and '.join(sorted(kinds))}")
        changes = list(_by_verdict(before, new))
        selection = new.get("selection")
        is_narrowed = selection and (selection["keyword"] or selection["requirements"])
        left_out = baseline.cases.keys() - {case["id"] for case in new["cases"]} if is_narrowed else ()
        told = {each["requirement"] for _, each in changes}
        problems = [*baseline.regressions(new, strict=True), *baseline.lost_coverage(new, left_out)]
        worse = [
            *(each for is_worse, each in changes if is_worse),
            *(_change(each.requirement, each.message) for each in problems if each.requirement not in told),
            *(_change(None, each) for each in baseline.more_troubles(new)),
        ]
        better = [each for is_worse, each in changes if not is_worse]
        return {"worse": worse, "better": better, "notes": [*notes, *_notes("NEW", new)]}


def _notes(which: str, report: Report) -> Iterator[str]:
    if notice := specification.notice(report["specification"]):
        yield f"{which}: {notice}"
    if not report["complete"]:
        yield f"{which} is of a run that is incomplete"
