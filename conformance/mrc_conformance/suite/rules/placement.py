"""Where payloads land, and when (§6.3.2)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate
from mrc_conformance.judge.trackers.observations import Placement, StrayBytes


def _overdue(seen: Placement) -> bool:
    """Whether the packet was taken, and has had the settle time to reach memory."""
    arrival, connection = seen.arrival, seen.connection
    if (
        arrival.fate is not Fate.NEW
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
        else Broken(
            f"{seen.arrival} is not in memory while a hole remains before it", "its payload in memory"
        )
    )


@rule("MRC-6.3.2-2", Placement, assumes=())
def completion_finds_all_earlier_data_in_memory(seen: Placement) -> Outcome:
    arrival, connection = seen.arrival, seen.connection
    if arrival.fate is not Fate.NEW or arrival.nack_reason or arrival.index > connection.completed_through:
        return None
    if not seen.placed:
        message = (
            f"the WriteIMM at {connection.completed_through:+d} has completed, but {arrival} is not in memory"
        )
        return Broken(message, "its payload in memory", symptom_of="MRC-6.3.2-4")
    completed = connection.by_index.get(connection.completed_through, ())
    overtaken = any(copy.fate is Fate.NEW and copy.number < arrival.number for copy in completed)
    return MET if overtaken else None


@rule("MRC-6.3.2-4", Placement)
def payload_lands_at_its_address(seen: Placement) -> Outcome:
    # A device may hold a message back until it is whole; that is for MRC-6.3.2-1 to say.
    if not _overdue(seen) or seen.arrival.index > seen.connection.whole_through:
        return None
    return (
        MET
        if seen.placed
        else Broken(
            f"{seen.arrival} was acknowledged, but its payload is not at its address", "its payload in memory"
        )
    )


@rule("MRC-6.3.2-4", StrayBytes)
def no_other_byte_changes(seen: StrayBytes) -> Outcome:
    return Broken(
        f"byte {seen.offset} of the region at {seen.region.address:#x} is 0x{seen.found:02X}, "
        f"which no packet put there; it should be 0x{seen.expected:02X}",
        f"0x{seen.expected:02X}",
    )


@rule("MRC-6.3.1-5", Placement)
def duplicates_are_not_placed_again(seen: Placement) -> Outcome:
    if not (seen.arrival.repeats_known_packet or seen.arrival.fate is Fate.STALE):
        return None
    option = "placed_again" if seen.placed else "not_placed"
    behaviour = (
        f"a duplicate of {seen.arrival} was {option.replace('_', ' ')} in a buffer that had been reused"
    )
    return objection(seen.context.readings.judge("R33", {option}, behaviour))
