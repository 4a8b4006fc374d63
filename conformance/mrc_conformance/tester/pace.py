"""How long the tester waits for a device.

A pace starts with the profile's values, and is lengthened to suit the latency that the device shows. To prove
a finding that rests on a wait, `runner.proof` runs the case again "at the bounds", with waits as long as the
specification allows. A value that the profile declares is never raised.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, log2
from typing import Any

from mrc_conformance.device.profile.model import Profile, Timing
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.judge.trackers.context import Facts
from mrc_spec.constants import MAX_TIMEOUT, TIMEOUT_UNIT_NS
from mrc_spec.device import QpAttributes
from mrc_spec.psn import MPR_UNIT

FIELDS = {
    assumptions.CONTROL_DELAY: "control_delay_ns",
    assumptions.REPLY_TIMEOUT: "reply_timeout_ns",
    assumptions.SETTLE: "settle_ns",
    assumptions.SHORT_TIMEOUT: "short_timeout",
    assumptions.FAILOVER_TIME: "failover_ns",
    assumptions.FAILOVER_LOSSES: "failover_losses",
    assumptions.LOSS_PACKETS: "loss_packets",
}
WAITS = (assumptions.CONTROL_DELAY, assumptions.REPLY_TIMEOUT, assumptions.SETTLE)
LONGEST_SHORT_TIMEOUT = 19  # five doublings are left below the cap, for the cases about backoff
_MOST_TIMEOUTS = 32  # seven linear retries, 24 exponential ones and the first transmission
_SETTLE_IN_LATENCIES = 3
_TIMER_IN_LATENCIES = 32
# In units of a declared latency. A wait that proves too short is lengthened, as a default one is.
_SCALED_WAITS = {"settle_ms": 1.25, "reply_timeout_ms": 32, "failover_ms": 512}
_SCALED_TIMER = 8
_BEHIND_A_QUEUE = 64
_LEAST_LATENCY_NS = 500  # Timestamps count 128 ns, and a shorter round trip would drown in their rounding.
# Shares of a requestor's ACK timeout. Together they leave the timer just short of running out.
_FOR_WHAT_IS_OWED = 0.9
_FOR_PAUSES = 0.06


def _exponent(nanoseconds: float) -> int:
    """Returns the timeout exponent of the shortest timeout that is at least this long."""
    return max(ceil(log2(max(nanoseconds, 1) / TIMEOUT_UNIT_NS)), 0)


def scaled_to(profile: Profile, latency_ns: int | None) -> Profile:
    """Returns the profile with the waits that it does not set scaled to a declared latency."""
    if latency_ns is None:
        return profile
    unit = max(latency_ns, _LEAST_LATENCY_NS)
    scaled: dict[str, Any] = {key: times * unit / 1e6 for key, times in _SCALED_WAITS.items()}
    scaled["short_timeout"] = min(_exponent(_SCALED_TIMER * unit), LONGEST_SHORT_TIMEOUT)
    unset = {key: value for key, value in scaled.items() if key not in profile.given}
    return replace(profile, timing=replace(profile.timing, latency_ns=latency_ns, **unset))


@dataclass(frozen=True)
class Pace:
    """The waits, timers and counts that one attempt at a case uses."""

    settle_ns: int
    reply_timeout_ns: int
    control_delay_ns: int
    short_timeout: int
    failover_ns: int
    failover_losses: int
    loss_packets: int
    ours: frozenset[Assumption]  # the assumptions that the device has not declared
    declared_latency_ns: int | None = None
    # For each assumption of ours that has been raised to a bound of the specification, that bound.
    bounds: Mapping[Assumption, Assumption] = field(default_factory=dict)
    # What the device has shown
    latency_ns: int = 0
    jitter_ns: int = 0
    completion_lag_ns: int = 0
    # The settings of a QP whose timer is not to run out
    long_timeout: int = MAX_TIMEOUT
    linear_retries: int = 7
    exponential_retries: int = 7
    # These are set only at the bounds.
    budget_ns: int = 0  # the wait for what is owed while no timer runs
    pause_ns: int | None = None  # the longest pause while a timer runs
    reply_pause_ns: int = 0  # in a requestor's case, the pause for replies to the tester's own requests
    earlier_timeout: int | None = None  # the short timeout of the case's first attempt
    only_if_idle: bool = False  # the waits are too long for a device that keeps sending

    @classmethod
    def of(cls, profile: Profile, ours: frozenset[Assumption]) -> "Pace":
        timing, limits = profile.timing, profile.limits
        return cls(
            timing.settle_ns,
            timing.reply_timeout_ns,
            timing.control_delay_ns,
            timing.short_timeout,
            timing.failover_ns,
            limits.failover_losses,
            limits.loss_packets,
            ours,
            timing.latency_ns,
        )

    @property
    def longest_wait_ns(self) -> int:
        return max(self.reply_timeout_ns, self.budget_ns)

    def applied_to(self, facts: Facts) -> Facts:
        """Returns the facts with this pace's values, so that the rules know how long the tester waited."""
        return replace(
            facts,
            ours=self.ours,
            bounds=self.bounds,
            latency_ns=self.latency_ns,
            jitter_ns=self.jitter_ns,
            patience_ns=self.reply_timeout_ns,
            budget_ns=self.budget_ns,
            earlier_timeout=self.earlier_timeout,
            loss_packets=self.loss_packets,
            failover_losses=self.failover_losses,
            failover_ns=self.failover_ns,
        )

    def _at_least(self, values: Mapping[Assumption, float]) -> "Pace":
        """Returns a pace with at least these values, except where the profile declares its own."""
        raised: dict[str, Any] = {
            FIELDS[each]: max(getattr(self, FIELDS[each]), int(value))
            for each, value in values.items()
            if each in self.ours
        }
        return replace(self, **raised)

    def for_latency(self, longest: int) -> "Pace":
        """Returns a pace whose pauses and timers suit a device that has taken `longest` ns to react."""
        longest = max(longest, self.latency_ns)
        if longest <= (self.declared_latency_ns or -1):
            return replace(self, latency_ns=longest)
        paced = self._at_least(
            {
                assumptions.SETTLE: _SETTLE_IN_LATENCIES * longest,
                assumptions.REPLY_TIMEOUT: _SETTLE_IN_LATENCIES**2 * longest,
                assumptions.SHORT_TIMEOUT: min(
                    _exponent(_TIMER_IN_LATENCIES * longest), LONGEST_SHORT_TIMEOUT
                ),
            }
        )
        return replace(paced, latency_ns=longest)

    def widened(self, widen: Collection[Assumption], doublings: int, limit: "Pace") -> "Pace":
        """Returns a pace with each value in `widen` doubled `doublings` times, up to that in `limit`."""

        def doubled(each: Assumption) -> int:
            value: int = getattr(self, FIELDS[each]) or self.settle_ns >> 3
            wider = value + doublings if each is assumptions.SHORT_TIMEOUT else value << doublings
            return min(wider, int(getattr(limit, FIELDS[each])))

        return self._at_least({each: doubled(each) for each in widen})

    def _to_bounds(
        self, values: Mapping[Assumption, float], named: Mapping[Assumption, Assumption]
    ) -> "Pace":
        """Returns a pace raised to `values`, noting the bound of each. `named` overrides the usual bound."""
        bounds = {each: named.get(each, assumptions.BOUNDS[each]) for each in values if each in self.ours}
        budget = self.budget_ns if assumptions.REPLY_TIMEOUT in self.ours else 0
        return replace(self._at_least(values), bounds=bounds, budget_ns=budget)

    def _with_budget(self, timeout: int, *, idling_is_free: bool) -> "Pace":
        """Returns a pace with the retry budget of a QP that has this timeout.

        Where waiting costs real time, the QP gets only one retry, so that its budget can be waited out.
        """
        linear, exponential = (self.linear_retries, self.exponential_retries) if idling_is_free else (1, 0)
        qp = QpAttributes(
            b"", b"", 0, timeout=timeout, linear_retries=linear, exponential_retries=exponential
        )
        return replace(
            self,
            linear_retries=linear,
            exponential_retries=exponential,
            budget_ns=qp.retry_budget_ns,
            only_if_idle=idling_is_free,
        )

    def at_the_declared_latency(self, *, requestor: bool) -> "Pace | None":
        """Returns a pace that leaves a device its declared latency behind a full queue, or None.

        Loss detection and path selection run on timers of their own, which that latency does not bound. So
        what a requestor owes, and failover, get their unscaled defaults and stay assumptions of ours.
        """
        if self.declared_latency_ns is None:
            return None
        wait = _BEHIND_A_QUEUE * max(self.declared_latency_ns, self.latency_ns, _LEAST_LATENCY_NS)
        values: dict[Assumption, float] = dict.fromkeys(WAITS, wait)
        values[assumptions.SHORT_TIMEOUT] = min(_exponent(_SCALED_TIMER * wait), LONGEST_SHORT_TIMEOUT)
        paced = self._at_least({assumptions.FAILOVER_TIME: Timing().failover_ns, **values})
        if requestor:
            paced = paced._at_least({assumptions.REPLY_TIMEOUT: Timing().reply_timeout_ns})
            del values[assumptions.REPLY_TIMEOUT]
        if self.latency_ns > 2 * self.declared_latency_ns:
            return paced  # A sentinel is two requests, and even those took longer than the device declares.
        return replace(paced, bounds={each: assumptions.LATENCY for each in values if each in self.ours})

    def at_bounds_for_a_responder(self, timeout: int, *, idling_is_free: bool) -> "Pace":
        """Returns a pace in which each wait lasts the QP's whole retry budget."""
        pace = self._with_budget(timeout, idling_is_free=idling_is_free)
        return pace._to_bounds(dict.fromkeys(WAITS, pace.budget_ns), {})

    def at_bounds_for_a_switch(self, timeout: int) -> "Pace":
        """Returns a pace that waits a whole ACK timeout for a frame to come out."""
        owed = assumptions.REPLY_TIMEOUT
        return self._to_bounds({owed: TIMEOUT_UNIT_NS << timeout}, {owed: assumptions.ACK_TIMEOUT})

    def at_bounds_for_a_requestor(
        self, doubts: Collection[Assumption], pauses: int, timeout: int, max_mpr: int, *, idling_is_free: bool
    ) -> "Pace":
        """Returns the slowest pace at which all of a case's waiting ends before the ACK timer runs out.

        `pauses` is the number of times that the case waits for silence. If the reply timeout is in `doubts`,
        most of the timer's period goes to waiting for what the device owes. Otherwise it goes to the pauses.
        """
        roomy = _exponent(4 * max(pauses * self.settle_ns, self.reply_timeout_ns))
        timeout = MAX_TIMEOUT if idling_is_free else min(max(timeout, roomy), MAX_TIMEOUT)
        pace = replace(self._with_budget(timeout, idling_is_free=idling_is_free), long_timeout=timeout)
        timer = TIMEOUT_UNIT_NS << timeout
        pause = timer * (_FOR_PAUSES if assumptions.REPLY_TIMEOUT in doubts else _FOR_WHAT_IS_OWED) / pauses
        short = LONGEST_SHORT_TIMEOUT if idling_is_free else max(timeout - 6, self.short_timeout + 2)
        values = {
            assumptions.SETTLE: pause,
            assumptions.CONTROL_DELAY: pace.budget_ns,
            assumptions.REPLY_TIMEOUT: timer * _FOR_WHAT_IS_OWED,
            assumptions.SHORT_TIMEOUT: min(short, LONGEST_SHORT_TIMEOUT),
        }
        # These make a case much longer, so they are raised only where a finding rests on them.
        costly = {
            assumptions.FAILOVER_TIME: pace.budget_ns,
            assumptions.FAILOVER_LOSSES: _MOST_TIMEOUTS,
            assumptions.LOSS_PACKETS: max_mpr * MPR_UNIT - 16,
        }
        values |= {each: value for each, value in costly.items() if each in doubts}
        if not any(each in doubts for each in WAITS):
            # Long pauses would let a short timer run out.
            del values[assumptions.SETTLE], values[assumptions.CONTROL_DELAY]
        elif assumptions.SETTLE in self.ours:
            # The requestor's timer sets no bound on the device's replies as a responder.
            pace = replace(pace, reply_pause_ns=pace.budget_ns)
        return replace(pace, pause_ns=round(pause), earlier_timeout=self.short_timeout)._to_bounds(
            values, {assumptions.SETTLE: assumptions.ACK_TIMEOUT}
        )
