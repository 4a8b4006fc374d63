"""`mrc fabric`, on scenarios small enough for every change. benchmarks/fabric.py runs those built in."""

import json
import shlex
from collections import defaultdict
from fractions import Fraction
from random import Random
from xml.etree import ElementTree

import pytest

from fabrics import report_of, write_scenario
from helpers import AGENT, execute, mrc, need_tool, verdicts
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.record import Record
from mrc_conformance.tools.fabric.account import account
from mrc_conformance.tools.fabric.experiment import Experiment
from mrc_conformance.tools.fabric.ideal import ideal_ns
from mrc_conformance.tools.fabric.running import FabricOptions, run
from mrc_conformance.tools.fabric.scenario_file import BUILT_IN, load_scenario
from mrc_conformance.tools.fabric.topology import Topology
from mrc_conformance.tools.fabric.traffic import demands
from mrc_conformance.util.errors import UsageError
from mrc_spec.decode import decode
from mrc_spec.packets import Sack

SPINE_DOWN = {"kind": "spine-down", "plane": 1, "spine": 0, "at_us": 20, "for_us": 150}
OUTAGE = {"traffic": {"kib": 768}, "faults": [SPINE_DOWN]}
LOSS = {"kind": "loss", "plane": 1, "leaf": 0, "spine": 0, "share": 0.2}
PLOTS = ("goodput.svg", "paths.svg")
SHORT = {"traffic": {"kib": 32, "message_kib": 8}}
# Shallow queues, and three faults at once
HARSH = {
    "topology": {"planes": 4, "gbps": 25},
    "endpoints": 3,
    "routing": "srv6",
    "qp": {"pmtu": 2048, "timeout": 5},
    "queues": {"limit_bytes": 9000},
    "traffic": {"pattern": "all-to-all", "kib": 300, "message_kib": 48},
    "faults": [
        SPINE_DOWN | {"for_us": 60},
        LOSS | {"plane": 2, "spine": 1, "share": 0.3},
        {"kind": "port-down", "plane": 3, "endpoint": 1, "at_us": 30, "for_us": 60},
    ],
}


def troubles(report):
    found = {key: report[key] for key in ("exit_status", "bytes_wrong", "qp_errors", "flows_unfinished")}
    failed = [each["requirement"] for each in report["findings"] if each["verdict"] == "fail"]
    return {key: value for key, value in (found | {"failed": failed}).items() if value}


def undated(report):
    return {key: value for key, value in report.items() if key != "started"}


@pytest.mark.parametrize("routing", ["srv6", "structured", "ecmp"])
def test_a_dead_spine_is_left_and_then_used_again(tmp_path, routing):
    report = report_of(tmp_path, OUTAGE | {"routing": routing})
    (fault,) = report["faults"]
    assert troubles(report) == {}
    assert 0 < fault["failover_ns"] < 100_000
    assert fault["used_again_ns"] is not None
    assert report["retransmissions"] >= fault["packets_lost"] > 0


def test_what_is_left_of_a_plane_is_not_overrun(tmp_path):
    """Every flow crosses the spines, which have no room to spare."""
    link_down = {"kind": "link-down", "plane": 1, "leaf": 0, "spine": 0, "at_us": 20}
    traffic = {"pattern": "permutation", "kib": 512}
    scenario = {"endpoints": 4, "routing": "srv6", "traffic": traffic, "faults": [link_down]}
    report = report_of(tmp_path, scenario, seed=2)
    assert all((each["source"] - each["destination"]) % 2 for each in report["flows"])
    assert (troubles(report), report["trims"], report["faults"][0]["packets_lost"] > 0) == ({}, 0, True)


def test_replies_to_one_srv6_ev_come_back_by_every_spine(tmp_path):
    """So a dead way back does not make a good EV look dead."""
    scenario = write_scenario(tmp_path, routing="srv6", topology={"planes": 1})
    experiment, _ = run(FabricOptions(load_scenario(str(scenario)), captures=True))
    ways_back = defaultdict(set)
    for frame in experiment.monitors[0].capture:
        if frame.from_device and not frame.uncaptured and isinstance(sack := decode(frame.data), Sack):
            ways_back[sack.seth.entropy].add(sack.envelope.outer.dst)
    assert [len(each) for each in ways_back.values()] == [2, 2]


def test_a_peer_is_told_of_a_port_that_goes_down_and_comes_back(tmp_path):
    fault = {"kind": "port-down", "plane": 2, "endpoint": 1, "at_us": 20, "for_us": 100}
    report = report_of(tmp_path, {"traffic": {"kib": 512}, "faults": [fault]})
    passed = {each["id"] for each in report["requirements"] if each["verdict"] == "pass"}
    assert (troubles(report), "MRC-7.4.8-1" in passed) == ({}, True)
    assert report["failover_ns"] < 50_000
    assert report["faults"][0]["used_again_ns"] < 50_000


