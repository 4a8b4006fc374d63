"""Turns the events of an endpoint's trace into observations.

`Observer` keeps a `Connection` for each QP as a responder. It passes requests to `requests`, the device's
replies to `replies`, endpoint operations to `exchanges`, and memory reads to `memory`. Every event also goes
to `requestor.senders`, which tracks the same QPs as requestors.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers import gaps, replies
from mrc_conformance.judge.trackers import observations as seen
from mrc_conformance.judge.trackers.arrivals import NEW, Arrival, Disposition, Known
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.exchanges import Exchanges
from mrc_conformance.judge.trackers.memory import RegionView
from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.requestor.senders import Senders
from mrc_conformance.judge.trackers.requests import note_request
from mrc_spec.constants import RCVD_BYTES_UNIT
from mrc_spec.decode import FrameError
from mrc_spec.device import AsyncEvent, Completion, QpState, Queue, Region, Setting, Status
from mrc_spec.evs import EvState
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Nack, Packet, Sack, Trimmed, Write

_REPLIES = (Sack, Ack, Nack)


class Observer:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._check = context.rules.check
        self.connections: dict[int, Connection] = {}  # by the device's QPN
        self.senders = Senders(context)
        self._by_peer_qpn: dict[int, Connection] = {}
        self._regions: dict[int, Region] = {}
        self._memory: dict[int, RegionView] = {}
        self._exchanges = Exchanges(context)
        self._busy = False  # a request was sent since the trace last settled
        self._last_frame = 0

    def note_frame(self, frame: trace.Frame) -> None:
        self._last_frame, packet = frame.number, frame.content
        if isinstance(packet, FrameError):
            if frame.from_device and not frame.sentinel:
                self._check(seen.Malformed(self.context, frame.number, packet))
            return
        if frame.sentinel:
            pass
        elif frame.from_device:
            self._check(seen.sent(self.context, frame, packet))
            self.note_reply(frame, packet)
        elif type(packet) not in _REPLIES:
            self.note_request(frame, packet)
        self.senders.note_frame(frame, packet)

    def note_event(self, event: trace.Event) -> None:
        """Takes any event but a frame."""
        context, check = self.context, self._check
        match event:
            case trace.Settled():
                self._on_settled()
            case trace.Overdue(through):
                self._on_overdue(through)
            case trace.Connected(qpn, attributes, srv6):
                connection = Connection(context, qpn, attributes, srv6=srv6)
                if attributes.ev_profile_id in (denied := self.senders.shared.denied):
                    connection.denied_evs = set(denied[attributes.ev_profile_id])
                self.connections[qpn] = self._by_peer_qpn[attributes.peer_qpn] = connection
                if not context.is_a_run:
                    gaps.begin(connection)
                check(seen.SetUp(context, None, [each.attributes for each in self.connections.values()]))
            case trace.ConnectRefused(attributes, message):
                check(seen.SetUp(context, None, [], attributes, message))
            case trace.MemoryFilled(region, byte):
                self._regions[region.r_key] = region
                self._memory[region.r_key] = RegionView(context, region, byte)
            case trace.MemoryFreed(region):
                # The agent may have refused to fill it.
                self._regions.pop(region.r_key, None)
                self._memory.pop(region.r_key, None)
            case trace.MemoryRead(region, data):
                for each in self._memory[region.r_key].audit(data):
                    check(each)
            case trace.ReceivePosted(qpn, wr_id):
                queue = self.connections[qpn].receive_queue
                queue.wr_ids.append(wr_id)
                queue.posted += 1
                if self.connections[qpn].dead:
                    queue.posted_in_error.add(wr_id)
            case trace.Notified(AsyncEvent(qpn)) if qpn in self.connections:
                self.connections[qpn].receive_queue.events += 1
            case trace.ReceivedBytesPreset(qpn, rcvd_bytes):
                connection = self.connections[qpn]
                connection.write_bytes = rcvd_bytes * RCVD_BYTES_UNIT
                connection.certain = connection.settled = Known(write_bytes=connection.write_bytes)
            case trace.Completed(completion):
                self._on_completion(completion)
            case trace.CompletionsDrained():
                for connection, arrival in self.completions_owed():
                    check(seen.CompletionMissing(context, arrival.number, connection, arrival))
            case trace.StateRead(qpn, state):
                self._on_state(self.connections[qpn], state)
            case trace.RefusalArmed(qpn, refusal):
                self.connections[qpn].hooks.refusal = refusal
            case trace.PenaltySet(qpn, penalty):
                self.connections[qpn].hooks.penalty = penalty
            case trace.Configured(Setting.FLOW_CONTROL, enabled, int(qpn)):
                self.connections[qpn].hooks.flow_control_off_since = None if enabled else self._last_frame
                context.flow_control_switched_off |= not enabled
            case trace.Configured():
                context.configure(event, replies_pending=self._busy)
            case trace.EvStateSet(_, ev, EvState.GOOD):
                for connection in self.connections.values():
                    connection.denied_evs.discard(ev)
            case trace.PortSet():
                context.set_port(event)
        for each in self.senders.feed(event):
            check(each)

    def completions_owed(self) -> list[tuple[Connection, Arrival]]:
        """Returns the WriteIMMs that have certainly arrived, with all before them, and not completed."""
        return [
            (connection, arrival)
            for connection in self.connections.values()
            if connection.healthy
            for index, arrival in sorted(connection.receive_queue.immediates.items())
            if index <= connection.certain.psns.cack
        ]

    def owes_a_notice(self) -> bool:
        """Returns whether a QP that has sent a NAK has yet to flush its receives, or to report the error."""
        return any(
            each.answered_faults and (each.receive_queue.wr_ids or each.owes_an_event)
            for each in self.connections.values()
        )

    def _is_for_another_host(self, packet: Packet) -> bool:
        own = {each.attributes.local_address for each in self.connections.values()}
        own |= {device for pairs in self.context.facts.port_addresses.values() for device, _ in pairs}
        return bool(own) and packet.envelope.ip.dst not in own

    def note_request(self, frame: trace.Frame, packet: Packet) -> Arrival | None:
        """Takes a request to the device. Returns its arrival, unless it is an endpoint packet."""
        busy, self._busy, self._last_frame = self._busy, True, frame.number
        if type(packet) is EndpointRequest:
            is_a_run = self.context.is_a_run
            misaddressed = is_a_run and self._is_for_another_host(packet)
            self._exchanges.note_request(
                frame, packet, alone=not (busy and is_a_run), misaddressed=misaddressed
            )
        elif type(packet) is EndpointResponse:
            self.context.endpoint_noise = True
        elif self.connections:
            # A packet for an unknown QPN is recorded on the newest QP, which is the one it could disturb.
            connection = self.connections.get(packet.bth.dqp) or next(reversed(self.connections.values()))
            arrival = note_request(
                connection, frame, packet, connection.index_of(packet.bth.psn), self._regions
            )
            if self._memory:
                # Regions may share addresses. A packet with no region's key could land in any of them.
                reth = packet.reth if isinstance(packet, (Write, Trimmed)) else None
                named = self._memory.get(reth.r_key) if reth else None
                for view in [named] if named else self._memory.values():
                    view.note(connection, arrival)
            return arrival
        return None

    def note_reply(self, frame: trace.Frame, packet: Packet) -> seen.FeedbackSeen | None:
        """Takes a packet from the device, if it is a reply. Returns what was made of a SACK or NACK."""
        if type(packet) is not Sack and type(packet) is not Ack and type(packet) is not Nack:
            if type(packet) is EndpointResponse:
                self._check(self._exchanges.note_response(frame, packet))
            return None
        connection = self._by_peer_qpn.get(packet.bth.dqp) or self._meant_for(packet)
        self._check(seen.Replied(self.context, frame.number, frame, packet, connection))
        if connection is None:
            return None
        feedback: seen.FeedbackSeen | None = None
        if type(packet) is Sack:
            feedback = replies.note_sack(connection, frame, packet)
        elif type(packet) is Ack:
            replies.note_ack(connection, frame, packet)
        elif type(packet) is Nack:
            feedback = replies.note_nack(connection, frame, packet)
        connection.replies.last_reply = frame.number
        return feedback

    def pair(self, connection: Connection, peer_qpn: int, p_key: int) -> None:
        """Records what a capture's replies have shown of a connection's other end."""
        connection.attributes = replace(connection.attributes, peer_qpn=peer_qpn, p_key=p_key)
        self._by_peer_qpn = {each.attributes.peer_qpn: each for each in self.connections.values()}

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
            yield from _closed(connection, connection.live)
            yield seen.Quiet(self.context, None, connection)
            connection.certain = certain
        yield from self._exchanges.open()

    def _on_settled(self) -> None:
        context = self.context
        for connection in self.connections.values():
            if connection.coverage:
                gaps.before_settling(connection, connection.coverage)
            for fault in connection.waive_optional_faults():
                self._check(seen.FaultWaived(context, fault.arrival.number, connection, fault))
            connection.absorb()
            for each in _closed(connection, connection.live):
                self._check(each)
            self._check(seen.Quiet(context, None, connection))
            if ignored := _wholly_ignored(connection):
                replies.reject(connection, ignored, "got no answer, nor did a probe after it")
            connection.next_epoch()
        self._exchanges.close(self._last_frame)
        self._busy = False
        context.previous_udp_port = None

    def _on_overdue(self, through: int) -> None:
        for connection in self.connections.values():
            awaiting = connection.coverage.awaiting if connection.coverage else deque()
            while awaiting and awaiting[0].number <= through:
                arrival = awaiting.popleft()
                for each in _closed(connection, [arrival]):
                    self._check(each)
                arrival.doubtful = True  # so that it is not closed again
        self._exchanges.close(through)

    def _on_completion(self, completion: Completion) -> None:
        connection = self.connections.get(completion.qpn)
        if connection is None or completion.queue is not Queue.RECEIVE:
            return
        queue = connection.receive_queue
        if completion.status is not Status.SUCCESS:
            queue.failures.append(completion.status)
            if completion.wr_id in queue.wr_ids:
                queue.wr_ids.remove(completion.wr_id)
            return
        pending = [arrival for _, arrival in sorted(connection.receive_queue.immediates.items())]
        carriers = (a for a in (*pending, *reversed(connection.history)) if a.immediate is not None)
        source = next((arrival for arrival in carriers if arrival.immediate == completion.immediate), None)
        due = pending[0] if pending else None
        about = source or due
        number = about.number if about else None
        self._check(
            seen.CompletionSeen(self.context, number, connection, completion, due, source, source in pending)
        )
        if queue.wr_ids:
            used = completion.wr_id if completion.wr_id in queue.wr_ids else queue.wr_ids[0]
            queue.wr_ids.remove(used)
        if about in pending and about:
            del queue.immediates[about.index]
            queue.completed_through = max(queue.completed_through, about.index)

    def _on_state(self, connection: Connection, state: QpState) -> None:
        self._check(seen.StateSeen(self.context, None, connection, state))
        if state is QpState.ERROR and connection.healthy and (culprit := replies.likely_culprit(connection)):
            replies.reject(connection, culprit, "left the QP in ERROR")


def _closed(connection: Connection, arrivals: Iterable[Arrival]) -> Iterator[seen.Closed]:
    for arrival in arrivals:
        bth = arrival.packet.bth
        if arrival.disposition is NEW and not (bth.a or bth.rtx or arrival.marked):
            continue
        if not connection.coverage or gaps.is_owed_a_reply(connection, arrival):
            yield seen.Closed(connection.context, arrival.number, connection, arrival)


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
