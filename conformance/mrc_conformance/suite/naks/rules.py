"""Invalid requests, which must get a transport NAK: the rules."""

from mrc_conformance.judge.needs import BREACH_AT_RESPONDER, Needs, Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import Accepted, NakSeen, Rejected, StateSeen
from mrc_conformance.suite.shared.acceptance import VALID_PACKETS, is_no_error, must_be_taken, size_doubts
from mrc_conformance.suite.shared.immediates import immediate_is_kept
from mrc_conformance.suite.shared.naks import earns_a_nak
from mrc_conformance.suite.shared.no_effect import is_not_counted
from mrc_spec.constants import Syndrome
from mrc_spec.device import Hook, QpState, Status

immediate_is_kept(
    "MRC-6.3.5-5", Trait.OVERFLOWS_STASH, "was held over the limit with no NAK", exercises=False
)
must_be_taken(
    "MRC-6.3.5-5", Trait.OVERFLOWS_STASH, "went over the WriteIMM limit with no NAK", exercises=False
)
is_no_error(
    "MRC-6.3.5-1",
    Disposition.FOREIGN,
    "has another transport's opcode and drew no NAK",
    capture=BREACH_AT_RESPONDER,
)


@rule("MRC-6.3.5-6", Accepted, capture=Needs(to_pass=Shows.ARRIVED))
def disorder_draws_no_nak(seen: Accepted) -> Outcome:
    """The order in which packets arrive must never be treated as an error.

    This rule passes when a Middle or Last packet that arrived before its predecessor is accepted, and never
    fails.
    """
    return MET if Trait.AHEAD_OF_OWN_MESSAGE in seen.arrival.traits else None


@rule("MRC-6.3.5-6", NakSeen, capture=Needs(to_pass=Shows.ARRIVED))
def sequence_naks_are_never_sent(seen: NakSeen) -> Outcome:
    """A responder must never send a PSN sequence error NAK, whatever the order in which packets arrive."""
    return (
        Violation("a PSN sequence error NAK", "no NAK")
        if seen.nak.aeth.syndrome == Syndrome.SEQUENCE_ERROR
        else None
    )


@rule("MRC-6.3.5-6", Rejected)
def opcode_order_is_no_invalid_request(seen: Rejected) -> Outcome:
    """A responder must not treat reordering as an opcode sequence error.

    The rule fails if a valid packet that arrived ahead of a hole gets NAK invalid request. It holds back for
    a packet with an immediate value, where RQMSN or the WriteIMM limit is a likelier cause.
    """
    if seen.syndrome != Syndrome.INVALID_REQUEST or Trait.AHEAD not in seen.arrival.traits:
        return None
    if seen.arrival.disposition is not Disposition.NEW or seen.arrival.immediate is not None:
        return None  # Something other than its order is a likelier reason for this NAK.
    return Violation(
        f"{seen.arrival} arrived out of order, and {seen.how}",
        "no NAK",
        symptom_of=VALID_PACKETS,
        assumes=size_doubts(seen),
    )


earns_a_nak("MRC-6.3.5-1", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-2")
earns_a_nak("MRC-6.3.5-3", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-4", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-5")
is_not_counted("MRC-6.3.5-1", Disposition.FOREIGN, "has another transport's opcode", exercises=False)


def _has_ended_in_error(seen: StateSeen) -> bool:
    return seen.state is QpState.ERROR and seen.connection.dead and bool(seen.connection.answered_faults)


@rule("MRC-6.3.5-7", StateSeen)
def receives_are_flushed(seen: StateSeen) -> Outcome:
    """Once a responder's QP has sent a NAK and entered ERROR, each of its receives should complete.

    That includes a receive that is posted afterwards, unless the device refuses the post. The rule waits for
    the reply timeout, and passes when at least one receive has been flushed and none is left.
    """
    queue = seen.connection.receive_queue
    if not _has_ended_in_error(seen):
        return None
    if queue.wr_ids:
        when = "after" if queue.wr_ids[0] in queue.posted_in_error else "before"
        return Violation(f"a receive that was posted {when} the QP's error never completed", Status.FLUSHED)
    return MET if Status.FLUSHED in queue.failures else None


@rule("MRC-6.3.5-8", StateSeen)
def errors_are_reported(seen: StateSeen) -> Outcome:
    """Software should hear of the error that ended a responder's QP.

    Any asynchronous event on the QP will do, and so will a receive that completes with an error other than a
    flush. The rule holds back unless the agent has the error_events hook.
    """
    connection = seen.connection
    if not _has_ended_in_error(seen) or Hook.ERROR_EVENTS not in seen.context.facts.hooks:
        return None
    if connection.owes_an_event:
        why = connection.answered_faults[0].why
        return Violation(f"{why} ended the QP, and no event or completion says so", "an asynchronous event")
    return MET
