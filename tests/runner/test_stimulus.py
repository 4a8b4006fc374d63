"""The coverage model, the free fields, and the faults that only a wider stimulus finds."""

from dataclasses import fields
from random import Random

import pytest

from helpers import run, verdicts
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tester.variation import FREE_FIELDS, Variation
from mrc_spec import coverage
from mrc_spec.headers import CODECS

DEEP = {name: change.requirement for name, change in CHANGES.items() if change.deep}


def test_every_field_has_bins_or_a_reason_to_have_none():
    named = " ".join(coverage._model()["fields"]["without_bins"].values()).split()
    with_bins = [
        f"{CODECS[kind].name}.{name}" for kind, each in coverage.field_bins().items() for name in each
    ]
    every = {f"{codec.name}.{each.name}" for kind, codec in CODECS.items() for each in fields(kind)}
    assert sorted(named + with_bins) == sorted(each for each in every if not each.endswith(".reserved"))


def test_a_run_reports_only_the_bins_that_it_hit_and_says_why_not_the_others(tmp_path):
    (tmp_path / "p.yaml").write_text("attachment: builtin\ncapabilities: {multi_plane: false}")
    section = run("--device", tmp_path / "p.yaml", "-k", "writes_cross_behind_a_hole").report["coverage"]
    reasons = {each["bin"]: each["reason"] for each in section["missed"]}
    crossing = "behind_a_hole/kind=plain,history=after_trim,mark=ce,plane={},psn=across_the_wrap"
    assert crossing.format("first") in section["hit"]
    assert "two cabled ports" in reasons[crossing.format("other")]
    assert reasons["key/region=deregistered"] == "no case that ran reached it"
    assert sorted([*section["hit"], *reasons]) == sorted(coverage.all_bins())


def test_the_draws_reach_each_edge_of_each_free_field_and_leave_it_alone_too():
    draws = [Variation.drawn(Random(seed)).values for seed in range(200)]
    for name, free in FREE_FIELDS.items():
        assert {each.get(name) for each in draws} >= {None, *free.edges}, name


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("icrc-checked-without-ipv4-id", "IPv4 identification"),
        ("migrated-write-dropped", "BTH.m 1"),
        ("limited-member-refused", "membership bit"),
    ],
)
def test_a_finding_names_the_free_field_that_it_depends_on(fault, words):
    report = run("--fault", fault, "-k", "each_free_field or messages_are_interleaved and 256").report
    assert report["causes"][0]["requirement"] == "MRC-6.3.1-3"
    assert all(words in each["depends_on"] for each in report["findings"])
    assert len({each["case"].partition("[")[0] for each in report["findings"]}) == 2


def test_a_finding_that_no_free_field_explains_names_none():
    findings = run("--fault", "ack-credit-zero", "-k", "each_free_field or arrives_backwards").report[
        "findings"
    ]
    assert findings and not any("depends_on" in each for each in findings)


@pytest.mark.parametrize("fault", DEEP)
def test_a_deep_fault_fails_the_cases_of_its_own_requirement(fault):
    assert verdicts(run("--fault", fault, "--requirement", DEEP[fault]).report)[DEEP[fault]] == "fail"


def test_a_sack_that_is_ignored_after_its_ack_is_not_blamed_on_the_planes():
    report = run("--fault", "sack-ignored-after-its-ack", "-k", "another_plane or have_overtaken").report
    assert {each["requirement"] for each in report["findings"]} == {"MRC-9.3.1-7"}


def test_the_soak_cases_run_only_when_asked_for(tmp_path):
    (tmp_path / "p.yaml").write_text("attachment: builtin\nlimits: {rcvd_bytes_width: 12}")
    case = "--device", tmp_path / "p.yaml", "-k", "traffic_alone_wraps"
    assert run(*case).report["cases"] == []
    # The reference keeps 24 bits, so it passes the top of a counter that is declared to have 12.
    report = run(*case, "--soak").report
    assert [each["verdict"] for each in report["cases"]] == ["pass"]
