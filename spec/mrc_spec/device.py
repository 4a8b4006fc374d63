"""The vocabulary of a device, shaped after OCP's API. The device protocol spells it the same way."""

from dataclasses import dataclass
from enum import StrEnum

from mrc_spec.constants import (
    DEFAULT_P_KEY,
    ENDLESS_RETRIES,
    MAX_TIMEOUT,
    TIMEOUT_UNIT_NS,
    EndpointOp,
    Syndrome,
)
from mrc_spec.evs import Ev, EvFormat

ZERO_MPR_EVENT = "zero_mpr"  # the kind of AsyncEvent that Hook.ZERO_MPR_EVENT promises


class Role(StrEnum):
    ENDPOINT = "endpoint"
    SWITCH = "switch"


class Capability(StrEnum):
    REQUESTOR = "requestor"  # its agent can drive it as one
    TRIM_NACK = "trim_nack"
    TRIM_LASTHOP = "trim_lasthop"
    DYNAMIC_MPR = "dynamic_mpr"
    SERVICE_TIME = "service_time"
    FLOW_CONTROL = "flow_control"
    EV_PROBE = "ev_probe"
    PORT_STATUS = "port_status"
    MULTI_PLANE = "multi_plane"
    SRV6 = "srv6"
    STRUCTURED_EV = "structured_ev"
    EXPLICIT_EV = "explicit_ev"
    GENERATED_EV = "generated_ev"
    EV_EVENTS = "ev_events"
    NSCC = "nscc"
    TRIMMING = "trimming"
    ECMP = "ecmp"


class Part(StrEnum):
    """What a block of an endpoint may declare that it lacks."""

    MEMORY = "memory"
    COMPLETIONS = "completions"
    REQUESTOR = "requestor"
    RESPONDER = "responder"
    IPV4 = "ipv4"
    IPV6 = "ipv6"
    SRV6 = "srv6"


class Hook(StrEnum):
    """Optional abilities of an agent, which force or show what traffic cannot."""

    REFUSE_NEXT = "refuse_next"
    SET_PENALTY = "set_penalty"
    SET_MPR = "set_mpr"
    PRESET_COUNTERS = "preset_counters"
    POST_UNSUPPORTED = "post_unsupported"
    ZERO_MPR_EVENT = "zero_mpr_event"
    SKIP_IDLE_TIME = "skip_idle_time"
    PLACE_MEMORY = "place_memory"
    PRESET_RECEIVED_BYTES = "preset_received_bytes"
    ERROR_EVENTS = "error_events"
    FI_SCALE = "fi_scale"


class Refusal(StrEnum):
    """The condition that the next write packet is to meet, under Hook.REFUSE_NEXT."""

    NO_BITMAP = "no_bitmap"
    NO_PKT_BUFFER = "no_pkt_buffer"
    NO_RESOURCE = "no_resource"
    PSN_OOR_WINDOW = "psn_oor_window"
    UNEXP_EVENT = "unexp_event"
    BITMAP_ERROR = "bitmap_error"


class Setting(StrEnum):
    """What the specification says can be configured or chosen, and OCP's API cannot reach."""

    UDP_PORT = "udp_port"
    DSCP_TRIMMED = "dscp_trimmed"
    DSCP_TRIMMED_LASTHOP = "dscp_trimmed_lasthop"
    FLOW_CONTROL = "flow_control"
    TIMESTAMPS = "timestamps"


class QpState(StrEnum):
    INIT = "init"
    READY = "ready"
    ERROR = "error"


class Status(StrEnum):
    SUCCESS = "success"
    FLUSHED = "flushed"
    LOCAL_PROTECTION_ERROR = "local_protection_error"
    REMOTE_INVALID_REQUEST = "remote_invalid_request"
    REMOTE_ACCESS_ERROR = "remote_access_error"
    REMOTE_OPERATION_ERROR = "remote_operation_error"
    RETRY_EXCEEDED = "retry_exceeded"
    OTHER_ERROR = "other_error"


