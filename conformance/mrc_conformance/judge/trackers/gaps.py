"""Keeps a connection's two bounds true in a capture, which may start late and may miss frames.

The bounds hold only while the connection is *anchored*: a SACK has shown that the capture accounts for all
that the responder holds. A reply that reports more than the capture shows is first held against the capture.
The anchor is then given up until a later SACK allows another, and the frames that were missed are counted.
"""

from collections.abc import Sequence
from dataclasses import replace

from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import (
    NEW,
    PROBE,
    TAKEN,
    TRIMMED,
    UNKNOWN,
    Arrival,
    Disposition,
    Known,
)
from mrc_conformance.judge.trackers.connection import FARTHEST, Connection, Coverage
from mrc_conformance.judge.trackers.observations import AckSeen, NackSeen, SackSeen
from mrc_conformance.judge.trackers.psn_set import PsnSet, bits_through
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.sack_bounds import bitmaps_of, bound_sack, counter_width, rcvd_units
from mrc_conformance.judge.trackers.triggers import Reflection, entropy_readings, fits_exactly
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, PMTUS, RCVD_BYTES_UNIT, TRIM_REASONS, Syndrome
from mrc_spec.device import Capability
from mrc_spec.packets import Sack, Trimmed, Write
from mrc_spec.psn import BITMAP_BITS, add, set_bits

_BOUNDS = Shows.SENT | Shows.ARRIVED | Shows.START
_OVERTAKEN = 1024  # The first packet of a capture may have overtaken this many.
_SMALLEST_WRITE = 84  # what an empty write counts for in rcvd_bytes
_MOST_UNSEEN = 256
_MOST_FAULTS = 8


def begin(connection: Connection) -> None:
    """Prepares a new connection for a capture, in which nothing is known of the responder's state yet."""
    facts = connection.context.facts
    connection.coverage = coverage = Coverage(Shows.TAPPED in facts.shows)
    connection.first_index, connection.confirmed = -_OVERTAKEN, -_OVERTAKEN - 1
    connection.possible = connection.reported = PsnSet(connection.confirmed)
    connection.certain = connection.settled = UNKNOWN
    connection.last_marked = 1  # until it is known that no mark came before the capture
    history = connection.replies
    history.highest_sack = history.highest_data_sack = UNKNOWN.psns.cack
    history.highest_ack = history.settled_ack = UNKNOWN.psns.cack
    if Shows.DSCPS in facts.shows:
        dscps = facts.dscps
        coverage.whole_dscps = {dscps.no_trim, dscps.trimmable, dscps.retransmit, dscps.control}
        if Capability.TRIM_NACK in facts.capabilities:
            lasthop = Capability.TRIM_LASTHOP in facts.capabilities
            coverage.nacked_dscps = {dscps.trimmed, dscps.trimmed_lasthop if lasthop else dscps.trimmed}
    show(connection)


def show(connection: Connection) -> None:
    """Tells the rule engine what the capture now shows of the connection."""
    coverage, shows = connection.coverage, connection.context.facts.shows
    assert coverage
    if coverage.paired:
        shows |= Shows.PAIRED
    if not coverage.from_start:
        shows &= ~Shows.START
    connection.context.rules.show(shows if coverage.anchored else shows & ~_BOUNDS)


# Requests


def note_request(connection: Connection, coverage: Coverage, arrival: Arrival) -> None:
    """Call it before the connection records the arrival."""
    index, packet = arrival.index, arrival.packet
    if arrival.disposition is not NEW:
        _note_unusual(connection, coverage, arrival)
    if index < coverage.lowest and arrival.disposition is not PROBE:
        coverage.lowest = index
    if coverage.unseen and index in coverage.unseen and not packet.bth.rtx and type(packet) is Write:
        coverage.out_of_order = coverage.out_of_order or (coverage.unseen[index], arrival.number)
    if connection.forgotten_through > connection.confirmed:
        _lose_anchor(connection, coverage)
        _forget_through(connection, min(connection.forgotten_through, connection.possible.top))
    if connection.faults:
        del connection.faults[_MOST_FAULTS:]


