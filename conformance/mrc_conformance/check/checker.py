"""Follows a capture, frame by frame."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import cast

from mrc_conformance.check import answers, breaks, debts, requests, sacks
from mrc_conformance.check.court import REMEMBERED_FRAMES, Court
from mrc_conformance.check.directory import Directory, Key
from mrc_conformance.check.exchanges import Exchanges
from mrc_conformance.check.flow import ECHO_NS, FARTHEST, REBUILD_NS, Flow
from mrc_conformance.check.frames import Fragment
from mrc_conformance.check.moulds import Likeness, decoded
from mrc_conformance.check.routine import fixed_fields, note_if_routine
from mrc_conformance.check.terms import Terms
from mrc_conformance.observe.observations import ControlSent, Malformed, Replied, sent
from mrc_conformance.trace import Frame
from mrc_spec.constants import ACK_SYNDROMES, MRC_OPCODE_SPACE, ROCE_UDP_PORT, WRITE_OPCODES, Opcode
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

_REPLIES_REMEMBERED = 1024
_MOST_EARLY_ACKS = 1024
_REPLIES = (Sack, Ack, Nack)


class Checker:
    def __init__(self, terms: Terms) -> None:
        self.court = Court()
        self.directory = Directory(self.court, terms, self._end)
        self.unpaid = 0  # requests that were owed a reply when their flow or the capture ended
        self.unpaired = 0  # replies to requests that the capture does not hold
        self.echoes = 0
        self.began: int | None = None
        self._replies: OrderedDict[object, int] = OrderedDict()  # when each was seen
        self._predicts = terms.predicts
        self._exchanges = Exchanges(self.court, self.directory)
        self._early_acks: dict[Key, tuple[Frame, Ack]] = {}  # an ACK has no context ids to be paired by

    def follow(self, frames: Iterable[Frame]) -> None:
        court, recent = self.court, self.court.recent
        for frame in frames:
            if type(frame) is not Likeness:
                self._on_any(frame, frame.content)  # type: ignore[arg-type]
            elif not requests.note_likeness(court, frame):
                self._on_any(frame, decoded(frame))
            if len(recent) > REMEMBERED_FRAMES:
                _, flow, arrival = recent.popleft()
                if flow and arrival:
                    if flow.live and flow.live[0] is arrival:
                        flow.live.popleft()
                        if arrival.flags or arrival.index > flow.confirmed or not arrival.course:
                            debts.retire(court, flow, arrival)
                    flow.forget(arrival)

    def _on_any(self, frame: Frame, packet: Packet) -> None:
        if self.began is None:
            self.began = frame.time
        ip = packet.envelope.ip
        key = ip.src, ip.dst, packet.bth.dqp
        if isinstance(packet, _REPLIES) and packet.icrc_ok is not False:
            self._on_reply(key, frame, packet)
        elif packet.bth.opcode in WRITE_OPCODES and not isinstance(packet, Fragment):
            self._on_write(key, frame, packet)
        else:
            self._on_other(key, frame, packet)

    def conclude(self) -> None:
        for flow in self.directory.by_request.values():
            self._end(flow)
        if self.court.recent:
            self._exchanges.conclude(self.court.recent[-1][0].time)

    def _end(self, flow: Flow) -> None:
        self.unpaid += debts.conclude(self.court, flow)
        flow.live.clear()

    def _on_write(self, key: Key, frame: Frame, packet: Packet) -> None:
        flow = self.directory.by_request.get(key)
        index = flow.index_of(packet.bth.psn) if flow else 0
        sound = type(packet) is Write and packet.icrc_ok is not False and not packet.bth.tver
        if flow and sound and flow.is_plainly_new(index, frame.time):
            requests.note_new_write(self.court, flow, frame, cast(Write, packet), index)
            return
        if flow is None or (flow.origin is not None and self._is_over(flow, frame, packet, index)):
            flow = self.directory.open(key, frame)
        if flow is None:
            self._judge_alone(frame, packet, None)
            return
        self._pass_time(flow, frame)
        if flow.origin is None:
            flow.begin_with(packet)
            index = 0
        flow.stray = index if abs(index - flow.top) > FARTHEST else None
        if flow.misfits:
            breaks.refuse_skewed_clocks(flow, frame, packet)
        flow.wary = bool(flow.pause or flow.misfits) or flow.stray is not None
        flow.context.last_request = frame.time
        if flow.stray is not None:
            flow.forgotten_through = flow.top
            flow.duplicate_bytes += packet.nominal_size
        if flow.stray is not None or not requests.note_write(self.court, flow, frame, packet, index):
            self._judge_alone(frame, packet, flow)

    def _is_over(self, flow: Flow, frame: Frame, packet: Packet, index: int) -> bool:
        flow.note_pause(frame)
        return breaks.starts_anew(flow, frame, packet, index)

    def _pass_time(self, flow: Flow, frame: Frame) -> None:
        if frame.time >= flow.review_at and self.court.recent:
            debts.review(self.court, flow, frame.time)
        if frame.time - flow.statistics.last_time >= REBUILD_NS:
            flow.note_pause(frame)
        flow.statistics.last_time = frame.time

    def _on_reply(self, key: Key, frame: Frame, packet: Sack | Nack | Ack) -> None:
        court, flow = self.court, self._owner(key, frame, packet)
        self._pass_time(flow, frame)
        court.recent.append((frame, flow, None))
        if self._is_an_echo(flow, frame, packet):
            return
        flow.last_reply, objections = frame.number, court.objections
        if type(packet) is Sack:
            flow.rcvd_bytes = packet.cc_state.rcvd_bytes
            if flow.routine and note_if_routine(court, flow, frame, packet):
                return
        court.hear(flow.blind_docket, ControlSent(flow.context, frame.number, frame, packet))
        if flow.context.has_profile or len(flow.reply_keys) > 1:
            court.hear(flow.docket, Replied(flow.context, frame.number, frame, packet, flow))
        if isinstance(packet, Sack):
            sacks.note_sack(court, flow, frame, packet)
            if self._predicts and court.objections == objections and not (packet.seth.pr or packet.bth.rtx):
                flow.routine = fixed_fields(packet)
        elif isinstance(packet, Ack):
            answers.note_ack(court, flow, frame, packet)
        else:
            answers.note_nack(court, flow, frame, packet)
        if court.objections != objections:
            breaks.note_misfit(flow, frame, packet)

    def _owner(self, key: Key, frame: Frame, packet: Sack | Nack | Ack) -> Flow:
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
        return self.directory.orphanage(key, frame)

    def _addressee(self, key: Key, packet: Sack | Nack | Ack) -> Flow | None:
        flow = self.directory.by_reply.get(key)
        if isinstance(packet, Ack):
            flow = flow or self.directory.pair_by_elimination(key, packet)
            fits = flow and (flow.is_near(packet.bth.psn) or packet.aeth.syndrome not in ACK_SYNDROMES)
            return flow if fits else None
        header = packet.seth if isinstance(packet, Sack) else packet.neth
        near = packet.seth.cack_psn if isinstance(packet, Sack) else packet.neth.nack_psn
        if flow and flow.context_ids == (header.spdcid, header.dpdcid) and flow.is_near(near):
            return flow
        if flow := self.directory.pair(key, packet):
            self._take_early_ack(flow, key)
        return flow

    def _take_early_ack(self, flow: Flow, key: Key) -> None:
        """Only for what it excuses."""
        if key in self._early_acks:
            frame, ack = self._early_acks.pop(key)
            if frame.time >= flow.statistics.first_time and flow.is_near(ack.bth.psn):
                flow.last_ack, flow.highest_ack = frame.number, flow.index_of(ack.bth.psn)
                flow.acknowledged = max(flow.acknowledged, flow.highest_ack)
                flow.ended |= ack.aeth.syndrome not in ACK_SYNDROMES

    def _is_an_echo(self, flow: Flow, frame: Frame, packet: Sack | Nack | Ack) -> bool:
        """The device may also have said the same thing twice, so it still pays what is owed."""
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
        flow.held.clear()
        flow.last_reply = frame.number
        if isinstance(packet, Sack):
            flow.last_sack = frame.number
            for probe in flow.probes.get(packet.seth.ack_psn_offset & 0xFFFF, ()) if packet.seth.pr else ():
                probe.probe_answered = True
        elif isinstance(packet, Ack):
            flow.last_ack = frame.number
        return True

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
            if flow := sending or directory.open(key, frame):
                self._pass_time(flow, frame)
                breaks.refuse_skewed_clocks(flow, frame, packet)
                requests.note_probe(self.court, flow, frame, packet)
                return
        elif sending and isinstance(packet, Foreign) and opcode in MRC_OPCODE_SPACE:
            self._on_write(key, frame, packet)
            return
        self._judge_alone(frame, packet, replying if frame.from_device else sending)
        if isinstance(packet, EndpointRequest) and packet.icrc_ok is not False:
            self._exchanges.note_request(frame, packet)
        elif isinstance(packet, EndpointResponse):
            self._exchanges.note_response(frame, packet, self.began or 0)
        elif frame.from_device or (replying and not sending):
            self._excuse(replying)
        elif sending and sending.anchored:
            sending.lose_anchor()  # there is no telling what the responder made of it

    def _excuse(self, flow: Flow | None) -> None:
        """A reply that cannot be read may be any that was owed."""
        if flow:
            flow.derailed = True

    def _judge_alone(self, frame: Frame, packet: Packet, flow: Flow | None) -> None:
        court, host = self.court, self.directory.host(packet.envelope.ip.src)
        court.recent.append((frame, flow, None))
        content = packet.whole if isinstance(packet, Fragment) else packet
        docket = court.docket(host.declared, whole=content is packet)
        if isinstance(content, FrameError):
            court.hear(docket, Malformed(host, frame.number, content))
        elif not isinstance(content, Trimmed):
            court.hear(docket, sent(host, frame, content))
