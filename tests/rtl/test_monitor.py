"""The passive monitor gives the findings of `mrc check`, as they arise."""

import pytest

from capture_files import check, found
from mrc_conformance.monitor import Monitor, UsageError
from traffic import Scene, transfer

RESPONDER = "2001:db8::2"


def watched(records, **options):
    monitor, first_seen = Monitor(RESPONDER, **options), {}
    for number, record in enumerate(records):
        first_seen |= {each.requirement: number for each in monitor.feed(record.data, record.time)}
    monitor.close()
    return monitor, first_seen


def frames(*changes):
    return transfer(Scene(), changes, most_frames=1500).taps["responder"]


@pytest.mark.parametrize("changes", [(), ("late-acks",), ("repeats-its-feedback",)])
def test_a_lawful_device_passes(changes):
    monitor, first_seen = watched(frames(*changes))
    assert monitor.passed
    assert (first_seen, monitor.findings) == ({}, [])


@pytest.mark.parametrize("fault", ["ack-credit-zero", "static-mpr-in-packets", "ooo-count-is-span"])
def test_the_findings_are_those_of_a_capture(tmp_path, fault):
    records = frames(fault)
    monitor, first_seen = watched(records, out=tmp_path / "out")
    failures = {each.requirement for each in monitor.findings if each.verdict == "fail"}
    assert failures == found(check(tmp_path, records, "--tap", "responder", "--at", RESPONDER))
    assert monitor.passed == (not failures)
    assert all(first_seen[name] < len(records) // 2 for name in failures)
    assert (tmp_path / "out/report.html").exists()


def test_a_finding_comes_once_with_the_frame_that_shows_it():
    records = frames("ack-credit-zero")
    monitor, first_seen = watched(records)
    (finding,) = monitor.findings
    assert (finding.requirement, finding.address) == ("MRC-6.4-1", RESPONDER)
    assert finding.time_ns == records[first_seen["MRC-6.4-1"]].time
    assert "credit 0x1F" in str(finding)


def test_a_waiver_excuses_a_finding(tmp_path):
    (tmp_path / "w.yaml").write_text("waivers: [{requirement: MRC-6.4-1, reason: known}]")
    monitor, _ = watched(frames("ack-credit-zero"), waivers=str(tmp_path / "w.yaml"))
    assert (monitor.passed, monitor.findings) == (True, [])


def test_a_bench_with_no_mrc_does_not_pass():
    monitor = Monitor()
    for frame in (b"", b"\xff" * 64):
        assert monitor.feed(frame, 5) == []
    monitor.close()
    assert not monitor.passed


def test_bad_input_names_its_cause():
    with pytest.raises(UsageError, match="at: 'nic0'"):
        Monitor("nic0")
    monitor = Monitor()
    monitor.feed(bytes(64), 10)
    with pytest.raises(UsageError, match="follows one at 10 ns"):
        monitor.feed(bytes(64), 9)


def test_a_wrong_address_does_not_pass():
    monitor = Monitor("2001:db8::9")
    for record in frames():
        monitor.feed(record.data, record.time)
    monitor.close()
    assert not monitor.passed
