"""The tester as a requestor: the vocabulary that responder cases are written in."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NoReturn

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge import trace
from mrc_conformance.judge.assumptions import UNACCOUNTED
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.trackers.arrivals import Disposition
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import service_time_is_measurable
from mrc_conformance.tester.case import NothingMoreToLearn, Setup
from mrc_conformance.tester.composer import Composer
from mrc_conformance.tester.hooks import Hooks
from mrc_conformance.tester.requests import Request, RequestPath, WritePacket
from mrc_conformance.tester.session import Session
from mrc_conformance.tester.variation import EDGES, Variation
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec import psn
from mrc_spec.constants import RESOURCE_REASONS
from mrc_spec.device import Capability, QpAttributes, Refusal, Region
from mrc_spec.packets import Ack, EndpointResponse, Nack, Packet, Sack

_TIMED_TURNS = 24


class RequestorPeer(Composer):
    """One connection to the device. It connects at first use, unless `connect` was called before.

    A case builds packets with the methods of `Composer`, and passes them to `send`. Nothing here passes or
    fails a device: the `wait_for_...` methods only keep a case in step with it. Those that wait for a reply
    count every reply since the last `send`, and return whether the wanted one came.
    """

    def __init__(self, session: Session, setup: Setup) -> None:
        super().__init__(session, setup.pmtu)
        self.setup = setup
        self.hooks = Hooks(self, session)
        self._siblings = [self]
        self._connection: tuple[RequestPath, QpAttributes] | None = None
        self._sent: dict[int, WritePacket] = {}
        self._replies: list[Packet] = []  # since the last send
        self.advertised_mpr = 0  # by the device's latest SACK
        self.mpr_has_shrunk = False

    # What the device offers

    def has(self, capability: Capability) -> bool:
        """Returns whether the device declares this capability."""
        return capability in self.declared.capabilities

    def judged(self, requirement: str) -> bool:
        """Returns whether the trace so far has exercised this requirement."""
        return requirement in self._session.wire.judge.exercised

    def took(self, reading: str, option: str) -> bool:
        """Returns whether the device has been seen to follow this option of a reading."""
        return option in self._session.wire.judge.context.readings.taken.get(reading, ())

    def start_timing(self) -> None:
        """Has requests stamped as they leave. If the interfaces cannot do so, the case is not exercised."""
        if self._session.bench.attachment.clock is Clock.PROCESS:
            self.cannot(
                "it is a matter of microseconds, and the tester's interface does not stamp what it sends"
            )
        self._session.wire.stamps = True

    def too_coarse(self, what: str) -> NoReturn:
        """Ends the case as not exercised, because the stamps of real interfaces did not show `what`."""
        facts = self._session.bench.facts
        reason = f"the {facts.clock} clock showed neither that {what} nor the opposite"
        if not facts.clock.is_at_the_wire:
            reason += "; its stamps include the tester's own delay"
        elif facts.path_ns is None:
            reason += "; the profile has no timing.path_ns"
        self.cannot(reason)

    # The connection

    def connect(
        self,
        *,
        first_psn: int | None = None,
        mpr: int = 1,
        own_address: bytes | None = None,
        home: int | None = None,
        **attributes: Any,
    ) -> None:
        """Creates a QP on the device, and connects it to the tester.

        `mpr` becomes the nearest value that the device supports. `attributes` override fields of
        `QpAttributes`. With `own_address`, the tester plays another host than the profile's. `home` is one of
        `Session.other_homes`: the port whose addresses the QP gets.
        """
        self._connect(first_psn, {"mpr": self.declared.nearest_mpr(mpr), **attributes}, own_address, home)

    def connect_if_able(self, *, mpr: int, max_wimm: int) -> bool:
        """Tries to connect with exactly these limits, and returns whether it did. A refusal is recorded."""
        declared, wanted = self.declared, {"mpr": mpr, "max_wimm": max_wimm}
        try:
            if mpr != declared.nearest_mpr(mpr) or max_wimm > declared.max_wimm:
                raise DeviceRefused(
                    f"the device declares MPRs up to {declared.max_mpr} in steps of "
                    f"{declared.mpr_resolution}, "
                    f"and max_wimm {declared.max_wimm}"
                )
            self._connect(None, wanted)
        except DeviceRefused as error:
            self._session.wire.record(
                trace.ConnectRefused(QpAttributes(b"", b"", 0, mpr=mpr, max_wimm=max_wimm), str(error))
            )
            return False
        return True

    def _connect(
        self,
        first_psn: int | None,
        wanted: dict[str, Any],
        own_address: bytes | None = None,
        home: int | None = None,
    ) -> None:
        session, bench = self._session, self._session.bench
        session.await_settings()
        if first_psn is None:
            first_psn = self.setup.first_psn(self.random)
        taken = {qpn for route in session.routes for qpn in (route.qpn, route.own_qpn)}
        route = bench.new_route(self.setup.envelope, first_psn, self.random, taken, home)
        route = replace(route, own_address=own_address)
        session.on_exit(lambda: bench.retire(route))
        attributes = replace(bench.attributes(route, self.pmtu, self.pace), **wanted)
        session.control.connect_qp(route.qpn, attributes)
        session.routes.append(route)
        session.wire.record(trace.Connected(route.qpn, attributes, srv6=self.setup.envelope.is_srv6))
        self.adopt(route, attributes)

    def adopt(self, route: RequestPath, attributes: QpAttributes) -> None:
        """Makes this peer use a QP that is already connected."""
        self._session.wire.listeners.append(self._hear)
        self._connection = route, attributes

    def _connected(self) -> tuple[RequestPath, QpAttributes]:
        if self._connection is None:
            self.connect()
        assert self._connection
        return self._connection

    @property
    def route(self) -> RequestPath:
        """The QPNs, first PSN and envelope of this connection."""
        return self._connected()[0]

    @property
    def attributes(self) -> QpAttributes:
        """The attributes that the device's QP was connected with."""
        return self._connected()[1]

    @property
    def window(self) -> int:
        """The size of the responder's PSN window in packets, as it was connected."""
        return self.attributes.mpr * psn.MPR_UNIT

    def another(self) -> "RequestorPeer":
        """Returns a peer for another connection to the same device. The two are audited together."""
        peer = RequestorPeer(self._session, self.setup)
        peer._siblings = self._siblings
        self._siblings.append(peer)
        return peer

    def unready_qpn(self, *, destroyed: bool) -> int:
        """Returns the QPN of a QP that was never connected, or was connected like this one and destroyed."""
        session, bench, own = self._session, self._session.bench, self.route
        route = bench.new_route(own.envelope, own.first_psn, self.random, {own.qpn, own.own_qpn})
        with ExitStack() as undo:
            undo.callback(bench.retire, route)
            if destroyed:
                session.control.connect_qp(route.qpn, replace(self.attributes, peer_qpn=route.own_qpn))
            else:
                session.on_exit(undo.pop_all().close)
        session.wire.record(trace.QpUnready(route.qpn, destroyed))
        return route.qpn

    def vary_in_turn(self) -> Iterator[Variation]:
        """Gives each free field each of its edge values in turn, and stops at one that seems to fail."""
        wire = self._session.wire
        for variation in EDGES:
            self.vary(variation)
            yield variation
            if any(each.level is Verdict.FAIL for each in wire.judge.findings):
                return

    def vary(self, variation: Variation) -> None:
        """Replaces the values that were drawn, unless this attempt is to find out which of them matters."""
        if not self._session.wire.variation.pinned:
            self._session.wire.variation = variation

    # Sending and waiting

    def send(self, *requests: Request) -> None:
        """Sends the requests in order, and forgets earlier replies.

        A write that the device NACKs for lack of resources is sent again automatically.
        """
        self._replies = []
        for request in requests:
            if isinstance(request, WritePacket) and not request.trim:
                self._sent[psn.add(self.route.first_psn, request.index)] = request
            self._session.send(self.route, request)

    def _hear(self, reply: Packet) -> None:
        if (
            not isinstance(reply, EndpointResponse)
            and reply.bth.dqp != self.route.own_qpn
            and len(self._siblings) > 1
        ):
            return
        self._replies.append(reply)
        if isinstance(reply, Sack):
            self.mpr_has_shrunk |= reply.seth.mpr < self.advertised_mpr
            self.advertised_mpr = reply.seth.mpr
        if isinstance(reply, Nack) and reply.neth.nack_reason in RESOURCE_REASONS:
            self._send_again(reply.neth.nack_psn)

    def _send_again(self, refused_psn: int) -> None:
        """Retries a packet that was NACKed for lack of resources, which any valid packet may be.

        The first retry is immediate. Later ones wait for the settle time.
        """
        copies = self._observed.by_index.get(self._observed.index_of(refused_psn), [])
        refused = [copy for copy in copies if copy.nack_reason]
        request = self._sent.get(refused_psn)
        if (
            request
            and refused
            and refused[-1].disposition in (Disposition.NEW, Disposition.DUPLICATE, Disposition.INVALID)
        ):
            send = self._session.send if len(refused) == 1 else self._session.defer
            send(self.route, request.but(rtx=True))

    @property
    def replies(self) -> list[Packet]:
        """The device's packets for this connection since the last `send`."""
        return list(self._replies)

    def _wait_for(self, wanted: Callable[[Packet], object]) -> bool:
        return self._session.wait_for(lambda: any(map(wanted, self._replies)))

    def _reaches(self, reply_psn: int, packet: WritePacket | None) -> bool:
        return packet is None or psn.diff(reply_psn, self.route.first_psn + packet.index) >= 0

    def wait_for_sack(self, cack: WritePacket | None = None) -> bool:
        """Waits for a SACK. If `cack` is given, the SACK's cack_psn must have reached that packet."""
        return self._wait_for(
            lambda reply: isinstance(reply, Sack) and self._reaches(reply.seth.cack_psn, cack)
        )

    def wait_for_ack(self, covering: WritePacket | None = None) -> bool:
        """Waits for a transport ACK or NAK. If `covering` is given, its PSN must have reached that packet."""
        return self._wait_for(lambda reply: isinstance(reply, Ack) and self._reaches(reply.bth.psn, covering))

    def wait_in_silence(self) -> None:
        """Sends nothing, not even a ping, until both a SACK and a transport ACK have come, or a NACK."""

        def answered() -> bool:
            kinds = set(map(type, self._replies))
            return Nack in kinds or kinds >= {Sack, Ack}

        self._session.wait_in_silence(answered)

    def wait_for_nack(self) -> bool:
        """Waits for a NACK, whatever its reason."""
        return self._wait_for(lambda reply: isinstance(reply, Nack))

    def wait_for_endpoint_responses(self, count: int = 1) -> bool:
        """Waits for `count` endpoint responses. It allows extra time, since firmware may send them."""

        def enough() -> bool:
            return sum(isinstance(reply, EndpointResponse) for reply in self._replies) >= count

        return self._session.wait_for(enough, patiently=True)

    def poll(self) -> None:
        """Polls the device once, and records its completions and events in the trace."""
        self._session.poll_until(lambda: True)

    def wait_for_completion(self) -> None:
        """Polls for a new completion, then reads memory at once, as an application would."""
        before = self._session.completions
        self._session.poll_until(lambda: self._session.completions > before)
        self._session.read_memory()

    @property
    def _observed(self) -> Connection:
        return self._session.wire.judge.observer.connections[self.route.qpn]

    @property
    def ended(self) -> bool:
        """Whether a NAK or a fatal NACK has ended the connection."""
        return self._observed.ended

    def settle(self) -> None:
        """Waits until every reply that is going to come has come."""
        self._session.settle()

    def provoke_nack(self, packet: WritePacket) -> None:
        """Makes the device NACK this packet: by trimming it if the device NACKs trims, or else by a hook."""
        if not self.has(Capability.TRIM_NACK):
            self.hooks.have_refused(packet, Refusal.NO_RESOURCE)
            return
        self.send(self.trimmed(packet))
        self.wait_for_nack()
        self.settle()

    def timing_service(self, requirement: str) -> Iterator[None]:
        """Yields for each turn of exchanges that are to show whether the device reports its service time.

        Virtual time needs one turn. It ends the case as not exercised if they cannot show that.
        """
        self.start_timing()
        if self._session.bench.attachment.real_time:
            for _ in range(_TIMED_TURNS):
                yield
                self.settle()
                if self.judged(requirement):
                    return
            self.too_coarse("the service time is reported to within timing.unaccounted_ns")
        wire, start = self._session.wire, len(self._session.wire.events)
        yield
        frames = [
            event for event in wire.events[start:] if isinstance(event, trace.Frame) and not event.sentinel
        ]
        replies = [frame for frame in frames if frame.from_device and not isinstance(frame.content, Ack)]
        if replies and not service_time_is_measurable(wire.settings, replies[0].time - frames[0].time):
            self.cannot(
                "the device answers too fast or too slowly for its service time to show; see unaccounted_ns"
            )
        if replies and UNACCOUNTED in self.pace.ours and not self.judged(requirement):
            self.cannot(
                "the device reports a service time, and how much is due depends on timing.unaccounted_ns"
            )

    def warm_up(self) -> None:
        """Sends one write and settles, since a device may refuse the first packet on a cold QP."""
        self.send(*self.singles(1, ack_request=True))
        self.settle()

    def leave_out_of_audit(self) -> None:
        """Keeps audits from probing or querying this QP, as when it was connected under another setting."""
        self._siblings.remove(self)

    def ask_state(self, **changes: Any) -> bool:
        """Sends a reliability probe, and returns whether a SACK answered it."""
        self.send(self.probe(**changes))
        return self._wait_for(lambda reply: isinstance(reply, Sack) and reply.seth.pr)

    def audit(self, *, last: bool = False) -> None:
        """Probes each QP, then records its state, the completions and memory for the rules to check.

        The runner ends every case with an audit, for which it sets `last`.
        """
        session = self._session
        peers = [peer for peer in self._siblings if peer._connection]
        self.settle()
        answered = [peer.ask_state() for peer in peers if not peer.ended]
        if not (last and all(answered)):
            self.settle()
        session.await_completions()
        session.drain_completions()
        session.read_memory()
        for peer in peers:
            session.wire.record(trace.StateRead(peer.route.qpn, session.control.query_qp(peer.route.qpn)))

    def deregister(self, region: Region) -> None:
        """Audits while the region can still be read, then deregisters it."""
        self.audit()
        self._session.deregister(region)

    def forget_traffic(self) -> None:
        """Settles, and frees what is kept of the traffic so far, unchecked. A finding ends the case."""
        self.settle()
        if self._session.wire.judge.count:
            raise NothingMoreToLearn
        self._sent.clear()
        self._session.wire.forget_frames()
        for region in self._session.regions:
            self._session.fill(region)

    def reuse_memory(self) -> None:
        """Audits, then refills every region, as an application reuses its memory once a transfer is done."""
        self.audit()
        for region in self._session.regions:
            self._session.fill(region)
