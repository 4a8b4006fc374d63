"""A trace: the frames and control events of one run, in time order. It is all that the judge sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from zlib_ng.zlib_ng import crc32

from mrc_conformance.device.clocks import Stamp
from mrc_spec.decode import FrameError
from mrc_spec.device import (
    AsyncEvent,
    Capability,
    CcProfile,
    Completion,
    EndpointOrder,
    QpAttributes,
    QpState,
    Refusal,
    Region,
    Setting,
    WriteRequest,
)
from mrc_spec.evs import Ev, EvEvent, EvProfile, EvState
from mrc_spec.packets import Packet, Write

FCS_SIZE = 4  # A capture may include the Ethernet FCS at the end of each frame.


@dataclass(slots=True)
class Frame:
    number: int  # from 1, as in Wireshark
    time: int  # nanoseconds
    port: int
    from_device: bool
    data: bytes
    content: Packet | FrameError
    sentinel: bool = False  # part of the tester's liveness check; recorded but not judged
    uncaptured: int = 0  # bytes that a capture left off the end
    repeated: bool = False  # A mirror or the network has copied an earlier frame.
    payload_crc: int | None = None  # of a write, once it is needed or the payload is dropped
    intake: int = 0  # For a simulator's frame, when its bus had carried in all of the tester's so far.
    stamp: Stamp | None = None  # on a real interface; finer than `time`, and on a scale of its own


def note_payload_crc(frame: Frame, packet: Write) -> int | None:
    """Returns a CRC of the payload, or None if a capture has cut it. The frame keeps the value."""
    if frame.payload_crc is None and (not frame.uncaptured or len(packet.payload) == packet.payload_size):
        frame.payload_crc = crc32(packet.payload)
    return frame.payload_crc


@dataclass(frozen=True, slots=True)
class Connected:
    qpn: int
    attributes: QpAttributes
    srv6: bool = False  # its EV profile is an SRv6 one
    # A profile is given only if it was created for this trace, so that its settings are known and it carries
    # no earlier state.
    ev_profile: EvProfile | None = None
    cc_profile: CcProfile | None = None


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
    """A test hook told the device to refuse the QP's next write packet."""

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

    By this point the device has processed all that was sent to it, and every reply that it owes is overdue.
    """

    silence: int
    pinged: bool = True  # Otherwise the tester sent nothing at all, and the sentinel is asked afterwards.


@dataclass(frozen=True, slots=True)
class Overdue:
    """The device is still busy, but it has had the settle time for every request up to this frame."""

    through: int


@dataclass(frozen=True, slots=True)
class PeerReadings:
    """The option of each reading that the device's peer follows when it builds feedback."""

    options: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class WritePosted:
    qpn: int
    request: WriteRequest
    data: bytes | None  # None if the local key does not cover the buffer
    time: int  # no later than the moment of posting


@dataclass(frozen=True, slots=True)
class UnsupportedPosted:
    qpn: int
    operation: str
    refused: bool


@dataclass(frozen=True, slots=True)
class ReceivedBytesPreset:
    """A test hook set the rcvd_bytes of a QP that has received nothing."""

    qpn: int
    rcvd_bytes: int


@dataclass(frozen=True, slots=True)
class QpUnready:
    """A QPN that must take no packet, since its QP is yet to be connected or has been destroyed."""

    qpn: int
    destroyed: bool


@dataclass(frozen=True, slots=True)
class Forgotten:
    """Stands for a frame that was judged, and is no longer kept."""


@dataclass(frozen=True, slots=True)
class CountersPreset:
    qpn: int
    rcvd_bytes: int


@dataclass(frozen=True, slots=True)
class EvProfileOffered:
    profile: EvProfile
    refused: bool


@dataclass(frozen=True, slots=True)
class CapabilityTried:
    """The tester made the plainest call that uses a capability which the device declares."""

    capability: Capability
    refusal: str | None


@dataclass(frozen=True, slots=True)
class EvStateSet:
    ev_profile_id: int
    ev: Ev
    state: EvState


@dataclass(frozen=True, slots=True)
class Notified:
    event: AsyncEvent | EvEvent


@dataclass(frozen=True, slots=True)
class EndpointOrdered:
    """The controller told the device to send an endpoint request."""

    order: EndpointOrder


class Trouble(StrEnum):
    """What keeps some of a QP's paths from ordinary use."""

    DEAD = "dead"
    CONGESTED = "congested"  # every packet is marked
    TRIMMING = "trimming"
    TRIMMING_LASTHOP = "trimming at the last hop"
    REPORTED_BAD = "reported bad"
    DENIED = "denied"
    DISABLED = "disabled"
    DOWN_AT_PEER = "reported down"


@dataclass(frozen=True, slots=True)
class PathsChanged:
    """From this time on the network gives these paths this trouble. None means that it has ended."""

    qpn: int
    paths: frozenset[Ev]
    trouble: Trouble | None
    time: int


@dataclass(frozen=True, slots=True)
class Quiesced:
    """The device has acted on all feedback so far, and all that it sent by `time` has been seen."""

    time: int
    silent: bool  # The device had sent no data for the settle time.


@dataclass(frozen=True, slots=True)
class QueueHeld:
    """From here on, a switch's queues for this DSCP on these ports may be stopped."""

    ports: tuple[int, ...]
    dscp: int


@dataclass(frozen=True, slots=True)
class QueueReleased:
    ports: tuple[int, ...]
    dscp: int


@dataclass(frozen=True, slots=True)
class PortsUnproven:
    """Nothing has ever come out of these ports of a switch, so their cables may be at fault."""

    ports: frozenset[int]


@dataclass(frozen=True, slots=True)
class TranscriptMismatch:
    """The device departed from a step that a golden transcript marks as required."""

    requirement: str
    message: str
    expected: str
    frame: int | None


@dataclass(frozen=True, slots=True)
class Asserted:
    """An extension's case or a story has checked something itself. `trouble` is None if it held."""

    requirement: str
    trouble: str | None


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
    | Overdue
    | PeerReadings
    | WritePosted
    | UnsupportedPosted
    | CountersPreset
    | ReceivedBytesPreset
    | QpUnready
    | Forgotten
    | EvProfileOffered
    | CapabilityTried
    | EvStateSet
    | Notified
    | EndpointOrdered
    | PathsChanged
    | Quiesced
    | QueueHeld
    | QueueReleased
    | PortsUnproven
    | TranscriptMismatch
    | Asserted
)
