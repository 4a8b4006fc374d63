"""The static routes of each switch, and the EVs that name the paths between two endpoints."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from random import Random

from mrc_conformance.tools.fabric.scenario import Routing, Scenario
from mrc_conformance.tools.fabric.topology import Trunk
from mrc_spec.evs import Ev, EvFormat, EvProfile
from mrc_spec.switches import (
    EcmpGroup,
    Ecn,
    HopField,
    HopValue,
    Route,
    SwitchConfig,
    Trimming,
    Usid,
    UsidBlock,
)

_BLOCK = UsidBlock(ip_address("fcbb:bb00::").packed)
_BY_PORT = 0xE000  # every switch has a uA for each port, so a uSID container is a list of ports
_ENDPOINT = 0x0F00  # the last uSID, which reaches the endpoint with the outer header still on
_HOP_BITS = 10  # the first hop field of Table 9-2
_EPHEMERAL_PORTS = range(0xC000, 0x10000)
_TRIM_SIZE = 128
_FEWEST_PACKETS_QUEUED = 4


@dataclass(frozen=True)
class Routes:
    scenario: Scenario
    addresses: Sequence[bytes]  # by endpoint
    port_high: bool = False  # how the switches read a structured EV (reading R4)

    def _config(
        self,
        routes: list[Route],
        ports: list[int],
        last_hops: Sequence[int] = (),
        **tables: tuple[object, ...],
    ) -> SwitchConfig:
        scenario, queues = self.scenario, self.scenario.queues
        limit = queues.limit_bytes or max(
            scenario.plane_bdp, _FEWEST_PACKETS_QUEUED * scenario.wire_bytes(scenario.qp.pmtu)
        )
        block = UsidBlock(_BLOCK.block, ua=tuple(Usid(_BY_PORT + port, (port,)) for port in ports))
        return SwitchConfig(
            tuple(routes),
            usid_blocks=(block,) * (scenario.routing is Routing.SRV6),
            trimming=Trimming(_TRIM_SIZE, last_hop_ports=tuple(last_hops)) if queues.trimming else None,
            ecn=Ecn(queues.ecn_min_bytes or limit // 5, queues.ecn_max_bytes or limit * 4 // 5),
            limit_bytes=limit,
            port_high=self.port_high,
            **tables,  # type: ignore[arg-type]
        )

    def of_leaf(self, plane: int, leaf: int, avoided: Container[Trunk] = ()) -> SwitchConfig:
        """Returns a leaf's configuration.

        It has plain routes even under SRv6, because endpoint operations do not use an EV profile.
        """
        topology, placed = self.scenario.topology, len(self.addresses)
        down = {each: topology.port_to_endpoint(each) for each in topology.endpoints_at(leaf, placed)}
        up = {spine: topology.port_to_spine(spine) for spine in range(topology.spines)}
        groups, fields = [], []
        for endpoint in (each for each in range(placed) if each not in down):
            to, ends = self.addresses[endpoint], (leaf, topology.leaf_of(endpoint))
            if self.scenario.routing is Routing.STRUCTURED:
                fields.append(
                    HopField(to, 0, _HOP_BITS, tuple(HopValue(spine, (port,)) for spine, port in up.items()))
                )
                continue
            usable = [
                port
                for spine, port in up.items()
                if not any(Trunk(plane, end, spine) in avoided for end in ends)
            ]
            groups.append(EcmpGroup(to, tuple((port,) for port in usable or up.values())))
        routes = [Route(self.addresses[endpoint], (port,)) for endpoint, port in down.items()]
        ports = [*down.values(), *up.values()]
        return self._config(routes, ports, list(down.values()), ecmp=tuple(groups), hop_fields=tuple(fields))

    def of_spine(self) -> SwitchConfig:
        topology = self.scenario.topology
        routes = [
            Route(to, (topology.port_to_leaf(topology.leaf_of(each)),))
            for each, to in enumerate(self.addresses)
        ]
        return self._config(routes, sorted({route.egress[0] for route in routes}))

    def _container(self, source: int, destination: int, spine: int) -> bytes:
        topology, leaf = self.scenario.topology, self.scenario.topology.leaf_of(destination)
        across = (topology.port_to_spine(spine), topology.port_to_leaf(leaf)) * (
            topology.leaf_of(source) != leaf
        )
        ports = (*across, topology.port_to_endpoint(destination))
        return _BLOCK.container((*(_BY_PORT + port for port in ports), _ENDPOINT))

    def evs(
        self,
        source: int,
        destination: int,
        planes: Sequence[int],
        routing: Routing,
        count: int,
        random: Random,
    ) -> EvProfile:
        """Returns EVs spread evenly over the planes, and over the spines if the routing can select one."""
        spines = self.scenario.topology.spines
        sports, first = iter(random.sample(_EPHEMERAL_PORTS, count)), random.randrange(len(planes))
        evs = []
        for turn in range(len(planes)):
            plane, share = planes[(first + turn) % len(planes)], len(range(turn, count, len(planes)))
            order = random.sample(range(spines), min(spines, share))
            for spine in (order[place % len(order)] for place in range(share)):
                if routing is Routing.SRV6:
                    evs.append(Ev(plane, self._container(source, destination, spine)))
                else:
                    hop = (spine << 16 - _HOP_BITS).to_bytes(2) * (routing is Routing.STRUCTURED)
                    evs.append(Ev(plane, hop + next(sports).to_bytes(2)))
        form = {Routing.SRV6: EvFormat.SRV6, Routing.STRUCTURED: EvFormat.STRUCTURED}.get(
            routing, EvFormat.UDP
        )
        return EvProfile(form, evs=tuple(dict.fromkeys(evs)))