def _note_unusual(connection: Connection, coverage: Coverage, arrival: Arrival) -> None:
    packet, copies = arrival.packet, connection.by_index.get(arrival.index, ())
    if arrival.frame.repeated:
        arrival.doubtful, arrival.sure = True, False
        for copy in copies:
            arrival.known = copy.known if copy.known.psns.cack < arrival.known.psns.cack else arrival.known
            # A switch between two taps may have marked or trimmed it.
            if copy.marked != arrival.marked or type(copy.packet) is not type(packet):
                copy.doubtful, copy.sure = True, False
    elif arrival.disposition is PROBE or arrival.disposition is TRIMMED:
        coverage.awaiting.append(arrival)
    elif not packet.bth.rtx and any(not copy.packet.bth.rtx for copy in copies if copy.disposition in TAKEN):
        coverage.rtx_is_reliable = False


def arrived_whole(connection: Connection, arrival: Arrival) -> bool:
    """Returns whether the device must have taken this for a whole packet, and not for a trimmed one."""
    assert connection.coverage
    return not arrival.doubtful and arrival.packet.envelope.outermost.dscp in connection.coverage.whole_dscps


def is_owed_a_reply(connection: Connection, arrival: Arrival) -> bool:
    """Returns whether the device must have received the request as the capture shows it."""
    coverage, packet = connection.coverage, arrival.packet
    assert coverage
    if not coverage.anchored or arrival.number < coverage.since or arrival.doubtful:
        return False
    if packet.bth.p_key != connection.attributes.p_key and Shows.P_KEY not in connection.context.facts.shows:
        return False
    if isinstance(packet, Trimmed):
        return packet.envelope.outermost.dscp in coverage.nacked_dscps
    return arrived_whole(connection, arrival)


def before_settling(connection: Connection, coverage: Coverage) -> None:
    """Lets the device off the requests that it need not have received as they were captured."""
    for arrival in (*connection.live, *connection.ack_requests, *connection.unconfirmed.values()):
        arrival.sure = arrival.sure and is_owed_a_reply(connection, arrival)
    coverage.absorbed_through = connection.possible.top
    coverage.awaiting.clear()


# Anchoring


def before_a_sack(connection: Connection, coverage: Coverage, frame: Frame, sack: Sack, cack: int) -> None:
    """Anchors the connection at its start, or at this SACK, if the SACK allows either."""
    coverage.largest_rcvd_bytes |= sack.cc_state.rcvd_bytes
    step = sack.cc_state.rcvd_bytes - coverage.newest_rcvd_bytes
    if step >= 0 or -2 * step >= 1 << coverage.largest_rcvd_bytes.bit_length():  # A counter may wrap.
        coverage.newest_rcvd_bytes, step = sack.cc_state.rcvd_bytes, abs(step)
    coverage.rcvd_bytes_step = step
    if sack.seth.mpr and not connection.dynamic_mpr and Shows.WINDOW not in connection.context.facts.shows:
        connection.dynamic_mpr = True
    if coverage.from_start and not connection.at_responder and 1 < connection.first_index - cack < _OVERTAKEN:
        # It is from before what was taken for the first message, and a later SACK has overtaken it.
        coverage.missed += 1
        _lose_anchor(connection, coverage)
    if coverage.anchored:
        return
    if coverage.first_reply is None:
        coverage.first_reply = cack, connection.possible.top
        if coverage.tapped and (start := _start_shown_by(connection, coverage, sack, cack)) is not None:
            _anchor_at_the_start(connection, coverage, start)
            return
    if (
        coverage.tapped
        and max(coverage.first_reply[1], connection.confirmed) <= cack <= connection.possible.top
    ):
        _anchor_late(connection, coverage, frame, sack, cack)


def _start_shown_by(connection: Connection, coverage: Coverage, sack: Sack, cack: int) -> int | None:
    """Returns the connection's first index, if its first SACK counts nothing from before the capture."""
    copies = [each for each in connection.by_index.get(coverage.lowest, ()) if each.disposition is not PROBE]
    first = copies[0].packet if copies else None
    if not isinstance(first, Write | Trimmed) or first.bth.rtx or first.meth is None:
        return None
    if not connection.confirmed <= cack <= connection.possible.top:
        return None
    if sack.cc_state.rcvd_bytes > rcvd_units(sum(each.size for each in connection.history)):
        return None
    is_a_start = first.bth.opcode in FIRST_OPCODES and first.meth.msn in FIRST_MSNS
    if cack < coverage.lowest - is_a_start:
        # The first packets were overtaken or lost, and each can have been a message of its own.
        plausible = connection.at_responder and first.meth.msn <= coverage.lowest - cack
        return cack + 1 if plausible and _reports_only_the_captured(connection, sack, cack) else None
    if cack >= coverage.lowest and not sack.cc_state.rcvd_bytes:
        return None  # The responder treated the packet as a duplicate from before the connection.
    return coverage.lowest if is_a_start else None


