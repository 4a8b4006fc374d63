"""Follows a capture, frame by frame."""

from collections.abc import Iterable
from typing import cast

from mrc_conformance.judge.capture_trackers import breaks, owed_replies, requests
from mrc_conformance.judge.capture_trackers.directory import Directory, Key
from mrc_conformance.judge.capture_trackers.engine import REMEMBERED_FRAMES, CaptureEngine
from mrc_conformance.judge.capture_trackers.exchanges import CapturedExchanges
from mrc_conformance.judge.capture_trackers.flow import FARTHEST, Flow
from mrc_conformance.judge.capture_trackers.fragment import Fragment
from mrc_conformance.judge.capture_trackers.options import CaptureOptions
from mrc_conformance.judge.capture_trackers.predicted_sacks import note_if_routine
from mrc_conformance.judge.capture_trackers.replies import Replies, pass_time
from mrc_conformance.judge.capture_trackers.sack_templates import PredictedSack, decoded_sack
from mrc_conformance.judge.capture_trackers.write_templates import PredictedWrite, decoded
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_as_sent
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.observations import Malformed, sent
from mrc_spec.constants import MRC_OPCODE_SPACE, ROCE_UDP_PORT, WRITE_OPCODES, Opcode
from mrc_spec.decode import FrameError
from mrc_spec.packets import (
    Ack,
    EndpointRequest,
    EndpointResponse,
    Foreign,
    Nack,
    Packet,
    Sack,
    Trimmed,
    Write,
)

_REPLIES = (Sack, Ack, Nack)


