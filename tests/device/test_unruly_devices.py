"""Devices that exit, hang, babble or send nonsense, and runs that are cut short."""

import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from helpers import MRC, ROOT, is_running, run, verdicts

SOME_CASES = ("-k", "sack_follows")


def profile(folder, behaviour, patience, **extras):
    agent = [
        sys.executable,
        str(ROOT / "tests/unruly_agent.py"),
        behaviour,
        str(patience),
        str(folder),
    ]
    path = folder / "unruly.yaml"
    path.write_text(json.dumps({"agent": agent, **extras}))
    return path


def assert_nothing_is_left_running(folder):
    pids = (folder / "pids").read_text().split()
    for _ in range(100):  # a killed process takes a moment to go
        if not any(map(is_running, pids)):
            return
        time.sleep(0.05)
    pytest.fail(f"still running: {list(filter(is_running, pids))}")


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ("exit", "exited with status 7"),
        ("hang", "did not answer"),
        ("babble", "not JSON"),
        ("oversized", "limit of 4 MiB"),
        ("deep", "not JSON"),
        ("wrong-id", "the reply has id"),
        ("wrong-type", "create_qp.result.qpn"),
        ("short-read", "for a read of"),
        ("stuck-clock", "only a frame may end a step early"),
        ("silent", "went silent"),
    ],
)
@pytest.mark.rotated(8)
def test_a_lost_device_ends_the_run_and_keeps_the_results(tmp_path, behaviour, message):
    result = run("--device", profile(tmp_path, behaviour, 300), *SOME_CASES, "--out", tmp_path / "out")
    assert result.status == 3
    assert message in result.stderr
    assert "last words <b>\\x1b[2J" in result.stderr
    assert "\x1b" not in result.stderr
    cases = list(verdicts(result.report, "cases").values())
    passed = cases.count("pass")
    assert 0 < passed < len(cases)
    assert cases == ["pass"] * passed + ["inconclusive"] * (len(cases) - passed)
    assert result.verdicts["MRC-7.5.2-6"] == "inconclusive"
    assert json.loads((tmp_path / "out/report.json").read_text()) == result.report
    assert ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite").get("errors") == str(
        len(cases) - passed + 1
    )
    assert_nothing_is_left_running(tmp_path)


@pytest.mark.parametrize("behaviour", ["exit", "babble", "silent"])
def test_a_device_that_never_works_passes_nothing(tmp_path, behaviour):
    result = run("--device", profile(tmp_path, behaviour, 0))
    assert result.status == 3
    assert {"pass", "fail"}.isdisjoint(result.verdicts.values())
    assert_nothing_is_left_running(tmp_path)


def test_a_flood_of_frames_ends_the_run(tmp_path):
    result = run("--device", profile(tmp_path, "flood", 300), *SOME_CASES)
    assert "floods the wire" in result.report["incidents"][0]["message"]
    assert (result.status, result.verdicts["MRC-6.2.2-1"]) == (1, "fail")


def test_nothing_but_malformed_frames_is_a_finding(tmp_path):
    result = run("--device", profile(tmp_path, "garbage", 0))
    assert (result.status, result.verdicts["MRC-6.2.2-1"]) == (1, "fail")
    assert "pass" not in result.verdicts.values()


@pytest.mark.rotated(16)
def test_mangled_frames_are_findings_and_never_a_crash(tmp_path):
    quick = "not (last_psn_of_the_window or story or -512- or -2048-)"
    result = run("--device", profile(tmp_path, "mangle", 40), "-k", quick, "--out", tmp_path)
    assert result.status == 1
    assert sum(case["attempts"] > 0 for case in result.report["cases"]) > 500
    assert result.verdicts["MRC-6.2.2-1"] == "fail"


@pytest.mark.rotated(16)
def test_without_hooks_or_settings_their_requirements_are_not_exercised(tmp_path):
    needy = [
        "MRC-7.4.4-7",
        "MRC-7.5.1-1",
        "MRC-7.5.3-2",
        "MRC-7.5.3-4",
        "MRC-7.5.3-11",
        "MRC-7.5.5.2-1",
    ]
    result = run("--device", profile(tmp_path, "no-hooks", 0), "-k", "-256- or none")
    assert result.status == 0
    judged = {each["id"]: each for each in result.report["requirements"]}
    assert [
        name for name in needy if judged[name]["verdict"] != "not-exercised" or not judged[name]["reason"]
    ] == []


def test_reset_lets_the_run_go_on_and_resume_finishes_it(tmp_path):
    commands = {
        "reset": ["touch", "healed"],
        "identify": ["echo", "fw $HOME; 1.2"],
        "on_failure": ["echo", "dump"],
    }
    arguments = ("--device", profile(tmp_path, "exit", 300, commands=commands), "--out", tmp_path / "out")
    first = run(*arguments, *SOME_CASES)
    assert first.status == 3
    (lost,) = [case for case in first.report["cases"] if case["verdict"] != "pass"]
    assert (tmp_path / "out" / lost["evidence"]).exists()
    outputs = [(each["name"], each["output"]) for each in first.report["commands"]]
    assert outputs == [("identify", "fw $HOME; 1.2"), ("on_failure", ""), ("reset", "")]
    assert "dump" in (tmp_path / "out/private/log.txt").read_text()

    second = run(*arguments, "--resume")
    assert (second.status, second.report["complete"]) == (0, True)
    assert verdicts(second.report, "cases") == dict.fromkeys(verdicts(first.report, "cases"), "pass")
    assert len(second.report["earlier_incidents"]) == 1
    assert not (tmp_path / "out" / lost["evidence"]).exists()
    assert_nothing_is_left_running(tmp_path)


def test_a_reset_that_fails_ends_the_run(tmp_path):
    result = run("--device", profile(tmp_path, "exit", 300, commands={"reset": ["false"]}), *SOME_CASES)
    assert result.status == 3
    assert "the reset command failed" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.rotated(16)
def test_an_interrupted_run_leaves_a_report_that_resume_finishes(tmp_path, stop):
    selection = ("-k", "duplicate or sack_follows or unsupported or probe", "--seed", "5")
    arguments = ("--device", str(profile(tmp_path, "none", 0)), "--out", str(tmp_path / "out"))
    process = subprocess.Popen(
        [*MRC, "run", *arguments, *selection], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    process.stderr.readline()  # the first line of progress
    process.send_signal(stop)
    assert "Traceback" not in "".join(process.communicate(timeout=60))
    assert process.returncode == 3
    assert_nothing_is_left_running(tmp_path)
    partial = json.loads((tmp_path / "out/report.json").read_text())
    assert set(verdicts(partial, "cases").values()) == {"pass", "inconclusive"}

    resumed, whole = run(*arguments, "--resume"), run(*arguments[:2], *selection)
    assert resumed.status == 0
    # The first case after the resumption also bears the cost of a second sanity exchange.
    for key in ("simulated_ns", "frames"):
        costs = [sum(case.pop(key) for case in each.report["cases"]) for each in (resumed, whole)]
        assert costs[0] > costs[1]
    for key in ("seed", "requirements", "cases", "readings"):
        assert resumed.report[key] == whole.report[key]
