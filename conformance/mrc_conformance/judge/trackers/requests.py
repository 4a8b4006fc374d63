"""Works out the disposition of each request, from the specification alone."""

from collections.abc import Mapping

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, NakCause, Trait
from mrc_conformance.judge.trackers.connection import LARGEST_MPR, Connection
from mrc_spec import psn
from mrc_spec.constants import (
    FIRST_OPCODES,
    LAST_OPCODES,
    MRC_OPCODE_SPACE,
    ONLY_OPCODES,
    RC_RESPONSE_OPCODES,
    Opcode,
    Syndrome,
)
from mrc_spec.device import Region
from mrc_spec.packets import Packet, Probe, Trimmed, Write

PARTITION = 0x7FFF
_FARTHEST_NAMEABLE = 1 << 15


def note_request(
    connection: Connection, frame: Frame, packet: Packet, regions: Mapping[int, Region], traits: set[Trait]
) -> Arrival:
    """Classifies a request, records it on the connection, and returns its arrival."""
    index = connection.index_of(packet.bth.psn)
    disposition = _disposition(connection, packet, index)
    arrival = Arrival(
        frame, packet, index, disposition, connection.certain, connection.epoch, not connection.live
    )
    arrival.traits = traits | _traits(connection, arrival)
    if arrival.marked:
        connection.last_marked = frame.number
    _place_in_window(connection, arrival)
    if disposition is Disposition.NEW and connection.hooks.refusal and isinstance(packet, Write):
        arrival.disposition, arrival.refusal, connection.hooks.refusal = (
            Disposition.FORCED,
            connection.hooks.refusal,
            None,
        )
    elif disposition in (Disposition.NEW, Disposition.FOREIGN):
        _take(connection, arrival, regions)
        _reconsider_outsiders(connection, regions)
    elif disposition in (Disposition.DUPLICATE, Disposition.STALE):
        connection.duplicate_bytes += packet.nominal_size
        connection.note_rival(arrival)
    elif disposition is Disposition.PROBE:
        connection.probe_bytes += packet.nominal_size
        if arrival.sure and not connection.possible.has(index):
            connection.not_taken.append(arrival)  # The device could mistake its BTH.PSN for a write's.
    elif disposition is not Disposition.AFTER_ERROR:
        connection.not_taken.append(arrival)
    if packet.bth.a and arrival.disposition in (Disposition.NEW, Disposition.DUPLICATE):
        connection.ack_requests.append(arrival)
    connection.remember(arrival)
    return arrival


def _disposition(connection: Connection, packet: Packet, index: int) -> Disposition:
    bth = packet.bth
    p_keys = (connection.attributes.p_key, connection.context.facts.control_p_key)
    in_partition = any(key is not None and not (key ^ bth.p_key) & PARTITION for key in p_keys)
    if packet.icrc_ok is False or bth.tver or bth.dqp != connection.qpn or not in_partition:
        return Disposition.DISCARDED
    if connection.dead:
        return Disposition.AFTER_ERROR
    if isinstance(packet, Trimmed):
        return Disposition.TRIMMED
    if isinstance(packet, Probe):
        return Disposition.PROBE
    if index < 0 or index < connection.possible.cack - _FARTHEST_NAMEABLE:
        return Disposition.STALE
    if connection.possible.has(index):
        return Disposition.DUPLICATE
    if _beyond_window(connection, index):
        return Disposition.OUTSIDE
    is_mrc_request = bth.opcode in MRC_OPCODE_SPACE and bth.opcode not in RC_RESPONSE_OPCODES
    return Disposition.NEW if is_mrc_request else Disposition.FOREIGN


def _beyond_window(connection: Connection, index: int) -> bool:
    widest = LARGEST_MPR * psn.MPR_UNIT if connection.dynamic_mpr else connection.window
    return index > connection.possible.cack + widest


def _place_in_window(connection: Connection, arrival: Arrival) -> None:
    """Records whether the arrival is certainly inside the window, or on the edge of a dynamic MPR."""
    distance = arrival.index - connection.certain.psns.cack
    # A dynamic MPR may shrink to one unit at any time, before any SACK says so.
    arrival.sure = arrival.index >= 0 and distance <= (
        psn.MPR_UNIT if connection.dynamic_mpr else connection.window
    )
    advertised = connection.replies.advertised_mpr * psn.MPR_UNIT
    if connection.dynamic_mpr and arrival.disposition is Disposition.NEW and distance == advertised:
        arrival.promised_mpr = connection.replies.advertised_mpr
        connection.promises.append(arrival)


def _traits(connection: Connection, arrival: Arrival) -> set[Trait]:
    packet, index, context = arrival.packet, arrival.index, connection.context
    hole, first_psn = connection.possible.cack + 1, connection.attributes.receive_psn
    starts_message = packet.bth.opcode in FIRST_OPCODES
    ahead = index > hole
    dscp = packet.envelope.outermost.dscp
    trimmed = arrival.disposition is Disposition.TRIMMED
    holds = {
        Trait.AHEAD: ahead,
        Trait.AHEAD_OF_OTHER_MESSAGE: ahead and starts_message,
        Trait.AHEAD_OF_OWN_MESSAGE: not starts_message and not connection.possible.has(index - 1),
        Trait.ACROSS_WRAP: (first_psn + connection.certain.psns.cack) // psn.MODULUS
        < (first_psn + index) // psn.MODULUS,
        Trait.ACROSS_SIGN_BIT: first_psn + connection.certain.psns.cack < psn.HALF <= first_psn + index,
        Trait.WINDOW_EDGE: index == hole + connection.window - 1 and not connection.dynamic_mpr,
        Trait.ENCAPSULATED: packet.envelope.outer is not None,
        Trait.DECAPSULATED: packet.envelope.outer is None and connection.srv6,
        Trait.AFTER_TRIM: any(
            copy.disposition is Disposition.TRIMMED for copy in connection.by_index.get(index, ())
        ),
        Trait.CHANGED_UDP_PORT: context.udp_port != context.facts.udp_port,
        Trait.LASTHOP: trimmed and dscp != context.dscps.trimmed,
        Trait.CHANGED_DSCP: trimmed
        and dscp not in (context.facts.dscps.trimmed, context.facts.dscps.trimmed_lasthop),
    }
    return {trait for trait, held in holds.items() if held}


