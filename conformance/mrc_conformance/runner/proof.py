"""Turns a finding that rests on the tester's own assumptions into a proof, or clears the device of it.

A case first runs at the usual pace, which is quick. If a finding depends on that pace, the case runs again
with each wait as long as the specification allows. What shows again is proven. What does not may have come
from a device that is slow and lawful: the tester then looks for the wait that was too short, and keeps a
longer one for the rest of the run. If nothing explains the finding, it stays inconclusive.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mrc_conformance.judge import assumptions, trace
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.runner.attempts import Attempt
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.pace import FIELDS, WAITS, Pace
from mrc_conformance.tester.switching.bench import SwitchBench
from mrc_spec.constants import MAX_TIMEOUT, TIMEOUT_UNIT_NS
from mrc_spec.packets import Write

_DOUBLINGS = (3, 6, 9, 12, 15)
_PAUSES_FOR_CONTROL_CALLS = 1
_EVENTS_IN_A_SHORT_CASE = 1000  # A longer one is not repeated only to find a pace for later cases.
# With longer pauses, the ACK timer would run out in the cases that make hundreds of them.
_LONGEST_USUAL_PAUSE_NS = (TIMEOUT_UNIT_NS << MAX_TIMEOUT) // 128


def _removable(attempt: Attempt) -> list[Finding]:
    """Returns the doubtful findings that longer waits can settle. The others need a declaration."""
    return [each for each in attempt.findings if each.doubts and FIELDS.keys() >= set(each.doubts)]


def _doubts(findings: list[Finding]) -> set[Assumption]:
    return {doubt for each in findings for doubt in each.doubts}


def _pauses(attempt: Attempt, findings: list[Finding]) -> int:
    """Counts the pauses up to the last of these findings, or in the whole attempt if there are none."""
    end = max((each.position + 1 for each in findings), default=len(attempt.events))
    pauses = sum(isinstance(event, trace.Quiesced | trace.Settled) for event in attempt.events[:end])
    return pauses + _PAUSES_FOR_CONTROL_CALLS


def _had_traffic(attempt: Attempt) -> bool:
    return any(
        isinstance(event, trace.WritePosted) or (isinstance(event, trace.Frame) and not event.sentinel)
        for event in attempt.events
    )


def _sent_new_data_late(attempt: Attempt, silence: int) -> bool:
    """Returns whether the device sent new data more than `silence` ns after the last stimulus."""
    latest = 0
    for event in attempt.events:
        if isinstance(event, trace.WritePosted):
            latest = event.time
        elif isinstance(event, trace.Frame) and isinstance(event.content, Write) and event.from_device:
            if not event.content.bth.rtx and event.time - latest > silence:
                return True
        elif isinstance(event, trace.Frame) and not (event.from_device or event.sentinel):
            latest = event.time
    return False


@dataclass
class Proof:
    """Plays one case as often as it takes to prove or clear its findings."""

    bench: Bench | SwitchBench
    judges_requestor: bool
    play: Callable[[Pace], Attempt]
    attempts: int = 0

    def run(self, first: Attempt | None = None) -> Attempt:
        """Returns the attempt whose verdict is the case's. `first` is one that has been made already."""
        if first:
            self.attempts += first.number
        attempt = self._decide(first if first and not first.is_worth_repeating else self._play(self._usual))
        attempt.number = self.attempts
        self.bench.history.proven |= {each.kind for each in attempt.findings if not each.doubts}
        return attempt

    @property
    def _usual(self) -> Pace:
        return self.bench.history.paces[self.judges_requestor]

    def _play(self, pace: Pace) -> Attempt:
        attempt = self.play(pace)
        self.attempts += attempt.number
        return attempt

    def _decide(self, first: Attempt) -> Attempt:
        if first.lost:
            return first
        if _removable(first):
            return self._settle_findings(first)
        return self._give_more_time(first) if self._may_have_lacked_time(first) else first

    def _at_bounds(self, doubts: set[Assumption], pauses: int) -> Pace:
        bench, free = self.bench, self.bench.history.idling_is_free
        timeout = bench.profile.timing.ack_timeout
        if isinstance(bench, SwitchBench):
            return self._usual.at_bounds_for_a_switch(timeout)
        if not self.judges_requestor:
            return self._usual.at_bounds_for_a_responder(timeout, idling_is_free=free)
        max_mpr = bench.declared.max_mpr
        return self._usual.at_bounds_for_a_requestor(doubts, pauses, timeout, max_mpr, idling_is_free=free)

    def _play_at_bounds(self, doubts: set[Assumption], pauses: int) -> tuple[Attempt, Pace] | None:
        """Plays the case at the specification's bounds, and returns the attempt and its pace.

        With a declared latency, far shorter waits are tried first. Their attempt is returned if it has no
        finding, or if the device is too slow in real time for the bounds. Otherwise that slowness gives None.
        """
        history, by_latency = self.bench.history, None
        if declared := self._usual.at_the_declared_latency(requestor=self.judges_requestor):
            attempt = self._play(declared)
            by_latency = None if attempt.too_slow else (attempt, declared)
            if attempt.lost or (by_latency and attempt.verdict is Verdict.PASS):
                return attempt, declared
        while history.can_wait:
            attempt = self._play(pace := self._at_bounds(doubts, pauses))
            if attempt.too_slow:
                # Try once more with the shortest retry budget. If that is too slow as well, stop trying for
                # the rest of the run.
                history.can_wait, history.idling_is_free = history.idling_is_free, False
            elif further := _doubts(_removable(attempt)) - doubts:
                doubts = doubts | further
            else:
                return attempt, pace
        return by_latency

    def _settle_findings(self, first: Attempt) -> Attempt:
        """Replays a case whose findings are in doubt, and returns the attempt to report."""
        history, doubtful = self.bench.history, _removable(first)
        doubts = _doubts(doubtful)
        owed = assumptions.REPLY_TIMEOUT in doubts
        if not (outcome := self._play_at_bounds(doubts, _pauses(first, [] if owed else doubtful))):
            return first
        patient, bounds = outcome
        history.proven |= {each.kind for each in patient.findings if not each.doubts}
        shown = {(each.requirement, each.level) for each in patient.findings}
        unshown = [each for each in doubtful if (each.requirement, each.level) not in shown]
        if patient.lost or patient.verdict is Verdict.FAIL or not unshown:
            return patient
        # A finding that comes once and never again may be a rare fault, so it is not put down to slowness.
        if not (history.was_late or self._recurs(unshown)):
            return first
        if wider := self._find_a_pace(_doubts(unshown), bounds):
            return wider
        late = history.was_late or _sent_new_data_late(patient, self._usual.settle_ns)
        # The case may miss its own aim at any pace, and still clear the requirements that were in doubt.
        cleared = patient.verdict is Verdict.NOT_EXERCISED and patient.exercised >= {
            each.requirement for each in unshown
        }
        return patient if late or cleared or patient.verdict in (Verdict.PASS, Verdict.WARN) else first

    def _recurs(self, findings: list[Finding]) -> bool:
        """Replays the case at the usual pace, and returns whether any of the same doubts comes up again."""
        repeats = (self._play(self._usual) for _ in range(max(self.bench.profile.timing.retries, 1)))
        return any(_doubts(findings) & _doubts(_removable(each)) for each in repeats)

    def _may_have_lacked_time(self, attempt: Attempt) -> bool:
        # Long waits are costly on a device that keeps sending, so there only an inconclusive case gets them.
        # They are costly in a simulator too, which a declared latency is the sign of.
        is_free = self.bench.history.idling_is_free and self._usual.declared_latency_ns is None
        worth_it = is_free and attempt.verdict is Verdict.NOT_EXERCISED
        return (
            (worth_it or attempt.verdict is Verdict.INCONCLUSIVE)
            and not (attempt.findings or attempt.too_slow or self.bench.attachment.real_time)
            and isinstance(self.bench, Bench)
            and attempt.reason not in self.bench.history.not_for_want_of_time
            and _had_traffic(attempt)
        )

    def _give_more_time(self, first: Attempt) -> Attempt:
        """Replays, with longer waits, a case that reached no verdict. Returns the attempt to report."""
        doubts = {*WAITS, assumptions.SHORT_TIMEOUT}
        if outcome := self._play_at_bounds(doubts, _pauses(first, [])):
            patient, bounds = outcome
            if patient.verdict is Verdict.PASS:
                is_short = len(patient.events) < _EVENTS_IN_A_SHORT_CASE
                return (is_short and self._find_a_pace(doubts, bounds)) or patient
            if patient.lost or patient.verdict in (Verdict.FAIL, Verdict.WARN):
                return patient
        self.bench.history.not_for_want_of_time.add(first.reason or "")
        return first

    def _wider_paces(self, doubts: set[Assumption], bounds: Pace) -> Iterator[tuple[Pace, Pace]]:
        """Yields ever slower paces to try, each with a slower one to keep as a margin if it works.

        At each length it widens one assumption at a time, and then all together.
        """
        usual, ordered = self._usual, [each for each in FIELDS if each in doubts]
        tried = [usual]
        for doublings in _DOUBLINGS:
            for widen in (*([each] for each in ordered), ordered):
                if (pace := usual.widened(widen, doublings, bounds)) not in tried:
                    tried.append(pace)
                    yield pace, usual.widened(widen, doublings + 1, bounds)

    def _find_a_pace(self, doubts: set[Assumption], bounds: Pace) -> Attempt | None:
        """Tries slower paces until one leaves no doubt, and keeps it. Returns that attempt, or None."""
        for pace, to_keep in self._wider_paces(doubts, bounds):
            attempt = self._play(pace)
            if attempt.lost:
                return attempt
            if attempt.verdict in (Verdict.PASS, Verdict.WARN):
                self._keep(to_keep)
                return attempt
        return None

    def _keep(self, pace: Pace) -> None:
        history = self.bench.history
        history.was_late = True
        if self.judges_requestor and pace.settle_ns > _LONGEST_USUAL_PAUSE_NS:
            pace = replace(pace, settle_ns=self._usual.settle_ns)
        history.paces[self.judges_requestor] = pace
        for role, each in history.paces.items():
            history.paces[role] = replace(each, control_delay_ns=pace.control_delay_ns)
