"""A finding fails a device only if it rests on the specification or on a declaration."""

import importlib

import pytest

from helpers import ONE_CASE, mrc, run
from mrc_conformance.device.profile import model
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.variants.unhurried import LateSacks
from mrc_conformance.tools.selfcheck import trials
from mrc_conformance.tools.selfcheck.listing import listing
from mrc_conformance.tools.selfcheck.trials import (
    TrialOptions,
    attached,
    failures_of,
    run_cases,
    try_variants,
)

OURS = {each.name for each in assumptions.BOUNDS}  # The reference declares the others.
GAP = f"{ONE_CASE} and ipv4"


def profile(folder, text):
    (folder / "device.yaml").write_text(f"attachment: builtin\n{text}\n")
    return "--device", folder / "device.yaml"


def test_each_of_ours_names_a_real_profile_key():
    sections = {"timing": model.Timing, "limits": model.Limits, "": model.Profile}
    for each in assumptions.OURS:
        section, _, key = each.key.rpartition(".")
        assert section == "readings" or key in sections[section].__dataclass_fields__


@pytest.mark.parametrize(
    ("variant", "cases"),
    [
        ("holds-data-while-evs-rest", "all_seven_reasons or a_packet_is_trimmed or linear_retries"),
        ("late-ev-states", "denied"),
        ("one-write-at-a-time", "with_a_penalty or later_messages"),
        ("probes-on-every-qp", f"({GAP}) or linear_retries"),
        ("regions-at-address-zero", "responder/ and region"),
        ("structured-evs-on-ipv6-only", "structured"),
        ("undeclared-penalty", GAP),
        ("late-sacks", GAP),
        ("late-control-calls", GAP),
        ("two-tail-loss-retransmissions", "linear_retries or retries_run_out"),
        ("loss-found-at-a-full-window", "a_hole_is_filled"),
        ("a-clock-for-each-port", "requestor/timestamps"),
        ("probes-draw-the-service-time", GAP),
    ],
)
def test_a_lawful_device_that_is_unlike_the_reference_passes(variant, cases):
    result = run("--variant", variant, "-k", cases)
    assert (result.status, result.report["findings"]) == (0, [])
    assert result.report["summary"]["cases"]["inconclusive"] == 0


def test_a_device_that_never_answers_fails_on_the_retry_budget():
    (finding,) = run("--fault", "no-sack-when-gap-fills", "-k", GAP).report["findings"][:1]
    assert (finding["verdict"], finding["assumes"]) == ("fail", ["retry_budget"])


def test_a_wait_that_the_profile_gives_is_held_against_the_device(tmp_path):
    given = profile(tmp_path, "timing: {settle_ms: 1, reply_timeout_ms: 10, control_delay_ms: 0}")
    result = run(*given, "--variant", "late-sacks", "-k", GAP)
    assert (result.status, result.verdicts["MRC-7.5.2-6"]) == (1, "fail")
    assert all("settle_ms" in each["assumes"] for each in result.report["findings"])


def test_a_doubt_that_cannot_be_removed_is_inconclusive_and_names_its_key(tmp_path):
    changes = ("--fault", "sack-p-key-zero", "--variant", "declares-no-optional-limit", "-k", GAP)
    result = run(*changes)
    reason = next(each["reason"] for each in result.report["requirements"] if each["id"] == "MRC-7.5.5.3-4")
    assert (result.status, result.report["causes"], "control_p_key" in reason) == (3, [], True)
    assert run(*profile(tmp_path, "control_p_key: 0xFFF0"), *changes).verdicts["MRC-7.5.5.3-4"] == "fail"


@pytest.mark.parametrize("fault", ["in-order-only", "no-timer", "dead-path-kept"])
def test_no_failure_rests_on_a_default_of_ours(fault):
    report = run("--fault", fault, "-k", f"({GAP}) or linear_retries or blackholed").report
    failures = [each for each in report["findings"] if each["verdict"] in ("fail", "warn")]
    assert failures
    assert all(OURS.isdisjoint(each["assumes"]) and each["expected"] for each in failures)


