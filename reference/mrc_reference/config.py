"""What an endpoint is told, and what its QPs share."""

from dataclasses import dataclass, field

from mrc_spec.constants import DEFAULT_P_KEY, DEFAULT_SACK_THRESHOLD, DEFAULT_UDP_PORT
from mrc_spec.device import Capability, Dscps, Link

MAX_MPR = 32
MAX_WIMM = 32
MAX_EVS = 4096
NEVER = (1 << 63) - 1
CAPABILITIES = frozenset(
    {
        Capability.TRIM_NACK,
        Capability.TRIM_LASTHOP,
        Capability.DYNAMIC_MPR,
        Capability.SERVICE_TIME,
        Capability.FLOW_CONTROL,
        Capability.EV_PROBE,
        Capability.MULTI_PLANE,
        Capability.SRV6,
        Capability.REQUESTOR,
        Capability.NSCC,
        Capability.PORT_STATUS,
        Capability.STRUCTURED_EV,
        Capability.EXPLICIT_EV,
        Capability.GENERATED_EV,
        Capability.EV_EVENTS,
    }
)


class Refused(Exception):
    """A control call that the endpoint will not carry out. Nothing has changed."""


@dataclass(slots=True)
class Config:
    links: dict[int, Link]  # by port number, from 1
    addresses: frozenset[bytes]
    capabilities: frozenset[Capability] = CAPABILITIES
    dscps: Dscps = field(default_factory=Dscps)
    udp_port: int = DEFAULT_UDP_PORT
    default_udp_port: int = DEFAULT_UDP_PORT  # before it was configured
    p_key: int = DEFAULT_P_KEY  # of endpoint operations, which belong to no QP
    max_mpr: int = MAX_MPR
    max_wimm: int = MAX_WIMM
    max_evs: int = MAX_EVS  # in one profile
    structured_ev_ip_versions: tuple[int, ...] = (4, 6)
    sack_threshold: int = DEFAULT_SACK_THRESHOLD
    service_time_ns: int = 4000
    first_msn: int = 1
    timestamps: bool = True  # otherwise a requestor stores its send times
    ev_recovery_ns: int = NEVER  # how soon an ASSUMED_BAD EV returns with no probe answered
    port_gbps: float = 100
    paced: bool = False  # whether a port is busy while a frame leaves; if not, the caller models the link
    disabled_ports: set[int] = field(default_factory=set)

    @property
    def usable_ports(self) -> list[int]:
        return [port for port in self.links if port not in self.disabled_ports]

    @property
    def planes(self) -> list[int]:
        """The ports that automatic and generated EVs are spread over."""
        ports = list(self.links)
        return ports if Capability.MULTI_PLANE in self.capabilities else ports[:1]
