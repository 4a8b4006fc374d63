"""The links and reference switches between the endpoints. A switch is built only once it is needed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from random import Random

from mrc_conformance.suite.changes import Change, build_switch
from mrc_conformance.tester.recorder import content_of
from mrc_conformance.tools.fabric.event_queue import EventQueue
from mrc_conformance.tools.fabric.routing import Routes
from mrc_conformance.tools.fabric.scenario import Fault, FaultKind
from mrc_conformance.tools.fabric.topology import Access, Cable, Trunk
from mrc_reference.switching.switch import Hardware, Switch
from mrc_spec.constants import FRAMING_BYTES
from mrc_spec.device import Dscps, Link
from mrc_spec.packets import Write
from mrc_spec.switches import SwitchConfig

_BETWEEN_SWITCHES = Link(bytes.fromhex("02000000ff01"), bytes.fromhex("02000000ff01"))
Deliver = Callable[[int, int, bytes], None]  # takes the endpoint, the port and the frame


@dataclass
class FaultCounts:
    """What a fault did to data packets."""

    met_data: bool = False
    lost: int = 0
    last_loss: int | None = None
    used_again: int | None = None
    # For each flow that lost a packet, by (source, destination): the packets that it has sent since its last
    # loss, while the fault lasted.
    sent_since: dict[tuple[bytes, bytes], int] = field(default_factory=dict)
    lost_at: dict[tuple[bytes, bytes], int] = field(default_factory=dict)  # the time of that loss


@dataclass(slots=True, eq=False)
class _Lane:
    """One direction of a link."""

    cable: Cable
    faults: list[Fault]
    arrive: Callable[[bytes], None]
    schedule: Callable[[int, Callable[[bytes], None], bytes], None]  # an arrival at its far end
    busy_until: float = 0
    carried: Counter[int] | None = None  # bytes towards a spine, by interval


@dataclass(slots=True, eq=False)
class _Node:
    switch: Switch
    plane: int
    leaf: int | None
    spine: int | None
    lanes: dict[int, _Lane] = field(default_factory=dict)
    wake: int | None = None


class Network:
    """Carries frames between the endpoints, and applies the scenario's faults to the links."""

    def __init__(
        self,
        event_queue: EventQueue,
        routes: Routes,
        links: Sequence[Mapping[int, Link]],
        dscps: Dscps,
        changes: Sequence[Change],
        seed: int,
        deliver: Deliver,
        interval_ns: int,
    ) -> None:
        """`links` gives each endpoint's links by port, as seen from its leaf."""
        self.counts_by_fault = {fault: FaultCounts() for fault in routes.scenario.faults}
        self.carried: dict[tuple[int, int], Counter[int]] = {}  # by plane and spine
        self._event_queue, self._routes, self._links, self._dscps = event_queue, routes, links, dscps
        self._changes, self._seed, self._deliver, self._interval_ns = changes, seed, deliver, interval_ns
        self._scenario, self._topology = routes.scenario, routes.scenario.topology
        self._random = Random(f"{seed}/losses")
        self._nodes: dict[tuple[int, int | None, int | None], _Node] = {}
        self._uplinks: dict[tuple[int, int], _Lane] = {}  # by plane and endpoint
        for fault in self._scenario.faults:
            for time in (fault.start, fault.end):
                if fault.kind is FaultKind.SLOW and isinstance(time, int):
                    event_queue.at_a_switch(time, self._set_rates)
                elif fault.is_outage and self._scenario.single_path and isinstance(time, int):
                    event_queue.at_a_switch(time + self._convergence_ns, self._heal)

    @property
    def switches(self) -> int:
        return len(self._nodes)

    # Switches

    @property
    def _convergence_ns(self) -> int:
        return round(1000 * self._scenario.convergence_us)

    def _config(self, plane: int, leaf: int | None) -> SwitchConfig:
        if leaf is None:
            return self._routes.of_spine()
        known_since = self._event_queue.now - self._convergence_ns
        outages = [
            each for each in self._scenario.faults if each.is_outage and each.start <= known_since < each.end
        ]
        trunks = (Trunk(plane, end, fault.spine) for fault in outages for end in range(self._topology.leaves))
        avoided = {trunk for trunk in trunks if any(fault.touches(trunk) for fault in outages)}
        return self._routes.of_leaf(plane, leaf, avoided if self._scenario.single_path else ())

    def _node(self, plane: int, leaf: int | None, spine: int | None) -> _Node:
        if node := self._nodes.get((plane, leaf, spine)):
            return node
        topology, config = self._topology, self._config(plane, leaf)
        links = {port: _BETWEEN_SWITCHES for egress in config.egresses() for port in egress}
        if leaf is not None:
            links |= {topology.port_to_spine(each): _BETWEEN_SWITCHES for each in range(topology.spines)}
            for endpoint in topology.endpoints_at(leaf, len(self._links)):
                links[topology.port_to_endpoint(endpoint)] = self._links[endpoint].get(
                    plane, _BETWEEN_SWITCHES
                )
        seed = Random(f"{self._seed}/{plane}/{leaf}/{spine}").getrandbits(63)
        switch = build_switch(config, Hardware(links, self._dscps, topology.gbps), self._changes, seed)
        node = self._nodes[plane, leaf, spine] = _Node(switch, plane, leaf, spine)
        self._set_rates_of(node)
        return node

    def _heal(self) -> None:
        for node in self._nodes.values():
            node.switch.forwarder.adopt(self._config(node.plane, node.leaf))

    def _set_rates(self) -> None:
        for node in self._nodes.values():
            self._set_rates_of(node)

    def _set_rates_of(self, node: _Node) -> None:
        slow = [
            each
            for each in self._scenario.faults
            if each.gbps and each.start <= self._event_queue.now < each.end
        ]
        for port, egress in node.switch.ports.items():
            rates = (each.gbps for each in slow if each.gbps and each.touches(self._cable(node, port)))
            egress.gbps = min(rates, default=self._topology.gbps)

    def _enter(self, node: _Node, port: int, frame: bytes) -> None:
        node.switch.receive(port, frame, self._event_queue.now)
        self._run(node)

    def _wake(self, node: _Node, time: int) -> None:
        if node.wake == time:
            node.wake = None
            self._run(node)

    def _run(self, node: _Node) -> None:
        switch, now = node.switch, self._event_queue.now
        for port, frame in switch.transmit(now):
            lane = node.lanes.get(port) or node.lanes.setdefault(port, self._lane_from(node, port))
            self._carry(lane, frame, now, switch.ports[port].gbps)
        deadline = switch.next_deadline()
        if deadline is not None and (node.wake is None or deadline < node.wake):
            node.wake = deadline
            self._event_queue.at_a_switch(deadline, self._wake, node, deadline)

    # Links

    def _cable(self, node: _Node, port: int) -> Cable:
        topology = self._topology
        if node.leaf is None:
            return Trunk(node.plane, port - topology.port_to_leaf(0), node.spine or 0)
        if port >= topology.port_to_spine(0):
            return Trunk(node.plane, node.leaf, port - topology.port_to_spine(0))
        return Access(node.plane, topology.endpoints_at(node.leaf, len(self._links))[port - 1])

    def _lane(self, cable: Cable, arrive: Callable[[bytes], None], *, to_a_switch: bool) -> _Lane:
        faults = [fault for fault in self._scenario.faults if fault.touches(cable)]
        return _Lane(
            cable, faults, arrive, self._event_queue.at_a_switch if to_a_switch else self._event_queue.at
        )

    def _into(self, cable: Cable, leaf: int | None, spine: int | None, port: int) -> _Lane:
        node = self._node(cable.plane, leaf, spine)
        return self._lane(cable, partial(self._enter, node, port), to_a_switch=True)

    def _lane_from(self, node: _Node, port: int) -> _Lane:
        cable, topology = self._cable(node, port), self._topology
        if isinstance(cable, Access):
            return self._lane(cable, partial(self._deliver, cable.endpoint, cable.plane), to_a_switch=False)
        if node.leaf is None:
            return self._into(cable, cable.leaf, None, topology.port_to_spine(cable.spine))
        lane = self._into(cable, None, cable.spine, topology.port_to_leaf(cable.leaf))
        lane.carried = self.carried.setdefault((cable.plane, cable.spine), Counter())
        return lane

    def send(self, endpoint: int, port: int, frame: bytes, time: int) -> None:
        """Takes a frame from an endpoint. Frames that exceed the link rate are queued without limit."""
        topology = self._topology
        if port <= topology.planes:
            if (port, endpoint) not in self._uplinks:
                self._uplinks[port, endpoint] = self._into(
                    Access(port, endpoint),
                    topology.leaf_of(endpoint),
                    None,
                    topology.port_to_endpoint(endpoint),
                )
            self._carry(self._uplinks[port, endpoint], frame, time, topology.gbps)

    def _carry(self, lane: _Lane, frame: bytes, time: int, gbps: float) -> None:
        # A switch reports a frame up to a nanosecond after its transmission began.
        start = lane.busy_until if lane.busy_until > time - 1 else time - 1
        lane.busy_until = start + (len(frame) + FRAMING_BYTES) * 8 / gbps
        if lane.faults and self._is_lost(lane, frame, max(ceil(start), time)):
            return
        if lane.carried is not None:
            lane.carried[time // self._interval_ns] += len(frame)
        lane.schedule(ceil(lane.busy_until) + self._topology.delay_ns, lane.arrive, frame)

    def _data_in(self, frame: bytes) -> Write | None:
        content = content_of(frame, (self._dscps.trimmed, self._dscps.trimmed_lasthop))
        return content if isinstance(content, Write) else None

    def _is_lost(self, lane: _Lane, frame: bytes, time: int) -> bool:
        for fault in (each for each in lane.faults if each.start <= time < each.end):
            fault_counts = self.counts_by_fault[fault]
            fault_counts.met_data = fault_counts.met_data or self._data_in(frame) is not None
            if not fault.gbps and (fault.is_outage or self._random.random() < fault.share):
                if write := self._data_in(frame):
                    fault_counts.lost, fault_counts.last_loss = (
                        fault_counts.lost + 1,
                        max(time, fault_counts.last_loss or 0),
                    )
                    flow = write.envelope.ip.src, write.envelope.ip.dst
                    fault_counts.sent_since[flow], fault_counts.lost_at[flow] = 0, self._event_queue.now
                return True
        for fault in lane.faults:
            if time >= fault.end and self.counts_by_fault[fault].used_again is None and self._data_in(frame):
                self.counts_by_fault[fault].used_again = time
        return False

    def note_sent(self, write: Write, time: int) -> None:
        addresses = write.envelope.ip.src, write.envelope.ip.dst
        for fault, fault_counts in self.counts_by_fault.items():
            if fault_counts.lost_at.get(addresses, inf) <= self._event_queue.now and time < fault.end:
                fault_counts.sent_since[addresses] += 1
