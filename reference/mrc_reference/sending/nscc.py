"""NSCC, the congestion control of Ultra Ethernet 1.0.1 §3.6.13, which MRC adopts (§8.2).

Each SACK gives two signals: whether the packet was ECN-marked, and its queueing delay (RTT less base RTT).

             delay under target                       delay at or over target
    no mark  proportional increase (MRC-8.2-1)        fair increase (MRC-8.2-2)
    mark     no decrease; change path (MRC-8.2-4)     multiplicative decrease (MRC-8.2-3)

Increases add up in `pending_growth`, and reach the window about once a round trip. A trim or a loss takes
one packet off the window. Under overload, quick adapt cuts the window to what was delivered (MRC-8.2-5).

Sizes are nominal bytes (UDP length + 40), and times are nanoseconds. alpha, fi, eta and gamma are Ultra
Ethernet's names.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from mrc_spec.device import CcProfile

_REFERENCE_BDP = 150_000  # 100 Gb/s for 12 µs, which the default constants are scaled from
_REFERENCE_DELAY = 12_000
_ABOUT_ZERO = 1000
_AVERAGE_WEIGHT = 0.0125
GAMMA = 0.8
MAX_MD_JUMP = 0.5
QA_GATE = 3


@dataclass(frozen=True, slots=True)
class Parameters:
    mtu: int  # a full packet's nominal size, not its payload
    base_rtt: int
    target_delay: float
    max_cwnd: float
    alpha: float
    fi: float
    eta: float
    fi_scale: float
    quick_adapt: bool
    qa_threshold: float

    @classmethod
    def of(cls, profile: CcProfile, mtu: int, gbps: float, *, trimming: bool) -> "Parameters":
        bdp = profile.max_cwnd / 1.5 if profile.max_cwnd else gbps / 8 * profile.base_rtt
        target = profile.target_delay or profile.base_rtt * (0.75 if trimming else 1)
        scale = bdp / _REFERENCE_BDP
        return cls(
            mtu=mtu,
            base_rtt=profile.base_rtt,
            target_delay=target,
            max_cwnd=max(profile.max_cwnd or 1.5 * bdp, mtu),
            alpha=4 * scale * mtu / _REFERENCE_DELAY,
            fi=5 * scale * mtu if profile.fi is None else profile.fi,
            eta=0.15 * scale * mtu if profile.eta is None else profile.eta,
            fi_scale=0.25 * scale if profile.fi_scale is None else profile.fi_scale,
            quick_adapt=profile.quick_adapt,
            qa_threshold=inf if trimming else 4 * target,
        )


class Signals(NamedTuple):
    """What one SACK tells congestion control."""

    delivered: int
    marked: bool
    rtt: int | None
    penalty: int = 0
    restore: bool = False
    full_size: bool = True  # whether the RTT was measured on a full packet


class Nscc:
    def __init__(self, parameters: Parameters, now: int) -> None:
        self.parameters = parameters
        self.cwnd = self.max_cwnd = parameters.max_cwnd
        self.base_rtt = parameters.base_rtt
        self.average_delay = 0.0
        self.saved_cwnd = 0.0  # while the responder applies a penalty
        self.pending_growth = 0.0  # in bytes squared
        self.bytes_since_adjustment = 0
        self.adjusted_at = self.decreased_at = now
        self.unqueued_bytes = 0
        self.fast = False  # A whole window has met no queue, so the window grows at once.
        self.achieved = 0  # bytes delivered in the present quick-adapt interval
        self.interval_ends: float | None = None
        self.armed = False  # A trim has called for quick adapt.
        self.bytes_to_ignore = self.bytes_ignored = 0

    def on_sack(self, signals: Signals, in_flight: int, now: int) -> None:
        """`in_flight` no longer includes what this SACK delivered."""
        parameters, delivered = self.parameters, signals.delivered
        self.bytes_ignored += delivered
        self.bytes_since_adjustment += delivered
        self.achieved += delivered
        self.apply_penalty(signals, in_flight)
        if signals.rtt is None:
            return
        if signals.full_size:
            self.lower_base(signals.rtt)
        delay = max(signals.rtt - self.base_rtt, 0)
        slow = delay >= parameters.target_delay
        if delay > parameters.target_delay and not signals.marked:
            self.average(self.base_rtt / 4)  # A long delay with no mark is not trusted at its full size.
        else:
            self.average(delay)
        if self.quick_adapt(in_flight, now, marked=signals.marked, urgent=delay > parameters.qa_threshold):
            return
        if signals.marked:
            self.on_marked(slow, now)
        elif slow and not signals.penalty:
            self.fair_increase(delivered)
        elif not signals.penalty:
            self.proportional_increase(delivered, delay)
        self.adjust(now)

    def on_marked(self, slow: bool, now: int) -> None:
        """A mark with little delay is left to path selection."""
        if slow:
            self.multiplicative_decrease(now)

    def on_nack(self, size: int, rtt: int | None, in_flight: int, now: int, *, trimmed: bool) -> None:
        if rtt is not None and not trimmed:
            self.lower_base(rtt)
        if trimmed:
            self.average(self.parameters.base_rtt)  # This stands in for the delay of a full queue.
            self.bytes_ignored += size
            self.armed = True
            if not self.quick_adapt(in_flight, now, marked=True, urgent=True):
                self.shrink_to(self.cwnd - size)

    def on_loss(self, size: int) -> None:
        self.shrink_to(self.cwnd - size)
        self.bytes_ignored += size

    def shrink_to(self, cwnd: float) -> None:
        self.cwnd = max(self.parameters.mtu, cwnd)

    def average(self, delay: float) -> None:
        self.average_delay += _AVERAGE_WEIGHT * (delay - self.average_delay)

    def lower_base(self, rtt: int) -> None:
        """Lowers the base RTT, and the largest window with it.

        Our choice: unlike Ultra Ethernet, we take samples only from full packets. A probe or a trimmed packet
        crosses slow links much sooner, and one such sample would shrink the largest window for good.
        """
        if rtt < self.base_rtt:
            parameters = self.parameters
            self.base_rtt = rtt
            self.max_cwnd = max(parameters.max_cwnd * rtt / parameters.base_rtt, parameters.mtu)

    def apply_penalty(self, signals: Signals, in_flight: int) -> None:
        """The responder can shrink the window (MRC-7.5.1-2), and later restore it (MRC-7.5.1-3)."""
        if signals.penalty:
            self.saved_cwnd = self.saved_cwnd or self.cwnd
            self.shrink_to(min(self.cwnd, in_flight) - signals.penalty * signals.delivered // 128)
        elif signals.restore and self.saved_cwnd:
            self.cwnd, self.saved_cwnd = self.saved_cwnd, 0

    def fair_increase(self, delivered: int) -> None:
        self.pending_growth += self.parameters.fi * delivered

    def proportional_increase(self, delivered: int, delay: int) -> None:
        parameters = self.parameters
        if delay < _ABOUT_ZERO:
            self.unqueued_bytes += delivered
            self.fast = self.fast or self.unqueued_bytes > self.cwnd
        else:
            self.unqueued_bytes = 0
            self.fast = False
        if self.fast:
            self.cwnd = min(self.cwnd + parameters.fi_scale * delivered, self.max_cwnd)
        else:
            self.pending_growth += parameters.alpha * delivered * (parameters.target_delay - delay)

    def multiplicative_decrease(self, now: int) -> None:
        self.fast, self.unqueued_bytes = False, 0
        excess = self.average_delay - self.parameters.target_delay
        if excess > 0 and now - self.decreased_at > self.base_rtt:
            self.decreased_at = now
            self.shrink_to(self.cwnd * max(MAX_MD_JUMP, 1 - GAMMA * excess / self.average_delay))

    def adjust(self, now: int) -> None:
        parameters = self.parameters
        periodic = now - self.adjusted_at >= parameters.base_rtt
        if periodic or self.bytes_since_adjustment > 8 * parameters.mtu:
            self.cwnd += self.pending_growth / self.cwnd
            if periodic:
                self.cwnd += parameters.eta
                self.adjusted_at = now
            self.cwnd = min(self.cwnd, self.max_cwnd)
            self.pending_growth, self.bytes_since_adjustment = 0, 0

    def quick_adapt(self, in_flight: int, now: int, *, marked: bool, urgent: bool) -> bool:
        """Cuts the window to what was really delivered in an interval, if that was very little.

        Returns whether it has dealt with this feedback, so that the usual response is left out.
        """
        if not self.parameters.quick_adapt:
            return False
        # Marks on packets that were in flight at the last cut say nothing about the new window.
        handled = marked and self.bytes_ignored < self.bytes_to_ignore
        if not handled and (self.interval_ends is None or now >= self.interval_ends):
            starved = self.achieved < self.max_cwnd // 2**QA_GATE
            if self.interval_ends is not None and (self.armed or urgent) and starved:
                self.shrink_to(self.achieved)
                self.bytes_to_ignore = in_flight
                self.bytes_ignored = 0
                self.armed = False
                handled = True
            self.achieved = 0
            self.interval_ends = now + self.base_rtt + self.parameters.target_delay
        if handled:
            self.pending_growth = 0
            self.bytes_since_adjustment = 0
        return handled
