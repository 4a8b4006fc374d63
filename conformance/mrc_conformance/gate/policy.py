"""Whether a run lets a change through."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from mrc_conformance.errors import UsageError
from mrc_conformance.gate.baseline import Baseline, Problem
from mrc_conformance.gate.waiver_file import Waiver, load_waivers
from mrc_conformance.gate.waiving import Standing, Waiving
from mrc_conformance.judge import Verdict
from mrc_conformance.options import Options
from mrc_conformance.report import results
from mrc_conformance.report.record import REPORT_NAME, Record
from mrc_conformance.report.results import CaseResult, RequirementResult

_COMPLAINTS = {
    Standing.EXPIRED: "expired on {expires}",
    Standing.UNMATCHED: "matches no case that exercises the requirement",
    Standing.UNNEEDED: "is no longer needed",
}


class Decision(NamedTuple):
    """A run's results as the gate leaves them."""

    cases: list[CaseResult]
    requirements: list[RequirementResult]
    exit_status: int
    account: dict[str, Any] | None  # the report's `gate`


@dataclass(frozen=True)
class Gate:
    waivers: Sequence[Waiver] | None = None
    baseline: Baseline | None = None
    strict: bool = False
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    @classmethod
    def of(cls, options: Options) -> "Gate":
        """Raises UsageError."""
        path, out = options.baseline, options.out
        if path and out and path.resolve() == (out / REPORT_NAME).resolve():
            raise UsageError(f"this run would replace its own baseline, {path}; copy that out of {out} first")
        waivers = [waiver for file in dict.fromkeys(options.waivers) for waiver in load_waivers(file)]
        return cls(waivers if options.waivers else None, Baseline(path) if path else None, options.strict)

    def waived(self, case: CaseResult) -> CaseResult:
        """As far as one case shows, for progress."""
        return Waiving(self.waivers or (), self.today).cases([case], case.requirements)[0]

    def decide(self, record: Record) -> Decision:
        waiving, scope = Waiving(self.waivers or (), self.today), record.scope
        cases = waiving.cases(list(record.cases.values()), results.applicable(scope))
        requirements = list(map(waiving.undeclared, results.requirement_results(cases, scope)))
        left_out = record.left_out if cases and not record.incidents else None
        standings = {each: waiving.standing(each, cases, left_out) for each in self.waivers or ()}
        problems = [*_stale(standings), *self._worse(record, cases, requirements)]

        verdicts = {problem.verdict for problem in problems}
        if self.baseline is None:
            verdicts |= {each.verdict for each in requirements} | {each.verdict for each in cases}
        elif self.baseline.newly_inconclusive(cases):
            verdicts.add(Verdict.INCONCLUSIVE)
        status = results.exit_status(verdicts, cases, troubled=bool(record.incidents))
        if self.waivers is None and self.baseline is None and not self.strict:
            return Decision(cases, requirements, status, None)
        account = {
            "problems": list(map(asdict, problems)),
            "strict": self.strict,
            "waivers": [
                vars(waiver)
                | {
                    "expires": waiver.expires and waiver.expires.isoformat(),
                    "standing": standing,
                    "uses": waiving.uses[waiver],
                }
                for waiver, standing in standings.items()
            ],
            "baseline": self.baseline
            and {
                "path": str(self.baseline.path),
                "known": self.baseline.known(requirements),
                "improved": self.baseline.improved(requirements),
            },
        }
        return Decision(cases, requirements, status, account)

    def _worse(
        self, record: Record, cases: list[CaseResult], requirements: list[RequirementResult]
    ) -> Iterator[Problem]:
        if self.baseline:
            yield from self.baseline.regressions(requirements, cases, record.seed, strict=self.strict)
            if not record.incidents:  # a run that was cut short could not judge, and has lost nothing
                yield from self.baseline.lost_coverage(record, cases, requirements)
        elif self.strict:
            for result in requirements:
                if result.verdict is Verdict.WARN:
                    yield Problem("warning", result.id, "a warning, under --strict")


def _stale(standings: dict[Waiver, Standing]) -> Iterator[Problem]:
    for waiver, standing in standings.items():
        if complaint := _COMPLAINTS.get(standing):
            cases = f" for {waiver.cases}" if waiver.cases else ""
            message = f"the waiver{cases} at {waiver.place} {complaint.format(expires=waiver.expires)}"
            yield Problem(f"{standing}-waiver", waiver.requirement, message)
