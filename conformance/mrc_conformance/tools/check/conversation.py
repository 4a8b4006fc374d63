"""All that two hosts exchange about one QPN, or about the QPNs that share its low 16 bits."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mrc_conformance.capture.mirrors import ends_in_its_fcs
from mrc_conformance.judge import trace
from mrc_conformance.judge.capture_judge import CaptureJudge, RecentFrames
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.connection import FARTHEST
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor.neighbours import has_a_wrong_ts_bit
from mrc_conformance.tools.check import beds, copies, reuse
from mrc_conformance.tools.check.flow import Flow, Scope, Setting
from mrc_conformance.tools.check.frames import Fragment, FrameCounts, Survey, drop_the_payload, examine
from mrc_conformance.tools.check.icrcs import Cause, IcrcHistory, is_suspect
from mrc_conformance.tools.check.options import Tap
from mrc_conformance.tools.check.results import BlankIcrcs, ConversationResult, EndResult, FlowResult
from mrc_conformance.tools.check.routing import PLAIN_ROCE
from mrc_spec.constants import (
    ACK_SYNDROMES,
    ENDPOINT_QPN,
    FINAL_OPCODES,
    LAST_OPCODES,
    MRC_OPCODE_SPACE,
    ONLY_OPCODES,
    PMTUS,
    REPLY_OPCODES,
)
from mrc_spec.decode import FrameError, decode
from mrc_spec.device import QpAttributes
from mrc_spec.packets import Ack, EndpointResponse, Foreign, Nack, Packet, Probe, Sack, Trimmed, Write

LOOK_AHEAD = 256
KEPT_WHOLE = 2048  # frames, so that the evidence from a short capture has its payloads
_ENOUGH_TO_TELL = 16  # frames, whether it is MRC
_MOST_FLOWS_AT_ONCE = 64
_MOST_LONE_JUDGES = 64
_REPLY_OPCODES = frozenset(map(int, REPLY_OPCODES))
_MATCHES_TO_OVERRULE_IDS = 4


def _is_like_mrc(packet: Packet) -> bool | None:
    """Returns whether a packet's lengths add up under MRC's layout, or None if they cannot show it.

    Other transports, such as NVIDIA's DC, use the same opcodes with other headers.
    """
    whole = packet.whole if isinstance(packet, Fragment) else packet
    if isinstance(whole, FrameError | Ack | Trimmed) or whole.bth.opcode in LAST_OPCODES:
        return None
    if isinstance(whole, Foreign):
        return False if whole.bth.opcode in MRC_OPCODE_SPACE else None
    if isinstance(whole, EndpointResponse):
        return whole.bth.dqp == ENDPOINT_QPN or None
    if not isinstance(whole, Write):
        return not whole.payload
    size, dmalen = whole.payload_size, whole.reth.dmalen
    if whole is not packet:  # Its RETH was cut off.
        return (size in PMTUS or None) if whole.bth.opcode not in FINAL_OPCODES else None
    adds_up = dmalen == size if whole.bth.opcode in ONLY_OPCODES else size in PMTUS and dmalen > size
    return adds_up or has_a_wrong_ts_bit(whole)


def _is_near(flow: Flow, reply: Sack | Nack | Ack) -> bool:
    """Returns whether a reply's PSN is within reach of the flow's."""
    if flow.result.origin is None or (isinstance(reply, Ack) and reply.aeth.syndrome not in ACK_SYNDROMES):
        return True
    if isinstance(reply, Nack):
        # A probe may be refused too, and its PSN may be anything.
        return flow.has_sent(reply.neth.nack_psn) or _is_in_reach(flow, reply.neth.nack_psn)
    return _is_in_reach(flow, reply.seth.cack_psn if isinstance(reply, Sack) else reply.bth.psn)


def _is_in_reach(flow: Flow, packet_psn: int) -> bool:
    return abs(flow.connection.index_of(packet_psn) - flow.connection.possible.cack) < FARTHEST


class Conversation:
    """Frames wait in `_waiting` while the first of them needs the later ones to be understood."""

    def __init__(self, number: int, setting: Setting, survey: Survey) -> None:
        self._number, self._setting, self._survey = number, setting, replace(survey)
        self._options, self._trimmed_dscps = setting.options, setting.options.trimmed_dscps
        self._counts = FrameCounts()
        self._waiting: deque[Frame] = deque()
        self._flows: list[Flow] = []
        self._by_request: dict[tuple[int, Scope], Flow] = {}
        self._by_reply: dict[tuple[int, Scope], Flow] = {}
        self._results: list[FlowResult] = []
        self._lone_judges: dict[bytes, CaptureJudge] = {}
        self._lone_frames = RecentFrames()
        self._icrcs = IcrcHistory(), IcrcHistory()  # of the requestor and the responder
        self._unexplained: set[bytes] = set()  # the senders whose iCRCs are wrong by no known mistake
        self._mistaken: set[bytes] = set()
        self._blanks: dict[bytes, BlankIcrcs] = {}  # by sender
        self._like_mrc = self._unlike_mrc = self._misnamed_replies = 0
        self._first: Packet | None = None

    def take(self, frames: deque[Frame]) -> None:
        """Decodes each frame, and judges it now or once enough later ones have come."""
        waiting, survey, dscps = self._waiting, self._survey, self._trimmed_dscps
        packet: Packet | None
        while frames:
            frame = frames.popleft()  # Memory that is freed at once is used again while it is in the cache.
            try:
                packet = decode(frame.data, udp_ports=None, trimmed_dscps=dscps, uncaptured=frame.uncaptured)
            except FrameError:
                packet = None
            if packet is None or not packet.icrc_ok:
                if (packet := self._examine(frame, packet)) is None:
                    continue
            elif len(frame.data) > survey.longest:
                survey.longest = len(frame.data) - (survey.trailer or 0)
            frame.content = packet
            self._counts.mrc += 1
            if type(packet) is not Write:
                frame.from_device = packet.bth.opcode in _REPLY_OPCODES
            elif frame.number > KEPT_WHOLE and packet.icrc_ok is not False:
                drop_the_payload(frame, packet)
            if self._like_mrc < _ENOUGH_TO_TELL:
                self._weigh(packet)
            if waiting:
                waiting.append(frame)
                if len(waiting) > LOOK_AHEAD:
                    self._drain()
            elif not self._note(frame, packet, None):
                waiting.append(frame)

    def _examine(self, frame: Frame, packet: Packet | None) -> Packet | None:
        """Takes a second look at a frame whose iCRC is wrong or missing."""
        if not (type(packet) is Write and packet.icrc_ok is None):
            packet = examine(frame, self._options, self._survey, self._counts)
        if packet is None:
            self._counts.note_other("cut by the capture before the end of a BTH")
        elif (
            is_suspect(packet)
            and self._survey.keeps_fcs
            and not frame.uncaptured
            and not ends_in_its_fcs(frame.data)
        ):
            self._counts.note_other("bad FCS")
            return None
        elif packet.icrc_ok is None and frame.uncaptured and type(packet) is not Trimmed:
            self._counts.icrc_unchecked += 1
        return packet

    def _weigh(self, packet: Packet) -> None:
        self._first = self._first or packet
        like = _is_like_mrc(packet)
        # Only MRC has these packets, so one of them settles it.
        self._like_mrc += _ENOUGH_TO_TELL if like and isinstance(packet, Sack | Nack | Probe) else bool(like)
        self._unlike_mrc += like is False and packet.icrc_ok is not False

    def _drain(self) -> None:
        waiting = self._waiting
        frame = waiting.popleft()
        self._note(frame, frame.content, waiting)  # type: ignore[arg-type]
        while waiting and self._note(waiting[0], waiting[0].content, None):  # type: ignore[arg-type]
            waiting.popleft()

    def _note(self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None) -> bool:
        """Judges a frame. Returns False, with nothing changed, if that takes the frames `ahead`."""
        if packet.icrc_ok and (type(packet) is not Foreign or packet.bth.opcode in MRC_OPCODE_SPACE):
            self._icrcs[frame.from_device].has_right_ones = True
            return self._note_intact(frame, packet, ahead, acceptable=True)
        if packet.bth.opcode not in MRC_OPCODE_SPACE and not (is_suspect(packet) and self._flows):
            frame.from_device = self._has_replies_to(packet.bth.dqp)
            self._counts.mrc -= 1
            self._counts.note_other(PLAIN_ROCE)
            if packet.icrc_ok:
                self._judge_alone(frame, packet)
            return True
        if is_suspect(packet):
            return self._note_suspect(frame, packet, ahead)
        if isinstance(packet, Fragment):
            self._note_cut(frame, packet)
            return True
        return self._note_intact(frame, packet, ahead, acceptable=True)

    def _note_intact(
        self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None, *, acceptable: bool
    ) -> bool:
        if not frame.from_device:
            return self._note_request(frame, packet, ahead, acceptable)
        assert isinstance(packet, (Sack, Ack, Nack))
        flow = self._by_reply.get((packet.bth.dqp, beds.scope_of(frame, packet)))
        if flow is None or len(self._flows) > 1 or not _is_near(flow, packet):
            flow = self._addressee(frame, packet, flow)
        if flow is None or (
            frame.time - flow.result.last_time >= flow.reconnect_ns and reuse.is_a_stray(flow, frame, packet)
        ):
            self._counts.unpaired += 1
            self._judge_alone(frame, packet)
        else:
            flow.note_reply(frame, packet)
        return True

    # Frames that are not whole and right

    def _note_suspect(self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None) -> bool:
        own, peer = self._icrcs[frame.from_device], self._icrcs[not frame.from_device]
        cause, ip = own.cause(frame, ahead), packet.envelope.ip
        if cause is None:
            return False
        at_its_receiver = self._is_tapped(ip.dst, is_responder=not frame.from_device)
        # A lone blank one may be the other end's, with a flipped bit in its opcode.
        is_lone = cause is Cause.UNFILLED and own.has_right_ones and peer.blank_ones > own.blank_ones == 1
        if cause is Cause.DAMAGE or is_lone:
            self._counts.damaged += 1
            flow = self._by_request.get((packet.bth.dqp, beds.scope_of(frame, packet)))
            at_responder = flow and flow.result.view is Tap.RESPONDER and flow.result.origin is not None
            if flow and at_responder and type(packet) is Write and flow.is_due(packet.bth.psn):
                flow.note_damaged_write(frame, packet)
            return True
        if isinstance(packet, Fragment):
            self._judge_alone(frame, packet)
            self._counts.unreadable += 1
            return True
        # A sniffer that runs ahead of the iCRC does so for every frame.
        if cause is Cause.UNFILLED and not (at_its_receiver and own.has_right_ones):
            frame.content = blank = replace(packet, icrc_ok=None)
            if not self._note_intact(frame, blank, ahead, acceptable=True):
                frame.content = packet
                return False
            self._counts.unfilled += 1
            self._blanks.setdefault(ip.src, BlankIcrcs(frame, at_its_receiver))
            return True
        (self._unexplained if cause is Cause.HABIT and not at_its_receiver else self._mistaken).add(ip.src)
        # A receiver that makes the same mistake accepts the frame.
        return self._note_intact(
            frame, packet, ahead, acceptable=not (at_its_receiver and peer.has_right_ones)
        )

    def _is_tapped(self, address: bytes, *, is_responder: bool) -> bool:
        ends = (b"", address) if is_responder else (address, b"")
        view = self._options.view_by_address(*ends) or self._options.tap
        return view is (Tap.RESPONDER if is_responder else Tap.REQUESTOR)

    def _note_cut(self, frame: Frame, packet: Fragment) -> None:
        if isinstance(packet.whole, Write):
            key = packet.bth.dqp, beds.scope_of(frame, packet)
            same_qpn = iter(self._with_qpn(packet.bth.dqp))
            flow = self._by_request.get(key) or next(same_qpn, None) or self._open(frame, packet.whole)
            flow.note_cut_write(frame, packet.whole)
        self._judge_alone(frame, packet)

    def _judge_alone(self, frame: Frame, packet: Packet) -> None:
        """Passes a frame only to the rules that need no other."""
        source = packet.envelope.ip.src
        if source not in self._lone_judges:
            if len(self._lone_judges) >= _MOST_LONE_JUDGES:
                return
            facts = self._options.facts(source, self._options.declared(source), self._setting.tick_ns)
            readings = Readings(self._options.profile_of(source).readings)
            self._lone_judges[source] = CaptureJudge(facts, readings, self._lone_frames)
            self._lone_judges[source].feed(trace.Connected(0, QpAttributes(source, b"", 0)))
        judge = self._lone_judges[source]
        self._lone_frames.frames.clear()
        self._lone_frames.frames.append(frame)
        if isinstance(packet, Fragment):
            judge.check_alone(frame, packet.whole, whole=False)
        elif not isinstance(packet, Trimmed):
            judge.check_alone(frame, packet)
            judge.observer.note_reply(frame, packet)

    # Requests

    def _note_request(
        self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None, acceptable: bool
    ) -> bool:
        flow = self._by_request.get((packet.bth.dqp, beds.scope_of(frame, packet)))
        if flow is None:
            if ahead is None and self._with_qpn(packet.bth.dqp):
                return False
            flow = self._join_or_open(frame, packet, ahead or ())
        if (
            flow.result.origin is None
            and isinstance(packet, Write | Trimmed | Foreign)
            and not getattr(packet, "peth", None)
        ):
            flow.begin_writing(packet)
        index = flow.connection.index_of(packet.bth.psn)
        silent = frame.time - flow.result.last_time >= flow.silence_ns and flow.coverage.tapped
        fits = reuse.fits(flow, frame, packet, index) and not flow.has_restarted
        if not fits or (index <= flow.connection.confirmed and frame.time < flow.copies_until):
            if is_a_copy := copies.is_a_late_copy(flow, frame, packet, index, ahead):
                flow.note_late_copy(frame)
                return True
            if is_a_copy is None:
                return False
        if not fits:
            if ahead is None:
                return False
            if reuse.starts_anew(flow, frame, packet, index, ahead):
                flow, silent, frame.repeated = self._reopen(flow, frame, packet), False, False
                index = flow.connection.index_of(packet.bth.psn)
            elif type(packet) is not Probe and abs(index - flow.connection.possible.top) >= FARTHEST:
                self._judge_alone(frame, packet)
                return True
            else:
                reuse.note_any_clash(flow, frame, packet, index)
        if silent:
            if ahead is None:
                return False
            flow.settle(frame, responder_is_alive=reuse.answer_ahead(flow, frame, ahead)[0] is not None)
        flow.note_request(frame, packet, index, acceptable)
        return True

    def _with_qpn(self, qpn: int) -> list[Flow]:
        return [each for each in self._flows if each.qpn == qpn]

    def _join_or_open(self, frame: Frame, packet: Packet, ahead: Sequence[Frame]) -> Flow:
        same_qpn = self._with_qpn(packet.bth.dqp)
        scope, bed = beds.scope_of(frame, packet), beds.bed_of(frame, packet)
        candidates = [each for each in same_qpn if bed in each.beds] or same_qpn
        fitting = [each for each in candidates if beds.is_another_plane(each, frame, packet, ahead)]
        flow = fitting[-1] if fitting else self._open(frame, packet)
        for rival in (each for each in same_qpn if each is not flow):
            # With several to choose from, or with replies from there already taken, it is only a guess.
            rival.result.confused |= rival in fitting or any(
                self._by_reply.get((q, scope)) is rival for q in rival.reply_qpns
            )
            rival.rivals |= {scope, bed} - rival.beds
            flow.rivals |= rival.scopes | (rival.beds - {bed})
        flow.result.confused |= len(fitting) > 1
        flow.scopes.add(scope)
        flow.beds.add(bed)
        self._by_request[packet.bth.dqp, scope] = flow
        return flow

    def _open(self, frame: Frame, packet: Packet) -> Flow:
        if len(self._flows) >= _MOST_FLOWS_AT_ONCE:
            self._close(self._flows[0])
        self._flows.append(Flow(self._setting, self._counts, frame, packet))
        return self._flows[-1]

    def _reopen(self, old: Flow, frame: Frame, packet: Packet) -> Flow:
        old.forget_the_last_suspicions(frame)
        self._close(old)
        flow = self._open(frame, packet)
        # No QP is connected again without a pause, so then the frames are not in their true order.
        # A connection that begins with the last one's very frames may be a mirror's late copy of it.
        old.result.mixed |= frame.repeated or not old.has_just_resumed(frame)
        flow.result.mixed, flow.result.crossed = old.result.mixed, old.result.crossed
        flow.scopes, flow.beds, flow.rivals = old.scopes, old.beds, old.rivals
        self._by_request |= {(flow.qpn, scope): flow for scope in flow.scopes}
        return flow

    def _close(self, flow: Flow) -> None:
        self._flows.remove(flow)
        self._results.append(flow.conclude())
        self._by_request = {key: each for key, each in self._by_request.items() if each is not flow}
        self._by_reply = {key: each for key, each in self._by_reply.items() if each is not flow}

    # Replies

    def _has_replies_to(self, qpn: int) -> bool:
        return any(qpn in flow.reply_qpns for flow in self._flows)

    def _addressee(self, frame: Frame, reply: Sack | Nack | Ack, usual: Flow | None) -> Flow | None:
        """Returns the flow that a reply belongs to, by what it names and reflects, or None if unclear."""
        scope, qpn = beds.scope_of(frame, reply), reply.bth.dqp
        flows = [
            each for each in self._flows if not beds.is_a_rivals(each, frame, reply) and _is_near(each, reply)
        ]
        known = [each for each in flows if qpn in each.reply_qpns or qpn & 0xFFFF in each.reply_qpns]
        if isinstance(reply, Ack):
            # An ACK has no context ids. Before any SACK, it can only be set against the PSNs.
            early = [each for each in flows if not each.reply_qpns and each.has_sent(reply.bth.psn)]
            chosen = [usual] if usual in known else known or (early if len(self._flows) == 1 else [])
            if len(chosen) == 1 and chosen[0] and not known:
                chosen[0].early_acks.append(frame)
                return None
        else:
            answered = [each for each in flows if each.is_answered_by(reply)]
            chosen = [usual] if usual in flows and (usual in answered or not answered) else answered
            if len(chosen) > 1:
                chosen = [each for each in chosen if each in known or not each.reply_qpns]
            if not chosen and len(self._flows) == 1:
                chosen = known or [each for each in flows if each.is_named_by(reply) and not each.reply_qpns]
            if len(chosen) == 1 and chosen[0] and not known and not chosen[0].has_ids_of(reply):
                # The ids may be right, and name a connection of which the capture holds no request.
                self._misnamed_replies += 1
                if self._misnamed_replies < _MATCHES_TO_OVERRULE_IDS or chosen[0].result.view is Tap.MIDDLE:
                    return None
        if len(chosen) != 1 or not (flow := chosen[0]):
            return None
        if usual and usual is not flow:
            usual.result.confused = flow.result.confused = True
        if self._by_reply.get((qpn, scope)) is not flow:
            self._by_reply[qpn, scope] = flow
            flow.reply_beds.add(beds.bed_of(frame, reply))
        if qpn not in flow.reply_qpns:
            # The QPN may be the flow's own cut to 16 bits, or that of another flow here.
            flow.result.confused |= bool(flow.reply_qpns) and len(self._flows) > 1
            flow.pair(reply)
        return flow

    def judges(self) -> Iterator[CaptureJudge]:
        yield from self._lone_judges.values()
        yield from (judge for flow in self._flows for judge in (flow.responder, flow.requestor))

    def so_far(self) -> ConversationResult:
        """Returns the result of the frames that have been judged, without ending the conversation."""
        # Whether a peer accepts a frame that has a wrong iCRC shows only later.
        return self._result(self._flows_so_far(), self._unexplained - self._mistaken, {})

    def _flows_so_far(self) -> list[FlowResult]:
        flows = [*self._results, *(flow.so_far() for flow in self._flows)]
        return [replace(each, shares_its_qpn=len(flows) > 1) for each in flows]

    def conclude(self, last_time: int) -> ConversationResult:
        while self._waiting:
            self._drain()
        for flow in list(self._flows):
            self._close(flow)
        is_mixed = any(result.mixed for result in self._results)
        for result in self._results:
            result.shares_its_qpn, result.mixed = len(self._results) > 1, is_mixed
        answered = self._counts.unpaired or any(result.last_reply_time for result in self._results)
        progressed = any(result.acknowledged for result in self._results)
        sniffed = {
            address
            for address in self._unexplained - self._mistaken
            if progressed and self._icrcs[address != self._results[0].responder].has_right_ones
        }
        for blanks in self._blanks.values():
            blanks.answered = bool(answered)
            blanks.accepted = progressed and not self._icrcs[blanks.first.from_device].has_right_ones
        return self._result(self._results, sniffed, self._blanks)

    def _result(
        self, flows: list[FlowResult], sniffed: set[bytes], blanks: dict[bytes, BlankIcrcs]
    ) -> ConversationResult:
        keep = self._options.keeps_passes
        ends = [
            EndResult.of(address, judge, with_frames=keep) for address, judge in self._lone_judges.items()
        ]
        is_mrc = 4 * self._like_mrc > self._unlike_mrc if self._like_mrc or self._unlike_mrc else None
        envelope = self._first and self._first.envelope
        hosts = frozenset((envelope.ip.src, envelope.ip.dst) if envelope else ())
        flows = [*flows, FlowResult(b"", b"", ends)]
        return ConversationResult(
            self._number,
            hosts,
            envelope.udp.dport if envelope else 0,
            is_mrc,
            self._counts,
            flows,
            sniffed,
            blanks,
        )
