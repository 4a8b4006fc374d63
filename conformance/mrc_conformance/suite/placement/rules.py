"""Placing payload in memory, and completing a WriteIMM: the rules."""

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
    if seen.connection.receives and seen.completion.wr_id != seen.connection.receives[0]:
        oldest = seen.connection.receives[0]
        return Violation(
            f"{source} completed receive {seen.completion.wr_id}, but the oldest posted is {oldest}",
            f"a completion of receive {oldest}",
        )
    return MET if Trait.AHEAD in source.traits else None


@rule(COMPLETIONS, CompletionMissing)
def every_write_with_immediate_completes(seen: CompletionMissing) -> Outcome:
    return Violation(
        f"{seen.arrival} never completed", f"completion with {immediate_text(seen.arrival.immediate)}"
    )


@rule("MRC-6.3.2-2", CompletionSeen)
def completion_waits_for_earlier_requests(seen: CompletionSeen) -> Outcome:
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
earns_a_nak(NO_RECEIVE)


@rule(NO_RECEIVE, NakSeen)
def receiver_not_ready_is_never_sent(seen: NakSeen) -> Outcome:
    return (
        Violation("an RNR NAK, which MRC does not have", "NAK REMOTE_OPERATIONAL_ERROR")
        if seen.nak.aeth.syndrome in RNR_SYNDROMES
        else None
    )


def _overdue(seen: Placement) -> bool:
    """Whether the packet was taken, and has had the settle time to reach memory."""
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
        else arrival.index <= connection.settled_ack
    )


@rule("MRC-6.3.2-1", Placement)
def payload_does_not_wait_for_earlier_packets(seen: Placement) -> Outcome:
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
    arrival, connection = seen.arrival, seen.connection
    if (
        arrival.disposition is not Disposition.NEW
        or arrival.nack_reason
        or arrival.index > connection.completed_through
    ):
        return None
    if not seen.placed:
        message = (
            f"the WriteIMM at {connection.completed_through:+d} has completed, but {arrival} is not in memory"
        )
        return Violation(message, "its payload in memory", symptom_of="MRC-6.3.2-4")
    completed = connection.by_index.get(connection.completed_through, ())
    overtaken = any(
        copy.disposition is Disposition.NEW and copy.number < arrival.number for copy in completed
    )
    return MET if overtaken else None


@rule("MRC-6.3.2-4", Placement)
def payload_lands_at_its_address(seen: Placement) -> Outcome:
    # A device may hold a message back until it is whole; that is for MRC-6.3.2-1 to say.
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
    return Violation(
        f"byte {seen.offset} of the region at {seen.region.address:#x} is 0x{seen.found:02X}, "
        f"which no packet put there; it should be 0x{seen.expected:02X}",
        f"0x{seen.expected:02X}",
    )
