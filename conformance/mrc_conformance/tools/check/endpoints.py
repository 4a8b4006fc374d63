"""The endpoint operations that one host asks for, and their responses."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mrc_conformance.judge import trace
from mrc_conformance.judge.capture_judge import CaptureJudge, RecentFrames
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tools.check.conversation import Conversation
from mrc_conformance.tools.check.flow import ECHO_NS, Setting
from mrc_conformance.tools.check.frames import Survey
from mrc_conformance.tools.check.options import OF_THE_RESPONDER
from mrc_conformance.tools.check.results import ConversationResult, EndResult, FlowResult
from mrc_spec.packets import EndpointRequest, EndpointResponse, Packet

MOST_OPEN = 1024
_MOST_PEERS = 1024


class _Peer:
    """A host that is asked."""

    def __init__(self, setting: Setting, asker: bytes, asked: bytes, frame: Frame) -> None:
        options = setting.options
        view = options.view_by_address(asker, asked)
        self.result = FlowResult(asker, asked, [], frame.time, frame.time, frame.number, of_endpoints=True)
        self.result.view, self.result.view_by_role = view or options.tap, view is None
        self.recent = RecentFrames()
        self.judge, self.asker = (
            CaptureJudge(
                options.facts(own, shows, setting.tick_ns),
                Readings(options.profile_of(own).readings),
                self.recent,
            )
            for own, shows in (
                (asked, options.declared(asked) | Shows.CLOCK | OF_THE_RESPONDER[self.result.view]),
                (asker, options.declared(asker)),
            )
        )
        self.open: deque[Frame] = deque()
        self.asked_at: dict[int, Frame] = {}  # by id, the latest request
        self.answered_at: dict[int, int] = {}  # by id, the number of the latest response
        facts = self.judge.context.facts
        # The device may take a request with any other DSCP for a trimmed one.
        self.whole_dscps = set()
        if Shows.DSCPS in facts.shows:
            self.whole_dscps = {
                facts.dscps.no_trim,
                facts.dscps.trimmable,
                facts.dscps.retransmit,
                facts.dscps.control,
            }

    @property
    def awaits_a_response(self) -> bool:
        return any(self.answered_at.get(_id(each), 0) < each.number for each in reversed(self.open))

    def pass_time(self, time: int) -> None:
        facts, through = self.judge.context.facts, 0
        while self.open and time - self.open[0].time >= facts.settle_ns + facts.clock_error_ns:
            through = self.open.popleft().number
        if through:
            self.judge.feed(trace.Overdue(through))


class EndpointConversation(Conversation):
    def __init__(self, number: int, setting: Setting, survey: Survey) -> None:
        super().__init__(number, setting, survey)
        self._peers: dict[bytes, _Peer] = {}
        self._asked: dict[int, dict[bytes, EndpointRequest]] = {}  # by id and peer

    def _note_intact(
        self, frame: Frame, packet: Packet, ahead: Sequence[Frame] | None, *, acceptable: bool
    ) -> bool:
        ip, request_id = packet.envelope.ip, packet.bth.psn & 0xFFFF
        if isinstance(packet, EndpointRequest) and (peer := self._peer(ip.src, ip.dst, frame)):
            self._note_asking(peer, frame, packet, acceptable)
        elif isinstance(packet, EndpointResponse):
            requests = self._asked.get(request_id, {})
            # A device with several addresses may answer from another.
            asked = ip.src if ip.src in requests or not requests else next(reversed(requests))
            # A response with a wrong id leaves a request unanswered, and one to a missed request does not.
            settled = frame.time - self._setting.began >= self._options.settle_ns
            misnamed = settled and asked in self._peers and self._peers[asked].awaits_a_response
            if (requests or misnamed) and (peer := self._peer(ip.dst, asked, frame)):
                self._note_answer(peer, frame, packet, requests.get(asked))
            else:
                self._judge_alone(frame, packet)  # The capture may have missed its request.
        else:
            self._judge_alone(frame, packet)
        return True

    def _peer(self, asker: bytes, asked: bytes, frame: Frame) -> _Peer | None:
        if asked not in self._peers and len(self._peers) < _MOST_PEERS:
            self._peers[asked] = _Peer(self._setting, asker, asked, frame)
        self._counts.unpaired_operations += asked not in self._peers
        return self._peers.get(asked)

    def _note_asking(self, peer: _Peer, frame: Frame, request: EndpointRequest, acceptable: bool) -> None:
        peer.recent.add_request(frame, request)
        peer.pass_time(frame.time)
        peer.asker.check_alone(frame, request)
        peer.asker.observer.senders.note_frame(
            trace.Frame(frame.number, frame.time, frame.port, True, frame.data, request), request
        )
        if not acceptable:
            return
        earlier = peer.asked_at.get(_id(frame))
        if earlier and frame.time - earlier.time < ECHO_NS and _is_a_copy(request, earlier):
            self._counts.repeated += 1  # A mirror's second copy draws no second response.
            return
        peer.asked_at[_id(frame)] = frame
        if len(peer.open) >= MOST_OPEN:
            oldest = peer.open.popleft()
            self._counts.unpaired_operations += peer.answered_at.get(_id(oldest), 0) < oldest.number
            peer.judge.conclude(trace.Overdue(oldest.number))
        peer.judge.observer.note_request(frame, request)
        peer.open.append(frame)
        self._asked.setdefault(request.bth.psn & 0xFFFF, {})[request.envelope.ip.dst] = request

    def _note_answer(
        self, peer: _Peer, frame: Frame, response: EndpointResponse, request: EndpointRequest | None
    ) -> None:
        peer.recent.add_reply(frame, response)
        peer.judge.check_alone(frame, response)
        peer.judge.observer.note_reply(frame, response)
        peer.pass_time(frame.time)
        peer.result.last_reply_time, peer.answered_at[_id(frame)] = frame.time, frame.number
        if request:
            peer.whole_dscps.add(request.envelope.outermost.dscp)

    def judges(self) -> Iterator[CaptureJudge]:
        yield from super().judges()
        yield from (judge for peer in self._peers.values() for judge in (peer.judge, peer.asker))

    def _flows_so_far(self) -> list[FlowResult]:
        flows = []
        for peer in self._peers.values():
            hosts = (peer.result.responder, peer.judge), (peer.result.requestor, peer.asker)
            ends = [EndResult.of(address, judge, with_frames=False) for address, judge in hosts]
            # Only the whole capture shows whether a host that did not answer was up.
            ends[0].suspicions = [each for each in ends[0].suspicions if not each.waited]
            flows.append(replace(peer.result, ends=ends))
        return flows

    def conclude(self, last_time: int) -> ConversationResult:
        while self._waiting:
            self._drain()
        keep = self._options.keeps_passes
        for peer in self._peers.values():
            peer.pass_time(last_time)
            peer.judge.conclude(trace.Overdue(peer.recent.frames[-1].number))
            asked = EndResult.of(peer.result.responder, peer.judge, with_frames=keep)
            asked.suspicions = [
                each
                for each in asked.suspicions
                if not each.waited or _dscp(each.frames[0]) in peer.whole_dscps
            ]
            peer.result.ends = [asked, EndResult.of(peer.result.requestor, peer.asker, with_frames=keep)]
        answered = any(peer.result.last_reply_time for peer in self._peers.values())
        sniffed = (
            self._unexplained - self._mistaken
            if answered and any(each.has_right_ones for each in self._icrcs)
            else set()
        )
        for blanks in self._blanks.values():
            blanks.answered, blanks.accepted = True, answered  # An endpoint request need not be answered.
        return self._result([peer.result for peer in self._peers.values()], sniffed, self._blanks)


def _id(frame: Frame) -> int:
    assert isinstance(frame.content, Packet)
    return frame.content.bth.psn & 0xFFFF


def _is_a_copy(request: EndpointRequest, earlier: Frame) -> bool:
    first = earlier.content
    assert isinstance(first, EndpointRequest)
    return (request.erth, request.envelope.udp.sport) == (first.erth, first.envelope.udp.sport)


def _dscp(frame: Frame) -> int:
    assert isinstance(frame.content, Packet)
    return frame.content.envelope.outermost.dscp
