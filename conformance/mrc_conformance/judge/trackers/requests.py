"""Works out the disposition of each request, from the specification alone."""

from collections.abc import Mapping
from functools import cache

from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import gaps
from mrc_conformance.judge.trackers.arrivals import NEW, Arrival, Disposition, NakCause, Trait
from mrc_conformance.judge.trackers.connection import FARTHEST, Connection
from mrc_spec import psn
from mrc_spec.constants import (
    ECN_CONGESTED,
    FINAL_OPCODES,
    FIRST_OPCODES,
    LAST_OPCODES,
    MRC_OPCODE_SPACE,
    ONLY_OPCODES,
    PMTUS,
    RC_RESPONSE_OPCODES,
    Opcode,
    Syndrome,
)
from mrc_spec.device import Region
from mrc_spec.packets import Packet, Probe, Trimmed, Write

PARTITION = 0x7FFF


def note_request(
    connection: Connection, frame: Frame, packet: Packet, regions: Mapping[int, Region]
) -> Arrival:
    """Classifies a request, records it on the connection, and returns its arrival."""
    index = connection.index_of(packet.bth.psn)
    disposition = _disposition(connection, packet, index)
    marked = packet.envelope.outermost.ecn == ECN_CONGESTED
    arrival = Arrival(
        frame, packet, index, disposition, connection.certain, connection.epoch, not connection.live, marked
    )
    if marked:
        connection.last_marked = frame.number
    if connection.at_responder:
        arrival.traits = _traits(connection, arrival)
        connection.place_in_window(arrival)
    if connection.coverage:
        gaps.note_request(connection, arrival)
    elif _is_misaddressed(connection, packet):
        # Taking it only warns, so nothing else may be held against a device that does, or does not.
        arrival.traits, arrival.sure = frozenset({Trait.MISADDRESSED}), False
    if disposition is NEW and not (connection.hooks.refusal and type(packet) is Write):
        _take(connection, arrival, regions)
    else:
        _note_unusual(connection, arrival, regions)
    if packet.bth.a and (arrival.disposition is NEW or arrival.disposition is Disposition.DUPLICATE):
        connection.ack_requests.append(arrival)
    connection.remember(arrival)
    return arrival


def _note_unusual(connection: Connection, arrival: Arrival, regions: Mapping[int, Region]) -> None:
    disposition, hooks = arrival.disposition, connection.hooks
    if disposition is NEW:
        arrival.disposition, arrival.refusal, hooks.refusal = Disposition.FORCED, hooks.refusal, None
    elif disposition is Disposition.FOREIGN:
        _take(connection, arrival, regions)
    elif disposition in (Disposition.DUPLICATE, Disposition.STALE):
        connection.duplicate_bytes += arrival.size
        connection.note_rival(arrival)
    elif disposition is Disposition.PROBE:
        connection.probe_bytes += arrival.size
        if arrival.sure and not connection.possible.has(arrival.index):
            connection.not_taken.append(arrival)  # The device could mistake its BTH.PSN for a write's.
    elif disposition is not Disposition.AFTER_ERROR:
        connection.not_taken.append(arrival)
        connection.has_outsiders |= disposition is Disposition.OUTSIDE


def _disposition(connection: Connection, packet: Packet, index: int) -> Disposition:
    bth, possible = packet.bth, connection.possible
    if packet.icrc_ok is False or bth.tver or bth.dqp != connection.qpn:
        return Disposition.DISCARDED
    if bth.p_key != connection.attributes.p_key and _is_in_another_partition(connection, bth.p_key):
        return Disposition.DISCARDED
    if connection.dead:
        return Disposition.AFTER_ERROR
    if type(packet) is Trimmed:
        return Disposition.TRIMMED
    if type(packet) is Probe:
        return Disposition.PROBE
    if index < connection.first_index or index < possible.cack - FARTHEST:
        return Disposition.STALE
    if possible.has(index):
        return Disposition.DUPLICATE
    if index > possible.cack + connection.widest_window and connection.knows_its_window:
        return Disposition.OUTSIDE
    if type(packet) is Write or (bth.opcode in MRC_OPCODE_SPACE and bth.opcode not in RC_RESPONSE_OPCODES):
        return NEW
    return Disposition.FOREIGN


def _is_misaddressed(connection: Connection, packet: Packet) -> bool:
    ip, attributes = packet.envelope.ip, connection.attributes
    return ip.src != attributes.peer_address or ip.dst != attributes.local_address


def _is_in_another_partition(connection: Connection, p_key: int) -> bool:
    facts = connection.context.facts
    known = (connection.attributes.p_key, facts.control_p_key)
    return Shows.P_KEY in facts.shows and all(key is None or (key ^ p_key) & PARTITION for key in known)


@cache
def _common_traits(ahead: bool, starts: bool, after_a_gap: bool, outer: bool, srv6: bool) -> frozenset[Trait]:
    holds = {
        Trait.AHEAD: ahead,
        Trait.AHEAD_OF_OTHER_MESSAGE: ahead and starts,
        Trait.AHEAD_OF_OWN_MESSAGE: after_a_gap and not starts,
        Trait.ENCAPSULATED: outer,
        Trait.DECAPSULATED: srv6 and not outer,
    }
    return frozenset(trait for trait, held in holds.items() if held)


