"""Decides whether a request continues the flow that has its addresses and QPN, or begins a new connection.

A packet alone cannot say, so where one does not fit, the frames that follow it decide. Without proof that the
old connection went on, nothing is held against the sender.
"""

from collections.abc import Iterable, Sequence

from mrc_conformance.capture.ordering import place_of
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.connection import FARTHEST
from mrc_conformance.judge.trackers.sack_bounds import rcvd_units
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_conformance.tools.check.beds import (
    NEAR,
    SIDE_BY_SIDE_NS,
    is_a_rivals,
    scope_of,
)
from mrc_conformance.tools.check.copies import is_an_echo
from mrc_conformance.tools.check.flow import Flow
from mrc_conformance.tools.check.options import CLOCK_ERROR_NS
from mrc_conformance.tools.check.writes import (
    copies_of,
    could_be_the_first,
    differs,
    is_a_write,
    is_an_original,
    msns_disagree,
    same_transmission,
)
from mrc_spec import psn
from mrc_spec.constants import FINAL_OPCODES
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Trimmed, Write, timestamp_of

_EARLY_MSNS = 64  # A new connection's first packet to arrive is from one of its first messages.


def fits(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    """Returns whether a request plainly continues the flow. It also marks an echo as `repeated`."""
    connection, highest = flow.connection, flow.highest
    paused = flow.may_have_reconnected_before(frame)
    if (
        index > connection.confirmed
        and index not in connection.by_index
        and type(packet) is Write
        and highest
    ):
        ahead = index - highest.index
        if not (paused or connection.ended):
            return abs(ahead) < FARTHEST
        before = highest.packet
        steps = (
            (packet.meth.msn - before.meth.msn) & 0xFFFF
            if isinstance(before, (Write, Trimmed)) and before.meth
            else None
        )
        in_step = ahead > 0 and steps is not None and steps <= ahead
        fills_a_hole = packet.bth.rtx and (ahead <= 0 or steps is None)
        if fills_a_hole or (in_step and (packet.bth.rtx or packet.meth.msn > _EARLY_MSNS)):
            return abs(ahead) < FARTHEST
        return ahead == 1 and steps == (before.bth.opcode in FINAL_OPCODES) and not connection.ended
    frame.repeated = is_an_echo(flow, frame, packet, index)
    if not is_a_write(packet):
        return not (paused and highest)
    if highest and abs(index - highest.index) >= FARTHEST:
        return False
    copies = copies_of(flow, packet, index)
    if packet.bth.rtx:
        return not any(differs(packet, each.packet) for each in copies)
    if frame.repeated:
        return index > connection.confirmed or frame.time - copies[0].frame.time < flow.reconnect_ns
    overtaken = all(each.packet.bth.rtx and not differs(packet, each.packet) for each in copies)
    return not highest or (overtaken and not paused and (bool(copies) or index > connection.confirmed))


def answer_ahead(flow: Flow, frame: Frame, ahead: Iterable[Frame]) -> tuple[Sack | Nack | None, list[Packet]]:
    """Returns the first SACK or NACK that answers this request or a later one, and the requests up to it."""
    assert isinstance(frame.content, Packet)
    requests = [frame.content]
    for later in ahead:
        packet = later.content
        assert isinstance(packet, Packet)
        if is_a_rivals(flow, later, packet):
            continue
        if not later.from_device and packet.bth.dqp == flow.qpn:
            requests.append(packet)
        elif isinstance(packet, Sack | Nack) and any(answers(packet, each) for each in requests):
            return packet, requests
    return None, requests


def answers(reply: Sack | Nack, request: Packet) -> bool:
    """Returns whether the reply names the request, and reflects its entropy and its rtx bit."""
    if isinstance(reply, Nack):
        named, entropy = reply.neth.nack_psn == request.bth.psn, reply.neth.entropy
    elif reply.seth.pr:
        named = type(request) is Probe and request.peth.probe_id == reply.seth.ack_psn_offset & 0xFFFF
        entropy = reply.seth.entropy
    else:
        named, entropy = (
            psn.add(reply.seth.cack_psn, reply.seth.ack_psn_offset) == request.bth.psn,
            reply.seth.entropy,
        )
    return named and bool(entropy_readings(request, entropy))


def _first_sack_ahead(flow: Flow, frame: Frame, ahead: Sequence[Frame]) -> tuple[Sack | None, list[Packet]]:
    without_nacks = (each for each in ahead if type(each.content) is not Nack)
    sack, requests = answer_ahead(flow, frame, without_nacks)
    return sack if isinstance(sack, Sack) else None, requests


def starts_anew(flow: Flow, frame: Frame, packet: Packet, index: int, ahead: Sequence[Frame]) -> bool:
    """Returns whether a request that does not plainly fit the flow begins a new connection.

    The request itself is asked first, then the responder's counters, and then the writes that follow.
    """
    if flow.has_restarted:
        return True
    sack, requests = _first_sack_ahead(flow, frame, ahead)
    writes = [each for each in requests if is_a_write(each)]
    if is_a_write(packet) and abs(index - flow.top) >= FARTHEST:
        # A stray frame is neither answered nor followed by its neighbours.
        has_neighbours = any(0 < abs(psn.diff(each.bth.psn, packet.bth.psn)) < NEAR for each in writes)
        return sack is not None or has_neighbours
    is_first_seen = is_an_original(packet) or (is_a_write(packet) and index > flow.top)
    if is_first_seen and _is_plainly_anothers(flow, frame, packet, index):
        return True
    if sack and (restarted := _counters_restarted(flow, frame, sack, requests)) is not None:
        return restarted
    if (
        is_an_original(packet)
        and flow.may_have_reconnected_before(frame)
        and _has_a_used_psn(flow, packet, index)
    ):
        return True
    return is_a_write(packet) and not frame.repeated and _writes_restarted(flow, writes)


def _has_a_used_psn(flow: Flow, original: Packet, index: int) -> bool:
    history = flow.connection.replies
    return index <= max(history.highest_sack, history.highest_ack) or _clashes(flow, original)


def is_a_stray(flow: Flow, frame: Frame, reply: Sack | Nack | Ack) -> bool:
    """Returns whether a reply after a pause may be a new connection's, whose first requests were missed."""
    connection = flow.connection
    pause = frame.time - flow.result.last_time - connection.context.facts.tick_ns
    if pause <= 4 * flow.figures.slowest_reply_ns or not isinstance(reply, Sack):
        return flow.has_restarted
    cack = connection.index_of(reply.seth.cack_psn)
    if (
        reply.cc_state.rcvd_bytes < flow.most_rcvd_bytes
        and not connection.replies.highest_sack <= cack <= flow.top
    ):
        flow.has_restarted = True
    return flow.has_restarted or (pause > CLOCK_ERROR_NS and not flow.named_by(reply))


def _is_plainly_anothers(flow: Flow, frame: Frame, write: Packet, index: int) -> bool:
    """Returns whether its PSN was last used in an older capture, or it begins anew after a pause."""
    copies = copies_of(flow, write, index)
    if any(_is_long_before(each.frame, frame) for each in copies):
        return True
    if not flow.has_just_resumed(frame):
        return False
    # A retransmission that only lacks rtx has the original's content, and a later timestamp.
    for earlier in (each.packet for each in copies if not each.packet.bth.rtx):
        if differs(write, earlier) or (timestamp_of(earlier) and same_transmission(write, earlier)):
            return True
    if index > flow.top and (meth := getattr(write, "meth", None)) and meth.msn > _EARLY_MSNS:
        return False
    earlier_writes = {each.index: each.packet for each in flow.connection.history if is_a_write(each.packet)}
    below = max((each for each in earlier_writes if each < index), default=index)
    above = min((each for each in earlier_writes if each > index), default=index)
    return msns_disagree({each: earlier_writes.get(each, write) for each in (below, above)} | {index: write})


def _counters_restarted(flow: Flow, frame: Frame, sack: Sack, requests: list[Packet]) -> bool | None:
    """Returns whether the SACK for these requests is a new connection's, or None if it could be either's.

    A responder's counters never go back, and a new connection's count only its own packets.
    """
    history = flow.connection.replies
    if not history.last_sack:
        return None
    counted, cack = sack.cc_state.rcvd_bytes, flow.connection.index_of(sack.seth.cack_psn)
    bytes_fell, cack_fell = counted < flow.most_rcvd_bytes, cack < history.highest_sack
    only_these = counted <= rcvd_units(sum(each.nominal_size for each in requests))
    if bytes_fell + cack_fell + only_these >= 2:  # An overtaken SACK or a wrap explains any one of them.
        return True
    may_be_a_start = only_these and flow.may_have_reconnected_before(frame) and is_a_write(requests[0])
    if may_be_a_start and cack > flow.top + sum(map(is_a_write, requests)):
        return True
    # Had the connection gone on, a first transmission would have raised the counter.
    stood_still = counted == flow.most_rcvd_bytes and any(map(is_an_original, requests))
    return None if bytes_fell or may_be_a_start or stood_still else False


def _writes_restarted(flow: Flow, writes: list[Packet]) -> bool:
    """Returns whether a first transmission among these cannot belong to the flow."""
    for write in (each for each in writes if not each.bth.rtx):
        index, clashes = flow.connection.index_of(write.bth.psn), _clashes(flow, write)
        if clashes and any(differs(write, copy.packet) for copy in copies_of(flow, write, index)):
            return True
        # A connection starts with a First or Only packet, and nearly always with one of the first two MSNs.
        out_of_turn = flow.highest and index > flow.top and not _follows(flow, write)
        if could_be_the_first(write) and (clashes or out_of_turn):
            return True
    return False


def _is_long_before(earlier: Frame, frame: Frame) -> bool:
    """Returns whether a frame is from an earlier capture, as of another day's run of the same script."""
    in_another_file = place_of(earlier.number)[0] != place_of(frame.number)[0]
    return in_another_file and frame.time - earlier.time > SIDE_BY_SIDE_NS


def _follows(flow: Flow, first: Packet) -> bool:
    """Returns whether the MSN of a message beyond the flow's highest packet continues the flow's."""
    assert flow.highest
    before, after = getattr(flow.highest.packet, "meth", None), getattr(first, "meth", None)
    distance = flow.connection.index_of(first.bth.psn) - flow.highest.index
    return not (before and after) or 0 < (after.msn - before.msn) & 0xFFFF <= distance


def _clashes(flow: Flow, original: Packet) -> bool:
    """Returns whether the flow has already had a first transmission of this PSN."""
    index = flow.connection.index_of(original.bth.psn)
    copies = copies_of(flow, original, index)
    if not copies:
        return index <= flow.connection.confirmed and index not in flow.coverage.unseen
    return any(not each.packet.bth.rtx or differs(original, each.packet) for each in copies)


def note_any_clash(flow: Flow, frame: Frame, packet: Packet, index: int) -> None:
    """Records a first transmission that differs from an earlier one of its PSN, as another QP's would."""
    for earlier in copies_of(flow, packet, index):
        if not (packet.bth.rtx or earlier.packet.bth.rtx) and differs(packet, earlier.packet):
            flow.result.clashed = True
            flow.result.crossed |= scope_of(earlier.frame, earlier.packet) != scope_of(frame, packet)
