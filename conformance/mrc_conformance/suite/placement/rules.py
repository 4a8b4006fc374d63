"""Placing payload in memory, and completing a WriteIMM: the rules."""

from mrc_conformance.judge.needs import BREACH_ANYWHERE, Shows, breach
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import (
    CompletionMissing,
    CompletionSeen,
    NakSeen,
    Placement,
    StrayBytes,
)
from mrc_conformance.suite.shared.acceptance import must_be_taken
from mrc_conformance.suite.shared.immediates import COMPLETIONS, immediate_is_kept, immediate_text
from mrc_conformance.suite.shared.naks import NO_RECEIVE, earns_a_nak
from mrc_spec.constants import RNR_SYNDROMES


@rule(COMPLETIONS, CompletionSeen)
def completions_come_in_order_and_once(seen: CompletionSeen) -> Outcome:
    """WriteIMMs must complete in the order sent, once each, with their own immediate values.

    Each must use the oldest receive that is posted. The rule passes only on a WriteIMM that arrived ahead of
    a hole. A completion for a packet that the responder should not have taken is left to the requirement on
    that packet.
    """
    source, due, value = seen.source, seen.due, immediate_text(seen.completion.immediate)
    if source is None:
        expected = f"completion with {immediate_text(due.immediate)}" if due else "no completion"
        return Violation(f"a receive completed with {value}, which was never sent", expected)
    if not seen.source_pending:
        return (
            Violation(f"{source} completed a receive again", "one completion")
            if source.disposition in (Disposition.NEW, Disposition.DUPLICATE)
            else None
        )
    if due and source is not due:
        return Violation(
            f"{source} completed before {due}", f"completion with {immediate_text(due.immediate)}"
        )
    if (
        seen.connection.receive_queue.wr_ids
        and seen.completion.wr_id != seen.connection.receive_queue.wr_ids[0]
    ):
        oldest = seen.connection.receive_queue.wr_ids[0]
        return Violation(
            f"{source} completed receive {seen.completion.wr_id}, but the oldest posted is {oldest}",
            f"a completion of receive {oldest}",
        )
    return MET if Trait.AHEAD in source.traits else None


@rule(COMPLETIONS, CompletionMissing)
def every_write_with_immediate_completes(seen: CompletionMissing) -> Outcome:
    """A WriteIMM must complete a receive once it and all earlier packets have arrived.

    The rule fails if no completion has come after the reply timeout. It holds back after an error on the
    connection.
    """
    return Violation(
        f"{seen.arrival} never completed", f"completion with {immediate_text(seen.arrival.immediate)}"
    )


@rule("MRC-6.3.2-2", CompletionSeen)
def completion_waits_for_earlier_requests(seen: CompletionSeen) -> Outcome:
    """A WriteIMM must not complete before all earlier requests have been placed.

    The rule fails if it completes while an earlier PSN has not been sent, or although it or an earlier packet
    must be NAKed. A request whose NAK is optional does not count.
    """
    for fault in seen.connection.faults:
        if seen.source and not fault.optional and fault.arrival.index <= seen.source.index:
            return Violation(
                f"{seen.source} completed, though {fault.arrival} was {fault.why}", "no completion"
            )
    hole = seen.connection.possible.cack + 1
    if seen.source and seen.source_pending and seen.source.index > hole:
        return Violation(f"{seen.source} completed while psn {hole:+d} had not been sent", "no completion")
    return None


immediate_is_kept(
    "MRC-6.3.3-1", Trait.FILLS_STASH, "was one of max_wimm_inflight values held", exercises=True
)
must_be_taken("MRC-6.3.3-1", Trait.FILLS_STASH, "is a WriteIMM within the limit", exercises=False)
earns_a_nak(NO_RECEIVE, capture=BREACH_ANYWHERE)


