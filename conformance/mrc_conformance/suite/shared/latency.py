"""Checks of how long a responder takes to reply, and of the service time that it reports."""

from typing import NamedTuple

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.context import Context, Facts, Span, service_time_is_measurable
from mrc_conformance.judge.trackers.observations import FeedbackSeen
from mrc_conformance.judge.trackers.replies import DATA_SACK
from mrc_conformance.judge.trackers.triggers import most_ticks
from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.packets import Packet, timestamp_of

_SLOWER_THAN_DATA = 4
LATENCY_SAMPLES = 16  # of each kind, so that jitter does not pass for a slow path
_SHORTFALLS = 8  # in a row, so that no late stamp or moment of load passes for a fault


class TimestampEcho(NamedTuple):
    """A request and the timestamp field of its reply.

    `elapsed` is the nanoseconds between the two, and `held` leaves out the time on a simulator's bus.
    `alone` says that the request queued behind no other. `span` is what a real interface's stamps show, and
    `frame` is the request's number.
    """

    request: Packet
    timestamp: int
    elapsed: int
    held: int
    alone: bool
    span: Span | None
    frame: int

    def within_round_trip(self) -> Outcome:
        """Checks that the reply adds no more to the request's timestamp than the time that passed.

        A request with no timestamp counts as zero. A timestamp with tsr 1 must come back unchanged.
        """
        stamp = timestamp_of(self.request)
        if stamp and stamp.tsr:
            if self.timestamp == stamp.tx_timestamp:
                return MET
            return Violation(
                f"timestamp {stamp.tx_timestamp}, in the sender's own units, came back as {self.timestamp}",
                f"timestamp {stamp.tx_timestamp}",
            )
        most = most_ticks(self.elapsed)
        if self.added > most:
            return Violation(
                f"{self}, but at most {most} units of 128 ns had passed", f"{most} units added at most"
            )
        return MET if self.added == 0 or most < TIMESTAMP_MODULUS // 2 else None

    def accounts_for_service_time(self, context: Context) -> Outcome:
        """Checks that the reply adds the service time, as far as that can be measured from outside."""
        if violation := violation_only(self.within_round_trip()):
            return violation
        stamp = timestamp_of(self.request)
        if (stamp and stamp.tsr) or not self.alone:
            return None
        if self.span:
            return self._accounts_for_the_span(self.span, context)
        if not service_time_is_measurable(context, self.held):
            return None
        least = (self.held - context.facts.unaccounted_ns) // TIMESTAMP_UNIT_NS
        if self.added >= least:
            return MET
        if self.added and assumptions.UNACCOUNTED in context.facts.ours:
            return None  # The missing time may have passed between the wire and the transport.
        return Violation(
            f"{self}, but the device took {self.held} ns",
            f"at least {least} units of 128 ns for the service time",
            assumes=(assumptions.UNACCOUNTED,),
        )

    def _accounts_for_the_span(self, span: Span, context: Context) -> Outcome:
        """A pass must cover the longest that the device can have taken, and a violation miss the shortest."""
        facts, shortfalls = context.facts, context.service_shortfalls
        if span.most >= TIMESTAMP_MODULUS // 2 * TIMESTAMP_UNIT_NS:
            return None
        least, most = (
            (time - facts.unaccounted_ns) // TIMESTAMP_UNIT_NS for time in (span.least or 0, span.most)
        )
        # A device on veth shares the machine, and can lose the processor after it has read its clock.
        counts_any_shortfall = facts.clock is Clock.HARDWARE and assumptions.UNACCOUNTED not in facts.ours
        shortfalls[self.frame] = self.added < least and (counts_any_shortfall or not self.added)
        if self.added >= most > 0:
            return MET
        if list(shortfalls.values())[-_SHORTFALLS:] != [True] * _SHORTFALLS:
            return None
        return Violation(
            f"{self}, but the device took {span.least} ns or more; {_SHORTFALLS} replies in a row fell short",
            f"at least {least} units of 128 ns for the service time",
            assumes=(assumptions.UNACCOUNTED,),
        )

    @property
    def added(self) -> int:
        """The units of 128 ns that the reply added to the request's timestamp, or to zero if it had none."""
        stamp = timestamp_of(self.request)
        return (self.timestamp - (stamp.tx_timestamp if stamp else 0)) % TIMESTAMP_MODULUS

    def __str__(self) -> str:
        if stamp := timestamp_of(self.request):
            return f"timestamp {stamp.tx_timestamp} came back as {self.timestamp}"
        return f"a request with no timestamp drew {self.timestamp} in that field"


def stamped_of(seen: FeedbackSeen) -> TimestampEcho | None:
    """Pairs a SACK or NACK with its trigger. Returns None if its timestamp field cannot be judged."""
    trigger = seen.trigger
    if trigger is None or seen.loose or (trigger.packet.bth.ts and not timestamp_of(trigger.packet)):
        return None
    stamped = TimestampEcho(
        trigger.packet,
        seen.timestamp,
        seen.elapsed,
        seen.held,
        trigger.can_be_timed,
        seen.span,
        trigger.frame.number,
    )
    # A probe has no TSETH, so by the letter of §7.5.5.8 its answer may hold the service time alone (R23).
    may_be_on = seen.connection.service_time or not seen.context.is_a_run
    if trigger.disposition is Disposition.PROBE and may_be_on and seen.timestamp <= most_ticks(seen.elapsed):
        return None if violation_only(stamped.within_round_trip()) else stamped
    return stamped


def as_fast_as_data(seen: FeedbackSeen, trigger: Arrival, what: str) -> Outcome:
    """Checks that the quickest reply of kind `what` is not far slower than the slowest SACK for a write."""
    facts, latencies = seen.context.facts, seen.connection.replies.latencies
    if seen.span and trigger.can_be_timed:
        spans = seen.connection.replies.spans
        return _as_fast_by_stamps(facts, spans.get(DATA_SACK, []), [seen.span, *spans.get(what, [])], what)
    data, earlier = latencies.get(DATA_SACK), latencies.get(what, [])
    if facts.real_time or not data or not trigger.can_be_timed:
        return None
    quickest, most = min([seen.held, *earlier]), _SLOWER_THAN_DATA * max(data) + facts.fast_path_ns
    if quickest <= most:
        return MET
    if min(len(data), len(earlier) + 1) < LATENCY_SAMPLES:
        return None
    return _too_slow(what, quickest, max(data), most)


def _as_fast_by_stamps(facts: Facts, data: list[Span], own: list[Span], what: str) -> Outcome:
    """On real interfaces a pass is set against the quickest SACK, since load can slow any of the others."""
    if min(len(data), len(own)) < LATENCY_SAMPLES:
        return None
    quickest, slowest_data = min(each.least or 0 for each in own), max(each.most for each in data)
    if quickest > (most := _SLOWER_THAN_DATA * slowest_data + facts.fast_path_ns):
        return _too_slow(what, quickest, slowest_data, most)
    # On veth each latency includes the time to wake the device, and four times that would hide a slow path.
    factor = _SLOWER_THAN_DATA if facts.clock is Clock.HARDWARE else 1
    allowed = factor * min(each.least or 0 for each in data) + facts.fast_path_ns
    return MET if min(each.most for each in own) <= allowed else None


def _too_slow(what: str, quickest: int, slowest_data: int, most: int) -> Violation:
    return Violation(
        f"{what} took {quickest} ns or more, and {DATA_SACK} {slowest_data} ns or less",
        f"{most} ns at most",
        assumes=(assumptions.FAST_PATH,),
    )
