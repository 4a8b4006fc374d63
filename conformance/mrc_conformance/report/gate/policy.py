"""Decides a run's exit status from its results, the waivers, the baseline and --strict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.report import stored
from mrc_conformance.report.gate.baseline import Baseline, Problem
from mrc_conformance.report.gate.waiver_file import Waiver, load_waivers
from mrc_conformance.report.gate.waiving import WaiverStatus, Waiving
from mrc_conformance.report.model import GateSection, Report, ReportKind, WaiverEntry
from mrc_conformance.report.record import REPORT_NAME
from mrc_conformance.report.results import EXIT_COULD_NOT_JUDGE, EXIT_FAILED, EXIT_OK, CaseResult
from mrc_conformance.util.errors import UsageError

_COMPLAINTS = {
    WaiverStatus.EXPIRED: "expired on {expires}",
    WaiverStatus.UNMATCHED: "matches no case that exercises the requirement",
    WaiverStatus.UNNEEDED: "is no longer needed",
}


@dataclass(frozen=True)
class Gate:
    """The waivers, baseline and strictness that a run is held to."""

    waivers: Sequence[Waiver] | None = None
    baseline: Baseline | None = None
    strict: bool = False
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    @classmethod
    def of(
        cls, kind: ReportKind, files: Sequence[Path], path: Path | None, out: Path | None, *, strict: bool
    ) -> "Gate":
        """Builds a gate from the waiver `files` and the baseline at `path`. Raises UsageError."""
        if path and out and stored.path_of(path).resolve() == (out / REPORT_NAME).resolve():
            raise UsageError(f"this run would replace its own baseline, {path}; copy that out of {out} first")
        baseline = Baseline(path) if path else None
        if baseline and not baseline.kind.is_of_cases and baseline.kind is not kind:
            raise UsageError(
                f"{path} is a report of `mrc {baseline.kind}`, which is no baseline for `mrc {kind}`"
            )
        waivers = [waiver for file in dict.fromkeys(files) for waiver in load_waivers(file)]
        return cls(waivers if files else None, baseline, strict)

    def waiving(self, kind: ReportKind) -> Waiving:
        return Waiving(self.waivers or (), self.today, of_the_suite=kind is ReportKind.RUN)

    def waived(self, case: CaseResult) -> CaseResult:
        """Applies the waivers to one case alone, before the rest of the run is known."""
        return self.waiving(ReportKind.RUN).cases([case], case.requirements)[0]

    def is_failed_by(self, case: CaseResult) -> bool:
        """Whether the case has a finding that fails the gate despite the waivers and the baseline."""
        grave = (Verdict.FAIL, Verdict.WARN) if self.strict else (Verdict.FAIL,)
        return any(
            each.verdict in grave
            and not (self.baseline and self.baseline.knows(each.requirement, each.verdict))
            for each in self.waived(case).findings
        )

    def names_the_message_of(self, finding: Finding) -> bool:
        """Whether waivers with a `matching` pattern fit every message of the finding.

        If so, a different finding under the same requirement would not be waived.
        """
        own = [w for w in self.waivers or () if w.matching and w.requirement == finding.requirement]
        messages = (f"{finding.message}; expected {finding.expected}", *finding.also)
        return all(any(waiver.matches(message) for waiver in own) for message in messages)

    def decide(
        self, report: Report, waiving: Waiving, left_out: Mapping[str, Sequence[str]]
    ) -> tuple[int, GateSection | None]:
        """Returns the exit status and the `gate` section of a report to which `waiving` has been applied."""
        cases = report.get("cases", ())
        judged_in_full = left_out if cases and not report["incidents"] else None
        standings = {each: waiving.standing(each, cases, judged_in_full) for each in self.waivers or ()}
        problems = [*_stale(standings), *self._worse(report, left_out)]
        status = self._status(report, problems)
        if self.waivers is None and self.baseline is None and not self.strict:
            return status, None
        account: GateSection = {
            "problems": [
                {
                    "kind": each.kind,
                    "requirement": each.requirement,
                    "message": each.message,
                    "verdict": each.verdict,
                }
                for each in problems
            ],
            "strict": self.strict,
            "waivers": [_waiver_entry(waiver, standing, waiving) for waiver, standing in standings.items()],
            "baseline": None,
        }
        if self.baseline:
            account["baseline"] = {
                "path": str(self.baseline.path),
                "known": self.baseline.known(report),
                "improved": self.baseline.improved(report),
            }
        return status, account

    def _status(self, report: Report, problems: list[Problem]) -> int:
        verdicts, cases = {problem.verdict for problem in problems}, report.get("cases", ())
        if self.baseline is None:
            verdicts |= {each["verdict"] for each in (*report["requirements"], *cases)}
        elif self.baseline.newly_inconclusive(report):
            verdicts.add(Verdict.INCONCLUSIVE)
        if Verdict.FAIL in verdicts:
            return EXIT_FAILED
        is_idle = "cases" in report and not any(case["exercised"] for case in cases)
        return (
            EXIT_COULD_NOT_JUDGE
            if report["incidents"] or is_idle or Verdict.INCONCLUSIVE in verdicts
            else EXIT_OK
        )

    def _worse(self, report: Report, left_out: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
        if self.baseline:
            yield from self.baseline.regressions(report, strict=self.strict)
            # Coverage is not compared for generated stories, which are random, or for an aborted run.
            kind = stored.kind_of(report)
            # Nor is it for one shard, since only the merged report shows it.
            is_whole = not report["incidents"] and "shard" not in (report.get("selection") or ())
            if kind is self.baseline.kind and kind is not ReportKind.EXPLORE and is_whole:
                yield from self.baseline.lost_coverage(report, left_out)
        elif self.strict:
            for result in report["requirements"]:
                if result["verdict"] == Verdict.WARN:
                    yield Problem("warning", result["id"], "a warning, under --strict")


def _waiver_entry(waiver: Waiver, standing: WaiverStatus, waiving: Waiving) -> WaiverEntry:
    return {
        "requirement": waiver.requirement,
        "cases": waiver.cases,
        "reason": waiver.reason,
        "expires": waiver.expires.isoformat() if waiver.expires else None,
        "place": waiver.place,
        "matching": waiver.matching,
        "standing": standing,
        "uses": waiving.uses[waiver],
        "excused": list(waiving.excused.get(waiver, ())),
    }


def _stale(standings: dict[Waiver, WaiverStatus]) -> Iterator[Problem]:
    for waiver, standing in standings.items():
        if complaint := _COMPLAINTS.get(standing):
            cases = f" for {waiver.cases}" if waiver.cases else ""
            matching = f" matching {waiver.matching!r}" if waiver.matching else ""
            complaint = complaint.format(expires=waiver.expires)
            message = f"the waiver{cases}{matching} at {waiver.place} {complaint}"
            yield Problem(f"{standing}-waiver", waiver.requirement, message)
