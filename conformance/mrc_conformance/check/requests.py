"""Takes note of a request in a capture."""

from typing import cast

from mrc_conformance.check import sending
from mrc_conformance.check.court import Court
from mrc_conformance.check.flow import LONG_AGO, Caught, Flow, probe_id_of
from mrc_conformance.check.reach import Sight
from mrc_conformance.check.statistics import MOST_EVS
from mrc_conformance.check.terms import Tap
from mrc_conformance.observe.arrivals import Arrival, Fate, Fault
from mrc_conformance.observe.captured import ProbeSent
from mrc_conformance.observe.observations import Sent
from mrc_conformance.observe.requests import length_faults
from mrc_conformance.trace import Frame
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import ECN_CONGESTED, FINAL_OPCODES, PMTUS, Syndrome
from mrc_spec.packets import Packet, Probe, Trimmed, Write, timestamp_of

_ECHO_NS = 5_000_000  # the longest between a mirror's two copies; under the wrap of a timestamp
_OVERHEAD = headers.UDP.size + headers.BTH.size + headers.METH.size + headers.RETH.size + ICRC_SIZE
_MOST_COPIES = 64
_MOST_FAULTS = 8


def note_write(court: Court, flow: Flow, frame: Frame, packet: Packet, index: int) -> Caught | None:
    """For any request with a PSN. Returns None for a copy too many to remember."""
    if index < flow.lowest:
        flow.reach_back(index)
    envelope, bth, possible = packet.envelope, packet.bth, flow.possible
    copies = flow.by_index.get(index)
    if copies and len(copies) >= _MOST_COPIES:
        flow.forgotten_through = max(flow.forgotten_through, index)
        flow.duplicate_bytes += packet.nominal_size
        flow.statistics.writes += 1
        flow.statistics.retransmissions += bth.rtx
        return None
    had = index <= possible.cack or (bool(possible.ahead) and possible.has(index))
    fate = Fate.DUPLICATE if had else Fate.NEW
    arrival = Caught(frame, packet, index, fate, flow.certain, flow.epoch, False)
    arrival.hole = possible.cack + 1
    echoed = _earlier_self(copies, arrival) if copies else None
    earlier = flow.whole_copy(index) if copies else None
    if copies:
        copies.append(arrival)
    else:
        flow.by_index[index] = [arrival]
    court.recent.append((frame, flow, arrival))
    if not echoed and type(packet) is not Trimmed:
        court.hear(flow.requestors_docket, Sent(flow.requestor, frame.number, frame, packet))

    if type(packet) is Write and packet.icrc_ok is not False and not bth.tver:
        arrival.size = size = payload_size(packet) if frame.uncaptured else len(packet.payload)
        if not earlier:
            flow.statistics.payload_bytes += 0 if had and not copies else size
            sending.note_first_copy(court, flow, arrival, packet)
        elif not echoed:
            sending.note_further_copy(court, flow, arrival, packet, earlier)
        if flow.view is not Tap.MIDDLE and not echoed:
            sending.note_departure(court, flow, arrival, packet)
        may_count = True
        if not had and (size != flow.pmtu or packet.reth.dmalen <= size or bth.opcode in FINAL_OPCODES):
            _note_faults(
                flow, arrival, length_faults(arrival, packet, size, _likely_pmtu(flow, packet, size))
            )
    else:
        may_count = _note_unusual(flow, arrival, had)

    if had:
        flow.duplicate_bytes += packet.nominal_size
        flow.counts_bytes &= flow.sizes.get(index, packet.nominal_size) == packet.nominal_size
    elif may_count:
        flow.may_take(index, packet)
    marked = (envelope.outer or envelope.ip).ecn == ECN_CONGESTED
    if marked:
        flow.last_marked = frame.number
    if echoed:
        _note_echo(flow, arrival, echoed)
    else:
        _count(flow, arrival, marked)
        flow.newest = arrival
    if index > flow.top:
        flow.top = index
    if flow.view is Tap.RESPONDER:
        flow.live.append(arrival)
        if bth.a and not echoed and arrival.fate in (Fate.NEW, Fate.DUPLICATE):
            flow.ack_requests.append(arrival)
    return arrival


def payload_size(packet: Write) -> int:
    optional = headers.TSETH.size * packet.bth.ts + (headers.IMMDT.size if packet.immdt else 0)
    return packet.envelope.udp.length - _OVERHEAD - optional - packet.bth.pad


def _likely_pmtu(flow: Flow, packet: Write, size: int) -> int:
    """The one that asks least of the responder, since the flow's first full packet may be the wrong one."""
    return size if size in PMTUS and packet.bth.opcode not in FINAL_OPCODES else PMTUS[-1]


def _note_faults(flow: Flow, arrival: Caught, faults: list[Fault]) -> None:
    if faults and flow.view is Tap.RESPONDER:
        arrival.fate, arrival.faults = Fate.INVALID, faults
        flow.faults = [*flow.faults, *faults][:_MOST_FAULTS]


