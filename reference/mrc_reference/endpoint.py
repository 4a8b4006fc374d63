"""An MRC endpoint with many QPs and ports. Times are nanoseconds on the caller's clock."""

from random import Random
from typing import NamedTuple

from mrc_reference.config import Config, Refused
from mrc_reference.memory import Memory
from mrc_reference.parts import Parts
from mrc_reference.pipeline import Received
from mrc_reference.queue_pair import Notices, QueuePair
from mrc_reference.requestor import Requestor
from mrc_reference.responder import Responder
from mrc_spec.constants import ENDPOINT_QPN, PMTUS, RC_RESPONSE_OPCODES
from mrc_spec.device import AsyncEvent, Completion, QpAttributes, QpState, Srv6Path, WriteRequest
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
        self.memory = Memory(self._random)
        self._framer = parts.framer(config)
        self._pipeline = parts.pipeline(config, self._random)
        self._validator = parts.validator(self.memory)
        self._endpoint_ops = parts.endpoint_ops(self._framer)
        self._notices = Notices()
        self._unconnected: set[int] = set()
        self._connections: dict[int, Connection] = {}
        self._srv6_profiles: dict[int, tuple[Srv6Path, ...]] = {}

    # The wire

    def receive(self, port: int, frame: bytes, now: int) -> None:
        if packet := self._framer.parse(port, frame):
            self._pipeline.push(Received(packet, port, now))

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        """Does all that is due by `now`, and returns the ports and frames to send.

        Call it at `next_deadline`, and after posting a write.
        """
        while received := self._pipeline.pop(now):
            self._process(received, now)
        for connection in self._connections.values():
            connection.responder.send_due(now)
            connection.requestor.send_due(now)
        return self._framer.take_frames()

    def next_deadline(self) -> int | None:
        deadlines = [self._pipeline.deadline]
        for connection in self._connections.values():
            deadlines += (connection.requestor.deadline, *connection.responder.deadlines)
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def _process(self, received: Received[Packet], now: int) -> None:
        packet = received.packet
        if isinstance(packet, EndpointRequest):
            if packet.bth.dqp == ENDPOINT_QPN and self._validator.headers_ok(packet, self.config.p_key):
                self._endpoint_ops.on_request(Received(packet, received.port, received.time), now)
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
            case Sack():
                requestor.on_sack(packet, now)
            case Nack():
                requestor.on_nack(packet, now)
            case Ack():
                requestor.on_ack(packet, now)
        responder.send_due(now)

    def _belongs(self, packet: Packet, qp: QueuePair) -> bool:
        ip, attributes = packet.envelope.ip, qp.attributes
        return (
            qp.state is QpState.READY
            and (ip.src, ip.dst) == (attributes.peer_address, attributes.local_address)
            and self._validator.headers_ok(packet, attributes.p_key)
        )

    # Control

    def create_qp(self) -> int:
        while (
            qpn := self._random.randrange(0x100, 1 << 24)
        ) in self._unconnected or qpn in self._connections:
            pass
        self._unconnected.add(qpn)
        return qpn

    def connect(self, qpn: int, attributes: QpAttributes) -> None:
        if qpn not in self._unconnected:
            raise Refused(f"QP {qpn} does not exist, or is connected already")
        self._check(attributes)
        parts, config = self._parts, self.config
        paths = () if attributes.ev_profile_id is None else self._srv6_profiles[attributes.ev_profile_id]
        qp = QueuePair(qpn, attributes, config, self._notices, paths)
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
        requestor = parts.requestor(qp, self.memory, self._framer, self._random)
        self._unconnected.remove(qpn)
        self._connections[qpn] = Connection(qp, requestor, responder)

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
        if attributes.ev_profile_id is not None and attributes.ev_profile_id not in self._srv6_profiles:
            raise Refused(f"there is no EV profile {attributes.ev_profile_id}")

    def destroy_qp(self, qpn: int) -> None:
        if qpn not in self._unconnected:
            del self._connections[self.connection(qpn).qp.qpn]
        self._unconnected.discard(qpn)

    def connection(self, qpn: int) -> Connection:
        if qpn not in self._connections:
            raise Refused(f"QP {qpn} does not exist, or is not connected")
        return self._connections[qpn]

    def state(self, qpn: int) -> QpState:
        return QpState.INIT if qpn in self._unconnected else self.connection(qpn).qp.state

    def create_srv6_profile(self, paths: tuple[Srv6Path, ...]) -> int:
        profile_id = len(self._srv6_profiles) + 1
        self._srv6_profiles[profile_id] = paths
        return profile_id

    def post_receive(self, qpn: int, wr_id: int) -> None:
        self.connection(qpn).qp.post_receive(wr_id)

    def post_write(self, qpn: int, request: WriteRequest) -> None:
        self.connection(qpn).requestor.post(request)

    def poll(self) -> tuple[list[Completion], list[AsyncEvent]]:
        notices = self._notices
        polled = notices.completions, notices.events
        notices.completions, notices.events = [], []
        return polled
