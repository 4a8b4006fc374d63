"""Which packets a responder takes, and how it acknowledges them: the rules."""

from mrc_conformance.judge.needs import (
    AT_RESPONDER,
    BREACH_AT_RESPONDER,
    ONE_FRAME,
    Needs,
    Shows,
    breach,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import (
    Accepted,
    AckSeen,
    Closed,
    CompletionSeen,
    EndpointAnswer,
    FeedbackSeen,
    NackSeen,
    Placement,
    Quiet,
    Rejected,
)
from mrc_conformance.suite.shared.acceptance import VALID_PACKETS, is_no_error, must_be_taken, size_doubts
from mrc_conformance.suite.shared.fields import ends
from mrc_conformance.suite.shared.immediates import immediate_is_kept
from mrc_conformance.suite.shared.no_effect import is_not_counted, leaves_memory_and_queues_alone
from mrc_conformance.suite.shared.trim_nacks import owes_trim_nack
from mrc_spec import psn
from mrc_spec.constants import NackReason, Syndrome
from mrc_spec.device import Capability

_DISCARDED = "fails a header check"
_OUTSIDE = "lies outside the window"


@rule("MRC-6.4-1", AckSeen, assumes=(), capture=ONE_FRAME)
def acks_advertise_no_credits(seen: AckSeen) -> Outcome:
    """The credit field in the AETH of every transport ACK must be 0x1F."""
    credit = seen.ack.aeth.syndrome
    return (
        MET
        if credit == Syndrome.ACK
        else Violation(f"the AETH's credit field is 0x{credit:02X}, not 0x1F", "credit 0x1F")
    )


@rule("MRC-6.3.1-4", Quiet, capture=AT_RESPONDER)
def ack_requests_are_acknowledged(seen: Quiet) -> Outcome:
    """Once a packet with the ack-request bit and all before it have arrived, a transport ACK must cover it.

    This is judged after the settle time, and one ACK may cover several requests (reading R14). The rule only
    warns while a hole remains at a higher PSN. It holds back for a packet that may have been outside the
    window, and after an error on the connection.
    """
    connection = seen.connection
    due = [
        arrival
        for arrival in connection.ack_requests
        if arrival.sure and arrival.index <= connection.certain.psns.cack
    ]
    if not due or not connection.healthy:
        return None
    latest = max(due, key=lambda arrival: arrival.index)
    if connection.replies.highest_ack >= latest.index:
        return MET
    message = f"{latest} asked for an acknowledgement and all before it have arrived, but no ACK covers it"
    # A later hole makes this a warning: RC has no such case, and §7.5.2's example waits until none is left.
    later_hole = bool(connection.possible.ahead)
    return Violation(message, f"ACK psn {latest.index:+d}", latest.number, warning=later_hole)


@rule("MRC-6.3.1-4", AckSeen, capture=breach(Shows.SENT | Shows.START))
def ack_counts_finished_messages(seen: AckSeen) -> Outcome:
    """AETH.msn must count the messages that have finished (reading R14).

    The rule fails if it counts more than can have arrived whole and in order. Fewer than the ACK covers only
    warns, because RC may send an ACK before its message has finished. It holds back for an ACK that is behind
    an earlier cumulative acknowledgement or passes a hole, and after an error on the connection.
    """
    connection, msn = seen.connection, seen.ack.aeth.msn
    if not connection.healthy or not connection.confirmed <= seen.index <= connection.possible.cack:
        return None
    most = connection.messages_through(connection.possible.cack)
    least = connection.messages_through(seen.index) - 1 + seen.context.facts.first_msn
    if psn.diff(msn, most) > 0:
        return Violation(
            f"AETH.msn is {msn}, but only {most} messages can have finished", f"msn {most} at most"
        )
    # RC lets an ACK go out before its message has finished.
    return (
        Violation(
            f"AETH.msn is {msn} in an ACK that covers {least} messages", f"msn {least} at least", warning=True
        )
        if psn.diff(msn, least) < 0
        else None
    )


_DUPLICATES = Needs(Shows.ARRIVED, part="a capture does not show whether it completed anything again")


@rule("MRC-6.3.1-5", Closed, capture=_DUPLICATES)
def duplicates_are_acknowledged(seen: Closed) -> Outcome:
    """A duplicate with the ack-request or rtx bit must get an ACK or a SACK.

    It must be a transport ACK if the duplicate has the ack-request bit and is at or below cack_psn. A PSN
    from before the connection, or more than 32,768 behind, may get silence unless reading R15 is pinned. The
    rule holds back if the duplicate was NACKed, if the first copy may not have been processed yet, and after
    an error on the connection.
    """
    arrival, connection, bth = seen.arrival, seen.connection, seen.arrival.packet.bth
    if not connection.healthy or not (bth.a or bth.rtx) or arrival.nack_reason:
        return None
    answered = max(connection.replies.last_ack, connection.replies.last_sack) > arrival.number
    if arrival.disposition is Disposition.STALE and len(connection.live) == 1:
        option = "acknowledged" if answered else "silence"
        return violation_only(seen.context.readings.judge("R15", {option}, f"{arrival} is an old duplicate"))
    if not arrival.repeats_known_packet:
        return None
    # Only a transport ACK completes a work request, so a SACK cannot replace an ACK that was lost.
    if bth.a and arrival.index <= arrival.known.psns.cack and connection.replies.last_ack < arrival.number:
        return Violation(f"a duplicate of {arrival} asked for an acknowledgement and got no ACK", "ACK")
    if not answered and arrival.index <= arrival.known.psns.cack:
        return Violation(f"a retransmitted duplicate of {arrival} got no reply", "ACK or SACK")
    if not answered:
        return Violation(f"a duplicate of {arrival}, inside the window, got no reply", "SACK")
    return MET


@rule("MRC-6.3-3", Quiet, capture=AT_RESPONDER)
def every_kind_of_reply_can_be_sent(seen: Quiet) -> Outcome:
    """A responder must be able to send transport ACKs, SACKs and NACKs.

    The rule passes once one connection has carried all three. It fails only if one kind is missing when all
    were owed: a packet with the ack-request bit has arrived, no hole remains, and a NACK was sent or was due
    for a forced refusal or a trimmed write. It does not fail after an error on the connection.
    """
    connection = seen.connection
    if connection.replies.last_ack and connection.replies.last_sack and connection.replies.last_nack:
        return MET
    if not connection.healthy:
        return None
    asked = any(a.sure and a.index <= connection.certain.psns.cack for a in connection.ack_requests)
    trim_nack = Capability.TRIM_NACK in seen.context.facts.capabilities
    refused = any(
        a.disposition is Disposition.FORCED or (trim_nack and owes_trim_nack(connection, a))
        for a in connection.live
    )
    if not (asked and (refused or connection.replies.last_nack) and not connection.possible.ahead):
        return None
    missing = (
        "ACK" if not connection.replies.last_ack else "SACK" if not connection.replies.last_sack else "NACK"
    )
    return Violation(f"an ACK, a SACK and a NACK were all owed, and no {missing} has been sent", missing)


@rule("MRC-6.3.1-5", CompletionSeen)
def duplicates_complete_nothing(seen: CompletionSeen) -> Outcome:
    """A duplicate of a WriteIMM must not complete another receive.

    The rule fails if a completion has a duplicate's immediate value, and no WriteIMM that is still to
    complete carried that value.
    """
    if seen.source and seen.source.disposition in (Disposition.DUPLICATE, Disposition.STALE):
        return Violation(f"a duplicate of {seen.source} completed a receive", "no completion")
    return None


immediate_is_kept(
    "MRC-6.3-2", Trait.AHEAD_OF_OWN_MESSAGE, "arrived before the rest of its message", exercises=True
)


@rule(VALID_PACKETS, Accepted, capture=BREACH_AT_RESPONDER)
def the_window_reaches_its_edge(seen: Accepted) -> Outcome:
    """Every PSN from ePSN up to ePSN + max_psn_range - 1 must be treated as valid.

    This rule passes when a packet at the last of those PSNs is accepted, with dynamic MPR off. It never
    fails.
    """
    return MET if Trait.WINDOW_EDGE in seen.arrival.traits else None


@rule(VALID_PACKETS, Rejected, capture=BREACH_AT_RESPONDER)
def valid_packets_are_not_rejected(seen: Rejected) -> Outcome:
    """A valid packet inside the PSN window must be accepted, or refused with a resource NACK.

    The rule fails if the responder drops it, refuses it with another NACK, or, with no cause, sends a NAK or
    moves the QP to ERROR. A drop or a NACK is judged only if the packet was inside the window whatever the
    device had processed by then. Only the first rejection on a connection is judged.
    """
    if seen.arrival.disposition not in (Disposition.NEW, Disposition.FORCED):
        return None
    return Violation(
        f"{seen.arrival} is valid and inside the window, yet it {seen.how}",
        f"{seen.arrival} taken",
        assumes=size_doubts(seen),
    )


must_be_taken(
    "MRC-6.3-1",
    Trait.AHEAD_OF_OTHER_MESSAGE,
    "arrived before the rest of an earlier message",
    capture=AT_RESPONDER,
)
must_be_taken("MRC-6.3.1-2", Trait.AHEAD, "arrived ahead of ePSN", capture=AT_RESPONDER)
is_no_error(
    "MRC-6.3.1-1",
    Disposition.DISCARDED,
    "fails a header check and is to be dropped in silence",
    capture=BREACH_AT_RESPONDER,
)
is_no_error("MRC-6.3.1-5", Disposition.DUPLICATE, "is a valid duplicate", capture=_DUPLICATES)
is_no_error("MRC-6.3.1-5", Disposition.STALE, "lies less than 2^23 behind ePSN", capture=_DUPLICATES)
is_no_error("MRC-6.3.1-6", Disposition.OUTSIDE, "lies outside the window and is to change nothing")
is_not_counted("MRC-6.3.1-1", Disposition.DISCARDED, _DISCARDED, exercises=False, capture=BREACH_AT_RESPONDER)
is_not_counted(
    "MRC-6.3.1-6",
    Disposition.OUTSIDE,
    _OUTSIDE,
    exercises=False,
    capture=breach(Shows.ARRIVED | Shows.WINDOW),
)
leaves_memory_and_queues_alone("MRC-6.3.1-1", Disposition.DISCARDED, _DISCARDED)
leaves_memory_and_queues_alone("MRC-6.3.1-6", Disposition.OUTSIDE, _OUTSIDE)


def _draws_no_reply(requirement: str, disposition: Disposition, description: str) -> None:
    """Registers the rules that a packet with this disposition is dropped in silence."""

    @rule(requirement, FeedbackSeen)
    def no_feedback(seen: FeedbackSeen) -> Outcome:
        """A packet that fails a header check, or lies outside the window, must get no SACK or NACK.

        NACK PSN_OOR_WINDOW is allowed for a packet outside the window (reading R2). NACK NO_RESOURCE or
        UNEXP_EVENT after a failed header check only warns, because §7.5.3 allows a general error for a
        dropped packet. The rule holds back if the request that a reply answers cannot be identified.
        """
        if seen.trigger is None or seen.trigger.disposition is not disposition:
            return None
        reason = seen.nack.neth.nack_reason if isinstance(seen, NackSeen) else None
        if disposition is Disposition.OUTSIDE and reason == NackReason.PSN_OOR_WINDOW:
            return None  # reading R2
        # RC drops it in silence, but §7.5.3 allows a general error for a packet that was dropped.
        general = disposition is Disposition.DISCARDED and reason in (
            NackReason.NO_RESOURCE,
            NackReason.UNEXP_EVENT,
        )
        return Violation(
            f"frame {seen.trigger.number} {description}, yet it was answered", "no reply", warning=general
        )

    @rule(requirement, AckSeen)
    def no_ack(seen: AckSeen) -> Outcome:
        """A packet that fails a header check, or lies outside the window, must get no transport ACK.

        The rule fails only if every request since the responder last settled was of that kind. It holds back
        on a connection where the device has sent more ACKs than there were requests.
        """
        live = seen.connection.live
        if (
            live
            and all(arrival.disposition is disposition for arrival in live)
            and not seen.connection.replies.repeats_acks
        ):
            return Violation(f"frame {live[-1].number} {description}, yet it drew an ACK", "no reply")
        return None


_draws_no_reply("MRC-6.3.1-1", Disposition.DISCARDED, _DISCARDED)
_draws_no_reply("MRC-6.3.1-6", Disposition.OUTSIDE, _OUTSIDE)


@rule("MRC-6.3.1-1", EndpointAnswer)
def a_damaged_endpoint_request_is_not_answered(seen: EndpointAnswer) -> Outcome:
    """An endpoint request with a bad iCRC must get no response, since nothing in it can be trusted."""
    if seen.exchange is None or seen.exchange.request.icrc_ok is not False:
        return None
    return Violation(
        f"the endpoint request in frame {seen.exchange.frame.number} has a bad iCRC, and was answered",
        "no reply",
    )


@rule("MRC-6.3.1-6", Closed)
def out_of_window_gets_silence_or_a_nack(seen: Closed) -> Outcome:
    """A packet beyond the window may get either silence or a NACK (reading R2).

    The rule records which, and fails only if the reading is pinned to the other. It holds back after an error
    on the connection.
    """
    if seen.arrival.disposition is not Disposition.OUTSIDE or not seen.connection.healthy:
        return None
    option, behaviour = ("silence", "no reply") if seen.arrival.nack_reason is None else ("nack", "a NACK")
    return violation_only(
        seen.context.readings.judge("R2", {option}, f"a packet beyond the window drew {behaviour}")
    )


@rule("MRC-6.3.1-5", Placement)
def duplicates_are_not_placed_again(seen: Placement) -> Outcome:
    """A duplicate's payload should not be placed again, since it can overwrite a reused buffer.

    MRC does not say so, and so this only warns unless reading R33 is pinned. The rule holds back if the first
    copy may not have been processed yet, or if memory still holds the same bytes from that copy.
    """
    if not (seen.arrival.repeats_known_packet or seen.arrival.disposition is Disposition.STALE):
        return None
    option = "placed_again" if seen.placed else "not_placed"
    behaviour = (
        f"a duplicate of {seen.arrival} was {option.replace('_', ' ')} in a buffer that had been reused"
    )
    return violation_only(seen.context.readings.judge("R33", {option}, behaviour))


@rule("MRC-6.3.1-7", Placement)
def misaddressed_packets_are_not_placed(seen: Placement) -> Outcome:
    """A write whose source or destination IP address is not the connection's should not reach memory.

    Under SRv6 the inner addresses count. The rule passes once the write has had the settle time.
    """
    if Trait.MISADDRESSED not in seen.arrival.traits:
        return None
    ip, attributes = seen.arrival.packet.envelope.ip, seen.connection.attributes
    if seen.placed:
        own = ends(attributes.peer_address, attributes.local_address)
        return Violation(
            f"{seen.arrival} went {ends(ip.src, ip.dst)} on a connection {own}, yet its payload is in memory",
            "memory unchanged",
        )
    return MET if seen.arrival.epoch < seen.connection.epoch else None


@rule("MRC-6.3.1-7", EndpointAnswer)
def misaddressed_endpoint_requests_get_no_answer(seen: EndpointAnswer) -> Outcome:
    """An endpoint request for another IP address should not be answered, or a dead host would look alive."""
    if seen.exchange is None or not seen.exchange.misaddressed:
        return None
    ip = seen.exchange.request.envelope.ip
    return Violation(f"an endpoint request that went {ends(ip.src, ip.dst)} was answered", "no response")
