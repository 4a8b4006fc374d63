"""Timestamps, service time and promptness (§7.3, §7.4.4, §7.4.6, §7.5.3, §7.5.5.6, §7.5.5.8).

The time between sending a request and seeing its reply bounds the service time from above on any
attachment. Only in virtual time does it bound it from below.
"""

from typing import NamedTuple

from mrc_conformance.judge import assumptions
from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate
from mrc_conformance.judge.trackers.context import Context, service_time_is_measurable
from mrc_conformance.judge.trackers.observations import FeedbackSeen, NackSeen, SackSeen
from mrc_conformance.judge.trackers.replies import DATA_SACK, NACK, PROBE_ANSWER
from mrc_conformance.judge.trackers.triggers import most_ticks
from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.packets import Packet, timestamp_of

_SLOWER_THAN_DATA = 4
LATENCY_SAMPLES = 16  # of each kind, so that jitter does not pass for a slow path


class Stamped(NamedTuple):
    """A request, and the timestamp field of its reply."""

    request: Packet
    timestamp: int
    elapsed: int
    alone: bool

    def within_round_trip(self) -> Outcome:
        """The field is the request's timestamp, or zero, plus no more than the time that passed."""
        stamp = timestamp_of(self.request)
        if stamp and stamp.tsr:
            if self.timestamp == stamp.tx_timestamp:
                return MET
            return Broken(
                f"timestamp {stamp.tx_timestamp}, in the sender's own units, came back as {self.timestamp}",
                f"timestamp {stamp.tx_timestamp}",
            )
        most = most_ticks(self.elapsed)
        if self.added > most:
            return Broken(
                f"{self}, but at most {most} units of 128 ns had passed", f"{most} units added at most"
            )
        return MET if self.added == 0 or most < TIMESTAMP_MODULUS // 2 else None

    def accounts_for_service_time(self, context: Context) -> Outcome:
        if broken := objection(self.within_round_trip()):
            return broken
        stamp = timestamp_of(self.request)
        if (stamp and stamp.tsr) or not self.alone or not service_time_is_measurable(context, self.elapsed):
            return None
        least = (self.elapsed - context.facts.unaccounted_ns) // TIMESTAMP_UNIT_NS
        if self.added >= least:
            return MET
        if self.added and assumptions.UNACCOUNTED in context.facts.ours:
            return None  # The rest may have passed between the wire and the transport.
        return Broken(
            f"{self}, but the device took {self.elapsed} ns",
            f"at least {least} units of 128 ns for the service time",
            assumes=(assumptions.UNACCOUNTED,),
        )

    @property
    def added(self) -> int:
        stamp = timestamp_of(self.request)
        return (self.timestamp - (stamp.tx_timestamp if stamp else 0)) % TIMESTAMP_MODULUS

    def __str__(self) -> str:
        if stamp := timestamp_of(self.request):
            return f"timestamp {stamp.tx_timestamp} came back as {self.timestamp}"
        return f"a request with no timestamp drew {self.timestamp} in that field"


def _stamped(seen: FeedbackSeen) -> Stamped | None:
    trigger = seen.trigger
    if trigger is None or seen.loose or (trigger.packet.bth.ts and not timestamp_of(trigger.packet)):
        return None
    stamped = Stamped(trigger.packet, seen.timestamp, seen.elapsed, trigger.can_be_timed)
    # A probe has no TSETH, so by the letter of §7.5.5.8 its answer may hold the service time alone (R23).
    if (
        trigger.fate is Fate.PROBE
        and seen.connection.service_time
        and seen.timestamp <= most_ticks(seen.elapsed)
    ):
        return None if objection(stamped.within_round_trip()) else stamped
    return stamped


@rule("MRC-7.4.4-10", SackSeen, assumes=())
def sack_returns_the_timestamp(seen: SackSeen) -> Outcome:
    stamped = _stamped(seen)
    return stamped.within_round_trip() if stamped and timestamp_of(stamped.request) else None


@rule("MRC-7.5.5.6-3", NackSeen)
def nack_returns_the_timestamp_or_zero(seen: NackSeen) -> Outcome:
    stamped = _stamped(seen)
    if stamped is None:
        return None
    if timestamp_of(stamped.request):
        return stamped.within_round_trip()
    return objection(stamped.within_round_trip())  # It may be a service time (reading R23).


@rule("MRC-7.5.5.8-4", FeedbackSeen)
def timestamp_is_advanced_by_the_service_time(seen: FeedbackSeen) -> Outcome:
    stamped = _stamped(seen)
    if stamped is None or not seen.connection.service_time or not timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


@rule("MRC-7.5.5.8-5", FeedbackSeen)
def service_time_is_reported(seen: FeedbackSeen) -> Outcome:
    stamped = _stamped(seen)
    if stamped is None or not seen.connection.service_time or timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


def _as_fast_as_data(seen: FeedbackSeen, trigger: Arrival, what: str) -> Outcome:
    facts, latencies = seen.context.facts, seen.connection.latencies
    data, earlier = latencies.get(DATA_SACK), latencies.get(what, [])
    if facts.real_time or not data or not trigger.can_be_timed:
        return None
    quickest, most = min([seen.elapsed, *earlier]), _SLOWER_THAN_DATA * max(data) + facts.fast_path_ns
    if quickest <= most:
        return MET
    if min(len(data), len(earlier) + 1) < LATENCY_SAMPLES:
        return None
    return Broken(
        f"{what} took {quickest} ns or more, and {DATA_SACK} {max(data)} ns or less",
        f"{most} ns at most",
        assumes=(assumptions.FAST_PATH,),
    )


@rule("MRC-7.4.6-6", SackSeen, assumes=())
def probes_are_answered_promptly(seen: SackSeen) -> Outcome:
    probe = seen.trigger
    return _as_fast_as_data(seen, probe, PROBE_ANSWER) if probe and probe.fate is Fate.PROBE else None


@rule("MRC-7.5.3-7", NackSeen)
def nacks_go_out_promptly(seen: NackSeen) -> Outcome:
    return _as_fast_as_data(seen, seen.trigger, NACK) if seen.trigger and not seen.loose else None