def _reports_only_the_captured(connection: Connection, sack: Sack, cack: int) -> bool:
    """Returns whether the captured packets beyond cack_psn account for a SACK's bitmap and counters."""
    captured = {each.index: each.size for each in connection.history if each.disposition is not PROBE}
    counters, sizes = sack.cc_state, sorted(captured.values(), reverse=True)
    if counters.ooo_count > len(sizes) or counters.rcvd_bytes > rcvd_units(sum(sizes[: counters.ooo_count])):
        return False
    claims = [
        each for each in _claims(connection, sack, cack) if each.ahead.bit_count() <= counters.ooo_count
    ]
    return any(all(cack + 1 + bit in captured for bit in set_bits(each.ahead)) for each in claims)


def _anchor_at_the_start(connection: Connection, coverage: Coverage, start: int) -> None:
    coverage.lowest = start
    coverage.anchored = coverage.ever_anchored = coverage.from_start = True
    if connection.confirmed >= start:  # An ACK came before the first SACK.
        early = [
            each
            for each in connection.history
            if each.disposition is NEW and each.index <= connection.confirmed
        ]
        connection.possible = PsnSet(start - 1)
        connection.unconfirmed |= {each.index: each for each in early}
        connection.message_ends |= {each.index for each in early if each.packet.bth.opcode in FINAL_OPCODES}
        for index in connection.unconfirmed:
            connection.possible = connection.possible.plus(index)
    connection.first_index, connection.confirmed = start, start - 1
    connection.possible = connection.possible.through(start - 1)
    connection.certain = connection.settled = Known(PsnSet(start - 1))
    for arrival in connection.history:
        arrival.known = connection.certain
        if connection.at_responder and not arrival.doubtful:
            connection.place_in_window(arrival)
    if connection.at_responder and connection.last_marked == 1:
        connection.last_marked = int(any(arrival.marked for arrival in connection.history))
    show(connection)


def _anchor_late(connection: Connection, coverage: Coverage, frame: Frame, sack: Sack, cack: int) -> None:
    """Restarts the bounds from a SACK, if the capture holds each packet that it reports beyond cack_psn."""
    assert coverage.first_reply
    count = sack.cc_state.ooo_count
    claims = [each for each in _claims(connection, sack, cack) if each.top <= connection.possible.top]
    beyond = [cack + 1 + bit for bit in set_bits(claims[0].ahead)] if count and len(claims) == 1 else []
    exact = len(beyond) == count and all(index in connection.unconfirmed for index in beyond)
    # After so many packets, no window can still hold one from before the capture.
    if not exact and cack < coverage.first_reply[0] + FARTHEST:
        return
    skip_through(connection, coverage, cack)
    coverage.anchored = coverage.ever_anchored = True
    coverage.since, coverage.counts_bytes = frame.number, exact
    # Any write so far may be a duplicate that the responder has yet to count.
    connection.duplicate_bytes += connection.write_bytes
    counted = sack.cc_state.rcvd_bytes * RCVD_BYTES_UNIT
    sizes = {index: arrival.size for index, arrival in connection.unconfirmed.items()}
    least = {index: connection.least_size(index) for index in sizes}
    most = {
        index: max([each.size for each in connection.by_index.get(index, ())] or [0, sizes[index]])
        for index in sizes
    }
    connection.write_bytes = counted - sum(least[index] for index in beyond if exact) + sum(most.values())
    least_bytes = counted - RCVD_BYTES_UNIT + 1 - sum(most[index] for index in beyond if exact)
    connection.certain = connection.settled = Known(PsnSet(cack), least_bytes)
    connection.first_index = min(connection.first_index, cack)
    connection.not_taken.clear()
    show(connection)


def _lose_anchor(connection: Connection, coverage: Coverage) -> None:
    if coverage.anchored:
        coverage.anchored = coverage.from_start = False
        coverage.first_reply = connection.possible.top, connection.possible.top
        connection.certain = connection.settled = UNKNOWN
        connection.context.readings.taken.pop("R22", None)  # The missed bytes may have suggested it.
        show(connection)


def skip_through(connection: Connection, coverage: Coverage, cack: int) -> None:
    """Records a cumulative acknowledgement while the connection is not anchored."""
    cack = min(cack, connection.possible.top)
    note_confirmed(connection, coverage, cack)
    _forget_through(connection, cack)