@pytest.mark.parametrize("number", range(4))
def test_the_hardware_layer_hides_no_plain_fault_and_makes_none(number):
    layer = ("--variant", f"layer-{number}", "-k", GAP)
    assert run(*layer).status == 0
    assert run(*layer, "--fault", "no-sack-when-gap-fills").verdicts["MRC-7.5.2-6"] == "fail"


def test_a_sack_in_a_requestors_case_may_take_as_long_as_in_a_responders():
    # This device's SACKs take 41 ms. The case has hundreds of pauses, each with less of the ACK timeout.
    slow = ("--variant", "layer-509", "--variant", "timing-509")
    result = run(*slow, "-k", "the_delay_is_all_service_time")
    assert (result.status, result.report["findings"]) == (0, [])


def test_a_qp_is_not_connected_until_a_changed_setting_has_taken_effect():
    late = ("--variant", "layer-11422", "--variant", "port-kept-by-qp")
    result = run(*late, "-k", "responder and udp_port")
    assert (result.status, result.verdicts["MRC-7.5.5.2-1"]) == (0, "pass")


def test_a_reading_that_warns_is_reported_as_taken():
    report = run("--variant", "duplicates-placed-again", "-k", "spares_a_reused_buffer and ipv4").report
    assert {each["id"]: each["taken"] for each in report["readings"]}["R33"] == ["placed_again"]


def test_a_sack_that_never_comes_fails_in_a_requestors_case_too(monkeypatch):
    monkeypatch.setattr(LateSacks, "delay_ns", 10**15)
    assert "MRC-7.5.2-6" in failures_of(("late-sacks",), frozenset({"MRC-7.5.5.8-1"}))


@pytest.mark.parametrize(
    ("number", "variants"),
    [
        (841, ()),  # Delay, or a timestamp that wraps, may cut the window that restore_cwnd brings back.
        (429071, ()),  # SACKs are coalesced while the layer reorders.
        (14249, ("holds-data-while-evs-rest", "at-most-32-evs")),  # Resting EVs are no window of nothing.
        (2108, ()),  # Writes are taken up one at a time, and complete late.
    ],
)
@pytest.mark.rotated(16)
def test_draws_that_are_easy_to_misjudge_earn_no_warning(number, variants):
    assert (
        try_variants((f"layer-{number}", f"timing-{number}", *variants), TrialOptions(seed=1)).problems == []
    )


def test_a_cut_that_shows_a_round_trip_late_is_not_blamed_on_a_penalty_of_zero():
    """The layer's delay is over the target, so the marks before the unmarked round trip cut the window."""
    layer = ("--variant", "layer-571", "--variant", "timing-571")
    result = mrc("run", "--json", *layer, "-k", "gains_follow_from_the_link", "--seed", 20270102)
    assert (len(result.report["cases"]), result.report["findings"]) == (1, [])


@pytest.mark.parametrize(
    ("topic", "requirement", "faults"),
    [("timers", "MRC-7.4.1-2", ("shortest-timeout-for-all",)), ("retransmission", "MRC-7.4.4-8", ())],
)
def test_a_late_retry_that_only_warns_fails_no_other_requirement(monkeypatch, topic, requirement, faults):
    rules = importlib.import_module(f"mrc_conformance.suite.{topic}.rules")
    warning = Violation("retry 1 came late, after a probe", "sooner", warning=True)
    monkeypatch.setattr(rules, "too_early", lambda seen: None)
    monkeypatch.setattr(rules, "too_late", lambda seen, track: warning)
    monkeypatch.setattr(
        trials, "listing", lambda: [each for each in listing() if requirement in each.plan.requirements]
    )
    findings = trials.run_role(faults, ("requestor/",), trials.TrialOptions(seed=1))["findings"]
    assert {each["verdict"] for each in findings if each["requirement"] == requirement} == {"warn"}


@pytest.mark.parametrize(
    ("number", "case"),
    [(53, "on_a_large_window"), (25308, "service_time_works_in_both_roles")],
    ids=["a late cut", "slow DMA where the aim is missed"],
)
def test_drawn_devices_that_were_once_suspected(number, case):
    options = Options(variants=(f"layer-{number}", f"timing-{number}"), seed=20270101)
    with attached(options) as (_, station):
        (result,) = run_cases(station, lambda each: case in each.pattern)
    assert (result.findings, result.verdict == "inconclusive") == ([], False)
