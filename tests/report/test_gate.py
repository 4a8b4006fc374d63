"""Waivers, baselines and --strict."""

import gzip
import json
import shlex
import sys
from datetime import date
from xml.etree import ElementTree

import pytest

from helpers import ONE_CASE, OWN_PYTEST, ROOT, execute, run, verdicts
from mrc_conformance.report.gate.waiver_file import Waiver, load_waivers
from mrc_conformance.report.gate.waiving import WaiverStatus, Waiving
from mrc_conformance.util.errors import UsageError

GAP, CREDIT = "MRC-7.5.2-6", "MRC-6.4-1"
SOME = ("--requirement", GAP, "--requirement", CREDIT)
NO_SACK, NO_CREDIT = ("--fault", "no-sack-when-gap-fills"), ("--fault", "ack-credit-zero")
WARNS = ("--variant", "no-srv6")


@pytest.fixture
def waivers(tmp_path):
    def write(*entries):
        listed = [{"reason": "Known."} | (e if isinstance(e, dict) else {"requirement": e}) for e in entries]
        (tmp_path / "waivers.yaml").write_text(json.dumps({"format": 1, "waivers": listed}))
        return "--waivers", tmp_path / "waivers.yaml"

    return write


@pytest.fixture
def baseline(tmp_path):
    def record(*arguments):
        (tmp_path / "baseline.json").write_text(run(*arguments).stdout)
        return "--baseline", tmp_path / "baseline.json"

    return record


def problems(result):
    return [(problem["kind"], problem["requirement"]) for problem in result.report["gate"]["problems"]]


def test_a_waived_case_still_runs_and_shows_as_waived(waivers, tmp_path):
    result = run(*NO_SACK, *SOME, *waivers(GAP), "--out", tmp_path)
    assert (result.status, result.verdicts[GAP], result.verdicts[CREDIT]) == (0, "waived", "pass")
    waived = [case for case in result.report["cases"] if case["verdict"] == "waived"]
    assert {(case["unwaived"], (tmp_path / case["evidence"]).exists()) for case in waived} == {("fail", True)}
    assert {(f["verdict"], f["unwaived"]) for f in result.report["findings"]} == {("waived", "fail")}
    assert f"Waived: {GAP}: Known." in result.stderr
    assert "No requirement failed" not in result.stderr
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.find("testcase/skipped").get("message")) == ("0", f"waived: {GAP}")


def test_a_waiver_excuses_only_its_own_requirement_and_cases(waivers):
    result = run(*NO_SACK, *NO_CREDIT, *SOME, *waivers(GAP))
    assert (result.status, result.verdicts[GAP], result.verdicts[CREDIT]) == (1, "waived", "fail")
    result = run(*NO_SACK, "-k", ONE_CASE, *waivers({"requirement": GAP, "cases": [f"{ONE_CASE}*[ipv4-*]"]}))
    assert (result.status, result.verdicts[GAP]) == (1, "fail")
    assert [verdict for name, verdict in verdicts(result.report, "cases").items() if "[ipv4" in name] == [
        "waived"
    ]


@pytest.mark.parametrize(
    ("arguments", "waiver", "kind"),
    [
        (NO_SACK, {"requirement": GAP, "expires": "2020-01-01"}, "expired-waiver"),
        ((), {"requirement": "MRC-8.2-5", "expires": "2020-01-01"}, "expired-waiver"),
        ((), {"requirement": GAP}, "unneeded-waiver"),
        ((), {"requirement": GAP, "cases": "no_such_case"}, "unmatched-waiver"),
        ((), {"requirement": "MRC-7.5-5"}, "unmatched-waiver"),
    ],
)
@pytest.mark.rotated(8)
def test_a_stale_waiver_fails_the_gate(waivers, tmp_path, arguments, waiver, kind):
    result = run(*arguments, *SOME, *waivers(waiver), "--out", tmp_path)
    assert (result.status, problems(result)) == (1, [(kind, waiver["requirement"])])
    assert result.verdicts[GAP] == ("fail" if arguments else "pass")
    assert "waivers.yaml:1" in result.stderr
    assert (
        ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@classname='gate']/failure") is not None
    )


def test_a_waiver_holds_through_its_last_day():
    waiver = Waiver(GAP, None, "Known.", date(2030, 6, 30), "")
    standings = [Waiving([waiver], date(2030, *day)).standing(waiver, [], None) for day in ((6, 30), (7, 1))]
    assert standings == [WaiverStatus.NOT_JUDGED, WaiverStatus.EXPIRED]


