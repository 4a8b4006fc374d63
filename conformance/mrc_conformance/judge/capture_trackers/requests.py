"""Records each request of a capture on its flow.

A write takes one of three paths. `note_predicted` is the fastest, for one that matches a template and skips
the rules. `note_new_write` is for any other intact write with a new PSN. `note_write` handles the rest, such
as duplicates, trimmed packets and damaged ones.
"""

from typing import Any, cast

from mrc_conformance.judge.capture_trackers import sending
from mrc_conformance.judge.capture_trackers.arrivals import (
    ASKS,
    MARKED,
    RTX,
    CapturedArrival,
    PredictedArrival,
)
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import ECHO_NS, LONG_AGO, Flow, probe_id_of
from mrc_conformance.judge.capture_trackers.write_templates import PredictedWrite, ev_of
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_acceptable, is_as_sent
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, NakCause
from mrc_conformance.judge.trackers.captured import ProbeSent
from mrc_conformance.judge.trackers.observations import Sent, sent
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_conformance.judge.trackers.requests import length_faults
from mrc_spec.constants import ECN_CONGESTED, FINAL_OPCODES, PMTUS, RC_RESPONSE_OPCODES, Syndrome
from mrc_spec.packets import Packet, Probe, Trimmed, Write, timestamp_of
from mrc_spec.psn import diff

MOST_COPIES = 64
_MOST_FAULTS = 8
_NEW = Disposition.NEW


def passes_header_checks(flow: Flow, frame: Frame, packet: Packet) -> bool:
    """Returns whether the packet's iCRC and version allow the responder to accept it.

    Away from the responder's tap, a wrong iCRC may only mean that it had not been filled in yet.
    """
    if packet.icrc_ok is False and not (is_acceptable if flow.at_responder else is_as_sent)(frame, packet):
        return False
    return not packet.bth.tver


def note_predicted(engine: CaptureEngine, frame: PredictedWrite) -> bool:
    """Records a write that matches a template which the rules have passed.

    Returns False if the write must be decoded and judged in full. Most frames come this way, so the functions
    that `note_new_write` calls are inlined here.
    """
    template, time = frame.template, frame.time
    flow: Flow | None = template.flow
    index = template.index + frame.distance
    if flow is None or flow.closed or not frame.distance or not flow.is_plainly_new(index, time):
        return False
    by_index: dict[int, Any] = flow.by_index
    before, after, message_key = by_index.get(index - 1), by_index.get(index + 1), template.message_key
    if (before and before[0].message_key != message_key) or (after and after[0].message_key != message_key):
        return False
    if flow.watches_departures and sending.needs_a_look(flow, index):
        return False
    arrival = PredictedArrival(frame, None, index, _NEW, flow)
    arrival.size, arrival.message_key = template.size, message_key
    by_index[index] = [arrival]
    engine.recent.append((frame, flow, arrival))
    possible = flow.possible
    if shift := index - possible.cack - 1:
        arrival.after_gap = not (before or possible.ahead >> shift - 1 & 1)
        flow.possible = PsnSet(possible.cack, possible.ahead | 1 << shift)
    else:
        flow.possible = possible.plus(index) if possible.ahead else PsnSet(index)
    if flow.tapped:
        flow.sizes[index] = template.nominal_size
        flow.write_bytes += template.nominal_size
    figures = flow.statistics
    figures.payload_bytes += template.size
    figures.last_time = flow.context.last_request = time
    ev = frame.ev
    uses = figures.evs.get(ev)
    if template.flags or not uses or flow.top - index > figures.reordering_depth:
        _count(flow, arrival, template.flags, ev)
        return True
    figures.writes += 1
    figures.evs[ev] = uses + 1
    arrival.ev, flow.newest = ev, arrival
    if index > flow.top:
        flow.top, flow.highest = index, arrival
    if flow.at_responder:
        flow.live.append(arrival)
    return True


def note_new_write(engine: CaptureEngine, flow: Flow, frame: Frame, packet: Write, index: int) -> None:
    """Records and judges an intact write whose PSN has not been seen in any form."""
    arrival, violations = CapturedArrival(frame, packet, index, _NEW, flow), engine.violations
    flow.by_index[index] = [arrival]
    engine.recent.append((frame, flow, arrival))
    engine.hear(flow.requestors_rules, Sent(flow.requestor, frame.number, frame, packet))
    arrival.size = size = packet.payload_size if frame.uncaptured else len(packet.payload)
    flow.statistics.payload_bytes += size
    sending.note_first_copy(engine, flow, arrival, packet)
    if flow.watches_departures:
        sending.note_departure(engine, flow, arrival, packet)
    if size != flow.pmtu or packet.reth.dmalen <= size or packet.bth.opcode in FINAL_OPCODES:
        _note_length_faults(flow, arrival, packet)
    flow.may_take(index, packet)
    flow.statistics.last_time = flow.context.last_request = frame.time
    _count(flow, arrival, _flags(packet), ev_of(packet.envelope))
    if (
        type(frame) is PredictedWrite
        and arrival.message_key
        and engine.violations == violations
        and not frame.template.flow
    ):
        template = frame.template
        template.flow, template.message_key, template.flags = flow, arrival.message_key, arrival.flags
        template.index = index + diff(template.packet.bth.psn, packet.bth.psn)


