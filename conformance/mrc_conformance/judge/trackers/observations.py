"""The observations that rules watch: those about any frame, and those about a responder.

A rule for a class also sees its subclasses. `ASSUMES` lists the assumptions that a violation rests on, unless
the rule gives its own. The observations about a requestor are in `requestor.observations`, and those
about a switch in `switch.observations`. Each docstring says when the observation is made, in any trace.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from mrc_conformance.judge.assumptions import CONTROL_DELAY, REPLY_TIMEOUT, SETTLE, Assumption
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Known, NakCause
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import Context, Span
from mrc_spec.decode import FrameError
from mrc_spec.device import Completion, QpAttributes, QpState, Region
from mrc_spec.packets import Ack, EndpointRequest, EndpointResponse, Foreign, Nack, Packet, Sack, Write

Assumed = tuple[Assumption, ...]
# The device has acted on every frame and control call before the last pause.
CAUGHT_UP = (SETTLE, CONTROL_DELAY)
OVERDUE = (*CAUGHT_UP, REPLY_TIMEOUT)  # It has also had its time for all else that it owes.


@dataclass(slots=True)
class Observation:
    """The base of everything that a rule can watch."""

    ASSUMES: ClassVar[Assumed] = ()
    context: Context
    frame_number: int | None


@dataclass(slots=True)
class Malformed(Observation):
    """Made for each frame from the device that cannot be decoded."""

    error: FrameError


@dataclass(slots=True)
class Sent(Observation):
    """Made for each well-formed frame from the device."""

    frame: Frame
    packet: Packet


@dataclass(slots=True)
class ControlSent(Sent):
    """Made in place of `Sent` for a packet that is neither a write nor of an unknown opcode."""


def sent(context: Context, frame: Frame, packet: Packet) -> Sent:
    kind = Sent if type(packet) is Write or type(packet) is Foreign else ControlSent
    return kind(context, frame.number, frame, packet)


@dataclass(slots=True)
class Replied(Observation):
    """Made for each SACK, NACK, ACK or NAK from the device, with the connection that it best fits."""

    frame: Frame
    packet: Packet
    connection: Connection | None


@dataclass(slots=True)
class OnConnection(Observation):
    """The base of the observations about one responder QP."""

    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    connection: Connection


@dataclass(slots=True)
class FeedbackSeen(OnConnection):
    """Made, as `SackSeen` or `NackSeen`, for each SACK or NACK from a responder QP."""

    ASSUMES: ClassVar[Assumed] = ()  # The fields that reflect the trigger do not depend on timing.
    frame: Frame
    trigger: Arrival | None  # the request that the reply answers
    named: bool  # The reply names the trigger, by PSN or probe id.
    loose: bool  # The reply need not, or cannot, name its trigger (readings R15 and R34).
    entropy: int
    context_ids: tuple[int, int]
    timestamp: int
    guessed: bool  # The trigger is the likeliest in a capture, which may have missed the real one.

    @property
    def elapsed(self) -> int:
        """The nanoseconds since the trigger was sent."""
        return self.context.facts.most_between(self.trigger.frame, self.frame) if self.trigger else 0

    @property
    def held(self) -> int:
        """Those of `elapsed` for which the device has surely had the trigger."""
        return self.context.facts.least_held(self.trigger.frame, self.frame) if self.trigger else 0

    @property
    def span(self) -> Span | None:
        """`held` and `elapsed`, from an interface's stamps."""
        return self.context.facts.stamped_span(self.trigger.frame, self.frame) if self.trigger else None


@dataclass(slots=True)
class SackSeen(FeedbackSeen):
    """Made for each SACK from a responder QP, before the connection is updated with it."""

    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    sack: Sack
    cack: int
    base: int  # the index that the bitmap starts at
    known: Known  # the least that the SACK must report
    bit_orders: Mapping[str, int]  # the bitmap under each option of reading R5 that makes it true
    rcvd_bytes_fits: frozenset[str] | None  # the options of reading R22 that fit; None if it cannot be judged
    overclaims: str | None  # the requirement that it breaks by reporting more than can have arrived


@dataclass(slots=True)
class ProbeAnswerSeen(SackSeen):
    """Made in place of `SackSeen` if the SACK has pr set, or its trigger is a probe."""


@dataclass(slots=True)
class NackSeen(FeedbackSeen):
    """Made for each NACK from a responder QP, before the connection is updated with it."""

    nack: Nack


@dataclass(slots=True)
class AckSeen(OnConnection):
    """Made for each transport ACK from a responder QP, before the connection is updated with it."""

    ack: Ack
    index: int


@dataclass(slots=True)
class NakSeen(OnConnection):
    """Made for each transport NAK from a responder QP."""

    nak: Ack
    index: int
    faults: list[NakCause]  # the pending causes that call for this syndrome


@dataclass(slots=True)
class OnArrival(OnConnection):
    """The base of the observations about one request to a responder QP."""

    arrival: Arrival


@dataclass(slots=True)
class Accepted(OnArrival):
    """Made when a cumulative acknowledgement covers a connection's first valid packet with some trait."""


@dataclass(slots=True)
class Rejected(OnArrival):
    """Made when the device is found to have dropped a valid packet, or raised an error without cause."""

    how: str
    syndrome: int | None = None


@dataclass(slots=True)
class Closed(OnArrival):
    """Made once any reply to a request is overdue, unless it is a new write that asks for none."""


@dataclass(slots=True)
class Quiet(OnConnection):
    """Made for each QP when the trace settles, while `connection.live` still holds the epoch's arrivals."""


@dataclass(slots=True)
class FaultWaived(OnConnection):
    """Made when the trace settles and the device has not sent a NAK that was optional."""

    fault: NakCause


@dataclass(slots=True)
class Placement(OnArrival):
    """Made when memory is read, for each write whose payload can be told to be there or not."""

    placed: bool


@dataclass(slots=True)
class StrayBytes(Observation):
    """Made when memory is read and holds a byte that no packet explains."""

    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    region: Region
    offset: int
    found: int
    expected: int


@dataclass(slots=True)
class CompletionSeen(OnConnection):
    """Made for each successful receive completion."""

    ASSUMES: ClassVar[Assumed] = ()
    completion: Completion
    due: Arrival | None  # the earliest WriteIMM that has yet to complete
    source: Arrival | None  # an arrival that carried its immediate value
    source_pending: bool  # that arrival is a WriteIMM that had yet to complete


@dataclass(slots=True)
class CompletionMissing(OnArrival):
    """Made when completions have been drained, for each WriteIMM that should have completed and has not."""

    ASSUMES: ClassVar[Assumed] = OVERDUE


@dataclass(slots=True)
class StateSeen(OnConnection):
    """Made when the tester reads a QP's state."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState


@dataclass(slots=True)
class SetUp(Observation):
    """Made when a QP is connected, or the device refuses to connect one."""

    connected: list[QpAttributes]  # every QP connected so far; empty for a refusal
    refused: QpAttributes | None = None
    message: str = ""


@dataclass(slots=True)
class Exchange:
    """An endpoint request that was sent to the device."""

    frame: Frame
    request: EndpointRequest
    alone: bool  # It queued behind no other request.
    misaddressed: bool = False  # Its destination address is not the device's.
    answered: bool = False


@dataclass(slots=True)
class EndpointAnswer(Observation):
    """Made for each endpoint response from the device."""

    frame: Frame
    response: EndpointResponse
    exchange: Exchange | None  # the request with the same id


@dataclass(slots=True)
class ExchangeClosed(Observation):
    """Made for each endpoint request to the device, answered or not, once its response is due."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    exchange: Exchange
