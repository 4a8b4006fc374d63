"""Measures a requestor's congestion window from outside.

When the device has data ready and still falls silent, the bytes that it has in flight are its window. A
`Round` runs from one `Quiesced` event to the next, and records the feedback in between and the window before
and after. Consecutive rounds with the same `Signal` form a `Trend`, which shows how the window responds to
that signal.
"""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.nscc_parameters import NsccParameters

_CLEARLY_OVER = 1.25  # times the target delay
_NOTICEABLE = 3  # packets
SLACK_PACKETS = 2  # A window shows only in whole packets, at each end of a step.
# The number of RTT samples by which a delay filter has converged. The consortium's simulator averages
# over about 80, and Ultra Ethernet leaves the filter open.
MATURE = 160


class Delay(Enum):
    FAST = auto()  # under the target
    SLOW = auto()


class RttDistortion(Enum):
    """What could make a device without timestamps take a wrong RTT sample."""

    NONE = auto()
    JUNK = auto()  # The SACK's timestamp field holds a value that must be ignored.
    SERVICE_TIME = auto()
    AMBIGUOUS = auto()  # it is not clear which transmission the SACK is for


class Signal(NamedTuple):
    """The congestion signal that a round's SACKs gave: their ECN marking and their delay."""

    marked: bool
    delay: Delay | None  # None if it is in doubt
    distortion: RttDistortion = RttDistortion.NONE


CONGESTED = Signal(True, Delay.SLOW)
NEUTRAL = Signal(True, Delay.FAST)  # NSCC does not change the window on marks without delay.


class WindowStep(NamedTuple):
    """The window after one kind of feedback, and the bounds that NSCC gives for it, in nominal bytes."""

    cause: str
    before: int
    after: int
    least: float
    most: float
    headroom: int = 0  # for a proportional increase: how far the delay was under the target


@dataclass
class Round:
    """What happened between one `Quiesced` event and the next."""

    before: int = 0  # the window, in nominal bytes
    after: int = 0
    full: bool = False  # it ended in silence, with only the congestion window to hold data back
    began: int | None = None  # the time of its first feedback
    ended: int = 0  # the time of its last feedback or packet
    unanswered_since: int | None = None
    lag: int = 0  # how much longer the device may have measured an RTT than `samples` says
    slowest_start: int = 0  # the longest from a post or from feedback to the packet that it let out
    samples: list[int] = field(default_factory=list)
    marks: set[bool] = field(default_factory=set)
    disguises: set[RttDistortion] = field(default_factory=set)
    stamped: bool = False
    in_order: bool = True  # Otherwise the device may have taken a later SACK before earlier ones.
    delay: Delay | None = None  # None if it is in doubt
    signal: Signal | None = None  # if it held nothing but SACKs of one kind
    delivered: int = 0  # according to the PSNs in SACKs and ACKs
    counted: int = 0  # the same, according to rcvd_bytes
    trimmed: int = 0
    refused: int = 0  # bytes NACKed for reasons other than a trim
    lost: int = 0
    penalties: set[int] = field(default_factory=set)
    restore: bool = False
    stale_sacks: int = 0
    late_nacks: int = 0
    sent: int = 0
    peak: int = 0  # the most in flight just before a packet left
    peak_before_retransmission: int = 0
    step: WindowStep | None = None  # if it shows the effect of one kind of feedback

    @property
    def is_calm(self) -> bool:
        """Whether it showed the window without moving it, as a whole window of neutral SACKs does."""
        return self.signal == NEUTRAL and self.delivered >= self.before

    @property
    def only_sacks(self) -> bool:
        return bool(self.marks) and not (self.trimmed or self.refused or self.lost or any(self.penalties))


@dataclass(eq=False)
class Trend:
    """Consecutive rounds with the same signal, and how the window moved from `start` to `window`."""

    signal: Signal
    start: int
    packet: int  # the nominal size of a full packet
    window: int = 0
    rounds: int = 0
    samples: int = 0
    samples_to_shrink: int = 0
    after_delay: bool = False  # The QP may have had a valid sample over the target, by now.

    @property
    def shrank(self) -> bool:
        return self.window <= self.start - _NOTICEABLE * self.packet

    @property
    def can_shrink(self) -> bool:
        return self.start >= 2 * _NOTICEABLE * self.packet