@pytest.mark.parametrize(
    ("pattern", "flows"), [("permutation", 4), ("incast", 3), ("all-reduce", 4), ("all-to-all", 12)]
)
def test_each_pattern_finishes_and_none_beats_the_ideal(tmp_path, pattern, flows):
    report = report_of(tmp_path, {"endpoints": 4, "traffic": {"pattern": pattern, "kib": 48}})
    assert (troubles(report), len(report["flows"])) == ({}, flows)
    assert report["completion_over_ideal"] >= 1


@pytest.mark.parametrize("variants", [(), ("port-high-entropy",)])
def test_harsh_conditions_blame_no_lawful_device(tmp_path, variants):
    report = report_of(tmp_path, HARSH, variants=variants)
    assert troubles(report) == {}
    assert min(report["trims"], report["marks"], *(each["packets_lost"] for each in report["faults"])) > 0


def test_a_nack_is_not_matched_to_a_trimmed_copy_on_the_same_ev(tmp_path):
    """The requestor lawfully runs out of retries, and one of its many copies is trimmed."""
    report = report_of(tmp_path, HARSH | {"routing": "structured"}, seed=109, variants=["cold-start"])
    assert (report["qp_errors"], report["findings"]) == (1, [])


def test_the_seed_decides_everything(tmp_path):
    first, again, other = (report_of(tmp_path, SHORT | {"faults": [LOSS]}, seed=seed) for seed in (1, 1, 2))
    assert undated(first) == undated(again)
    assert first["flows"] != other["flows"]


def test_a_single_path_waits_for_the_routes_to_heal(tmp_path):
    scenario = {
        "topology": {"planes": 1},
        "convergence_us": 2000,
        "traffic": {"kib": 64},
        "faults": [{"kind": "spine-down", "plane": 1, "spine": 0, "at_us": 20}],
    }
    sprayed, pinned = (report_of(tmp_path, scenario, single_path=each) for each in (False, True))
    assert (troubles(sprayed), troubles(pinned)) == ({}, {})
    assert {each["paths"] for each in pinned["flows"]} == {1}
    assert pinned["completion_ns"] > 2_020_000 > sprayed["completion_ns"]


@pytest.mark.parametrize("endpoint", [0, 1])
def test_a_finding_names_the_device_at_fault(tmp_path, endpoint):
    report = report_of(tmp_path, SHORT, faults=[f"ack-credit-zero@{endpoint}"])
    found = {(each["requirement"], each["endpoint"]) for each in report["findings"]}
    assert (report["exit_status"], found) == (1, {("MRC-6.4-1", endpoint)})


def test_a_wrong_byte_is_counted(tmp_path):
    report = report_of(tmp_path, SHORT, faults=["address-not-advanced@1"])
    assert [bool(each["bytes_wrong"]) for each in report["flows"]] == [False, True]
    assert (report["exit_status"], {each["endpoint"] for each in report["findings"]}) == (1, {1})


def test_a_wrong_byte_fails_a_run_that_ends_early(tmp_path, monkeypatch):
    """The two differ on a reading, so no rule blames either."""

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Experiment, "_conclude", interrupt)
    report = report_of(tmp_path, SHORT, faults=["address-not-advanced@1"], variants=["port-high-entropy@0"])
    assert (troubles(report).keys(), report["exit_status"]) == ({"exit_status", "bytes_wrong"}, 1)
    assert report["incidents"]


def test_a_run_that_is_cut_short_does_not_pass(tmp_path):
    report = report_of(tmp_path, {"limit_us": 50})
    assert troubles(report) == {"exit_status": 1, "flows_unfinished": 2}
    assert report["completion_over_ideal"] is None


def test_a_path_that_stays_in_use_has_no_failover_time(tmp_path):
    report = report_of(tmp_path, {"faults": [SPINE_DOWN | {"for_us": 60}]}, faults=["dead-path-kept"])
    assert (report["failover_ns"], report["faults"][0]["last_loss_ns"] < 60_000) == (None, True)


def test_a_fault_that_meets_no_data_is_not_passed(tmp_path):
    report = report_of(tmp_path, SHORT | {"faults": [SPINE_DOWN | {"at_us": 500}]})
    assert (troubles(report), report["faults"][0]["met_data"]) == ({"exit_status": 3}, False)


