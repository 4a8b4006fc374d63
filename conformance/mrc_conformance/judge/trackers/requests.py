"""Works out the disposition of each request, from the specification alone."""

from collections.abc import Mapping
from functools import cache

from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import gaps
from mrc_conformance.judge.trackers.arrivals import NEW, TAKEN, TRIMMED, Arrival, Disposition, NakCause, Trait
from mrc_conformance.judge.trackers.connection import FARTHEST, Connection
from mrc_conformance.judge.trackers.context import Context
from mrc_spec.constants import (
    ECN_CONGESTED,
    FINAL_OPCODES,
    FIRST_OPCODES,
    FULL_MEMBER,
    LAST_OPCODES,
    MRC_OPCODE_SPACE,
    NOMINAL_HEADER_SIZE,
    ONLY_OPCODES,
    PMTUS,
    RC_RESPONSE_OPCODES,
    Opcode,
    Syndrome,
)
from mrc_spec.device import Region
from mrc_spec.packets import Packet, Probe, Trimmed, Write
from mrc_spec.psn import HALF

PARTITION = 0x7FFF
_IN_ORDER: frozenset[Trait] = frozenset()
_AHEAD = frozenset({Trait.AHEAD})
_AHEAD_OF_OTHER_MESSAGE = _AHEAD | {Trait.AHEAD_OF_OTHER_MESSAGE}
_AHEAD_OF_OWN_MESSAGE = _AHEAD | {Trait.AHEAD_OF_OWN_MESSAGE}
_FULL_SIZES = frozenset(PMTUS)


def note_request(
    connection: Connection, frame: Frame, packet: Packet, index: int, regions: Mapping[int, Region]
) -> Arrival:
    """Classifies a request, records it on the connection, and returns its arrival."""
    envelope, disposition = packet.envelope, _disposition(connection, packet, index)
    marked, size = (
        (envelope.outer or envelope.ip).ecn == ECN_CONGESTED,
        envelope.udp.length + NOMINAL_HEADER_SIZE,
    )
    known, alone = connection.certain, not connection.live
    arrival = Arrival(frame, packet, index, disposition, known, connection.epoch, alone, marked, size)
    if marked:
        connection.last_marked = frame.number
    if connection.at_responder:
        arrival.traits = _traits(connection, packet, index)
        if disposition is TRIMMED:
            arrival.traits |= _traits_of_a_trim(connection.context, packet)
        connection.place_in_window(arrival)
    if connection.coverage:
        gaps.note_request(connection, connection.coverage, arrival)
    elif _is_misaddressed(connection, packet):
        # Taking it only warns, so nothing else may be held against a device that does, or does not.
        arrival.traits, arrival.sure = frozenset({Trait.MISADDRESSED}), False
    if disposition is NEW and not (connection.hooks.refusal and type(packet) is Write):
        _take(connection, arrival, regions)
    else:
        _note_unusual(connection, arrival, regions)
    if packet.bth.a and arrival.disposition in TAKEN:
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
    if not bth.p_key & FULL_MEMBER and _is_a_write_to_a_limited_member(connection, packet):
        return Disposition.DISCARDED
    if connection.dead:
        return Disposition.AFTER_ERROR
    kind, beyond = type(packet), index - possible.cack
    if kind is Trimmed:
        return Disposition.TRIMMED
    if kind is Probe:
        return Disposition.PROBE
    if index < connection.first_index or beyond < -FARTHEST:
        return Disposition.STALE
    if possible.has(index):
        return Disposition.DUPLICATE
    if beyond > connection.widest_window and connection.knows_its_window:
        return Disposition.OUTSIDE
    if kind is Write or (bth.opcode in MRC_OPCODE_SPACE and bth.opcode not in RC_RESPONSE_OPCODES):
        return NEW
    return Disposition.FOREIGN


def _is_misaddressed(connection: Connection, packet: Packet) -> bool:
    ip, attributes = packet.envelope.ip, connection.attributes
    return ip.src != attributes.peer_address or ip.dst != attributes.local_address


def _is_in_another_partition(connection: Connection, p_key: int) -> bool:
    facts = connection.context.facts
    known = (connection.attributes.p_key, facts.control_p_key)
    return Shows.P_KEY in facts.shows and all(key is None or (key ^ p_key) & PARTITION for key in known)


def _is_a_write_to_a_limited_member(connection: Connection, packet: Packet) -> bool:
    """A capture does not show the QP's own P_Key for certain, and Table 7-11 has other rules for a probe."""
    is_limited = not connection.attributes.p_key & FULL_MEMBER
    return is_limited and connection.context.is_a_run and type(packet) is Write


@cache
def _under_srv6(traits: frozenset[Trait], has_outer: bool) -> frozenset[Trait]:
    """Arrivals share these sets, which saves time and memory."""
    return traits | {Trait.ENCAPSULATED if has_outer else Trait.DECAPSULATED}


def _traits(connection: Connection, packet: Packet, index: int) -> frozenset[Trait]:
    context, possible = connection.context, connection.possible
    beyond = index - possible.cack
    if beyond <= 1 or index <= connection.first_index:
        traits = _IN_ORDER
    elif packet.bth.opcode in FIRST_OPCODES:
        traits = _AHEAD_OF_OTHER_MESSAGE
    else:
        traits = _AHEAD if possible.has(index - 1) else _AHEAD_OF_OWN_MESSAGE
    if packet.envelope.outer or connection.srv6:
        traits = _under_srv6(traits, packet.envelope.outer is not None)

    # It crosses a half of the PSN space if the packet before that half is not yet certain.
    before_its_half = index - packet.bth.psn % HALF - 1
    if before_its_half >= connection.first_index - 1 and before_its_half >= connection.certain.psns.cack:
        traits |= {Trait.ACROSS_SIGN_BIT if packet.bth.psn >= HALF else Trait.ACROSS_WRAP}
    if beyond == connection.narrowest_window and beyond == connection.widest_window:
        traits |= {Trait.WINDOW_EDGE}
    if index in connection.by_index and any(c.disposition is TRIMMED for c in connection.by_index[index]):
        traits |= {Trait.AFTER_TRIM}
    if context.endpoint_noise:
        traits |= {Trait.AFTER_ENDPOINT_NOISE}
    if context.has_another_udp_port:
        traits |= {Trait.CHANGED_UDP_PORT}
    return traits


def _traits_of_a_trim(context: Context, packet: Packet) -> set[Trait]:
    traits, dscp, declared = set(), packet.envelope.outermost.dscp, context.facts.dscps
    if Shows.DSCPS in context.facts.shows and dscp != context.dscps.trimmed:
        traits.add(Trait.LASTHOP)
    if context.is_a_run and dscp not in (declared.trimmed, declared.trimmed_lasthop):
        traits.add(Trait.CHANGED_DSCP)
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
    opcode, size, dmalen = write.bth.opcode, write.payload_size, write.reth.dmalen
    if not pmtu:  # A capture does not show the QP's PMTU, so take the one that demands least.
        pmtu = size if size in _FULL_SIZES and opcode not in FINAL_OPCODES else PMTUS[-1]
    if size == dmalen <= pmtu if opcode in ONLY_OPCODES else size == pmtu <= dmalen:
        return []
    faults = []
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
