"""`mrc pair`, between agents in network namespaces."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from fake_nic.bed import need_compiler
from helpers import LIVE, MRC, ROOT, execute, mrc, need_namespaces, need_tool, typed, verdicts
from mrc_conformance import live_pair
from mrc_conformance.capture.reader import read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.tools.pair.options import parse_sizes

SMALL = ("--time", "0.9", "--qps", "2", "--sizes", "1,4097,9000", "--timeout", "16")
IN_MEMORY, ON_THE_WIRE = "byte-flipped-in-memory-now-and-then", "byte-flipped-on-the-wire-now-and-then"
STALLS = "stalls-after-a-failover"
MIRROR = [sys.executable, "-m", "mrc_conformance.live_pair", "a1", "a2", "b1", "b2"]


def blamed(report):
    return {(each["case"], each["requirement"], each["device"]) for each in report["findings"]}


def live(*arguments):
    need_namespaces()
    need_compiler()
    second = {live_pair.SECOND_AGENT: shlex.join([sys.executable, "-m", "fake_nic.agent"])}
    return execute(
        [*LIVE, "--pair", "--json", *arguments], env=os.environ | second | {"PYTHONPATH": str(ROOT / "tests")}
    )


@pytest.mark.rotated(8)  # `tox -e live -- --pair` runs it on every commit.
def test_two_lawful_devices_recover_from_a_blackhole_and_each_is_named(tmp_path):
    result = live("--out", tmp_path)
    pair = result.report["pair"]
    assert (result.status, result.report["findings"]) == (0, [])
    assert ["libmrc" in each["name"] for each in pair["devices"]] == [False, True]
    assert all(each["messages"] > 32 and each["qp_states"] == {"ready": 4} for each in pair["devices"])
    assert pair["faults"][0]["end_ns"] > pair["faults"][0]["start_ns"] > 0
    assert pair["mirrors"][0]["retransmissions"] > 0
    assert {result.verdicts[name] for name in ("MRC-6.3.2-4", "MRC-6.2.2.1-1")} == {"pass"}
    assert (tmp_path / "report.html").read_text().count("data:image/svg+xml") == 2
    assert mrc("report", "verify", tmp_path).status == 0


@pytest.mark.parametrize(("at", "device"), [("", "A (first)"), ("@B", "B (second)")])
@pytest.mark.parametrize(
    ("fault", "role", "requirement"),
    [
        (IN_MEMORY, "responder", "MRC-6.3.2-4"),
        (ON_THE_WIRE, "requestor", "MRC-6.2.2.2-6"),
        (STALLS, "requestor", "MRC-6.2.3-1"),
    ],
)
@pytest.mark.rotated(12)
def test_a_fault_under_load_is_laid_at_its_device(fault, role, requirement, at, device, tmp_path):
    result = live("--fault", fault + at, "--out", tmp_path)
    assert (result.status, blamed(result.report)) == (1, {(f"{role}/{device}", requirement, device[3:-1])})
    (finding,) = result.report["findings"]
    assert finding["message"].startswith(device)
    if fault != STALLS:
        assert len(list(read_capture(CaptureSource(str(tmp_path / finding["evidence"]))))) == 1


class BackToBack:
    def __init__(self, namespace, folder):
        self.namespace, self.folder = namespace, folder
        for plane in (1, 2):
            namespace.cable(f"a{plane}", f"b{plane}")
            namespace.shell(
                f"sysctl -qw net.ipv6.conf.a{plane}.disable_ipv6=1 net.ipv6.conf.b{plane}.disable_ipv6=1"
            )
        self.profiles = [
            {
                "agent": [*MRC, "agent", f"--interface={name}1", f"--interface={name}2"],
                "device": {"ipv4": f"192.0.2.{n}"},
            }
            for n, name in enumerate("ab", 1)
        ]

    def fault(self, start, stop="true"):
        """Both commands leave a line in `log`."""
        commands = {
            key: ["sh", "-c", f"echo {key} >>log; {text}"] for key, text in (("start", start), ("stop", stop))
        }
        self.profiles[0].setdefault("pair", {})["faults"] = [{"name": "trouble", **commands}]

    @property
    def log(self):
        return (self.folder / "log").read_text().split() if (self.folder / "log").exists() else []

    def command(self, *arguments):
        devices = []
        for name, profile in zip("ab", self.profiles, strict=True):
            (self.folder / f"{name}.yaml").write_text(json.dumps(profile))
            devices += ["--device", self.folder / f"{name}.yaml"]
        return [*MRC, "pair", *devices, *SMALL, "--json", *arguments]

    def run(self, *arguments):
        return self.namespace.execute(*self.command(*arguments))


@pytest.fixture
def lab(namespace, tmp_path):
    return BackToBack(namespace, tmp_path)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.rotated(8)
def test_wrong_bytes_fail_the_pair_but_no_device_unless_a_mirror_shows_the_packet(lab, cut):
    lab.profiles[0]["agent"].append(f"--fault={ON_THE_WIRE}")
    if cut:
        cutting = f"{shlex.join(MIRROR)} | {need_tool('editcap')} -F pcap -s 128 - -"
        lab.profiles[1]["pair"] = {"mirror": ["sh", "-c", cutting]}
    result = lab.run("--sizes", "4K,8K")
    assert (result.status, result.report["findings"], len(result.report["pair"]["mirrors"])) == (1, [], cut)
    assert result.report["pair"]["failures"][0].startswith("Wrong messages from A (a)")
    assert {result.verdicts[name] for name in ("MRC-6.2.2.2-6", "MRC-6.3.2-4")} == {"inconclusive"}


@pytest.mark.rotated(8)
def test_what_the_mirror_proves_is_laid_at_its_device_and_can_be_waived(lab, tmp_path):
    lab.profiles[1]["agent"].append("--fault=ack-credit-zero")
    lab.profiles[0]["pair"] = {"mirror": MIRROR}
    result = lab.run()
    assert (result.status, blamed(result.report)) == (1, {("responder/B (b)", "MRC-6.4-1", "b")})
    (tmp_path / "w.yaml").write_text("format: 1\nwaivers: [{requirement: MRC-6.4-1, reason: known}]")
    waived = lab.run("--waivers", tmp_path / "w.yaml")
    assert (waived.status, waived.verdicts["MRC-6.4-1"]) == (0, "waived")


@pytest.mark.rotated(8)
def test_each_plane_may_have_its_own_addresses_and_the_qps_may_use_nscc(lab):
    for number, profile in enumerate(lab.profiles, 1):
        del profile["device"]
        profile["ports"] = [{"device": {"ipv6": f"2001:db8:{plane}::{number}"}} for plane in (1, 2)]
        profile["commands"] = {"identify": f"echo firmware {number}"}
    result = lab.run("--nscc", "5000000", "65536")
    assert (result.status, set(verdicts(result.report, "cases").values())) == (0, {"pass"})
    assert [each["identity"] for each in result.report["pair"]["devices"]] == ["firmware 1", "firmware 2"]


@pytest.mark.rotated(16)
def test_a_network_that_stays_dead_blames_no_device(lab):
    lab.fault("for n in a1 a2; do tc qdisc add dev $n root pfifo limit 0; done")
    result = lab.run()
    assert (result.status, result.report["findings"], result.report["pair"]["failures"]) == (3, [], [])
    assert "retry_exceeded" in result.report["pair"]["doubts"][0]
    assert result.report["pair"]["faults"][0]["recovered_ns"] is None


@pytest.mark.rotated(16)
def test_counters_show_a_stall_where_there_is_no_mirror(lab):
    lab.profiles[0]["agent"].append(f"--fault={STALLS}")
    lab.fault("tc qdisc add dev a2 root pfifo limit 0", "tc qdisc del dev a2 root")
    result = lab.run("--time", "3")
    assert (result.status, blamed(result.report)) == (1, {("requestor/A (a)", "MRC-6.2.3-1", "a")})
    assert "by its counters" in result.report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("start", "stop", "cause", "log"),
    [
        ("kill -KILL $(cat pid)", "true", "B (b): the agent exited", ["start", "stop"]),
        ("kill -STOP $(cat pid)", "true", "B (b): the agent did not answer", ["start", "stop"]),
        ("false", "true", "trouble: start command failed", ["start", "stop"]),
        ("true", "false", "may still be in place", ["start", "stop", "stop"]),
    ],
)
@pytest.mark.rotated(8)
def test_trouble_mid_run_leaves_the_fault_put_back_and_a_partial_report(lab, start, stop, cause, log):
    lab.profiles[1]["agent"] = ["sh", "-c", f"echo $$ >pid; exec {shlex.join(lab.profiles[1]['agent'])}"]
    lab.profiles[1]["timing"] = {"control_timeout_s": 4}
    lab.fault(start, stop)
    result = lab.run("--out", lab.folder / "out")
    assert (result.status, result.report["complete"], lab.log) == (3, False, log)
    assert any(cause in each["message"] for each in result.report["incidents"])
    assert all(each["messages"] for each in result.report["pair"]["devices"])
    assert "pass" not in verdicts(result.report, "cases").values()
    assert (lab.folder / "out/goodput.svg").exists()


@pytest.mark.rotated(2)
def test_ctrl_c_puts_the_fault_back_and_ends_the_mirror(lab):
    lab.fault("sleep 100")
    lab.profiles[0]["pair"]["mirror"] = ["sh", "-c", f"echo $$ >pid; exec {shlex.join(MIRROR)}"]
    with subprocess.Popen([*lab.namespace.prefix, *lab.command()], stdout=subprocess.PIPE) as process:
        while not lab.log and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        report = typed(json.load(process.stdout))
    assert (process.returncode, lab.log) == (3, ["start", "stop"])
    assert [each["message"] for each in report["incidents"]] == ["the run was interrupted"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((lab.folder / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("mirror", "cause"),
    [
        ("false", "exited with status 1"),
        ("echo no capture at all", "gave no capture"),
        ([*MIRROR[:3], "lo"], "no MRC"),
    ],
)
@pytest.mark.rotated(12)
def test_a_mirror_that_shows_nothing_is_not_taken_for_a_clean_one(lab, mirror, cause):
    lab.namespace.shell("ip link set lo up")
    lab.profiles[0]["pair"] = {"mirror": mirror}
    result = lab.run()
    assert (result.status, result.verdicts["MRC-6.2.2.1-1"]) == (3, "not-exercised")
    assert cause in result.report["incidents"][0]["message"]


GOOD = "agent: 'true'\ndevice: {ipv4: 192.0.2.2}\n"


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        (GOOD.replace("2.2", "2.1"), [], "both devices have the address 192.0.2.1"),
        ("agent: 'true'\n", [], "device: missing"),
        (GOOD + "udp_port: 4791", [], "differ in udp_port"),
        (GOOD + "attachment: process", [], "in real time"),
        (GOOD + "pair: {faults: [{name: x, start: 'true'}]}", [], "stop: missing"),
        (GOOD, ["--sizes", "1,2X"], "--sizes"),
        (GOOD, ["--qps", "4096", "--sizes", "8M"], "GiB on each host"),
        (GOOD, ["--time", "0"], "--time"),
        (GOOD, ["--device", "a.yaml"], "--device twice"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, second, options, cause):
    (tmp_path / "a.yaml").write_text(GOOD.replace("2.2", "2.1"))
    (tmp_path / "b.yaml").write_text(second)
    result = mrc("pair", "--device", "a.yaml", "--device", "b.yaml", *options, cwd=tmp_path)
    assert (result.status, cause in result.stderr) == (2, True), result.stderr


def test_sizes_are_read_as_people_type_them():
    assert parse_sizes("0, 100B,4k, 64 KiB,1MB") == (0, 100, 4096, 65536, 1 << 20)


@pytest.mark.rotated(8)
def test_a_mirror_is_ended_at_its_limit_and_still_proves_what_it_saw(lab):
    lab.profiles[0]["agent"].append(f"--fault={ON_THE_WIRE}")
    lab.profiles[0]["pair"] = {"mirror": MIRROR, "mirror_limit_mib": 2}
    result = lab.run("--time", "2")
    assert (result.status, blamed(result.report)) == (1, {("requestor/A (a)", "MRC-6.2.2.2-6", "a")})
    assert "mirror_limit_mib" in result.report["pair"]["mirrors"][0]["warnings"][0]
