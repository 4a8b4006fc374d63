"""`mrc compare`, and that what it says comes true on the fabric."""

import json
from typing import NamedTuple

import pytest

from fabrics import report_of
from helpers import ONE_CASE, mrc, run
from mrc_conformance import cli
from mrc_spec import catalogue

LOSSY = {"faults": [{"kind": "loss", "plane": 1, "leaf": 0, "spine": 0, "share": 0.1}]}
SLOW_LINK = {  # which the marks steer a sender away from, if it can tell which path they are for
    "topology": {"spines": 1},
    "routing": "srv6",
    "qp": {"evs": 2},
    "queues": {"limit_bytes": 24000, "ecn_min_bytes": 2000, "ecn_max_bytes": 4000},
    "traffic": {"kib": 768},
    "faults": [{"kind": "slow", "plane": 1, "leaf": 0, "spine": 0, "gbps": 7}],
}
PORT_DOWN = {
    "topology": {"planes": 3},
    "traffic": {"kib": 512},
    "faults": [{"kind": "port-down", "plane": 2, "endpoint": 1, "at_us": 10}],
}
OUTAGE = {
    "topology": {"spines": 1},
    "traffic": {"kib": 768},
    "faults": [{"kind": "spine-down", "plane": 1, "spine": 0, "at_us": 5, "for_us": 50}],
}
BAD_KEY = {"traffic": {"kib": 8, "message_kib": 1, "bad_key": 4}}
INCAST = {"endpoints": 3, "qp": {"congestion_control": False}, "traffic": {"pattern": "incast", "kib": 32}}
UNHEARD_ON_THE_FABRIC = ("R7", "R19", "R24")  # one of the two never shows its option there


class Split(NamedTuple):
    reading: str
    shown_by: str  # the requirement whose cases show it
    scenario: dict
    first: tuple[str, ...]  # variants
    second: tuple[str, ...]
    alike: tuple[str, ...] | None = None  # in place of the second, if not the first itself


SPLITS = [
    Split("R3", "7.5.5-2", LOSSY, ("responder-in-spdcid",), ()),
    Split("R4", "7.5.2.1-1", {"routing": "structured"}, ("port-high-entropy",), ()),
    Split("R5", "7.5.2.2-1", LOSSY, ("msb-first-bitmap",), ()),
    Split(
        "R7",
        "7.5.3-2",
        {},
        ("checks-nack-lengths",),
        ("cold-start", "every-nack-has-request-length"),
        ("cold-start",),
    ),
    Split("R13", "6.2.2.4-1", {}, ("checks-first-rqmsn",), ("msn-from-zero",)),
    Split("R14", "6.3.5-2", BAD_KEY, ("nak-with-cack",), ()),
    Split("R19", "7.4.8-1", PORT_DOWN, ("port-1-in-bit-1",), ()),
    Split("R21", "7.5.5.3-4", LOSSY, ("reserved-p-key",), ()),
    Split("R24", "7.5.6.2-1", OUTAGE, ("recovers-by-ev-probes",), ("short-eeth",)),
    Split("R27", "9.3.5.1-1", SLOW_LINK, ("own-outer-label",), ("outer-flow-label",)),
    Split("R29", "7.4.7-1", OUTAGE, ("recovers-by-ev-probes",), ("no-ev-probe",)),
    Split("R32", "6.4-1", {"routing": "srv6"}, ("no-srv6",), ()),
]


@pytest.fixture
def clashes(tmp_path, capsys):
    """The readings that `mrc compare` names, for two devices that are given as options of `mrc run`."""

    def compare(*devices):
        folders = [tmp_path / f"report {number}" for number in range(2)]
        for options, folder in dict(zip(map(tuple, devices), folders, strict=True)).items():
            assert cli.main(["run", *map(str, options), "--out", str(folder)]) == 0
        capsys.readouterr()
        status = cli.main(["compare", "--json", str(folders[devices[0] == devices[1]]), str(folders[1])])
        found = [each["reading"] for each in json.loads(capsys.readouterr().out)["clashes"]]
        assert (status == 1) == bool(found)
        return found

    return compare


def works(report):
    return (report["exit_status"], report["clashes"]) == (0, [])


def harm(clashing, alike):
    """What an operator would see, in words; or nothing."""
    if alike["qp_errors"]:
        return clashing["flows"][0]["error"] != alike["flows"][0]["error"] and "another work request failed"
    if clashing["flows_unfinished"]:
        return "it never finishes"
    return clashing["completion_ns"] > 1.15 * alike["completion_ns"] and "it is much slower"


