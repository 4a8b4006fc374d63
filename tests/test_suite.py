"""The suite against the reference, its seeded faults and its legal variants."""

import pytest

from helpers import AGENT, LIVE, execute, need_namespaces, run, verdicts
from mrc_conformance.agent.changes import CHANGES
from mrc_spec import catalogue

REQUIREMENTS = catalogue.requirements()
FAULTS = [name for name, change in CHANGES.items() if change.requirement]
VARIANTS = [name for name, change in CHANGES.items() if not change.requirement]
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
]
MICROSECOND_MATTERS = {"MRC-7.3-4", "MRC-7.4.6-6", "MRC-7.5.3-7", "MRC-7.5.5.8-4", "MRC-7.5.5.8-5"}


def responder_requirements_not_passed(result):
    return {
        name
        for name, verdict in result.verdicts.items()
        if REQUIREMENTS[name].role == "rsp" and verdict != "pass"
    }


def test_the_reference_passes_built_in_and_as_a_process_alike():
    built_in, process = run(), run("--agent", AGENT)
    assert (built_in.status, process.status) == (0, 0)
    assert responder_requirements_not_passed(built_in) == {"MRC-7.5-5"}
    assert built_in.report["findings"] == process.report["findings"] == []
    assert [case["id"] for case in built_in.report["cases"] if case["attempts"] > 1] == []
    assert built_in.verdicts == process.verdicts
    assert verdicts(built_in.report, "cases") == verdicts(process.report, "cases")
    for reading in built_in.report["readings"]:
        assert reading["taken"] == [catalogue.readings()[reading["id"]].options[0]]
    setups = {case["id"].partition("[")[2].rstrip("]") for case in built_in.report["cases"]}
    envelopes, pmtus = ("ipv4", "ipv6", "srv6", "srv6_srh", "srv6_decapsulated"), (256, 512, 1024, 2048, 4096)
    assert setups >= {
        f"{e}-{pmtu}-{wrap}" for e in envelopes for pmtu in pmtus for wrap in ("wrap", "nowrap")
    }


def test_the_reference_passes_on_real_interfaces():
    need_namespaces()
    result = execute([*LIVE, "--json"])
    assert (result.status, result.report["findings"]) == (0, [])
    assert responder_requirements_not_passed(result) == {"MRC-7.5-5", *MICROSECOND_MATTERS}
    assert {result.verdicts[name] for name in MICROSECOND_MATTERS} == {"not-exercised"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_by_its_own_requirement(fault):
    requirement = REQUIREMENTS[CHANGES[fault].requirement]
    result = run("--fault", fault, "--requirement", requirement.id)
    assert (result.verdicts[requirement.id], result.status) == (
        ("fail", 1) if requirement.level.binding else ("warn", 0)
    )


@pytest.mark.parametrize("attachment", ["process", "interfaces"])
@pytest.mark.parametrize("fault", ON_EVERY_ATTACHMENT)
def test_a_fault_is_caught_on_the_other_attachments(fault, attachment):
    requirement = CHANGES[fault].requirement
    if attachment == "process":
        result = run("--agent", f"{AGENT} --fault {fault}", "--requirement", requirement)
    else:
        need_namespaces()
        result = execute([*LIVE, "--json", "--fault", fault, "--requirement", requirement])
    assert (result.verdicts[requirement], result.status) == ("fail", 1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_legal_variant_fails_nothing(variant):
    result = run("--variant", variant)
    assert [f for f in result.report["findings"] if f["verdict"] != "warn"] == []
    assert [case for case in result.report["cases"] if case["verdict"] == "inconclusive"] == []
    assert result.status == 0


def test_a_general_fault_is_not_blamed_on_special_circumstances():
    result = run("--fault", "in-order-only", "-k", "backwards or both_sides_of_the_wrap")
    assert result.verdicts["MRC-6.3.1-2"] == "fail"
    assert result.verdicts["MRC-7.5-1"] == result.verdicts["MRC-9.3.5.1-1"] == "inconclusive"
    assert result.verdicts["MRC-7.5.2.2-1"] != "fail"  # its SACKs are true about what it kept
