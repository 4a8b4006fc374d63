"""Runs one case, repeats it if the test bed spoilt it, and returns the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from mrc_conformance.judge.coverage import bins_of
from mrc_conformance.judge.engine import Finding, RuleEngine, Verdict
from mrc_conformance.judge.trace import Event
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor.measurements import Measurement
from mrc_conformance.tester import RequestorPeer, ResponderPeer, SwitchPeer
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import (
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
from mrc_conformance.util.errors import DeviceLost, DeviceRefused

Peer = RequestorPeer | ResponderPeer | SwitchPeer[Any]


class Script(NamedTuple):
    """The stimulus of a case or a story, as a function of a peer."""

    play: Callable[[Any], None]
    judges_requestor: bool = False  # if so, `play` is given a ResponderPeer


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
        _make(attempt, bench, script, setup, aims, Random(f"{seed}/{number}"), pace)
        again = attempt.verdict is Verdict.INCONCLUSIVE and not (attempt.doubt or attempt.too_slow)
        again = again or (attempt.retryable and not attempt.findings)
        if not again or attempt.lost or number > bench.profile.timing.retries:
            return attempt
        number += 1


def _on_endpoint(
    attempt: Attempt, bench: Bench, script: Script, setup: Setup, random: Random, pace: Pace
) -> RuleEngine:
    dialect = dialect_of(bench) if script.judges_requestor else None
    session = Session(bench, attempt.readings, random, pace)
    attempt.events, session.wire.variation = session.wire.events, attempt.variation
    try:
        peer = (
            ResponderPeer(session, setup, ConnectionGroup(session, dialect))
            if dialect
            else RequestorPeer(session, setup)
        )
        _play(attempt, script, peer)
    finally:
        attempt.findings = session.wire.judge.findings
    session.close()
    attempt.variation, attempt.bins = session.wire.variation, bins_of(attempt.events, session.wire.judge)
    attempt.spoilt, attempt.completion_lag_ns = session.spoilt_by(), session.completion_lag_ns
    return session.wire.judge


def _on_switch(
    attempt: Attempt, bench: SwitchBench, script: Script, setup: SwitchSetup, random: Random, pace: Pace
) -> RuleEngine:
    wire, dropped = bench.new_wire(attempt.readings, random, pace), bench.attachment.dropped()
    attempt.events, peer = wire.events, SwitchPeer(wire, setup.subject, random)
    try:
        _play(attempt, script, peer)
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
    return wire.judge


def _make(
    attempt: Attempt,
    bench: Bench | SwitchBench,
    script: Script,
    setup: Setup | SwitchSetup,
    aims: set[str],
    random: Random,
    pace: Pace,
) -> None:
    try:
        if isinstance(bench, SwitchBench):
            assert isinstance(setup, SwitchSetup)
            judge = _on_switch(attempt, bench, script, setup, random, pace)
        else:
            assert isinstance(setup, Setup)
            judge = _on_endpoint(attempt, bench, script, setup, random, pace)
    except DeviceLost as error:
        attempt.lost = error
        if bench.attachment.real_time:
            # With the device lost, the tester cannot check whether the test bed dropped frames.
            attempt.findings = []
        return
    if attempt.spoilt:
        attempt.findings = []
    if attempt.spoilt or attempt.aborted:
        return
    attempt.exercised = judge.exercised - {each.requirement for each in attempt.findings if each.doubts}
    attempt.met_at = judge.met_at
    attempt.measurements = [each for each in judge.measurements if each.requirement in aims]
    if not (attempt.skipped or attempt.moot) and (unmet := aims - judge.exercised):
        missed = f"it did not exercise {', '.join(sorted(unmet))}"
        if (script.judges_requestor or isinstance(bench, SwitchBench)) and attempt.verdict is Verdict.WARN:
            attempt.skipped = f"after a warning, {missed}"  # what the device did instead is lawful
        else:
            attempt.missed = missed


def _play(attempt: Attempt, script: Script, peer: Peer) -> None:
    """Plays the script and the closing audit, and notes in `attempt` why they ended early, if they did."""
    try:
        try:
            script.play(peer)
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
    except (Inconclusive, DeviceRefused) as error:
        attempt.aborted = str(error)
    except DeviceLost:
        raise
    except Exception as error:
        # A bug of ours must cost one case, not the results of a night's run.
        attempt.aborted = private_output.keep_error(error)
