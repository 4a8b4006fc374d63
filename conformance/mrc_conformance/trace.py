"""A trace: the frames and control events of one run, in time order. It is all that the judge sees."""

from dataclasses import dataclass
from typing import NamedTuple

from mrc_spec.decode import FrameError
from mrc_spec.device import Completion, QpAttributes, QpState, Refusal, Region, Setting
from mrc_spec.packets import Packet


class WireFrame(NamedTuple):
    """A frame as it came off a port, before it is numbered and decoded."""

    port: int
    time: int  # nanoseconds
    data: bytes


@dataclass(slots=True)
class Frame:
    number: int  # from 1, as in Wireshark
    time: int  # nanoseconds
    port: int
    from_device: bool
    data: bytes
    content: Packet | FrameError
    sentinel: bool = False  # the tester's check that the device is alive: evidence, but not judged


@dataclass(frozen=True, slots=True)
class Connected:
    qpn: int
    attributes: QpAttributes
    srv6: bool = False  # its EV profile is an SRv6 one


@dataclass(frozen=True, slots=True)
class ConnectRefused:
    attributes: QpAttributes
    message: str


@dataclass(frozen=True, slots=True)
class MemoryFilled:
    """Every byte of a region was set to `byte`."""

    region: Region
    byte: int


@dataclass(frozen=True, slots=True)
class MemoryFreed:
    region: Region


@dataclass(frozen=True, slots=True)
class MemoryRead:
    region: Region
    data: bytes


@dataclass(frozen=True, slots=True)
class ReceivePosted:
    qpn: int
    wr_id: int


@dataclass(frozen=True, slots=True)
class Completed:
    completion: Completion


@dataclass(frozen=True, slots=True)
class CompletionsDrained:
    """Every completion that is owed has had its time to appear."""


@dataclass(frozen=True, slots=True)
class StateRead:
    qpn: int
    state: QpState


@dataclass(frozen=True, slots=True)
class RefusalArmed:
    qpn: int
    refusal: Refusal


@dataclass(frozen=True, slots=True)
class PenaltySet:
    qpn: int
    penalty: int


@dataclass(frozen=True, slots=True)
class Configured:
    setting: Setting
    value: int
    qpn: int | None = None


@dataclass(frozen=True, slots=True)
class PortSet:
    port: int
    enabled: bool


@dataclass(frozen=True, slots=True)
class Settled:
    """A sentinel was answered, `silence` nanoseconds passed, and another was answered.

    The device has now processed all that was sent before, and every reply that it owes is overdue.
    """

    silence: int


Event = (
    Frame
    | Connected
    | ConnectRefused
    | MemoryFilled
    | MemoryFreed
    | MemoryRead
    | ReceivePosted
    | Completed
    | CompletionsDrained
    | StateRead
    | RefusalArmed
    | PenaltySet
    | Configured
    | PortSet
    | Settled
)
