"""How work requests end (§6.2.1, §6.2.4, §7.2.1)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import Audited, Doomed, SendCompleted, Transmitted
from mrc_conformance.judge.trackers.requestor.records import Cause, Provocation, Work
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.device import QpState, Status


@rule("MRC-6.2.1-1", SendCompleted)
def work_completes_once_and_in_order(seen: SendCompleted) -> Outcome:
    incomplete = seen.sender.incomplete
    if seen.work is None:
        return Broken(
            f"work request {seen.completion.wr_id} completed again, or was never posted",
            "one completion for each work request",
        )
    if seen.work is not incomplete[0]:
        return Broken(f"{seen.work} completed before {incomplete[0]}", f"a completion of {incomplete[0]}")
    return MET if len(incomplete) > 1 else None


def _unearned(seen: SendCompleted) -> Work | None:
    work = seen.work
    succeeded = seen.completion.status is Status.SUCCESS
    return work if work and succeeded and work.last > seen.sender.acked and work.data is not None else None


def _all_sacked(sender: Sender, work: Work) -> bool:
    tracks = (sender.tracks.get(index) for index in range(work.first, work.last + 1))
    return all(track and track.reported_in is not None for track in tracks)


def _after_a_ghost(seen: SendCompleted, work: Work) -> bool:
    return Provocation.GHOST_ACK in seen.sender.provocations and not _all_sacked(seen.sender, work)


@rule("MRC-7.2.1-1", SendCompleted)
def only_a_transport_ack_completes(seen: SendCompleted) -> Outcome:
    work = _unearned(seen)
    if work is None or _after_a_ghost(seen, work):
        return None
    return Broken(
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
    return Broken(f"{work} succeeded after {Provocation.GHOST_ACK.value}", "no completion yet")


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


def _ends_the_connection(requirement: str, cause: Cause) -> None:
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


_ends_the_connection("MRC-6.2.4-1", Cause.NAK)
_ends_the_connection("MRC-7.2.1-2", Cause.NAK_AFTER_SACK)
_ends_the_connection("MRC-7.4.4-5", Cause.UNEXPECTED_EVENT)
_ends_the_connection("MRC-6.2.4-4", Cause.PROTECTION)
