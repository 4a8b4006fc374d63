"""Exit status 1 is a verdict and nothing else, and what a limit leaves unjudged is no pass."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from capture_files import check, found
from helpers import MRC, OWN_PYTEST, TIMEOUT_S, execute, is_running, mrc
from lab import NO_CREDIT, ONE_SETUP, STORED, Lab
from mrc_conformance import cli
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.cli import requirements
from mrc_conformance.device.profile import load_profile
from mrc_conformance.judge.trackers import connection
from mrc_conformance.judge.trackers.requestor import sender_parts
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Write
from traffic import Scene, transfer

PASSING = [("run", *ONE_SETUP), ("fabric", STORED / "scenario.yaml"), ("replay", STORED / "story.yaml")]


def with_stdout(stdout, *arguments):
    command = [*MRC, *map(str, arguments)]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_S)
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize("arguments", [*PASSING, ("run", "--json", *ONE_SETUP)], ids=lambda each: each[0])
@pytest.mark.rotated(2)
def test_a_closed_pipe_is_no_failure(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        assert with_stdout(closed, *arguments).returncode == 3


@pytest.mark.parametrize(
    "arguments",
    [
        PASSING[0],
        ("check", STORED / "capture.pcapng"),
        ("decode", STORED / "capture.pcapng"),
        ("requirements",),
    ],
    ids=lambda each: each[0],
)
@pytest.mark.rotated(2)
def test_stdout_on_a_full_disk_is_exit_3_with_the_cause(arguments):
    with Path("/dev/full").open("w") as full:
        done = with_stdout(full, *arguments)
    assert (done.returncode, "No space left" in done.stderr.splitlines()[-1]) == (3, True)


def test_an_error_of_ours_is_exit_3_with_one_line(monkeypatch, capsys):
    monkeypatch.setattr(requirements, "main", lambda arguments: 1 / 0)
    assert cli.main(["requirements"]) == 3
    (line,) = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError" in line


def within_bounds(*arguments):
    """A command that takes too much is stopped by the system, so that it cannot harm other tests."""
    return execute(["sh", "-c", 'ulimit -v 1000000; ulimit -t 30; exec "$@"', "sh", *MRC, *arguments])


def test_a_scenario_past_the_limit_is_refused(tmp_path):
    scenario = {"topology": {"leaves": 16, "nics_per_leaf": 16}, "endpoints": 256}
    (tmp_path / "big.yaml").write_text(
        json.dumps(scenario | {"traffic": {"pattern": "all-to-all", "kib": 4}})
    )
    result = within_bounds("fabric", tmp_path / "big.yaml")
    assert (result.status, "1,024" in result.stderr) == (2, True)


@pytest.mark.parametrize("option", ["--baseline", "--waivers", "--device", "--spec"])
def test_an_endless_file_is_refused(option):
    result = within_bounds("run", option, "/dev/zero")
    assert (result.status, "/dev/zero" in result.stderr) == (2, True)


def test_a_long_run_of_spaces_is_read_within_bounds(tmp_path):
    (tmp_path / "lab.yaml").write_text(f"attachment: builtin\n{' ' * 250_000}\nname: a{' ' * 5000}b\n")
    assert within_bounds("run", "--device", tmp_path / "lab.yaml", *ONE_SETUP).status == 0


def test_yamls_merge_key_works(tmp_path):
    beds = "- &first {name: a, agent: ./model, qp: {ev_profile_id: 3}}\n- {<<: *first, name: b}\n"
    (tmp_path / "lab.yaml").write_text(f"beds:\n{beds}")
    beds = load_profile(tmp_path / "lab.yaml").beds
    assert [(bed.bed, bed.agent, bed.qp.ev_profile_id) for bed in beds] == [
        ("a", ("./model",), 3),
        ("b", ("./model",), 3),
    ]


def test_a_devices_text_never_starts_a_line_of_its_own(tmp_path):
    lab, forged = Lab(tmp_path), "x\nFORGED\rFORGED\u2028FORGED"
    lab.flash(greeting={"name": forged, "notes": [forged]}, stderr=forged)
    for result in (lab.run(*ONE_SETUP), mrc("doctor", "--device", "lab.yaml", cwd=tmp_path)):
        lines = (result.stdout + result.stderr).splitlines()
        assert any("FORGED" in line for line in lines)
        assert not any(line.startswith("FORGED") for line in lines)


@pytest.mark.parametrize("utf_8_mode", ["0", "1"])
def test_again_runs_in_the_c_locale(tmp_path, utf_8_mode):
    (tmp_path / "prüfstand.yaml").write_text("attachment: builtin")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": utf_8_mode, "PYTHONCOERCECLOCALE": "0"}
    options = {"cwd": tmp_path, "env": ascii_only}
    first = mrc("run", "--device", "prüfstand.yaml", *NO_CREDIT, *ONE_SETUP, **options)
    (again,) = [line.partition("again: mrc")[2] for line in first.stdout.splitlines() if "again:" in line]
    assert execute(["sh", "-c", shlex.join(MRC) + again], **options).status == 1


def test_the_self_checks_workers_end_with_a_parent_that_is_killed():
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*MRC, "selfcheck", "-n", "2", "--layers", "8"], **quiet) as parent:
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        while len(workers := children.read_text().split()) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill()
    for _ in range(400):
        if not (left := list(filter(is_running, workers))):
            break
        time.sleep(0.05)
    for pid in left:
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    assert left == []


def test_sigterm_to_the_users_own_pytest_clears_up_and_leaves_a_report(tmp_path):
    stop = [sys.executable, "-c", "import os; os.kill(os.getppid(), 15)"]
    Lab(tmp_path, commands={"on_failure": stop}).flash(faults=["ack-credit-zero"])
    execute([*OWN_PYTEST, "-k", "gap_before", "--mrc-device", "lab.yaml", "--mrc-out", "out"], cwd=tmp_path)
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert ["interrupted" in each["message"] for each in report["incidents"]] == [True]


@pytest.fixture(scope="module")
def records():
    return transfer(Scene(qps=1, rounds=1, mishaps=0.05), ()).taps["responder"]


def test_a_capture_with_more_connections_than_the_limit_is_no_pass(tmp_path, records):
    write = next(each for each in map(decode, (record.data for record in records)) if isinstance(each, Write))
    frames = (encode(replace(write, bth=replace(write.bth, dqp=qpn + 16))) for qpn in range(17_001))
    report = check(tmp_path, [CaptureRecord(n * 1000, frame, 0, 0) for n, frame in enumerate(frames)])
    assert (report["exit_status"], found(report)) == (3, set())
    assert "16,384 connections" in report["incidents"][0]["message"]


def test_a_retransmission_whose_original_was_forgotten_is_no_pass(tmp_path, monkeypatch):
    records = transfer(Scene(qps=1, rounds=3, mishaps=0)).taps["middle"]
    first = next(packet for each in records if type(packet := decode(each.data)) is Write)
    first.bth.rtx = 1
    records.append(records[-1]._replace(time=records[-1].time + 1000, data=encode(first)))
    assert check(tmp_path, records)["exit_status"] == 0
    monkeypatch.setattr(connection, "_LATEST_IN_A_CAPTURE", 2)
    monkeypatch.setattr(sender_parts, "_HASHES_KEPT", 2)
    report = check(tmp_path, records)
    assert (report["exit_status"], "too long after" in report["incidents"][0]["message"]) == (3, True)


def test_frames_inside_too_many_tags_are_no_pass(tmp_path, records):
    last = records[-1]
    hidden = last._replace(data=last.data[:12] + b"\x81\x00\x00\x0a" * 3 + last.data[12:])
    report = check(tmp_path, [*records, hidden])
    assert (report["exit_status"], "VLAN tags" in report["incidents"][0]["message"]) == (3, True)
