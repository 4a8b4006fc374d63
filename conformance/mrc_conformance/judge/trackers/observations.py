"""What rules look at. A rule for a class also sees its subclasses."""

from dataclasses import dataclass
from typing import ClassVar

from mrc_conformance.judge.assumptions import CONTROL_DELAY, REPLY_TIMEOUT, SETTLE, Assumption
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Known, NakCause
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import Context
from mrc_spec.decode import FrameError
from mrc_spec.device import Completion, QpAttributes, QpState, Region
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Foreign, Nack, Packet, Sack, Write

Assumed = tuple[Assumption, ...]
# The device has acted on every frame and control call before the last pause.
CAUGHT_UP = (SETTLE, CONTROL_DELAY)
OVERDUE = (*CAUGHT_UP, REPLY_TIMEOUT)  # It has also had its time for all else that it owes.


@dataclass(slots=True)
class Observation:
    ASSUMES: ClassVar[Assumed] = ()
    context: Context
    frame_number: int | None


@dataclass(slots=True)
class Malformed(Observation):
    error: FrameError


@dataclass(slots=True)
class Sent(Observation):
    """Any well-formed frame from the device."""

    frame: Frame
    packet: Packet


@dataclass(slots=True)
class ControlSent(Sent):
    """One that carries no data."""


def sent(context: Context, frame: Frame, packet: Packet) -> Sent:
    return (Sent if isinstance(packet, Write | Foreign) else ControlSent)(
        context, frame.number, frame, packet
    )


@dataclass(slots=True)
class Replied(Observation):
    """A SACK, NACK, ACK or NAK, and the connection that it most likely belongs to."""

    frame: Frame
    packet: Packet
    connection: Connection | None


@dataclass(slots=True)
class OnConnection(Observation):
    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    connection: Connection


@dataclass(slots=True)
class FeedbackSeen(OnConnection):
    """A SACK or a NACK."""

    ASSUMES: ClassVar[Assumed] = ()  # What it repeats of its trigger does not depend on time.
    trigger: Arrival | None
    named: bool  # the trigger is the packet that it names, by PSN or probe id
    loose: bool  # the trigger is one that it need not, or cannot, name (readings R15 and R34)
    elapsed: int  # nanoseconds since the trigger was sent
    entropy: int
    context_ids: tuple[int, int]
    timestamp: int


@dataclass(slots=True)
class SackSeen(FeedbackSeen):
    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    sack: Sack
    cack: int
    base: int
    known: Known  # what it has to reflect
    bit_orders: dict[str, int]  # the options of reading R5 under which its bitmap is true, and the bitmap
    rcvd_bytes_fits: set[str] | None  # the options of reading R22; None where nothing can be said
    overclaims: str | None  # the requirement that it breaks by reporting more than can have arrived


@dataclass(slots=True)
class NackSeen(FeedbackSeen):
    nack: Nack


@dataclass(slots=True)
class AckSeen(OnConnection):
    ack: Ack
    index: int


@dataclass(slots=True)
class NakSeen(OnConnection):
    nak: Ack
    index: int
    faults: list[NakCause]  # those that its syndrome answers


@dataclass(slots=True)
class OnArrival(OnConnection):
    arrival: Arrival


@dataclass(slots=True)
class Accepted(OnArrival):
    """A cumulative acknowledgement has covered a valid packet."""


@dataclass(slots=True)
class Rejected(OnArrival):
    """The device dropped a packet that it had to take, or raised an error that nothing had earned."""

    how: str
    syndrome: int | None = None


@dataclass(slots=True)
class Closed(OnArrival):
    """Whatever this arrival was owed is now overdue."""


@dataclass(slots=True)
class Quiet(OnConnection):
    """The trace has settled. `connection.live` still holds the arrivals since it last did."""


@dataclass(slots=True)
class FaultWaived(OnConnection):
    fault: NakCause


@dataclass(slots=True)
class Placement(OnArrival):
    """Memory was read, and shows whether this arrival's payload is there."""

    placed: bool


@dataclass(slots=True)
class StrayBytes(Observation):
    """Memory holds a byte that no packet explains."""

    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    region: Region
    offset: int
    found: int
    expected: int


@dataclass(slots=True)
class CompletionSeen(OnConnection):
    """A successful receive completion."""

    ASSUMES: ClassVar[Assumed] = ()
    completion: Completion
    due: Arrival | None  # the earliest WriteIMM that has yet to complete
    source: Arrival | None  # an arrival that carried its immediate value
    source_pending: bool  # that arrival is a WriteIMM that had yet to complete


@dataclass(slots=True)
class CompletionMissing(OnArrival):
    ASSUMES: ClassVar[Assumed] = OVERDUE


@dataclass(slots=True)
class StateSeen(OnConnection):
    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState


@dataclass(slots=True)
class SetUp(Observation):
    """A QP was connected, or the device refused to."""

    connected: list[QpAttributes]  # all of them so far
    refused: QpAttributes | None = None
    message: str = ""


@dataclass(slots=True)
class Exchange:
    frame: Frame
    request: EndpointRequest
    alone: bool
    answered: bool = False


@dataclass(slots=True)
class EndpointAnswer(Observation):
    frame: Frame
    response: EndpointResponse
    exchange: Exchange | None  # found by its id


@dataclass(slots=True)
class ExchangeClosed(Observation):
    ASSUMES: ClassVar[Assumed] = OVERDUE
    exchange: Exchange
