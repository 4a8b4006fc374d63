"""Compares a requestor's packets with each other, and makes the observations of `trackers.captured`."""

from dataclasses import replace
from typing import cast

from mrc_conformance.judge.capture_trackers.arrivals import RTX, CapturedArrival, PredictedArrival
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import LONG_AGO, Flow, is_whole
from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS, Tap
from mrc_conformance.judge.capture_trackers.write_templates import predict
from mrc_conformance.judge.trace import FCS_SIZE
from mrc_conformance.judge.trackers import captured as seen
from mrc_spec import headers
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, FTYPE_TIMESTAMP, ONLY_OPCODES, PMTUS, Opcode
from mrc_spec.packets import Write

_MIDDLE = int(Opcode.WRITE_MIDDLE)
_BURST_NS = 2000  # too soon for any timer


def note_first_copy(engine: CaptureEngine, flow: Flow, arrival: CapturedArrival, packet: Write) -> None:
    """Judges the first untrimmed copy of a PSN, alone and against its neighbours."""
    index, size, opcode, number = arrival.index, arrival.size, packet.bth.opcode, arrival.frame.number
    host, rule_set = flow.requestor, flow.requestors_rules
    final = opcode in FINAL_OPCODES
    if (size != flow.pmtu or final) and _is_misflagged(flow, packet, size):
        flow.sending.misflagged = True
        engine.hear(rule_set, seen.Misflagged(host, number, packet))
    if flow.sending.misflagged:
        return  # The flow's headers are not where they seem to be.
    if flow.pmtu is None and not final and size in PMTUS:
        flow.pmtu = size
    engine.hear(rule_set, seen.Written(host, number, index, packet, size, flow.pmtu))
    if opcode == _MIDDLE and size == flow.pmtu:
        arrival.message_key = predict(packet, index, size)
    if before := flow.whole_copy(index - 1) or _aged_out(engine, flow, index - 1):
        _note_neighbours(engine, flow, before, arrival)
    else:
        arrival.after_gap = not flow.possible.has(index - 1)
    if index < flow.top and (after := flow.whole_copy(index + 1) or _aged_out(engine, flow, index + 1)):
        _note_neighbours(engine, flow, arrival, after)
    if final:
        _note_end(engine, flow, arrival, packet)


def _aged_out(engine: CaptureEngine, flow: Flow, index: int) -> CapturedArrival | None:
    """Returns a forgotten write if it is the flow's highest, which the flow always keeps.

    A flow that is idle among busy ones can then still compare its next write with its last.
    """
    if not flow.has_aged_out(index):
        return None
    highest = flow.highest
    if isinstance(highest, CapturedArrival) and highest.index == index and is_whole(highest):
        return highest
    engine.outlived += 1
    return None


def _note_neighbours(
    engine: CaptureEngine, flow: Flow, before: CapturedArrival, after: CapturedArrival
) -> None:
    if before.message_key == after.message_key != () and PredictedArrival in (type(before), type(after)):
        return  # Two packets that match one template cannot break a rule as a pair.
    one, other = cast(Write, before.packet), cast(Write, after.packet)
    if one.bth.opcode in FINAL_OPCODES or other.bth.opcode in FIRST_OPCODES:
        pair = seen.Adjacent(flow.requestor, after.frame.number, after.index, one, other)
    else:
        pair = seen.Continued(flow.requestor, after.frame.number, after.index, one, other, before.size)
    engine.hear(flow.requestors_rules, pair)


def _note_end(engine: CaptureEngine, flow: Flow, arrival: CapturedArrival, packet: Write) -> None:
    """Compares a message's final packet with its First, and with the previous WriteIMM."""
    index, number, pmtu = arrival.index, arrival.frame.number, flow.pmtu
    if pmtu and packet.bth.opcode not in ONLY_OPCODES:
        full, rest = divmod(packet.reth.dmalen - arrival.size, pmtu)
        if full > 0 and not rest and (first := flow.whole_copy(index - full)):
            ended = seen.Ended(flow.requestor, number, index, packet, full + 1, cast(Write, first.packet))
            engine.hear(flow.requestors_rules, ended)
    if packet.immdt:
        if flow.sending.last_immediate and flow.sending.last_immediate[0] < index:
            last_index, last = flow.sending.last_immediate
            between = map(flow.whole_copy, range(last_index + 1, index))
            consecutive = all(copy and (copy.message_key or copy.immediate is None) for copy in between)
            engine.hear(
                flow.requestors_rules,
                seen.NextImmediate(flow.requestor, number, index, last, packet, consecutive),
            )
        flow.sending.last_immediate = index, packet