def note_write(engine: CaptureEngine, flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    """Records and judges any request with a PSN. Returns False if the PSN has too many copies to keep."""
    if index < flow.lowest:
        flow.extend_down_to(index)
    engine.outlived += flow.has_aged_out(index)
    copies = flow.by_index.setdefault(index, [])
    if len(copies) >= MOST_COPIES:
        engine.copies_beyond += 1
        flow.forgotten_through = max(flow.forgotten_through, index)
        flow.duplicate_bytes += packet.nominal_size
        flow.statistics.writes += 1
        flow.statistics.retransmissions += packet.bth.rtx
        return False
    had = flow.possible.has(index)
    arrival = CapturedArrival(frame, packet, index, Disposition.DUPLICATE if had else _NEW, flow)
    echoed, earlier = _same_transmission(copies, arrival), flow.whole_copy(index)
    copies.append(arrival)
    engine.recent.append((frame, flow, arrival))
    if not echoed and not isinstance(packet, Trimmed):
        engine.hear(flow.requestors_rules, sent(flow.requestor, frame, packet))

    if isinstance(packet, Write) and is_as_sent(frame, packet) and not packet.bth.tver:
        arrival.size = packet.payload_size
        if not earlier:
            flow.statistics.payload_bytes += 0 if had and len(copies) == 1 else arrival.size
            sending.note_first_copy(engine, flow, arrival, packet)
        elif not echoed:
            sending.note_further_copy(engine, flow, arrival, packet, earlier)
        if flow.watches_departures and not echoed:
            sending.note_departure(engine, flow, arrival, packet)
    may_count = True
    if isinstance(packet, Write) and passes_header_checks(flow, frame, packet):
        if not had:
            _note_length_faults(flow, arrival, packet)
    else:
        may_count = _note_unusual(flow, arrival, had)
    if had:
        flow.duplicate_bytes += packet.nominal_size
        flow.counts_bytes &= flow.sizes.get(index, packet.nominal_size) == packet.nominal_size
    elif may_count:
        flow.may_take(index, packet)
    if echoed:
        _note_echo(flow, arrival, echoed)
    else:
        flow.statistics.trims += isinstance(packet, Trimmed)
        _count(flow, arrival, _flags(packet), ev_of(packet.envelope))
    return True


def _note_length_faults(flow: Flow, arrival: CapturedArrival, packet: Write) -> None:
    # Use the PMTU that demands least of the responder, since the flow's first full packet may itself be
    # wrong.
    full = arrival.size in PMTUS and packet.bth.opcode not in FINAL_OPCODES
    _note_faults(
        flow, arrival, length_faults(arrival, packet, arrival.size, arrival.size if full else PMTUS[-1])
    )


def _note_faults(flow: Flow, arrival: CapturedArrival, faults: list[NakCause]) -> None:
    if faults and flow.at_responder:
        arrival.disposition, arrival.faults = Disposition.INVALID, faults
        flow.faults = [*flow.faults, *faults][:_MOST_FAULTS]


def _note_unusual(flow: Flow, arrival: CapturedArrival, had: bool) -> bool:
    """Classifies a damaged, trimmed or non-write request. Returns whether it may count as received."""
    packet, at_responder = arrival.packet, flow.at_responder
    if not passes_header_checks(flow, arrival.frame, packet):
        # At the sender, it may have been captured before the iCRC was filled in.
        arrival.disposition, may_count = Disposition.DISCARDED, not at_responder
    elif isinstance(packet, Trimmed):
        # A mirror that cuts frames and does not say so leaves the same stale length.
        dscps = flow.context.dscps
        declared = Shows.DSCPS in flow.context.declared and packet.envelope.outermost.dscp in (
            dscps.trimmed,
            dscps.trimmed_lasthop,
        )
        may_count = packet.stale_length and not declared
        arrival.disposition, arrival.doubtful = Disposition.TRIMMED, may_count
    else:
        # Reading R16 covers opcodes that are not MRC requests.
        arrival.doubtful = had or packet.icrc_ok is None or packet.bth.opcode in RC_RESPONSE_OPCODES
        if not arrival.doubtful:
            why = f"opcode 0x{packet.bth.opcode:02X}"
            _note_faults(flow, arrival, [NakCause(arrival, ("MRC-6.3.5-1",), Syndrome.INVALID_REQUEST, why)])
        return True
    if at_responder and not may_count:
        flow.not_taken.append(arrival)
    return may_count


def _same_transmission(
    copies: list[Arrival] | list[CapturedArrival], arrival: CapturedArrival
) -> CapturedArrival | None:
    """Returns an earlier copy of the same transmission, which a mirror or the network has repeated."""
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
            and arrival.frame.time - copy.frame.time < ECHO_NS
            and not _was_answered_between(copy, arrival)
        ):
            return cast(CapturedArrival, copy)
    return None


