"""The agent for OCP's API, through a real shared library in front of the reference."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict

import pytest

from fake_nic.bed import build_library, running_nic
from helpers import MRC, ROOT, execute, mrc, need_tool, run, verdicts
from mrc_conformance.agents.libmrc import cc_profiles, verbs, wanted
from mrc_conformance.device.net.host import link_losses
from mrc_conformance.device.protocol.schema import check
from mrc_conformance.suite.changes import CHANGES
from mrc_reference.sending.nscc import Parameters
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS
from mrc_spec.device import CcProfile, Dscps

HELLO = {
    "protocol": 1,
    "mode": "real_time",
    "seed": 1,
    "ports": [{"number": 1}, {"number": 2}],
    "addresses": ["2001:db8::2"],
    "udp_port": 4971,
    "p_key": 0xFFFF,
    "dscp": asdict(Dscps()),
}
EVS = [{"port": 1, "value": "c001"}, {"port": 2, "value": "c002"}]
PROBE = {"kind": "ev_probe", "request_id": 1, "format": "udp", "dscp": 48, **EVS[0]}
PROBE |= {"local_address": "2001:db8::2", "peer_address": "2001:db8::1"}
WITHOUT_A_CONTROLLER = ["dynamic_mpr", "requestor", "service_time", "trim_nack"]


class Conversation:
    def __init__(self, process):
        self.process = process

    def say(self, op, **arguments):
        self.process.stdin.write(json.dumps({"id": 1, "op": op, **arguments}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, op, **arguments):
        self.say(op, **arguments)
        reply = json.loads(self.process.stdout.readline())
        if "result" in reply:
            check(reply["result"], f"{op}.result")
        return reply.get("result", reply.get("error"))

    def change_the_device(self):
        self.ask("hello", **HELLO)
        assert "ev_profile_id" in self.ask("create_ev_profile", format="udp", evs=EVS)
        assert "cc_profile_id" in self.ask("create_cc_profile", algorithm="nscc")
        assert self.ask("set_port", port=2, enabled=False) == {}


@contextmanager
def talking_to(command):
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        yield Conversation(process)


def test_the_library_has_the_abi_and_nothing_beyond_it(library):
    listed = execute([need_tool("nm"), "-D", "--defined-only", "--format=just-symbols", library])
    assert set(listed.stdout.split()) == {
        *verbs.FUNCTIONS,
        *(each for each in wanted.FUNCTIONS if " " not in each),
    }


@pytest.mark.early
@pytest.mark.rotated(16)
def test_the_suite_fails_nothing_through_the_bundle(namespace, library, tmp_path):
    assert mrc("agent", "--bundle", tmp_path / "mrc-agent").status == 0
    with running_nic(namespace, "--vlan-on-port-2", "100", planes=4) as nic:
        before = nic.state()
        # With -I -S there is nothing but the standard library to import.
        profile = nic.profile(
            nic.agent(library, command=[sys.executable, "-I", "-S", tmp_path / "mrc-agent"])
        )
        profile["ports"][1]["vlan"] = 100
        result = namespace.mrc("run", profile, tmp_path)
        assert nic.state() == before
    assert (result.status, result.report["findings"], result.report["device"]["notes"]) == (0, [], [])
    passed = result.report["summary"]["requirements"]["pass"]
    claimed = int(
        re.search(r"(\d+) requirements through the standard API", (ROOT / "README.md").read_text())[1]
    )
    assert 140 <= claimed - 24 <= passed <= claimed + 3  # How busy the machine is decides these.


@pytest.mark.parametrize(
    "fault", ["pad-written", "completes-early", "denied-ev-used", "label-shifted", "no-backoff"]
)
@pytest.mark.rotated(16)
def test_a_fault_shows_through_the_api(namespace, library, tmp_path, fault):
    requirement = CHANGES[fault].requirement
    with running_nic(namespace, "--change", fault) as nic:
        result = namespace.mrc("run", nic.profile(nic.agent(library)), tmp_path, "--requirement", requirement)
    assert (result.status, result.verdicts[requirement]) == (1, "fail")


@pytest.mark.parametrize("requirement", ["MRC-9.4.3-2", "MRC-10.2.1-1"])
@pytest.mark.rotated(8)
def test_the_agent_leaves_refusing_to_the_device(namespace, library, tmp_path, requirement):
    fault = next(name for name, change in CHANGES.items() if change.requirement == requirement)
    with running_nic(namespace, "--change", fault, "--ev-width", "300") as nic:
        result = namespace.mrc("run", nic.profile(nic.agent(library)), tmp_path, "--requirement", requirement)
    direct = run("--fault", fault, "--requirement", requirement)
    assert verdicts(result.report, "cases") == verdicts(direct.report, "cases")
    assert result.verdicts[requirement] == "warn"  # neither is a MUST


@pytest.mark.parametrize(
    "quirks",
    [
        ["--align", "16"],
        ["--ev-width", "64"],
        ["--ranges-only"],
        ["--no-query-in-init"],
        ["--slow-batches", "0.3"],
    ],
    ids=str,
)
@pytest.mark.rotated(16)
def test_a_lawful_limit_of_the_api_fails_nothing(namespace, library, tmp_path, quirks):
    selection = "ev_probes_leave and ipv4" if "--slow-batches" in quirks else "ev_formats or gap_before"
    with running_nic(namespace, *quirks) as nic:
        before = nic.state()
        profile = nic.profile(nic.agent(library)) | {"timing": {"settle_ms": 5, "retries": 0}}
        result = namespace.mrc("run", profile, tmp_path, "-k", f"{selection} or an_ack_request_fills")
        assert nic.state() == before
    assert [finding for finding in result.report["findings"] if finding["verdict"] == "fail"] == []
    assert result.status == (3 if "--slow-batches" in quirks else 0)  # they fail after the agent has replied
    assert bool(result.report["device"]["notes"]) == ("--ranges-only" in quirks)
    assert result.verdicts["MRC-9.3.5.1-1"] == ("warn" if "--ranges-only" in quirks else "pass")


@pytest.mark.parametrize("lack", ["symbols", "privilege"])
@pytest.mark.rotated(8)
def test_without_a_controller_the_operators_profiles_serve(namespace, library, tmp_path, lack):
    library = build_library(tmp_path, "mrc_ctl_*") if lack == "symbols" else library
    with running_nic(namespace, *["--unprivileged"] * (lack == "privilege")) as nic:
        profile = nic.profile(nic.agent(library))
        assert "name them under qp in the profile" in namespace.mrc("run", profile, tmp_path).stderr
        profile["qp"] = {"ev_profile_id": 7, "cc_profile_id": 7, "vendor_cfg": "c0ffee"}
        result = namespace.mrc("run", profile, tmp_path, "-k", "gap_before or linear_retries")
        assert nic.state()["vendor_cfg"] == "c0ffee".ljust(256, "0")
    assert (result.status, result.report["device"]["capabilities"]) == (0, WITHOUT_A_CONTROLLER)
    assert result.verdicts["MRC-7.5.2-6"] == result.verdicts["MRC-7.4.2-1"] == "pass"
    cause = "the library lacks mrc_ctl_query_device" if lack == "symbols" else "it takes CAP_NET_ADMIN"
    assert re.search(f"The agent says: not offered: nscc.*{cause}", result.stderr)


@pytest.mark.parametrize(
    ("symbol", "lost"),
    [
        ("mrc_post_send", {"requestor"}),
        ("mrc_ctl_poll_ev_event", {"ev_events"}),
        ("mrc_ctl_ep_batch_send_wait", {"ev_probe", "port_status"}),
        ("mrc_ctl_modify_port", {"multi_plane"}),
        ("mrc_ctl_modify_cc_profile", {"nscc"}),
        ("mrc_get_async_event", set()),
    ],
)
@pytest.mark.rotated(8)
def test_a_missing_symbol_is_a_capability_that_is_not_offered(namespace, library, tmp_path, symbol, lost):
    greetings = []
    with running_nic(namespace) as nic:
        for each in (library, build_library(tmp_path, symbol)):
            with talking_to(nic.agent(each)) as agent:
                greetings.append(agent.ask("hello", **HELLO))
    whole, partial = greetings
    assert set(whole["capabilities"]) - set(partial["capabilities"]) == lost
    assert [f"the library lacks {symbol}" in note for note in partial["notes"]] == [True]


@pytest.mark.parametrize("ending", ["hang-up", "signal", "crash", "hang"])
@pytest.mark.rotated(8)
def test_the_device_is_put_back_however_the_agent_ends(namespace, library, ending):
    quirks = [f"--{ending}-in", "create_cq"] if ending in ("crash", "hang") else []
    with running_nic(namespace, *quirks) as nic:
        before = nic.state()
        assert before["profiles"] == ["cc 7 2", "ev 7 2"]
        with talking_to(nic.agent(library)) as agent:
            agent.change_the_device()
            assert (len(nic.state()["profiles"]), nic.state()["disabled_ports"]) == (5, [2])
            agent.say("create_qp")
            if ending == "signal":
                agent.process.send_signal(signal.SIGTERM)
                agent.process.wait(60)
            said = agent.process.communicate(timeout=60)[1].decode()
        assert (nic.state(), agent.process.returncode) == (before, 0 if ending == "hang-up" else 3)
    assert ("SIGABRT" in said, "Traceback" in said) == (ending == "crash", False)


def test_blocking_calls_leave_the_channel_free(namespace, library):
    """The library's calls would not return for an hour."""
    with running_nic(namespace, "--slow-batches", "3600") as nic, talking_to(nic.agent(library)) as agent:
        agent.ask("hello", **HELLO)
        assert [agent.ask("send_endpoint_request", **PROBE) for _ in range(2)] == [{}, {}]
        assert agent.ask("poll") == {"completions": [], "events": [], "ev_events": []}
        agent.process.communicate(timeout=60)
        assert agent.process.returncode == 0