@pytest.mark.parametrize("selection", [("-k", f"{ONE_CASE} and ipv4"), ("--requirement", CREDIT)])
def test_a_waiver_whose_cases_were_not_all_selected_is_not_judged(waivers, selection):
    result = run(*selection, *waivers(GAP))
    assert (result.status, result.report["gate"]["waivers"][0]["standing"]) == (0, "not-judged")


def test_what_a_waived_failure_hides_does_not_pass(waivers):
    device = ("--fault", "in-order-only", "-k", "backwards or both_sides_of_the_wrap")
    failing = [name for name, verdict in run(*device).verdicts.items() if verdict == "fail"]
    result = run(*device, *waivers({"requirement": failing}))
    assert (result.status, result.verdicts["MRC-7.5-1"]) == (0, "not-exercised")


def test_a_waiver_does_not_excuse_a_lost_device(waivers, baseline):
    result = run("--agent", "true", *waivers(GAP), *baseline(*SOME))
    assert (result.status, problems(result)) == (3, [])


def test_a_failed_sanity_exchange_is_not_blamed_on_the_waivers(waivers, tmp_path):
    agent = shlex.join(map(str, [sys.executable, ROOT / "tests/unruly_agent.py", "silent", 0, tmp_path]))
    result = run("--agent", agent, *waivers(GAP))
    assert (result.status, problems(result), "the sanity exchange failed" in result.stderr) == (3, [], True)


def test_strict_makes_warnings_fail_unless_they_are_waived(waivers):
    lenient, strict = run(*WARNS, *SOME), run(*WARNS, *SOME, "--strict")
    warned = [name for name, verdict in lenient.verdicts.items() if verdict == "warn"]
    assert (lenient.status, strict.status, strict.verdicts) == (0, 1, lenient.verdicts)
    assert problems(strict) == [("warning", name) for name in warned] != []
    assert run(*WARNS, *SOME, "--strict", *waivers({"requirement": warned})).status == 0


def test_a_baseline_fails_on_regressions_only(baseline):
    before = baseline(*NO_SACK, *SOME)
    same, worse, better = (run(*faults, *SOME, *before) for faults in (NO_SACK, (*NO_SACK, *NO_CREDIT), ()))
    assert (same.status, same.verdicts[GAP], same.report["gate"]["baseline"]["known"]) == (0, "fail", [GAP])
    assert "1 failing as in the baseline" in same.stderr
    assert (worse.status, problems(worse)) == (1, [("regression", CREDIT)])
    assert (better.status, better.report["gate"]["baseline"]["improved"]) == (0, [GAP])


def test_a_failure_that_spreads_to_more_cases_is_a_regression(baseline):
    option, path = baseline(*NO_SACK, *SOME)
    report = json.loads(path.read_text())
    healthy = report["findings"].pop()["case"]
    next(case for case in report["cases"] if case["id"] == healthy)["verdict"] = "pass"
    path.write_text(json.dumps(report))
    result = run(*NO_SACK, *SOME, option, path)
    assert (result.status, f"now also broken in {healthy}" in result.stderr) == (1, True)


def test_under_a_baseline_strict_fails_only_new_warnings(baseline):
    assert run(*WARNS, *SOME, "--strict", *baseline(*WARNS, *SOME)).status == 0
    plain = baseline("--variant", "no-trim-nack", *SOME)
    assert ("regression", "MRC-9.3.5.1-1") in problems(run(*WARNS, *SOME, "--strict", *plain))


@pytest.mark.parametrize(
    ("profile", "selection", "words"),
    [
        ("capabilities: {trim_nack: no}", "trimmed_packet", "it was pass, and is now not-applicable"),
        ("pmtus: [256, 512, 1024, 2048]", "trimmed_packet", "no longer tested: PMTU 4096"),
        ("ports: [{number: 1}]", "trimmed_packet", "no longer tested: plane 2"),
        ("", "trimmed_packet and not ipv4", "the selection leaves out responder/"),
    ],
)
@pytest.mark.rotated(8)
def test_lost_coverage_is_a_regression(baseline, tmp_path, profile, selection, words):
    (tmp_path / "narrow.yaml").write_text(f"attachment: builtin\n{profile}")
    result = run("--device", tmp_path / "narrow.yaml", "-k", selection, *baseline("-k", "trimmed_packet"))
    assert (result.status, {kind for kind, _ in problems(result)}) == (1, {"lost-coverage"})
    assert words in result.stderr