def _was_answered_between(copy: Arrival, arrival: CapturedArrival) -> bool:
    """Returns whether a NACK shows that `arrival` is a new retransmission, and not a repeat of `copy`.

    With no timestamp, nothing else tells two retransmissions on one EV apart.
    """
    return bool(arrival.packet.bth.rtx and copy.nack_reason and not timestamp_of(arrival.packet))


def _note_echo(flow: Flow, arrival: CapturedArrival, earlier: CapturedArrival) -> None:
    """Records a second sighting of one transmission. A switch may have marked or trimmed it in between."""
    trimmed = isinstance(arrival.packet, Trimmed) != isinstance(earlier.packet, Trimmed)
    arrival.doubtful, arrival.known = True, earlier.known
    earlier.doubtful |= trimmed or arrival.marked != earlier.marked
    flow.statistics.trims += trimmed and arrival.disposition is Disposition.TRIMMED
    flow.statistics.marks += arrival.marked and not earlier.marked
    flow.last_marked = arrival.number if arrival.marked else flow.last_marked
    flow.echoes += 1


def note_cut_write(flow: Flow, packet: Write) -> None:
    """Counts a write whose headers were not all captured, in the statistics only."""
    figures, flags = flow.statistics, _flags(packet)
    figures.writes += 1
    figures.marks += bool(flags & MARKED)
    figures.retransmissions += bool(flags & RTX)
    figures.payload_bytes += 0 if flags & RTX else packet.payload_size
    figures.note_ev(ev_of(packet.envelope))


def _flags(packet: Packet) -> int:
    return (
        packet.bth.a * ASKS + (packet.envelope.outermost.ecn == ECN_CONGESTED) * MARKED + packet.bth.rtx * RTX
    )


def _count(flow: Flow, arrival: CapturedArrival, flags: int, ev: tuple[int, int, int]) -> None:
    """Adds a request to the flow's statistics, and to the requests that may be owed a reply."""
    figures, index, arrival.ev = flow.statistics, arrival.index, ev
    figures.writes += 1
    if flags:
        arrival.flags = flags
        if flags & MARKED:
            figures.marks += 1
            flow.last_marked = arrival.frame.number
        if flags & RTX:
            figures.retransmissions += 1
        if (
            flags & ASKS
            and flow.at_responder
            and (arrival.disposition is _NEW or arrival.disposition is Disposition.DUPLICATE)
        ):
            flow.ack_requests.append(arrival)
    if index >= flow.top:
        flow.top, flow.highest = index, arrival
    elif flow.top - index > figures.reordering_depth and not flags & RTX:
        figures.reordering_depth = flow.top - index
    figures.note_ev(ev)
    flow.newest = arrival
    if flow.at_responder:
        flow.live.append(arrival)


def note_probe(engine: CaptureEngine, flow: Flow, frame: Frame, packet: Packet) -> None:
    """Records a reliability probe, whole or trimmed."""
    whole = isinstance(packet, Probe)
    disposition = Disposition.PROBE if whole else Disposition.TRIMMED
    if not passes_header_checks(flow, frame, packet):
        disposition = Disposition.DISCARDED
    arrival = CapturedArrival(frame, packet, LONG_AGO, disposition, flow)
    copies = flow.probes.setdefault(probe_id_of(packet), [])
    echoed = _same_transmission(copies[-MOST_COPIES:], arrival)
    copies.append(arrival)
    engine.recent.append((frame, flow, arrival))
    flow.probe_bytes += packet.nominal_size
    flow.last_marked = frame.number if arrival.marked else flow.last_marked
    if flow.at_responder:
        flow.live.append(arrival)
    if echoed:
        arrival.doubtful, arrival.known = True, echoed.known
        flow.echoes += 1
        return
    flow.statistics.probes += 1
    if isinstance(packet, Probe):
        engine.hear(flow.requestors_rules, sent(flow.requestor, frame, packet))
    if isinstance(packet, Probe) and is_as_sent(frame, packet) and not packet.bth.tver:
        qpn = flow.attributes.peer_qpn if flow.reply_keys else None
        engine.hear(flow.requestors_rules, ProbeSent(flow.requestor, frame.number, packet, qpn, flow.p_key))
