"""Hands each event of a trace to the requestor that it concerns."""

from collections.abc import Iterator

from mrc_conformance.judge import trace
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.requestor import audits, feedback, transmissions
from mrc_conformance.judge.trackers.requestor import observations as seen
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.judge.trackers.requestor.sender import Sender, SharedState
from mrc_spec.constants import EndpointOp
from mrc_spec.device import ZERO_MPR_EVENT, AsyncEvent, EndpointOrder, Queue
from mrc_spec.evs import SIZES, Ev, EvEvent, EvFormat, EvState
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Nack, Packet, Probe, Sack, Write

FIRST_PORT_BIT = {"port_1_in_bit_0": 0, "port_1_in_bit_1": 1}  # reading R19


def port_mask(ports: frozenset[int] | tuple[int, ...], option: str) -> int:
    return sum(1 << port - 1 + FIRST_PORT_BIT[option] for port in set(ports)) & 0xFFFF_FFFF


class Senders:
    """Every QP of the device as a requestor, and the endpoint requests that the device sends."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.shared = SharedState()
        self.by_qpn: dict[int, Sender] = {}
        self._by_peer_qpn: dict[int, Sender] = {}
        self._orders: dict[int, EndpointOrder] = {}  # not yet seen to be carried out, by id
        self._asked: set[int] = set()  # the ids of its endpoint requests that are still unanswered
        self._widest_taken: set[EvFormat] = set()
        self._quiesce: trace.Quiesced | None = None  # cleared by the next post or feedback

    @property
    def active(self) -> list[Sender]:
        return [sender for sender in self.by_qpn.values() if sender.posted.packets]

    def completions_owed(self) -> bool:
        return any(sender.completions_owed for sender in self.by_qpn.values())

    def note_frame(self, frame: trace.Frame, packet: Packet) -> None:
        if frame.time > self.shared.time:
            self.shared.time = frame.time
        if frame.sentinel:
            self._on_sentinel(frame)
        elif frame.from_device:
            self._from_device(frame, packet)
        else:
            self._to_device(frame, packet)

    def feed(self, event: trace.Event) -> Iterator[Observation]:
        """Yields the observations from any event but a frame."""
        context, shared = self.context, self.shared
        match event:
            case trace.Completed(completion) if (
                completion.queue is Queue.SEND and completion.qpn in self.by_qpn
            ):
                yield from audits.note_completion(self.by_qpn[completion.qpn], completion)
            case trace.WritePosted():
                shared.time, self._quiesce = max(shared.time, event.time), None
                self.by_qpn[event.qpn].post(event)
                if event.data is None:
                    audits.foresee_protection_error(self.by_qpn[event.qpn])
            case trace.Quiesced():
                shared.time, self._quiesce = max(shared.time, event.time), event
                for sender in self.active:
                    yield from audits.note_quiesced(sender, event)
                shared.epoch += 1
                context.requestor_uses_service_time = shared.uses_service_time
            case trace.StateRead(qpn, state) if self._quiesce and self.by_qpn[qpn].posted.works:
                yield from audits.note_state(self.by_qpn[qpn], state, self._quiesce)
            case trace.CompletionsDrained():
                orders, self._orders = self._orders, {}
                yield from (seen.OrderIgnored(context, None, order) for order in orders.values())
            case trace.Connected():
                self._on_connected(event)
            case trace.Notified(notice):
                yield from self._on_notice(notice)
            case _:
                yield from self._on_control(event)

    def _on_connected(self, connected: trace.Connected) -> None:
        sender, attributes = Sender(self.context, self.shared, connected), connected.attributes
        self.by_qpn[connected.qpn] = self._by_peer_qpn[attributes.peer_qpn] = sender
        self.shared.senders.append(sender)
        if attributes.ev_profile_id is not None and (
            denied := self.shared.denied.get(attributes.ev_profile_id)
        ):
            sender.begin(Trouble.DENIED, frozenset(denied))

    def _on_control(self, event: trace.Event) -> Iterator[Observation]:
        context = self.context
        match event:
            case trace.PeerReadings(options):
                self.shared.dialect = dict(options)
            case trace.CountersPreset(qpn, rcvd_bytes):
                self.by_qpn[qpn].posted.preset, self.by_qpn[qpn].rcvd_bytes = True, rcvd_bytes
            case trace.UnsupportedPosted(qpn, operation, refused):
                yield seen.UnsupportedTried(context, None, self.by_qpn[qpn], operation, refused)
            case trace.EvProfileOffered(profile, refused):
                yield seen.ProfileTried(context, None, profile, refused, profile.format in self._widest_taken)
                if not refused and sum(profile.widths) in (8 * size for size in SIZES[profile.format]):
                    self._widest_taken.add(profile.format)
            case trace.CapabilityTried(capability, refusal):
                yield seen.CapabilityUsed(context, None, capability, refusal)
            case trace.EvStateSet(profile_id, ev, state):
                self._on_ev_state(profile_id, ev, state)
            case trace.PortSet(_, enabled):
                for sender in self.active:
                    if enabled:
                        sender.end_episode(Trouble.DISABLED)
                    else:
                        sender.begin(Trouble.DISABLED, frozenset(), frozenset(context.dead_ports))
            case trace.PathsChanged(qpn, paths, trouble, time):
                self.shared.time = max(self.shared.time, time)
                if trouble:
                    self.by_qpn[qpn].begin(trouble, paths)
                else:
                    self.by_qpn[qpn].end_episode(*Trouble)
            case trace.EndpointOrdered(order):
                self._orders[order.request_id] = order

    def _using(self, profile_id: int) -> list[Sender]:
        return [sender for sender in self.by_qpn.values() if sender.attributes.ev_profile_id == profile_id]

    def _on_ev_state(self, profile_id: int, ev: Ev, state: EvState) -> None:
        denied = self.shared.denied.setdefault(profile_id, set())
        (denied.add if state is EvState.DENIED else denied.discard)(ev)
        for sender in self._using(profile_id):
            if denied:
                sender.begin(Trouble.DENIED, frozenset(denied))
            else:
                sender.end_episode(Trouble.DENIED)

    def _on_notice(self, notice: AsyncEvent | EvEvent) -> Iterator[Observation]:
        shared = self.shared
        if isinstance(notice, EvEvent):
            shared.announced[notice] = shared.epoch, shared.time
            for sender in self._using(notice.ev_profile_id)[:1]:
                yield seen.EvAnnounced(self.context, None, sender, notice)
        elif notice.kind == ZERO_MPR_EVENT and notice.qpn in self.by_qpn:
            self.by_qpn[notice.qpn].mpr.zero_reported = True

    def _on_sentinel(self, frame: trace.Frame) -> None:
        for sender in self.by_qpn.values() if frame.from_device else ():
            if sender.rounds:
                sender.rounds.note_response(frame.time)

    def _from_device(self, frame: trace.Frame, packet: Packet) -> None:
        if not isinstance(packet, (Write, Probe)):
            if isinstance(packet, EndpointRequest):
                self.context.rules.check(self._on_endpoint_request(frame, packet))
            return
        sender = self._by_peer_qpn.get(packet.bth.dqp)
        if sender is None and isinstance(packet, Probe):
            # Any QP may probe, so a misaddressed probe is attributed only to the QP that it names as its
            # source.
            own = (each for each in self.by_qpn.values() if each.qpn & 0xFFFF == packet.peth.spdcid)
            sender = next(own, None)
        elif sender is None and len(self.active) == 1:
            (sender,) = self.active
        if sender and isinstance(packet, Write):
            transmissions.note_write(sender, frame, packet)
        elif sender and isinstance(packet, Probe):
            transmissions.note_probe(sender, frame, packet)

    def _on_endpoint_request(self, frame: trace.Frame, request: EndpointRequest) -> Observation:
        op, request_id = request.erth.op, request.bth.psn & 0xFFFF
        # A device may send requests of its own, with any id. An order that is never carried out becomes
        # `OrderIgnored`.
        order = self._orders.pop(request_id, None)
        self._asked.add(request_id)
        for sender in self.active if op == EndpointOp.EV_PROBE else ():
            path = sender.paths.identify(request.envelope, frame.port)
            if sender.episode and path in sender.episode.affected_evs:
                sender.episode.probes[path] += 1
                if sender.episode.trouble is Trouble.REPORTED_BAD:
                    # An EV probe's response has no m field, so it makes the EV good again.
                    sender.episode.strikes[path] = 0
        return seen.EndpointAsked(self.context, frame.number, frame, request, order)

    def _to_device(self, frame: trace.Frame, packet: Packet) -> None:
        if isinstance(packet, (Sack, Nack, Ack)) and (sender := self.by_qpn.get(packet.bth.dqp)):
            self._quiesce = None
            feedback.note_feedback(sender, frame, packet)
        elif isinstance(packet, EndpointResponse):
            for sender in () if packet.bth.psn in self._asked else self.active:
                sender.note_disturbance(Disturbance.ENDPOINT_NOISE)
            self._asked.discard(packet.bth.psn)
        elif isinstance(packet, EndpointRequest) and packet.erth.op == EndpointOp.PORT_STATUS:
            self._on_port_status(packet.erth.port_status_mask)

    def _on_port_status(self, mask: int) -> None:
        options = self.context.readings.still_open("R19")
        down = frozenset(
            port
            for port in self.context.facts.links
            if not any(mask & port_mask((port,), each) for each in options)
        )
        for sender in self.active:
            if not down:
                sender.end_episode(Trouble.DOWN_AT_PEER)
            elif sender.episode is None or sender.episode.ports != down:
                sender.begin(Trouble.DOWN_AT_PEER, frozenset(), down)
