"""The observations that the rules for a requestor watch.

A rule on a packet or a completion sees the `Sender` as it was before that event was recorded. The periodic
observations, such as `CountsDue`, include the packet that prompted them.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from mrc_conformance.judge import assumptions
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.observations import CAUGHT_UP, OVERDUE, Assumed, Observation
from mrc_conformance.judge.trackers.requestor.clock import ClockStep
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.judge.trackers.requestor.records import Copy, Disturbance, FatalError, Track, Work
from mrc_conformance.judge.trackers.requestor.rounds import Round, Rounds
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.device import Capability, Completion, EndpointOrder, QpState
from mrc_spec.evs import Ev, EvEvent, EvProfile
from mrc_spec.packets import EndpointRequest, Probe, Write


@dataclass(slots=True)
class OnSender(Observation):
    """The base of the observations about one requestor QP."""

    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    sender: Sender


class Misplacement(Enum):
    """Why a packet is not where the posted work puts it."""

    NOT_POSTED = auto()
    TS_BIT = auto()  # The right RETH is in the frame, but not where BTH.ts puts it.
    AFTER_PROBE = auto()  # as if a probe had used up a PSN


@dataclass(slots=True)
class Misplaced(OnSender):
    """Made for a QP's first write that does not line up with the posted work, or with its own lengths."""

    ASSUMES: ClassVar[Assumed] = ()
    copy: Copy
    misplacement: Misplacement


@dataclass(slots=True)
class Transmitted(OnSender):
    """Made, as `NewPsn` or `Repeated`, for each write packet of a requestor QP."""

    copy: Copy


@dataclass(slots=True)
class NewPsn(Transmitted):
    """Made for the first untrimmed copy of each PSN to arrive."""

    ASSUMES: ClassVar[Assumed] = ()
    payload_size: int  # on the wire
    final: bool  # It ends its message: by the posted work, or else by its opcode.


@dataclass(slots=True)
class FirstSeen(NewPsn):
    """Made in place of `NewPsn` where the trace shows the work request that the PSN belongs to."""

    work: Work
    offset: int  # into the message
    size: int  # the size that the payload should have


@dataclass(slots=True)
class Repeated(Transmitted):
    """Made for each further copy of a PSN, while `track.latest` is still the previous copy."""

    track: Track
    by_timer: bool  # the timer may be the cause


@dataclass(slots=True)
class RepeatedLate(OnSender):
    """Made in place of `Repeated` when only a hash is left of the first copy."""

    ASSUMES: ClassVar[Assumed] = ()
    copy: Copy
    same_content: bool


@dataclass(slots=True)
class SentAfterError(OnSender):
    """Made for a write that a capture shows to leave a settle time or more after a fatal NAK or NACK."""

    copy: Copy
    error: Frame


@dataclass(slots=True)
class Adjacent(Observation):
    """Made when both of two writes with consecutive PSNs have been seen."""

    index: int  # of `after`
    before: Write
    after: Write


@dataclass(slots=True)
class Continued(Adjacent):
    """Made in place of `Adjacent` when the opcodes put the two writes in one message."""


@dataclass(slots=True)
class Ended(Observation):
    """Made for a Last packet if the packet that its dmalen points to as the First has been seen."""

    index: int
    last: Write
    packets: int
    first: Write


@dataclass(slots=True)
class NextImmediate(Observation):
    """Made for the final packet of a WriteIMM that follows an earlier WriteIMM on its connection."""

    index: int
    earlier: Write
    later: Write
    consecutive: bool  # every packet between them was seen, and none had an immediate value


@dataclass(slots=True)
class TimedOut(OnSender):
    """Made when the only outstanding packet is retransmitted with no feedback since its previous copy."""

    ASSUMES: ClassVar[Assumed] = (assumptions.SHORT_TIMEOUT, assumptions.TIMER_RANGE)
    track: Track
    at_most: int  # nanoseconds that the device waited
    at_least: int


