"""The timing rules on each kind of clock. No NIC's stamps have been tried, so these come from a fake."""

import pytest

from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.context import Facts, Span
from mrc_conformance.suite.congestion_control import cases as congestion
from mrc_conformance.suite.endpoint_operations import cases as endpoints
from mrc_conformance.suite.probes import cases as probes
from mrc_conformance.suite.timestamps import cases as timestamps
from mrc_conformance.suite.trim_nacks import cases as trims
from mrc_conformance.tester.case import plan_of
from stamped_bed import outcome


def case_for(requirement, topic):
    plans = ((case, plan_of(case)) for case in vars(topic).values())
    return next(case for case, plan in plans if plan and plan.requirements[0] == requirement)


def play(requirement, topic, *changes, **options):
    options |= {"timestamp": True} if topic is endpoints else {}
    return outcome(case_for(requirement, topic), requirement, *changes, **options)


OF_A_RESPONDER = [
    ("MRC-7.3-4", endpoints, "endpoint-service-time-left-out"),
    ("MRC-7.4.6-6", probes, "probes-on-slow-path"),
    ("MRC-7.5.3-7", trims, "trims-on-slow-path"),
    ("MRC-7.5.5.8-4", timestamps, "timestamp-not-compensated"),
]
ALL = [
    *OF_A_RESPONDER,
    ("MRC-6.2.2.3-2", timestamps, "coarse-clock"),
    ("MRC-7.5.5.8-1", timestamps, "service-time-for-requestor-only"),
    ("MRC-7.5.5.8-5", timestamps, "service-time-in-nanoseconds"),
    pytest.param("MRC-7.5.5.8-3", timestamps, "service-time-left-on", marks=pytest.mark.rotated(16)),
    pytest.param("MRC-8.4-3", congestion, "ambiguous-samples-used", marks=pytest.mark.rotated(16)),
]


@pytest.mark.parametrize(("requirement", "topic", "fault"), ALL)
def test_hardware_stamps_pass_the_reference_and_catch_the_fault(requirement, topic, fault):
    assert play(requirement, topic) == ("pass", None)
    assert play(requirement, topic, fault)[0] == "violated"


@pytest.mark.parametrize(("requirement", "topic", "fault"), OF_A_RESPONDER)
def test_stamps_that_include_the_testers_delay_prove_nothing(requirement, topic, fault):
    for changes in ((), (fault,)):
        verdict, reason = play(requirement, topic, *changes, clock=Clock.KERNEL)
        assert (verdict, "its stamps include the tester's own delay" in reason) == ("not exercised", True)


@pytest.mark.parametrize(("requirement", "topic", "fault"), ALL[:5])
def test_an_undeclared_path_allows_a_pass_and_no_violation(requirement, topic, fault):
    assert play(requirement, topic, path_ns=None) == ("pass", None)
    assert play(requirement, topic, fault, path_ns=None)[0] == "not exercised"


@pytest.mark.parametrize("clock", [Clock.HARDWARE, Clock.VETH])
@pytest.mark.parametrize(("requirement", "topic", "_"), OF_A_RESPONDER)
def test_stamps_that_are_sometimes_late_fail_no_lawful_device(requirement, topic, _, clock):
    assert play(requirement, topic, clock=clock, late_stamps=0.3, host_ns=500_000)[0] == "pass"


@pytest.mark.rotated(16)
def test_a_tester_too_slow_to_keep_a_round_trip_short_blames_no_device():
    slow = {"clock": Clock.KERNEL, "host_ns": 8_000_000}
    assert play("MRC-7.5.5.8-3", timestamps, **slow)[0] == "not exercised"
    assert play("MRC-8.4-3", congestion, "ambiguous-samples-used", **slow)[0] == "not exercised"
    # This pass rests on long round trips alone, which a slow tester can still prove.
    assert play("MRC-8.4-3", congestion, **slow)[0] == "pass"


@pytest.mark.rotated(16)
def test_a_field_that_is_read_as_a_send_time_is_caught_and_nothing_passes():
    assert play("MRC-8.4-2", congestion, "field-read-as-send-time")[0] == "violated"
    verdict, reason = play("MRC-8.4-2", congestion)
    assert (verdict, "wrap of 8.39 ms" in reason) == ("not exercised", True)


def test_a_lag_within_the_stamps_uncertainty_of_the_limit_neither_passes_nor_warns():
    assert play("MRC-6.2.2.3-2", timestamps, "coarse-timestamps")[0] == "not exercised"


def test_an_interface_without_stamps_says_so():
    verdict, reason = play("MRC-7.5.5.8-4", timestamps, clock=Clock.PROCESS)
    assert (verdict, "does not stamp what it sends" in reason) == ("not exercised", True)


@pytest.mark.parametrize(
    ("reply", "span"),
    [
        (Stamp(11_000, Clock.HARDWARE, "ptp0"), Span(9390, 10_110)),
        (Stamp(11_000, Clock.HARDWARE, "ptp1"), None),
        (Stamp(900_000, Clock.HARDWARE, "ptp0"), None),
        (Stamp(0, Clock.HARDWARE, "ptp0"), None),
        (None, None),
    ],
    ids=["one clock", "another NIC", "set forward", "set back", "no stamp"],
)
def test_only_stamps_of_one_steady_clock_are_compared(reply, span):
    sent = Frame(1, 0, 1, False, b"", None, stamp=Stamp(1000, Clock.HARDWARE, "ptp0"))
    assert Facts(path_ns=500).stamped_span(sent, Frame(2, 50_000, 1, True, b"", None, stamp=reply)) == span