class Checker:
    """Routes each frame of a capture to its flow and its tracker. Call `follow`, then `conclude`."""

    def __init__(self, terms: CaptureOptions) -> None:
        self.engine = CaptureEngine()
        self.directory = Directory(self.engine, terms, self._end)
        self.replies_owed = 0  # requests that were owed a reply when their flow or the capture ended
        self.began: int | None = None
        self.replies = Replies(self.engine, self.directory)
        self.exchanges = CapturedExchanges(self.engine, self.directory)

    def follow(self, frames: Iterable[Frame]) -> None:
        """Judges frames in time order, and forgets each one after `REMEMBERED_FRAMES` more."""
        engine, recent, by_reply = self.engine, self.engine.recent, self.directory.by_reply
        note_predicted = requests.note_predicted
        for frame in frames:
            if type(frame) is PredictedWrite:
                if not note_predicted(engine, frame):
                    self._on_any(frame, decoded(frame))
            elif type(frame) is PredictedSack:
                flow = by_reply.get(frame.template.key)
                if not (flow and flow.routine is frame.template and note_if_routine(engine, flow, frame)):
                    self._on_any(frame, decoded_sack(frame))
            else:
                self._on_any(frame, cast(Packet, frame.content))
            if len(recent) > REMEMBERED_FRAMES:
                _, flow, arrival = recent.popleft()
                if arrival is None or flow is None:
                    continue
                index = arrival.index
                if index > flow.aged_out:
                    flow.aged_out = index
                if flow.live and flow.live[0] is arrival:
                    flow.live.popleft()
                    if arrival.flags or index > flow.confirmed or not arrival.message_key:
                        owed_replies.retire(engine, flow, arrival)
                if (
                    arrival.message_key
                    and index <= flow.confirmed
                    and flow.anchor.holds
                    and len(flow.by_index[index]) == 1
                ):
                    del flow.by_index[index]  # This is all that `forget` would do here, inlined for speed.
                    if index > flow.forgotten_through:
                        flow.forgotten_through = index
                else:
                    flow.forget(arrival)

    def _on_any(self, frame: Frame, packet: Packet) -> None:
        if self.began is None:
            self.began = frame.time
        ip = packet.envelope.ip
        key = ip.src, ip.dst, packet.bth.dqp
        if isinstance(packet, _REPLIES) and is_as_sent(frame, packet):
            self.replies.note(key, frame, packet)
        elif packet.bth.opcode in WRITE_OPCODES and not isinstance(packet, Fragment):
            self._on_write(key, frame, packet)
        else:
            self._on_other(key, frame, packet)

    def conclude(self) -> None:
        """Ends every flow and endpoint exchange, at the end of the capture."""
        for flow in self.directory.by_request.values():
            self._end(flow)
        if self.engine.recent:
            self.exchanges.conclude(self.engine.recent[-1][0].time)

    def _end(self, flow: Flow) -> None:
        self.replies_owed += owed_replies.conclude(self.engine, flow)
        flow.live.clear()

    def _on_write(self, key: Key, frame: Frame, packet: Packet) -> None:
        flow = self.directory.by_request.get(key)
        index = flow.index_of(packet.bth.psn) if flow else 0
        sound = flow and type(packet) is Write and requests.passes_header_checks(flow, frame, packet)
        plain = flow and sound and flow.is_plainly_new(index, frame.time)
        if flow and plain and not (flow.pause and breaks.starts_anew(flow, frame, packet, index)):
            requests.note_new_write(self.engine, flow, frame, cast(Write, packet), index)
            return
        if flow is None or (flow.origin is not None and self._is_over(flow, frame, packet, index)):
            flow = self.directory.open(key, frame)
        elif flow.origin is None:
            # The flow has had only probes so far, so the hosts' roles are yet to be recorded.
            self.directory.view_of_writes(*key[:2])
        if flow is None:
            self._judge_alone(frame, packet, None)
            return
        pass_time(self.engine, flow, frame)
        if flow.origin is None:
            flow.begin_with(packet)
            index = 0
        flow.stray = index if abs(index - flow.top) > FARTHEST else None
        if flow.misfits:
            breaks.refuse_skewed_clocks(flow, frame, packet)
        flow.needs_slow_path = bool(flow.misfits) or flow.stray is not None
        flow.context.last_request = frame.time
        if flow.stray is not None:
            flow.forgotten_through = flow.top
            flow.duplicate_bytes += packet.nominal_size
        if flow.stray is not None or not requests.note_write(self.engine, flow, frame, packet, index):
            self._judge_alone(frame, packet, flow)

    def _is_over(self, flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
        flow.note_pause(frame)
        return breaks.starts_anew(flow, frame, packet, index)

    def _on_other(self, key: Key, frame: Frame, packet: Packet) -> None:
        directory, opcode = self.directory, packet.bth.opcode
        sending, replying = directory.by_request.get(key), directory.by_reply.get(key)
        if opcode not in MRC_OPCODE_SPACE and (
            packet.envelope.udp.dport == ROCE_UDP_PORT or not (sending or replying)
        ):
            return  # plain RoCE, which may have the QPN of a connection that has ended
        cut = packet.whole if isinstance(packet, Fragment) else None
        if isinstance(cut, Write) and (sending := sending or directory.open(key, frame)):
            sending.statistics.last_time = frame.time
            requests.note_cut_write(sending, cut)
        if opcode == Opcode.PROBE and not isinstance(packet, Fragment):
            if flow := sending or directory.open(key, frame, by_probe=True):
                pass_time(self.engine, flow, frame)
                breaks.refuse_skewed_clocks(flow, frame, packet)
                requests.note_probe(self.engine, flow, frame, packet)
                return
        elif sending and isinstance(packet, Foreign) and opcode in MRC_OPCODE_SPACE:
            self._on_write(key, frame, packet)
            return
        self._judge_alone(frame, packet, replying if frame.from_device else sending)
        if isinstance(packet, EndpointRequest) and is_as_sent(frame, packet):
            self.exchanges.note_request(frame, packet)
        elif isinstance(packet, EndpointResponse):
            self.exchanges.note_response(frame, packet, self.began or 0)
        elif frame.from_device or (replying and not sending):
            self._excuse(replying)
        elif sending and sending.anchor.holds:
            sending.lose_anchor()  # There is no telling what the responder made of the packet.

    def _excuse(self, flow: Flow | None) -> None:
        """Stops holding a flow to its owed replies, since an unreadable reply may be any one of them."""
        if flow:
            flow.derailed = True

    def _judge_alone(self, frame: Frame, packet: Packet, flow: Flow | None) -> None:
        """Passes a frame only to the rules that need no connection state."""
        engine, host = self.engine, self.directory.host(packet.envelope.ip.src)
        engine.recent.append((frame, flow, None))
        content = packet.whole if isinstance(packet, Fragment) else packet
        rule_set = engine.rule_set(host.declared, whole=content is packet)
        if isinstance(content, FrameError):
            engine.hear(rule_set, Malformed(host, frame.number, content))
        elif not isinstance(content, Trimmed):
            engine.hear(rule_set, sent(host, frame, content))