def test_two_agents_never_share_a_device(namespace, library):
    with running_nic(namespace) as nic:
        command = [*namespace.prefix, *nic.agent(library)]
        with talking_to(command) as first, talking_to(command) as second:
            assert "name" in first.ask("hello", **HELLO)
            assert second.ask("hello", **HELLO) == "another run's agent is using mrc0"


def test_bad_requests_get_errors_and_change_nothing(namespace, library):
    with running_nic(namespace) as nic, talking_to(nic.agent(library)) as agent:
        before = nic.state()
        assert "must be hello" in agent.ask("create_qp")
        assert "real time" in agent.ask("hello", **HELLO | {"mode": "lock_step"})
        refusal = agent.ask("hello", **HELLO | {"addresses": ["192.0.2.9"]})
        assert "GIDs for 192.0.2.9; found roce0 with no address; mrc0 with fe80::1, 192.0.2.2" in refusal
        agent.ask("hello", **HELLO)
        key = agent.ask("register_memory", length=8, remote_write=True)["r_key"]
        assert "has 8 bytes" in agent.ask("read_memory", r_key=key, offset=4, length=5)
        assert "does not exist" in agent.ask("query_qp", qpn=5)
        assert "not one that this agent made" in agent.ask("destroy_ev_profile", ev_profile_id=7)
        assert "not an explicit EV" in agent.ask("set_ev_state", ev_profile_id=7, state="denied", **EVS[0])
        assert "Invalid argument" in agent.ask("create_ev_profile", format="udp", widths=[16, 1], evs=EVS)
        assert "Invalid argument" in agent.ask("set_port", port=9, enabled=False)
        assert nic.state() == before | {"regions": 1}