def test_every_reading_that_splits_is_tried():
    splitting = {name for name, each in catalogue.readings().items() if each.splits}
    assert {each.reading for each in SPLITS} | {"R1", "R26"} == splitting


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: split.reading)
@pytest.mark.rotated(16)
def test_two_variants_clash_on_the_fabric_as_predicted(tmp_path, clashes, split):
    def options(variants):
        return [*(word for name in variants for word in ("--variant", name)), "--requirement", split.shown_by]

    def on_the_fabric(second):
        variants = [
            f"{name}@{number}" for number, names in enumerate((split.first, second)) for name in names
        ]
        return report_of(tmp_path, split.scenario, variants=variants)

    alike = split.first if split.alike is None else split.alike
    assert clashes(options(split.first), options(split.second)) == [split.reading]
    assert clashes(options(split.first), options(alike)) == []
    clashing, agreeing = on_the_fabric(split.second), on_the_fabric(alike)
    assert works(agreeing) or agreeing["flows"][0]["error"] == {"message": 4, "status": "remote_access_error"}
    assert harm(clashing, agreeing)
    named = [each["reading"] for each in clashing["clashes"]]
    assert named == [split.reading] or (named == [] and split.reading in UNHEARD_ON_THE_FABRIC)
    # Both are lawful, so neither is blamed.
    assert "fail" not in {each["verdict"] for each in (*clashing["findings"], *agreeing["findings"])}


@pytest.mark.rotated(8)
def test_two_udp_ports_clash(tmp_path, clashes):
    (profile := tmp_path / "roce.yaml").write_text("attachment: builtin\nudp_port: 4791")
    roce = ["--device", profile, "--variant", "roce-default-port", "-k", ONE_CASE]
    assert (clashes(roce, ["-k", ONE_CASE]), clashes(roce, roce)) == (["R1"], [])
    apart = report_of(tmp_path, devices=[profile])
    assert (apart["flows_unfinished"], apart["findings"], apart["clashes"][0]["reading"]) == (2, [], "R1")
    assert works(report_of(tmp_path, devices=[profile, profile]))


@pytest.mark.rotated(8)
def test_a_switch_and_a_responder_clash_over_stale_lengths(tmp_path, clashes):
    switch = ["--variant", "stale-ip-length", "-k", "switch/a_full_queue_trims and port2"]
    tolerant = ["--requirement", "6.2.3-3"]
    assert clashes(switch, [*tolerant, "--variant", "stale-length-dropped"]) == ["R26"]
    assert clashes(switch, tolerant) == []
    scenario = INCAST | {"topology": {"leaves": 1, "nics_per_leaf": 3}}
    dropping, taking = (
        report_of(tmp_path, scenario, variants=["stale-ip-length", *more])
        for more in (["stale-length-dropped"], [])
    )
    assert (works(taking), taking["trims"] > 0, harm(dropping, taking)) == (True, True, "it is much slower")


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("partial")
    return run("-k", ONE_CASE, "--out", folder).report, folder


def test_what_the_reports_do_not_show_is_not_passed(tmp_path, partial):
    report, folder = partial
    unsure = mrc("compare", folder, folder / "report.json")
    assert (unsure.status, "UNKNOWN R19, Port status bits: A not seen; B not seen" in unsure.stdout) == (
        3,
        True,
    )
    readings = [{"id": name, "taken": each.options[:1]} for name, each in catalogue.readings().items()]
    (tmp_path / "a.json").write_text(
        json.dumps(report | {"readings": readings, "device": report["device"] | {"name": "\x1b[2J"}})
    )
    sure = mrc("compare", tmp_path / "a.json", tmp_path / "a.json")
    assert (sure.status, "\x1b" in sure.stdout, sure.stdout.splitlines()[-1]) == (
        0,
        False,
        "No reading splits them.",
    )
    readings[4]["taken"] = ["msb_first"]
    (tmp_path / "b.json").write_text(json.dumps(report | {"readings": readings}))
    clash = mrc("compare", tmp_path / "a.json", tmp_path / "b.json")
    assert (
        clash.status,
        "CLASH R5, Bitmap bit order: A lsb_first; B msb_first\n  The requestor takes" in clash.stdout,
    ) == (1, True)


def test_a_device_that_was_sent_no_ev_probe_is_not_said_to_ignore_them(tmp_path, partial):
    run("--variant", "no-ev-probe", "-k", ONE_CASE, "--out", tmp_path)
    compared = mrc("compare", "--json", partial[1], tmp_path).report
    assert (compared["clashes"], "R29" in {each["reading"] for each in compared["unknown"]}) == ([], True)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda report: "{", "or is damaged"),
        (lambda report: report | {"format": 2}, "has report format 2"),
        (lambda report: report | {"device": None}, "never reached its device"),
        (lambda report: report | {"kind": "fabric"}, "is not a report of `mrc run`"),
        (lambda report: report | {"readings": 7}, "or is damaged"),
    ],
)
def test_a_bad_report_is_explained(tmp_path, partial, edit, words):
    (tmp_path / "bad.json").write_text(json.dumps(edit(partial[0])))
    refused = mrc("compare", partial[1], tmp_path / "bad.json")
    assert (refused.status, words in refused.stderr) == (2, True)