def test_a_stall_does_not_wait_for_a_fault_that_is_far_off(tmp_path):
    scenario = SHORT | {"routing": "structured", "faults": [SPINE_DOWN | {"at_us": 900_000}]}
    orders = FabricOptions(
        load_scenario(str(write_scenario(tmp_path, **scenario))), variants=["port-high-entropy@0"]
    )
    experiment, report = run(orders)
    assert (report["gave_up"], experiment.event_queue.now < 900_000_000) == (True, True)


def test_a_slow_timer_is_waited_for(tmp_path):
    faults = [SPINE_DOWN | {"plane": p, "spine": s, "at_us": 0, "for_us": 20} for p in (1, 2) for s in (0, 1)]
    report = report_of(tmp_path, {"qp": {"timeout": 14}, "traffic": {"kib": 1}, "faults": faults})
    assert (troubles(report), report["retransmissions"]) == ({}, 2)


def test_a_short_message_does_not_beat_the_ideal(tmp_path):
    assert report_of(tmp_path, {"qp": {"pmtu": 4096}, "traffic": {"kib": 1}})["completion_over_ideal"] >= 1


@pytest.mark.parametrize(
    ("variant", "verdict"),
    [("no-srv6", "fail"), ("no-ev-probe", "fail"), ("port-high-entropy", "inconclusive")],
)
def test_only_a_clash_in_play_excuses_a_fault_and_none_passes_it(tmp_path, variant, verdict):
    report = report_of(tmp_path, SHORT, faults=["ack-credit-zero@0"], variants=[f"{variant}@0"])
    assert verdicts(report)["MRC-6.4-1"] == verdict


@pytest.mark.parametrize("op", ["poll", "read_memory"])
def test_a_device_that_dies_is_named(tmp_path, op):
    dies = f"""*'"create_cc_profile"'*) armed=1;; *'"{op}"'*) [ "$armed" ] && exit;;"""
    script = f"""while read -r line; do case $line in {dies} esac; printf '%s\\n' "$line"; done | {AGENT}"""
    profile = {"name": "frail", "attachment": "process", "agent": shlex.join(["sh", "-c", script])}
    (tmp_path / "frail.yaml").write_text(json.dumps(profile))
    report = report_of(tmp_path, SHORT, devices=[tmp_path / "frail.yaml"])
    assert (report["exit_status"], "pass" in verdicts(report, "cases").values()) == (3, False)
    assert "endpoint 0 (frail): " in str(report["incidents"])


def test_processes_take_part_in_lock_step(tmp_path):
    devices = []
    for name, options in (("good", ""), ("bad", "--fault ack-credit-zero")):
        profile = {"name": name, "attachment": "process", "agent": f"{AGENT} {options}"}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(profile))
        devices += ["--device", tmp_path / f"{name}.yaml"]
    done = mrc("fabric", write_scenario(tmp_path, **SHORT, faults=[LOSS]), *devices, "--json")
    assert troubles(done.report) == {"exit_status": 1, "failed": ["MRC-6.4-1"]}
    assert (done.report["findings"][0]["device"], "endpoint 1 (bad)" in done.stderr) == ("bad", True)


def test_out_has_captures_and_plots_in_which_text_stays_text(tmp_path):
    scenario = write_scenario(tmp_path, description="<u>&", faults=[SPINE_DOWN | {"for_us": 40}])
    out = tmp_path / "out"
    done = mrc("fabric", scenario.rename(tmp_path / "<i>.yaml"), "--out", out, "--json")
    assert (done.status, json.loads((out / "report.json").read_text())) == (0, done.report)
    goodput, paths = (" ".join(ElementTree.parse(out / name).getroot().itertext()) for name in PLOTS)
    assert ("spine-down" in goodput, "spine 1" in paths) == (True, True)
    page = (out / "report.html").read_text()
    assert ("<u>" in page, "&lt;u&gt;&amp;" in page) == (False, True)
    listed = execute([need_tool("tshark"), "-r", out / "captures/endpoint-0.pcapng"])
    assert len(listed.stdout.splitlines()) > done.report["packets"] - done.report["faults"][0]["packets_lost"]


def test_the_published_fabric_is_computed():
    topology = Topology.of_switches(512, planes=8)
    assert (topology.nics, topology.switches, topology.optics) == (131_072, 6_144, 524_288)
    assert topology.against_three_tiers() == (Fraction(3, 5), Fraction(2, 3))


def test_only_the_switches_on_a_path_exist(tmp_path):
    (scenario := tmp_path / "full.yaml").write_text(
        "topology: {planes: 8, switch_ports: 512}\nrouting: srv6\n"
        "qp: {evs: 256, pmtu: 256}\ntraffic: {kib: 80}"
    )
    report = mrc("fabric", scenario, "--json").report
    assert (troubles(report), [each["paths"] for each in report["flows"]]) == ({}, [256, 256])
    assert 16 + 256 <= report["topology"]["switches_built"] <= 16 + 4 * 256  # data and SACKs, each way


