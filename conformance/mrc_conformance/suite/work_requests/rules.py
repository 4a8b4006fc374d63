"""How a requestor completes work requests, in success and in error: the rules."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers import captured as seen_in
from mrc_conformance.judge.trackers.requestor.observations import (
    Audited,
    GaveUp,
    SendCompleted,
    StoppedWithoutCause,
)
from mrc_conformance.judge.trackers.requestor.records import Disturbance, FatalCause, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.suite.shared.progress import (
    ALL_SUCCEED,
    COMPLETES,
    comes_through,
    ended_in_error,
    ends_the_connection,
    gave_up_for_good,
)
from mrc_spec.device import Status


@rule("MRC-6.2.1-1", SendCompleted)
def work_completes_once_and_in_order(seen: SendCompleted) -> Outcome:
    incomplete = seen.sender.incomplete
    if seen.work is None:
        return Violation(
            f"work request {seen.completion.wr_id} completed again, or was never posted",
            "one completion for each work request",
        )
    if seen.work is not incomplete[0]:
        return Violation(f"{seen.work} completed before {incomplete[0]}", f"a completion of {incomplete[0]}")
    return MET if len(incomplete) > 1 else None


def _unearned(seen: SendCompleted) -> Work | None:
    work = seen.work
    succeeded = seen.completion.status is Status.SUCCESS
    return work if work and succeeded and work.last > seen.sender.acked and work.data is not None else None


def _all_sacked(sender: Sender, work: Work) -> bool:
    tracks = (sender.tracks.get(index) for index in range(work.first, work.last + 1))
    return all(track and track.reported_in is not None for track in tracks)


def _after_a_ghost(seen: SendCompleted, work: Work) -> bool:
    return Disturbance.UNSENT_PSN_ACKED in seen.sender.disturbances and not _all_sacked(seen.sender, work)


@rule("MRC-7.2.1-1", SendCompleted)
def only_a_transport_ack_completes(seen: SendCompleted) -> Outcome:
    work = _unearned(seen)
    if work is None or _after_a_ghost(seen, work):
        return None
    return Violation(
        f"{work} succeeded before any transport ACK covered psn {work.last:+d}", "no completion yet"
    )


@rule("MRC-7.2.1-1", Audited)
def sacked_work_stays_incomplete(seen: Audited) -> Outcome:
    sender = seen.sender
    sacked = any(sender.acked < work.last <= sender.cack for work in sender.incomplete)
    return MET if sacked and sender.sound else None


@rule("MRC-6.2.4-3", SendCompleted)
def a_ghost_completes_nothing(seen: SendCompleted) -> Outcome:
    work = _unearned(seen)
    if work is None or not _after_a_ghost(seen, work):
        return None
    return Violation(f"{work} succeeded after {Disturbance.UNSENT_PSN_ACKED.value}", "no completion yet")


ends_the_connection("MRC-6.2.4-1", FatalCause.NAK)
ends_the_connection("MRC-7.2.1-2", FatalCause.NAK_AFTER_SACK)
ends_the_connection("MRC-6.2.4-4", FatalCause.PROTECTION)


@rule("MRC-6.2.4-2", GaveUp)
def running_out_of_nacks_is_a_class_b_error(seen: GaveUp) -> Outcome:
    if not seen.track.nacks:
        return None
    return ended_in_error(seen.sender, seen.state, Status.RETRY_EXCEEDED, seen.track.work, False)


@rule(COMPLETES, StoppedWithoutCause)
def work_completes(seen: StoppedWithoutCause) -> Outcome:
    return None if seen.disturbance or gave_up_for_good(seen.sender) else Violation(seen.how, ALL_SUCCEED)


comes_through("MRC-6.2.4-3", Disturbance.UNSENT_PSN_ACKED, exercises=True)


@rule("MRC-6.2.4-1", seen_in.SentAfterError)
def nothing_follows_a_nak(seen: seen_in.SentAfterError) -> Outcome:
    message = f"psn {seen.index:+d} was sent long after the NAK in frame {seen.error_frame}"
    return Violation(message, "no request after the NAK") if seen.by_nak else None
