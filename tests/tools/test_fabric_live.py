"""Two agents on real interfaces, with the tester as the fabric between them."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from fabrics import write_scenario
from helpers import LIVE, execute, need_namespaces

SHORT = {"kib": 8, "message_kib": 4}
PATIENT = {"timeout": 24, "congestion_control": False}


def run_live(folder, **changes):
    need_namespaces()
    return execute([*LIVE, "--fabric", write_scenario(folder, **changes), "--json"])


@pytest.mark.parametrize(
    ("changes", "outcome", "cause"),
    [
        ({"qp": {"timeout": 1, "linear_retries": 1, "exponential_retries": 0}}, "qp_errors", "a timeout of"),
        ({"qp": PATIENT, "limit_us": 500}, "flows_unfinished", "limit_us"),
    ],
)
@pytest.mark.rotated(8)
def test_a_tester_that_is_too_slow_fails_no_device(tmp_path, changes, outcome, cause):
    result = run_live(tmp_path, traffic=SHORT, **changes)
    assert (result.status, result.report[outcome]) == (3, 2)
    assert result.report["tester_lag_ns"] > 0
    assert f"too much for {cause}" in result.stderr


def test_a_qp_error_fails_where_the_tester_keeps_up(tmp_path):
    result = run_live(tmp_path, qp=PATIENT, traffic=SHORT | {"bad_key": 1})
    assert (result.status, result.report["bed_trouble"]) == (1, None)
    assert result.report["qp_errors"] > 0


def _second_agent(tester):
    for pid in Path(f"/proc/{tester.pid}/task/{tester.pid}/children").read_text().split():
        with suppress(OSError):
            if (
                b"\0agent\0" in (line := Path(f"/proc/{pid}/cmdline").read_bytes())
                and b"--variant" not in line
            ):
                return int(pid)
    return None


def test_nothing_falls_due_while_a_device_is_stalled(tmp_path):
    """The first device keeps probing, and the second is stopped for longer than the settle time."""
    need_namespaces()
    scenario = write_scenario(tmp_path, qp=PATIENT | {"timeout": 21}, traffic={"kib": 4, "message_kib": 4})
    command = [*LIVE, "--fabric", scenario, "--variant", "probes-now-and-then", "--out", tmp_path / "out"]
    stalls, deadline = 0, time.monotonic() + 60
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as tester:
        while tester.poll() is None and time.monotonic() < deadline:
            time.sleep(0.03)
            with suppress(OSError):
                if agent := _second_agent(tester):
                    os.kill(agent, signal.SIGSTOP)
                    time.sleep(0.12)
                    os.kill(agent, signal.SIGCONT)
                    stalls += 1
        tester.kill()
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert stalls > 0
    assert {each["id"]: each["verdict"] for each in report["requirements"]}["MRC-7.4.6-1"] == "pass"
    assert (report["causes"], tester.returncode != 1) == ([], True)
