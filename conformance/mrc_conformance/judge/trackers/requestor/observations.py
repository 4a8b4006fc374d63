"""What the rules about a requestor look at. A rule sees the sender as the event found it."""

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
from mrc_spec.device import Completion, EndpointOrder, QpState
from mrc_spec.evs import Ev, EvEvent, EvProfile
from mrc_spec.packets import EndpointRequest, Probe


@dataclass(slots=True)
class OnSender(Observation):
    ASSUMES: ClassVar[Assumed] = CAUGHT_UP
    sender: Sender


class Misplacement(Enum):
    """Why a packet is not where the posted work puts it."""

    NOT_POSTED = auto()
    TS_BIT = auto()  # its headers are there, four bytes off
    AFTER_PROBE = auto()  # as if a probe had used up a PSN


@dataclass(slots=True)
class Misplaced(OnSender):
    ASSUMES: ClassVar[Assumed] = ()
    copy: Copy
    slip: Misplacement


@dataclass(slots=True)
class Transmitted(OnSender):
    copy: Copy


@dataclass(slots=True)
class FirstSeen(Transmitted):
    """The first copy of a PSN to arrive, and the work request that the PSN belongs to."""

    ASSUMES: ClassVar[Assumed] = ()
    work: Work
    offset: int  # into the message
    size: int  # that its payload should have


@dataclass(slots=True)
class Repeated(Transmitted):
    """`track.latest` is still the copy before."""

    track: Track
    by_timer: bool  # the timer may be the cause


@dataclass(slots=True)
class TimedOut(OnSender):
    """The only outstanding packet went again, with nothing heard since it last did."""

    ASSUMES: ClassVar[Assumed] = (assumptions.SHORT_TIMEOUT, assumptions.TIMER_RANGE)
    track: Track
    at_most: int  # nanoseconds that the device waited
    at_least: int


@dataclass(slots=True)
class ClockStepped(OnSender):
    ASSUMES: ClassVar[Assumed] = ()
    step: ClockStep


@dataclass(slots=True)
class Probed(OnSender):
    ASSUMES: ClassVar[Assumed] = ()
    frame: Frame
    probe: Probe
    path: Ev


@dataclass(slots=True)
class CountsDue(OnSender):
    """Every so many first transmissions, the counts are looked at."""

    ASSUMES: ClassVar[Assumed] = (assumptions.CONTROL_DELAY, assumptions.EV_STATISTICS)


@dataclass(slots=True)
class InEpisode(OnSender):
    """A stretch or an audit, during or after trouble on some paths."""

    ASSUMES: ClassVar[Assumed] = (*CAUGHT_UP, assumptions.EV_STATISTICS)
    episode: Episode
    audited: bool


@dataclass(slots=True)
class Silent(OnSender):
    """It has acted on all feedback, and has stopped sending."""


@dataclass(slots=True)
class RoundEnded(OnSender):
    ASSUMES: ClassVar[Assumed] = (*CAUGHT_UP, assumptions.NSCC)
    rounds: Rounds
    round: Round


@dataclass(slots=True)
class SendCompleted(OnSender):
    ASSUMES: ClassVar[Assumed] = ()
    completion: Completion
    work: Work | None  # None if no incomplete one has its id


@dataclass(slots=True)
class Audited(OnSender):
    """After a lull, completions were drained and the QP's state was read."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    idle: int  # nanoseconds since it last sent data, or was given work or feedback

    @property
    def overdue(self) -> bool:
        """Whether it is sound, and has had all the time that it gets for what it owes."""
        return self.state is QpState.READY and self.sender.sound and self.idle >= self.sender.patience


@dataclass(slots=True)
class FatalErrorDue(OnSender):
    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    fatal_error: FatalError


@dataclass(slots=True)
class GaveUp(OnSender):
    """It ended the connection when its retries may have been used up."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    state: QpState
    track: Track


@dataclass(slots=True)
class StoppedWithoutCause(OnSender):
    """It stopped, or raised an error, with nothing to justify that."""

    ASSUMES: ClassVar[Assumed] = OVERDUE
    how: str
    disturbance: Disturbance | None


@dataclass(slots=True)
class Finished(OnSender):
    """All its work has succeeded."""


@dataclass(slots=True)
class UnsupportedTried(OnSender):
    ASSUMES: ClassVar[Assumed] = ()
    operation: str
    refused: bool


@dataclass(slots=True)
class ProfileTried(Observation):
    profile: EvProfile
    refused: bool
    widest_taken: bool  # one of this format that just fits was accepted before


@dataclass(slots=True)
class EvAnnounced(OnSender):
    event: EvEvent


@dataclass(slots=True)
class EndpointAsked(Observation):
    """An endpoint request from the device."""

    frame: Frame
    request: EndpointRequest
    order: EndpointOrder | None  # the one with its id


@dataclass(slots=True)
class OrderIgnored(Observation):
    ASSUMES: ClassVar[Assumed] = OVERDUE
    order: EndpointOrder
