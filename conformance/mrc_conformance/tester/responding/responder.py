"""One connection of the tester's responder: it holds a requestor's packets, or answers them."""

from dataclasses import replace

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.tester.case import TooSlow
from mrc_conformance.tester.requests import EndpointPacket, Reply, RequestPath
from mrc_conformance.tester.responding.impairments import Impairments
from mrc_conformance.tester.responding.inbox import Inbox
from mrc_conformance.tester.responding.monitor import RequestorMonitor
from mrc_conformance.tester.responding.send_log import SendLog
from mrc_conformance.tester.session import Session
from mrc_spec.constants import DEFAULT_SACK_THRESHOLD, MIN_ACK_PACKET_SIZE, TIMESTAMP_UNIT_NS, EndpointOp
from mrc_spec.device import Part, QpState, Status
from mrc_spec.headers import CcState, Neth
from mrc_spec.packets import EndpointRequest, Packet, Probe, Write, timestamp_of

_PACKETS_PER_SACK = DEFAULT_SACK_THRESHOLD // MIN_ACK_PACKET_SIZE // 4  # within the threshold at any PMTU

_MOST_COPIES = 100  # No case waits for so many timeouts.


class TesterResponder:
    def __init__(
        self, session: Session, watch: RequestorMonitor, route: RequestPath, sent: SendLog, inbox: Inbox
    ) -> None:
        self._session = session
        self._watch = watch
        self.route = route
        self.sent = sent
        self.scoreboard = session.wire.judge.scoreboard_of(route.qpn)
        self.inbox = inbox
        self.network = Impairments()
        self.fresh: list[Copy] = []  # seen, and neither answered nor handed to the case
        self.probes: list[Frame] = []
        self.endpoint_requests: list[Frame] = []
        self.withheld: dict[int, Copy] = {}  # held or lost, by index; `release` delivers them late
        self.acked = -1
        self.answering = True  # if false, `ConnectionGroup.serve` skips this connection

    def take(self, frame: Frame, packet: Write | Probe | EndpointRequest) -> None:
        """Queues a request from the device, to be answered later."""
        if isinstance(packet, Probe):
            self.probes.append(frame)
        elif isinstance(packet, EndpointRequest):
            self.endpoint_requests.append(frame)
        else:
            self._watch.data_frames += 1
            if copy := self.sent.note_write(frame, packet):
                self.fresh.append(copy)
                copies = self.sent.copies[copy.index]
                if copies - self.sent.nacks[copy.index] > _MOST_COPIES:
                    raise TooSlow(f"{copy} was sent {copies} times, so the device never falls silent")

    @property
    def has_unanswered(self) -> bool:
        """Whether any packet is waiting to be answered."""
        return self.answering and bool(self.fresh or self.probes or self.endpoint_requests)

    @property
    def incomplete(self) -> int:
        """The number of posted writes whose completions the tester has yet to see."""
        if Part.COMPLETIONS in self._session.bench.declared.lacks:
            return int(not self.all_acknowledged)
        return max(self.sent.writes - len(self._session.sends_completed[self.sent.qpn]), 0)

    @property
    def failed(self) -> bool:
        """Whether a posted write has completed with an error."""
        if Part.COMPLETIONS in self._session.bench.declared.lacks:
            return self._session.control.query_qp(self.sent.qpn) is QpState.ERROR
        statuses = self._session.sends_completed[self.sent.qpn].values()
        return any(status is not Status.SUCCESS for status in statuses)

    @property
    def all_acknowledged(self) -> bool:
        return self.acked + 1 >= self.sent.posted

    def take_fresh(self) -> list[Copy]:
        """Returns the new data packets. Those not yet received count as withheld until they are.

        They are sorted by PSN, since the order in which different ports are read means nothing.
        """
        copies, self.fresh = sorted(self.fresh, key=lambda copy: copy.index), []
        self.withheld |= {copy.index: copy for copy in copies if not self.inbox.received.has(copy.index)}
        return copies

    def receive(self, copy: Copy) -> None:
        """Marks a packet as received, without sending feedback."""
        self.inbox.take(copy)
        self.withheld.pop(copy.index, None)

    def _timestamp(self, request: Frame) -> int:
        """Returns the timestamp to reflect in the reply to this request."""
        assert isinstance(request.content, Packet)
        stamp, now, rtt = timestamp_of(request.content), self._watch.now(), self.network.rtt
        if stamp is None:
            return self.network.timestamp_field(now - request.time)
        if stamp.tsr or rtt is None:
            return stamp.tx_timestamp
        # A responder may advance the timestamp by its service time (§7.5.5.8). The tester counts all of the
        # delay as service time, except for the round trip that the case wants.
        return (
            (self.scoreboard.timestamps.clock_of(request.port).reading(now) - rtt)
            % WRAP_NS
            // TIMESTAMP_UNIT_NS
        )

    def _port_for(self, request: Frame | None) -> int:
        if self.route.home:
            return self.route.home
        dead = self._session.wire.settings.dead_ports
        planes = [port for port in self._session.bench.declared.planes if port not in dead]
        usual = request.port if request else next(reversed(self._watch.ports), planes[0])
        if usual not in planes:
            return planes[0]
        crosses = self.network.crosses_planes and request is not None
        return planes[(planes.index(usual) + crosses) % len(planes)]

    def send(self, *replies: Reply) -> None:
        for reply in replies:
            if reply.about:
                *fixed, last = reply.headers
                assert isinstance(last, CcState | Neth)
                stamped = replace(last, tx_timestamp=self._timestamp(reply.about))
                reply = reply.but(headers=(*fixed, stamped)).with_bth(**self.network.odd_bth)
            port = self._port_for(reply.about)
            self._watch.ports.pop(port, None)
            self._watch.ports[port] = None
            self.sent.note_reply(reply, self._watch.now())
            self._session.wire.send(self.route, reply, port)

    def acknowledge(self, through: int | None = None, *, again: bool = False) -> None:
        """Sends a transport ACK up to an index, by default for all that has arrived in order.

        An ACK that covers nothing new is sent only if `again` is set.
        """
        through = self.inbox.received.cack if through is None else through
        if through > self.acked or (again and self.acked >= 0):
            self.acked = through
            self.send(self.inbox.ack(through))

    def answer(self, copies: list[Copy], *, ack: bool = True) -> None:
        """Applies the network's impairments to these packets, and answers them as a responder would."""
        network, unsacked, repeated = self.network, [], False
        overtaken: list[Reply] = []
        send_sack = overtaken.append if network.acks_overtake_sacks else self.send
        for copy in copies:
            if network.is_dead(copy.path) or network.loses(copy):
                continue
            if reason := network.trim(copy):
                self.send(self.inbox.nack(copy, reason))
                continue
            repeated |= copy.index <= self.inbox.received.cack
            self.receive(copy)
            unsacked.append(copy)
            bth, mark = copy.packet.bth, network.mark(copy.path)
            if mark or bth.a or bth.rtx or len(unsacked) >= _PACKETS_PER_SACK:
                send_sack(self.inbox.sack(unsacked.pop(), mark))
                unsacked = []
        if unsacked:
            send_sack(self.inbox.sack(unsacked[-1]))
        if ack and copies:
            self.acknowledge(again=repeated)
        if overtaken:
            self._session.wire.wait(self._session.pace.latency_ns)
            self.send(*overtaken)

    def release(self, *, even_refused: bool) -> None:
        """Delivers the withheld packets. Unless `even_refused`, the device must resend the NACKed ones."""
        self.take_fresh()
        left_out = () if even_refused else self.sent.refused
        self.answer([copy for index, copy in sorted(self.withheld.items()) if index not in left_out])
        self.acknowledge()

    def answer_probes(self) -> None:
        """Answers the waiting probes and endpoint requests, except those that the network loses."""
        network, paths = self.network, self.sent.paths
        frames, self.probes, self.endpoint_requests = [*self.probes, *self.endpoint_requests], [], []
        for frame in frames:
            packet = frame.content
            assert isinstance(packet, Probe | EndpointRequest)
            path = paths.identify(packet.envelope, frame.port)
            if network.is_dead(path) or network.loses_probes():
                continue
            if isinstance(packet, Probe):
                self.send(self.inbox.probe_answer(frame, packet, network.mark(path) or network.probe_mark))
            elif packet.erth.op in tuple(EndpointOp):
                answer = EndpointPacket(
                    op=EndpointOp(packet.erth.op),
                    request_id=packet.bth.psn & 0xFFFF,
                    as_response=True,
                    echo=packet.erth.tx_timestamp,
                )
                self._session.wire.send(self.route, answer, self._port_for(frame))
