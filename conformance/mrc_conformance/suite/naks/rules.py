"""Invalid requests, which must get a transport NAK: the rules."""

from mrc_conformance.judge.needs import BREACH_AT_RESPONDER, Needs, Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import Accepted, NakSeen, Rejected
from mrc_conformance.suite.shared.acceptance import VALID_PACKETS, is_no_error, must_be_taken
from mrc_conformance.suite.shared.immediates import immediate_is_kept
from mrc_conformance.suite.shared.naks import earns_a_nak
from mrc_conformance.suite.shared.no_effect import is_not_counted
from mrc_spec.constants import Syndrome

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
        f"{seen.arrival} arrived out of order, and {seen.how}", "no NAK", symptom_of=VALID_PACKETS
    )


earns_a_nak("MRC-6.3.5-1", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-2")
earns_a_nak("MRC-6.3.5-3", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-4", capture=BREACH_AT_RESPONDER)
earns_a_nak("MRC-6.3.5-5")
is_not_counted("MRC-6.3.5-1", Disposition.FOREIGN, "has another transport's opcode", exercises=False)
