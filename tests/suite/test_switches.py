"""`mrc run` and `mrc doctor` on switches."""

import json
import signal
import subprocess
import sys
import time

import pytest

from helpers import AGENT, MRC, ROOT, mrc, run, verdicts
from mrc_spec import catalogue

SWITCH = {name for name, each in catalogue.requirements().items() if each.role == "sw"}
UNDER_CONGESTION = {name for name in SWITCH if name.startswith(("MRC-7.5.3", "MRC-7.5.5.1", "MRC-9.3.1"))}
UNDER_CONGESTION = UNDER_CONGESTION - {"MRC-7.5.3-18"} | {"MRC-7.5.5.2-3"}
ROUTE = {"routes": [{"to": "2001:db8:a::1", "egress": 2}]}
QUEUES = {
    "trimming": {"size": 206},
    "ecn": {"min_bytes": 16_000, "max_bytes": 48_000, "at": "enqueue"},
    "congestion": {"limit_bytes": 96_000},
}
TRIMS = ("-k", "a_full_queue_trims and ipv6")


def built_in(tmp_path, *arguments, **keys):
    (tmp_path / "switch.yaml").write_text(json.dumps({"role": "switch", "attachment": "builtin", **keys}))
    return run("--device", tmp_path / "switch.yaml", *arguments)


def with_verdict(result, verdict):
    return {name for name in SWITCH if result.verdicts[name] == verdict}


def reasons(result, kind="cases"):
    return " ".join(each["reason"] or "" for each in result.report[kind])


def test_a_switch_profile_judges_the_switch_alone(tmp_path):
    result = built_in(tmp_path, "--out", tmp_path / "out", attachment="process", agent=AGENT)
    assert (result.status, with_verdict(result, "pass"), len(SWITCH)) == (0, SWITCH, 27)
    assert {verdict for name, verdict in result.verdicts.items() if name not in SWITCH} == {"not-applicable"}
    assert {case.partition("/")[0] for case in verdicts(result.report, "cases")} == {"switch"}
    assert "As a switch" in (tmp_path / "out/report.html").read_text()


def test_an_endpoint_profile_has_no_switch_cases(tmp_path):
    result = built_in(tmp_path, "-k", "switch/ or gap_before", role="endpoint")
    assert with_verdict(result, "not-applicable") == SWITCH
    assert {case.partition("/")[0] for case in verdicts(result.report, "cases")} == {"responder"}
    refused = built_in(tmp_path, "--fault", "never-marks", role="endpoint")
    assert (refused.status, "changes the switch" in refused.stderr) == (2, True)


def test_a_waiver_for_the_other_role_matches_nothing(tmp_path):
    (tmp_path / "waivers.yaml").write_text("waivers: [{requirement: MRC-9.1-2, reason: None.}]")
    result = built_in(tmp_path, "-k", "gap_before", "--waivers", tmp_path / "waivers.yaml", role="endpoint")
    assert [each["kind"] for each in result.report["gate"]["problems"]] == ["unmatched-waiver"]


def test_what_is_not_declared_does_not_pass(tmp_path):
    result = built_in(tmp_path, switch=ROUTE)
    assert with_verdict(result, "pass") == {"MRC-6.2.2.1-5", "MRC-7.5.5.2-4", "MRC-7.5.5.6-4", "MRC-9.3-1"}
    assert with_verdict(result, "not-exercised") == {
        "MRC-7.5.5.1-4",
        "MRC-7.5.5.1-5",
        "MRC-9.3.1-3",
        "MRC-9.3.1-13",
    }
    assert result.status == 0


def test_without_a_hold_congestion_is_not_exercised(tmp_path):
    result = built_in(tmp_path, switch=ROUTE | {key: QUEUES[key] for key in ("trimming", "ecn")})
    assert (with_verdict(result, "not-exercised"), result.status) == (UNDER_CONGESTION, 0)
    assert "no way to hold a queue" in reasons(result, "requirements")


def test_vlans_marking_at_enqueue_and_the_port_first(tmp_path):
    values = [{"value": 3, "egress": 2}, {"value": 4, "egress": [3, 4]}]
    field = {"to": "2001:db8:c::1", "offset": 13, "width": 6, "egresses": values}
    result = built_in(
        tmp_path,
        ports=[{"vlan": 10}, {}, {"vlan": 30}, {"vlan": 40}],
        readings={"R4": "port_high"},
        switch={"routes": [{"to": "203.0.113.1", "egress": [3, 4]}], "hop_fields": [field], **QUEUES},
    )
    assert (result.status, result.report["findings"]) == (0, [])
    assert with_verdict(result, "pass") >= UNDER_CONGESTION | {"MRC-9.1-2"}


