"""Turns the events of an endpoint's trace into observations.

`Observer` keeps a `Connection` for each QP as a responder. It passes requests to `requests`, the device's
replies to `replies`, endpoint operations to `exchanges`, and memory reads to `memory`. Every event also goes
to `requestor.senders`, which tracks the same QPs as requestors.
"""

from collections.abc import Iterator

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers import observations as seen
from mrc_conformance.judge.trackers import replies
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Trait
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.exchanges import Exchanges
from mrc_conformance.judge.trackers.memory import RegionView
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.requestor.senders import Senders
from mrc_conformance.judge.trackers.requests import note_request
from mrc_spec.decode import FrameError
from mrc_spec.device import Completion, QpState, Queue, Region, Setting, Status
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Nack, Packet, Sack, Trimmed, Write


class Observer:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.connections: dict[int, Connection] = {}  # by the device's QPN
        self.senders = Senders(context)
        self._by_peer_qpn: dict[int, Connection] = {}
        self._regions: dict[int, Region] = {}
        self._memory: dict[int, RegionView] = {}
        self._exchanges = Exchanges(context)
        self._busy = False  # a request was sent since the trace last settled
        self._last_frame = 0

    def feed(self, event: trace.Event) -> Iterator[Observation]:
        """Yields the observations that an event gives rise to. Judge each one before taking the next."""
        context = self.context
        match event:
            case trace.Frame():
                self._last_frame = event.number
                if not event.sentinel:
                    yield from self._on_frame(event)
            case trace.Settled():
                yield from self._on_settled()
            case trace.Connected(qpn, attributes, srv6):
                connection = Connection(context, qpn, attributes, srv6=srv6)
                self.connections[qpn] = self._by_peer_qpn[attributes.peer_qpn] = connection
                yield seen.SetUp(context, None, [each.attributes for each in self.connections.values()])
            case trace.ConnectRefused(attributes, message):
                yield seen.SetUp(context, None, [], attributes, message)
            case trace.MemoryFilled(region, byte):
                self._regions[region.r_key] = region
                self._memory[region.r_key] = RegionView(context, region, byte)
            case trace.MemoryFreed(region):
                del self._regions[region.r_key], self._memory[region.r_key]
            case trace.MemoryRead(region, data):
                yield from self._memory[region.r_key].audit(data)
            case trace.ReceivePosted(qpn, wr_id):
                self.connections[qpn].receive_queue.wr_ids.append(wr_id)
            case trace.Completed(completion):
                yield from self._on_completion(completion)
            case trace.CompletionsDrained():
                for connection, arrival in self.completions_owed():
                    yield seen.CompletionMissing(context, arrival.number, connection, arrival)
            case trace.StateRead(qpn, state):
                yield from self._on_state(self.connections[qpn], state)
            case trace.RefusalArmed(qpn, refusal):
                self.connections[qpn].hooks.refusal = refusal
            case trace.PenaltySet(qpn, penalty):
                self.connections[qpn].hooks.penalty = penalty
            case trace.Configured(Setting.FLOW_CONTROL, enabled, int(qpn)):
                self.connections[qpn].hooks.flow_control_off_since = None if enabled else self._last_frame
                context.flow_control_switched_off |= not enabled
            case trace.Configured():
                context.configure(event, replies_pending=self._busy)
            case trace.PortSet():
                context.set_port(event)
        yield from self.senders.feed(event)

    def completions_owed(self) -> list[tuple[Connection, Arrival]]:
        """Returns the WriteIMMs that have certainly arrived, with all before them, and not completed."""
        return [
            (connection, arrival)
            for connection in self.connections.values()
            if connection.healthy
            for index, arrival in sorted(connection.receive_queue.immediates.items())
            if index <= connection.certain.psns.cack
        ]

    def _on_frame(self, frame: trace.Frame) -> Iterator[Observation]:
        packet = frame.content
        if isinstance(packet, FrameError):
            if frame.from_device:
                yield seen.Malformed(self.context, frame.number, packet)
        elif frame.from_device:
            yield seen.sent(self.context, frame, packet)
            yield from self._on_reply(frame, packet)
        elif not isinstance(packet, Sack | Nack | Ack):
            self._on_request(frame, packet)
            self._busy = True

    def _on_request(self, frame: trace.Frame, packet: Packet) -> None:
        if isinstance(packet, EndpointRequest):
            self._exchanges.note_request(frame, packet, alone=not self._busy)
        elif isinstance(packet, EndpointResponse):
            self._exchanges.noisy = True
        elif self.connections:
            # A packet for an unknown QPN is recorded on the newest QP, which is the one it could disturb.
            connection = self.connections.get(packet.bth.dqp) or next(reversed(self.connections.values()))
            traits = {Trait.AFTER_ENDPOINT_NOISE} if self._exchanges.noisy else set()
            arrival = note_request(connection, frame, packet, self._regions, traits)
            # Regions may share addresses. A packet with no region's key could land in any of them.
            reth = packet.reth if isinstance(packet, Write | Trimmed) else None
            named = self._memory.get(reth.r_key) if reth else None
            for view in [named] if named else self._memory.values():
                view.note(connection, arrival)

    def _on_reply(self, frame: trace.Frame, packet: Packet) -> Iterator[Observation]:
        if isinstance(packet, EndpointResponse):
            yield self._exchanges.note_response(frame, packet)
        if not isinstance(packet, Sack | Nack | Ack):
            return
        connection = self._by_peer_qpn.get(packet.bth.dqp) or self._meant_for(packet)
        yield seen.Replied(self.context, frame.number, frame, packet, connection)
        if connection is None:
            return
        if isinstance(packet, Sack):
            yield from replies.note_sack(connection, frame, packet)
        elif isinstance(packet, Nack):
            yield from replies.note_nack(connection, frame, packet)
        else:
            yield from replies.note_ack(connection, frame, packet)
        connection.replies.last_reply = frame.number

    def _meant_for(self, reply: Sack | Nack | Ack) -> Connection | None:
        """Returns the connection that a reply with a wrong QPN was probably meant for.

        The reply still counts as sent, so that one wrong field makes one finding.
        """
        ids = reply.seth if isinstance(reply, Sack) else reply.neth if isinstance(reply, Nack) else None
        named = {reply.bth.dqp & 0xFFFF, *((ids.spdcid, ids.dpdcid) if ids else ())}
        for connection in self.connections.values():
            ends = connection.qpn & 0xFFFF, connection.attributes.peer_qpn & 0xFFFF
            if len(self.connections) == 1 or not named.isdisjoint(ends):
                return connection
        return None

    def as_if_settled(self) -> Iterator[Observation]:
        """Yields `Closed`, `Quiet` and `ExchangeClosed` as a `Settled` event would.

        The connections are left unchanged, provided that the iterator is run to its end.
        """
        for connection in self.connections.values():
            certain = connection.certain
            connection.absorb()
            for arrival in connection.live:
                yield seen.Closed(self.context, arrival.number, connection, arrival)
            yield seen.Quiet(self.context, None, connection)
            connection.certain = certain
        yield from self._exchanges.open()

    def _on_settled(self) -> Iterator[Observation]:
        context = self.context
        for connection in self.connections.values():
            for fault in connection.waive_optional_faults():
                yield seen.FaultWaived(context, fault.arrival.number, connection, fault)
            connection.absorb()
            for arrival in connection.live:
                yield seen.Closed(context, arrival.number, connection, arrival)
            yield seen.Quiet(context, None, connection)
            if ignored := _wholly_ignored(connection):
                yield from replies.reject(connection, ignored, "got no answer, nor did a probe after it")
            connection.next_epoch()
        yield from self._exchanges.close()
        self._busy = False
        context.previous_udp_port = None

    def _on_completion(self, completion: Completion) -> Iterator[Observation]:
        connection = self.connections.get(completion.qpn)
        if (
            connection is None
            or completion.queue is not Queue.RECEIVE
            or completion.status is not Status.SUCCESS
        ):
            return
        pending = [arrival for _, arrival in sorted(connection.receive_queue.immediates.items())]
        carriers = (a for a in (*pending, *reversed(connection.history)) if a.immediate is not None)
        source = next((arrival for arrival in carriers if arrival.immediate == completion.immediate), None)
        due = pending[0] if pending else None
        about = source or due
        number = about.number if about else None
        yield seen.CompletionSeen(
            self.context, number, connection, completion, due, source, source in pending
        )
        queue = connection.receive_queue
        if queue.wr_ids:
            used = completion.wr_id if completion.wr_id in queue.wr_ids else queue.wr_ids[0]
            queue.wr_ids.remove(used)
        if about in pending and about:
            del queue.immediates[about.index]
            queue.completed_through = max(queue.completed_through, about.index)

    def _on_state(self, connection: Connection, state: QpState) -> Iterator[Observation]:
        yield seen.StateSeen(self.context, None, connection, state)
        if state is QpState.ERROR and connection.healthy and (culprit := replies.likely_culprit(connection)):
            yield from replies.reject(connection, culprit, "left the QP in ERROR")


def _wholly_ignored(connection: Connection) -> Arrival | None:
    """Returns an ack request that drew no reply, on a connection that did not answer a probe either.

    No SACK will ever show that such a packet was dropped.
    """
    if not connection.healthy or not any(
        arrival.disposition is Disposition.PROBE for arrival in connection.live
    ):
        return None
    for index, arrival in connection.unconfirmed.items():
        if (
            arrival.packet.bth.a
            and index <= connection.certain.psns.cack
            and arrival.number > connection.replies.last_reply
        ):
            return arrival
    return None
