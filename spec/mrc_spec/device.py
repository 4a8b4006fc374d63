"""The vocabulary of a device, shaped after OCP's API. The device protocol spells it the same way."""

from dataclasses import dataclass
from enum import StrEnum

from mrc_spec.constants import DEFAULT_P_KEY


class Capability(StrEnum):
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


class Hook(StrEnum):
    """Optional operations that force what traffic cannot."""

    REFUSE_NEXT = "refuse_next"
    SET_PENALTY = "set_penalty"
    SET_MPR = "set_mpr"


class Refusal(StrEnum):
    """The condition that the next write packet is to meet, under Hook.REFUSE_NEXT."""

    NO_BITMAP = "no_bitmap"
    NO_PKT_BUFFER = "no_pkt_buffer"
    NO_RESOURCE = "no_resource"
    PSN_OOR_WINDOW = "psn_oor_window"
    UNEXP_EVENT = "unexp_event"
    BITMAP_ERROR = "bitmap_error"


class Setting(StrEnum):
    """What the specification says can be configured, and OCP's API cannot reach."""

    UDP_PORT = "udp_port"
    DSCP_TRIMMED = "dscp_trimmed"
    DSCP_TRIMMED_LASTHOP = "dscp_trimmed_lasthop"
    FLOW_CONTROL = "flow_control"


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
class Srv6Path:
    """One EV of an SRv6 profile: a port and the uSID container that is the outer destination."""

    port: int
    container: bytes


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