def _note_unusual(flow: Flow, arrival: Caught, had: bool) -> bool:
    """Returns whether the responder may count it as received."""
    packet, at_responder = arrival.packet, flow.view is Tap.RESPONDER
    if packet.icrc_ok is False or packet.bth.tver:
        # At the sender, it may have been captured before the iCRC was filled in.
        arrival.fate, may_count = Fate.DISCARDED, not at_responder
    elif isinstance(packet, Trimmed):
        # A mirror that cuts frames and does not say so leaves the same stale length.
        dscps = flow.context.dscps
        declared = Sight.DSCPS in flow.context.declared and packet.envelope.outermost.dscp in (
            dscps.trimmed,
            dscps.trimmed_lasthop,
        )
        may_count = packet.stale_length and not declared
        arrival.fate, arrival.doubtful = Fate.TRIMMED, may_count
    else:
        arrival.doubtful = True
        if packet.icrc_ok and not had:
            why = f"opcode 0x{packet.bth.opcode:02X}"
            _note_faults(flow, arrival, [Fault(arrival, ("MRC-6.3.5-1",), Syndrome.INVALID_REQUEST, why)])
        return True
    if at_responder and not may_count:
        flow.ghosts.append(arrival)
    return may_count


def _earlier_self(copies: list[Arrival] | list[Caught], arrival: Caught) -> Caught | None:
    """The same transmission, which a mirror or the network has repeated."""
    packet = arrival.packet
    bth, envelope, stamp = packet.bth, packet.envelope, timestamp_of(packet)
    for copy in reversed(copies):
        other = copy.packet
        cut = isinstance(packet, Trimmed) or isinstance(other, Trimmed)
        if (
            (bth.opcode, bth.a, bth.rtx) == (other.bth.opcode, other.bth.a, other.bth.rtx)
            and (envelope.udp.sport, envelope.flow_label)
            == (other.envelope.udp.sport, other.envelope.flow_label)
            and (stamp == timestamp_of(other) or (cut and not (stamp and timestamp_of(other))))
            and arrival.frame.time - copy.frame.time < _ECHO_NS
            and not _was_answered_between(copy, arrival)
        ):
            return cast(Caught, copy)
    return None


def _was_answered_between(copy: Arrival, arrival: Caught) -> bool:
    """With no timestamp, only the NACK between them tells one retransmission from the next on its EV."""
    return bool(arrival.packet.bth.rtx and copy.nack_reason and not timestamp_of(arrival.packet))


def _note_echo(flow: Flow, arrival: Caught, earlier: Caught) -> None:
    """A switch may have marked or trimmed it between the two."""
    trimmed = isinstance(arrival.packet, Trimmed) != isinstance(earlier.packet, Trimmed)
    arrival.doubtful = True
    earlier.doubtful |= trimmed or arrival.marked != earlier.marked
    flow.statistics.trims += trimmed and arrival.fate is Fate.TRIMMED
    flow.statistics.marks += arrival.marked and not earlier.marked
    flow.echoes += 1


def _count(flow: Flow, arrival: Caught, marked: bool) -> None:
    figures, envelope = flow.statistics, arrival.packet.envelope
    figures.writes += 1
    if marked:
        figures.marks += 1
    if type(arrival.packet) is Trimmed:
        figures.trims += 1
    if arrival.packet.bth.rtx:
        figures.retransmissions += 1
    elif flow.top - arrival.index > figures.reordering_depth:
        figures.reordering_depth = flow.top - arrival.index
    ev = envelope.udp.sport, envelope.flow_label, envelope.outer and envelope.outer.dst, arrival.frame.port
    if ev in figures.evs:
        figures.evs[ev] += 1
    elif len(figures.evs) < MOST_EVS:
        figures.evs[ev] = 1


def note_probe(court: Court, flow: Flow, frame: Frame, packet: Packet) -> None:
    """Whole or trimmed."""
    whole = isinstance(packet, Probe)
    fate = (
        Fate.DISCARDED
        if packet.icrc_ok is False or packet.bth.tver
        else Fate.PROBE
        if whole
        else Fate.TRIMMED
    )
    arrival = Caught(frame, packet, LONG_AGO, fate, flow.certain, flow.epoch, False)
    copies = flow.probes.setdefault(probe_id_of(packet), [])
    echoed = _earlier_self(copies[-_MOST_COPIES:], arrival)
    copies.append(arrival)
    court.recent.append((frame, flow, arrival))
    flow.probe_bytes += packet.nominal_size
    flow.last_marked = frame.number if arrival.marked else flow.last_marked
    if flow.view is Tap.RESPONDER:
        flow.live.append(arrival)
    if echoed:
        arrival.doubtful = True
        flow.echoes += 1
        return
    flow.statistics.probes += 1
    if isinstance(packet, Probe):
        court.hear(flow.requestors_docket, Sent(flow.requestor, frame.number, frame, packet))
    if isinstance(packet, Probe) and fate is Fate.PROBE:
        qpn = flow.attributes.peer_qpn if flow.reply_keys else None
        court.hear(flow.requestors_docket, ProbeSent(flow.requestor, frame.number, packet, qpn, flow.p_key))
