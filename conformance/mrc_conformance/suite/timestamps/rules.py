"""Timestamps and service time: the rules."""

from dataclasses import replace

from mrc_conformance.judge.assumptions import TIMESTAMP_CLOCK
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.captured import Written
from mrc_conformance.judge.trackers.observations import FeedbackSeen
from mrc_conformance.judge.trackers.requestor.observations import ClockStepped, FirstSeen, RoundEnded, Silent
from mrc_conformance.judge.trackers.requestor.rounds import Delay, RttDistortion, Signal
from mrc_conformance.suite.shared.latency import stamped_of
from mrc_conformance.suite.shared.rounds import controls_held, trend_of
from mrc_spec.constants import FTYPE_TIMESTAMP, TIMESTAMP_UNIT_NS
from mrc_spec.headers import Tseth
from mrc_spec.packets import timestamp_of

_WITHIN_NS = 500 + TIMESTAMP_UNIT_NS  # and one unit for rounding
_INSTANTS = 8


@rule("MRC-7.5.5.8-4", FeedbackSeen)
def timestamp_is_advanced_by_the_service_time(seen: FeedbackSeen) -> Outcome:
    stamped = stamped_of(seen)
    if stamped is None or not seen.connection.service_time or not timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


@rule("MRC-7.5.5.8-5", FeedbackSeen)
def service_time_is_reported(seen: FeedbackSeen) -> Outcome:
    stamped = stamped_of(seen)
    if stamped is None or not seen.connection.service_time or timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


@rule("MRC-7.5.5.8-3", RoundEnded)
def service_time_comes_off_the_round_trip(seen: RoundEnded) -> Outcome:
    signal, shared = Signal(True, Delay.FAST, RttDistortion.SERVICE_TIME), seen.sender.shared
    if not (trend := trend_of(seen, signal)):
        return None
    if trend.shrank and controls_held(seen):
        return Violation(
            "marks shrank the window, though all of the delay was reported as service time", "the same window"
        )
    return MET if shared.marks_work and trend in shared.held(signal) else None


@rule("MRC-7.5.5.8-1", RoundEnded)
def service_time_is_not_for_the_responder_alone(seen: RoundEnded) -> Outcome:
    broken = violation_only(service_time_comes_off_the_round_trip(seen))
    return broken and Violation(
        f"it declares service time, but as a requestor {broken.message}", broken.expected
    )


@rule("MRC-6.2.2.3-1", FirstSeen)
def a_timestamp_has_ftype_1(seen: FirstSeen) -> Outcome:
    return has_ftype_1(seen.copy.packet.tseth)


def has_ftype_1(stamp: Tseth | None) -> Outcome:
    if stamp is None:
        return None
    if stamp.ftype != FTYPE_TIMESTAMP:
        return (
            Violation(f"a TSETH with a timestamp has ftype {stamp.ftype}", f"ftype {FTYPE_TIMESTAMP}")
            if stamp.tx_timestamp
            else None
        )
    return MET if stamp.tsr else None  # in its own units there is no more to see


@rule("MRC-6.2.2.3-1", ClockStepped, assumes=(TIMESTAMP_CLOCK,))
def timestamps_count_128_ns(seen: ClockStepped) -> Outcome:
    step = seen.step
    if not step.telling:
        return None
    if not step.fits:
        passed = f"{max(step.least, 0)} to {step.most} ns"
        return Violation(
            f"with tsr 0, the timestamp moved by {step.ticks} units of 128 ns while {passed} passed",
            f"{max(step.least, 0) // TIMESTAMP_UNIT_NS} to "
            f"{step.most // TIMESTAMP_UNIT_NS} units, modulo 2^16",
        )
    return MET


@rule("MRC-6.2.2.3-2", Silent, assumes=())
def timestamps_are_taken_at_transmission(seen: Silent) -> Outcome:
    """A constant lag cannot be told from a clock's offset, so this goes by how much the lag varies."""
    clocks = seen.sender.clocks.values()
    if seen.context.facts.real_time or not seen.sender.clock_confirmed:
        return None
    if (spread := max(clock.latest - clock.earliest for clock in clocks)) > _WITHIN_NS:
        return Violation(
            f"the time from a timestamp to its packet's transmission varies by {spread} ns",
            f"{_WITHIN_NS} ns at most",
        )
    return MET if sum(clock.instants - 1 for clock in clocks) >= _INSTANTS else None


@rule("MRC-7.5.5.8-2", ClockStepped, assumes=(TIMESTAMP_CLOCK,))
def compensated_timestamps_count_128_ns(seen: ClockStepped) -> Outcome:
    return timestamps_count_128_ns(seen) if seen.sender.service_time else None


@rule("MRC-7.5.5.8-2", FirstSeen)
def own_units_forgo_compensation(seen: FirstSeen) -> Outcome:
    stamp = seen.copy.packet.tseth
    if seen.sender.service_time and stamp and stamp.tsr:
        # Whether compensation is "required" is the device's to say.
        return Violation(
            "service time is on, but timestamps with tsr 1 cannot be compensated", "tsr 0", warning=True
        )
    return None


@rule("MRC-7.5.5.8-1", FeedbackSeen)
def service_time_works_in_both_roles(seen: FeedbackSeen) -> Outcome:
    outcome = timestamp_is_advanced_by_the_service_time(seen) or service_time_is_reported(seen)
    if not seen.context.requestor_uses_service_time:
        return None
    if broken := violation_only(outcome):
        return replace(
            broken, message=f"it has service time as a requestor, but as a responder {broken.message}"
        )
    return outcome


@rule("MRC-6.2.2.3-1", Written)
def a_timestamp_is_typed(seen: Written) -> Outcome:
    return has_ftype_1(seen.packet.tseth)
