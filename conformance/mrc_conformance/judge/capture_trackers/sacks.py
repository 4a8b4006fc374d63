"""Compares a SACK in a capture with what the responder can have received, and must have received."""

from mrc_conformance.judge.capture_trackers import owed_replies, triggers
from mrc_conformance.judge.capture_trackers.anchoring import try_to_anchor
from mrc_conformance.judge.capture_trackers.delivery import note_acknowledged
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import LONG_AGO, UNKNOWN, Flow
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Known
from mrc_conformance.judge.trackers.captured import DamageTaken
from mrc_conformance.judge.trackers.observations import SackSeen
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_conformance.judge.trackers.replies import bound_sack, rcvd_units
from mrc_spec.packets import Sack

_NARROWEST_COUNTER = 1 << 8
_TAKEN = (Disposition.NEW, Disposition.DUPLICATE)


def note_sack(engine: CaptureEngine, flow: Flow, frame: Frame, sack: Sack) -> None:
    seth, cc_state, figures = sack.seth, sack.cc_state, flow.statistics
    cack = flow.index_of(seth.cack_psn)
    if not flow.anchor.holds and flow.tapped and cack != LONG_AGO:
        try_to_anchor(engine, flow, sack, cack)
    echo = triggers.CapturedReflection(
        frame.time, seth.entropy, cc_state.tx_timestamp, sack.bth.rtx, False, seth.m != 0
    )
    if seth.pr:
        copies: list[Arrival] = list(flow.probes.get(seth.ack_psn_offset & 0xFFFF, ()))
        complete = flow.tapped and not flow.probes_forgotten
    else:
        copies = flow.by_index.get(cack + seth.ack_psn_offset, [])
        complete = flow.anchor.holds and cack + seth.ack_psn_offset > flow.forgotten_through
        engine.outlived += not copies and flow.has_aged_out(cack + seth.ack_psn_offset)
    if complete:
        trigger, loose = triggers.among_all(engine, flow, copies, echo)
        if seth.pr and not flow.anchor.from_start and not (trigger and triggers.is_reflected(trigger, echo)):
            trigger, loose = None, True  # its probe may have come before the capture began
    else:
        trigger, loose = triggers.among_some(flow, copies, echo, probe=bool(seth.pr))
    seen = SackSeen(
        flow.context,
        frame.number,
        flow,
        trigger,
        trigger in copies,
        loose or (trigger is not None and trigger.disposition is Disposition.TRIMMED),
        triggers.elapsed(trigger, frame.time) if trigger else 0,
        seth.entropy,
        (seth.spdcid, seth.dpdcid),
        cc_state.tx_timestamp,
        sack,
        cack,
        cack + seth.sack_offset,
        UNKNOWN,
        {},
        None,
        None,
    )
    known = _known(flow, seen) if flow.anchor.holds else None
    if known:
        _bound(engine, flow, seen, known)
    if trigger and flow.at_responder:
        owed_replies.note_answer(engine, flow, frame, trigger, seen if known else None)
    engine.hear(flow.rule_set if known else flow.blind_rules, seen)

    figures.sacks += 1
    figures.marks_echoed += seth.m != 0
    flow.dynamic_mpr |= seth.mpr != 0
    flow.replies.last_sack = frame.number
    if trigger:
        _note_trigger(flow, frame, seen, trigger, copies)
    if cack != LONG_AGO:
        _learn(engine, flow, seen)


