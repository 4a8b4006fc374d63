"""Rules that a requestor finishes its work, or ends in error as it should."""

from collections.abc import Callable

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import (
    FatalErrorDue,
    Finished,
    StoppedWithoutCause,
    Transmitted,
)
from mrc_conformance.judge.trackers.requestor.records import Disturbance, FatalCause, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.device import Part, QpState, Status

COMPLETES = "MRC-6.2.1-1"
ALL_SUCCEED = "every work request sent, and completed with success"


def ended_in_error(
    sender: Sender, state: QpState, status: Status, culprit: Work | None, exact: bool
) -> Outcome:
    """Checks a class B error: one work request has `status`, the rest are flushed, and the QP is in ERROR.

    `culprit` is the work request that caused the error, if that is known. Unless `exact` is set, an earlier
    work request may have the status instead.
    """
    if Part.COMPLETIONS in sender.context.facts.lacks:
        return MET if state is QpState.ERROR else Violation(f"the QP is {state}", QpState.ERROR)
    failed_with_status = [work for work in sender.posted.failed if work.status is not Status.FLUSHED]
    if sender.posted.incomplete:
        work = sender.posted.incomplete[0]
        return Violation(f"{work} did not complete", f"{status if work is culprit else Status.FLUSHED}")
    if not failed_with_status:
        return Violation(f"no work request has the status {status}", f"one with {status}")
    if failed_with_status[0].status is not status:
        return Violation(f"{failed_with_status[0]} ended as {failed_with_status[0].status}", status)
    if len(failed_with_status) > 1:
        return Violation(f"{failed_with_status[1]} ended as {failed_with_status[1].status}", Status.FLUSHED)
    if culprit and (
        failed_with_status[0].first > culprit.first or (exact and failed_with_status[0] is not culprit)
    ):
        return Violation(
            f"{failed_with_status[0]} has the status {status}, which {culprit} earned",
            f"{culprit} with {status}",
        )
    if late := [
        w for w in sender.posted.works if w.first > failed_with_status[0].first and w.status is Status.SUCCESS
    ]:
        return Violation(f"{late[0]} succeeded after {failed_with_status[0]} had failed", Status.FLUSHED)
    return MET if state is QpState.ERROR else Violation(f"the QP is {state}", QpState.ERROR)


def ends_the_connection(requirement: str, cause: FatalCause) -> None:
    """Registers the rules that a fatal error with this cause fails the QP and stops its transmissions."""

    @rule(requirement, FatalErrorDue)
    def fails_and_flushes(seen: FatalErrorDue) -> Outcome:
        """After the fatal error that the requirement describes, the QP must enter ERROR and end all its work.

        The work request that met the error must have the matching status, and every later one must be
        flushed. An earlier work request that was still incomplete when the error arose may succeed, be
        flushed, or have the status instead.
        """
        fatal_error, sender = seen.fatal_error, seen.sender
        if fatal_error.cause is not cause:
            return None
        outcome = ended_in_error(sender, seen.state, fatal_error.status, fatal_error.work, fatal_error.alone)
        if not isinstance(outcome, Violation):
            return outcome
        general = "MRC-6.2.4-1" if cause is FatalCause.NAK_AFTER_SACK else None
        return Violation(f"after {cause.value}, {outcome.message}", outcome.expected, symptom_of=general)

    @rule(requirement, Transmitted)
    def sends_no_more(seen: Transmitted) -> Outcome:
        """After the fatal error that the requirement describes, the requestor must stop sending writes.

        After a NAK or a NACK, packets are allowed until the device has had the settle time to act on it.
        After a local protection error, the rule fails on any packet with payload from the failing work
        request or a later one.
        """
        fatal_error, sender = seen.sender.fatal_error, seen.sender
        if fatal_error is None or fatal_error.cause is not cause:
            return None
        if cause is FatalCause.PROTECTION:
            due = seen.copy.index >= fatal_error.work.first and bool(seen.copy.packet.payload)
        else:
            due = sender.shared.epoch > fatal_error.epoch
        general = "MRC-6.2.4-1" if cause is FatalCause.NAK_AFTER_SACK else None
        return (
            Violation(
                f"after {cause.value}, {seen.copy} was still sent", "no more packets", symptom_of=general
            )
            if due
            else None
        )


def gave_up_despite_endless_retry(sender: Sender) -> bool:
    """Returns whether a QP with endless retry reported that its retries ran out. MRC-7.4.2-4 judges that."""
    exceeded = any(work.status is Status.RETRY_EXCEEDED for work in sender.posted.failed)
    return exceeded and sender.attributes.retry_limit is None


def survives(requirement: str, disturbance: Disturbance, *, exercises: bool = False) -> None:
    """Registers the rules that a requestor finishes its work in spite of this disturbance.

    Unless `exercises` is set, they can fail the requirement but cannot pass it.
    """
    if exercises:

        @rule(requirement, Finished)
        def survived(seen: Finished) -> Outcome:
            """A requestor must finish its work in spite of the event that the requirement describes.

            This rule passes when every work request has succeeded on a QP that met the event, and never
            fails.
            """
            return MET if disturbance in seen.sender.disturbances else None

    @rule(requirement, StoppedWithoutCause)
    def does_not_stop(seen: StoppedWithoutCause) -> Outcome:
        """The event that the requirement describes must not stop the requestor or cause an error.

        The rule fails if a work request then fails, the QP enters ERROR, acknowledged work does not complete,
        or posted data stays unsent with nothing outstanding. If the QP met several kinds of disturbance, only
        the latest is blamed. It holds back after a fatal error and when the retries may have run out, and
        leaves giving up under endless retry to MRC-7.4.2-4.
        """
        if seen.disturbance is not disturbance or gave_up_despite_endless_retry(seen.sender):
            return None
        return Violation(f"after {disturbance.value}, {seen.how}", ALL_SUCCEED, symptom_of=COMPLETES)


def works_when(requirement: str, applies: Callable[[Sender], bool], circumstance: str) -> None:
    """Registers the rules that a requestor finishes its work on any QP for which `applies` is true."""

    @rule(requirement, Finished)
    def worked(seen: Finished) -> Outcome:
        """A requestor must finish its work in the circumstance that the requirement describes.

        This rule passes when every work request has succeeded on such a QP, and never fails.
        """
        return MET if applies(seen.sender) else None

    @rule(requirement, StoppedWithoutCause)
    def did_not_fail(seen: StoppedWithoutCause) -> Outcome:
        """A requestor must not stop or raise an error in the circumstance that the requirement describes.

        The rule fails if a work request fails, the QP enters ERROR, acknowledged work does not complete, or
        posted data stays unsent with nothing outstanding. It holds back after a fatal error, when the retries
        may have run out, and when another requirement covers a likelier cause, such as a NACK or a timeout.
        """
        if seen.disturbance or not applies(seen.sender) or gave_up_despite_endless_retry(seen.sender):
            return None
        return Violation(f"{circumstance}, {seen.how}", ALL_SUCCEED, symptom_of=COMPLETES)
