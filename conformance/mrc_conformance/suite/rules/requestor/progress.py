"""A requestor finishes its work, whatever lawful thing its peer has done."""

from collections.abc import Callable

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import Audited, Derailed, Finished
from mrc_conformance.judge.trackers.requestor.records import Provocation
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec import psn
from mrc_spec.device import Status

COMPLETES = "MRC-6.2.1-1"
_ALL_SUCCEED = "every work request sent, and completed with success"


def gave_up_for_good(sender: Sender) -> bool:
    """With endless retry, which MRC-7.4.2-4 is about."""
    exceeded = any(work.status is Status.RETRY_EXCEEDED for work in sender.failed)
    return exceeded and sender.attributes.retry_limit is None


@rule(COMPLETES, Derailed)
def work_completes(seen: Derailed) -> Outcome:
    return None if seen.provocation or gave_up_for_good(seen.sender) else Broken(seen.how, _ALL_SUCCEED)


def _comes_through(requirement: str, provocation: Provocation, *, exercises: bool = False) -> None:
    if exercises:

        @rule(requirement, Finished)
        def came_through(seen: Finished) -> Outcome:
            return MET if provocation in seen.sender.provocations else None

    @rule(requirement, Derailed)
    def is_not_derailed(seen: Derailed) -> Outcome:
        if seen.provocation is not provocation or gave_up_for_good(seen.sender):
            return None
        return Broken(f"after {provocation.value}, {seen.how}", _ALL_SUCCEED, symptom_of=COMPLETES)


_comes_through("MRC-6.2.4-3", Provocation.GHOST_ACK, exercises=True)
_comes_through("MRC-7.5.5.3-2", Provocation.ODD_BTH, exercises=True)
_comes_through("MRC-7.3-3", Provocation.ENDPOINT_NOISE, exercises=True)
_comes_through("MRC-7.5.3-9", Provocation.SILENT_LOSS, exercises=True)
_comes_through("MRC-7.5.3-8", Provocation.TRIM_NACK)
_comes_through("MRC-7.4.4-6", Provocation.OTHER_NACK)
_comes_through("MRC-7.4.4-3", Provocation.REPEATED_NACK)
_comes_through("MRC-7.4.2-3", Provocation.SILENCE)
_comes_through("MRC-7.5.4-2", Provocation.FOREIGN_MPR)
_comes_through("MRC-8.3.1-2", Provocation.COUNTER_WRAP)


def _works(requirement: str, applies: Callable[[Sender], bool], circumstance: str) -> None:
    @rule(requirement, Finished)
    def worked(seen: Finished) -> Outcome:
        return MET if applies(seen.sender) else None

    @rule(requirement, Derailed)
    def did_not_fail(seen: Derailed) -> Outcome:
        if seen.provocation or not applies(seen.sender) or gave_up_for_good(seen.sender):
            return None
        return Broken(f"{circumstance}, {seen.how}", _ALL_SUCCEED, symptom_of=COMPLETES)


_works(
    "MRC-7.5-1",
    lambda sender: sender.attributes.send_psn + sender.posted > psn.MODULUS,
    "across the PSN wrap",
)
_works("MRC-9.3.5.1-1", lambda sender: True in sender.envelopes, "with the outer header on its feedback")
_works(
    "MRC-9.3.5.1-2", lambda sender: sender.srv6 and False in sender.envelopes, "with decapsulated feedback"
)


@rule("MRC-8.3-2", Finished)
def a_waiting_qp_holds_up_no_other(seen: Finished) -> Outcome:
    return MET if seen.sender.others_wait else None


@rule("MRC-8.3-2", Audited)
def every_ready_qp_is_served(seen: Audited) -> Outcome:
    sender = seen.sender
    if seen.overdue and sender.backlog and sender.acked == sender.top and sender.others_wait:
        return Broken(
            f"QP 0x{sender.qpn:06X} has work and nothing in flight, and is not served while another waits",
            f"WRITE psn {sender.top + 1:+d}",
        )
    return None
