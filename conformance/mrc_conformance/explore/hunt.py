"""Plays stories on a test bed. What one shows is played again, shrunk, and put in the record."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from mrc_conformance.attempts import Attempt, Script
from mrc_conformance.explore.chase import Chase
from mrc_conformance.explore.playing import play
from mrc_conformance.explore.story import Side, Story
from mrc_conformance.explore.story_file import to_text
from mrc_conformance.judge import Finding, Verdict
from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult
from mrc_conformance.station import Station
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup
from mrc_conformance.tester.declaration import Declaration
from mrc_spec.device import Capability

SHRINK_S = 30


def _gravest(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda each: (each.verdict is not Verdict.FAIL, bool(each.symptom_of)))


class Hunt:
    def __init__(self, station: Station, shrink_s: float = SHRINK_S) -> None:
        self._station = station
        self._shrink_s = shrink_s
        self._known: set[object] = set()  # findings and troubles that have a case already
        self.played: Counter[Side] = Counter()
        self._clean: dict[Side, Attempt] = {}

    @property
    def _declared(self) -> Declaration:
        assert isinstance(self._station.bench, Bench)
        return self._station.bench.declared

    def can_play(self, side: Side) -> bool:
        return side is Side.RESPONDER or Capability.REQUESTOR in self._declared.capabilities

    def stories(self, side: Side) -> Iterator[Story]:
        from mrc_conformance.explore.writing import stories  # Hypothesis is slow to import

        declared, routed = self._declared, side is Side.REQUESTOR and self._station.profile.routed
        envelopes = [each for each in declared.envelopes if not (routed and each.is_srv6)]
        return stories(side, self._station.seed, envelopes or declared.envelopes, declared.pmtus)

    def fitted(self, story: Story) -> Story:
        """With the nearest envelope and PMTU that this device has."""
        envelopes, pmtus = self._declared.envelopes, self._declared.pmtus
        envelope = story.envelope if story.envelope in envelopes else envelopes[0]
        return replace(story, envelope=envelope, pmtu=min(pmtus, key=lambda each: abs(each - story.pmtu)))

    def _play(self, story: Story) -> Attempt:
        script = Script(partial(play, story), story.role is Side.REQUESTOR)
        return self._station.play(
            script, Setup(story.envelope, story.pmtu, wrap=False), set(), str(story.seed)
        )

    def _unplayable(self, case_id: str) -> CaseResult:
        result = CaseResult(case_id, Verdict.NOT_EXERCISED, [], reason=NOT_A_REQUESTOR, finished=True)
        self._station.tell(case=result)
        return result

    def replay(self, case_id: str, story: Story) -> CaseResult:
        if not self.can_play(story.role):
            return self._unplayable(case_id)
        attempt = self._play(story)
        self._station.keep_readings(attempt)
        return self._station.account(case_id, [], attempt)

    def as_a_case(self, case_id: str, side: Side, number: int) -> CaseResult:
        """For `mrc run`: the seed's story with that number, from 1."""
        if not self.can_play(side):
            return self._unplayable(case_id)
        story = next(islice(self.stories(side), number - 1, None))
        attempt = self._play(story)
        self._station.keep_readings(attempt)
        return self._pursue(case_id, story, attempt) or self._station.account(case_id, [], attempt)

    def explore(self, story: Story) -> CaseResult | None:
        """A story gets a case of its own only if it shows something new."""
        side, attempt = story.role, self._play(story)
        self.played[side] += 1
        self._station.keep_readings(attempt)
        if attempt.verdict is Verdict.PASS:
            self._clean.setdefault(side, Attempt(attempt.readings, number=0)).exercised |= attempt.exercised
            self._clean[side].number += 1
        return self._pursue(f"{side}/exploration[{self._station.seed}-{self.played[side]}]", story, attempt)

    def conclude(self) -> None:
        """One case for each role stands for all its stories that showed nothing."""
        for side, attempt in self._clean.items():
            self._station.account(f"{side}/exploration", [], attempt)

    def _pursue(self, case_id: str, story: Story, attempt: Attempt) -> CaseResult | None:
        station = self._station
        new = [each for each in attempt.findings if (each.requirement, each.verdict) not in self._known]
        self._known |= {(each.requirement, each.verdict) for each in new}
        if not new or attempt.lost:
            if not attempt.lost and (attempt.reason is None or attempt.reason in self._known):
                return None
            self._known.add(attempt.reason)
            return station.account(case_id, [], attempt, to_text(story, attempt.reason or ""))
        chase = Chase(self._play, _gravest(new), story, attempt)
        declared = self._declared
        chase.run(self._shrink_s, replace(story, envelope=declared.envelopes[0], pmtu=declared.pmtus[0]))
        # Whatever else the long story showed, a later one will show again.
        self._known -= {(each.requirement, each.verdict) for each in new}
        self._known |= {(each.requirement, each.verdict) for each in chase.attempt.findings}
        finding = chase.finding_in(chase.attempt)
        assert finding
        remark = f"{finding.requirement} ({finding.verdict}): {finding.message}"
        result = station.account(case_id, [], chase.attempt, to_text(chase.story, remark))
        if chase.fatal:
            story, attempt = chase.fatal
            station.account(f"{case_id[:-1]}-lost]", [], attempt, to_text(story, attempt.reason or ""))
        return result
