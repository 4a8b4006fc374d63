"""Timestamps and service time: the rules."""

from dataclasses import replace

from mrc_conformance.judge.assumptions import TIMESTAMP_CLOCK
from mrc_conformance.judge.needs import BREACH_ANYWHERE
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import FeedbackSeen
from mrc_conformance.judge.trackers.requestor.observations import (
    ClockStepped,
    FirstSeen,
    NewPsn,
    RoundEnded,
    Silent,
)
from mrc_conformance.judge.trackers.requestor.rounds import Delay, RttDistortion, Signal
from mrc_conformance.suite.shared.latency import stamped_of
from mrc_conformance.suite.shared.rounds import controls_held, shrank_unprovoked, trend_of
from mrc_spec.constants import FTYPE_TIMESTAMP, TIMESTAMP_UNIT_NS
from mrc_spec.packets import timestamp_of

_WITHIN_NS = 500 + TIMESTAMP_UNIT_NS  # 0.5 µs, plus one timestamp unit for rounding
_INSTANTS = 8


@rule("MRC-7.5.5.8-4", FeedbackSeen)
def timestamp_is_advanced_by_the_service_time(seen: FeedbackSeen) -> Outcome:
    """With service time on, a SACK or NACK must return a 128 ns timestamp advanced by the service time.

    It must add no more than the time that passed, and must return a timestamp with tsr 1 unchanged. Adding
    too little is judged for a request that queued behind no other, and with an allowance of
    `timing.unaccounted_ns`; unless the profile declares that key, only adding nothing counts as too little.
    On real interfaces it also takes `timing.path_ns`, stamps that leave out the tester's delay, and eight
    such replies in a row; on veth only adding nothing counts. The rule holds back if the request cannot be
    identified, or if a probe's answer may hold the service time alone (reading R23).
    """
    stamped = stamped_of(seen)
    if stamped is None or not seen.connection.service_time or not timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


@rule("MRC-7.5.5.8-5", FeedbackSeen)
def service_time_is_reported(seen: FeedbackSeen) -> Outcome:
    """With service time on, a SACK or NACK for a request with no timestamp must report the service time.

    The field counts 128 ns, and must not exceed the time that passed. Too small a value is judged as under
    MRC-7.5.5.8-4: for a request that queued behind no other, and with an allowance of
    `timing.unaccounted_ns`; unless the profile declares that key, only zero counts as too small. The rule
    holds back if the request cannot be identified.
    """
    stamped = stamped_of(seen)
    if stamped is None or not seen.connection.service_time or timestamp_of(stamped.request):
        return None
    return stamped.accounts_for_service_time(seen.context)


@rule("MRC-7.5.5.8-3", RoundEnded)
def service_time_comes_off_the_round_trip(seen: RoundEnded) -> Outcome:
    """A requestor that stores send times must subtract the reported service time from its RTT.

    The tester delays marked SACKs and reports all of the delay as service time, so NSCC must leave the
    congestion window alone. The rule fails if the window shrinks by three packets or more, but only on a
    device whose window held under marks alone and under delay alone. It passes only if marks with a true
    delay did shrink the window.
    """
    signal, shared = Signal(True, Delay.FAST, RttDistortion.SERVICE_TIME), seen.sender.shared
    if not (trend := trend_of(seen, signal)):
        return None
    if shrank_unprovoked(seen, trend) and controls_held(seen):
        return Violation(
            "marks shrank the window, though all of the delay was reported as service time", "the same window"
        )
    return MET if shared.marks_work and trend in shared.held(signal) else None


@rule("MRC-7.5.5.8-1", RoundEnded)
def service_time_is_not_for_the_responder_alone(seen: RoundEnded) -> Outcome:
    """A device that declares service time must also use it as a requestor.

    The rule fails on the same evidence as MRC-7.5.5.8-3: the congestion window shrank although all of the
    delay was reported as service time. It holds back unless the window held under marks alone and under delay
    alone.
    """
    violation = violation_only(service_time_comes_off_the_round_trip(seen))
    return violation and Violation(
        f"it declares service time, but as a requestor {violation.message}", violation.expected
    )


@rule("MRC-6.2.2.3-1", NewPsn, capture=BREACH_ANYWHERE)
def a_timestamp_has_ftype_1(seen: NewPsn) -> Outcome:
    """A TSETH that carries a timestamp must have ftype 1.

    Another ftype is not judged if the timestamp field is zero. This rule passes only with tsr 1; with tsr 0,
    a pass also needs the clock to be seen counting 128 ns.
    """
    stamp = seen.copy.packet.tseth
    if stamp is None:
        return None
    if stamp.ftype != FTYPE_TIMESTAMP:
        return (
            Violation(f"a TSETH with a timestamp has ftype {stamp.ftype}", f"ftype {FTYPE_TIMESTAMP}")
            if stamp.tx_timestamp
            else None
        )
    return MET if stamp.tsr else None  # With tsr 1 there is no clock rate left to check.