@dataclass(slots=True)
class ClockStepped(OnSender):
    """Made for each timestamped first transmission that follows another on the same port."""

    ASSUMES: ClassVar[Assumed] = ()
    step: ClockStep


@dataclass(slots=True)
class Probed(OnSender):
    """Made for each reliability probe from a requestor QP."""

    ASSUMES: ClassVar[Assumed] = ()
    frame: Frame
    probe: Probe
    path: Ev


@dataclass(slots=True)
class CountsDue(OnSender):
    """Made after every `STRETCH` first transmissions, so that rules can check the use of EVs."""

    ASSUMES: ClassVar[Assumed] = (assumptions.CONTROL_DELAY, assumptions.EV_STATISTICS)


@dataclass(slots=True)
class InEpisode(OnSender):
    """Made with each `CountsDue` and `Audited`, during or after trouble on some of the QP's paths."""

    ASSUMES: ClassVar[Assumed] = (*CAUGHT_UP, assumptions.EV_STATISTICS)
    episode: Episode
    audited: bool  # made with `Audited`


@dataclass(slots=True)
class Silent(OnSender):
    """Made when the device has quiesced and has stopped sending data, for each QP that has not failed."""


@dataclass(slots=True)
class RoundEnded(OnSender):
    """Made when the device has quiesced, for each QP under NSCC that sent data or got feedback."""

    ASSUMES: ClassVar[Assumed] = (*CAUGHT_UP, assumptions.NSCC)
    rounds: Rounds
    round: Round


@dataclass(slots=True)
class SendCompleted(OnSender):
    """Made for each completion on a send queue."""

    ASSUMES: ClassVar[Assumed] = ()
    completion: Completion
    work: Work | None  # None if no incomplete work request has its wr_id


@dataclass(slots=True)
class Audited(OnSender):
    """Made when the QP's state is read after the device has quiesced and its completions are drained."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    idle: int  # nanoseconds since it last sent data, or was given work or feedback

    @property
    def overdue(self) -> bool:
        """Whether the QP has not failed, and has been idle for all the time allowed for what it owes."""
        return self.state is QpState.READY and self.sender.sound and self.idle >= self.sender.patience


@dataclass(slots=True)
class FatalErrorDue(OnSender):
    """Made after `Audited` if something has happened that must put the QP in ERROR."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    fatal_error: FatalError


@dataclass(slots=True)
class GaveUp(OnSender):
    """Made after `Audited` if the QP has failed and its retries may have been used up."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    track: Track


@dataclass(slots=True)
class StoppedWithoutCause(OnSender):
    """Made after `Audited` if the QP has stalled or failed with nothing to justify that."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    how: str
    disturbance: Disturbance | None


@dataclass(slots=True)
class Finished(OnSender):
    """Made after `Audited` if all of the QP's work requests have succeeded."""


@dataclass(slots=True)
class CapabilityUsed(Observation):
    """Made when the tester has made the plainest call that uses a declared capability."""

    capability: Capability
    refusal: str | None


@dataclass(slots=True)
class UnsupportedTried(OnSender):
    """Made when the tester has tried to post an operation that MRC does not support."""

    ASSUMES: ClassVar[Assumed] = ()
    operation: str
    refused: bool


@dataclass(slots=True)
class ProfileTried(Observation):
    """Made when the tester has offered the device an EV profile."""

    profile: EvProfile
    refused: bool
    widest_taken: bool  # The device has already accepted a full-width profile of this format.


@dataclass(slots=True)
class EvAnnounced(OnSender):
    """Made when the device raises an EV event, for the first QP that uses the EV's profile."""

    event: EvEvent


@dataclass(slots=True)
class EndpointAsked(Observation):
    """Made for each endpoint request from the device."""

    frame: Frame
    request: EndpointRequest
    order: EndpointOrder | None  # the controller's order with the same id


@dataclass(slots=True)
class OrderIgnored(Observation):
    """Made when completions have been drained, for each ordered endpoint request that was never sent."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    order: EndpointOrder
