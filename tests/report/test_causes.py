"""A report names the likely cause first, and keeps unrelated faults apart."""

import json

import pytest

from helpers import mrc, run
from mrc_conformance.report import knock_on
from mrc_spec import catalogue

FEW = "responder/ and (sack_follows or probe or gap) and ipv6"


def causes(*faults, cases=FEW):
    return run(*(f"--fault={name}" for name in faults), "-k", cases).report["causes"]


def test_every_listed_requirement_exists():
    rows = [*knock_on.SUBJECTS, knock_on.DISRUPTIVE, knock_on.DEPENDENT, knock_on.SET_UPS]
    rows += [row for table in (knock_on.RESTATES, knock_on.NARROWS) for row in (table, *table.values())]
    assert {name for row in rows for name in row} <= catalogue.requirements().keys()


def test_a_misaddressed_reply_is_one_cause_and_names_both_qpns():
    (cause,) = causes("dqp-16-bits")
    actual, expected = cause["message"].split("; expected QPN ")
    assert cause["requirement"] == "MRC-7.5.1.1-1"
    assert f"went to QPN 0x00{expected[-4:]}" in actual


@pytest.mark.parametrize(
    ("fault", "cases", "cause", "consequence"),
    [
        ("in-order-only", "responder/ and ipv4-256", "MRC-6.3.1-2", "MRC-6.3.1-3"),
        ("bitmap-off-by-one", FEW, "MRC-7.5.2.2-1", "MRC-7.4.6-7"),
        ("trim-marks-received", "responder/ and trim", "MRC-7.5-4", "MRC-7.5-2"),
        ("trim-nack-length-checked", "requestor/ and (trim or seven)", "MRC-7.5.3-8", "MRC-7.4.4-6"),
    ],
)
def test_consequences_are_folded_under_the_fault(fault, cases, cause, consequence):
    first, *_ = causes(fault, cases=cases)
    assert (first["requirement"], consequence in first["consequences"]) == (cause, True)


def test_a_requestor_that_drops_trim_nacks_is_told_of_their_length():
    (first, *_) = causes("trim-nack-length-checked", cases="all_seven_reasons")
    assert "UDP length" in first["message"]


@pytest.mark.parametrize("other", ["sack-cc-type", "dqp-16-bits", "icrc-big-endian"])
def test_a_fault_in_every_frame_does_not_swallow_another(other):
    found = [each["requirement"] for each in causes("no-sack-when-gap-fills", other)]
    assert len(found) >= 2
    assert "MRC-7.5.2-6" in found


def test_every_form_leads_with_the_cause_and_puts_failures_before_warnings(tmp_path):
    changes = ("--fault", "bitmap-off-by-one", "--variant", "static-mpr-in-sacks")
    shown = mrc("run", *changes, "-k", FEW, "--out", tmp_path).stdout
    report = json.loads((tmp_path / "report.json").read_text())
    names = [name for each in report["causes"] for name in (each["requirement"], *each["consequences"])]
    assert names == ["MRC-7.5.2.2-1", "MRC-7.4.6-7", "MRC-7.5.4-1"]
    for text in (shown, (tmp_path / "summary.md").read_text(), (tmp_path / "report.html").read_text()):
        assert sorted(names, key=text.index) == names


def test_a_fault_that_blocks_plain_traffic_is_said_early_and_leaves_the_rest_unexercised():
    result = run("--fault", "psn-of-the-qp-before", "-k", "requestor/ and ipv4-256")
    blocked = [case for case in result.report["cases"] if case.get("blocked_by") == "MRC-6.2.2.1-4"]
    assert {case["verdict"] for case in blocked} == {"not-exercised"}
    assert 2 * len(blocked) > len(result.report["cases"])
    assert result.stderr.count("Cases are being left out") == 1
    assert (result.status, result.report["causes"][0]["requirement"]) == (1, "MRC-6.2.2.1-4")
