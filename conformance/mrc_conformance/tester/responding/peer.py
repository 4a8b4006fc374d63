"""The tester as a responder: the vocabulary that requestor cases are written in."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from typing import Any, NoReturn

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.device.protocol import messages
from mrc_conformance.judge import trace
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_conformance.tester.case import RETRIES_ARE_FIXED, NotExercised, RetryableNotExercised, Setup
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.requests import Reply
from mrc_conformance.tester.responding.controller import ControllerDriver, Evs
from mrc_conformance.tester.responding.group import ConnectionGroup
from mrc_conformance.tester.responding.impairments import Impairments
from mrc_conformance.tester.responding.inbox import Inbox
from mrc_conformance.tester.responding.responder import TesterResponder
from mrc_conformance.tester.responding.send_log import SendLog
from mrc_conformance.tester.session import Session
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.constants import ENDLESS_RETRIES, RCVD_BYTES_UNIT, NackReason
from mrc_spec.device import Capability, CcProfile, Hook, Part, WriteRequest
from mrc_spec.evs import Ev, EvFormat

_TIMEOUTS_TO_WAIT = 4
_MOST_QUIESCE_ROUNDS = 24


class ResponderPeer:
    """One connection from the device. It connects at first use, unless `connect` was called before.

    The device's packets are held until the case delivers, refuses or serves them. A `Copy` is one
    transmission of a packet. Times are in nanoseconds. Nothing here passes or fails a device.
    """

    def __init__(self, session: Session, setup: Setup, group: ConnectionGroup) -> None:
        self.session = session
        self.wire = session.wire
        self.setup = setup
        self.pmtu = setup.pmtu
        self.random = session.random
        self.profile = session.bench.profile
        self.declared = session.bench.declared
        self.pace = session.pace
        self.real_time = session.bench.attachment.real_time
        self.controller = ControllerDriver(session, setup)
        self.source = group.source
        self.sets_round_trips = False  # on other QPs than its own
        self._group = group
        self._responder: TesterResponder | None = None
        self._has_a_short_timer = False
        self._ids = count(1)
        self._undo = ExitStack()

    # What the device offers

    def cannot(self, reason: str) -> NoReturn:
        """Ends the case as not exercised.

        On real interfaces, a case that sets NSCC's round trips may have been upset by latency, so the runner
        tries it again.
        """
        if self.real_time and self.sets_round_trips:
            reason += "; on real interfaces, a busy tester can cause that"
        shaping = self._responder and self.scoreboard.rounds and self.scoreboard.timestamps.latest
        raise (
            RetryableNotExercised if self.real_time and (shaping or self.sets_round_trips) else NotExercised
        )(reason)

    def has(self, capability: Capability) -> bool:
        """Returns whether the device declares this capability."""
        return capability in self.declared.capabilities

    @property
    def queues_writes(self) -> bool:
        """Whether the device may leave a posted write until earlier ones are acknowledged."""
        return self.session.bench.history.queues_writes

    def needs_hook(self, hook: Hook) -> None:
        """Ends the case as not exercised unless the agent has this hook."""
        if hook not in self.declared.hooks:
            self.cannot(f"the agent has no {hook} hook")

    def needs_immediates(self) -> None:
        """Ends the case as not exercised unless the device supports WriteIMM."""
        if not self.declared.max_wimm:
            self.cannot("it needs a WriteIMM, and the device's max_wimm is 0")

    def needs_planes(self, planes: int) -> None:
        """Ends the case as not exercised unless the device has at least this many cabled planes."""
        if len(self.declared.planes) < planes:
            self.cannot(self.declared.confined or f"it takes multi_plane and {planes} cabled ports")

    def judged(self, *requirements: str) -> bool:
        """Returns whether each requirement has been exercised, or does not apply to this device."""
        judge = self.session.wire.judge
        return all(name in judge.exercised or not judge.applies(name) for name in requirements)

    def until_judged(self, *requirements: str, rounds: int, otherwise: str) -> Iterator[int]:
        """Yields round numbers until the requirements are judged, for a case that repeats its stimulus.

        If `rounds` are not enough, it ends the case as not exercised, with `otherwise` as the reason.
        """
        for number in range(rounds):
            if self.judged(*requirements):
                return
            yield number
        self.insist(*requirements, otherwise=otherwise)

    def insist(self, *requirements: str, otherwise: str) -> None:
        """Ends the case as not exercised, for the reason `otherwise`, unless the requirements are judged.

        Use it where a conforming device can keep a rule from meeting its precondition.
        """
        if not self.judged(*requirements):
            self.cannot(otherwise)

    # The connection

    def connect(
        self,
        *,
        evs: Evs | None = None,
        cc: CcProfile | None = None,
        peer_mpr: int = 1,
        home: int | None = None,
        **attributes: Any,
    ) -> None:
        """Creates a QP on the device, and connects it to the tester.

        By default the ACK timer is too long to run out, retries are endless and congestion control is off.
        `attributes` override fields of `QpAttributes`. `home` is one of `Session.other_homes`: the port whose
        addresses the QP gets.
        """
        session, bench = self.session, self.session.bench
        if self.setup.envelope.is_srv6 and self.profile.routed:
            self.cannot("a router would change the device's SRv6 headers on the way; cable it directly")
        if evs is None and self.setup.envelope.is_srv6:
            evs = self.controller.spraying(2 * len(self.declared.planes))
        try:
            cc_id = self.controller.cc_profile(cc) if cc else self.controller.without_congestion_control()
        except DeviceRefused as error:
            self.cannot(str(error))
        if unset := sorted(self.declared.cannot_set & attributes.keys()):
            self.cannot(RETRIES_ARE_FIXED if "retries" in unset[0] else f"the agent cannot set {unset[0]}")
        session.await_settings()
        send_psn = self.setup.first_psn(self.random)
        taken = {qpn for route in session.routes for qpn in (route.qpn, route.own_qpn)}
        route = bench.new_route(
            self.setup.envelope, self.random.randrange(1 << 16, 0xFE0000), self.random, taken, home
        )
        self._undo.callback(bench.retire, route)
        session.on_exit(self._undo.close)
        wanted: dict[str, Any] = {
            "send_psn": send_psn,
            "peer_mpr": self.declared.nearest_mpr(peer_mpr),
            "timeout": self.pace.long_timeout,
            "exponential_retries": ENDLESS_RETRIES,
            "cc_profile_id": cc_id,
        } | ({"ev_profile_id": evs.id} if evs else {})
        connected = replace(bench.attributes(route, self.pmtu, self.pace), **wanted | attributes)
        self._has_a_short_timer = "timeout" in attributes
        structured = evs and evs.profile.format is EvFormat.STRUCTURED
        # A device may have structured EVs over IPv6 alone, and not have said so.
        is_owed = structured and (
            self.setup.envelope is not Encapsulation.IPV4 or self.declared.declares_structured_ev_ip_versions
        )
        try:
            with self.controller.trying(Capability.STRUCTURED_EV if is_owed else None):
                session.control.connect_qp(route.qpn, connected)
        except DeviceRefused as error:
            if structured:
                self.cannot(f"{error}; if structured EVs need IPv6, declare limits.structured_ev_ip_versions")
            raise
        session.routes.append(route)
        srv6 = self.setup.envelope.is_srv6
        event = trace.Connected(route.qpn, connected, srv6, evs and evs.profile, cc)
        session.wire.record(event)
        sent = SendLog(event, queues_writes=self.queues_writes)
        self._responder = TesterResponder(
            session, self._group.watch, route, sent, Inbox(route.qpn, connected, self._group.dialect)
        )
        self._group.add(self._responder)

    @property
    def responder(self) -> TesterResponder:
        """The tester's end of this connection, which holds and answers the device's packets."""
        if self._responder is None:
            self.connect()
        assert self._responder
        return self._responder

    @property
    def sent(self) -> SendLog:
        """What was posted on the device's QP, and what the device has sent of it."""
        return self.responder.sent

    @property
    def scoreboard(self) -> Sender:
        """The judge's estimates for the device's QP, for a case that must go on until one has settled."""
        return self.responder.scoreboard

    @property
    def inbox(self) -> Inbox:
        """The record of what has been delivered, which also builds SACKs, NACKs and ACKs."""
        return self.responder.inbox

    @property
    def network(self) -> Impairments:
        """The impairments that `serve` applies. A case may change them at any time."""
        return self.responder.network

    def another(self) -> "ResponderPeer":
        """Returns a peer for another connection from the same device. The two are served together."""
        return ResponderPeer(self.session, self.setup, self._group)

    def close(self) -> None:
        """Calls `finish` and destroys the QP, so that the next QP cannot share its congestion state."""
        self.finish()
        self._group.responders.remove(self.responder)
        self._undo.close()

    def as_requestor(self) -> RequestorPeer:
        """Returns a peer that sends requests to the device on this same connection."""
        self.session.needs(Part.RESPONDER)
        peer = RequestorPeer(self.session, self.setup)
        peer.adopt(self.responder.route, self.sent.attributes)
        self._group.requestors.append(peer)
        return peer

    def call(self, op: str, **arguments: object) -> dict[str, Any]:
        """Makes a control call on this connection's QP, and returns its result."""
        return self.session.control.call(op, qpn=self.sent.qpn, **arguments)

    def preset_counters(self, *, msn: int = 1, rqmsn: int = 1, rcvd_bytes: int = 0) -> None:
        """Sets the QP's next MSN and RQMSN, and both ends' count of bytes, before its first write."""
        self.needs_hook(Hook.PRESET_COUNTERS)
        self.call("preset_counters", msn=msn, rqmsn=rqmsn, rcvd_bytes=rcvd_bytes)
        self.session.wire.record(trace.CountersPreset(self.sent.qpn, rcvd_bytes))
        self.inbox.bytes = rcvd_bytes * RCVD_BYTES_UNIT

    # Work

    def post(
        self,
        packets: int = 1,
        *,
        length: int | None = None,
        immediate: bool = False,
        readable: bool = True,
        **fields: int,
    ) -> None:
        """Posts a write of random data on the device, without waiting for its packets.

        `length` is in bytes, and overrides `packets`. If `readable` is false, the source buffer runs past the
        end of its region. `fields` override those of `WriteRequest`.
        """
        if self._responder is None:
            self.connect()
        if length is None:
            length = (packets - 1) * self.pmtu + self.random.randint(1, self.pmtu)
        local_key, local_address, data = self.source.buffer(length, readable=readable)
        remote_address = self.random.randrange(1 << 20, 1 << 47)
        value = self.random.getrandbits(32) if immediate else None
        request = WriteRequest(
            next(self._ids),
            local_key,
            local_address,
            length,
            self.random.getrandbits(32),
            remote_address,
            value,
        )
        self.post_request(replace(request, **fields), data)

    def post_request(self, request: WriteRequest, data: bytes | None) -> None:
        """Posts exactly this work request. `data` is its source bytes, or None if they are unreadable."""
        sent = self.sent
        self.session.await_control()
        time = self.now()
        self.call("post_write", **messages.without_nulls(request))
        self.session.wire.record(trace.WritePosted(sent.qpn, request, data, time))
        sent.note_post(request.packets(self.pmtu), time)
        self.session.wire.allow(2 * request.packets(self.pmtu))

    # Packets, one by one

    def now(self) -> int:
        """Returns the time on the trace's clock."""
        return self._group.watch.now()

    @property
    def patience(self) -> int:
        """How long to wait for a packet that the device owes. With a short timer, it allows for timeouts."""
        by_timer = _TIMEOUTS_TO_WAIT * self.profile.timing.timer_lateness * self.sent.attributes.wait_ns()
        return self._group.patience() + (round(by_timer) if self._has_a_short_timer else 0)

    def wait(self, duration: int) -> None:
        """Lets time pass. Packets that arrive are recorded, and none is answered."""
        self.session.wire.wait(max(duration, 0))

    def wait_for(self, packets: int = 1, within: int | None = None) -> list[Copy]:
        """Waits for this many new data packets, and returns all the new ones in PSN order, unanswered.

        It returns fewer if `within`, by default `patience`, runs out first.
        """
        responder = self.responder
        self.session.wire.wait(
            self.patience if within is None else within, lambda: len(responder.fresh) >= packets
        )
        return responder.take_fresh()

    def collect(self) -> list[Copy]:
        """Waits for the device to send all that is posted, and returns the new first transmissions.

        None of them is answered. A device that queues its writes may send only the first write. If the device
        holds packets back for another reason, or sends none, the case ends as not exercised.
        """
        sent = self.sent
        self.session.wire.wait(self.patience, lambda: sent.is_caught_up)
        copies = [copy for copy in self.responder.take_fresh() if sent.first[copy.index] is copy]
        if not (sent.is_caught_up and copies):
            self.settle()  # so that a PSN that was skipped shows, before SACKs have it sent
            if sent.backlog and not sent.has_data_ready:
                self.cannot(
                    "it takes several writes in flight, and the device waits for the earlier ones' ACKs"
                )
            self.cannot("the device holds back part of a short burst; switch its congestion control off")
        return copies

    def request(self, packets: int = 1, **how: Any) -> list[Copy]:
        """Posts a write and returns its packets, unanswered: `post`, then `collect`."""
        self.post(packets, **how)
        return self.collect()

    def send(self, *replies: Reply) -> None:
        """Sends replies that `inbox` has built."""
        self.responder.send(*replies)

    def deliver(self, *copies: Copy, ack: bool = True) -> None:
        """Receives the packets in this order and SACKs each. A transport ACK follows if `ack` is set.

        The ACK is left out if it would acknowledge nothing new.
        """
        for copy in copies:
            self.responder.receive(copy)
            self.send(self.inbox.sack(copy))
        if ack:
            self.responder.acknowledge()

    def refuse(self, copy: Copy, reason: NackReason) -> Copy | None:
        """Sends a NACK, and returns the retransmission if one comes."""
        self.send(self.inbox.nack(copy, reason))
        responder = self.responder
        self.session.wire.wait(
            self.patience, lambda: any(each.index == copy.index for each in responder.fresh)
        )
        return next((each for each in responder.take_fresh() if each.index == copy.index), None)

    # Packets, as they come

    def serve(self, until: Callable[[], object], within: int | None = None, *, ack: bool = True) -> bool:
        """Answers on every connection until the condition holds, and returns whether it did.

        It gives up once the device has made no progress for `within`, by default `patience`. If `ack` is
        false, it sends no transport ACKs.
        """
        return self._group.serve(until, lambda: self.patience if within is None else within, ack=ack)

    def all_acknowledged(self) -> bool:
        """Returns whether the tester's transport ACKs cover every packet that was posted."""
        return self.responder.all_acknowledged

    def transfer(self, packets: int = 1, **how: Any) -> None:
        """Posts one write, and serves it until it completes."""
        self.post(packets, **how)
        self.complete()

    def complete(self) -> None:
        """Serves until every posted write completes. If one does not, the case ends as not exercised."""
        responder = self.responder
        self.session.wire.wait(self.profile.timing.settle_ns, lambda: responder.sent.is_caught_up)
        if self.serve(self.all_acknowledged):
            self.session.poll_until(lambda: not responder.incomplete)
        if responder.incomplete or not self.scoreboard.sound:
            self.audit(patiently=True)
            self.cannot("a transfer did not finish")

    def idle(self, duration: int) -> None:
        """Lets time pass, while answering probes and any data that arrives."""
        end = self.now() + duration
        self.serve(lambda: self.now() >= end, duration)

    def trouble(self, paths: Iterable[Ev], trouble: Trouble | None) -> None:
        """Puts these paths in trouble and mends all others, and tells the rules. None mends them all."""
        network = self.network
        network.affected_evs, network.trouble = frozenset(paths), trouble
        self.session.wire.record(trace.PathsChanged(self.sent.qpn, network.affected_evs, trouble, self.now()))

    # Quiescing and audits

    def settle(self) -> None:
        """Waits until the device has acted on all feedback, and has sent what it is going to."""
        self._group.watch.quiesce()

    def serve_until_silent(self) -> None:
        """Answers and settles in turn, for a limited number of rounds, until no more data comes."""
        for _ in range(_MOST_QUIESCE_ROUNDS):
            self.serve(lambda: True)
            self.settle()
            if not self.responder.fresh:
                return

    def audit(self, *, patiently: bool = False, last: bool = False) -> None:
        """Records the completions and each QP's state for the rules to check.

        `patiently` first waits out the time that the device has for what it owes. The runner ends every case
        with `last` set, which serves the remaining work first.
        """
        if not last:
            self._group.audit(patiently=patiently)
            return
        self.finish()
        for requestor in self._group.requestors:
            requestor.audit(last=True)

    def finish(self) -> None:
        """Mends the network, serves the remaining work and audits, for a case that goes on afterwards."""
        self._group.finish()
