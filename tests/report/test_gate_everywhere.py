"""A gate is never wider than its file says, and works in every command that has findings."""

import json
from xml.etree import ElementTree

import pytest

from capture_files import check, pcap
from helpers import mrc, run
from lab import CREDIT, NO_CREDIT, ONE_SETUP, STORED
from mrc_conformance.capture.reader import CaptureRecord
from mrc_spec.encode import encode
from mrc_spec.headers import Aeth, Bth, Ethernet, Ipv4, Udp
from mrc_spec.packets import Ack, Envelope
from traffic import Scene, transfer

FAILING = {
    "check": ("check", STORED / "capture.pcapng"),
    "fabric": ("fabric", STORED / "scenario.yaml", *NO_CREDIT),
    "explore": ("explore", "--stories", "1", "--role", "responder", "--shrink-time", "1", *NO_CREDIT),
    "replay": ("replay", "story.yaml", *NO_CREDIT),
}


def waiver_file(folder, **keys):
    path = folder / "waivers.yaml"
    path.write_text(json.dumps({"waivers": [{"requirement": CREDIT, "reason": "Known."} | keys]}))
    return path


@pytest.mark.parametrize("key", ["cases", "matching", "expires"])
@pytest.mark.parametrize("blank", ["\n      # - commented out", " ~", ' ""', " []"])
def test_a_blank_key_does_not_widen_a_waiver(tmp_path, key, blank):
    path = tmp_path / "waivers.yaml"
    path.write_text(f"waivers:\n  - requirement: {CREDIT}\n    reason: Known.\n    {key}:{blank}\n")
    result = run(*NO_CREDIT, *ONE_SETUP, "--waivers", path)
    assert (result.status, key in result.stderr, "waivers.yaml:" in result.stderr) == (2, True, True)


def test_a_blank_deadline_does_not_widen_a_scenario(tmp_path):
    (tmp_path / "scenario.yaml").write_text((STORED / "scenario.yaml").read_text() + "limit_us:\n")
    result = mrc("fabric", tmp_path / "scenario.yaml")
    assert (result.status, "limit_us" in result.stderr) == (2, True)


def test_a_waiver_with_matching_excuses_only_that_message(tmp_path):
    waivers = ("--waivers", waiver_file(tmp_path, matching="Credit field is 0x00"))
    result = run(*NO_CREDIT, *ONE_SETUP, *waivers, "--out", tmp_path / "out")
    (waiver,) = result.report["gate"]["waivers"]
    assert (result.status, waiver["excused"]) == (0, ["the AETH's credit field is 0x00, not 0x1F"])
    for text in (result.stderr, (tmp_path / "out/summary.md").read_text()):
        assert "credit field is 0x00" in text
    assert run(*NO_CREDIT, *ONE_SETUP, "--waivers", waiver_file(tmp_path, matching="is 0x01")).status == 1


def acks(*sent):
    """One for each pair of a host's last byte and a credit."""
    packets = (
        Ack(
            Envelope(Ethernet(), Ipv4(bytes([10, 0, 0, host]), bytes([10, 0, 1, 1])), Udp(50000, 4971)),
            Bth(opcode=0xD1, dqp=7, psn=41 + number),
            Aeth(credit, msn=1 + number),
        )
        for number, (host, credit) in enumerate(sent)
    )
    return [CaptureRecord(1000 * number, encode(packet), 0, 0) for number, packet in enumerate(packets)]


def test_a_second_fault_behind_a_waived_one_still_fails(tmp_path):
    waivers = ("--waivers", waiver_file(tmp_path, matching="is 0x00"))
    assert check(tmp_path, acks((1, 0), (1, 0)), *waivers)["exit_status"] == 0
    assert check(tmp_path, acks((1, 0), (1, 5)), *waivers)["exit_status"] == 1


def test_a_waiver_for_one_address_excuses_no_other(tmp_path):
    hosts = range(1, 17)
    waivers = ("--waivers", waiver_file(tmp_path, cases=[f"responder/10.0.0.{host}" for host in hosts]))
    assert check(tmp_path, acks(*((host, 0) for host in hosts)), *waivers)["exit_status"] == 0
    assert check(tmp_path, acks(*((host, 0) for host in [*hosts, 17])), *waivers)["exit_status"] == 1


@pytest.mark.parametrize("command", FAILING.values(), ids=FAILING)
@pytest.mark.rotated(2)
def test_waivers_and_baselines_work_wherever_there_are_findings(tmp_path, command):
    (tmp_path / "story.yaml").write_text("{role: responder, steps: [write, all_arrive]}")

    def outcome(*options):
        result = mrc(*command, "--json", *options, cwd=tmp_path)
        return result.status, result.verdicts[CREDIT]

    assert outcome("--out", "first") == (1, "fail")
    assert outcome("--waivers", waiver_file(tmp_path)) == (0, "waived")
    assert outcome("--waivers", waiver_file(tmp_path, matching="something else")) == (1, "fail")
    assert outcome("--baseline", "first/report.json") == (0, "fail")
    baseline = json.loads((tmp_path / "first/report.json").read_text())
    requirements = [each | {"verdict": "pass"} for each in baseline["requirements"] if each["id"] == CREDIT]
    (tmp_path / "clean.json").write_text(
        json.dumps(baseline | {"findings": [], "requirements": requirements})
    )
    assert outcome("--baseline", "clean.json") == (1, "fail")


@pytest.mark.parametrize("name", FAILING)
@pytest.mark.rotated(2)
def test_strict_works_wherever_there_are_findings(tmp_path, name):
    (tmp_path / "story.yaml").write_text("{role: responder, steps: [write, all_arrive]}")
    command = [*FAILING[name][: -len(NO_CREDIT)], "--variant", "no-srv6"]
    if name == "check":
        records = transfer(Scene(mishaps=0.05), ("short-eeth",)).taps["responder"]
        (tmp_path / "capture").write_bytes(pcap(records))
        command = ["check", "capture", "--tap", "responder"]
    assert mrc(*command, cwd=tmp_path).status == 0
    assert mrc(*command, "--strict", "--out", "out", cwd=tmp_path).status == 1
    assert (
        ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite/testcase[@classname='gate']/failure")
        is not None
    )