@rule(NO_RECEIVE, NakSeen, capture=breach(Shows.ANY))
def receiver_not_ready_is_never_sent(seen: NakSeen) -> Outcome:
    """A responder must never send an RNR NAK.

    MRC answers a WriteIMM with no receive posted by NAK remote operational error instead.
    """
    return (
        Violation("an RNR NAK, which MRC does not have", "NAK REMOTE_OPERATIONAL_ERROR")
        if seen.nak.aeth.syndrome in RNR_SYNDROMES
        else None
    )


def _overdue(seen: Placement) -> bool:
    """Returns whether the packet was accepted, and has had the settle time to reach memory."""
    arrival, connection = seen.arrival, seen.connection
    if (
        arrival.disposition is not Disposition.NEW
        or arrival.faults
        or arrival.nack_reason
        or arrival.epoch == connection.epoch
    ):
        return False
    return (
        connection.settled.psns.has(arrival.index)
        if connection.healthy
        else arrival.index <= connection.replies.settled_ack
    )


@rule("MRC-6.3.2-1", Placement)
def payload_does_not_wait_for_earlier_packets(seen: Placement) -> Outcome:
    """A payload should be placed when it arrives, without waiting for earlier packets.

    The rule reads memory while a hole remains before a valid packet that has had the settle time. It holds
    back if the packet was NACKed or may have been outside the window, and after an error on the connection.
    """
    if not _overdue(seen) or seen.arrival.index <= seen.connection.possible.cack:
        return None
    return (
        MET
        if seen.placed
        else Violation(
            f"{seen.arrival} is not in memory while a hole remains before it", "its payload in memory"
        )
    )


@rule("MRC-6.3.2-2", Placement, assumes=())
def completion_finds_all_earlier_data_in_memory(seen: Placement) -> Outcome:
    """Once a WriteIMM has completed, its own payload and that of every earlier packet must be in memory.

    The rule passes only on a packet that arrived after the WriteIMM's final packet. It does not judge a copy
    that was NACKed, or one that an overlapping write may have replaced.
    """
    arrival, connection = seen.arrival, seen.connection
    if (
        arrival.disposition is not Disposition.NEW
        or arrival.nack_reason
        or arrival.index > connection.receive_queue.completed_through
    ):
        return None
    if not seen.placed:
        last = connection.receive_queue.completed_through
        message = f"the WriteIMM at {last:+d} has completed, but {arrival} is not in memory"
        return Violation(message, "its payload in memory", symptom_of="MRC-6.3.2-4")
    completed = connection.by_index.get(connection.receive_queue.completed_through, ())
    overtaken = any(
        copy.disposition is Disposition.NEW and copy.number < arrival.number for copy in completed
    )
    return MET if overtaken else None


@rule("MRC-6.3.2-4", Placement)
def payload_lands_at_its_address(seen: Placement) -> Outcome:
    """Each accepted payload must be in memory at its packet's RETH address.

    A packet is judged only after the settle time, and once its whole message has been acknowledged. The rule
    does not judge a copy that was NACKed, or one that an overlapping write may have replaced. After an error
    on the connection, it judges only packets that a transport ACK had covered.
    """
    # A device may delay placement until the message is whole. MRC-6.3.2-1 judges that.
    if not _overdue(seen) or seen.arrival.index > seen.connection.whole_through:
        return None
    return (
        MET
        if seen.placed
        else Violation(
            f"{seen.arrival} was acknowledged, but its payload is not at its address", "its payload in memory"
        )
    )


@rule("MRC-6.3.2-4", StrayBytes)
def no_other_byte_changes(seen: StrayBytes) -> Outcome:
    """A responder must change no byte of a memory region other than those that packets address.

    The rule fails on a byte that holds neither the region's initial fill nor the payload of a packet that was
    sent to that address.
    """
    return Violation(
        f"byte {seen.offset} of the region at {seen.region.address:#x} is 0x{seen.found:02X}, "
        f"which no packet put there; it should be 0x{seen.expected:02X}",
        f"0x{seen.expected:02X}",
    )
