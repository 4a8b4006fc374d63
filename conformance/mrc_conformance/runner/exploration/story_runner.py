"""Plays stories on a test bed. A story with a new finding is played again, shrunk, and put in the record."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from mrc_conformance.judge.blocks import without
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report.results import NOT_A_REQUESTOR, CaseResult
from mrc_conformance.runner.attempts import Attempt, OpenAttempt, Script
from mrc_conformance.runner.evidence import SavedStory
from mrc_conformance.runner.exploration.playing import play
from mrc_conformance.runner.exploration.reproducer import Kind, Play, Reproducer
from mrc_conformance.runner.exploration.steering import Outline, Steering
from mrc_conformance.runner.exploration.story import Side, Story
from mrc_conformance.runner.exploration.story_file import to_text
from mrc_conformance.runner.station import Station
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup
from mrc_conformance.tester.declaration import Declaration
from mrc_conformance.tester.variation import Variation
from mrc_spec.device import Capability, Part

SHRINK_S = 30


def _gravest(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda each: (each.verdict is not Verdict.FAIL, bool(each.symptom_of)))


class StoryRunner:
    def __init__(
        self,
        station: Station,
        shrink_s: float = SHRINK_S,
        is_named: Callable[[Finding], bool] = lambda _: False,
    ) -> None:
        """`is_named` says whether a waiver names a finding's message."""
        self._is_named = is_named
        self._station = station
        self._shrink_s = shrink_s
        self._known: set[object] = set()  # the kinds of finding, and reasons, already recorded
        self.played: Counter[Side] = Counter()
        self._steering = Steering()
        self._clean: dict[Side, Attempt] = {}

    def _kind_of(self, finding: Finding) -> Kind:
        return finding.requirement, finding.verdict, self._is_named(finding)

    @property
    def _declared(self) -> Declaration:
        assert isinstance(self._station.bench, Bench)
        return self._station.bench.declared

    def can_play(self, side: Side) -> bool:
        if side is Side.RESPONDER:
            return Part.RESPONDER not in self._declared.lacks
        return Capability.REQUESTOR in self._declared.capabilities

    def _outline(self, side: Side, number: int, steering: Steering) -> Outline:
        """Stories take the device's envelopes and PMTUs in turn."""
        declared, routed = self._declared, side is Side.REQUESTOR and self._station.profile.routed
        envelopes = [
            each for each in declared.envelopes if not (routed and each.is_srv6)
        ] or declared.envelopes
        turn, random = self._station.seed + number, Random(f"{self._station.seed}/{side}/{number}")
        pmtu = declared.pmtus[(turn + turn // len(envelopes)) % len(declared.pmtus)]
        opening = Story(side, (), envelopes[turn % len(envelopes)], pmtu, seed=random.getrandbits(32))
        return steering.outline(opening, random)

    def _write(self, outline: Outline, shows: Callable[[Play], bool], *, afresh: bool = True) -> None:
        from mrc_conformance.runner.exploration.writing import write  # Hypothesis is slow to import.

        def begin(story: Story) -> OpenAttempt:
            return self._station.begin(story.role is Side.REQUESTOR, *self._conditions(story, afresh))

        def prove(story: Story, first: Attempt) -> bool:
            return shows(Play(story, self._play(story, afresh=afresh, first=first)))

        plainest = Story(outline.opening.role, (), self._declared.envelopes[0], self._declared.pmtus[0])
        write(outline, plainest, begin, prove)

    def _first_play(self, outline: Outline) -> Play:
        plays: list[Play] = []

        def keep(played: Play) -> bool:
            plays.append(played)
            return False

        self._write(outline, keep, afresh=False)
        return plays[0]

    def fitted(self, story: Story) -> Story:
        """Returns the story with an envelope that this device supports, and its nearest PMTU."""
        envelopes, pmtus = self._declared.envelopes, self._declared.pmtus
        envelope = story.envelope if story.envelope in envelopes else envelopes[0]
        return replace(story, envelope=envelope, pmtu=min(pmtus, key=lambda each: abs(each - story.pmtu)))

    def _conditions(self, story: Story, afresh: bool) -> tuple[Setup, str, Readings | None, Variation]:
        readings = Readings(self._station.profile.readings) if afresh else None
        variation = Variation.drawn(Random(story.seed))
        return Setup(story.envelope, story.pmtu, wrap=False), str(story.seed), readings, variation

    def _play(self, story: Story, *, afresh: bool = False, first: Attempt | None = None) -> Attempt:
        """Plays a story. `afresh` ignores the readings that earlier stories showed, as `mrc replay` does."""
        station = self._station
        script = Script(partial(play, story), story.role is Side.REQUESTOR)
        setup, seed, readings, variation = self._conditions(story, afresh)
        attempt = station.play(script, setup, set(), seed, readings, variation, first)
        if not afresh:
            station.keep_readings(attempt)
        if attempt.skipped:
            attempt.exercised = set()  # What only the closing audit exercised does not count.
        return attempt

    def _unplayable(self, case_id: str, side: Side) -> CaseResult:
        reason = without(Part(side)) if Part(side) in self._declared.lacks else NOT_A_REQUESTOR
        result = CaseResult(case_id, Verdict.NOT_EXERCISED, [], reason=reason, finished=True)
        self._station.tell(case=result)
        return result

    def replay(self, case_id: str, story: Story) -> CaseResult:
        if not self.can_play(story.role):
            return self._unplayable(case_id, story.role)
        return self._station.account(case_id, [], self._play(story))

    def as_a_case(self, case_id: str, side: Side, number: int) -> CaseResult:
        """Plays the seed's story with this number, counted from 1, as a case of `mrc run`.

        The result is always that of the whole story, even if a shrunk one is saved beside it.
        """
        if not self.can_play(side):
            return self._unplayable(case_id, side)
        # No other story steers it, so that it is the same in any worker and any choice of cases.
        station, outline = self._station, self._outline(side, number, Steering())
        story, attempt = self._first_play(outline)
        if not (station.options.out and (new := self._new_in(attempt))) or attempt.lost:
            return station.account(case_id, [], attempt)
        reproducer = Reproducer(
            partial(self._play, afresh=True), self._kind_of, _gravest(new), Play(story, attempt)
        )
        self._known |= set(map(self._kind_of, attempt.findings))
        try:
            reproducer.run(time.monotonic() + self._shrink_s, partial(self._write, outline))
        finally:
            attempt.lost = reproducer.fatal.attempt.lost if reproducer.fatal else None
            result = station.account(
                case_id, [], attempt, SavedStory(reproducer.text, reproducer.finding.requirement)
            )
        return result

    def explore(self, side: Side) -> list[CaseResult]:
        """Plays a new story, and returns a case for each new finding, or new reason for no verdict."""
        outline = self._outline(side, self.played[side] + 1, self._steering)
        story, attempt = self._first_play(outline)
        self.played[side] += 1
        self._steering.note(outline, attempt.bins)
        stem, results = f"{side}/exploration[{self._station.seed}-{self.played[side]}", list[CaseResult]()
        if attempt.verdict is Verdict.PASS:
            clean = self._clean.setdefault(side, Attempt(attempt.readings, number=0))
            if self._station.options.every_capture and not attempt.exercised <= clean.exercised:
                self._station.account(f"{stem}]", [], attempt)  # Keep the capture of a newly met requirement.
            clean.exercised |= attempt.exercised
            clean.bins |= attempt.bins
            clean.number += 1

        def record(played: Play, text: str = "") -> None:
            self._known |= set(map(self._kind_of, played.attempt.findings))
            case_id = f"{stem}-{len(results) + 1}]" if results else f"{stem}]"
            saved = SavedStory(text or to_text(played.story, played.attempt.reason or ""))
            results.append(self._station.account(case_id, [], played.attempt, saved))

        unjudged = attempt.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_EXERCISED)
        if attempt.lost or (unjudged and attempt.reason not in self._known):
            self._known.add(attempt.reason)
            record(Play(story, attempt))
        self._reproduce_findings(outline, [Play(story, attempt)], record)
        return results

    def conclude(self) -> None:
        """Records one case for each role, which stands for all of its stories that passed."""
        for side, attempt in self._clean.items():
            self._station.account(f"{side}/exploration", [], attempt)

    def _new_in(self, attempt: Attempt) -> list[Finding]:
        return [each for each in attempt.findings if self._kind_of(each) not in self._known]

    def _reproduce_findings(self, outline: Outline, leads: list[Play], record: Callable[..., None]) -> None:
        """Reproduces, shrinks and records each new finding in `leads`, and any that shrinking turns up."""
        deadline = time.monotonic() + self._shrink_s
        try:
            while leads and self._station.bench:
                if not (new := self._new_in(leads[0].attempt)):
                    del leads[0]
                    continue
                reproducer = Reproducer(
                    partial(self._play, afresh=True), self._kind_of, _gravest(new), leads[0]
                )
                try:
                    reproducer.run(deadline, partial(self._write, outline))
                finally:
                    leads[1:1] = reproducer.plays_by_kind.values()
                    record(reproducer.best, reproducer.text)
                if reproducer.fatal:
                    record(reproducer.fatal)
        finally:
            for lead in leads:  # after an interruption, or the loss of the device
                if self._new_in(lead.attempt):
                    record(lead)
