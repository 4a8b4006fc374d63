"""Rules that a requestor finishes its work, or ends in error as it should."""

from collections.abc import Callable

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import Derailed, Doomed, Finished, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Cause, Provocation, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.device import QpState, Status

COMPLETES = "MRC-6.2.1-1"
ALL_SUCCEED = "every work request sent, and completed with success"


def ended_in_error(
    sender: Sender, state: QpState, status: Status, culprit: Work | None, exact: bool
) -> Outcome:
    """Class B: one work request has the status, the rest are flushed, and the QP is in ERROR.

    Unless `exact`, an earlier one that was still incomplete may have the status in the culprit's place.
    """
    bearers = [work for work in sender.failed if work.status is not Status.FLUSHED]
    if sender.incomplete:
        work = sender.incomplete[0]
        return Broken(f"{work} did not complete", f"{status if work is culprit else Status.FLUSHED}")
    if not bearers:
        return Broken(f"no work request has the status {status}", f"one with {status}")
    if bearers[0].status is not status:
        return Broken(f"{bearers[0]} ended as {bearers[0].status}", status)
    if len(bearers) > 1:
        return Broken(f"{bearers[1]} ended as {bearers[1].status}", Status.FLUSHED)
    if culprit and (bearers[0].first > culprit.first or (exact and bearers[0] is not culprit)):
        return Broken(
            f"{bearers[0]} has the status {status}, which {culprit} earned", f"{culprit} with {status}"
        )
    if late := [w for w in sender.works if w.first > bearers[0].first and w.status is Status.SUCCESS]:
        return Broken(f"{late[0]} succeeded after {bearers[0]} had failed", Status.FLUSHED)
    return MET if state is QpState.ERROR else Broken(f"the QP is {state}", QpState.ERROR)


def ends_the_connection(requirement: str, cause: Cause) -> None:
    @rule(requirement, Doomed)
    def fails_and_flushes(seen: Doomed) -> Outcome:
        doom, sender = seen.doom, seen.sender
        if doom.cause is not cause:
            return None
        outcome = ended_in_error(sender, seen.state, doom.status, doom.work, doom.alone)
        if not isinstance(outcome, Broken):
            return outcome
        general = "MRC-6.2.4-1" if cause is Cause.NAK_AFTER_SACK else None
        return Broken(f"after {cause.value}, {outcome.message}", outcome.expected, symptom_of=general)

    @rule(requirement, Transmitted)
    def sends_no_more(seen: Transmitted) -> Outcome:
        doom, sender = seen.sender.doom, seen.sender
        if doom is None or doom.cause is not cause:
            return None
        if cause is Cause.PROTECTION:
            due = seen.copy.index >= doom.work.first and bool(seen.copy.packet.payload)
        else:
            due = sender.scene.epoch > doom.epoch
        general = "MRC-6.2.4-1" if cause is Cause.NAK_AFTER_SACK else None
        return (
            Broken(f"after {cause.value}, {seen.copy} was still sent", "no more packets", symptom_of=general)
            if due
            else None
        )


def gave_up_for_good(sender: Sender) -> bool:
    """With endless retry, which MRC-7.4.2-4 is about."""
    exceeded = any(work.status is Status.RETRY_EXCEEDED for work in sender.failed)
    return exceeded and sender.attributes.retry_limit is None


def comes_through(requirement: str, provocation: Provocation, *, exercises: bool = False) -> None:
    if exercises:

        @rule(requirement, Finished)
        def came_through(seen: Finished) -> Outcome:
            return MET if provocation in seen.sender.provocations else None

    @rule(requirement, Derailed)
    def is_not_derailed(seen: Derailed) -> Outcome:
        if seen.provocation is not provocation or gave_up_for_good(seen.sender):
            return None
        return Broken(f"after {provocation.value}, {seen.how}", ALL_SUCCEED, symptom_of=COMPLETES)


def works_when(requirement: str, applies: Callable[[Sender], bool], circumstance: str) -> None:
    @rule(requirement, Finished)
    def worked(seen: Finished) -> Outcome:
        return MET if applies(seen.sender) else None

    @rule(requirement, Derailed)
    def did_not_fail(seen: Derailed) -> Outcome:
        if seen.provocation or not applies(seen.sender) or gave_up_for_good(seen.sender):
            return None
        return Broken(f"{circumstance}, {seen.how}", ALL_SUCCEED, symptom_of=COMPLETES)
