"""An MRC endpoint with many QPs and ports. Times are nanoseconds on the caller's clock."""

from random import Random
from typing import NamedTuple

from mrc_reference.config import Config, Refused
from mrc_reference.controller import Controller
from mrc_reference.parts import Parts
from mrc_reference.pipeline import Received, earliest
from mrc_reference.queue_pair import READY, Notices, QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.nscc import Parameters
from mrc_reference.sending.requestor import Requestor
from mrc_spec.constants import ENDPOINT_QPN, LARGEST_NOMINAL_HEADERS, PMTUS, RC_RESPONSE_OPCODES
from mrc_spec.device import AsyncEvent, Completion, QpAttributes, QpState, WriteRequest
from mrc_spec.evs import EvEvent, EvFormat
from mrc_spec.packets import Ack, EndpointRequest, Foreign, Nack, Packet, Probe, Sack, Trimmed, Write


class Connection(NamedTuple):
    qp: QueuePair
    requestor: Requestor
    responder: Responder


class Endpoint:
    def __init__(self, config: Config, parts: Parts | None = None, seed: int = 0) -> None:
        self.config = config
        self._parts = parts = parts or Parts()
        self._random = Random(seed)
        self.memory = parts.memory(self._random)
        self._framer = parts.framer(config)
        self._pipeline = parts.pipeline(config, self._random)
        self._validator = parts.validator(self.memory)
        self._planes = parts.planes(config)
        self.endpoint_ops = parts.endpoint_ops(self._framer, self._planes)
        self._spraying = Random(f"{seed}/spraying")
        self.controller = Controller(config, parts.ev_profile, self._spraying)
        self._scheduler = parts.scheduler()
        self._now = 0
        self._notices = Notices()
        self._unconnected: set[int] = set()
        self._connections: dict[int, Connection] = {}

    # The wire

    def receive(self, port: int, frame: bytes, now: int) -> None:
        if packet := self._framer.parse(port, frame):
            self._pipeline.push(Received(packet, port, now))

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        """Does all that is due by `now`, and returns the ports and frames to send.

        Call it at `next_deadline`, and after any control call.
        """
        self._now = now
        while received := self._pipeline.pop(now):
            self._process(received, now)
        self.endpoint_ops.send_due(now)
        for _, requestor, responder in self._connections.values():
            responder.send_due(now)
            if requestor.queue.incomplete:
                requestor.run_timers(now)
                self._scheduler.review(requestor)
        # Replies and probes take the ports first, and data gets what is left.
        control = self._framer.take_frames()
        for port, frame in control:
            self._planes.occupy(port, len(frame), now)
        self._scheduler.run(now)
        return control + self._framer.take_frames()

    def next_deadline(self) -> int | None:
        deadlines = [self._pipeline.deadline]
        if self._scheduler.ready:
            deadlines.append(self._planes.next_free(self._now))
        for connection in self._connections.values():
            deadlines += (connection.requestor.deadline, *connection.responder.deadlines)
        return earliest(deadlines)

    def _process(self, received: Received[Packet], now: int) -> None:
        packet = received.packet
        if isinstance(packet, EndpointRequest):
            if packet.bth.dqp == ENDPOINT_QPN and self._validator.headers_ok(packet, self.config.p_key):
                self.endpoint_ops.on_request(Received(packet, received.port, received.time), now)
            return
        connection = self._connections.get(packet.bth.dqp)
        if connection is None or not self._belongs(packet, connection.qp):
            return
        _, requestor, responder = connection
        match packet:
            case Write():
                responder.on_write(Received(packet, received.port, received.time), now)
            case Trimmed():
                responder.on_trimmed(received, now)
            case Probe():
                responder.on_probe(received, now)
            case Foreign() if packet.bth.opcode not in RC_RESPONSE_OPCODES:
                responder.on_unsupported(received, now)
            case Sack() | Nack() | Ack():
                requestor.on_feedback(received, now)
        responder.send_due(now)

    def _belongs(self, packet: Packet, qp: QueuePair) -> bool:
        ip, attributes = packet.envelope.ip, qp.attributes
        return (
            qp.state is READY
            and (ip.src, ip.dst) == (attributes.peer_address, attributes.local_address)
            and self._validator.headers_ok(packet, attributes.p_key)
        )

    # Control

    def has_qp(self, qpn: int) -> bool:
        return qpn in self._unconnected or qpn in self._connections

    def new_qpn(self) -> int:
        while self.has_qp(qpn := self._random.randrange(0x100, 1 << 24)):
            pass
        return qpn

    def create_qp(self) -> int:
        qpn = self.new_qpn()
        self._unconnected.add(qpn)
        return qpn

    def connect(self, qpn: int, attributes: QpAttributes) -> None:
        if qpn not in self._unconnected:
            raise Refused(f"QP {qpn} does not exist, or is connected already")
        self._check(attributes)
        parts, config = self._parts, self.config
        qp = QueuePair(
            qpn, attributes, config, self._notices, self.controller.ev_profile(attributes.ev_profile_id)
        )
        window = parts.window(attributes.receive_psn, attributes.mpr)
        responder = parts.responder(
            qp,
            self._validator,
            window,
            parts.stash(attributes.max_wimm),
            parts.sack_policy(window, config.sack_threshold),
            parts.ack_policy(window),
            parts.feedback(qp, window, self._framer),
        )
        self._connections[qpn] = Connection(qp, self._requestor(qp), responder)
        self._unconnected.remove(qpn)

    def _requestor(self, qp: QueuePair) -> Requestor:
        parts, attributes = self._parts, qp.attributes
        cc, board = self.controller.cc_profile(attributes.cc_profile_id), parts.scoreboard(qp)
        mtu, gbps = attributes.pmtu + LARGEST_NOMINAL_HEADERS, self.config.port_gbps * len(self.config.planes)
        parameters = Parameters.of(cc, mtu, gbps, trimming=attributes.peer_trim_nack)
        return parts.requestor(
            qp,
            parts.send_queue(qp, self.memory),
            board,
            parts.retry(qp),
            parts.loss_detector(board, cc.base_rtt),
            parts.round_trip(qp),
            parts.in_flight(),
            parts.nscc(parameters, self._now) if cc.algorithm == "nscc" else None,
            parts.selector(qp, qp.ev_profile, self._spraying),
            parts.prober(),
            self._planes,
            parts.builder(qp, self.memory, self._framer),
            parts.reader(qp, qp.ev_profile),
        )

    def _check(self, attributes: QpAttributes) -> None:
        config = self.config
        if attributes.pmtu not in PMTUS:
            raise Refused(f"the PMTU must be one of {PMTUS}")
        if not 1 <= attributes.mpr <= config.max_mpr or attributes.max_wimm > config.max_wimm:
            raise Refused(f"the limits are an MPR of 1 to {config.max_mpr} and {config.max_wimm} WriteIMMs")
        if attributes.local_address not in config.addresses:
            raise Refused("the local address is not this endpoint's")
        if len(attributes.peer_address) != len(attributes.local_address):
            raise Refused("the two addresses are of different families")
        version = 4 if len(attributes.local_address) == 4 else 6
        structured = (
            self.controller.ev_profile(attributes.ev_profile_id).settings.format is EvFormat.STRUCTURED
        )
        if structured and version not in config.structured_ev_ip_versions:
            raise Refused(f"there are no structured EVs over IPv{version}")

    def destroy_qp(self, qpn: int) -> None:
        if qpn not in self._unconnected:
            self._scheduler.remove(self.connection(qpn).requestor)
            del self._connections[qpn]
        self._unconnected.discard(qpn)

    def connection(self, qpn: int) -> Connection:
        if qpn not in self._connections:
            raise Refused(f"QP {qpn} does not exist, or is not connected")
        return self._connections[qpn]

    def state(self, qpn: int) -> QpState:
        return QpState.INIT if qpn in self._unconnected else self.connection(qpn).qp.state

    def post_receive(self, qpn: int, wr_id: int) -> None:
        self.connection(qpn).qp.post_receive(wr_id)

    def post_write(self, qpn: int, request: WriteRequest) -> None:
        qp, requestor, _ = self.connection(qpn)
        if request.immediate is not None and not qp.attributes.peer_max_wimm:
            raise Refused("the peer takes no WriteIMM")
        requestor.queue.post(request)

    def post_unsupported(self, qpn: int, operation: str) -> bool:
        """Returns whether the QP accepts a Read, Send or Atomic."""
        return self.connection(qpn).requestor.queue.supports(operation)

    def poll(self) -> tuple[list[Completion], list[AsyncEvent]]:
        notices = self._notices
        polled = notices.completions, notices.events
        notices.completions, notices.events = [], []
        return polled

    def poll_ev_events(self) -> list[EvEvent]:
        events, self._notices.ev_events = self._notices.ev_events, []
        return events