def test_only_losses_on_the_link_count_as_dropped(tmp_path):
    (tmp_path / "eth0/statistics").mkdir(parents=True)
    for name, count in {
        "rx_crc_errors": 2,
        "rx_missed_errors": 3,
        "rx_length_errors": 40,
        "rx_dropped": 500,
    }.items():
        (tmp_path / "eth0/statistics" / name).write_text(f"{count}\n")
    assert (link_losses("eth0", tmp_path), link_losses("gone", tmp_path)) == (5, 0)


def test_nscc_gets_the_defaults_that_the_reference_has():
    config = cc_profiles.nscc_config({"base_rtt": 200_000, "max_cwnd": 90_000, "pmtu": 1024})
    defaults = Parameters.of(
        CcProfile("nscc", 200_000, max_cwnd=90_000), 1024 + LARGEST_NOMINAL_HEADERS, 100, trimming=True
    )
    names = ("base_rtt", "target_delay", "max_cwnd", "eta", "fi", "fi_scale")
    assert [config[name] for name in names] == pytest.approx([getattr(defaults, name) for name in names])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--libmrc", "absent.so"], "cannot load absent.so"),
        (["--libmrc", "--interface", "eth0"], "are for the reference"),
        (["--ib-device", "mrc0"], "--ib-device goes with --libmrc"),
        (["--bundle", "agent", "--ib-device", "mrc0"], "a bundle holds no options but --headers"),
        (["--bundle", "."], "is a folder"),
        (["--verify-abi", "."], "there is no mrc.h in ."),
    ],
)
def test_bad_usage_is_explained(tmp_path, arguments, words):
    result = execute([*MRC, "agent", *arguments], cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert (result.status, words in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
