"""Detects that a flow's frames are not one connection's in order: a QPN was reused, or clocks differ."""

from typing import cast

from mrc_conformance.judge.capture_trackers.flow import ECHO_NS, FARTHEST, Flow
from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS, WrongTap
from mrc_conformance.judge.trace import FCS_SIZE, Frame, Place, place_of
from mrc_conformance.judge.trackers.replies import rcvd_units
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_spec.constants import ACK_SYNDROMES, FINAL_OPCODES
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Trimmed, Write, timestamp_of
from mrc_spec.psn import diff, mirrored

_MOST_MISFITS = 16


def starts_anew(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    """Returns whether a write belongs to a new connection on the same QPN."""
    far = abs(index - flow.top) > FARTHEST
    if far and flow.stray is not None and 0 < abs(index - flow.stray) <= FARTHEST:
        return True
    if not (pause := flow.pause) or not isinstance(packet, Write | Trimmed):
        return False
    if far:
        return not packet.bth.rtx
    before = [copy for copy in flow.by_index.get(index, ()) if copy.frame.number < pause.number]
    if before or (index <= pause.top and pause.had(index, flow.lowest)):
        if any(_differs(packet, copy.packet) for copy in before):
            return True
        lately = [copy.packet for copy in before if frame.time - copy.frame.time < ECHO_NS]
        return not packet.bth.rtx and not any(
            timestamp_of(each) == timestamp_of(packet) is not None for each in lately
        )
    top = pause.highest and cast(Write | Trimmed, pause.highest.packet)
    if not (top and packet.meth and (top_meth := getattr(top, "meth", None))):
        return False
    # An MSN rises with the PSN, and no faster.
    messages = packet.meth.msn - top_meth.msn if index > pause.top else top_meth.msn - packet.meth.msn
    ended = (top if index > pause.top else packet).bth.opcode in FINAL_OPCODES
    return not ended <= messages & 0xFFFF <= abs(index - pause.top)


def _differs(packet: Write | Trimmed, earlier: Packet) -> bool:
    """Returns whether two packets with one PSN differ too much to be copies of the same write."""
    if not isinstance(earlier, Write | Trimmed):
        return False
    shown = min(len(packet.payload), len(earlier.payload)) - FCS_SIZE  # A cut frame may end in an FCS.
    pairs = ((packet.meth, earlier.meth), (packet.reth, earlier.reth), (packet.immdt, earlier.immdt))
    return (
        packet.bth.opcode != earlier.bth.opcode
        or any(one and other and one != other for one, other in pairs)
        or (
            shown > 0
            and bool(packet.reth and earlier.reth)
            and packet.payload[:shown] != earlier.payload[:shown]
        )
    )


def answers_anew(flow: Flow, sack: Sack) -> bool:
    """Returns whether a SACK after a pause belongs to a new connection.

    A SACK that certainly belongs to the old connection clears `flow.pause`.
    """
    pause, counted, cack = flow.pause, sack.cc_state.rcvd_bytes, flow.index_of(sack.seth.cack_psn)
    if pause is None or flow.origin is None:
        return False
    fresh = counted <= rcvd_units(flow.statistics.most_bytes - pause.most_bytes)
    if not fresh and counted >= pause.rcvd_bytes and cack >= pause.acknowledged:
        flow.pause = None
        return False
    return counted < pause.rcvd_bytes or (fresh and not pause.acknowledged <= cack <= flow.top)


def may_answer(flow: Flow, reply: Ack | Nack) -> bool:
    """Returns whether an ACK or NACK after a pause can belong to the old connection."""
    if isinstance(reply, Nack):
        index = flow.index_of(reply.neth.nack_psn)
        return index in flow.by_index or flow.acknowledged < index <= flow.forgotten_through
    return (
        reply.aeth.syndrome not in ACK_SYNDROMES
        or flow.replies.highest_ack <= flow.index_of(reply.bth.psn) <= flow.top
    )


def note_misfit(flow: Flow, frame: Frame, reply: Sack | Nack | Ack) -> None:
    """Remembers a reply that broke a rule, in case clock skew has put its request later in the capture."""
    if flow.tapped and isinstance(frame.number, Place):
        flow.misfits = [*flow.misfits, (frame, reply)][-_MOST_MISFITS:]
        flow.needs_slow_path = True


def refuse_skewed_clocks(flow: Flow, frame: Frame, request: Packet) -> None:
    """Raises WrongTap if a remembered reply, captured on another interface, reports this later request."""
    flow.misfits = [each for each in flow.misfits if frame.time - each[0].time <= CLOCK_SLACK_NS]
    for earlier, reply in flow.misfits:
        sources = {(place_of(each.number)[0], each.port) for each in (earlier, frame)}
        if len(sources) > 1 and _reports(flow, reply, request):
            raise WrongTap(
                f"frame {earlier.number} reports the packet in frame {frame.number}, which comes later on "
                "another interface, so their clocks may differ"
            )


def _reports(flow: Flow, reply: Sack | Nack | Ack, request: Packet) -> bool:
    """Returns whether the reply shows that the responder already had this request."""
    bth, index = request.bth, flow.index_of(request.bth.psn)
    if isinstance(reply, Nack):
        return reply.neth.nack_psn == bth.psn and bool(entropy_readings(request, reply.neth.entropy))
    unseen = not (isinstance(request, Probe) or bth.rtx or index in flow.by_index)
    if isinstance(reply, Ack):
        return unseen and diff(bth.psn, reply.bth.psn) <= 0
    seth = reply.seth
    if isinstance(request, Probe):
        return bool(seth.pr) and request.peth.probe_id == seth.ack_psn_offset & 0xFFFF
    offset = diff(bth.psn, seth.cack_psn)
    if offset == seth.ack_psn_offset and bth.rtx == reply.bth.rtx and entropy_readings(request, seth.entropy):
        return True
    orders, bit = flow.context.readings.still_open("R5"), offset - seth.sack_offset
    bits = seth.sack_bitmap * ("lsb_first" in orders) | mirrored(seth.sack_bitmap) * ("msb_first" in orders)
    return unseen and (offset <= 0 or (bit >= 0 and bool(bits >> bit & 1)))
