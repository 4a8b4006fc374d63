"""The types that describe a scenario. docs/fabric.md explains each key."""

from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from mrc_conformance.tools.fabric.topology import Access, Cable, Topology, Trunk
from mrc_spec import headers
from mrc_spec.constants import FRAMING_BYTES, LARGEST_NOMINAL_HEADERS, NOMINAL_HEADER_SIZE

SERVICE_TIME_NS = 250  # of a built-in endpoint
_WRITE_HEADERS = LARGEST_NOMINAL_HEADERS - NOMINAL_HEADER_SIZE - headers.IMMDT.size
_SACK_HEADERS = sum(each.size for each in (headers.UDP, headers.BTH, headers.SETH, headers.CC_STATE)) + 4


class Routing(StrEnum):
    SRV6 = "srv6"
    STRUCTURED = "structured"
    ECMP = "ecmp"


class Pattern(StrEnum):
    PAIR = "pair"
    PERMUTATION = "permutation"
    INCAST = "incast"
    ALL_REDUCE = "all-reduce"
    ALL_TO_ALL = "all-to-all"


class FaultKind(StrEnum):
    LINK_DOWN = "link-down"
    SPINE_DOWN = "spine-down"
    PORT_DOWN = "port-down"
    LOSS = "loss"
    SLOW = "slow"


@dataclass(frozen=True)
class Traffic:
    pattern: Pattern = Pattern.PAIR
    kib: int = 2048  # the size of a flow; for an all-reduce, of each endpoint's buffer
    message_kib: int = 256
    bad_key: int | None = None  # this message of the first flow, counting from 1, gets an invalid R_Key


@dataclass(frozen=True)
class Qp:
    pmtu: int = 4096
    evs: int = 64
    mpr: int = 8
    timeout: int = 6
    linear_retries: int = 7
    exponential_retries: int = 7
    congestion_control: bool = True
    base_rtt_us: float | None = None
    window_kib: int | None = None


@dataclass(frozen=True)
class Queues:
    """The switches' queues. A size of None takes NSCC's recommendation, based on one plane's BDP."""

    limit_bytes: int | None = None
    ecn_min_bytes: int | None = None
    ecn_max_bytes: int | None = None
    trimming: bool = True


@dataclass(frozen=True, eq=False)
class Fault:
    kind: FaultKind
    start: int  # nanoseconds
    end: float = inf
    plane: int = 1
    leaf: int = 0
    spine: int = 0
    endpoint: int = 0
    share: float = 1  # the fraction of frames that are lost
    gbps: float | None = None

    def touches(self, cable: Cable) -> bool:
        if self.kind is FaultKind.PORT_DOWN:
            return cable == Access(self.plane, self.endpoint)
        if not isinstance(cable, Trunk) or (cable.plane, cable.spine) != (self.plane, self.spine):
            return False
        return self.kind is FaultKind.SPINE_DOWN or cable.leaf == self.leaf

    @property
    def is_outage(self) -> bool:
        return self.kind not in (FaultKind.LOSS, FaultKind.SLOW)

    def __str__(self) -> str:
        place = {
            FaultKind.PORT_DOWN: f"endpoint {self.endpoint}",
            FaultKind.SPINE_DOWN: f"spine {self.spine}",
        }
        link = f"leaf {self.leaf} to spine {self.spine}"
        return f"{self.kind}, plane {self.plane}, {place.get(self.kind, link)}"


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str = ""
    topology: Topology = field(default_factory=Topology)
    endpoints: int = 2
    routing: Routing = Routing.ECMP
    ip_version: int = 6
    traffic: Traffic = field(default_factory=Traffic)
    qp: Qp = field(default_factory=Qp)
    queues: Queues = field(default_factory=Queues)
    faults: tuple[Fault, ...] = ()
    notice_us: float = 10  # how long a host takes to react when its port goes down or comes up
    convergence_us: float = 500  # how long routes take to heal; only with a single path
    limit_us: float | None = None
    single_path: bool = False

    def _around(self) -> int:
        ip = headers.IPV6.size if self.ip_version == 6 else headers.IPV4.size
        return FRAMING_BYTES + headers.ETHERNET.size + headers.IPV6.size * (self.routing is Routing.SRV6) + ip

    def wire_bytes(self, length: int) -> int:
        """Returns the bytes that a message of this length takes on a link, with all headers and framing."""
        return length + max(-(-length // self.qp.pmtu), 1) * (self._around() + _WRITE_HEADERS)

    def one_way_ns(self, links: int, length: int) -> float:
        """Returns how long a message's first packet takes to arrive once it is sent, in an idle fabric."""
        return (
            links * self.topology.delay_ns
            + (links - 1) * 8 * self.wire_bytes(min(length, self.qp.pmtu)) / self.topology.gbps
        )

    def reply_ns(self, links: int) -> float:
        return links * (self.topology.delay_ns + 8 * (self._around() + _SACK_HEADERS) / self.topology.gbps)

    @property
    def base_rtt_ns(self) -> int:
        if self.qp.base_rtt_us:
            return round(1000 * self.qp.base_rtt_us)
        return round(
            8 * self.wire_bytes(self.qp.pmtu) / self.topology.gbps
            + self.one_way_ns(4, self.qp.pmtu)
            + self.reply_ns(4)
        )

    @property
    def plane_bdp(self) -> int:
        return round(self.topology.gbps / 8 * self.base_rtt_ns)
