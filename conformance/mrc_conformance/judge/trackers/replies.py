"""Compares a responder's replies with what it can have received.

Each `note_` function makes its observation before it updates the connection, so a rule sees the state as it
was before the reply.
"""

from collections.abc import Sequence
from dataclasses import replace

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import gaps
from mrc_conformance.judge.trackers.arrivals import NEW, PROBE, TAKEN, UNKNOWN, Arrival, Disposition, Known
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.observations import (
    Accepted,
    AckSeen,
    NackSeen,
    NakSeen,
    ProbeAnswerSeen,
    Rejected,
    SackSeen,
)
from mrc_conformance.judge.trackers.sack_bounds import bitmaps_of, bound_sack
from mrc_conformance.judge.trackers.triggers import (
    Reflection,
    entropy_readings,
    find_trigger,
    is_loose,
    is_proven,
    may_be_forgotten,
)
from mrc_spec.constants import ACK_SYNDROMES, RESOURCE_REASONS, TRIM_REASONS, NackReason, Syndrome, name_of
from mrc_spec.packets import Ack, Nack, Sack
from mrc_spec.psn import BITMAP_BITS

DATA_SACK, PROBE_ANSWER, NACK = "a write's SACK", "a probe's answer", "a NACK"


def note_sack(connection: Connection, frame: Frame, sack: Sack) -> SackSeen:
    coverage, cack = connection.coverage, connection.index_of(sack.seth.cack_psn)
    if coverage:
        gaps.before_a_sack(connection, coverage, frame, sack, cack)
    seen = _examine_sack(connection, frame, sack, cack)
    lacks_something = seen.cack < seen.known.psns.cack or not seen.bit_orders
    if lacks_something and (dropped := _shown_dropped(seen)):
        reject(connection, dropped, f"was dropped: the SACK in frame {frame.number} still lacks it")
        seen = _examine_sack(connection, frame, sack, cack)
    if coverage is None:
        connection.context.rules.check(seen)
    elif not gaps.check_sack(connection, coverage, frame, seen):
        cack = connection.confirmed  # It contradicts itself, so it confirms nothing.
    _confirm(connection, cack)
    if seen.trigger:
        _note_trigger(connection, seen, seen.trigger)
    if (
        seen.known is not UNKNOWN
        and not seen.overclaims
        and (connection.not_taken or connection.possible.ahead)
    ):
        _note_reported(connection, seen)

    history, mpr = connection.replies, sack.seth.mpr
    if mpr < history.advertised_mpr:
        history.last_shrink = frame.number
    if sack.cc_state.rcv_cwnd_pen:
        connection.hooks.penalty_shown = True
    if seen.cack > history.highest_sack:
        history.highest_sack = seen.cack
    history.advertised_mpr = mpr
    history.last_sack, history.last_rcvd_bytes = frame.number, sack.cc_state.rcvd_bytes
    # A SACK that was triggered before the last write was accepted could not report that write.
    if connection.possible.ahead and seen.known.psns == connection.possible:
        history.sacks_since_write += 1
    return seen


def _note_trigger(connection: Connection, seen: SackSeen, trigger: Arrival) -> None:
    is_probe, history = trigger.disposition is PROBE, connection.replies
    if trigger.alone and trigger.can_be_timed and (is_probe or trigger.packet.bth.a):
        history.note_latency(PROBE_ANSWER if is_probe else DATA_SACK, seen.elapsed, seen.span)
    if is_probe:
        # The network may have duplicated the probe, and then each copy is owed an answer.
        copies = (trigger, *_named_by(connection, seen.sack, seen.cack)) if seen.sack.seth.pr else ()
        if unanswered := next((copy for copy in copies if not copy.probe_answered), None):
            unanswered.probe_answered = True
            if seen.known is not UNKNOWN and connection.certain is not UNKNOWN and not unanswered.doubtful:
                probed = connection.certain.probe_bytes + trigger.size
                connection.certain = replace(connection.certain, probe_bytes=probed)
        return
    trigger.sacked = True
    if seen.cack > history.highest_data_sack:
        history.highest_data_sack = seen.cack
    if (
        trigger.index > connection.confirmed
        and connection.certain is not UNKNOWN
        and _was_taken(seen, trigger)
    ):
        connection.certain = connection.with_packet(connection.certain, trigger.index)
        connection.reported = connection.reported.through(connection.confirmed).plus(trigger.index)


def _was_taken(seen: SackSeen, trigger: Arrival) -> bool:
    """Returns whether the SACK, by naming its trigger, reports it as received."""
    if not seen.named or trigger.disposition not in TAKEN:
        return False
    return not seen.connection.coverage or (not seen.guessed and gaps.arrived_whole(seen.connection, trigger))


def _note_reported(connection: Connection, seen: SackSeen) -> None:
    reported = connection.reported.through(seen.cack)
    for order in connection.context.readings.still_open("R5"):
        if bits := seen.bit_orders.get(order):
            reported = reported.plus(seen.base, bits)
    connection.reported = reported
    if seen.trigger and seen.trigger.epoch:
        for untaken in connection.not_taken:
            untaken.shown_harmless |= seen.trigger.epoch > untaken.epoch


