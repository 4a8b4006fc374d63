"""A few plain writes outside any case: to learn a device's pace, and to see whether a failure blocks them."""

from dataclasses import replace
from functools import partial

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report import knock_on
from mrc_conformance.runner import api_choices
from mrc_conformance.runner.attempts import Attempt, Script, run_case
from mrc_conformance.runner.proof import Proof
from mrc_conformance.tester import RequestorPeer, ResponderPeer
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup
from mrc_spec.device import Part
from mrc_spec.packets import Write

_SAMPLES = 6
_WRITES_AT_ONCE = 16  # more than any case posts before the first is acknowledged


def _write_to(peer: RequestorPeer, writes: int) -> None:
    immediate = peer.declared.max_wimm > 0 and Part.COMPLETIONS not in peer.declared.lacks
    for _ in range(writes):
        message = peer.write(packets=2, immediate=immediate)
        peer.send(*message)
        if immediate:
            peer.wait_for_completion()
        peer.settle()
    if peer.ended:
        peer.cannot("a plain write ended the connection")


def _write_from(peer: ResponderPeer, writes: int) -> None:
    for _ in range(writes):
        peer.transfer(3)


def _play(bench: Bench, script: Script, setup: Setup, seed: str = "plain traffic") -> Attempt:
    play = partial(run_case, bench, script, setup, set(), Readings(bench.profile.readings), seed)
    attempt = Proof(bench, script.judges_requestor, play).run()
    if attempt.lost:
        raise attempt.lost
    return attempt


def _plain(writes: int, *, requestor: bool) -> Script:
    return Script(partial(_write_from if requestor else _write_to, writes=writes), requestor)


def _simplest(bench: Bench) -> Setup:
    return Setup(bench.declared.envelopes[0], bench.declared.pmtus[0], wrap=False)


def _slowest_start(attempt: Attempt) -> int:
    """Returns the longest time from the post of a write to its first packet."""
    slowest, posted_at = 0, None
    for event in attempt.events:
        if isinstance(event, trace.WritePosted):
            posted_at = event.time
        elif isinstance(event, trace.Frame) and isinstance(event.content, Write) and posted_at is not None:
            slowest, posted_at = max(slowest, event.time - posted_at), None
    return slowest


def _with_the_other_first_msn(bench: Bench, failed: Attempt) -> Attempt:
    """Repeats the writes with the other first MSN of reading R13, and keeps that MSN only if they pass."""
    declared, proven = bench.declared, set(bench.history.proven)
    bench.count_messages_from(1 - declared.first_msn)
    attempt = _play(bench, _plain(_SAMPLES, requestor=False), _simplest(bench))
    if attempt.verdict is Verdict.PASS:
        bench.history.proven.clear()
        return attempt
    bench.count_messages_from(declared.first_msn)
    bench.history.proven = proven
    return failed


def _queues_writes(bench: Bench) -> bool:
    """Returns whether fewer packets leave at once from many short writes than from one long one."""
    sent = {}

    def count(peer: ResponderPeer) -> None:
        for writes in (1, _WRITES_AT_ONCE):
            for _ in range(writes):
                peer.post(length=_WRITES_AT_ONCE // writes * peer.pmtu)
            peer.wait_for()
            peer.settle()
            sent[writes] = peer.sent.top - peer.sent.acked
            peer.responder.release(even_refused=True)
            peer.complete()

    attempt = _play(bench, Script(count, judges_requestor=True), _simplest(bench))
    if any(each.requirement in knock_on.DISRUPTIVE for each in attempt.findings):
        return False  # A fault that loses or holds packets makes the two counts differ too.
    return sent.get(_WRITES_AT_ONCE, 0) < sent.get(1, 0)


def calibrate(bench: Bench, *, requestor: bool) -> None:
    """Measures the device's latency before a role's first case, and sets the pace to suit it.

    Otherwise a slow device could pass a case by answering after its end. Raises DeviceLost.
    """
    history = bench.history
    if requestor in history.calibrated:
        return
    if requestor and bench.responds:
        calibrate(bench, requestor=False)  # The tester learns its dialect from the device's responder.
    history.calibrated.add(requestor)
    if not requestor:
        api_choices.try_whose_limits(bench)
    attempt = _play(bench, _plain(_SAMPLES, requestor=requestor), _simplest(bench))
    if attempt.findings and not (requestor or bench.declared.first_msn_is_declared):
        attempt = _with_the_other_first_msn(bench, attempt)
    bench.allow_for_latency()
    pace = history.paces[requestor]
    if requestor and not bench.attachment.real_time:
        pace = pace.for_latency(_slowest_start(attempt))
    history.paces[requestor] = replace(pace, completion_lag_ns=attempt.completion_lag_ns)
    if requestor and not (attempt.reason and attempt.findings):
        history.queues_writes = _queues_writes(bench)


def blocking_failure(bench: Bench, setup: Setup, *, requestor: bool) -> Finding | None:
    """Returns the failure that stops a plain write twice in a row, or None. Raises DeviceLost."""
    failure = None
    for seed in ("once", "again"):
        attempt = _play(bench, _plain(1, requestor=requestor), replace(setup, wrap=False), seed)
        failure = next((each for each in attempt.findings if each.verdict is Verdict.FAIL), None)
        if failure is None or not (attempt.skipped or attempt.moot):
            return None
    return failure
