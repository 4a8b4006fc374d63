"""Runs a scenario: the flows, the network and the devices, all on one clock.

A frame that a `Nic` sends passes its endpoint's monitor, crosses the `Network`, and passes the monitor at the
far end before it is delivered. Completions are polled, and let each flow post more messages. When the flows
end or stall, the run waits for owed replies and completions, and reads back the memory.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import inf, isfinite
from random import Random

from mrc_conformance.device.profile.model import Timing
from mrc_conformance.judge import trace
from mrc_conformance.suite.changes import Change
from mrc_conformance.tools.fabric.connecting import connect, planes_of
from mrc_conformance.tools.fabric.event_queue import EventQueue
from mrc_conformance.tools.fabric.flows import SendBuffer, TrafficFlow
from mrc_conformance.tools.fabric.hosts import HostController
from mrc_conformance.tools.fabric.ideal import ideal_ns
from mrc_conformance.tools.fabric.members import FabricEndpoint
from mrc_conformance.tools.fabric.monitor import EndpointMonitor, QpEnd
from mrc_conformance.tools.fabric.network import Network
from mrc_conformance.tools.fabric.nics import BuiltInNic, Nic
from mrc_conformance.tools.fabric.routing import Routes
from mrc_conformance.tools.fabric.scenario import FaultKind, Scenario
from mrc_conformance.tools.fabric.traffic import Demand, demands
from mrc_conformance.util.errors import UsageError
from mrc_spec.constants import ECN_CONGESTED, TIMEOUT_UNIT_NS, EndpointOp
from mrc_spec.device import Capability, Completion, QpState, Queue
from mrc_spec.packets import EndpointRequest, EndpointResponse, Trimmed, Write

_INTERVALS_IN_THE_IDEAL = 40
_IDEALS_TO_WAIT = 10
_POLLS_IN_A_ROUND_TRIP = 4
_TIMER_SLACK = 4  # a lawful timer may take up to this many times its nominal value
_IDLE_S = 0.0002


def _possible(wanted: list[Demand], members: Sequence[FabricEndpoint]) -> list[Demand]:
    able = [each for each in wanted if Capability.REQUESTOR in members[each.source].declared.capabilities]
    if not able or (able[0].in_steps and able != wanted):
        mute = next(members[each.source] for each in wanted if each not in able)
        raise UsageError(f"{mute.name} does not declare requestor, and this traffic needs it to send")
    return able


class Experiment:
    def __init__(
        self,
        scenario: Scenario,
        members: Sequence[FabricEndpoint],
        seed: int,
        switch_changes: Sequence[Change],
        *,
        captures: bool,
    ) -> None:
        """Plans the run without touching any device. Raises UsageError."""
        self.scenario, self.members, self.event_queue = (
            scenario,
            members,
            EventQueue(scenario.topology.delay_ns),
        )
        self.real_time = members[0].bench.attachment.real_time
        self._random = Random(seed)
        self._demands = _possible(demands(scenario, self._random), members)
        if (scenario.traffic.bad_key or 0) > (count := len(self._demands[0].messages)):
            raise UsageError(f"traffic.bad_key: the first flow has only {count} messages")
        self.ideal_ns = ideal_ns(scenario, self._demands, [planes_of(each, scenario) for each in members])
        if not isfinite(self.ideal_ns):
            raise UsageError("the scenario's faults cut an endpoint or a leaf off for good")
        self.interval_ns = max(round(self.ideal_ns / _INTERVALS_IN_THE_IDEAL), 1)
        self.goodput: Counter[int] = Counter()  # new payload bytes at the responders, by interval
        self.monitors = [EndpointMonitor(member, captures=captures) for member in members]
        self.nics = [
            (BuiltInNic if each.endpoint else Nic)(each, self.event_queue, self._sent, self._polled)
            for each in members
        ]
        self.flows: list[TrafficFlow] = []
        self.states: dict[QpEnd, QpState] = {}
        self.operations: set[tuple[frozenset[FabricEndpoint], int]] = (
            set()
        )  # (pair of endpoints, op) of each request
        self.gave_up = False  # the run stopped waiting for flows that had stalled
        self._stopped = False
        self.frames_dropped = 0  # frames that a real test bed lost
        self.lag_ns = 0  # the furthest that the fabric's clock fell behind real time
        self._routes = Routes(
            scenario, [member.address for member in members], members[0].dialect["R4"] == "port_high"
        )
        links, dscps = [member.bench.facts.links for member in members], members[0].profile.dscp
        self.network = Network(
            self.event_queue,
            self._routes,
            links,
            dscps,
            switch_changes,
            seed,
            self._deliver,
            self.interval_ns,
        )
        self._progressed_at = 0
        self._by_end: dict[QpEnd, TrafficFlow] = {}
        self._by_qp: dict[tuple[int, int], TrafficFlow] = {}
        self._hosts = [HostController(scenario, *pair) for pair in zip(self.nics, self.monitors, strict=True)]

    # Work

    def _connect(self) -> None:
        longest = max(max(each.messages) for each in self._demands)
        sources = {
            n: SendBuffer(self.members[n], longest, self._random)
            for n in dict.fromkeys(d.source for d in self._demands)
        }
        for demand in self._demands:
            source, destination = self.members[demand.source], self.members[demand.destination]
            requestor, responder = connect(self._routes, source, destination, self._random)
            self.monitors[demand.source].sending[destination.address] = requestor
            self.monitors[demand.destination].receiving[source.address] = responder
            flow = TrafficFlow(
                demand,
                requestor,
                responder,
                sources[demand.source],
                None if self.flows else self.scenario.traffic.bad_key,
            )
            self.flows.append(flow)
            for end in (requestor, responder):
                self._by_end[end] = self._by_qp[end.member.number, end.qpn] = flow
                end.on_new_write = partial(self._arrived, end)

    def _post(self, flow: TrafficFlow) -> None:
        nic, incoming = self.nics[flow.demand.source], self.monitors[flow.demand.source].receiving.values()
        while not self._stopped and flow.may_post(sum(self._by_end[end].received for end in incoming)):
            nic.advance()
            flow.post(nic.now)
            nic.rouse()

    def _polled(self, endpoint: int, completions: list[Completion]) -> None:
        for completion in completions:
            if flow := self._by_qp.get((endpoint, completion.qpn)):
                flow.on_completion(completion, self.event_queue.now)
                onward = (
                    self.monitors[flow.demand.destination].sending.values() if flow.demand.in_steps else ()
                )
                for each in (
                    *[flow] * (completion.queue is Queue.SEND),
                    *(self._by_end[end] for end in onward),
                ):
                    self._post(each)

    # Frames

    def _sent(self, endpoint: int, time: int, port: int, data: bytes) -> None:
        end, packet = self.monitors[endpoint].see(
            time + self.nics[endpoint].offset, port, data, from_device=True
        )
        if end and type(packet) is Write:
            flow = self._by_end[end]
            flow.packets += 1
            flow.retransmissions += packet.bth.rtx
            self.network.note_sent(packet, time)
        elif end and type(packet) is EndpointRequest:
            self.operations.add((frozenset((end.member, end.peer)), packet.erth.op))
        elif type(packet) is EndpointResponse:
            self.members[endpoint].answers_ev_probes |= packet.eeth.op == EndpointOp.EV_PROBE
        self.network.send(endpoint, port, data, time)

    def _deliver(self, endpoint: int, port: int, data: bytes) -> None:
        nic = self.nics[endpoint]
        if port not in nic.member.bench.facts.links or self._hosts[endpoint].down[port]:
            return
        nic.advance()
        end, packet = self.monitors[endpoint].see(nic.now, port, data, from_device=False)
        if end and end.closed:
            return
        nic.receive(port, data)
        if end and isinstance(packet, (Write, Trimmed)):
            flow = self._by_end[end]
            flow.trims += type(packet) is Trimmed
            flow.marks += packet.envelope.outermost.ecn == ECN_CONGESTED

    def _arrived(self, end: QpEnd, frame: trace.Frame, write: Write) -> None:
        time = frame.time - self.nics[end.member.number].offset
        self.goodput[time // self.interval_ns] += len(write.payload)
        self._progressed_at = max(self._progressed_at, time)

    # Time

    def _run(self, until: float, done: Callable[[], bool]) -> None:
        event_queue, remote = self.event_queue, [nic for nic in self.nics if not nic.member.endpoint]
        between_polls = max(self.scenario.base_rtt_ns // _POLLS_IN_A_ROUND_TRIP, 1)
        stride, polled_at = self.scenario.topology.delay_ns if remote else 4 * between_polls, event_queue.now
        while event_queue.now < until and not done():
            if self.real_time:
                time.sleep(_IDLE_S)
                stride = self.nics[0].now - self.nics[0].offset - event_queue.now
                self.lag_ns = max(self.lag_ns, stride)
            event_queue.run_until(event_queue.now + stride)
            for nic in remote:
                nic.advance()
            if event_queue.now - polled_at >= between_polls:
                polled_at = event_queue.now
                for nic in self.nics:
                    nic.poll()

    def _has_stalled(self, reply_timeout: int) -> bool:
        """Whether the flows have made no progress for longer than a lawful recovery could take.

        The retransmit timer backs off, so the wait for the next retry can be as long as the outage was.
        """
        scenario, now = self.scenario, self.event_queue.now
        healing = 1000 * scenario.convergence_us * scenario.single_path
        changes = (
            moment
            for fault in scenario.faults
            if fault.start <= now
            for moment in (fault.start + healing, fault.end)
            if isfinite(moment)
        )
        mended = max((self._progressed_at, *changes))
        timer = max(TIMEOUT_UNIT_NS << scenario.qp.timeout, mended - self._progressed_at)
        return now > mended + _TIMER_SLACK * timer + _IDEALS_TO_WAIT * self.ideal_ns + reply_timeout

    def catch_up(self) -> None:
        """Judges all that the monitors have recorded."""
        for end in self._by_end:
            end.catch_up()

    def run(self) -> None:
        """Runs the traffic. Raises DeviceLost or DeviceRefused, and the results so far remain valid."""
        scenario, attachments = self.scenario, [member.bench.attachment for member in self.members]
        self._connect()
        for member in self.members:
            member.await_control()
        dropped = sum(each.dropped() for each in attachments)
        for nic in self.nics:
            nic.start()
        for fault in (each for each in scenario.faults if each.kind is FaultKind.PORT_DOWN):
            for moment, change in ((fault.start, 1), (fault.end, -1)):
                if isinstance(moment, int):
                    self.event_queue.at(
                        moment + round(1000 * scenario.notice_us),
                        self._hosts[fault.endpoint].notice,
                        fault.plane,
                        change,
                    )
        for flow in self.flows:
            self._post(flow)
        timing = max(
            (member.profile.timing for member in self.members), key=lambda each: each.reply_timeout_ns
        )

        def is_over() -> bool:
            if all(flow.is_over for flow in self.flows):
                return True
            if self._has_stalled(timing.reply_timeout_ns):
                self.catch_up()  # The latest progress may be among what is yet to be judged.
                self.gave_up = self._has_stalled(timing.reply_timeout_ns)
            return self.gave_up

        self._run(limit := 1000 * (scenario.limit_us or inf), is_over)
        self._stopped = True
        self._run(self.event_queue.now + timing.settle_ns, lambda: False)
        ends = [end for flow in self.flows if flow.is_over for end in (flow.requestor, flow.responder)]
        self._run(
            self.event_queue.now + timing.reply_timeout_ns, lambda: not any(map(_awaits_a_completion, ends))
        )
        self._conclude(ends, timing)
        for flow in (each for each in self.flows if (each.finished_at or 0) > limit):
            flow.finished_at = None
        self.frames_dropped = sum(each.dropped() for each in attachments) - dropped

    def _linger(self, done: Callable[[], bool], timing: Timing) -> None:
        """Runs on until `done`, or until a QP's retries would be exhausted. The steps double, for speed."""
        budget = max(
            self.flows[0].requestor.attributes.retry_budget_ns, 2 * TIMEOUT_UNIT_NS << timing.ack_timeout
        )
        deadline, stride = self.event_queue.now + budget, self.scenario.base_rtt_ns
        while not done() and self.event_queue.now < deadline:
            if self.real_time:
                self._run(self.event_queue.now + min(stride, timing.reply_timeout_ns), lambda: False)
            else:
                self.event_queue.run_until(self.event_queue.now + stride)
                for nic in self.nics:
                    nic.advance()
                    nic.poll()
            stride *= 2

    def _conclude(self, at_rest: list[QpEnd], timing: Timing) -> None:
        """Judges what the QPs of ended flows still owe, after waiting until it is truly overdue."""
        for end in at_rest:
            end.closed = True
        self._linger(lambda: not any(map(_owes_something, at_rest)), timing)
        for flow in self.flows:
            flow.read_again()
        self._linger(lambda: all(flow.has_landed() for flow in self.flows), timing)
        for end in self._by_end:
            self.states[end] = end.member.control.query_qp(end.qpn)
        for end in at_rest:
            quiesce = trace.Quiesced(self.nics[end.member.number].now, silent=True)
            for event in (
                trace.Settled(timing.settle_ns),
                quiesce,
                trace.CompletionsDrained(),
                trace.StateRead(end.qpn, self.states[end]),
            ):
                end.record(event)


def _awaits_a_completion(end: QpEnd) -> bool:
    observer = end.judge.observer
    return bool(observer.completions_owed()) or observer.senders.completions_owed()


def _owes_something(end: QpEnd) -> bool:
    return _awaits_a_completion(end) or end.judge.awaits_a_reply()