def _is_misflagged(flow: Flow, packet: Write, size: int) -> bool:
    """Returns whether a write's lengths add up only with the other value of BTH.ts."""
    word = headers.TSETH.size
    stamp = packet.tseth or headers.TSETH.unpack(headers.RETH.pack(packet.reth), 0)
    if bool(packet.tseth) == (stamp.ftype == FTYPE_TIMESTAMP and not stamp.reserved):
        return False
    other_size = size + word if packet.tseth else size - word
    if packet.bth.opcode not in FINAL_OPCODES:
        return other_size in PMTUS
    if packet.tseth:
        other_dmalen = packet.reth.r_key
    else:
        other_dmalen = packet.immdt.value if packet.immdt else int.from_bytes(packet.payload[:word])
    return packet.bth.opcode in ONLY_OPCODES and packet.reth.dmalen != size and other_dmalen == other_size


def note_further_copy(
    engine: CaptureEngine, flow: Flow, arrival: CapturedArrival, packet: Write, earlier: CapturedArrival
) -> None:
    if flow.sending.misflagged:
        return
    first = cast(Write, earlier.packet)
    shown = min(len(first.payload), len(packet.payload))
    if cut := earlier.size == arrival.size > shown:
        shown = max(shown - FCS_SIZE, 0)  # A mirror that cuts a frame may give it a new FCS.
        first, packet = (replace(each, payload=each.payload[:shown]) for each in (first, packet))
    original_seen = any(not copy.packet.bth.rtx for copy in flow.by_index[arrival.index][:-1])
    flow.sending.rtx_is_reliable &= bool(packet.bth.rtx) or not original_seen
    resent = seen.Resent(
        flow.requestor, arrival.frame.number, arrival.index, packet, first, original_seen, cut
    )
    engine.hear(flow.requestors_rules, resent)


def needs_a_look(flow: Flow, index: int) -> bool:
    """Returns whether `note_departure` could find a violation in a first transmission of this index."""
    window = flow.context.window
    return bool(flow.fatal) or (window is not None and index > flow.acknowledged + window)


def note_departure(engine: CaptureEngine, flow: Flow, arrival: CapturedArrival, packet: Write) -> None:
    """Makes the observations that need all of the requestor's packets, or all of its feedback.

    `flow.newest` must still be the previous packet.
    """
    host, rule_set, previous = flow.requestor, flow.requestors_rules, flow.newest
    index, frame = arrival.index, arrival.frame
    if index > flow.top:
        in_a_burst = (
            previous is not None
            and previous.index == flow.top == index - 1
            and not cast(CapturedArrival, previous).flags & RTX
            and frame.time - previous.frame.time < _BURST_NS
        )
        window = flow.context.window if flow.acknowledged > LONG_AGO else None
        engine.hear(
            rule_set,
            seen.NewHighestPsn(host, frame.number, index, packet, in_a_burst, flow.acknowledged, window),
        )
    if flow.view is not Tap.REQUESTOR:
        return
    if flow.fatal and frame.time - flow.fatal[0].time >= host.settle_ns:
        engine.hear(
            rule_set, seen.SentAfterError(host, frame.number, index, flow.fatal[1], flow.fatal[0].number)
        )
    again = (
        previous and previous.index == index == flow.top and flow.replies.last_reply < previous.frame.number
    )
    flow.sending.repeats_in_silence = flow.sending.repeats_in_silence + 1 if again and packet.bth.rtx else 0
    # The first repeat may be a tail-loss probe, which starts no timer.
    if previous and flow.sending.repeats_in_silence > 2 and host.timeout is not None:
        at_most = frame.time - previous.frame.time + CLOCK_SLACK_NS
        engine.hear(rule_set, seen.RetransmittedInSilence(host, frame.number, index, at_most, host.timeout))
