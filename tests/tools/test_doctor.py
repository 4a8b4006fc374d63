"""`mrc doctor` on beds that are broken in one way each."""

import json
import re
import sys

import pytest

from fake_nic.bed import running_nic
from helpers import AGENT, MRC, ROOT, mrc, need_tool, run
from mrc_conformance.device.net.link import LinkInfo

PROFILE = {
    "agent": [*MRC, "agent", "--interface", "far"],
    "ports": [{"interface": "near"}],
    "device": {"ipv4": "192.0.2.2"},
    "tester": {"ipv4": "192.0.2.1"},
    "timing": {"settle_ms": 10, "reply_timeout_ms": 300, "retries": 1},
}
STEPS = ["privileges", "link", "offloads", "agent", "mtu", "neighbours", "write in", "cabling", "write out"]
STEPS += ["controller", "latency", "trimmed", "odd length", "bad icrc", "full window", "readings"]


def checks(result):
    return result.report["beds"][0]["checks"]


def complaints(result):
    """How evenly the machine runs is no part of these tests."""
    return [
        (check["status"], check["step"], f"{check['message']}; {check['mend']}")
        for check in checks(result)
        if check["status"] in ("problem", "warning")
        and (check["step"], check["status"]) != ("latency", "warning")
    ]


def assert_one(result, status, step, words):
    ((*found, text),) = complaints(result)
    assert (found, result.status) == ([status, step], 3 if status == "problem" else 0)
    assert words in text
    assert words.partition(";")[0] in result.stderr


def test_a_sound_bed_passes_every_step(namespace, tmp_path):
    namespace.cable("near", "far")
    result = namespace.mrc("doctor", PROFILE, tmp_path)
    assert (result.status, complaints(result)) == (0, [])
    assert list(dict.fromkeys(check["step"] for check in checks(result))) == STEPS
    assert {check["status"] for check in checks(result) if check["step"] not in ("latency", "cabling")} == {
        "ok"
    }