class Rounds:
    """The current round of one QP, its recent rounds, and their trend."""

    def __init__(self, parameters: NsccParameters) -> None:
        self.profile = parameters.profile
        self.max_cwnd = parameters.max_cwnd
        self.target_delay = parameters.target_delay
        self.packet = parameters.packet
        self.link_scale = parameters.link_scale
        self.now = Round()
        self.past: deque[Round] = deque(maxlen=16)
        self.trend: Trend | None = None
        self.steps: list[WindowStep] = []
        self.shortest_rtt = WRAP_NS
        self.longest_rtt = 0
        self.had_delay = False  # A valid sample may have been over the target.
        # A trim, NACK, loss or penalty may have called for quick adapt, which is yet to act.
        self.armed = False
        self.cancelled = 0  # bytes that were NACKed, and then acknowledged before they were sent again
        self.base_in_doubt = False  # A sample under the base RTT moves the maximum window and the target.
        self.before_penalty: int | None = None  # the window that restore_cwnd would bring back

    def note_feedback(self, time: int) -> None:
        self.now.began = time if self.now.began is None else self.now.began
        self.now.ended = time
        if self.now.unanswered_since is None:
            self.now.unanswered_since = time

    def note_response(self, time: int) -> None:
        """Records a packet or a sentinel's answer, which shows that earlier feedback reached the device."""
        now = self.now
        if now.unanswered_since is not None:
            now.lag, now.unanswered_since = max(now.lag, time - now.unanswered_since), None

    def note_sample(self, rtt: int, distortion: RttDistortion, *, stamped: bool) -> None:
        self.now.samples.append(rtt)
        self.now.disguises.add(distortion)
        self.now.stamped |= stamped

    def close(self, window: int, doubt: int, *, full: bool) -> Round:
        """Ends the current round with `window` bytes in flight, updates the trend, and returns the round."""
        done = self.now
        done.after, done.full = window, full
        done.slowest_start = max(done.slowest_start, done.lag)
        done.lag += doubt
        done.in_order = not doubt
        self.longest_rtt = max(self.longest_rtt, max(done.samples, default=0) + done.lag)
        self.shortest_rtt = min([self.shortest_rtt, *done.samples])
        done.delay = delay = self._delay(done)
        self.had_delay |= delay is not Delay.FAST and bool(done.disguises - {RttDistortion.AMBIGUOUS})
        if full and done.only_sacks and not (done.stale_sacks or done.restore) and len(done.marks) == 1:
            done.signal = Signal(
                min(done.marks),
                delay,
                max(done.disguises, key=lambda each: each.value, default=RttDistortion.NONE),
            )
        if done.signal and done.signal.delay and self._shows_its_start(done.signal):
            if self.trend is None or self.trend.signal != done.signal:
                self.trend = Trend(done.signal, done.before, self.packet)
            self.trend.window, self.trend.after_delay = window, self.had_delay
            self.trend.rounds += 1
            self.trend.samples += len(done.samples)
            if self.trend.shrank and not self.trend.samples_to_shrink:
                self.trend.samples_to_shrink = self.trend.samples
        elif done.marks or done.trimmed or done.lost or not full:
            self.trend = None
        if done.began is not None and not done.only_sacks:
            self.armed = True
        elif self._shows_that_quick_adapt_acted(done):
            self.armed = False
        if any(done.penalties) and self.before_penalty is None:
            self.before_penalty = done.before
        self.past.append(done)
        self.now = Round(before=window)
        return done

    def _shows_its_start(self, signal: Signal) -> bool:
        """Returns whether the bytes that were in flight after the previous round were the window."""
        if not (self.past and self.past[-1].sent):
            return False  # The window may have been well under what was outstanding.
        # Packets that left before a late cut hide it, and the next round would then seem to have made it.
        return not (signal == NEUTRAL and self.past[-1].signal == CONGESTED)

    def _shows_that_quick_adapt_acted(self, done: Round) -> bool:
        """Only quick adapt takes a nearly full window to an eighth with no more than one trim."""
        if not done.is_calm or done.after > self.max_cwnd / 8 + SLACK_PACKETS * self.packet:
            return False
        was_open = any(4 * each.before >= 3 * self.max_cwnd for each in self.past)
        penalised = any(any(each.penalties) for each in self.past)
        undelivered = sum(each.trimmed + each.refused + each.lost for each in self.past)
        return was_open and not penalised and undelivered <= self.packet

    @property
    def interval(self) -> int:
        """The time over which quick adapt counts what is delivered."""
        return self.profile.base_rtt + self.target_delay

    def _delay(self, done: Round) -> Delay | None:
        """Classifies a round's RTT samples against the target delay. Returns None if that is in doubt."""
        if not done.samples:
            return None
        base, least, most = self.profile.base_rtt, min(done.samples), max(done.samples) + done.lag
        self.base_in_doubt |= least < base or (done.stamped and most >= WRAP_NS)
        if self.base_in_doubt or (done.stamped and done.lag >= WRAP_NS // 2):
            return None
        if most - base < self.target_delay:
            return Delay.FAST
        return Delay.SLOW if least - base >= _CLEARLY_OVER * self.target_delay else None