def _shown_dropped(seen: SackSeen) -> Arrival | None:
    """Returns a packet that the device must have received, but that the bitmap and ooo_count both omit.

    When the two agree, the SACK is taken to be true and the fault is the drop.
    """
    connection, known = seen.connection, seen.known.psns
    if seen.known is UNKNOWN or not connection.healthy:
        return None
    fewer_than_known = seen.sack.cc_state.ooo_count < known.count_above(seen.cack)
    open_orders = connection.context.readings.still_open("R5")
    bitmaps = [bits for order, bits in bitmaps_of(seen.sack).items() if order in open_orders]
    for index, arrival in sorted(connection.unconfirmed.items()):
        if index <= seen.cack or not known.has(index) or (arrival is seen.trigger and index == seen.cack + 1):
            continue
        in_bitmap = 0 <= index - seen.base < BITMAP_BITS
        bit_is_clear = in_bitmap and not any(bits >> index - seen.base & 1 for bits in bitmaps)
        if fewer_than_known and (bit_is_clear or (index == seen.cack + 1 and not in_bitmap)):
            return arrival
    return None


def _named_by(connection: Connection, sack: Sack, cack: int) -> Sequence[Arrival]:
    """Returns the arrivals that a SACK names, by PSN or by probe id."""
    offset = sack.seth.ack_psn_offset
    if sack.seth.pr:
        return connection.by_probe_id.get(offset & 0xFFFF, ())
    copies = connection.by_index.get(cack + offset, ())
    if len(copies) == 1 and copies[0].disposition is not PROBE:
        return copies
    return [each for each in copies if each.disposition is not PROBE]


def _examine_sack(connection: Connection, frame: Frame, sack: Sack, cack: int) -> SackSeen:
    """Builds the observation for a SACK: finds its trigger, and compares it with the two bounds."""
    seth, cc_state, context, history = sack.seth, sack.cc_state, connection.context, connection.replies
    named, latest = _named_by(connection, sack, cack), frame.time + context.facts.clock_error_ns
    echo = Reflection(latest, seth.entropy, cc_state.tx_timestamp, sack.bth.rtx, False, seth.m != 0)
    trigger = find_trigger(connection, named, echo)
    # A responder may repeat its state unprompted, and then there is no request for it to reflect.
    no_event = cack <= history.highest_sack and cc_state.rcvd_bytes == history.last_rcvd_bytes
    unprompted = no_event and not (trigger and entropy_readings(trigger.packet, seth.entropy))
    if not seth.pr:
        untraceable = unprompted or may_be_forgotten(connection, cack + seth.ack_psn_offset, trigger, echo)
    else:
        coverage = connection.coverage
        untraceable = bool(not named and coverage and gaps.may_lack_the_probe(coverage, sack, trigger, echo))
    guessed = bool(connection.coverage) and not (trigger and is_proven(connection, trigger, named, echo))
    if untraceable or (guessed and not gaps.may_guess(connection, trigger, echo)):
        trigger, untraceable = None, True

    kind = ProbeAnswerSeen if seth.pr or (trigger and trigger.disposition is PROBE) else SackSeen
    seen = kind(
        context,
        frame.number,
        connection,
        frame,
        trigger,
        trigger in named,
        untraceable or (trigger is not None and is_loose(trigger, for_nack=False)),
        seth.entropy,
        (seth.spdcid, seth.dpdcid),
        cc_state.tx_timestamp,
        guessed and not untraceable,
        sack,
        cack,
        cack + seth.sack_offset,
        UNKNOWN,
        {},
        None,
        None,
    )
    known = gaps.known_before(connection, seen) if connection.coverage else _known_before(connection, trigger)
    if known is not UNKNOWN:
        if trigger and trigger.sure and not trigger.faults and _was_taken(seen, trigger):
            known = connection.with_packet(known, trigger.index)
        bound_sack(seen, Known() if connection.derailed else known)
    return seen


def _known_before(connection: Connection, trigger: Arrival | None) -> Known:
    return trigger.known if trigger else connection.settled


