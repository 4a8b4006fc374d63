"""What is in examples/."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, execute, mrc, need_tool

GITHUB, GITLAB = (
    yaml.safe_load((ROOT / "examples/ci" / name).read_text())
    for name in ("github-actions.yml", "gitlab-ci.yml")
)


def github_commands(job):
    return [step["run"] for step in GITHUB["jobs"][job]["steps"] if "run" in step]


def test_the_two_ci_services_run_the_same_commands():
    for job in ("model", "nic"):
        assert github_commands(job)[:-1] == GITLAB[".mrc"]["before_script"] + GITLAB[job]["script"]


@pytest.mark.rotated(8)
def test_the_c_model_passes_the_ci_job_with_its_waivers_and_fails_without(tmp_path):
    for tool in ("gcc", "make"):
        need_tool(tool)
    shutil.copytree(
        ROOT / "examples/c-model", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model")
    )
    (tmp_path / ".venv").symlink_to(Path(sysconfig.get_path("scripts")).parent)  # for the job's first command
    environment = os.environ | {
        "CFLAGS": "-O1 -Wall -Wextra -Werror -pedantic -fsanitize=undefined -fno-sanitize-recover",
        "GITHUB_STEP_SUMMARY": "page.md",
    }
    for command in github_commands("model")[1:]:
        done = execute(["sh", "-ec", command], cwd=tmp_path, env=environment)
        assert done.status == 0, done.stdout[-2000:] + done.stderr[-2000:]
    counts = json.loads((tmp_path / "out/report.json").read_text())["summary"]["requirements"]
    assert (counts["pass"], counts["waived"], counts["inconclusive"]) == (61, 5, 0)
    assert "The gate passed. Requirements excused: 5 waived" in (tmp_path / "page.md").read_text()
    assert mrc("run", "--agent", "./model", "--out", "out", "--resume", cwd=tmp_path).status == 1


def test_no_job_uploads_the_private_folder():
    assert "out/private/**/*" in GITLAB[".mrc"]["artifacts"]["exclude"]
    for job in GITHUB["jobs"].values():
        assert job["steps"][-1]["with"]["path"].split() == ["out", "!out/private"]