NAK_STATUSES: dict[int, Status] = {
    Syndrome.INVALID_REQUEST: Status.REMOTE_INVALID_REQUEST,
    Syndrome.REMOTE_ACCESS_ERROR: Status.REMOTE_ACCESS_ERROR,
    Syndrome.REMOTE_OPERATIONAL_ERROR: Status.REMOTE_OPERATION_ERROR,
}


class Queue(StrEnum):
    SEND = "send"
    RECEIVE = "receive"


@dataclass(frozen=True, slots=True)
class Dscps:
    """Table 7-7. The specification fixes no numbers."""

    no_trim: int = 24
    trimmable: int = 26
    retransmit: int = 28
    trimmed: int = 9
    trimmed_lasthop: int = 11
    control: int = 48


@dataclass(frozen=True, slots=True)
class Link:
    """The Ethernet addressing of one port, seen from one end."""

    mac: bytes
    peer_mac: bytes
    vlan: int | None = None


@dataclass(frozen=True, slots=True)
class CcProfile:
    """Times are nanoseconds and sizes bytes. What is None, or not here, has NSCC's default."""

    algorithm: str = "nscc"  # or "none"
    base_rtt: int = 12_000
    target_delay: int | None = None
    max_cwnd: int | None = None
    quick_adapt: bool = True
    eta: int | None = None
    fi: int | None = None
    fi_scale: int | None = None  # the fast increase, in bytes for each byte delivered


@dataclass(frozen=True, slots=True)
class QpAttributes:
    """`mpr` and `max_wimm` are the QP's own as a responder; the `peer_` values are the other end's."""

    local_address: bytes
    peer_address: bytes
    peer_qpn: int
    pmtu: int = 4096
    receive_psn: int = 0
    send_psn: int = 0
    p_key: int = DEFAULT_P_KEY
    mpr: int = 8
    peer_mpr: int = 8
    max_wimm: int = 32
    peer_max_wimm: int = 32
    peer_dynamic_mpr: bool = False
    peer_trim_nack: bool = True
    peer_service_time: bool = False
    timeout: int = 10
    linear_retries: int = 7
    exponential_retries: int = 7
    ev_profile_id: int | None = None
    cc_profile_id: int | None = None
    vendor_cfg: bytes = b""

    @property
    def retry_limit(self) -> int | None:
        """None for endless retry (§7.4.2)."""
        endless = self.exponential_retries == ENDLESS_RETRIES
        return None if endless else self.linear_retries + self.exponential_retries

    def wait_ns(self, doublings: int = 0) -> int:
        return TIMEOUT_UNIT_NS << min(self.timeout + doublings, MAX_TIMEOUT)

    @property
    def retry_budget_ns(self) -> int:
        """From a packet's first transmission until its last retry has timed out, if retry is not endless."""
        doubled = sum(self.wait_ns(retry + 1) for retry in range(self.exponential_retries))
        return (1 + self.linear_retries) * self.wait_ns() + doubled


@dataclass(frozen=True, slots=True)
class Region:
    r_key: int
    address: int
    length: int
    remote_write: bool = True

    def holds(self, address: int, length: int) -> bool:
        return self.address <= address and address + length <= self.address + self.length


@dataclass(frozen=True, slots=True)
class WriteRequest:
    wr_id: int
    local_key: int
    local_address: int
    length: int
    r_key: int
    remote_address: int
    immediate: int | None = None

    def packets(self, pmtu: int) -> int:
        return max(-(-self.length // pmtu), 1)


@dataclass(frozen=True, slots=True)
class EndpointOrder:
    """An endpoint request that the controller wants sent. `ev` is as it goes on the wire."""

    op: EndpointOp
    request_id: int
    local_address: bytes
    peer_address: bytes
    format: EvFormat
    ev: Ev
    dscp: int
    reachable: tuple[int, ...] = ()  # port numbers, for a port status update


@dataclass(frozen=True, slots=True)
class Completion:
    qpn: int
    queue: Queue
    wr_id: int
    status: Status
    immediate: int | None = None


@dataclass(frozen=True, slots=True)
class AsyncEvent:
    qpn: int
    kind: str
