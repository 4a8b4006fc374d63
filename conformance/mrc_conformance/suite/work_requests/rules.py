"""How a requestor completes work requests, in success and in error: the rules."""

from mrc_conformance.judge.needs import BREACH_AT_REQUESTOR
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    GaveUp,
    SendCompleted,
    SentAfterError,
    StoppedWithoutCause,
)
from mrc_conformance.judge.trackers.requestor.records import Disturbance, FatalCause, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.shared.progress import (
    ALL_SUCCEED,
    COMPLETES,
    ended_in_error,
    ends_the_connection,
    gave_up_despite_endless_retry,
    survives,
)
from mrc_spec.device import Status
from mrc_spec.packets import Ack


@rule("MRC-6.2.1-1", SendCompleted)
def work_completes_once_and_in_order(seen: SendCompleted) -> Outcome:
    """Each work request must complete once, in the order in which it was posted.

    The rule fails on a completion that is out of order, repeated, or for work that was never posted. It
    passes only when at least two work requests were incomplete.
    """
    incomplete = seen.sender.posted.incomplete
    if seen.work is None:
        return Violation(
            f"work request {seen.completion.wr_id} completed again, or was never posted",
            "one completion for each work request",
        )
    if seen.work is not incomplete[0]:
        return Violation(f"{seen.work} completed before {incomplete[0]}", f"a completion of {incomplete[0]}")
    return MET if len(incomplete) > 1 else None


def _unearned(seen: SendCompleted) -> Work | None:
    """Returns the work request if it succeeded before a transport ACK covered its last packet."""
    work = seen.work
    succeeded = seen.completion.status is Status.SUCCESS
    return work if work and succeeded and work.last > seen.sender.acked and work.data is not None else None


def _all_sacked(sender: Sender, work: Work) -> bool:
    tracks = (sender.tracks.get(index) for index in range(work.first, work.last + 1))
    return all(track and track.reported_in is not None for track in tracks)


def _after_a_stray_ack(seen: SendCompleted, work: Work) -> bool:
    """Returns whether an ACK of an unsent or old PSN explains an early completion better than SACKs do."""
    return Disturbance.UNSENT_PSN_ACKED in seen.sender.disturbances and not _all_sacked(seen.sender, work)


@rule("MRC-7.2.1-1", SendCompleted)
def only_a_transport_ack_completes(seen: SendCompleted) -> Outcome:
    """A work request must not succeed until a transport ACK, and not just a SACK, covers its last packet.

    If the QP was sent an acknowledgement of an unsent or long complete PSN, and the message was not wholly
    SACKed, the completion is left to MRC-6.2.4-3. A work request with an unreadable buffer is left to
    MRC-6.2.4-4.
    """
    work = _unearned(seen)
    if work is None or _after_a_stray_ack(seen, work):
        return None
    return Violation(
        f"{work} succeeded before any transport ACK covered psn {work.last:+d}", "no completion yet"
    )


@rule("MRC-7.2.1-1", Audited)
def sacked_work_stays_incomplete(seen: Audited) -> Outcome:
    """A SACK must not complete a work request.

    This rule passes when a work request is still incomplete after cack_psn has covered it and no transport
    ACK has, on a QP with no error. It never fails.
    """
    sender = seen.sender
    sacked = any(sender.acked < work.last <= sender.cack for work in sender.posted.incomplete)
    return MET if sacked and sender.sound else None


@rule("MRC-6.2.4-3", SendCompleted)
def a_stray_ack_completes_nothing(seen: SendCompleted) -> Outcome:
    """An acknowledgement of a PSN that was never sent, or is long complete, must not complete a work request.

    The rule fails if, after one, a work request succeeds that no valid transport ACK has covered. If all of
    its packets were SACKed, the completion is left to MRC-7.2.1-1.
    """
    work = _unearned(seen)
    if work is None or not _after_a_stray_ack(seen, work):
        return None
    return Violation(f"{work} succeeded after {Disturbance.UNSENT_PSN_ACKED.value}", "no completion yet")


ends_the_connection("MRC-6.2.4-1", FatalCause.NAK)
ends_the_connection("MRC-7.2.1-2", FatalCause.NAK_AFTER_SACK)
ends_the_connection("MRC-6.2.4-4", FatalCause.PROTECTION)


@rule("MRC-6.2.4-2", GaveUp)
def running_out_of_nacks_is_a_class_b_error(seen: GaveUp) -> Outcome:
    """When NACKs use up the retries, one work request must end as retry-exceeded and the QP must enter ERROR.

    That is the NACKed packet's work request or an earlier one, and all later ones must be flushed. The rule
    applies once the device has given up, and only if its most retransmitted outstanding packet was NACKed.
    """
    if not seen.track.nacks:
        return None
    return ended_in_error(seen.sender, seen.state, Status.RETRY_EXCEEDED, seen.track.work, False)


@rule(COMPLETES, StoppedWithoutCause)
def work_completes(seen: StoppedWithoutCause) -> Outcome:
    """Posted work must be sent, and must complete with success once it is acknowledged.

    The rule fails if a work request fails, the QP enters ERROR, acknowledged work does not complete, or
    posted data stays unsent with nothing outstanding. It holds back after a fatal error, when the retries may
    have run out, and when another requirement covers a likelier cause, such as a NACK or a timeout.
    """
    return (
        None
        if seen.disturbance or gave_up_despite_endless_retry(seen.sender)
        else Violation(seen.how, ALL_SUCCEED)
    )


survives("MRC-6.2.4-3", Disturbance.UNSENT_PSN_ACKED, exercises=True)


@rule("MRC-6.2.4-1", SentAfterError, capture=BREACH_AT_REQUESTOR)
def nothing_follows_a_nak(seen: SentAfterError) -> Outcome:
    """A requestor must send no more writes after a transport NAK, which moves its QP to ERROR.

    Writes within the settle time of the NAK are allowed. The capture must be taken at the requestor.
    """
    message = f"{seen.copy} was sent long after the NAK in frame {seen.error.number}"
    return Violation(message, "no request after the NAK") if isinstance(seen.error.content, Ack) else None
