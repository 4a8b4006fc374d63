"""Header prediction for SACKs: a routine SACK, which is plainly true, skips the rules.

A routine SACK matches the template of one that the rules have passed on its flow, and answers the only copy
of a write as every open reading expects. Any doubt sends a SACK to the rules. So does being among the first
few of its kind, so that the rules are exercised.
"""

from typing import Any

from mrc_conformance.judge.capture_trackers.arrivals import ASKS, MARKED
from mrc_conformance.judge.capture_trackers.delivery import note_acknowledged
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import REBUILD_NS, UNKNOWN, Flow
from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS
from mrc_conformance.judge.capture_trackers.sack_templates import PredictedSack
from mrc_conformance.judge.trackers.arrivals import Disposition
from mrc_conformance.judge.trackers.psn_set import WHOLE_BITMAP
from mrc_spec.constants import (
    FTYPE_TIMESTAMP,
    NOMINAL_HEADER_SIZE,
    RCVD_BYTES_UNIT,
    TIMESTAMP_MODULUS,
    TIMESTAMP_UNIT_NS,
    PathMark,
)
from mrc_spec.packets import Sack
from mrc_spec.psn import mirrored

_SAMPLE = 32
_NEW = Disposition.NEW
_MARKS = (PathMark.SKIP.value, PathMark.ALWAYS_SKIP.value)


def note_if_routine(engine: CaptureEngine, flow: Flow, sack: PredictedSack) -> bool:
    """Records a routine SACK and returns True. Returns False if the SACK must go to the rules."""
    seth, counters, figures = sack.seth, sack.cc_state, flow.statistics
    if flow.pause or sack.time >= flow.owed.review_at or sack.time - figures.last_time >= REBUILD_NS:
        return False
    cack = flow.index_of(seth.cack_psn)
    index = cack + seth.ack_psn_offset
    copies = flow.by_index.get(index)
    if not copies or len(copies) > 1 or index <= flow.forgotten_through:
        return False
    trigger: Any = copies[0]
    if (
        trigger.disposition is not _NEW
        or trigger.sacked
        or trigger.nack_reason
        or trigger.flags > ASKS | MARKED
    ):
        return False
    if not _reflects(flow, sack, trigger):
        return False
    bits = _true_bitmap(flow, sack, cack, trigger) if flow.tapped else 0
    if bits is None:
        return False
    whole = flow.tapped and cack + counters.ooo_count == flow.possible.cack + flow.possible.ahead.bit_count()
    kind = (
        id(flow.rule_set),
        trigger.flags,
        whole,
        not counters.ooo_count,
        not seth.ack_psn_offset,
        not flow.not_taken,
    )
    if (seen := engine.routine.get(kind, 0)) < _SAMPLE:
        engine.routine[kind] = seen + 1
        return False

    engine.recent.append((sack, flow, None))
    figures.last_time, flow.rcvd_bytes, trigger.answer = sack.time, counters.rcvd_bytes, sack
    figures.sacks += 1
    if seth.m:
        figures.marks_echoed += 1
    figures.note_round_trip(max(sack.time - trigger.frame.time, 0))
    trigger.sacked = True
    flow.replies.last_sack = flow.replies.last_reply = sack.number
    if cack > flow.replies.highest_data_sack:
        flow.replies.highest_data_sack = cack
        if cack > flow.replies.highest_sack:
            flow.replies.highest_sack = cack
    if flow.at_responder:
        flow.context.note_answer(sack.time, trigger.frame.number)
    note_acknowledged(engine, flow, cack, cack + seth.sack_offset, bits if counters.ooo_count else 0)
    return True


def answered_at(flow: Flow, sack: Sack) -> int | None:
    """Returns the time of an earlier routine SACK with the same contents, if there was one."""
    copies: list[Any] = flow.by_index.get(flow.index_of(sack.seth.cack_psn) + sack.seth.ack_psn_offset, [])
    answer = copies[0].answer if copies else None
    same = answer and (answer.seth, answer.cc_state) == (sack.seth, sack.cc_state)
    return answer.time if answer and same else None