def _forget_through(connection: Connection, cack: int) -> None:
    indexes = range(connection.confirmed + 1, cack + 1)
    for index in (
        indexes if len(indexes) < BITMAP_BITS else [each for each in connection.unconfirmed if each <= cack]
    ):
        connection.unconfirmed.pop(index, None)
        connection.message_ends.discard(index)
    connection.possible, connection.confirmed = (
        connection.possible.through(cack),
        max(cack, connection.confirmed),
    )


def note_confirmed(connection: Connection, coverage: Coverage, cack: int) -> None:
    """Learns, from the packet that a reply has just confirmed, a DSCP that the device takes as whole."""
    copies = connection.by_index.get(cack, ())
    if len(copies) == 1 and copies[0].disposition is NEW and copies[0].sacked and not coverage.missed:
        coverage.whole_dscps.add(copies[0].packet.envelope.outermost.dscp)


# Replies


def may_guess(connection: Connection, trigger: Arrival | None, echo: Reflection) -> bool:
    """Returns whether the capture should hold a reply's trigger, so that the likeliest will do."""
    coverage = connection.coverage
    assert coverage
    if not coverage.anchored or (trigger and trigger.number < coverage.since):
        return False
    if trigger and echo.rtx and not trigger.packet.bth.rtx and not fits_exactly(trigger, echo):
        return False  # It differs in two ways, so it answers a retransmission that the capture missed.
    # After a late start, the trigger may have come before the capture began.
    return (
        coverage.from_start
        or bool(trigger and entropy_readings(trigger.packet, echo.entropy))
        or not echo.is_nack
    )


def may_lack_the_probe(coverage: Coverage, sack: Sack, likeliest: Arrival | None, echo: Reflection) -> bool:
    """Returns whether the probe that a SACK names may have been missed, or have left the history."""
    if not coverage.from_start or sack.seth.ack_psn_offset & 0xFFFF in coverage.forgotten_probes:
        return True
    if likeliest is None or not fits_exactly(likeliest, echo):
        return True
    if likeliest.disposition is PROBE:
        return likeliest.probe_answered  # Otherwise the id may be what is wrong.
    return likeliest.packet.bth.psn != add(sack.seth.cack_psn, sack.seth.ack_psn_offset)  # Or else pr.


def may_refuse_a_probe(connection: Connection, index: int, echo: Reflection) -> bool:
    """Returns whether a NACK may be for a probe with that BTH.PSN, which was trimmed beyond the tap."""
    probes = (each for each in connection.by_index.get(index, ()) if each.disposition is PROBE)
    return not connection.at_responder and any(entropy_readings(each.packet, echo.entropy) for each in probes)


def known_before(connection: Connection, seen: SackSeen) -> Known:
    """Returns the least that the SACK must report whatever its trigger did, or UNKNOWN."""
    coverage, trigger = connection.coverage, seen.trigger
    assert coverage
    if not coverage.anchored:
        return UNKNOWN
    if trigger is None:
        return connection.settled if coverage.from_start else UNKNOWN
    if trigger.number < coverage.since:
        return UNKNOWN
    return (
        trigger.known
        if connection.healthy or trigger.known is UNKNOWN
        else Known(PsnSet(trigger.known.psns.cack))
    )


def check_sack(connection: Connection, coverage: Coverage, frame: Frame, seen: SackSeen) -> bool:
    """Passes a SACK to the rules, and tests the capture against it. Returns whether it can be believed."""
    rules, trigger = connection.context.rules, seen.trigger
    if trigger and trigger.disposition is PROBE and seen.sack.seth.pr and not seen.guessed:
        coverage.whole_dscps.add(trigger.packet.envelope.outermost.dscp)
    if seen.sack.seth.pr and not trigger:
        _excuse_forgotten_probes(coverage, seen.sack.seth.ack_psn_offset & 0xFFFF)
    if seen.known is UNKNOWN:
        if coverage.anchored:
            rules.show(rules.shows & ~_BOUNDS)
        rules.check(seen)
        if coverage.anchored:
            show(connection)
        if seen.cack > connection.possible.cack:
            note_excess(connection, coverage, frame, seen.cack)
        return True
    if not seen.overclaims:
        _tighten(connection, seen)
    rules.check(seen)
    if not seen.overclaims:
        return True
    if contradicts_itself(seen):
        return False
    claims = [
        [seen.cack + 1 + bit for bit in set_bits(each.ahead)]
        for each in _claims(connection, seen.sack, seen.cack)
    ]
    beyond = min(claims, key=lambda claim: sum(not connection.possible.has(index) for index in claim))
    note_excess(connection, coverage, frame, seen.cack, beyond)
    if coverage.anchored:
        bound_sack(seen, seen.known)
    if seen.overclaims:
        _lose_anchor(connection, coverage)
    return True


