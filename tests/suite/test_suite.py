"""The suite against the reference on each attachment. `mrc selfcheck` tries every fault and variant."""

import pytest

from helpers import AGENT, LATENCY_MATTERS, LIVE, MICROSECOND_MATTERS, execute, need_namespaces, run, verdicts
from mrc_conformance.report.coverage import UNEXPLAINED
from mrc_conformance.suite.changes import CHANGES
from mrc_spec import catalogue

REQUIREMENTS = catalogue.requirements()
ON_EVERY_ATTACHMENT = [
    "ack-credit-zero",
    "bitmap-off-by-one",
    "bounds-on-first-packet-only",
    "compare-without-wrap",
    "completes-early",
    "duplicate-not-acked",
    "ecn-not-echoed",
    "entropy-port-only",
    "icrc-big-endian",
    "nack-cut-short",
    "no-sack-when-gap-fills",
    "pad-written",
    "probe-psn-echoed",
    "rcvd-bytes-payload-only",
    "stash-one-short",
    "trim-marks-received",
    "trim-nack-true-length",
    "udp-port-wired-in",
    "window-one-long",
    "window-one-short",
    # The requestor's
    "dead-path-kept",
    "denied-ev-used",
    "future-ack-taken",
    "label-shifted",
    "mpr-only-shrinks",
    "nack-keeps-backoff",
    "no-backoff",
    "no-fast-recovery",
    "sack-completes",
    "send-window-two-long",
    "timer-half-as-long",
    "write-without-pad",
]
BEYOND_VETH = {"MRC-6.2.2.3-2", "MRC-8.4-2"}


UNTESTABLE = {"MRC-6.2.2.3-3", "MRC-7.5-5", "MRC-8.3-1", "MRC-8.7-1"}
READINGS_IN_BOTH_ROLES = {
    "responder-in-spdcid": ("R3", "responder_in_spdcid"),
    "port-high-entropy": ("R4", "port_high"),
    "msb-first-bitmap": ("R5", "msb_first"),
    "nak-with-cack": ("R14", "cack_psn"),
}


def not_passed(result):
    roles = result.report["device"]["roles"]
    return {
        name
        for name, verdict in result.verdicts.items()
        if REQUIREMENTS[name].binds in roles and verdict != "pass"
    }


@pytest.fixture(scope="session")
def built_in():
    return run()


@pytest.mark.early
def test_the_reference_passes_built_in(built_in):
    assert built_in.status == 0
    assert not_passed(built_in) == UNTESTABLE
    assert built_in.report["findings"] == []
    assert [case["id"] for case in built_in.report["cases"] if case["attempts"] > 1] == []
    hit, missed = built_in.report["coverage"]["hit"], built_in.report["coverage"]["missed"]
    assert len(hit) >= 0.95 * (len(hit) + len(missed))
    assert [each["bin"] for each in missed if each["reason"] == UNEXPLAINED] == []
    for reading in built_in.report["readings"]:
        assert reading["taken"] == [catalogue.readings()[reading["id"]].options[0]]
    setups = {case["id"].partition("[")[2].rstrip("]") for case in built_in.report["cases"]}
    envelopes, pmtus = ("ipv4", "ipv6", "srv6", "srv6_srh", "srv6_decapsulated"), (256, 512, 1024, 2048, 4096)
    assert setups >= {
        f"{e}-{pmtu}-{wrap}" for e in envelopes for pmtu in pmtus for wrap in ("wrap", "nowrap")
    }


@pytest.mark.early
@pytest.mark.rotated(16)
def test_the_reference_passes_as_a_process_alike(built_in):
    process = run("--agent", AGENT)
    assert (process.status, process.report["findings"]) == (0, [])
    assert built_in.verdicts == process.verdicts
    assert verdicts(built_in.report, "cases") == verdicts(process.report, "cases")


@pytest.mark.early
@pytest.mark.rotated(8)
def test_the_reference_passes_on_real_interfaces():
    need_namespaces()
    result = execute([*LIVE, "--json"])
    assert (result.status, result.report["findings"]) == (0, [])
    assert not_passed(result) - LATENCY_MATTERS == UNTESTABLE - LATENCY_MATTERS
    assert (result.report["device"]["planes_tested"], result.report["device"]["clock"]) == (4, "veth")
    measured = {each["name"] for each in result.report["measurements"]}
    assert ("failover_packets" in measured, "failover_time" in measured) == (True, False)
    assert {result.verdicts[name] for name in BEYOND_VETH} == {"not-exercised"}
    assert {result.verdicts[name] for name in MICROSECOND_MATTERS - BEYOND_VETH} <= {"pass", "not-exercised"}


