import gzip
import json
import os
import re
import shlex
from xml.etree import ElementTree

import pytest

from helpers import ONE_CASE, OWN_PYTEST, ROOT, execute, mrc, need_tool, run, verdicts
from mrc_conformance import __version__
from mrc_spec import catalogue

FAILING = (
    "--fault",
    "no-sack-when-gap-fills",
    "-k",
    f"{ONE_CASE} or an_ack_request and not outlasts",
    "--seed",
    "7",
)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    result = mrc("run", *FAILING, "--out", out)
    return result, json.loads((out / "report.json").read_text()), out


def test_a_failure_is_a_timeline(failed):
    result, _, _ = failed
    assert result.status == 1
    timeline = [
        r"FAIL MRC-7\.5\.2-6 \(MUST, §7\.5\.2\): no SACK after the gap before an ack request filled",
        r" +1  tester -> device  WRITE First +psn \+0 .*",
        r" +2  tester -> device  WRITE Last +psn \+2 .* AR",
        r" +\d+  tester <- device  SACK +cack \+0  have \+2 .*",
        r" +\(a sentinel was answered.*",
        r" +\d+  tester -> device  WRITE Middle +psn \+1 .*",
        r" +\d+  tester <- device  ACK +psn \+2 .*",
        r" +\(a sentinel was answered.*",
        r" +expected +SACK cack \+2",
    ]
    assert re.search("\n".join(timeline), result.stdout)
    assert re.search(rf"{len(catalogue.requirements())} requirements: .* \d+ not exercised", result.stdout)
    assert re.search(r"\d+/\d+ cases", result.stderr)


def test_the_report_names_what_was_run(failed):
    _, report, _ = failed
    assert (report["format"], report["seed"], report["exit_status"]) == (1, 7, 1)
    assert (report["suite"]["version"], report["specification"]["revision"]) == (__version__, "1.0")
    assert report["profile"]["faults"] == ["no-sack-when-gap-fills"]
    assert {"id": "R3", "taken": ["requestor_in_spdcid"]}.items() <= report["readings"][0].items()
    assert {"id", "level", "verdict"} <= report["requirements"][0].keys()
    assert {"requirement", "verdict", "message", "frame"} <= report["findings"][0].keys()


def test_each_case_that_did_not_pass_has_a_capture_with_the_findings_frame(failed):
    _, report, out = failed
    assert {case["verdict"] for case in report["cases"]} == {"pass", "fail"}
    assert set(out.glob("*/*.pcapng")) == {
        out / case["evidence"] for case in report["cases"] if case["verdict"] == "fail"
    }
    finding = report["findings"][0]
    frames = [
        json.loads(line) for line in mrc("decode", "--json", out / finding["evidence"]).stdout.splitlines()
    ]
    assert frames[finding["frame"] - 1]["bth"]["a"] == 1
    assert all(frame["mrc"] and frame["icrc_ok"] for frame in frames)


def test_wireshark_reads_the_capture_and_its_comment(failed):
    _, report, out = failed
    finding = report["findings"][0]
    command = [
        need_tool("tshark"),
        "-n",
        "-r",
        out / finding["evidence"],
        "-T",
        "fields",
        "-e",
        "udp.dstport",
    ]
    rows = execute([*command, "-e", "frame.comment"]).stdout.splitlines()
    assert {row.split("\t")[0] for row in rows} == {"4971"}
    assert finding["message"] in rows[finding["frame"] - 1]


def test_junit_matches(failed):
    _, report, out = failed
    suite = ElementTree.parse(out / "junit.xml").find("testsuite")
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (
        len(report["cases"]),
        report["summary"]["cases"]["fail"],
    )
    assert "MRC-7.5.2-6" in suite.find("testcase/failure").get("message")


def test_the_again_command_runs_that_case_alone_to_the_same_end(failed):
    finding = failed[1]["findings"][0]
    again = run(*shlex.split(finding["again"])[2:]).report
    assert verdicts(again, "cases") == {finding["case"]: "fail"}
    assert again["findings"][0]["timeline"] == finding["timeline"]


def test_what_was_not_run_did_not_pass():
    result = run("-k", ONE_CASE)
    assert result.status == 0
    assert result.verdicts["MRC-7.5.3-3"] == result.verdicts["MRC-6.2.1-1"] == "not-exercised"
    assert result.verdicts["MRC-7.5-5"] == "untestable"


@pytest.mark.parametrize("selection", [("-k", "no_such_case"), ("--requirement", "MRC-7.5-5")])
def test_a_run_that_exercises_nothing_is_no_success(selection):
    assert run(*selection).status == 3


def test_text_from_a_profile_stays_text(tmp_path):
    (tmp_path / "odd.yaml").write_text('attachment: builtin\nname: "[bold]<a>&\\e[2J\\uFFFE"')
    result = mrc("run", "--device", tmp_path / "odd.yaml", "-k", ONE_CASE, "--out", tmp_path)
    assert "[bold]<a>&\\x1b[2J" in result.stdout
    names = {
        each.get("name"): each.get("value")
        for each in ElementTree.parse(tmp_path / "junit.xml").iter("property")
    }
    assert names["profile"] == "[bold]<a>&\\x1b[2J\\ufffe"


def test_the_users_pytest_set_up_changes_nothing(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k nothing\npython_functions = none")
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    environment = os.environ | {"PYTEST_ADDOPTS": "-x --collect-only", "PYTEST_PLUGINS": "no_such_plugin"}
    assert run(*FAILING, cwd=tmp_path, env=environment).report["cases"] == run(*FAILING).report["cases"]


def test_the_cases_run_under_the_users_own_pytest(tmp_path, failed):
    options = ["--mrc-fault", FAILING[1], "-k", FAILING[3], "--mrc-seed", "7", "--mrc-out", "out"]
    result = execute([*OWN_PYTEST, *options], cwd=tmp_path)
    assert (result.status, "FAIL MRC-7.5.2-6" in result.stdout) == (1, True)
    assert json.loads((tmp_path / "out/report.json").read_text())["cases"] == failed[1]["cases"]


def test_resume_refuses_another_run_or_a_damaged_report_and_loses_nothing(tmp_path):
    run(*FAILING, "--out", tmp_path)
    stored = (tmp_path / "report.json").read_text()
    for other in ((), (*FAILING[:2], "--seed", "8"), (*FAILING[:2], "-k", "probe")):
        assert run(*other, "--out", tmp_path, "--resume").status == 2
    assert (tmp_path / "report.json").read_text() == stored
    assert run(*FAILING[:2], "--out", tmp_path, "--resume").report == json.loads(stored)
    for damage in (stored[:-50], "[]", stored.replace('"fail"', '"odd"')):
        (tmp_path / "report.json").write_text(damage)
        assert "is damaged" in run(*FAILING, "--out", tmp_path, "--resume").stderr


def test_a_report_of_a_reference_that_had_no_requestor_is_read_and_not_resumed(tmp_path):
    stored = gzip.decompress((ROOT / "tests/stored/report-without-measurements.json.gz").read_bytes())
    (tmp_path / "report.json").write_bytes(stored)
    result = run("--fault", "ack-credit-zero", "--out", tmp_path, "--resume")
    assert (result.status, "differ in capabilities" in result.stderr) == (2, True)
    assert (tmp_path / "report.json").read_bytes() == stored


def test_measurements_survive_a_resume(tmp_path):
    first = run("-k", "linear_retries", "--out", tmp_path).report
    assert first["measurements"]
    assert run("--out", tmp_path, "--resume").report == first