def _excuse_forgotten_probes(coverage: Coverage, probe_id: int) -> None:
    for arrival in coverage.awaiting:
        if (peth := getattr(arrival.packet, "peth", None)) and peth.probe_id == probe_id:
            arrival.doubtful, arrival.sure = True, False


def _tighten(connection: Connection, seen: SackSeen) -> None:
    """Raises the lower bound where a SACK counts every packet that was sent, since it is one snapshot."""
    possible, known = connection.possible, seen.known
    if seen.cack + seen.sack.cc_state.ooo_count != possible.cack + possible.ahead.bit_count():
        return
    is_exact = known.psns.cack == possible.cack and known.psns.ahead == possible.ahead
    if not is_exact and seen.cack >= known.psns.cack and connection.healthy:
        certain = connection.certain
        lacking = [index for index in connection.unconfirmed if not certain.psns.has(index)]
        whole = certain.write_bytes + sum(map(connection.least_size, lacking))
        bound_sack(seen, Known(possible, whole, known.probe_bytes, known.duplicate_bytes))


def _claims(connection: Connection, sack: Sack, cack: int) -> list[PsnSet]:
    """Returns what cack_psn and the bitmap report, once for each different way of reading them."""
    base, bitmaps = cack + sack.seth.sack_offset, bitmaps_of(sack)
    beyond = {
        bitmaps[order] & ~bits_through(cack, base) for order in connection.context.readings.still_open("R5")
    }
    shift = base - cack - 1
    return [PsnSet(cack, bits << shift if shift >= 0 else bits >> -shift) for bits in sorted(beyond)]