@pytest.mark.parametrize("attachment", ["process", "interfaces"])
@pytest.mark.parametrize("fault", ON_EVERY_ATTACHMENT)
@pytest.mark.rotated(16)
def test_a_fault_is_caught_on_the_other_attachments(fault, attachment):
    requirement = CHANGES[fault].requirement
    if attachment == "process":
        result = run("--agent", f"{AGENT} --fault {fault}", "--requirement", requirement)
    else:
        need_namespaces()
        result = execute([*LIVE, "--json", "--fault", fault, "--requirement", requirement])
    outcomes = [("fail", 1)]
    if attachment == "interfaces" and requirement in LATENCY_MATTERS:
        outcomes.append(("not-exercised", 0))  # A busy machine can hide the fault, but must never pass it.
    assert (result.verdicts[requirement], result.status) in outcomes


@pytest.mark.parametrize("variant", READINGS_IN_BOTH_ROLES)
@pytest.mark.rotated(16)
def test_the_testers_responder_follows_the_devices_reading(variant):
    result = run("--variant", variant, "-k", "requestor/ and (-256- or story)")
    reading, option = READINGS_IN_BOTH_ROLES[variant]
    assert (result.status, result.report["device"]["tester_followed"][reading]) == (0, option)
    assert {case["verdict"] for case in result.report["cases"]} == {"pass"}


def test_a_pinned_reading_steers_the_testers_responder(tmp_path):
    """This device drops feedback whose context ids are the other way round."""
    found = {}
    for option in ("responder_in_spdcid", "requestor_in_spdcid"):
        (tmp_path / "pinned.yaml").write_text(f"attachment: builtin\nreadings: {{R3: {option}}}\n")
        device = ("--device", tmp_path / "pinned.yaml", "--variant", "responder-in-spdcid")
        found[option] = run(*device, "--requirement", "7.5.3-8").verdicts["MRC-7.5.3-8"]
    assert found == {"responder_in_spdcid": "pass", "requestor_in_spdcid": "fail"}


def test_an_agent_that_does_not_declare_requestor_is_judged_as_a_responder():
    result = run("--variant", "no-requestor", "-k", "requestor/ or gap_before")
    by_id = {each["id"]: each for each in result.report["requirements"]}
    sending = [
        each for each in by_id.values() if each["role"] in ("req", "ctl") and each["id"] not in UNTESTABLE
    ]
    assert {(each["verdict"], "does not declare requestor" in each["reason"]) for each in sending} == {
        ("not-exercised", True)
    }
    assert by_id["MRC-6.2.2.1-1"]["reason"] == "judged as it bears on a responder"
    assert result.status == 0


def measured(*arguments):
    result = run(*arguments, "-k", "linear_retries or automatic_profile or blackholed")
    return {each["name"]: each["value"] for each in result.report["measurements"]}, result


def test_measurements_follow_the_device():
    reference, result = measured()
    assert (reference["timer_shortest"], reference["timer_longest"]) == (1, 1)
    assert (reference["evs_used"], reference["ev_evenness"]) == (128, 1)
    assert 0 < reference["failover_time"] < 30_000
    assert "Timer: 1 times the nominal wait" in result.stderr
    other, _ = measured(
        "--variant", "slowest-timer", "--variant", "random-evs", "--variant", "bad-after-three-timeouts"
    )
    assert other["timer_shortest"] == other["timer_longest"] == 3.9
    assert 0.7 < other["ev_evenness"] < 0.9  # 512 draws from 128 give about 4/5
    assert other["failover_packets"] > 2 * reference["failover_packets"]
    assert other["failover_time"] > 10 * reference["failover_time"]


def test_probes_do_not_stand_in_for_a_timer_that_stops():
    device = ("--fault", "timer-stops-at-first-retry", "--variant", "tail-losses-by-probe")
    assert run(*device, "-k", "lost_twice").verdicts["MRC-6.2.3-1"] == "fail"


def test_a_general_fault_is_not_blamed_on_special_circumstances():
    result = run("--fault", "in-order-only", "-k", "backwards or both_sides_of_the_wrap")
    assert result.verdicts["MRC-6.3.1-2"] == "fail"
    assert result.verdicts["MRC-7.5-1"] == result.verdicts["MRC-9.3.5.1-1"] == "inconclusive"
    assert result.verdicts["MRC-7.5.2.2-1"] != "fail"  # its SACKs are true about what it kept