def test_the_ideal_by_hand(tmp_path):
    """256 packets of 1,024 bytes, each with 126 more on the link, over two planes of 10 Gb/s."""

    def ideal(**changes):
        scenario = load_scenario(str(write_scenario(tmp_path, **changes)))
        return ideal_ns(scenario, demands(scenario, Random(0)), [(1, 2)] * 2)

    bits, there, back = 8 * 256 * 1150, 4000 + 3 * 0.8 * 1150, 4 * (1000 + 0.8 * 138)
    assert ideal() == pytest.approx(bits / 20 + there + back)
    port_down = {"kind": "port-down", "plane": 2, "endpoint": 1, "at_us": 10, "for_us": 30}
    assert ideal(faults=[port_down]) == pytest.approx(ideal() + 15_000)
    assert ideal(faults=[SPINE_DOWN]) == ideal()  # three spines of four carry more than two ports can


def test_the_built_in_scenarios_load_and_are_listed():
    scenarios = {name: load_scenario(name) for name in BUILT_IN}
    assert [line.split()[0] for line in mrc("fabric").stdout.splitlines()] == list(scenarios)
    assert (scenarios["permutation"].endpoints, scenarios["permutation"].topology.planes) == (32, 4)
    assert (scenarios["incast"].endpoints, len(scenarios["link-flaps"].faults)) == (17, 6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "format"),
        ({"trafic": {}}, "traffic"),
        ({"traffic": {"bad_key": 5}}, "only 4 messages"),
        ({"endpoints": 5}, "room for 4"),
        ({"endpoints": 3}, "a pair has 2"),
        ({"routing": "srv6", "ip_version": 4}, "needs 6"),
        ({"topology": {"switch_ports": 8}}, "not both"),
        ({"topology": {"gbps": "nan"}}, "a number from"),
        ({"queues": {"limit_bytes": 500}}, "hold one packet"),
        ({"queues": {"ecn_min_bytes": 500}}, "or neither"),
        ({"faults": [SPINE_DOWN | {"plane": 3}]}, "from 1 to 2"),
        ({"faults": [SPINE_DOWN | {"leaf": 0}]}, "leaf is not one of them"),
        ({"faults": [{"kind": "loss", "plane": 1, "leaf": 0, "spine": 0}]}, "share is missing"),
        ({"faults": [SPINE_DOWN | {"times": 2, "every_us": 100}]}, "no shorter than for_us"),
        ({"faults": [{"kind": "port-down", "plane": n, "endpoint": 0} for n in (1, 2)]}, "off for good"),
    ],
)
def test_a_bad_scenario_is_explained(tmp_path, changes, words):
    with pytest.raises(UsageError, match=words):
        report_of(tmp_path, changes)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["incats"], "incast"), (["pair", "--fault", "ack-credit-zero@2"], "0 to 1")],
)
def test_bad_arguments_exit_2(arguments, words):
    refused = mrc("fabric", *arguments)
    assert (refused.status, words in refused.stderr) == (2, True)


def test_a_qp_error_is_not_held_against_a_device_if_the_bed_dropped_frames(tmp_path):
    scenario = write_scenario(tmp_path, traffic=SHORT["traffic"] | {"bad_key": 1})
    experiment, sound = run(FabricOptions(load_scenario(str(scenario))))
    experiment.frames_dropped = 5
    spoilt = account(experiment, Record(1, started=sound["started"]), "", Gate())
    assert (sound["exit_status"], sound["bed_trouble"]) == (1, None)
    assert (spoilt["exit_status"], spoilt["bed_trouble"]) == (3, "the test bed dropped 5 frames")


@pytest.mark.parametrize(
    ("variants", "changes"),
    [
        (["at-most-32-evs"], {"qp": {"evs": 64}}),
        (["declares-no-optional-limit"], {"qp": {"evs": 64}}),
        (["structured-evs-on-ipv6-only"], {"routing": "ecmp", "ip_version": 4}),
        (["probes-on-every-qp"], {"topology": {"gbps": 0.5}, "qp": {"timeout": 12}}),
        (["holds-data-while-evs-rest"], {}),
        (["one-write-at-a-time"], {}),
        (["regions-at-address-zero", "lowest-free-numbers"], {}),
        (["late-control-calls"], {}),
        (["late-dma"], {}),
    ],
)
def test_lawful_devices_that_are_unlike_the_reference_run_a_scenario(tmp_path, variants, changes):
    report = report_of(tmp_path, SHORT | changes, variants=variants)
    assert (report["exit_status"], report["findings"], report["bytes_wrong"]) == (0, [], 0)