def _known(flow: Flow, seen: SackSeen) -> Known | None:
    """Returns the least that the SACK must report, in whatever order the device works, or None."""
    trigger = seen.trigger
    known = trigger.known if trigger and trigger.known is not UNKNOWN else flow.anchor.floor
    if known is None or (flow.anchor.floor is None and trigger and trigger.number < flow.anchor.since):
        return None
    if not flow.healthy:
        return Known(PsnSet(known.psns.cack))
    taken = trigger and seen.named and trigger.disposition in _TAKEN and not trigger.nack_reason
    if trigger and taken and not known.psns.has(trigger.index) and flow.is_surely_inside(trigger):
        known = Known(known.psns.plus(trigger.index), known.write_bytes + trigger.packet.nominal_size)
    # A SACK is one snapshot. If one of its counters includes all that was sent, so must its other fields.
    possible, counters = flow.possible, seen.sack.cc_state
    if seen.cack + counters.ooo_count == possible.cack + possible.ahead.bit_count():
        whole = Known(possible, flow.certain.write_bytes + sum(flow.sizes.values()))
        # If rcvd_bytes falls short too, ooo_count may be the one that is wrong.
        shortfall = (rcvd_units(whole.write_bytes) - counters.rcvd_bytes) % _NARROWEST_COUNTER
        if not (counters.ooo_count and flow.counts_bytes and 0 < shortfall < _NARROWEST_COUNTER // 2):
            return whole
    if counters.rcvd_bytes == rcvd_units(flow.write_bytes) and _bytes_are_telling(flow, seen.cack):
        return Known(possible, flow.write_bytes)
    return known


def _bytes_are_telling(flow: Flow, cack: int) -> bool:
    """Returns whether an rcvd_bytes at its upper bound proves that every packet was received."""
    plain = flow.counts_bytes and not (flow.duplicate_bytes or flow.probe_bytes or flow.not_taken)
    return plain and flow.anchor.from_start and flow.highest_tiny <= cack


def _bound(engine: CaptureEngine, flow: Flow, seen: SackSeen, known: Known) -> None:
    # The counter may be narrower than its field. A value that fits at any width also fits at the narrowest
    # width that holds every value seen.
    flow.largest_rcvd_bytes |= seen.sack.cc_state.rcvd_bytes
    width = flow.context.rcvd_bytes_width or flow.largest_rcvd_bytes.bit_length()
    bound_sack(seen, known, width if flow.counts_bytes else None)
    if seen.overclaims and (damaged := [g for g in flow.not_taken if g.disposition is Disposition.DISCARDED]):
        take_damaged(engine, flow, damaged)
        bound_sack(seen, known, width if flow.counts_bytes else None)


def take_damaged(engine: CaptureEngine, flow: Flow, damaged: list[Arrival]) -> None:
    """Assumes that the responder accepted these damaged packets, and makes `DamageTaken` for them.

    That is the likeliest reason for a reply that claims too much. Otherwise every later reply would repeat
    the violation.
    """
    for untaken in damaged:
        flow.not_taken.remove(untaken)
        if untaken.index != LONG_AGO and not flow.possible.has(untaken.index):
            engine.hear(flow.rule_set, DamageTaken(flow.context, untaken.number, flow, untaken))
            flow.may_take(untaken.index, untaken.packet)


def _note_trigger(flow: Flow, frame: Frame, seen: SackSeen, trigger: Arrival, copies: list[Arrival]) -> None:
    if seen.sack.seth.pr:
        # One answer is enough for a probe that was repeated.
        for copy in (trigger, *copies):
            copy.probe_answered = True
    else:
        if not trigger.sacked and not trigger.packet.bth.rtx and seen.named:
            flow.statistics.note_round_trip(max(frame.time - trigger.frame.time, 0))
        trigger.sacked = True
        if seen.cack > flow.replies.highest_data_sack:
            flow.replies.highest_data_sack = seen.cack


def _learn(engine: CaptureEngine, flow: Flow, seen: SackSeen) -> None:
    """Updates the flow from a SACK's cack_psn, and from its bitmap if that can be trusted."""
    cack = seen.cack
    if cack > flow.replies.highest_sack:
        flow.replies.highest_sack = cack
    bitmaps = {
        seen.bit_orders[order] for order in seen.bit_orders.keys() & flow.context.readings.still_open("R5")
    }
    telling = flow.healthy and seen.sack.cc_state.ooo_count and not seen.overclaims and len(bitmaps) == 1
    note_acknowledged(engine, flow, cack, seen.base, bitmaps.pop() if telling else 0)
