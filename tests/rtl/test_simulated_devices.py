"""What the suite does for any simulator: the socket, blocks, and waits that scale to a declared latency."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from helpers import mrc, run
from mrc_conformance.runner import costs
from mrc_conformance.suite.inventory import all_cases
from mrc_conformance.tester.case import is_a_soak, plan_of

PROMPT = ("--variant", "declares-2-us")


def on_a_socket(ns_for_each_byte):
    script = Path(__file__).with_name("socket_agent.py")
    return "--socket", "--agent", shlex.join([sys.executable, str(script), str(ns_for_each_byte)])


def test_the_socket_is_private_and_goes_away(tmp_path):
    result = run(*on_a_socket(0), "-k", "gap_before and ipv4", "--out", tmp_path)
    mode, path = re.search(r"folder mode (\d+) of (\S+)", (tmp_path / "private/log.txt").read_text()).groups()
    assert (result.status, mode, Path(path).parent.exists()) == (0, "700", False)


def test_a_simulator_that_never_connects_is_named():
    result = run("--socket", "--agent", "sh -c 'echo no licence; exit 4'")
    assert result.status == 3
    assert "before it exited with status 4" in result.report["incidents"][0]["message"]
    assert "no licence" in result.stderr


def test_a_wait_begins_when_a_narrow_bus_has_carried_the_frames():
    """At 1 Gb/s, one packet takes longer than all that the tester waits for this latency."""
    result = run(*on_a_socket(8), "-k", "responder/ and 4096 and (arrives or window or gap_before)")
    assert result.status == 0
    assert {case["attempts"] for case in result.report["cases"] if case["verdict"] == "pass"} == {1}
    assert result.report["simulated_ns"] < 10**8


def test_a_device_that_takes_no_frames_in_has_stalled():
    result = run(*on_a_socket(10**6))
    assert result.status == 3
    assert "the device has stalled" in result.report["incidents"][0]["message"]


def test_the_smoke_set_is_short_and_wide():
    report = run("--smoke", *PROMPT).report
    assert report["simulated_ns"] == sum(case["simulated_ns"] for case in report["cases"]) <= 2_000_000
    assert report["frames"] == sum(case["frames"] for case in report["cases"])
    assert (report["exit_status"], report["summary"]["requirements"]["pass"] >= 100) == (0, True)


@pytest.mark.rotated(8)
def test_the_whole_suite_takes_under_100_ms_at_2_us():
    report = run(*PROMPT, "-k", "not fixed_wait").report
    assert (report["exit_status"], report["simulated_ns"] <= 10**8) == (0, True)


def test_the_list_has_the_cases_of_the_run_and_about_their_cost():
    selection = (*PROMPT, "-k", "gap_before or trimmed_packet")
    listed, report = mrc("run", "--list", "--json", *selection).report, run(*selection).report
    assert [sorted(each) for each in listed[:1]] == [["frames", "id", "requirements", "simulated_ns"]]
    assert [each["id"] for each in listed] == [each["id"] for each in report["cases"]]
    # The first case also pays for the writes that measure the device.
    for key in ("simulated_ns", "frames"):
        assert (
            0.5 < sum(each[key] for each in listed[1:]) / sum(each[key] for each in report["cases"][1:]) < 2
        )


def test_every_case_has_a_measured_cost():
    """`python benchmarks/case_costs.py` measures them."""
    assert set(costs._table()) == {name for name, case in all_cases().items() if not is_a_soak(plan_of(case))}


def test_x_stops_at_the_first_failure_that_is_not_waived(tmp_path):
    selection = ("--fault", "ack-credit-zero", "-k", "gap_before", "-x")
    result = run(*selection)
    assert (result.status, result.report["summary"]["cases"]["fail"]) == (1, 1)
    (tmp_path / "w.yaml").write_text("waivers: [{requirement: MRC-6.4-1, reason: known}]")
    result = run(*selection, "--waivers", tmp_path / "w.yaml")
    assert (result.status, result.report["complete"]) == (0, True)


def test_a_block_is_judged_on_what_it_has_and_says_so(tmp_path):
    block = ("--variant", "block-without-memory", "--out", tmp_path)
    result = run(*block, "-k", "responder/ and ipv4 and (gap_before or region or icrc)")
    assert result.status == 0
    assert (result.verdicts["MRC-7.5.2-6"], result.verdicts["MRC-6.2.2.2-5"]) == ("pass", "not-applicable")
    for form in (result.stderr, *((tmp_path / name).read_text() for name in ("summary.md", "report.html"))):
        assert "This is a part of a device, with no memory" in form
    faulty = run(*block, "--fault", "no-sack-when-gap-fills", "-k", "gap_before and ipv4")
    assert faulty.verdicts["MRC-7.5.2-6"] == "fail"


def test_the_doctor_uses_the_socket_and_a_forgotten_one_is_named():
    assert mrc("doctor", *on_a_socket(0)).status == 0
    assert "needs --socket" in run("--agent", "echo Running on a simulator").stderr
