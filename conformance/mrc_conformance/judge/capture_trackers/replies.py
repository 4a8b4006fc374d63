"""Routes each SACK, NACK and ACK to its flow, and skips copies that a mirror or the network made."""

from collections import OrderedDict

from mrc_conformance.judge.capture_trackers import answers, breaks, owed_replies, sacks
from mrc_conformance.judge.capture_trackers.directory import Directory, Key, ids_and_psn
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import ECHO_NS, REBUILD_NS, Flow
from mrc_conformance.judge.capture_trackers.predicted_sacks import answered_at
from mrc_conformance.judge.capture_trackers.sack_templates import PredictedSack
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.observations import ControlSent, Replied
from mrc_spec.constants import ACK_SYNDROMES
from mrc_spec.packets import (
    Ack,
    Nack,
    Sack,
)

_REPLIES_REMEMBERED = 1024
_MOST_EARLY_ACKS = 1024


def pass_time(engine: CaptureEngine, flow: Flow, frame: Frame) -> None:
    """Advances a flow to this frame's time: reviews its owed replies, and notes any pause."""
    if frame.time >= flow.owed.review_at and engine.recent:
        owed_replies.review(engine, flow, frame.time)
    if frame.time - flow.statistics.last_time >= REBUILD_NS:
        flow.note_pause(frame)
    flow.statistics.last_time = frame.time


class Replies:
    def __init__(self, engine: CaptureEngine, directory: Directory) -> None:
        self.engine, self.directory = engine, directory
        self.unpaired = 0  # replies to requests that the capture does not hold
        self.echoes = 0
        self._replies: OrderedDict[object, int] = OrderedDict()  # when each was seen
        # An ACK has no context ids, so it waits here until a SACK or NACK has paired its flow.
        self._early_acks: dict[Key, tuple[Frame, Ack]] = {}

    def note(self, key: Key, frame: Frame, packet: Sack | Nack | Ack) -> None:
        engine, flow = self.engine, self._owner(key, frame, packet)
        pass_time(engine, flow, frame)
        engine.recent.append((frame, flow, None))
        if self._is_an_echo(flow, frame, packet):
            owed_replies.note_late_reply(flow, packet)
            return
        flow.replies.last_reply, violations = frame.number, engine.violations
        engine.hear(flow.blind_rules, ControlSent(flow.context, frame.number, frame, packet))
        if flow.context.has_profile or len(flow.reply_keys) > 1:
            engine.hear(flow.rule_set, Replied(flow.context, frame.number, frame, packet, flow))
        if isinstance(packet, Sack):
            flow.rcvd_bytes = packet.cc_state.rcvd_bytes
            sacks.note_sack(engine, flow, frame, packet)
            if isinstance(frame, PredictedSack) and engine.violations == violations:
                flow.routine = frame.template
        elif isinstance(packet, Ack):
            answers.note_ack(engine, flow, frame, packet)
        else:
            answers.note_nack(engine, flow, frame, packet)
        owed_replies.note_late_reply(flow, packet)
        if engine.violations != violations:
            breaks.note_misfit(flow, frame, packet)

    def _owner(self, key: Key, frame: Frame, packet: Sack | Nack | Ack) -> Flow:
        """Returns the flow that a reply belongs to, or a stand-in flow if there is none."""
        flow = self._addressee(key, packet)
        if flow and (flow.pause or frame.time - flow.statistics.last_time >= REBUILD_NS):
            flow.note_pause(frame)
            if isinstance(packet, Sack) and breaks.answers_anew(flow, packet):
                self.directory.open((key[1], key[0], flow.qpn), frame)
                flow = self.directory.pair(key, packet)
            elif flow.pause and not isinstance(packet, Sack) and not breaks.may_answer(flow, packet):
                flow = None
        if flow:
            return flow
        if isinstance(packet, Ack):
            earlier = self._early_acks.pop(key, None)
            fatal = earlier and earlier[1].aeth.syndrome not in ACK_SYNDROMES
            self._early_acks[key] = earlier if earlier and fatal else (frame, packet)
            if len(self._early_acks) > _MOST_EARLY_ACKS:
                del self._early_acks[next(iter(self._early_acks))]
        self.unpaired += 1
        return self.directory.flow_for_unpaired(key, frame)

    def _addressee(self, key: Key, packet: Sack | Nack | Ack) -> Flow | None:
        flow = self.directory.by_reply.get(key)
        if isinstance(packet, Ack):
            flow = flow or self.directory.pair_by_elimination(key, packet)
            fits = flow and (flow.is_near(packet.bth.psn) or packet.aeth.syndrome not in ACK_SYNDROMES)
            return flow if fits else None
        ids, near = ids_and_psn(packet)
        if flow and flow.context_ids == ids and flow.is_near(near):
            return flow
        if flow := self.directory.pair(key, packet):
            self._take_early_ack(flow, key)
        return flow

    def _take_early_ack(self, flow: Flow, key: Key) -> None:
        """Applies an ACK that came before the flow was paired. It counts as a reply, but is not judged."""
        if key in self._early_acks:
            frame, ack = self._early_acks.pop(key)
            if frame.time >= flow.statistics.first_time and flow.is_near(ack.bth.psn):
                flow.replies.last_ack, flow.replies.highest_ack = frame.number, flow.index_of(ack.bth.psn)
                flow.acknowledged = max(flow.acknowledged, flow.replies.highest_ack)
                flow.ended |= ack.aeth.syndrome not in ACK_SYNDROMES

    def _is_an_echo(self, flow: Flow, frame: Frame, packet: Sack | Nack | Ack) -> bool:
        """Returns whether a reply repeats a recent one, and so is not to be judged again.

        The device may really have sent it twice, so it still counts as a reply that was owed.
        """
        bth, envelope = packet.bth, packet.envelope
        if isinstance(packet, Sack):
            seth, state = packet.seth, packet.cc_state
            said: object = seth.ack_psn_offset, seth.entropy, seth.m, state.tx_timestamp, state.rcvd_bytes
        elif isinstance(packet, Ack):
            said = packet.aeth.syndrome, packet.aeth.msn
        else:
            said = packet.neth.nack_reason, packet.neth.entropy, packet.neth.tx_timestamp
        seen, signature = self._replies, (flow, bth.dqp, bth.psn, bth.rtx, envelope.udp.sport, said)
        last = seen.get(signature)
        if last is None and isinstance(packet, Sack):
            last = answered_at(flow, packet)
        if (
            last is None
            or frame.time - last > ECHO_NS
            or (type(packet) is Nack and not packet.neth.tx_timestamp)
        ):
            seen[signature] = frame.time
            if len(seen) > _REPLIES_REMEMBERED:
                seen.popitem(last=False)
            return False
        self.echoes += 1
        flow.owed.held.clear()
        flow.replies.last_reply = frame.number
        if isinstance(packet, Sack):
            flow.replies.last_sack = frame.number
            for probe in flow.probes.get(packet.seth.ack_psn_offset & 0xFFFF, ()) if packet.seth.pr else ():
                probe.probe_answered = True
        elif isinstance(packet, Ack):
            flow.replies.last_ack = frame.number
        return True
