"""What is in examples/."""

import json
import os
import re
import shutil
import sysconfig
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, execute, mrc, need_tool
from mrc_conformance.device.profile import load_profile

GITHUB, GITLAB = (
    yaml.safe_load((ROOT / "examples/ci" / name).read_text())
    for name in ("github-actions.yml", "gitlab-ci.yml")
)


def github_commands(job):
    return [step["run"] for step in GITHUB["jobs"][job]["steps"] if "run" in step]


def test_the_two_ci_services_run_the_same_commands():
    for job in ("model", "nic"):
        assert github_commands(job)[:-1] == GITLAB[".mrc"]["before_script"] + GITLAB[job]["script"]


@pytest.mark.rotated(16)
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


def test_the_lab_jobs_ask_for_the_labs_runner_and_only_from_a_trusted_branch():
    nic = GITHUB["jobs"]["nic"]
    assert nic["runs-on"]["group"] == "mrc-lab"
    assert nic["if"].split(" && ") == [
        "github.event_name == 'push'",
        "github.ref == format('refs/heads/{0}', github.event.repository.default_branch)",
    ]
    assert GITHUB[True] == ["push", "pull_request"]  # YAML reads the key `on` as true.
    assert GITHUB["jobs"]["model"]["runs-on"] == "ubuntu-latest"
    assert GITLAB["nic"]["tags"] == ["mrc-lab"]
    assert GITLAB["nic"]["rules"] == [{"if": '$CI_COMMIT_BRANCH && $CI_COMMIT_REF_PROTECTED == "true"'}]


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("github-actions.yml", "Run workflows from fork pull requests"),
        ("github-actions.yml", "runner group"),
        ("github-actions.yml", "OWNER/REPO/.github/workflows/mrc.yml@refs/heads/main"),
        ("gitlab-ci.yml", '"Protected"'),
        ("gitlab-ci.yml", "Run untagged jobs"),
    ],
)
def test_the_settings_that_protect_the_runner_are_in_the_example_and_the_manual(name, setting):
    assert setting in (ROOT / "examples/ci" / name).read_text()
    assert setting in (ROOT / "docs/ci.md").read_text()


def test_the_actions_run_on_node_24_and_leave_no_token():
    for job in GITHUB["jobs"].values():
        checkout, upload = (step for step in job["steps"] if "uses" in step)
        assert checkout == {"uses": "actions/checkout@v6", "with": {"persist-credentials": False}}
        assert upload["uses"] == "actions/upload-artifact@v6"


@pytest.mark.parametrize("name", ["nic.yaml", "two-beds.yaml", "model.yaml"])
def test_a_profile_loads_and_logs_in_where_the_manual_puts_the_agent(name):
    path = ROOT / "examples" / name
    load_profile(path)
    assert "scp mrc-agent root@" in (ROOT / "docs/nic.md").read_text()
    assert all(host.startswith("root@") for host in re.findall(r"\[ssh, ([^,]+)", path.read_text()))


SBATCH = """\
[ "$1 $2 $3" = "--wait --array=1-16 --wrap" ] || exit
for index in $(seq 16); do SLURM_ARRAY_TASK_ID=$index sh -c "$4"; done
exit 1 # as if a shard had failed
"""
LOGGING_MRC = """\
echo "$*" >> calls
if [ "$1" = run ]; then mkdir -p "$8"; fi
"""


def test_the_slurm_lines_merge_once_after_every_shard_and_leave_out_old_ones(tmp_path):
    for name, script in {"sbatch": SBATCH, "mrc": LOGGING_MRC}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "shards/old").mkdir(parents=True)
    lines = re.search(r"## Regression farms.*?```sh\n(.*?)```", (ROOT / "docs/running.md").read_text(), re.S)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert execute(["sh", "-ec", lines[1]], cwd=tmp_path, env=environment).status == 0
    *runs, merge = (tmp_path / "calls").read_text().splitlines()
    shards = range(1, 17)
    assert runs == [f"run --socket --agent ./simulate --shard {k}/16 --out shards/{k}" for k in shards]
    assert set(merge.split()) == {"report", "merge", *(f"shards/{k}" for k in shards), "--out", "out"}