def test_a_stale_length_is_the_warning_of_r26(tmp_path):
    result = built_in(tmp_path, "--variant", "trim-leaves-ip-length", *TRIMS)
    assert {
        (each["requirement"], each["verdict"], "R26" in each["message"]) for each in result.report["findings"]
    } == {("MRC-7.5.3-15", "warn", True)}


def test_dropping_zero_checksums_fails_that_requirement_alone(tmp_path):
    result = built_in(tmp_path, "--fault", "switch-drops-zero-checksum")
    assert with_verdict(result, "pass") == SWITCH - {"MRC-7.5.5.2-4"}


def test_a_failure_has_its_frames_and_runs_again(tmp_path):
    result = built_in(tmp_path, "--fault", "usid-shift-unfilled", "-k", "full_container", "--out", tmp_path)
    finding = next(each for each in result.report["findings"] if each["verdict"] == "fail")
    shown = [line for line in finding["timeline"] if line.split()[0] == str(finding["frame"])]
    assert finding["message"].split()[-1] in shown[0]
    assert "WRITE Only" in mrc("decode", tmp_path / finding["evidence"]).stdout
    again = built_in(tmp_path, "--fault", "usid-shift-unfilled", "-k", finding["case"])
    assert finding["message"] in [each["message"] for each in again.report["findings"]]


def holding(script):
    return {"hold": ["sh", "-c", script], "release": ["sh", "-c", "echo {port} {dscp} >>released"]}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo no such queue; exit 4", "sh exited with status 4"),
        ("sleep 60", "ended after 0.5 s"),
        ("true", "still came out of port 2 0.5 s after its queue was to be held"),
    ],
)
def test_a_hold_that_does_not_work_proves_nothing_and_is_released(tmp_path, script, reason):
    congestion = {"limit_bytes": 96_000, "timeout_s": 0.5, **holding(script)}
    ports = [{}, {"name": "Ethernet8"}]
    result = built_in(tmp_path, *TRIMS, ports=ports, switch=ROUTE | QUEUES | {"congestion": congestion})
    assert (result.status, result.verdicts["MRC-7.5.3-12"], result.report["findings"]) == (
        3,
        "inconclusive",
        [],
    )
    assert reason in reasons(result)
    assert (tmp_path / "released").read_text() == "Ethernet8 26\n" * 2  # and then it is not tried again


def test_a_release_that_fails_ends_the_run(tmp_path):
    congestion = {"limit_bytes": 96_000, "timeout_s": 0.5, "hold": "true", "release": "false"}
    result = built_in(tmp_path, switch=ROUTE | QUEUES | {"congestion": congestion})
    assert result.status == 3
    assert "the queue on port 2 may still be held" in result.report["incidents"][0]["message"]


