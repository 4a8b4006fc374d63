"""Decides whether a request belongs to a flow that has its addresses and QPN.

It may instead be a mirror's second copy, or the start of a new connection on the same QPN, or a frame from
another test bed. A packet alone cannot say, so where one does not fit, the frames that follow it decide.
Without proof that the old connection went on, nothing is held against the sender.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter

from mrc_conformance.capture.ordering import place_of
from mrc_conformance.judge.trace import FCS_SIZE, Frame
from mrc_conformance.judge.trackers.arrivals import PROBE, Arrival
from mrc_conformance.judge.trackers.connection import FARTHEST
from mrc_conformance.judge.trackers.readings import FIRST_MSNS
from mrc_conformance.judge.trackers.requestor.records import UNKNOWN_PATH, Copy
from mrc_conformance.judge.trackers.sack_bounds import rcvd_units
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_conformance.tools.check.flow import ECHO_NS, Flow, Scope
from mrc_conformance.tools.check.options import CLOCK_ERROR_NS
from mrc_spec import psn
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, Opcode
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Trimmed, Write, timestamp_of

_VID = attrgetter("vid")
_EARLY_MSNS = 64  # A new connection's first packet to arrive is from one of its first messages.
_SIDE_BY_SIDE_NS = 20_000_000
_ENOUGH_INTERLEAVED = 4
_NEAR = 1024  # how far apart in PSN the planes of one connection can be


def scope_of(frame: Frame, packet: Packet) -> Scope:
    vlans = packet.envelope.vlans
    return (frame.port, *map(_VID, vlans)) if vlans else frame.port


def bed_of(frame: Frame, packet: Packet) -> Scope:
    """Returns the frame's file and VLANs. Two test beds most likely differ in one of them."""
    return -1, place_of(frame.number)[0] or 0, *(vlan.vid for vlan in packet.envelope.vlans)


def is_a_rivals(flow: Flow, frame: Frame, packet: Packet) -> bool:
    """Returns whether the frame comes from where another connection has the flow's QPN."""
    return bool(flow.rivals) and not flow.rivals.isdisjoint((scope_of(frame, packet), bed_of(frame, packet)))


def _is_a_write(packet: object) -> bool:
    return type(packet) is Write or (type(packet) is Trimmed and packet.bth.opcode != Opcode.PROBE)


def _same_transmission(one: Packet, other: Packet) -> bool:
    """Returns whether two packets with one PSN or probe id may be copies, of which one may be trimmed."""
    stamps = timestamp_of(one), timestamp_of(other)
    cut = type(one) is Trimmed or type(other) is Trimmed
    return (
        (one.bth.opcode, one.bth.a, one.bth.rtx) == (other.bth.opcode, other.bth.a, other.bth.rtx)
        and (one.envelope.udp.sport, one.envelope.flow_label)
        == (other.envelope.udp.sport, other.envelope.flow_label)
        and (stamps[0] == stamps[1] or (cut and None in stamps))
        and not _differs(one, other)
    )


def _differs(one: Packet, other: Packet) -> bool:
    """Returns whether two packets with one PSN differ too much to be the same write."""
    if not (isinstance(one, Write | Trimmed) and isinstance(other, Write | Trimmed)):
        return False
    pairs = (
        (one.meth and one.meth.msn, other.meth and other.meth.msn),
        (one.reth, other.reth),
        (one.immdt, other.immdt),
    )
    shown = (
        min(len(one.payload), len(other.payload), 64 + FCS_SIZE) - FCS_SIZE
    )  # A cut frame may end in an FCS.
    return (
        one.bth.opcode != other.bth.opcode
        or any(mine is not None and theirs is not None and mine != theirs for mine, theirs in pairs)
        or (shown > 0 and bool(one.reth and other.reth) and one.payload[:shown] != other.payload[:shown])
    )


def _copies(flow: Flow, packet: Packet, index: int) -> Sequence[Arrival]:
    if peth := getattr(packet, "peth", None):
        return flow.connection.by_probe_id.get(peth.probe_id, ())
    return [each for each in flow.connection.by_index.get(index, ()) if each.disposition is not PROBE]


