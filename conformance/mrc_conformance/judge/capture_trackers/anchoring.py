"""Anchors a flow: decides when the packets in a capture are all that the responder can have received."""

from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import FARTHEST, LONG_AGO, Flow
from mrc_conformance.judge.trackers.arrivals import Disposition, Known
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.replies import rcvd_units
from mrc_spec.constants import FIRST_OPCODES, RCVD_BYTES_UNIT
from mrc_spec.packets import Sack, Trimmed, Write
from mrc_spec.psn import mirrored, set_bits


def try_to_anchor(engine: CaptureEngine, flow: Flow, sack: Sack, cack: int) -> None:
    """Anchors the flow at the connection's start, or at this SACK, if the SACK allows either."""
    if flow.anchor.first_reply is None:
        flow.anchor.first_reply = cack, flow.top
        if _saw_the_start(flow, sack, cack):
            _anchor_at_the_start(flow)
    if not flow.anchor.holds and cack >= max(flow.anchor.first_reply[1], flow.forgotten_through):
        _anchor_late(engine, flow, sack, cack)
    if flow.anchor.holds:
        flow.anchor.ever_held = True
        flow.choose_rule_sets()


def _saw_the_start(flow: Flow, sack: Sack, cack: int) -> bool:
    """Returns whether the flow's first SACK shows that the capture holds the connection's first packet."""
    if flow.forgotten_through > LONG_AGO or not flow.lowest - 1 <= cack <= flow.top:
        return False
    if cack >= flow.lowest and not sack.cc_state.rcvd_bytes:
        return False  # The responder treated the packet as a duplicate from before the connection.
    first = flow.by_index[flow.lowest][0].packet
    if not isinstance(first, Write | Trimmed) or first.bth.rtx or first.bth.opcode not in FIRST_OPCODES:
        return False
    possible = flow.possible
    if flow.restarted and (cack > possible.cack or sack.cc_state.ooo_count > possible.count_above(cack)):
        return False  # The SACK may still belong to the old connection.
    fresh = sack.cc_state.rcvd_bytes <= rcvd_units(_bytes_explained(flow, sack, cack))
    if not (fresh and first.meth and first.meth.msn in FIRST_MSNS):
        return False
    if (option := FIRST_MSNS[first.meth.msn]) in flow.requestor.readings.still_open("R13"):
        flow.requestor.readings.judge("R13", {option}, "the first MSN")
    return True


def _bytes_explained(flow: Flow, sack: Sack, cack: int) -> int:
    """Returns the most bytes that this SACK can count if the capture holds the connection's start."""
    seen = [copy for copies in flow.by_index.values() for copy in copies]
    if flow.lowest < 0 and not sack.seth.pr:
        # The first packet was overtaken, perhaps by some that the capture missed.
        named = flow.by_index.get(cack + sack.seth.ack_psn_offset)
        seen = [
            each
            for each in seen
            if named and each.number <= named[0].number and each.disposition is Disposition.NEW
        ]
    return flow.probe_bytes + sum(copy.packet.nominal_size for copy in seen)


def _anchor_at_the_start(flow: Flow) -> None:
    flow.anchor.holds = flow.anchor.from_start = True
    flow.confirmed = flow.lowest - 1
    flow.acknowledged = max(flow.acknowledged, flow.confirmed)
    flow.possible = flow.possible.through(flow.confirmed)
    flow.certain = flow.anchor.floor = Known(PsnSet(flow.confirmed))
    if flow.at_responder and flow.last_marked == 1:
        flow.last_marked = int(any(arrival.marked for arrival in flow.live))


def _anchor_late(engine: CaptureEngine, flow: Flow, sack: Sack, cack: int) -> None:
    """Anchors a flow whose start the capture missed.

    That needs a SACK whose bitmap shows all that the responder holds beyond cack_psn, and the capture must
    hold each of those packets.
    """
    assert flow.anchor.first_reply
    seth, counted = sack.seth, sack.cc_state.ooo_count
    if cack > flow.top:
        return
    bitmaps = {"lsb_first": seth.sack_bitmap, "msb_first": mirrored(seth.sack_bitmap)}
    claims = {
        tuple(cack + offset for bit in set_bits(bitmaps[order]) if (offset := seth.sack_offset + bit) > 0)
        for order in flow.context.readings.still_open("R5")
    }
    likely = [claim for claim in claims if max(claim, default=cack) <= flow.top] if counted else [()]
    if len(likely) == 1 and len(likely[0]) == counted and all(index in flow.sizes for index in likely[0]):
        _anchor(engine, flow, sack, cack, likely[0])
    elif cack >= flow.anchor.first_reply[0] + FARTHEST:
        _anchor(engine, flow, sack, cack, None)  # No window can still hold a packet from before the capture.


def _anchor(engine: CaptureEngine, flow: Flow, sack: Sack, cack: int, beyond: tuple[int, ...] | None) -> None:
    """Restarts the flow's bounds from this SACK. `beyond` is the indexes that it reports above cack."""
    flow.anchor.holds, flow.confirmed, flow.anchor.since = True, cack, engine.recent[-1][0].number
    flow.forgotten_through = max(flow.forgotten_through, cack)
    flow.possible = flow.possible.through(cack)
    flow.sizes = {index: size for index, size in flow.sizes.items() if index > cack}
    flow.message_ends = {index for index in flow.message_ends if index > cack}
    # Any write so far may be a duplicate that the responder has yet to count.
    flow.duplicate_bytes += flow.write_bytes
    at_most = sack.cc_state.rcvd_bytes * RCVD_BYTES_UNIT - sum(flow.sizes[index] for index in beyond or ())
    flow.counts_bytes &= beyond is not None
    flow.write_bytes = at_most + sum(flow.sizes.values())
    flow.certain = Known(PsnSet(cack), at_most - RCVD_BYTES_UNIT + 1)
    flow.live.clear()
    flow.ack_requests.clear()
    flow.owed.unanswered.clear()
