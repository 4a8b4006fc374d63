"""The parts of a switch's configuration that a case is run on, once for each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Generic, NamedTuple, TypeVar

from mrc_conformance.tester.switching.frames import SwitchFlow
from mrc_spec.switches import EcmpGroup, Egress, Flavour, HopField, SwitchConfig, Usid, UsidBlock

T = TypeVar("T")
_EPHEMERAL = 0xC000  # some switches filter low source ports


@dataclass(frozen=True)
class Subjects(Generic[T]):
    """One kind of subject, and how to find those that a configuration has."""

    lacking: str  # names what is missing, in the message for a profile that has none
    find: Callable[[SwitchConfig], Iterable[tuple[str, T]]]

    def of(self, config: SwitchConfig) -> dict[str, T]:
        """Returns the subjects by name. A repeated name gets a suffix, such as "+1"."""
        found: dict[str, T] = {}
        for name, subject in self.find(config):
            twins = sum(other.partition("+")[0] == name for other in found)
            found[f"{name}+{twins}" if twins else name] = subject
        return found


class Node(NamedTuple):
    """One of the switch's own uSIDs."""

    block: UsidBlock
    usid: Usid
    inner: bytes  # a destination for the inner packet, which the switch has a route to

    def flow(self, *rest: int, segments: tuple[bytes, ...] = (), segments_left: int = 0) -> SwitchFlow:
        """Returns a flow whose container holds this uSID, followed by `rest`."""
        return SwitchFlow(self.inner, self.block.container([self.usid.usid, *rest]), segments, segments_left)

    @property
    def onward(self) -> int:
        return onward(self.block)


def onward(block: UsidBlock) -> int:
    """Returns a uSID to put after the switch's own: a neighbour's, if the block has one.

    A block with a uN always has a neighbour, and a uA does not look at the next uSID.
    """
    return block.next[0].usid if block.next else block.unknown


def evs_for(config: SwitchConfig, field: HopField, value: int, random: Random) -> list[SwitchFlow]:
    """Returns a flow with `value` in the hop field, then a copy with each bit outside the field flipped."""
    port_shift = 16 if config.port_high and field.ev_width == 32 else 0
    mask = (1 << field.width) - 1 << field.shift
    width = 16 if field.ev_width == 16 else 36  # the flow label has four bits above the EV
    base = (random.getrandbits(width) | _EPHEMERAL << port_shift) & ~mask | value << field.shift
    evs = [base, *(base ^ 1 << bit for bit in range(width) if not mask >> bit & 1)]
    return [
        SwitchFlow(
            field.to, sport=ev >> port_shift & 0xFFFF, label=ev >> 32 << 16 | ev >> 16 - port_shift & 0xFFFF
        )
        for ev in evs
    ]


def _version(address: bytes) -> str:
    return "ipv4" if len(address) == 4 else "ipv6"


def _egress(egress: Egress) -> str:
    return f"port{egress[0]}" if len(egress) == 1 else f"lag{egress[0]}"


def _routes(config: SwitchConfig) -> Iterator[tuple[str, SwitchFlow]]:
    return (
        (f"{_version(route.to)}-{_egress(route.egress)}", SwitchFlow(route.to)) for route in config.routes
    )


def _kinds_of_route(config: SwitchConfig) -> list[tuple[str, SwitchFlow]]:
    """Returns one route of each kind. A hold can take a minute, so a different port alone is no new kind."""
    last_hops = set(config.trimming.last_hop_ports if config.trimming else ())
    kinds: dict[object, tuple[str, SwitchFlow]] = {}
    for route, named in zip(config.routes, _routes(config), strict=True):
        kinds.setdefault((len(route.to), len(route.egress) > 1, last_hops.isdisjoint(route.egress)), named)
    return list(kinds.values())


def _groups(config: SwitchConfig) -> Iterator[tuple[str, EcmpGroup]]:
    return ((f"{_version(group.to)}-{len(group.egresses)}ways", group) for group in config.ecmp)


def _fields(config: SwitchConfig) -> Iterator[tuple[str, HopField]]:
    return ((f"{_version(each.to)}-bit{each.offset}", each) for each in config.hop_fields)


def _nodes(config: SwitchConfig) -> Iterator[tuple[str, Node]]:
    for block in config.usid_blocks:
        for usid in block.own:
            name = f"{block.format}-{'ua' if usid.egress else 'un'}-{usid.usid:04x}"
            yield name, Node(block, usid, config.routes[0].to)


def _nodes_that(suit: Callable[[Node], object]) -> Callable[[SwitchConfig], list[tuple[str, Node]]]:
    return lambda config: [(name, node) for name, node in _nodes(config) if suit(node)]


def _a_node_of_each_block(config: SwitchConfig) -> list[tuple[str, Node]]:
    return _nodes_that(lambda node: node.usid is node.block.own[0])(config)


def _decapsulating(config: SwitchConfig) -> Iterator[tuple[str, Node]]:
    inners = {_version(route.to): route.to for route in reversed(config.routes)}
    for name, node in _nodes_that(lambda node: Flavour.USD in node.usid.flavours)(config):
        yield from ((f"{name}-{version}", node._replace(inner=to)) for version, to in inners.items())


def _tunnels(config: SwitchConfig) -> Iterator[tuple[str, SwitchFlow]]:
    for _, node in _a_node_of_each_block(config)[:1]:
        flow = node.flow(node.onward)
        yield "srv6", flow
        if node.block.srh and flow.container:
            yield "srv6_srh", node.flow(node.onward, segments=(flow.container,))


def _last_tunnel_ends(config: SwitchConfig) -> list[tuple[str, SwitchFlow]]:
    ends = {len(node.inner): (name, node.flow()) for name, node in reversed(list(_decapsulating(config)))}
    return list(ends.values())


_USD = "a uSID with the usd flavour"
ROUTES = Subjects("routes", _routes)
ONE_ROUTE = Subjects("routes", lambda config: _kinds_of_route(config)[:1])
ROUTES_AND_TUNNELS = Subjects("routes", lambda config: [*_routes(config), *_tunnels(config)])
QUEUES = Subjects("routes", lambda config: [*_kinds_of_route(config), *_tunnels(config)])
GROUPS = Subjects("ecmp", _groups)
HOP_FIELDS = Subjects("hop_fields", _fields)
NODES = Subjects("usid_blocks", _nodes)
BLOCKS = Subjects("usid_blocks", _a_node_of_each_block)
SRH_NODES = Subjects("a block with srh", _nodes_that(lambda node: node.block.srh))
PSP_NODES = Subjects(
    "a uSID with the psp flavour",
    _nodes_that(lambda node: node.block.srh and Flavour.PSP in node.usid.flavours),
)
USD_NODES = Subjects(_USD, _decapsulating)
TUNNEL_ENDS = Subjects(_USD, _last_tunnel_ends)