def _take(connection: Connection, arrival: Arrival, regions: Mapping[int, Region]) -> None:
    _add_faults(connection, _content_faults(connection, arrival, regions))
    if any(not fault.optional for fault in arrival.faults):
        arrival.disposition = Disposition.INVALID
    connection.admit(arrival)
    if arrival.index in connection.receive_queue.immediates:
        _add_faults(connection, _resource_faults(connection, arrival))


def _add_faults(connection: Connection, faults: list[NakCause]) -> None:
    connection.faults += faults
    for fault in faults:
        fault.arrival.faults.append(fault)


def _reconsider_outsiders(connection: Connection, regions: Mapping[int, Region]) -> None:
    """Admits this epoch's packets that were beyond the window, if the window has moved to include them.

    The packets that moved the window were sent later, but may reach the device first.
    """
    for untaken in [
        g
        for g in connection.not_taken
        if g.disposition is Disposition.OUTSIDE and g.epoch == connection.epoch
    ]:
        if not _beyond_window(connection, untaken.index) and not connection.possible.has(untaken.index):
            connection.not_taken.remove(untaken)
            untaken.disposition = Disposition.NEW
            if untaken.nack_reason is None:
                _take(connection, untaken, regions)


def _content_faults(
    connection: Connection, arrival: Arrival, regions: Mapping[int, Region]
) -> list[NakCause]:
    packet = arrival.packet
    if not isinstance(packet, Write):
        optional = ("R16", "nak", "drop") if arrival.disposition is Disposition.FOREIGN else None
        why = f"opcode 0x{packet.bth.opcode:02X}"
        return [NakCause(arrival, ("MRC-6.3.5-1",), Syndrome.INVALID_REQUEST, why, optional)]

    faults = length_faults(arrival, packet, len(packet.payload), connection.attributes.pmtu)
    if packet.payload or packet.reth.dmalen:
        faults += _access_faults(arrival, packet, regions.get(packet.reth.r_key))
    return faults


def length_faults(arrival: Arrival, write: Write, size: int, pmtu: int) -> list[NakCause]:
    faults, opcode, reth = [], write.bth.opcode, write.reth
    smallest = 0 if opcode in ONLY_OPCODES else 1 if opcode in LAST_OPCODES else pmtu
    if not smallest <= size <= pmtu:
        why = f"{Opcode(opcode).name} with {size} bytes at PMTU {pmtu}"
        faults.append(NakCause(arrival, ("MRC-6.3.5-3",), Syndrome.INVALID_REQUEST, why))
    if size > reth.dmalen or (opcode in ONLY_OPCODES and size != reth.dmalen):
        why = f"{Opcode(opcode).name} with {size} bytes and dmalen {reth.dmalen}"
        faults.append(NakCause(arrival, ("MRC-6.3.5-4",), Syndrome.INVALID_REQUEST, why))
    return faults


def _access_faults(arrival: Arrival, write: Write, region: Region | None) -> list[NakCause]:
    access, bounds, nak = ("MRC-6.3.5-2",), ("MRC-6.2.2.2-5", "MRC-6.3.5-2"), Syndrome.REMOTE_ACCESS_ERROR
    if region is None:
        return [NakCause(arrival, access, nak, "a write with an unknown R_Key")]
    if not region.remote_write:
        return [NakCause(arrival, access, nak, "a write to a region without remote write access")]
    if not region.holds(write.reth.va, len(write.payload)):
        return [NakCause(arrival, bounds, nak, "a write outside its region")]
    if write.bth.opcode in FIRST_OPCODES and not region.holds(write.reth.va, write.reth.dmalen):
        why = "a message that would end outside its region"
        return [NakCause(arrival, bounds, nak, why, ("R12", "message_bounds", "packet_bounds"))]
    return []


def _resource_faults(connection: Connection, arrival: Arrival) -> list[NakCause]:
    """Returns the NAK causes for a WriteIMM that finds no receive posted, or exceeds the QP's limit."""
    faults = []
    waiting, limit = connection.receive_queue.immediates, connection.attributes.max_wimm
    if len(waiting) > len(connection.receive_queue.wr_ids):
        why = "a WriteIMM with no receive posted"
        faults.append(
            NakCause(waiting[max(waiting)], ("MRC-6.3.3-2",), Syndrome.REMOTE_OPERATIONAL_ERROR, why)
        )
    trait = None
    if len(waiting) > limit:
        why = f"WriteIMM number {len(waiting)} in flight, with a limit of {limit}"
        reading = ("R31", "no_spare_room", "spare_room")
        faults.append(NakCause(arrival, ("MRC-6.3.5-5",), Syndrome.INVALID_REQUEST, why, reading))
        trait = Trait.OVERFLOWS_STASH
    elif len(waiting) == limit and min(waiting) > connection.possible.cack:
        trait = Trait.FILLS_STASH
    if trait:
        for held in waiting.values():
            held.traits.discard(Trait.FILLS_STASH)
            held.traits.add(trait)
    return faults
