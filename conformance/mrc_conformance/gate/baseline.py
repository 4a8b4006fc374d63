"""An earlier report, and what has got worse since."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrc_conformance.errors import UsageError
from mrc_conformance.judge import Verdict
from mrc_conformance.report.record import Document, Record
from mrc_conformance.report.results import CaseResult, RequirementResult

_READABLE_FORMAT = 1
_JUDGED = (Verdict.PASS, Verdict.WARN, Verdict.FAIL, Verdict.WAIVED)
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    """Something that keeps the gate shut."""

    kind: str
    requirement: str | None
    message: str
    verdict: Verdict = Verdict.FAIL  # or inconclusive


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _name(case_id: str) -> str:
    return case_id.partition("[")[0]


def _breadth(device: Document | None, selection: Document) -> set[str]:
    if not device:
        return set()
    planes = range(1, device["planes_tested"] + 1)
    return {
        *map(str, device["envelopes"]),
        *(f"PMTU {n}" for n in device["pmtus"]),
        *(f"plane {n}" for n in planes),
        *(f"the switch's port {n}" for n in device.get("switch", {}).get("ports", ())),
        *["the full matrix"] * bool(selection["full_matrix"]),
    }


class Baseline:
    def __init__(self, path: Path) -> None:
        """Raises UsageError. It reads only what every release's report has."""
        self.path = path
        try:
            report = json.loads(path.read_bytes())
            if report["format"] != _READABLE_FORMAT:
                raise UsageError(f"{path} has report format {report['format']!r}; upgrade the suite")
            self._seed = report["seed"]
            self._breadth = _breadth(report["device"], report["selection"])
            self._requirements = {each["id"]: Verdict(each["verdict"]) for each in report["requirements"]}
            self._cases = {
                str(case["id"]): Verdict(case["verdict"]) for case in report["cases"] if case["attempts"]
            }
            self._findings = {
                (each["requirement"], each["case"], Verdict(each.get("unwaived", each["verdict"])))
                for each in report["findings"]
            }
        except OSError as error:
            raise UsageError(f"cannot read the baseline {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(f"{path} is not a report of `mrc run`, or is damaged: {error!r}") from None

    def _knows(self, requirement: str, verdict: Verdict, case_id: str | None = None) -> bool:
        """Whether it had a finding that is at least as grave. A failure that another hid is one."""
        as_grave = {Verdict.FAIL, Verdict.INCONCLUSIVE, verdict}
        return any(
            name == requirement and found in as_grave and case_id in (None, case)
            for name, case, found in self._findings
        ) or (case_id is None and self._requirements.get(requirement) is verdict)

    def known(self, requirements: Sequence[RequirementResult]) -> list[str]:
        """Those that fail, and failed then too."""
        return [r.id for r in requirements if r.verdict is Verdict.FAIL and self._knows(r.id, Verdict.FAIL)]

    def improved(self, requirements: Sequence[RequirementResult]) -> list[str]:
        before = self._requirements
        return [r.id for r in requirements if r.verdict is Verdict.PASS and before.get(r.id) is not r.verdict]

    def regressions(
        self,
        requirements: Sequence[RequirementResult],
        cases: Sequence[CaseResult],
        seed: int,
        *,
        strict: bool,
    ) -> Iterator[Problem]:
        for result in requirements:
            if result.verdict is not Verdict.FAIL and not (strict and result.verdict is Verdict.WARN):
                continue
            before = self._requirements.get(result.id, "absent")
            if not self._knows(result.id, result.verdict):
                yield Problem("regression", result.id, f"it was {before}, and is now {result.verdict}")
            elif seed == self._seed and (spread := self._spread(result, cases)):
                yield Problem("regression", result.id, f"it is now also broken in {_some(spread)}")

    def _spread(self, result: RequirementResult, cases: Sequence[CaseResult]) -> list[str]:
        return [
            case.id
            for case in cases
            if self._cases.get(case.id) in _JUDGED
            and case.requirements  # a generated story names none, and may differ from the baseline's
            and any((each.requirement, each.verdict) == (result.id, result.verdict) for each in case.findings)
            and not self._knows(result.id, result.verdict, case.id)
        ]

    def lost_coverage(
        self, record: Record, cases: Sequence[CaseResult], requirements: Sequence[RequirementResult]
    ) -> Iterator[Problem]:
        """What is inconclusive may only be the test bed's trouble, and is not held against the device."""
        for result in requirements:
            before = self._requirements.get(result.id)
            if before in _JUDGED and result.verdict not in (*_JUDGED, Verdict.UNTESTABLE):
                verdict = Verdict.INCONCLUSIVE if result.verdict is Verdict.INCONCLUSIVE else Verdict.FAIL
                message = f"it was {before}, and is now {result.verdict}: {result.reason}"
                yield Problem("lost-coverage", result.id, message, verdict)
        if dropped := sorted(name for name in record.left_out if self._cases.get(name) in _JUDGED):
            yield Problem("lost-coverage", None, f"the selection leaves out {_some(dropped)}")
        if idle := self._no_longer_judged(cases):
            yield Problem("lost-coverage", None, f"no longer exercised: {_some(idle)}")
        if narrower := sorted(self._breadth - _breadth(record.device, record.selection)):
            yield Problem("lost-coverage", None, f"no longer tested: {', '.join(narrower)}")

    def _no_longer_judged(self, cases: Sequence[CaseResult]) -> list[str]:
        """By name: which set-ups a case runs in may change with the release."""
        idle = {_name(case.id) for case in cases} - {
            _name(case.id) for case in cases if case.verdict in (*_JUDGED, Verdict.INCONCLUSIVE)
        }
        return sorted(
            idle & {_name(case_id) for case_id, verdict in self._cases.items() if verdict in _JUDGED}
        )

    def newly_inconclusive(self, cases: Sequence[CaseResult]) -> bool:
        return any(
            case.verdict is Verdict.INCONCLUSIVE
            and not (case.attempts and self._cases.get(case.id) is Verdict.INCONCLUSIVE)
            for case in cases
        )
