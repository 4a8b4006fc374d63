"""Runs one case, repeats it if the test bed spoilt it, and returns the outcome."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from mrc_conformance.judge import extensions
from mrc_conformance.judge.blocks import PASSED_BY_MEMORY, without
from mrc_conformance.judge.coverage import bins_of
from mrc_conformance.judge.engine import Finding, RuleEngine, Verdict
from mrc_conformance.judge.trace import Completed, Event, Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor.measurements import Measurement
from mrc_conformance.tester import RequestorPeer, ResponderPeer, SwitchPeer
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import (
    RETRIES_ARE_FIXED,
    Inconclusive,
    NeverIdle,
    NotExercised,
    NothingMoreToLearn,
    RetryableNotExercised,
    Setup,
    SwitchSetup,
    TooSlow,
)
from mrc_conformance.tester.pace import Pace
from mrc_conformance.tester.responding.dialect import dialect_of
from mrc_conformance.tester.responding.group import ConnectionGroup
from mrc_conformance.tester.session import Session
from mrc_conformance.tester.switching.bench import SwitchBench
from mrc_conformance.tester.variation import USUAL, Variation
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_spec.device import Part, Status
from mrc_spec.packets import Write

Peer = RequestorPeer | ResponderPeer | SwitchPeer[Any]
_OF_RETRY_COUNTS = frozenset(
    {"MRC-6.2.4-2", "MRC-7.4.2-1", "MRC-7.4.2-2", "MRC-7.4.2-3", "MRC-7.4.2-4", "MRC-7.4.4-4", "MRC-7.4.4-8"}
)


class Script(NamedTuple):
    """The stimulus of a case or a story, as a function of a peer."""

    play: Callable[[Any], None]
    judges_requestor: bool = False  # if so, `play` is given a ResponderPeer
    of_an_extension: bool = False


@dataclass
class Attempt:
    """The trace, findings and outcome of playing a script once."""

    readings: Readings
    events: list[Event] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exercised: set[str] = field(default_factory=set)
    measurements: list[Measurement] = field(default_factory=list)
    skipped: str | None = None  # why the stimulus could not be given
    missed: str | None = None  # why the stimulus did not exercise all that the case aims at
    aborted: str | None = None  # why it ended early; its findings stand, but no requirement passes
    spoilt: str | None = None  # why nothing in it can be trusted
    lost: DeviceLost | None = None
    retryable: bool = False
    moot: bool = False  # a failure ended it early
    too_slow: bool = False  # one of its waits could not be afforded
    completion_lag_ns: int = 0
    number: int = 1
    variation: Variation = USUAL  # as it was drawn, or as the case left it
    bins: set[str] = field(default_factory=set)  # those of the coverage model that it hit
    met_at: dict[str, int] = field(default_factory=dict)  # a frame for each requirement that it met

    @property
    def verdict(self) -> Verdict:
        found = {finding.verdict for finding in self.findings}
        if Verdict.FAIL in found:
            return Verdict.FAIL
        if self.lost or self.spoilt or self.aborted or self.missed or self.doubt:
            return Verdict.INCONCLUSIVE
        if found:
            return Verdict.WARN
        return Verdict.NOT_EXERCISED if self.skipped else Verdict.PASS

    @property
    def is_worth_repeating(self) -> bool:
        """Whether chance may have left it without a verdict."""
        unclear = self.verdict is Verdict.INCONCLUSIVE and not (self.doubt or self.too_slow)
        return not self.lost and (unclear or (self.retryable and not self.findings))

    @property
    def doubt(self) -> str | None:
        """Why the first unproven finding is in doubt, or None."""
        return next(filter(None, (finding.doubt for finding in self.findings)), None)

    @property
    def reason(self) -> str | None:
        return str(self.lost) if self.lost else self.spoilt or self.aborted or self.missed or self.skipped


def run_case(
    bench: Bench | SwitchBench,
    script: Script,
    setup: Setup | SwitchSetup,
    aims: set[str],
    readings: Readings,
    seed: str,
    pace: Pace | None = None,
    variation: Variation = USUAL,
) -> Attempt:
    """Returns the last attempt at a case, after repeating those that chance may have left without a verdict.

    `aims` are the requirements to exercise. `readings` is not changed, because each attempt has a copy.
    """
    number, pace = 1, pace or bench.history.paces[script.judges_requestor]
    while True:
        attempt = Attempt(readings.copy(), number=number, variation=variation)
        opened = OpenAttempt(attempt, bench, script.judges_requestor, setup, aims, seed, pace)
        opened.give(script.play)
        opened.close()
        if not attempt.is_worth_repeating or number > bench.profile.timing.retries:
            return attempt
        number += 1


class OpenAttempt:
    """An attempt whose stimulus can be given piece by piece. Whatever ends it early is noted in `attempt`."""

    def __init__(
        self,
        attempt: Attempt,
        bench: Bench | SwitchBench,
        judges_requestor: bool,
        setup: Setup | SwitchSetup,
        aims: set[str],
        seed: str,
        pace: Pace,
    ) -> None:
        self.attempt = attempt
        self._ending: ExitStack | None = None
        if attempt.lost:
            return
        random = Random(f"{seed}/{attempt.number}")
        if isinstance(bench, SwitchBench):
            assert isinstance(setup, SwitchSetup)
            on_the_bed = _on_switch(attempt, bench, setup, aims, random, pace)
        else:
            assert isinstance(setup, Setup)
            on_the_bed = _on_endpoint(attempt, bench, judges_requestor, setup, aims, random, pace)
        with ExitStack() as ending:
            ending.enter_context(_noting_a_loss(attempt, bench))
            self._peer = ending.enter_context(on_the_bed)
            ending.enter_context(_audited(attempt, self._peer))
            self._ending = ending.pop_all()

    @property
    def is_open(self) -> bool:
        return self._ending is not None

    def give(self, stimulus: Callable[[Any], None]) -> None:
        """Calls `stimulus` with the peer, unless the attempt has ended."""
        ending, self._ending = self._ending, None
        if ending:
            with ending:
                stimulus(self._peer)
                self._ending = ending.pop_all()

    def close(self) -> None:
        ending, self._ending = self._ending, None
        if ending:
            ending.close()


@contextmanager
def _noting_a_loss(attempt: Attempt, bench: Bench | SwitchBench) -> Iterator[None]:
    try:
        yield
    except DeviceLost as error:
        attempt.lost = error
        if bench.attachment.real_time:
            # With the device lost, the tester cannot check whether the test bed dropped frames.
            attempt.findings = []


@contextmanager
def _on_endpoint(
    attempt: Attempt,
    bench: Bench,
    judges_requestor: bool,
    setup: Setup,
    aims: set[str],
    random: Random,
    pace: Pace,
) -> Iterator[Peer]:
    dialect = dialect_of(bench) if judges_requestor else None
    session = Session(bench, attempt.readings, random, pace)
    attempt.events, session.wire.variation = session.wire.events, attempt.variation
    try:
        yield (
            ResponderPeer(session, setup, ConnectionGroup(session, dialect))
            if dialect
            else RequestorPeer(session, setup)
        )
    finally:
        attempt.findings = session.wire.judge.findings
    session.close()
    attempt.variation, attempt.bins = session.wire.variation, bins_of(attempt.events, session.wire.judge)
    attempt.spoilt, attempt.completion_lag_ns = session.spoilt_by(), session.completion_lag_ns
    _note_what_was_exercised(attempt, session.wire.judge, aims, device_leads=judges_requestor)
    if judges_requestor and not bench.declared.sets_retries:
        _leave_out_the_retry_counts(attempt, aims)


def _leave_out_the_retry_counts(attempt: Attempt, aims: set[str]) -> None:
    """Takes out all that rests on retry counts which the agent could not set."""
    attempt.findings = [each for each in attempt.findings if each.requirement not in _OF_RETRY_COUNTS]
    attempt.exercised -= _OF_RETRY_COUNTS
    events = attempt.events
    gave_up = any(
        isinstance(each, Completed) and each.completion.status is Status.RETRY_EXCEEDED for each in events
    )
    packets = (each.content for each in events if isinstance(each, Frame) and each.from_device)
    if gave_up and any(isinstance(each, Write) and each.bth.rtx for each in packets):
        attempt.findings, attempt.exercised, attempt.missed = [], set(), None
        attempt.skipped = f"the device ran out of retries, and {RETRIES_ARE_FIXED}"
    elif aims & _OF_RETRY_COUNTS:
        attempt.skipped, attempt.missed = RETRIES_ARE_FIXED, None


@contextmanager
def _on_switch(
    attempt: Attempt, bench: SwitchBench, setup: SwitchSetup, aims: set[str], random: Random, pace: Pace
) -> Iterator[Peer]:
    wire, dropped = bench.new_wire(attempt.readings, random, pace), bench.attachment.dropped()
    attempt.events, peer = wire.events, SwitchPeer(wire, setup.subject, random)
    try:
        yield peer
        peer.close()
    except BaseException as stop:
        try:
            bench.holder.release_all_at_once()
        except DeviceLost as trouble:
            if isinstance(stop, DeviceLost):
                raise DeviceLost(f"{stop}; {trouble}") from None
            stop.add_note(str(trouble))
        raise
    attempt.findings = wire.judge.findings
    attempt.spoilt = "the test bed dropped frames" if bench.attachment.dropped() != dropped else None
    _note_what_was_exercised(attempt, wire.judge, aims, device_leads=True)


def _note_what_was_exercised(
    attempt: Attempt, judge: RuleEngine, aims: set[str], *, device_leads: bool
) -> None:
    """`device_leads` says that the device's own choices decide what a case can exercise."""
    if attempt.spoilt:
        attempt.findings = []
    if attempt.spoilt or attempt.aborted:
        return
    attempt.exercised = judge.exercised - {each.requirement for each in attempt.findings if each.doubts}
    attempt.met_at = judge.met_at
    attempt.measurements = [each for each in judge.measurements if each.requirement in aims]
    if not (attempt.skipped or attempt.moot) and (unmet := aims - judge.exercised):
        missed = f"it did not exercise {', '.join(sorted(unmet))}"
        if Part.MEMORY in judge.context.facts.lacks and unmet <= PASSED_BY_MEMORY:
            attempt.skipped = f"no frame shows a breach, and {without(Part.MEMORY)}"
        elif device_leads and attempt.verdict is Verdict.WARN:
            attempt.skipped = f"after a warning, {missed}"  # what the device did instead is lawful
        else:
            attempt.missed = missed


@contextmanager
def _audited(attempt: Attempt, peer: Peer) -> Iterator[None]:
    """Makes the closing audit after the stimulus, and notes in `attempt` why either ended early."""
    try:
        try:
            yield
        except TooSlow:
            raise
        except NotExercised as reason:
            attempt.skipped, attempt.retryable = str(reason), isinstance(reason, RetryableNotExercised)
        peer.audit(last=True)
    except TooSlow as reason:
        attempt.skipped, attempt.too_slow = str(reason), True
        if not isinstance(reason, NeverIdle):
            attempt.missed = attempt.skipped  # A limit of ours left it unjudged, so it is inconclusive.
    except NothingMoreToLearn:
        attempt.moot = True
    except (Inconclusive, DeviceRefused, UsageError) as error:
        attempt.aborted = str(error)
    except DeviceLost:
        raise
    except Exception as error:
        # A bug of ours must cost one case, not the results of a night's run.
        attempt.aborted = extensions.blame(error) or private_output.keep_error(error)