@pytest.mark.parametrize(
    ("stop", "arguments"),
    [(signal.SIGINT, ("run", *TRIMS)), (signal.SIGTERM, ("run", *TRIMS)), (signal.SIGTERM, ("doctor",))],
)
@pytest.mark.rotated(8)
def test_an_interruption_releases_every_member_of_a_lag(tmp_path, stop, arguments):
    hold = holding("[ {port} = 2 ] || { touch held; sleep 60; }")
    congestion = {"limit_bytes": 96_000, "classes": ["trimmable"], **hold}
    lag = {"routes": [{"to": "2001:db8:a::1", "egress": [2, 3]}]}
    profile = {
        "role": "switch",
        "attachment": "builtin",
        "switch": lag | QUEUES | {"congestion": congestion},
    }
    (tmp_path / "switch.yaml").write_text(json.dumps(profile))
    command = [*MRC, *arguments, "--device", "switch.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while not (tmp_path / "held").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait(30) == 3
    assert (tmp_path / "released").read_text() == "2 26\n3 26\n"


def test_a_hold_that_leaks_more_than_is_declared_proves_nothing(tmp_path):
    congestion = {"limit_bytes": 96_000, "leak_frames": 0}
    result = built_in(
        tmp_path, "--variant", "leaky-hold", *TRIMS, switch=ROUTE | QUEUES | {"congestion": congestion}
    )
    assert (result.status, "leak_frames allows 0" in reasons(result)) == (3, True)


@pytest.fixture
def bed(namespace, tmp_path):
    """A profile for the reference switch over veth, with a LAG, whose queues commands hold."""
    for port in range(1, 5):
        namespace.cable(f"t{port}", f"s{port}")
    (tmp_path / "held").touch()
    edit = "({}) >new; mv new held".format
    return {
        "role": "switch",
        "agent": [sys.executable, str(ROOT / "tests/switch_agent.py"), str(tmp_path), "s1", "s2", "s3", "s4"],
        "ports": [{"interface": f"t{port}"} for port in range(1, 5)],
        "device": {"ipv6": "2001:db8::2"},
        "tester": {"ipv6": "2001:db8::1"},
        "switch": QUEUES
        | {
            "routes": [{"to": "2001:db8:a::1", "egress": [2, 3]}],
            "usid_blocks": [{"block": "fcbb:bb00::", "srh": False, "ua": [{"usid": "e001", "egress": 4}]}],
            "congestion": {
                "limit_bytes": 96_000,
                "hold": ["sh", "-c", edit("cat held; echo {port} {dscp}")],
                "release": ["sh", "-c", edit("grep -vx '{port} {dscp}' held")],
            },
        },
    }


@pytest.mark.rotated(8)
def test_on_real_interfaces_with_a_lag_and_commands(namespace, bed, tmp_path):
    result = namespace.mrc("run", bed, tmp_path)
    assert (result.status, result.report["findings"]) == (0, [])
    assert with_verdict(result, "pass") >= UNDER_CONGESTION | {"MRC-9.3.5-3", "MRC-9.3.5-5"}
    assert (tmp_path / "held").read_text() == ""


@pytest.mark.rotated(8)
def test_a_dead_cable_fails_nothing_and_the_doctor_finds_it(namespace, bed, tmp_path):
    namespace.cable("t5", "nowhere")
    bed["ports"][3]["interface"], bed["timing"] = "t5", {"reply_timeout_ms": 300, "retries": 0}
    bed["switch"]["congestion"]["classes"] = ["trimmable"]
    result = namespace.mrc("run", bed, tmp_path, "-k", "full_container")
    assert (result.status, result.report["findings"]) == (3, [])
    assert "none has ever come out of port 4" in reasons(result)
    checks = {
        each["step"]: each for each in namespace.mrc("doctor", bed, tmp_path).report["beds"][0]["checks"]
    }
    assert (checks["ports"]["status"], checks["ports"]["message"]) == (
        "problem",
        "nothing came out of port 4",
    )
    assert (checks["queues"]["status"], "takes 95710 bytes" in checks["queues"]["message"]) == ("ok", True)


def test_crossed_cables_stop_the_run(namespace, bed, tmp_path):
    bed["switch"]["routes"][0]["egress"] = 2
    bed["ports"][1:3] = bed["ports"][2:0:-1]
    result = namespace.mrc("run", bed, tmp_path)
    assert (result.status, with_verdict(result, "fail")) == (3, set())
    assert (
        "came out of port 3, not port 2; are the cables crossed?" in result.report["incidents"][0]["message"]
    )


def test_a_class_that_cannot_be_held_costs_only_its_own_cases(tmp_path):
    congestion = {"limit_bytes": 96_000, "hold": "false", "release": "false"}
    result = built_in(tmp_path, switch=ROUTE | QUEUES | {"congestion": congestion})
    assert (result.report["incidents"], result.verdicts["MRC-7.5.5.2-4"]) == ([], "pass")
    assert "leave it out of switch.congestion.classes" in reasons(result)


def test_a_pass_says_what_it_left_out(tmp_path):
    congestion = {"limit_bytes": 96_000, "classes": ["trimmable"]}
    result = built_in(tmp_path, switch=ROUTE | QUEUES | {"congestion": congestion})
    (entry,) = [each for each in result.report["requirements"] if each["id"] == "MRC-7.5.5.1-6"]
    assert (entry["verdict"], entry["reason"].startswith("in part")) == ("pass", True)


def test_a_hold_that_is_a_rule_shows_trimming_and_no_more(tmp_path):
    result = built_in(tmp_path, switch=ROUTE | QUEUES | {"congestion": {"limit_bytes": 0}})
    assert (result.status, result.verdicts["MRC-7.5.3-12"], result.verdicts["MRC-9.3.1-3"]) == (
        0,
        "pass",
        "not-exercised",
    )


def test_a_switch_that_marks_by_an_average_is_not_failed_for_no_marks(tmp_path):
    ecn = QUEUES["ecn"] | {"averaged": True}
    result = built_in(tmp_path, "--fault", "never-marks", switch=ROUTE | QUEUES | {"ecn": ecn})
    assert (result.status, result.verdicts["MRC-9.3.1-3"]) == (0, "not-exercised")


def test_frames_cut_before_their_tag_are_not_taken_for_others(tmp_path):
    changes = ("--fault", "trims-blind-to-srv6", "--variant", "port-wide-hold")
    result = built_in(tmp_path, *changes, "-k", "srv6_srh", pmtus=[1024])
    assert {(each["requirement"], each["verdict"]) for each in result.report["findings"]} == {
        ("MRC-7.5.3-10", "warn")
    }


def test_a_switch_that_cuts_frames_with_no_trimming_declared_fails(tmp_path):
    result = built_in(tmp_path, "--fault", "switch-cuts-jumbo-frames", switch=ROUTE)
    assert result.verdicts["MRC-6.2.2.1-5"] == "fail"