@pytest.mark.parametrize(
    ("damage", "changes", "step", "words"),
    [
        ("ip link set near down", {}, "link", "the link is down: near is not up; ip link set near up"),
        ("ip link set far down", {}, "link", "the link is down: near has no carrier"),
        ("", {"ports": [{"interface": "eth9"}]}, "link", "there is no interface 'eth9'"),
        ("ip link set near mtu 1500", {}, "mtu", "the MTU is too small: near has 1500"),
        ("ip link set far mtu 1500", {}, "write in", "does not cross to port 1, and 1024 bytes do"),
        (
            "ip link set far address 02:00:00:00:00:99",
            {"ports": [{"interface": "near", "device_mac": "02:00:00:00:00:77"}]},
            "neighbours",
            "the MAC is wrong: the profile has 02:00:00:00:00:77 for port 1, but 192.0.2.2 answers from "
            "02:00:00:00:00:99",
        ),
        (
            "ip link set far address 02:00:00:00:00:99",
            {"ports": [{"interface": "near", "next_hop_mac": "02:00:00:00:00:77"}]},
            "write in",
            "but the device's own write comes from 02:00:00:00:00:99",
        ),
        (
            "ip link add lone up type veth",
            {"agent": [*MRC, "agent", "--interface", "lone"]},
            "neighbours",
            "nobody",
        ),
        ("", {"agent": ["./absent"]}, "agent", "cannot start the agent, absent: No such file"),
        ("", {"agent": [*MRC, "agent", "--libmrc", "absent.so"]}, "agent", "cannot load absent.so"),
        ("", {"agent": ["sh", "-c", "echo Welcome; cat"]}, "agent", "broke the device protocol"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
@pytest.mark.rotated(8)
def test_a_cause_is_named(namespace, tmp_path, damage, changes, step, words):
    namespace.cable("near", "far")
    namespace.shell(damage)
    result = namespace.mrc("doctor", PROFILE | changes, tmp_path)
    assert_one(result, "problem", step, words)
    assert checks(result)[-1]["status"] == "skipped"
    if words == "broke the device protocol":
        assert "a line that is not JSON: 'Welcome'" in result.stderr  # It may hold a secret.


def test_no_privilege_is_named(namespace, tmp_path):
    namespace.cable("near", "far")
    result = namespace.mrc("doctor", PROFILE, tmp_path, prefix=["unshare", "-U"])
    assert_one(result, "problem", "privileges", "run as root, or with CAP_NET_RAW")


@pytest.mark.rotated(8)
def test_an_offload_that_alters_frames_is_named(namespace, tmp_path):
    namespace.cable("near", "far")
    namespace.shell(f"{need_tool('ethtool')} -K near rx-udp-gro-forwarding on")
    result = namespace.mrc("doctor", PROFILE, tmp_path)
    assert_one(result, "problem", "offloads", "ethtool -K near rx-udp-gro-forwarding off")


@pytest.mark.rotated(8)
def test_the_testers_address_on_the_host_is_named(namespace, tmp_path):
    namespace.cable("near", "far")
    namespace.shell("ip link add spare up type veth; ip addr add 192.0.2.1/32 dev spare")
    namespace.shell("echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore")
    assert_one(
        namespace.mrc("doctor", PROFILE, tmp_path), "warning", "link", "has the tester's address 192.0.2.1"
    )


def test_roce_on_the_testers_interface_is_found(tmp_path):
    (tmp_path / "net/lo/device/infiniband/hw0").mkdir(parents=True)
    for name, parent in (("rxe0", "lo"), ("rxe1", "other")):
        (tmp_path / "infiniband" / name).mkdir(parents=True)
        (tmp_path / "infiniband" / name / "parent").write_text(f"{parent}\n")
    assert LinkInfo("lo").rdma_devices(tmp_path) == ["hw0", "rxe0"]


@pytest.mark.parametrize(
    ("habit", "status", "step", "words", "blames_offload"),
    [
        ("drops trimmed", "problem", "trimmed", "trimmed frames do not cross", True),
        (
            "drops odd lengths out",
            "problem",
            "trimmed",
            "trim NACKs, with their odd UDP length, do not cross",
            True,
        ),
        ("drops odd lengths in", "problem", "odd length", "frames with an odd UDP length do not cross", True),
        ("drops bad iCRCs", "problem", "bad icrc", "frames with a bad iCRC do not cross", True),
        ("repairs iCRCs", "warning", "bad icrc", "something on the way repairs it", True),
        ("small buffer in", "problem", "full window", "lower limits.burst", False),
        ("small buffer out", "problem", "full window", "127 of 128 full-size packets come", False),
        ("drops requests", "problem", "write in", "though the device's own write arrives", False),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
@pytest.mark.rotated(16)
def test_a_switch_that_filters_is_found(namespace, tmp_path, habit, status, step, words, blames_offload):
    with relayed(namespace, habit):
        result = namespace.mrc("doctor", PROFILE, tmp_path)
    assert_one(result, status, step, words)
    assert ("RoCE offload on the tester's own NIC" in complaints(result)[0][2]) == blames_offload


def relayed(namespace, habit):
    namespace.cable("near", "left")
    namespace.cable("right", "far")
    return namespace.running(sys.executable, ROOT / "tests/relay.py", "left", "right", habit)


@pytest.mark.rotated(8)
def test_a_filter_on_one_plane_is_found(namespace, tmp_path):
    namespace.cable("near1", "far1")
    profile = PROFILE | {
        "agent": [*MRC, "agent", "--interface", "far1", "--interface", "far"],
        "ports": [{"interface": "near1"}, {"interface": "near"}],
    }
    with relayed(namespace, "drops odd lengths in"):
        result = namespace.mrc("doctor", profile, tmp_path)
    assert_one(result, "problem", "odd length", "do not cross the bed (port 2 over ipv4)")


@pytest.mark.rotated(8)
def test_crossed_cables_are_found(namespace, library, tmp_path):
    with running_nic(namespace, planes=3) as nic:
        profile = nic.profile(nic.agent(library)) | {"timing": PROFILE["timing"]}
        profile["ports"][1:] = reversed(profile["ports"][1:])
        result = namespace.mrc("doctor", profile, tmp_path)
        assert nic.state()["disabled_ports"] == []
    assert_one(result, "problem", "cabling", "tester2 reaches port 2, not 3; tester3 reaches port 3, not 2")


@pytest.mark.rotated(8)
def test_a_wrong_trimmed_dscp_is_found(namespace, library, tmp_path):
    with running_nic(namespace, planes=1) as nic:
        profile = nic.profile(nic.agent(library)) | {"dscp": {"trimmed": 10, "trimmed_lasthop": 12}}
        result = namespace.mrc("doctor", profile, tmp_path)
    assert_one(result, "problem", "trimmed", "the profile has 10, and the device NACKs trims with 9")
    assert "trimmed: 9, trimmed_lasthop: 11," in result.report["beds"][0]["profile_lines"]


@pytest.mark.rotated(8)
def test_an_mtu_that_is_too_small_only_for_srv6_is_found(namespace, tmp_path):
    namespace.cable("near", "far")
    namespace.shell("ip link set far mtu 4200")
    profile = PROFILE | {"device": {"ipv6": "2001:db8::2"}, "tester": {"ipv6": "2001:db8::1"}, "srv6": {}}
    result = namespace.mrc("doctor", profile, tmp_path)
    assert_one(
        result, "problem", "write in", "the MTU is too small for a full-size write over srv6_srh on port 1"
    )


@pytest.mark.rotated(8)
def test_a_switch_that_re_marks_is_found(namespace, tmp_path):
    with relayed(namespace, "re-marks"):
        result = namespace.mrc("doctor", PROFILE, tmp_path)
    assert "SACKs arrive with DSCP 0, and the profile's control is 48" in complaints(result)[0][2]
    assert "trimmable: 0" in result.report["beds"][0]["profile_lines"]


@pytest.mark.parametrize(
    "quirks", [("--udp-port", "4791", "--change", "no-requestor"), ("--udp-port", "5001")]
)
@pytest.mark.rotated(16)
def test_a_wrong_udp_port_is_named(namespace, library, tmp_path, quirks):
    """The standard's two are tried; any other shows in the device's own write."""
    with running_nic(namespace, *quirks) as nic:
        profile = nic.profile(nic.agent(library)) | {"timing": PROFILE["timing"]}
        profile |= {"capabilities": {"requestor": "no-requestor" not in quirks}}
        result = namespace.mrc("doctor", profile, tmp_path)
    assert_one(result, "problem", "write in", f"the profile has 4971, and the device uses {quirks[1]}")
    assert f"udp_port: {quirks[1]}\n" in result.report["beds"][0]["profile_lines"]


@pytest.mark.rotated(16)
def test_the_printed_lines_and_advice_make_a_failing_bed_pass(namespace, library, tmp_path):
    changes = [f"--change={name}" for name in ("msn-from-zero", "responder-in-spdcid", "port-high-entropy")]
    selection = ("-k", "explicit_udp_ports or immediates or ev_probes_leave")
    with running_nic(namespace, "--host-order", "--req-tc-byte", *changes) as nic:
        profile = nic.profile(nic.agent(library))
        assert namespace.mrc("run", profile, tmp_path, *selection).status == 1
        result = namespace.mrc("doctor", profile, tmp_path)
        advice = [re.search(r"agent (--\S+ \w+)", text)[1] for _, _, text in complaints(result)]
        assert advice == ["--ev-order host", "--req-tc byte"]
        lines = result.report["beds"][0]["profile_lines"]
        assert lines == "udp_port: 4971\nreadings: {R3: responder_in_spdcid, R4: port_high, R13: from_zero}\n"

        mended = nic.profile(nic.agent(library, *" ".join(advice).split()))
        (tmp_path / "mended.yaml").write_text(
            "".join(f"{k}: {json.dumps(v)}\n" for k, v in mended.items()) + lines
        )
        for command in (["doctor"], ["run", *selection]):
            assert namespace.execute(*MRC, *command, "--device", tmp_path / "mended.yaml").status == 0


def test_a_model_is_examined_in_lock_step_and_a_wrong_pin_named(tmp_path):
    (tmp_path / "model.yaml").write_text(
        f"agent: {AGENT} --variant port-high-entropy\nreadings: {{R4: label_high, R2: nack}}"
    )
    result = mrc("doctor", "--json", "--device", tmp_path / "model.yaml")
    assert_one(result, "problem", "readings", "is port_high, but the profile pins label_high")
    assert "{R4: port_high, R2: nack, R3:" in result.report["beds"][0]["profile_lines"]
    assert run("--device", tmp_path / "model.yaml", "-k", "gap_before").status == 1
