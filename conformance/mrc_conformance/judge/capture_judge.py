"""The judge for one end of a connection in a capture.

It has the same trackers and rules as a run's. It differs only in how it keeps a violation: as a `Suspicion`,
with what that rests on, since the rest of the capture may yet show that the capture itself is at fault.
"""

from bisect import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from mrc_conformance.judge import trace
from mrc_conformance.judge.assumptions import TAP
from mrc_conformance.judge.engine import Judge, Verdict
from mrc_conformance.judge.needs import OF_A_TAP, Shows
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.registry import Rule
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import gaps
from mrc_conformance.judge.trackers import observations as seen
from mrc_conformance.judge.trackers.arrivals import Arrival
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.requestor import observations as of_a_requestor
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.util.wording import add_message
from mrc_spec.decode import FrameError
from mrc_spec.packets import Packet, Trimmed

TIMELINE_FRAMES = 10
_MOST_REPLIES = 2048
_MOST_OCCASIONS = 4096
_AFTER_A_WAIT = (seen.Closed, seen.Quiet, seen.ExchangeClosed, seen.FaultWaived)


@dataclass(slots=True)
class RecentFrames:
    """What the two ends of a connection have sent lately."""

    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=TIMELINE_FRAMES))
    replies: list[int] = field(default_factory=list)  # their frame numbers
    earlier_replies: int = 0
    has_unchecked_requests: bool = False
    has_unchecked_replies: bool = False

    def add_request(self, frame: Frame, packet: Packet) -> None:
        self.frames.append(frame)
        if packet.icrc_ok is None and type(packet) is not Trimmed:
            self.has_unchecked_requests = True

    def add_reply(self, frame: Frame, packet: Packet) -> None:
        self.frames.append(frame)
        if packet.icrc_ok is None:
            self.has_unchecked_replies = True
        self.replies.append(frame.number)
        if len(self.replies) > _MOST_REPLIES:
            del self.replies[: _MOST_REPLIES // 2]
            self.earlier_replies += _MOST_REPLIES // 2

    def replies_before(self, number: int) -> int:
        return self.earlier_replies + bisect(self.replies, number)


@dataclass(slots=True)
class Suspicion:
    """The first violation of one rule at one end, with a count of those like it."""

    requirement: str
    rule: str
    verdict: Verdict
    broken: Violation
    frame: int | None
    frames: list[Frame]
    of_a_responder: bool
    rests_on: Shows
    a_gap_may_explain: bool
    damage_may_explain: bool  # It involves a frame whose iCRC could not be checked.
    waited: bool  # It fell due because the settle time had passed.
    disorder_may_explain: bool = False
    times_met: int = 0  # by the same rule
    count: int = 0
    occasions: set[object] = field(default_factory=set)  # one for each frame that would have to be missing
    also: list[str] = field(default_factory=list)  # the differing messages of later violations


class CaptureJudge(Judge):
    def __init__(self, facts: Facts, readings: Readings, recent: RecentFrames) -> None:
        super().__init__(facts, readings)
        self.suspicions: dict[tuple[Rule, Verdict, Shows, bool, bool, bool], Suspicion] = {}
        self.first_met: dict[Rule, Frame] = {}
        self._recent = recent
        self._lenient = False

    def check_alone(self, frame: Frame, content: Packet | FrameError, *, whole: bool = True) -> None:
        """Passes a frame only to the rules that need no other. `whole` says that it has all its headers."""
        shows = self.shows
        self.show(shows if whole else shows & ~Shows.HEADERS)
        if isinstance(content, FrameError):
            self.check(seen.Malformed(self.context, frame.number, content))
        else:
            self.check(seen.sent(self.context, frame, content))
        self.show(shows)

    def take_unjudged(self, frame: Frame, packet: Packet) -> None:
        """Updates the trackers with a reply that the rules have already seen a copy of."""
        self._lenient, readings = True, self.context.readings
        self.context.readings = readings.copy()
        self.observer.note_reply(frame, packet)
        self._lenient, self.context.readings = False, readings

    def conclude(self, last: trace.Event) -> None:
        """Feeds the event that ends the capture. Replies may still be on their way, so it can only pass."""
        self._lenient = True
        self.feed(last)
        self._lenient = False

    def note_first_pass(self, rule: Rule, observation: seen.Observation) -> bool:
        about = (each for each in self._recent.frames if each.number == observation.frame_number)
        self.first_met[rule] = next(about, self._recent.frames[-1])
        return True

    def note_violation(self, rule: Rule, broken: Violation, observation: seen.Observation) -> None:
        if self._lenient:
            return
        rests_on, a_gap_may_explain = _grounds(rule, observation)
        if TAP in broken.assumes:
            rests_on, a_gap_may_explain = rests_on | Shows.TAPPED, True
        verdict, number = self.level_of(rule.requirement, broken), broken.frame or observation.frame_number
        unchecked = self._involves_an_unchecked_frame(observation)
        of_state = bool(rests_on & (Shows.SENT | Shows.ARRIVED))
        disorder = (
            of_state
            and isinstance(observation, seen.SackSeen | seen.AckSeen)
            and gaps.is_an_older_state(observation)
        )
        key = rule, verdict, rests_on, a_gap_may_explain, unchecked, disorder
        if key not in self.suspicions:
            frames = self._timeline(observation, number)
            self.suspicions[key] = Suspicion(
                rule.requirement,
                rule.check.__name__,
                verdict,
                broken,
                number or frames[-1].number,
                frames,
                _is_of_a_responder(observation, self._recent.frames[-1]),
                rests_on,
                a_gap_may_explain,
                unchecked,
                isinstance(
                    observation, (*_AFTER_A_WAIT, of_a_requestor.SentAfterError, of_a_requestor.Silent)
                ),
                disorder,
            )
        suspicion = self.suspicions[key]
        suspicion.count += 1
        if broken.message != suspicion.broken.message:
            add_message(suspicion.also, broken.message)
        if len(suspicion.occasions) < _MOST_OCCASIONS:
            suspicion.occasions.add(self._occasion(observation, number))

    def _involves_an_unchecked_frame(self, observation: seen.Observation) -> bool:
        """A request that drew a reply was intact, so of a SACK and its trigger only the SACK counts."""
        if isinstance(observation, seen.Malformed):
            return bool(self._recent.frames[-1].uncaptured)
        if isinstance(
            observation, seen.Sent | seen.Replied | seen.FeedbackSeen | seen.AckSeen | seen.NakSeen
        ):
            return _is_unchecked(self._recent.frames[-1]) or (
                isinstance(observation, seen.SackSeen | seen.AckSeen) and self._recent.has_unchecked_replies
            )
        return self._recent.has_unchecked_requests or self._recent.has_unchecked_replies

    def _occasion(self, observation: seen.Observation, number: int | None) -> object:
        """Returns a value that is the same for all violations that one gap in the capture could explain."""
        if isinstance(observation, of_a_requestor.Repeated | of_a_requestor.TimedOut):
            return observation.track.index
        if isinstance(observation, seen.ExchangeClosed | of_a_requestor.Probed):
            return number
        return self._recent.replies_before(number or self._recent.frames[-1].number)

    def _timeline(self, observation: seen.Observation, number: int | None) -> list[Frame]:
        """Returns the frames that the observation is about, and the connection's last few."""
        if isinstance(observation, seen.ExchangeClosed):
            return [observation.exchange.frame]
        about = [getattr(observation, name, None) for name in ("trigger", "arrival", "exchange")]
        if isinstance(observation, of_a_requestor.Repeated):
            about.append(observation.track.first)
        packets = [getattr(observation, name, None) for name in ("before", "after", "earlier", "first")]
        copies: list[Arrival | Copy] = [
            *(arrival for each in self.observer.connections.values() for arrival in each.history),
            *(
                track.first
                for each in self.observer.senders.by_qpn.values()
                for track in each.tracks.values()
            ),
        ]
        about += [
            each for each in copies if each.frame.number == number or any(each.packet is p for p in packets)
        ]
        return _in_order([*self._recent.frames, *(each.frame for each in about if each)])


def _is_unchecked(frame: Frame) -> bool:
    return (
        isinstance(frame.content, Packet)
        and frame.content.icrc_ok is None
        and type(frame.content) is not Trimmed
    )


def _in_order(frames: Sequence[Frame]) -> list[Frame]:
    return sorted({frame.number: frame for frame in frames}.values(), key=lambda frame: frame.number)


def _is_of_a_responder(observation: seen.Observation, current: Frame) -> bool:
    if isinstance(observation, seen.Sent | seen.Malformed):
        return current.from_device
    return isinstance(
        observation, seen.OnConnection | seen.Replied | seen.EndpointAnswer | seen.ExchangeClosed
    )


def _grounds(rule: Rule, observation: seen.Observation) -> tuple[Shows, bool]:
    """Returns what a violation rests on, and whether a frame that the capture missed could explain it."""
    needed = rule.needs.to_fail
    if (
        isinstance(observation, seen.SackSeen)
        and Shows.SENT in needed
        and gaps.contradicts_itself(observation)
    ):
        return needed & ~OF_A_TAP | Shows.CONNECTION | Shows.PAIRED, False
    if (
        isinstance(observation, seen.FeedbackSeen)
        and observation.guessed
        and needed & (OF_A_TAP | Shows.CONNECTION)
    ):
        return needed | Shows.TAPPED | Shows.CONNECTION, True
    if not needed & OF_A_TAP:
        return needed, False
    if isinstance(observation, seen.SackSeen):
        of_its_state = bool(needed & (Shows.SENT | Shows.ARRIVED)) and Shows.WINDOW not in needed
        return needed | Shows.CONNECTION, of_its_state and gaps.a_gap_may_explain(observation)
    if isinstance(observation, seen.EndpointAnswer):
        return needed, observation.exchange is None or Shows.CLOCK in needed
    return needed | Shows.CONNECTION, not isinstance(
        observation, of_a_requestor.SentAfterError | seen.NakSeen
    )