def _reflects(flow: Flow, sack: PredictedSack, trigger: Any) -> bool:
    """Returns whether the SACK reflects its trigger's entropy, ECN mark and timestamp."""
    sport, label, encapsulated = trigger.ev
    readings, entropy = flow.context.readings, sack.seth.entropy
    for order in readings.still_open("R4"):
        if entropy != (
            (label & 0xFFFF) << 16 | sport if order == "label_high" else sport << 16 | label & 0xFFFF
        ):
            return False
    if encapsulated and "inner_label" not in readings.still_open("R27"):
        return False
    if sack.seth.m not in _MARKS if trigger.flags & MARKED else sack.seth.m:
        return False
    request = trigger.frame
    stamp = request.content.tseth  # This may be the template's TSETH.
    if stamp is None or stamp.ftype != FTYPE_TIMESTAMP:
        return True
    added = sack.cc_state.tx_timestamp - (
        request.timestamp if getattr(request, "distance", 0) else stamp.tx_timestamp
    )
    most = 0 if stamp.tsr else CLOCK_SLACK_NS // TIMESTAMP_UNIT_NS
    return bool(added % TIMESTAMP_MODULUS <= most)


def _true_bitmap(flow: Flow, sack: PredictedSack, cack: int, trigger: Any) -> int | None:
    """Returns the SACK's bitmap, with bit i standing for base + i, if the SACK is certainly true.

    Returns None unless all that it reports lies within the tightest bounds that the rules could be given.
    """
    known, possible, counters = trigger.known, flow.possible, sack.cc_state
    if (
        known is UNKNOWN
        or not (flow.anchor.holds and flow.counts_bytes)
        or trigger.frame.number < flow.anchor.since
    ):
        return None
    if (
        flow.faults
        or flow.ended
        or flow.derailed
        or flow.owed.held
        or flow.owed.unreported
        or flow.owed.dropped
    ):
        return None
    if flow.at_responder and trigger.frame.number < flow.owed.alive_from:
        return None
    bits, orders = sack.seth.sack_bitmap, flow.context.readings.still_open("R5")
    if "msb_first" in orders:
        if len(orders) > 1 and bits != mirrored(bits):
            return None
        bits = mirrored(bits)
    base, most_bytes = cack + sack.seth.sack_offset, flow.write_bytes
    if cack + counters.ooo_count == possible.cack + possible.ahead.bit_count():
        least, least_bytes = possible, flow.certain.write_bytes + sum(flow.sizes.values())
    elif counters.rcvd_bytes == -(-most_bytes // RCVD_BYTES_UNIT) or known.psns.has(trigger.index):
        return None
    else:
        least = known.psns.plus(trigger.index)
        least_bytes = known.write_bytes + trigger.frame.content.envelope.udp.length + NOMINAL_HEADER_SIZE
    if not least.cack <= cack <= possible.cack or base < cack:
        return None
    # Both masks start at cack_psn, which is as far back as the bitmap goes.
    must = (least.ahead << 1 | 1) >> cack - least.cack | 1
    may = (possible.ahead + 1 << possible.cack - cack + 1) - 1
    if bits & ~(may >> base - cack) or must >> base - cack & WHOLE_BITMAP & ~bits:
        return None
    if not must.bit_count() <= counters.ooo_count + 1 <= may.bit_count():
        return None
    flow.largest_rcvd_bytes |= counters.rcvd_bytes
    modulus = 1 << (flow.context.rcvd_bytes_width or flow.largest_rcvd_bytes.bit_length())
    fewest, most = -(-least_bytes // RCVD_BYTES_UNIT), -(-most_bytes // RCVD_BYTES_UNIT)
    return bits if (counters.rcvd_bytes - fewest) % modulus <= most - fewest else None