@rule("MRC-6.2.2.3-1", ClockStepped, assumes=(TIMESTAMP_CLOCK,))
def timestamps_count_128_ns(seen: ClockStepped) -> Outcome:
    """A timestamp with tsr 0 must count units of 128 ns, modulo 2^16.

    The rule compares the timestamps of successive first transmissions on one port with the time that can have
    passed between them. It allows 1% of drift, `timing.unaccounted_ns`, and a clock that ticks only every 20
    µs. It holds back when the interval is too uncertain to expose a clock of half or twice the rate.
    """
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
    """A timestamp should be taken within 0.5 µs of its packet's transmission.

    A constant lag cannot be told from a clock offset, so the rule checks that the lag on each port varies by
    at most 0.5 µs plus one unit of 128 ns. It applies once the timestamps have been seen to count 128 ns.
    On real interfaces it needs the stamps of the tester's NIC, allows for drift between the two clocks, and
    reports a violation only beyond `timing.path_ns`.
    """
    clocks = seen.sender.timestamps.clocks.values()
    if not seen.sender.timestamps.confirmed:
        return None
    if seen.context.facts.real_time:
        return _lag_is_even_by_stamps(seen)
    if (spread := max(clock.latest - clock.earliest for clock in clocks)) > _WITHIN_NS:
        return Violation(
            f"the time from a timestamp to its packet's transmission varies by {spread} ns",
            f"{_WITHIN_NS} ns at most",
        )
    return MET if sum(clock.instants - 1 for clock in clocks) >= _INSTANTS else None


def _lag_is_even_by_stamps(seen: Silent) -> Outcome:
    ports, path = seen.sender.timestamps.lags.values(), seen.context.facts.path_ns
    least = max((lags.least_spread() for lags in ports), default=0)
    if path is not None and least - path > _WITHIN_NS:
        return Violation(
            f"the time from a timestamp to its packet's transmission varies by {least - path} ns or more",
            f"{_WITHIN_NS} ns at most",
        )
    enough = sum(lags.comparisons for lags in ports) >= 2 * _INSTANTS
    return MET if enough and all(lags.most_spread() <= _WITHIN_NS for lags in ports) else None


@rule("MRC-7.5.5.8-2", ClockStepped, assumes=(TIMESTAMP_CLOCK,))
def compensated_timestamps_count_128_ns(seen: ClockStepped) -> Outcome:
    """With service time on, a timestamp with tsr 0 must count 128 ns, so that the responder can advance it.

    The rule compares successive timestamps on one port with the time that passed, with the same allowances as
    MRC-6.2.2.3-1. It holds back when the interval is too uncertain to expose a clock of half or twice the
    rate.
    """
    return timestamps_count_128_ns(seen) if seen.sender.service_time else None


@rule("MRC-7.5.5.8-2", FirstSeen)
def own_units_forgo_compensation(seen: FirstSeen) -> Outcome:
    """A timestamp that is to be compensated for service time must be in 128 ns units, with tsr 0.

    A timestamp with tsr 1 on a QP with service time on only warns, because the device decides whether it
    needs compensation.
    """
    stamp = seen.copy.packet.tseth
    if seen.sender.service_time and stamp and stamp.tsr:
        # The device decides whether it needs compensation, so this only warns.
        return Violation(
            "service time is on, but timestamps with tsr 1 cannot be compensated", "tsr 0", warning=True
        )
    return None


@rule("MRC-7.5.5.8-1", FeedbackSeen)
def service_time_works_in_both_roles(seen: FeedbackSeen) -> Outcome:
    """A device that uses service time as a requestor must also report it as a responder.

    The rule makes the checks of MRC-7.5.5.8-4 and MRC-7.5.5.8-5 on each SACK and NACK, and holds back where
    they do. It applies only once the device, with service time on, has sent timestamps that count 128 ns or
    has subtracted service time from its RTT.
    """
    outcome = timestamp_is_advanced_by_the_service_time(seen) or service_time_is_reported(seen)
    if not seen.context.requestor_uses_service_time:
        return None
    if violation := violation_only(outcome):
        return replace(
            violation, message=f"it has service time as a requestor, but as a responder {violation.message}"
        )
    return outcome
