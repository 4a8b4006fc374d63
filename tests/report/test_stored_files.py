"""What users stored with the first release still serves. That release wrote the reports and the story."""

import gzip
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from helpers import mrc
from lab import CREDIT, NO_CREDIT, files_in
from lab import STORED as FOLDER

COMMANDS = {
    "run": ("run", "--device", "profile.yaml", "-k", "gap_before"),
    "good": ("run", "-k", "gap_before"),
    "check": ("check", "capture.pcapng"),
    "fabric": ("fabric", "scenario.yaml"),
    "explored": ("replay", "story.yaml", "--fault", "twice-refused-packet-misaddressed"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    for path in FOLDER.glob("*.gz"):
        (tmp_path / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    monkeypatch.chdir(tmp_path)
    # The profile runs `mrc`.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_a_report_is_a_baseline_and_its_command_finds_the_same(folder, name):
    old = json.loads((folder / f"{name}.json").read_text())
    result = mrc(*COMMANDS[name], "--json", "--baseline", f"{name}.json")
    assert result.status == 0
    failed = [{each["requirement"] for each in report["findings"]} for report in (old, result.report)]
    assert failed[0] == failed[1]


def test_a_report_is_a_baseline_that_can_fail(folder):
    assert mrc(*COMMANDS["good"], *NO_CREDIT, "--baseline", "good.json").status == 1


@pytest.mark.parametrize("name", ["run", "check", "fabric"])
def test_diff_takes_a_report_on_either_side(folder, name):
    (folder / "new.json").write_text(mrc(*COMMANDS[name], "--json").stdout)
    assert mrc("report", "diff", f"{name}.json", "new.json").status == 0
    assert mrc("report", "diff", "new.json", f"{name}.json").status in (0, 1)


def test_diff_and_compare_take_two_reports(folder):
    result = mrc("report", "diff", "good.json", "run.json")
    assert (result.status, f"WORSE {CREDIT}" in result.stdout) == (1, True)
    assert mrc("compare", "--json", "good.json", "run.json").report["clashes"] == []


def test_a_profile_with_its_waivers_and_a_draft(folder):
    result = mrc(*COMMANDS["run"], "--json", "--waivers", "waivers.yaml", "--spec", "draft.yaml")
    assert (result.status, result.verdicts[CREDIT], result.verdicts["MRC-7.5.2-8"]) == (
        0,
        "waived",
        "untestable",
    )
    assert result.report["commands"][0]["output"].strip() == "firmware 1.2"


def test_a_run_resumes_whole_and_sheds_the_secrets_that_its_report_held(folder):
    (folder / "out").mkdir()
    assert b"-secret" in shutil.copy(folder / "run.json", folder / "out/report.json").read_bytes()
    result = mrc("run", "--json", "--device", "profile.yaml", "--out", "out", "--resume")
    old, new = json.loads((folder / "run.json").read_text()), result.report
    assert new["cases"] == [each | {"simulated_ns": 0, "frames": 0} for each in old["cases"]]
    assert all(new[key] == old[key] for key in ("readings", "seed", "selection", "exit_status"))
    assert new["findings"] == [each | {"assumes": [], "position": 0} for each in old["findings"]]
    assert [each["requirement"] for each in new["causes"]] == [CREDIT]
    assert [
        name for name, text in files_in(folder / "out", private=False).items() if b"-secret" in text
    ] == []