def contradicts_itself(seen: SackSeen) -> bool:
    """Returns whether rcvd_bytes is too low for the packets that the same SACK reports.

    No missed frame, and no order of frames, explains that.
    """
    connection, counters, width = seen.connection, seen.sack.cc_state, counter_width(seen.connection)
    if width is None or not connection.healthy or not 0 <= seen.cack - connection.confirmed < FARTHEST:
        return False
    certain = connection.certain
    ahead = [certain.psns.cack + 1 + bit for bit in set_bits(certain.psns.ahead)]
    unconfirmed = [*range(connection.confirmed + 1, certain.psns.cack + 1), *ahead]
    through_cack = certain.write_bytes - sum(map(connection.least_size, unconfirmed))
    through_cack += sum(
        _least_size(connection, index) for index in range(connection.confirmed + 1, seen.cack + 1)
    )

    def falls_short(claim: PsnSet) -> bool:
        beyond = [seen.cack + 1 + bit for bit in set_bits(claim.ahead)]
        least = through_cack + sum(_least_size(connection, index) for index in beyond)
        least += max(counters.ooo_count - len(beyond), 0) * _SMALLEST_WRITE
        packets = seen.cack - connection.confirmed + max(counters.ooo_count, len(beyond))
        # A narrow counter wraps, so only a shortfall that these packets can make up is believed.
        most = min(rcvd_units(packets * (PMTUS[-1] + RCVD_BYTES_UNIT)), (1 << width) // 8)
        return 0 < (rcvd_units(least) - counters.rcvd_bytes) % (1 << width) <= most

    return all(map(falls_short, _claims(connection, seen.sack, seen.cack)))


def _least_size(connection: Connection, index: int) -> int:
    """Returns the least that a packet counts for, though the capture may not hold it."""
    if size := connection.least_size(index):
        return size
    if trimmed := [each.size for each in connection.by_index.get(index, ()) if each.disposition is TRIMMED]:
        return max(min(trimmed) - 4, _SMALLEST_WRITE)  # Its retransmission may have no TSETH.
    after = connection.by_index.get(index + 1, ())
    is_full = any(
        type(each.packet) is Write and each.packet.bth.opcode not in FIRST_OPCODES for each in after
    )
    return _SMALLEST_WRITE + PMTUS[0] * is_full


def a_gap_may_explain(seen: SackSeen) -> bool:
    """Returns whether a SACK that breaks its bounds could be right, had the capture missed a frame."""
    connection, coverage, trigger = seen.connection, seen.connection.coverage, seen.trigger
    assert coverage
    if seen.known is UNKNOWN or trigger is None or seen.overclaims or seen.cack < coverage.absorbed_through:
        return True
    # It is sure only if the SACK lacks something that the responder had reported before.
    earlier = replace(seen)
    known = connection.with_packet(trigger.known, trigger.index) if trigger.sacked else trigger.known
    bound_sack(earlier, known)
    too_few = seen.sack.cc_state.ooo_count < known.psns.count_above(seen.cack)
    return not (
        seen.cack < known.psns.cack
        or too_few
        or not earlier.bit_orders
        or earlier.rcvd_bytes_fits == frozenset()
    )


def is_an_older_state(seen: SackSeen | AckSeen) -> bool:
    """Returns whether a reply that reports too little matches the responder's state at an earlier time.

    Frames that are out of their true order would explain that.
    """
    coverage, history = seen.connection.coverage, seen.connection.replies
    assert coverage
    if isinstance(seen, AckSeen):
        return seen.index < history.highest_ack and coverage.rcvd_bytes_step < 0
    known = seen.known.psns
    too_few = seen.cack < known.cack or seen.sack.cc_state.ooo_count < known.count_above(seen.cack)
    only_an_ack_had_more = history.highest_sack <= seen.cack < known.cack <= history.highest_ack
    return too_few and (coverage.rcvd_bytes_step <= 0 or only_an_ack_had_more)


def note_excess(
    connection: Connection, coverage: Coverage, frame: Frame, cack: int, beyond: Sequence[int] = ()
) -> None:
    """Handles a reply that reports packets which the capture does not show to have arrived."""
    if cack - connection.possible.cack > FARTHEST:
        return
    # Most likely the responder took a packet that it should not have, and the rules have said so once.
    for untaken in list(connection.not_taken) if coverage.anchored else ():
        if (untaken.index <= cack or untaken.index in beyond) and untaken.disposition is not PROBE:
            connection.not_taken.remove(untaken)
            if not connection.possible.has(untaken.index):
                connection.admit(untaken)
    reported = (*range(max(connection.possible.cack + 1, coverage.lowest), cack + 1), *beyond)
    if unseen := [index for index in reported if not connection.possible.has(index)]:
        coverage.missed += sum(
            index not in coverage.unseen and index not in connection.by_index for index in unseen
        )
        coverage.unseen |= dict.fromkeys(unseen[:_MOST_UNSEEN], frame.number)
        for index in list(coverage.unseen)[: -4 * _MOST_UNSEEN]:
            del coverage.unseen[index]
    if unseen or cack > connection.possible.cack:
        _lose_anchor(connection, coverage)


def note_nack(connection: Connection, coverage: Coverage, seen: NackSeen, named: Sequence[Arrival]) -> None:
    """Records a NACK. Where it is unclear which copy was refused, none is held against the device."""
    trigger, reason = seen.trigger, seen.nack.neth.nack_reason
    if trigger and not seen.guessed and reason in TRIM_REASONS:
        dscp = trigger.packet.envelope.outermost.dscp
        coverage.nacked_dscps.add(dscp)
        if trigger.disposition in TAKEN and Shows.DSCPS not in connection.context.facts.shows:
            coverage.whole_dscps.discard(dscp)  # It was short enough to be only re-marked.
    for copy in named if trigger is None or seen.guessed or trigger.disposition is not TRIMMED else ():
        if copy is not trigger and copy.nack_reason is None:
            copy.doubtful, copy.sure = True, False
    if trigger:
        trigger.nack_reason = reason
        if trigger.disposition not in (TRIMMED, PROBE):
            trigger.doubtful, trigger.sure = True, False
    connection.faults = [fault for fault in connection.faults if fault.arrival not in named]
    if named and connection.certain.psns.has(named[0].index) and named[0].index > connection.confirmed:
        _lose_anchor(connection, coverage)


def note_rejection(connection: Connection, coverage: Coverage, arrival: Arrival) -> None:
    """Starts afresh after a dropped packet, since it takes several to rule out a missed NACK."""
    arrival.doubtful, arrival.sure = True, False
    if arrival.index > connection.confirmed and connection.certain is not UNKNOWN:
        connection.retract(arrival)
        for each in connection.history:
            each.known = connection.certain if each.known.psns.has(arrival.index) else each.known
        connection.settled = connection.certain


def is_the_only_cause(connection: Connection, culprit: Arrival, syndrome: int) -> bool:
    """Returns whether a NAK can only have been drawn by this trimmed packet."""
    trimmed = culprit.disposition is Disposition.TRIMMED and not culprit.doubtful
    return trimmed and syndrome == Syndrome.INVALID_REQUEST and not connection.unconfirmed