def _traits(connection: Connection, arrival: Arrival) -> frozenset[Trait]:
    packet, index, context, possible = arrival.packet, arrival.index, connection.context, connection.possible
    ahead = index > possible.cack + 1 and index > connection.first_index
    starts, outer = packet.bth.opcode in FIRST_OPCODES, packet.envelope.outer is not None
    traits = _common_traits(ahead, starts, ahead and not possible.has(index - 1), outer, connection.srv6)

    first_psn, cack = connection.attributes.receive_psn, connection.certain.psns.cack
    reached = first_psn + (cack if cack >= connection.first_index else connection.first_index - 1)
    own = first_psn + index
    if reached // psn.HALF < own // psn.HALF:
        traits |= {Trait.ACROSS_SIGN_BIT if own // psn.HALF % 2 else Trait.ACROSS_WRAP}
    if index == possible.cack + connection.widest_window == possible.cack + connection.narrowest_window:
        traits |= {Trait.WINDOW_EDGE}
    for copy in connection.by_index.get(index, ()):
        if copy.disposition is Disposition.TRIMMED:
            traits |= {Trait.AFTER_TRIM}
    if context.endpoint_noise:
        traits |= {Trait.AFTER_ENDPOINT_NOISE}
    if context.udp_port != context.facts.udp_port:
        traits |= {Trait.CHANGED_UDP_PORT}
    if type(packet) is Trimmed and arrival.disposition is Disposition.TRIMMED:
        dscp, declared = packet.envelope.outermost.dscp, context.facts.dscps
        if Shows.DSCPS in context.facts.shows and dscp != context.dscps.trimmed:
            traits |= {Trait.LASTHOP}
        if context.is_a_run and dscp not in (declared.trimmed, declared.trimmed_lasthop):
            traits |= {Trait.CHANGED_DSCP}
    return traits


def _take(connection: Connection, arrival: Arrival, regions: Mapping[int, Region]) -> None:
    if connection.at_responder and (faults := _content_faults(connection, arrival, regions)):
        _add_faults(connection, faults)
        if not all(fault.optional for fault in faults):
            arrival.disposition = Disposition.INVALID
    connection.admit(arrival)
    if arrival.index in connection.receive_queue.immediates:
        _add_faults(connection, _resource_faults(connection, arrival))
    if connection.has_outsiders:
        _reconsider_outsiders(connection, regions)


def _add_faults(connection: Connection, faults: list[NakCause]) -> None:
    connection.faults += faults
    for fault in faults:
        fault.arrival.faults += (fault,)


def _reconsider_outsiders(connection: Connection, regions: Mapping[int, Region]) -> None:
    """Admits this epoch's packets that were beyond the window, if the window has moved to include them.

    The packets that moved the window were sent later, but may reach the device first.
    """
    outsiders = [each for each in connection.not_taken if each.disposition is Disposition.OUTSIDE]
    connection.has_outsiders = False  # so that taking one of them does not come back here
    for untaken in outsiders:
        inside = untaken.index <= connection.possible.cack + connection.widest_window
        if inside and untaken.epoch == connection.epoch and not connection.possible.has(untaken.index):
            connection.not_taken.remove(untaken)
            untaken.disposition = NEW
            if untaken.nack_reason is None:
                _take(connection, untaken, regions)
    connection.has_outsiders = bool(outsiders)


def _content_faults(
    connection: Connection, arrival: Arrival, regions: Mapping[int, Region]
) -> list[NakCause]:
    packet = arrival.packet
    if type(packet) is not Write:
        optional = ("R16", "nak", "drop") if arrival.disposition is Disposition.FOREIGN else None
        why = f"opcode 0x{packet.bth.opcode:02X}"
        return [NakCause(arrival, ("MRC-6.3.5-1",), Syndrome.INVALID_REQUEST, why, optional)]
    faults = _length_faults(arrival, packet, connection.attributes.pmtu)
    if connection.context.is_a_run and (packet.payload or packet.reth.dmalen):
        faults += _access_faults(arrival, packet, regions.get(packet.reth.r_key))
    return faults


def _length_faults(arrival: Arrival, write: Write, pmtu: int) -> list[NakCause]:
    faults, opcode, size, dmalen = [], write.bth.opcode, write.payload_size, write.reth.dmalen
    if not pmtu:  # A capture does not show the QP's PMTU, so take the one that demands least.
        pmtu = size if size in PMTUS and opcode not in FINAL_OPCODES else PMTUS[-1]
    smallest = 0 if opcode in ONLY_OPCODES else 1 if opcode in LAST_OPCODES else pmtu
    if not smallest <= size <= pmtu:
        why = f"{Opcode(opcode).name} with {size} bytes at PMTU {pmtu}"
        faults.append(NakCause(arrival, ("MRC-6.3.5-3",), Syndrome.INVALID_REQUEST, why))
    if size > dmalen or (opcode in ONLY_OPCODES and size != dmalen):
        why = f"{Opcode(opcode).name} with {size} bytes and dmalen {dmalen}"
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
            held.traits = held.traits - {Trait.FILLS_STASH} | {trait}
    return faults
