"""Several test beds, and workers on them."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import LATENCY_MATTERS, MRC, ONE_CASE, OWN_PYTEST, ROOT, execute, mrc, run, verdicts
from mrc_conformance.device import beds
from mrc_conformance.device.profile import load_profile

FAULT = ("--fault", "no-sack-when-gap-fills")
SOME = ("-k", "sack_follows or trimmed_packet or explicit or linear_retries")


def model_beds(folder, *agents, **shared):
    """The folder in each command keeps these from the beds of other tests."""
    listed = [
        {"name": name, "agent": ["env", f"BED={folder}", *map(str, agent)]}
        for name, agent in zip("abc", agents, strict=False)
    ]
    (folder / "beds.yaml").write_text(json.dumps({"beds": listed, **shared}))
    return "--device", folder / "beds.yaml"


def reference(*options):
    return [*MRC, "agent", *options]


def beds_used(report):
    return {case["bed"] for case in report["cases"] if "bed" in case}


def test_two_workers_give_the_report_of_one(tmp_path):
    device = model_beds(tmp_path, reference(*FAULT), reference(*FAULT), commands={"identify": ["echo", "B0"]})
    one, two = (
        run(*device, *SOME, *more, "--out", tmp_path / str(len(more))).report for more in ((), ("-n", "auto"))
    )
    assert (beds_used(one), beds_used(two), two["exit_status"]) == ({"a"}, {"a", "b"}, 1)
    for key in ("requirements", "readings", "measurements", "summary", "device", "complete"):
        assert one[key] == two[key]
    assert list(verdicts(one, "cases").items()) == list(verdicts(two, "cases").items())
    assert sorted(command["bed"] for command in two["commands"]) == ["a", "b"]
    for alone, spread in zip(one["findings"], two["findings"], strict=True):
        # Each bed waits out a fault the first time that it meets it, so the pauses differ.
        frames = [[line for line in each["timeline"] if " passed, " not in line] for each in (alone, spread)]
        assert (frames[0], alone["evidence"]) == (frames[1], spread["evidence"])
        assert len({(tmp_path / out / alone["evidence"]).stat().st_size for out in "02"}) == 1
    # Which bed gets a case depends on how fast each worker is.
    bed_of = {case["id"]: case.get("bed") for case in two["cases"]}
    named = [(finding["again"].split("--bed ")[1][0], bed_of[finding["case"]]) for finding in two["findings"]]
    assert named
    assert all(again == ran_on for again, ran_on in named)


def real_beds(namespace):
    for name in "ab":
        namespace.cable(f"near-{name}", f"far-{name}")
    return {
        "device": {"ipv6": "2001:db8::2"},
        "tester": {"ipv6": "2001:db8::1"},
        "timing": {"settle_ms": 5},
        "beds": [
            {
                "name": name,
                "agent": reference("--interface", f"far-{name}", *FAULT),
                "ports": [{"interface": f"near-{name}"}],
            }
            for name in "ab"
        ],
    }


@pytest.mark.rotated(16)
def test_two_workers_on_real_interfaces_give_the_verdicts_of_one(namespace, tmp_path):
    profile = real_beds(namespace)
    one, two = (namespace.mrc("run", profile, tmp_path, *SOME, "-n", workers) for workers in "12")
    assert (beds_used(two.report), two.status) == ({"a", "b"}, 1)
    assert verdicts(one.report, "cases") == verdicts(two.report, "cases")
    differing = {name for name, verdict in one.verdicts.items() if two.verdicts[name] != verdict}
    # Some are exercised in passing, if the machine runs evenly.
    assert differing <= LATENCY_MATTERS
    assert {side.verdicts[name] for side in (one, two) for name in differing} <= {"pass", "not-exercised"}


@pytest.mark.rotated(8)
def test_two_runs_never_share_an_interface(namespace, tmp_path):
    profile = real_beds(namespace)
    (tmp_path / "held.yaml").write_text(json.dumps(profile))
    holder = (
        "import sys, pathlib; from mrc_conformance.device import beds;"
        "from mrc_conformance.device.profile.loader import load_profile;"
        "held = beds.claim([load_profile(pathlib.Path(sys.argv[1]))]); "
        "print('ready', flush=True); sys.stdin.read()"
    )
    with namespace.running(sys.executable, "-c", holder, tmp_path / "held.yaml"):
        assert beds_used(namespace.mrc("run", profile, tmp_path, "-k", ONE_CASE).report) == {"b"}
        for command, *options in (
            ("run", "--bed", "a", "--out", tmp_path),
            ("run", "-n", "2"),
            ("doctor", "--bed", "a"),
        ):
            refused = namespace.mrc(command, profile, tmp_path, *options)
            assert (refused.status, "another run is using interface near-a" in refused.stderr) == (2, True)
    assert not (tmp_path / "report.json").exists()
    assert beds_used(namespace.mrc("run", profile, tmp_path, "-k", ONE_CASE).report) == {"a"}


def test_two_runs_never_share_a_listed_model(tmp_path):
    device = model_beds(tmp_path, reference(), reference())
    with beds.claim([load_profile(device[1])])[1]:
        assert beds_used(run(*device, "-k", ONE_CASE).report) == {"b"}
        assert "no test bed is free" in run(*device, "--bed", "a").stderr


@pytest.mark.rotated(8)
def test_workers_elsewhere_need_only_the_suite(tmp_path):
    """They start in other folders, with a set-up of their own that must change nothing."""
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "pytest.ini").write_text("[pytest]\naddopts = -k nothing")
    specs = [f"--tx=popen//chdir={tmp_path / name}//env:PYTEST_ADDOPTS=-x//env:WHERE={name}" for name in "ab"]
    device = model_beds(
        tmp_path, reference(*FAULT), reference(*FAULT), commands={"identify": ["printenv", "WHERE"]}
    )
    result = run(
        "--device", "beds.yaml", *SOME, *specs, "--bed", "b", "--bed", "a", "--out", "out", cwd=tmp_path
    )
    assert {command["bed"]: command["output"] for command in result.report["commands"]} == {
        "b": "a",
        "a": "b",
    }
    assert result.verdicts == run(*device, *SOME).verdicts
    assert all((tmp_path / "out" / finding["evidence"]).exists() for finding in result.report["findings"])


@pytest.mark.rotated(8)
def test_one_worker_may_start_in_a_folder_that_holds_the_installation(tmp_path):
    above = Path(beds.__file__).parents[2]
    result = run("--tx", "popen", "--tx", f"popen//chdir={tmp_path}", *FAULT, "-k", ONE_CASE, cwd=above)
    assert (result.status, result.report["complete"]) == (1, True)
    workers = {shlex.split(finding["again"])[5] for finding in result.report["findings"]}
    assert workers == {"popen", "popen ..."}


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (reference("--variant", "no-srv6"), "differ in capabilities, envelopes"),
        (reference("--variant", "no-trim-nack"), "differ in capabilities"),
        (reference("--variant", "responder-in-spdcid"), "took different options of reading R3"),
        (["false"], "bed b: the agent exited with status 1"),
    ],
    ids=["other cases", "other capabilities", "other readings", "no agent"],
)
@pytest.mark.rotated(8)
def test_unlike_beds_make_no_clean_report(tmp_path, second, words):
    result = run(*model_beds(tmp_path, reference(), second), *SOME, "-n", "2")
    assert (result.status, words in result.stderr, result.report["findings"]) == (3, True, [])


@pytest.mark.rotated(8)
def test_a_lost_bed_leaves_a_report_that_resumes(tmp_path):
    unruly = [sys.executable, ROOT / "tests/unruly_agent.py", "exit", 300, tmp_path]
    device = (*model_beds(tmp_path, reference(), unruly), "-n", "2", "--out", tmp_path / "out")
    lost = run(*device, *SOME)
    assert (lost.status, "bed b: the agent exited with status 7" in lost.stderr) == (3, True)
    (tmp_path / "healed").touch()
    resumed = run(*device, "--resume")
    (tmp_path / "whole.yaml").write_text("attachment: builtin")
    assert (resumed.status, resumed.verdicts) == (0, run("--device", tmp_path / "whole.yaml", *SOME).verdicts)


@pytest.mark.rotated(8)
def test_a_run_is_not_resumed_on_an_unlike_bed(tmp_path):
    device = (*model_beds(tmp_path, reference(), reference("--variant", "no-trim-nack")), "--out", tmp_path)
    run(*device, "-k", ONE_CASE)
    stored = (tmp_path / "report.json").read_bytes()
    for options in (("--bed", "b"), ("-n", "2")):
        result = run(*device, "--resume", *options)
        assert (result.status, "bed b" in result.stderr and "differ in capabilities" in result.stderr) == (
            2,
            True,
        )
    assert (tmp_path / "report.json").read_bytes() == stored


@pytest.mark.parametrize("whole_group", [True, False], ids=["Ctrl-C", "SIGTERM"])
@pytest.mark.rotated(16)
def test_an_interruption_leaves_a_report_and_frees_the_beds(tmp_path, whole_group):
    device = model_beds(tmp_path, reference(), reference())
    command = [*MRC, "run", "--json", *map(str, device), "-n", "2"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT) if whole_group else process.terminate()
        stdout, stderr = process.communicate(timeout=120)
    report = json.loads(stdout)
    assert (process.returncode, b"Traceback" in stderr, report["summary"]["cases"]["pass"] > 100) == (
        3,
        False,
        True,
    )
    assert [incident["message"] for incident in report["incidents"]] == [
        "the run was interrupted; --resume finishes it"
    ]
    assert run(*device, "-n", "2", "-k", ONE_CASE).status == 0


@pytest.mark.rotated(8)
def test_the_users_own_pytest_spreads_the_cases_too(tmp_path):
    device = model_beds(tmp_path, reference(*FAULT), reference(*FAULT))
    result = execute(
        [*OWN_PYTEST, "--mrc-device", device[1], "--mrc-out", "out", *SOME, "-n", "2"], cwd=tmp_path
    )
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (result.status, beds_used(report), verdicts(report)) == (
        1,
        {"a", "b"},
        run(*device, *SOME).verdicts,
    )


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-n", "3"], 2, "3 workers need as many test beds, not 2"),
        (["--bed", "z"], 2, "there is no bed 'z'; the profile lists a, b"),
        (["-n", "2", "--tx", "popen"], 2, "not both"),
        (["-n", "-1"], 2, "expected auto, or a number"),
        (["-n", "2", "-k", "and and"], 2, "Wrong expression"),
        (["-n", "2", "-k", "no_such_case"], 3, "no case matches"),
        (["--tx", "popen//python=/absent/python"], 3, "needs //python="),
        (["--tx", "root@host"], 2, "expected popen, or the like of ssh="),
    ],
)
@pytest.mark.rotated(8)
def test_bad_usage_is_explained(tmp_path, options, status, words):
    result = mrc("run", *model_beds(tmp_path, reference(), reference()), *options)
    assert (result.status, words in result.stdout + result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("beds: [{name: a, agent: x}, {name: a, agent: y}]", "a name that no other bed has"),
        ("beds:\n  - agent: x\n  - name: b", ":3: beds: attachment: missing"),
        ("beds: [{agent: x, udp_port: 1}]", "beds.udp_port: unknown key"),
        ("agent: x\nbeds: []", "expected at least one"),
    ],
)
def test_a_bad_list_of_beds_is_explained(tmp_path, text, words):
    (tmp_path / "beds.yaml").write_text(text)
    result = run("--device", tmp_path / "beds.yaml")
    assert (result.status, words in result.stderr) == (2, True)