@pytest.mark.rotated(8)
def test_fewer_set_ups_or_a_case_that_falls_idle_is_lost_coverage(baseline, tmp_path):
    result = run("-k", ONE_CASE, *baseline("-k", ONE_CASE, "--full-matrix"))
    assert (result.status, "no longer tested: the full matrix" in result.stderr) == (1, True)
    (tmp_path / "narrow.yaml").write_text("attachment: builtin\nlimits: {max_wimm: 1}")
    result = run("--device", tmp_path / "narrow.yaml", "-k", "immediates", *baseline("-k", "immediates"))
    assert (result.status, "no longer exercised: " in result.stderr) == (1, True)


def test_a_report_of_the_first_release_is_a_baseline(tmp_path):
    stored = gzip.decompress((ROOT / "tests/stored/report-without-measurements.json.gz").read_bytes())
    (tmp_path / "old.json").write_bytes(stored)
    result = run(
        *NO_CREDIT, "-k", json.loads(stored)["selection"]["keyword"], "--baseline", tmp_path / "old.json"
    )
    assert (result.status, result.report["gate"]["baseline"]["known"]) == (0, [CREDIT])


def test_a_bad_baseline_stops_the_run_and_loses_nothing(tmp_path):
    run(*SOME, "--out", tmp_path)
    stored = (tmp_path / "report.json").read_bytes()
    (tmp_path / "cut.json").write_bytes(stored[:-9])
    for name, words in (
        ("report.json", "its own baseline"),
        ("cut.json", "is damaged"),
        ("absent", "cannot read"),
    ):
        result = run(*NO_SACK, "--out", tmp_path, "--baseline", tmp_path / name)
        assert (result.status, words in result.stderr) == (2, True)
    assert (tmp_path / "report.json").read_bytes() == stored


def test_a_resumed_run_is_gated_afresh(waivers, tmp_path):
    unwaived = run(*NO_SACK, *SOME).report
    run(*NO_SACK, *SOME, *waivers(GAP), "--out", tmp_path)
    resumed = run(*NO_SACK, "--out", tmp_path, "--resume").report
    assert (resumed["exit_status"], resumed["requirements"]) == (1, unwaived["requirements"])
    assert verdicts(resumed, "cases") == verdicts(unwaived, "cases")


@pytest.mark.rotated(8)
def test_the_gate_decides_under_the_users_own_pytest(waivers, tmp_path):
    command = [*OWN_PYTEST, "--mrc-requirement", GAP, "--mrc-waivers", waivers(GAP)[1]]
    assert execute([*command, "--mrc-fault", NO_SACK[1]], cwd=tmp_path).status == 0
    assert execute(command, cwd=tmp_path).status == 1
    (tmp_path / "test_own.py").write_text(f"def test_own():\n    assert {GAP!r} == ''")
    assert execute([*command, "test_own.py", "--mrc-fault", NO_SACK[1]], cwd=tmp_path).status == 1


@pytest.mark.parametrize(
    ("pattern", "covered"),
    [
        ("responder/a_case", True),
        ("a_case", True),
        ("a_*", True),
        ("a_case[ipv6-*]", True),
        ("responder/a_case[ipv6-256-wrap]", True),
        ("*[ipv4-*]", False),
        ("a_c", False),
        ("a_cas?", False),
        ("requestor/a_case", False),
    ],
)
def test_case_patterns(pattern, covered):
    assert Waiver(GAP, pattern, "", None, "").covers("responder/a_case[ipv6-256-wrap]") == covered


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("waivers: [{requirement: MRC-6.4-1}]", ":1: waivers: reason: missing"),
        ("waivers: [{requirement: MRC-6.4-1, reason: ' '}]", "expected the reason"),
        ("waivers:\n  - reason: x", ":2: waivers: requirement: missing"),
        ("waivers: [{requirement: MRC-6.4-9, reason: x}]", "did you mean MRC-6.4-1"),
        ("waivers: [{requirement: 6.4-1, reason: x, expires: 30/06/2027}]", "expected a date as YYYY-MM-DD"),
        ("waivers: [{requirement: 6.4-1, reason: x, expires: 2027-02-30}]", "expected a date"),
        ("waivers: [{requirement: 6.4-1, reason: x, expiry: 2027-02-01}]", "did you mean expires"),
        ("waivers: [{requirement: 6.4-1, reason: x, cases: []}]", "expected at least one"),
        ("format: 2", "this version reads format 1"),
    ],
)
def test_a_bad_waiver_file_is_explained(tmp_path, text, words):
    (tmp_path / "waivers.yaml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_waivers(tmp_path / "waivers.yaml")