def note_nack(connection: Connection, frame: Frame, nack: Nack) -> NackSeen:
    neth, context = nack.neth, connection.context
    reason, index = neth.nack_reason, connection.index_of(neth.nack_psn)
    named = [each for each in connection.by_index.get(index, ()) if each.disposition is not PROBE]
    echo = Reflection(
        frame.time + context.facts.clock_error_ns,
        neth.entropy,
        neth.tx_timestamp,
        nack.bth.rtx,
        is_nack=True,
        for_a_trim=reason in TRIM_REASONS,
        for_the_last_hop=reason == NackReason.TRIMMED_LASTHOP,
    )
    trigger = find_trigger(connection, named, echo)
    guessed = bool(connection.coverage) and not (trigger and is_proven(connection, trigger, named, echo))
    untraceable = guessed and (
        index <= connection.forgotten_through or not gaps.may_guess(connection, trigger, echo)
    )
    if connection.coverage and gaps.may_refuse_a_probe(connection, index, echo):
        untraceable = guessed = True
    if untraceable:
        trigger = None
    seen = NackSeen(
        context,
        frame.number,
        connection,
        frame,
        trigger=trigger,
        named=trigger in named,
        loose=untraceable or (trigger is not None and is_loose(trigger, for_nack=True)),
        entropy=neth.entropy,
        context_ids=(neth.spdcid, neth.dpdcid),
        timestamp=neth.tx_timestamp,
        guessed=guessed and not untraceable,
        nack=nack,
    )
    context.rules.check(seen)
    connection.replies.last_nack = frame.number
    if trigger and trigger.can_be_timed:
        connection.replies.note_latency(NACK, seen.elapsed, seen.span)
    if trigger and trigger.faults and reason == NackReason.UNEXP_EVENT:
        return seen  # This is §7.5.3's general error, which may accompany the packet's NAK.
    if connection.coverage:
        gaps.note_nack(connection, connection.coverage, seen, named)
    elif trigger:
        _note_refusal(connection, trigger, reason)
    connection.ended |= reason == NackReason.UNEXP_EVENT
    return seen


def _note_refusal(connection: Connection, trigger: Arrival, reason: int) -> None:
    if trigger.disposition is NEW and trigger.sure and reason not in RESOURCE_REASONS and connection.healthy:
        reject(connection, trigger, f"was refused with NACK {name_of(NackReason, reason)}")
    trigger.nack_reason = reason
    if trigger.disposition is Disposition.FORCED:
        connection.hooks.forced_reasons.add(reason)
    elif trigger.disposition is not Disposition.TRIMMED:
        connection.retract(trigger)
        connection.faults = [fault for fault in connection.faults if fault.arrival is not trigger]


def note_ack(connection: Connection, frame: Frame, ack: Ack) -> None:
    index, history = connection.index_of(ack.bth.psn), connection.replies
    if ack.aeth.syndrome not in ACK_SYNDROMES:
        _note_nak(connection, frame, ack, index)
        return
    history.acks_since_settled += 1
    history.repeats_acks |= history.acks_since_settled > len(connection.live)
    connection.context.rules.check(AckSeen(connection.context, frame.number, connection, ack, index))
    if connection.coverage and index > connection.possible.cack:
        gaps.note_excess(connection, connection.coverage, frame, index)
    _confirm(connection, index)
    history.highest_ack, history.last_ack = max(history.highest_ack, index), frame.number


def _note_nak(connection: Connection, frame: Frame, nak: Ack, index: int) -> None:
    syndrome, context = nak.aeth.syndrome, connection.context
    faults = [fault for fault in connection.faults if fault.syndrome == syndrome]
    if not (faults or context.is_a_run):
        connection.faults = []  # A capture does not show the responder's regions, which may be the cause.
    context.rules.check(NakSeen(context, frame.number, connection, nak, index, faults))
    culprit = None if connection.faults or connection.ended else likely_culprit(connection, index)
    if culprit and (context.is_a_run or gaps.is_the_only_cause(connection, culprit, syndrome)):
        how = f"drew NAK {name_of(Syndrome, syndrome)}"
        if culprit.immediate is not None and syndrome == Syndrome.INVALID_REQUEST and context.is_a_run:
            how += f" (the tester counts RQMSN from {context.facts.first_msn}; see reading R13)"
        reject(connection, culprit, how, syndrome)
    connection.answered_faults += faults
    connection.ended = True


def likely_culprit(connection: Connection, index: int | None = None) -> Arrival | None:
    """Returns the request to blame for an error that had no valid cause."""
    requests = [arrival for arrival in connection.history if arrival.disposition is not PROBE]
    named = [a for a in requests if a.index == index and a.epoch == connection.epoch]
    return (named or requests)[-1] if requests else None


def reject(connection: Connection, arrival: Arrival, how: str, syndrome: int | None = None) -> None:
    """Makes `Rejected` for a wrongly rejected packet. In a run, only the first on a connection counts."""
    if not connection.derailed:
        context = connection.context
        context.rules.check(Rejected(context, arrival.number, connection, arrival, how, syndrome))
    if connection.coverage:
        gaps.note_rejection(connection, connection.coverage, arrival)
    else:
        connection.derailed = True


def _confirm(connection: Connection, cack: int) -> None:
    if cack <= connection.confirmed:
        return
    if connection.coverage and not connection.coverage.anchored:
        gaps.skip_through(connection, connection.coverage, cack)
        return
    for arrival in connection.confirm(cack):
        if not arrival.traits <= connection.traits_accepted and arrival.disposition is NEW:
            connection.traits_accepted |= arrival.traits
            connection.context.rules.check(Accepted(connection.context, arrival.number, connection, arrival))
    if connection.coverage:
        gaps.note_confirmed(connection, connection.coverage, cack)