def is_an_echo(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    """Returns whether a mirror or the network has repeated an earlier frame."""
    error = flow.connection.context.facts.clock_error_ns
    for copy in reversed(_copies(flow, packet, index)):
        # With no timestamp, only the time or a NACK between them tells a retransmission from a copy.
        told_apart = timestamp_of(packet) is None and index > flow.connection.confirmed
        if told_apart and copy.nack_reason and type(packet) is not type(copy.packet):
            continue
        if told_apart and copy.nack_reason and packet.bth.rtx:
            continue
        within = error if told_apart else max(ECHO_NS, error)
        if frame.time - copy.frame.time < within and _same_transmission(packet, copy.packet):
            return True
    return False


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
        if packet.bth.rtx or (
            ahead > 0 and packet.meth.msn > _EARLY_MSNS and steps is not None and steps <= ahead
        ):
            return abs(ahead) < FARTHEST
        return ahead == 1 and steps == (before.bth.opcode in FINAL_OPCODES) and not connection.ended
    frame.repeated = is_an_echo(flow, frame, packet, index)
    if not _is_a_write(packet):
        return not (paused and highest)
    if highest and abs(index - highest.index) >= FARTHEST:
        return False
    copies = _copies(flow, packet, index)
    if packet.bth.rtx:
        return not any(_differs(packet, each.packet) for each in copies)
    if frame.repeated:
        return index > connection.confirmed or frame.time - copies[0].frame.time < flow.reconnect_ns
    overtaken = all(each.packet.bth.rtx and not _differs(packet, each.packet) for each in copies)
    return not highest or (overtaken and not paused and (bool(copies) or index > connection.confirmed))


def is_a_late_copy(
    flow: Flow, frame: Frame, packet: Packet, index: int, ahead: Sequence[Frame] | None
) -> bool | None:
    """Returns whether a mirror repeats a request that is long past, or None if it takes the frames `ahead`.

    A script that is run again may send the very same frames, but only after a pause, and from its start.
    """
    if not (frame.repeated or _repeats_a_forgotten_write(flow, frame, packet, index)):
        return False
    if frame.time < flow.copies_until or not flow.may_have_reconnected_before(frame):
        return True
    if ahead is None:
        return None
    reached, has_a_start = index, False
    for later in (frame, *ahead):
        write = later.content
        if isinstance(write, Packet) and _is_an_original(write) and write.bth.dqp == flow.qpn:
            if (place := flow.connection.index_of(write.bth.psn)) > flow.top:
                return not has_a_start or reached < flow.top  # The old connection goes on meanwhile.
            reached, has_a_start = max(reached, place), has_a_start or _could_be_the_first(write)
    return not has_a_start


def _repeats_a_forgotten_write(flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
    if index > flow.connection.forgotten_through or not _is_a_write(packet) or _copies(flow, packet, index):
        return False
    if type(packet) is not Write or packet.bth.rtx:
        return frame.time < flow.copies_until  # Only whole first copies leave a hash.
    same_content = flow.sender.hashes.matches(Copy(index, frame, packet, UNKNOWN_PATH))
    return frame.time - flow.result.last_time < ECHO_NS and bool(same_content)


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
    writes = [each for each in requests if _is_a_write(each)]
    if _is_a_write(packet) and abs(index - flow.top) >= FARTHEST:
        # A stray frame is neither answered nor followed by its neighbours.
        has_neighbours = any(0 < abs(psn.diff(each.bth.psn, packet.bth.psn)) < _NEAR for each in writes)
        return sack is not None or has_neighbours
    if _is_an_original(packet) and _is_plainly_anothers(flow, frame, packet, index):
        return True
    if sack and (restarted := _counters_restarted(flow, frame, sack, requests)) is not None:
        return restarted
    if (
        _is_an_original(packet)
        and flow.may_have_reconnected_before(frame)
        and _has_a_used_psn(flow, packet, index)
    ):
        return True
    return _is_a_write(packet) and not frame.repeated and _writes_restarted(flow, writes)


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


def _is_plainly_anothers(flow: Flow, frame: Frame, original: Packet, index: int) -> bool:
    """Returns whether its PSN was last used in an older capture, or it begins anew after a pause."""
    copies = _copies(flow, original, index)
    if any(_is_long_before(each.frame, frame) for each in copies):
        return True
    if not flow.has_just_resumed(frame):
        return False
    # A retransmission that only lacks rtx has the original's content, and a later timestamp.
    for earlier in (each.packet for each in copies if not each.packet.bth.rtx):
        if _differs(original, earlier) or (timestamp_of(earlier) and _same_transmission(original, earlier)):
            return True
    if index > flow.top and (meth := getattr(original, "meth", None)) and meth.msn > _EARLY_MSNS:
        return False
    earlier_writes = {each.index: each.packet for each in flow.connection.history if _is_a_write(each.packet)}
    below = max((each for each in earlier_writes if each < index), default=index)
    above = min((each for each in earlier_writes if each > index), default=index)
    return _msns_disagree(
        {each: earlier_writes.get(each, original) for each in (below, above)} | {index: original}
    )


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
    may_be_a_start = only_these and flow.may_have_reconnected_before(frame) and _is_a_write(requests[0])
    if may_be_a_start and cack > flow.top + sum(map(_is_a_write, requests)):
        return True
    # Had the connection gone on, a first transmission would have raised the counter.
    stood_still = counted == flow.most_rcvd_bytes and any(map(_is_an_original, requests))
    return None if bytes_fell or may_be_a_start or stood_still else False


def _writes_restarted(flow: Flow, writes: list[Packet]) -> bool:
    """Returns whether a first transmission among these cannot belong to the flow."""
    for write in (each for each in writes if not each.bth.rtx):
        index, clashes = flow.connection.index_of(write.bth.psn), _clashes(flow, write)
        if clashes and any(_differs(write, copy.packet) for copy in _copies(flow, write, index)):
            return True
        # A connection starts with a First or Only packet, and nearly always with one of the first two MSNs.
        out_of_turn = flow.highest and index > flow.top and not _follows(flow, write)
        if _could_be_the_first(write) and (clashes or out_of_turn):
            return True
    return False


def _is_long_before(earlier: Frame, frame: Frame) -> bool:
    """Returns whether a frame is from an earlier capture, as of another day's run of the same script."""
    in_another_file = place_of(earlier.number)[0] != place_of(frame.number)[0]
    return in_another_file and frame.time - earlier.time > _SIDE_BY_SIDE_NS


def _has_a_first_msn(packet: Packet) -> bool:
    meth = getattr(packet, "meth", None)
    return meth is None or meth.msn in FIRST_MSNS


def _could_be_the_first(packet: Packet) -> bool:
    return packet.bth.opcode in FIRST_OPCODES and _has_a_first_msn(packet)


def _follows(flow: Flow, first: Packet) -> bool:
    """Returns whether the MSN of a message beyond the flow's highest packet continues the flow's."""
    assert flow.highest
    before, after = getattr(flow.highest.packet, "meth", None), getattr(first, "meth", None)
    distance = flow.connection.index_of(first.bth.psn) - flow.highest.index
    return not (before and after) or 0 < (after.msn - before.msn) & 0xFFFF <= distance


def _clashes(flow: Flow, original: Packet) -> bool:
    """Returns whether the flow has already had a first transmission of this PSN."""
    index = flow.connection.index_of(original.bth.psn)
    copies = _copies(flow, original, index)
    if not copies:
        return index <= flow.connection.confirmed and index not in flow.coverage.unseen
    return any(not each.packet.bth.rtx or _differs(original, each.packet) for each in copies)


def note_any_clash(flow: Flow, frame: Frame, packet: Packet, index: int) -> None:
    """Records a first transmission that differs from an earlier one of its PSN, as another QP's would."""
    for earlier in _copies(flow, packet, index):
        if not (packet.bth.rtx or earlier.packet.bth.rtx) and _differs(packet, earlier.packet):
            flow.result.clashed = True
            flow.result.crossed |= scope_of(earlier.frame, earlier.packet) != scope_of(frame, packet)


def is_another_plane(flow: Flow, frame: Frame, packet: Packet, ahead: Sequence[Frame]) -> bool:
    """Returns whether a port or VLAN that is new to the flow carries more of its packets, and not another's.

    The planes of one connection carry different PSNs, and two test beds that run one script the same.
    """
    # A new file or VLAN is compared as a whole with the flow's, and a new interface by itself.
    where, known = (scope_of, flow.scopes) if bed_of(frame, packet) in flow.beds else (bed_of, flow.beds)
    here, connection, enough = where(frame, packet), flow.connection, 2 if where is scope_of else 64
    own: dict[int, Packet] = {}
    others = {
        index: copies[0].packet
        for index, copies in connection.by_index.items()
        if _is_an_original(copies[0].packet)
    }
    for each in (frame, *ahead):
        write = each.content
        if len(own) >= enough or each.time - frame.time > _SIDE_BY_SIDE_NS:
            break  # Later ones may be of a connection that uses the QPN again.
        if isinstance(write, Packet) and _is_an_original(write) and write.bth.dqp == flow.qpn:
            seen_in = where(each, write)
            if seen_in == here or seen_in in known:
                (own if seen_in == here else others).setdefault(connection.index_of(write.bth.psn), write)
    if not own:
        joins = not is_a_rivals(flow, frame, packet)
        flow.result.crossed |= joins and where is bed_of  # Nothing speaks for it or against it.
        return joins
    top = flow.highest.index if flow.highest else next(iter(others), None)
    if top is not None and min(abs(index - top) for index in own) > _NEAR + len(ahead):
        return False
    if any(_differs(write, others[index]) for index, write in own.items() if index in others):
        return False
    if _msns_disagree(own | others) and not (_msns_disagree(own) or _msns_disagree(others)):
        return False
    twice = sum(index in others or index <= connection.forgotten_through for index in own)
    if twice and 4 * twice > min(len(own), len(others)):
        return False
    interleaved = sum(index - 1 in others or index + 1 in others for index in own)
    flow.result.crossed |= where is bed_of and interleaved < _ENOUGH_INTERLEAVED
    return True


def _msns_disagree(writes: dict[int, Packet]) -> bool:
    """Returns whether the MSNs of these writes, by index, fail to rise with their PSNs as one QP's do."""
    ordered = [(index, each) for index, each in sorted(writes.items()) if isinstance(each, Write | Trimmed)]
    for (low, before), (high, after) in pairwise(ordered):
        least = before.bth.opcode in FINAL_OPCODES or after.bth.opcode in FIRST_OPCODES
        if (
            before.meth
            and after.meth
            and not least <= (after.meth.msn - before.meth.msn) & 0xFFFF <= high - low
        ):
            return True
    return False


def _is_an_original(packet: Packet) -> bool:
    return _is_a_write(packet) and not packet.bth.rtx and packet.icrc_ok is not False
