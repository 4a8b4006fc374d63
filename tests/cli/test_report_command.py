"""What a report was judged by, its manifest, and how it differs from another."""

import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from helpers import ROOT, execute, mrc, need_tool, run
from lab import CREDIT, NO_CREDIT, ONE_SETUP, STORED
from mrc_conformance.capture.reader import read_capture
from mrc_conformance.capture.sources import CaptureSource

FORMS = ("report.json", "report.html", "summary.md", "junit.xml")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run(*ONE_SETUP, "--out", folder / "good")
    run(*ONE_SETUP, *NO_CREDIT, "--out", folder / "bad")
    return folder


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def assert_each_form_leads_with(words, out, terminal):
    assert words in terminal.splitlines()[0]
    assert words in (out / "summary.md").read_text().splitlines()[0]
    assert words in (out / "report.json").read_text().splitlines()[0]
    assert words in ElementTree.parse(out / "junit.xml").getroot().get("name")
    page = re.sub(r"<[^>]*>", "", (out / "report.html").read_text().partition("<body")[2].partition(">")[2])
    assert words in page.strip().splitlines()[0]


def test_a_run_under_a_draft_says_first_what_was_changed(tmp_path):
    result = mrc("run", *ONE_SETUP, "--spec", STORED / "draft.yaml", "--out", tmp_path)
    assert_each_form_leads_with("MRC-7.5.2-4 is MUST, not SHOULD", tmp_path, result.stdout)


@pytest.mark.parametrize("command", [("run", *ONE_SETUP, *NO_CREDIT), ("check", STORED / "capture.pcapng")])
def test_a_run_under_an_edited_catalogue_says_first_what_was_changed(runs, tmp_path, command):
    shutil.copytree(ROOT / "spec/mrc_spec", tmp_path / "mrc_spec")
    for path in (tmp_path / "mrc_spec").rglob("*.yaml"):
        path.write_text(re.sub(rf"(id: {CREDIT}\s+level:) \w+", r"\1 SHOULD", path.read_text()))
    result = mrc(*command, "--out", "out", cwd=tmp_path, env=dict(os.environ))
    assert result.status == 0
    assert_each_form_leads_with(f"{CREDIT} is SHOULD, not", tmp_path / "out", result.stdout)
    edited, released = (report_in(each) for each in (tmp_path / "out", runs / "good"))
    assert edited["specification"]["revision"] == "1.0-edited"
    assert all(edited[key]["sha256"] != released[key]["sha256"] for key in ("specification", "suite"))


def test_the_catalogue_is_the_released_one(runs):
    assert report_in(runs / "good")["specification"]["changes"] == [], (
        "if the change is meant, see docs/editing.md"
    )
    printed = execute([sys.executable, "-m", "mrc_conformance.report.specification"]).stdout
    assert printed == (ROOT / "conformance/mrc_conformance/report/released-catalogue.json").read_text()


def test_a_clone_gives_its_commit_and_whether_its_files_were_changed(tmp_path):
    from mrc_conformance.util.provenance import state_of

    def git(*arguments):
        command = [need_tool("git"), "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.strip()

    assert state_of(tmp_path) == {"commit": None, "changed": None}
    git("init")
    git("commit", "--allow-empty", "-m", "First")
    (tmp_path / "lab.yaml").touch()
    assert state_of(tmp_path) == {"commit": git("rev-parse", "HEAD"), "changed": False}
    (tmp_path / "spec").mkdir()
    (tmp_path / "spec/new.py").touch()
    assert state_of(tmp_path)["changed"] is True


def test_sha256sum_reads_the_manifest(runs):
    result = execute([need_tool("sha256sum"), "--check", "--strict", "SHA256SUMS"], cwd=runs / "bad")
    assert (result.status, result.stdout.count(": OK")) == (0, len(FORMS) + 1)


@pytest.mark.parametrize("name", [*FORMS, "SHA256SUMS", "responder/*"])
@pytest.mark.parametrize("harm", ["changed", "missing", "missing with its line"])
def test_verify_finds_a_file_that_was_changed_or_is_missing(runs, tmp_path, name, harm):
    out = shutil.copytree(runs / "bad", tmp_path / "out")
    assert mrc("report", "verify", out).status == 0
    (path,) = out.glob(name)
    if harm == "missing with its line":
        lines = (out / "SHA256SUMS").read_text().splitlines(keepends=True)
        (out / "SHA256SUMS").write_text("".join(line for line in lines if path.name not in line))
    if harm == "changed":
        path.write_bytes(path.read_bytes() + b"x")
    else:
        path.unlink()
    result = mrc("report", "verify", out)
    assert (result.status, path.name in result.stdout) == (1, True)


def frames_in(path):
    return len(list(read_capture(CaptureSource(str(path)))))


@pytest.mark.parametrize(
    "command",
    [
        ("run", *ONE_SETUP),
        ("check", STORED / "capture.pcapng"),
        ("fabric", STORED / "scenario.yaml"),
        ("replay", STORED / "story.yaml"),
    ],
    ids=lambda command: command[0],
)
def test_with_all_evidence_each_pass_links_to_a_frame(tmp_path, command):
    report = mrc(*command, "--json", "--evidence", "all", "--out", tmp_path).report
    passed = [each for each in report["requirements"] if each["verdict"] == "pass"]
    page = (tmp_path / "report.html").read_text()
    assert len(passed) > 10
    for each in passed:
        frames = frames_in(tmp_path / each["evidence"])
        assert (frames == 1) if command[0] == "check" else (1 <= each["frame"] <= frames)
        assert each["evidence"] in page
    assert mrc("report", "verify", tmp_path).status == 0


def test_diff_shows_what_got_worse_and_better(runs):
    def diff(old, new):
        result = mrc("report", "diff", runs / old / "report.json", runs / new / "report.json", "--json")
        return result.status, *([e["requirement"] for e in result.report[key]] for key in ("worse", "better"))

    assert diff("good", "bad") == (1, [CREDIT], [])
    assert diff("bad", "good") == (0, [], [CREDIT])
    assert diff("bad", "bad") == (0, [], [])
    assert (
        f"WORSE {CREDIT}: it was pass, and is now fail"
        in mrc("report", "diff", runs / "good", runs / "bad").stdout
    )


def test_diff_counts_a_waived_failure_and_lost_coverage_as_worse(runs, tmp_path):
    waived = (*ONE_SETUP, *NO_CREDIT, "--waivers", STORED / "waivers.yaml")
    for number, arguments in enumerate([waived, ("--requirement", "MRC-7.4.6-1")]):
        (tmp_path / f"{number}.json").write_text(run(*arguments).stdout)
        assert mrc("report", "diff", runs / "good", tmp_path / f"{number}.json").status == 1


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_diff_refuses_what_is_no_report(runs, tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    for pair in ((runs / "good", tmp_path / "other.json"), (tmp_path / "other.json", runs / "good")):
        result = mrc("report", "diff", *pair)
        assert (result.status, "other.json" in result.stderr) == (2, True)


def test_junit_has_real_durations(runs):
    suite = ElementTree.parse(runs / "good/junit.xml").find("testsuite")
    times = [float(case.get("time", 0)) for case in suite.iter("testcase")]
    assert 0 < min(times) <= sum(times) <= float(suite.get("time"))
