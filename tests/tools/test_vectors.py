"""The stored vectors: what they hold, and that the reference, the decoder and the rules agree with them."""

import copy
import json
import subprocess
import zlib
from contextlib import contextmanager

import jsonschema
import pytest

from helpers import MRC, ROOT, run, verdicts
from mrc_conformance.runner.builtin import DirectCalls
from mrc_conformance.runner.collection import CaseRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.suite.transcripts import case_for
from mrc_conformance.tester.case import plan_of
from mrc_conformance.tester.transcripts.expectations import flat
from mrc_conformance.vector_files import folder
from mrc_conformance.vector_files.spelling import described
from mrc_reference.switching.congestion import Trimmer
from mrc_reference.window import Window
from mrc_spec import catalogue, headers, psn
from mrc_spec.constants import NackReason, Opcode
from mrc_spec.datagram import Datagram, untag
from mrc_spec.decode import decode
from mrc_spec.device import Dscps
from mrc_spec.switches import Trimming

STORED = folder.read(folder.INSTALLED)
KINDS, VECTORS = STORED.kinds, STORED.by_id
TRANSCRIPTS = [*KINDS["responder"], *KINDS["requestor"], *KINDS["switch"]]


def output(name):
    return VECTORS[name]["output"]


def test_there_are_enough_and_they_are_small():
    assert len(VECTORS) == sum(STORED.index["kinds"].values()) >= 500
    assert sum(path.stat().st_size for path in folder.INSTALLED.glob("*.*")) < 5_000_000
    assert f"holds {len(VECTORS)} test vectors" in (ROOT / "docs/vectors.md").read_text()


def test_each_says_why_and_names_real_requirements_and_options():
    for vector in VECTORS.values():
        assert vector["why"].endswith("."), vector["id"]
        assert vector["requirements"]
        assert set(vector["requirements"]) <= catalogue.requirements().keys(), vector["id"]
        for name, option in vector["readings"].items():
            assert option in ("", *catalogue.readings()[name].options), vector["id"]


def test_every_file_fits_the_schema_and_a_wrong_one_does_not():
    validator = jsonschema.Draft202012Validator(
        json.loads((folder.INSTALLED / "vectors.schema.json").read_text())
    )
    validator.check_schema(validator.schema)
    for kind in ("index", *KINDS):
        document = json.loads((folder.INSTALLED / f"{kind}.json").read_text())
        validator.validate(document)
        if kind != "index":
            vector = document["vectors"][0]
            del vector[next(key for key in ("output", "steps", "bytes") if key in vector)]
            assert not validator.is_valid(document | {"vectors": [vector]})


def test_every_opcode_nack_reason_and_reading_that_alters_bytes_has_a_frame():
    frames = [each["fields"] for each in KINDS["frames"]]
    assert {each["bth"]["opcode"] for each in frames} == set(Opcode)
    assert {each["neth"]["nack_reason"] for each in frames if "neth" in each} >= set(NackReason)
    shown = {pair for each in KINDS["frames"] for pair in each["readings"].items()}
    for reading in catalogue.readings().values():
        if reading.in_bytes:
            assert reading.id in dict(shown)
        if reading.in_bytes and reading.exclusive:
            frames = {VECTORS[f"frame/reading/{reading.id}/{option}"]["bytes"] for option in reading.options}
            assert len(frames) == len(reading.options)


def test_every_field_of_an_mrc_header_is_seen_at_both_limits():
    for name, layout in STORED.index["layouts"].items():
        for field, place in layout["fields"].items():
            if name in ("eth", "vlan", "ipv4", "ipv6", "srh", "udp") or field in ("opcode", "tver"):
                continue
            values = [each["fields"][name][field] for each in KINDS["frames"] if name in each["fields"]]
            values = [int(each, 16) if isinstance(each, str) else each for each in values]
            assert max(values) - min(values) == (1 << place["width"]) - 1, (name, field)


def test_constructs_own_parser_reads_the_same_fields():
    for vector in KINDS["frames"]:
        frame = bytes.fromhex(vector["bytes"])
        assert described(frame, trimmed=vector["trimmed"]).items() <= vector.items()
        assert Datagram.of_frame(frame) is None or Datagram.of_frame(frame).checksum_ok
        for codec in headers.CODECS.values():
            if (fields := vector["fields"].get(codec.name)) and vector["readings"].get(
                "R24"
            ) != "other_layout":
                parsed = codec.layout.parse(frame[vector["offsets"][codec.name] :])
                for name in fields.keys() - {"segments"}:
                    value = int.from_bytes(parsed[name]) if isinstance(parsed[name], bytes) else parsed[name]
                    assert value == (int(fields[name], 16) if isinstance(fields[name], str) else fields[name])


def test_the_functions_give_worked_values():
    assert output("sack_bitmap/example/lsb_first") == {
        "base_psn": 673,
        "sack_bitmap": "0000000180000081",
        "ooo_count": 4,
    }
    assert output("sack_bitmap/lowest/msb_first")["sack_bitmap"] == "4000000000000000"
    assert (output("psn/add/ffffff/1"), output("psn/diff/000000/ffffff")) == ({"sum": 0}, {"ahead": 1})
    assert (output("timeout/0")["linear_ns"], output("timeout/0")["exponential_ns"][:2]) == (
        1024,
        [2048, 4096],
    )
    assert set(output("timeout/23")["exponential_ns"]) == {1024 << 24}
    assert [
        output(f"ev/{name}")["expanded"] for name in ("udp/ephemeral", "udp/scattered", "structured/narrow")
    ] == ["c48d", "c850", "03c0c000"]
    assert output("usid/f3216/shift/2")["destination"] == "fcbbbb001b022c03" + "0" * 16
    windows = {
        "proportional/3000": 100_336,
        "fair/20000": 100_839,
        "decrease/by_the_excess": 60_000,
        "decrease/at_most_half": 50_000,
        "penalty/64": 77_952,
        "quick_adapt/fires": 20_000,
        "mark_without_delay": 100_000,
    }
    assert {name: output(f"nscc/{name}")["cwnd"] for name in windows} == windows


def test_an_icrc_is_zlibs_crc_of_the_masked_input_and_ignores_only_what_is_masked():
    for vector in KINDS["icrc"]:
        masked, icrc = (bytes.fromhex(vector["output"][key]) for key in ("masked", "icrc"))
        assert zlib.crc32(masked).to_bytes(4, "little") == icrc
        if plain := VECTORS.get(f"{vector['id'].rpartition('/')[0]}/plain"):
            assert (vector["output"] == plain["output"]) == ("covered" not in vector["why"]), vector["id"]


def test_the_references_window_agrees():
    for vector in KINDS["psn"]:
        if "standing" in vector["output"]:
            given = vector["input"]
            standing = Window(given["expected_psn"], given["mpr"]).standing(given["psn"])
            assert standing.name.lower() == vector["output"]["standing"]
    packet = decode(bytes.fromhex(KINDS["frames"][0]["bytes"]))
    for vector in KINDS["sack_bitmaps"]:
        given, due = vector["input"], vector["output"]
        window = Window(psn.add(given["cack_psn"], 1), 32)
        for packet.bth.psn in given["arrived_past_the_hole"]:
            window.record(packet)
        bits = window.bitmap(due["base_psn"])
        bits = bits if vector["readings"]["R5"] == "lsb_first" else psn.mirrored(bits)
        assert (f"{bits:016x}", window.ooo_count) == (due["sack_bitmap"], due["ooo_count"])


def test_the_references_trimmer_agrees():
    for vector in KINDS["trimming"]:
        given, frame = vector["input"], bytes.fromhex(vector["input"]["frame"])
        packet, link_header = Datagram.of_frame(frame), untag(frame)[2]
        Trimmer(Trimming(given["trim_size"]), Dscps(trimmed=given["trimmed_dscp"]), 1, link_header).trim(
            packet
        )
        assert (frame[:link_header] + packet.pack()).hex() == vector["output"]["frame"]


@contextmanager
def agent():
    with subprocess.Popen(
        [*MRC, "agent"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def call(op, arguments):
            print(json.dumps({"id": 1, "op": op, **arguments}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        yield call


def make_calls(call, calls):
    for each in calls:
        assert call(each["op"], each["arguments"]).items() >= each["result"].items()
    return {key: value for each in calls for key, value in (each["arguments"] | each["result"]).items()}


def run_until(call, inputs, until):
    sent, frames = [], [{"port": each.get("port", 1), "data": each["bytes"]} for each in inputs]
    while (result := call("step", {"frames": frames, "until": until}))["frames"] or result["now"] < until:
        sent, frames = sent + result["frames"], []
    return sent


def replay(call, transcript):
    chosen, final = make_calls(call, transcript["setup"]), transcript["final"]
    for step, after in zip(transcript["steps"], [*transcript["steps"][1:], final], strict=True):
        make_calls(call, step["calls"])
        due = [
            {"port": each["port"], "time": each["time"], "data": each["bytes"]} for each in step["outputs"]
        ]
        assert run_until(call, step["inputs"], after["time"]) == due
    if "memory" in final:
        whole = {"r_key": chosen["r_key"], "offset": 0, "length": chosen["length"]}
        assert call("read_memory", whole)["data"] == final["memory"]["value"]
    if "qp_state" in final:
        assert call("poll", {})["completions"] == final["completions"]["value"]
        assert call("query_qp", {"qpn": chosen["qpn"]})["state"] == final["qp_state"]["value"]


def test_the_reference_follows_each_transcript_to_the_byte():
    for transcript in TRANSCRIPTS:
        replay(DirectCalls(()).call, transcript)
    for name in ("responder/immediates", "requestor/trim_nacks", "switch/trim"):
        with agent() as call:
            replay(call, VECTORS[name])


@pytest.mark.parametrize("variants", [(), ("nack-beyond-window",)], ids=["reference", "another"])
def test_a_responder_reacts_to_each_invalid_frame_as_is_owed(variants):
    replies = {
        "nak_invalid_request": 0x61,
        "nak_remote_access_error": 0x62,
        "nak_remote_operational_error": 0x63,
        "nack_psn_oor_window": NackReason.PSN_OOR_WINDOW,
    }
    for vector in KINDS["invalid_frames"]:
        call = DirectCalls(variants).call
        chosen = make_calls(call, vector["setup"])
        sent = [decode(bytes.fromhex(each["data"])) for each in run_until(call, [vector], 100_000)]
        codes = [
            each.aeth.syndrome if each.bth.opcode == Opcode.ACK else each.neth.nack_reason
            for each in sent
            if each.bth.opcode != Opcode.SACK
        ]
        state = call("query_qp", {"qpn": chosen["qpn"]})["state"]
        owed = [
            ([replies[each]] if each != "drop" else [], "error" if each.startswith("nak_") else "ready")
            for each in vector["reactions"][: None if variants else 1]
        ]
        assert (codes, state) in owed, vector["id"]
        for key in (each["result"]["r_key"] for each in vector["setup"] if each["op"] == "register_memory"):
            assert call("read_memory", {"r_key": key, "offset": 0, "length": 1024})["data"] == "a5" * 1024


def test_every_output_and_field_is_marked():
    for output in (each for vector in TRANSCRIPTS for step in vector["steps"] for each in step["outputs"]):
        marks = flat(output["marks"])
        assert marks.keys() == {"port", "encapsulation", "payload", *flat(output["fields"])}
        known = {"choice", "derived", None, *catalogue.requirements(), *catalogue.readings()}
        assert {output["required"], *marks.values()} <= known


def test_mrc_run_plays_every_transcript_to_a_device_that_chooses_otherwise(tmp_path):
    profile = {
        "agent": [*MRC, "agent"],
        "dscp": {"control": 46, "trimmable": 10, "trimmed": 3, "trimmed_lasthop": 4},
        "device": {"ipv4": "198.51.100.7", "ipv6": "2001:db8:7::7"},
        "tester": {"ipv4": "198.51.100.8", "ipv6": "2001:db8:7::8"},
    }
    (tmp_path / "device.yaml").write_text(json.dumps(profile))
    played = {}
    for device in (("--device", tmp_path / "device.yaml", "-k", "transcript_"), ("-k", "switch/transcript_")):
        played |= verdicts(run(*device, "--seed", 9).report, "cases")
    cases = {name.partition("[")[0].replace("transcript_", ""): verdict for name, verdict in played.items()}
    assert cases == {each["id"]: "pass" for each in TRANSCRIPTS}


@pytest.fixture(scope="module")
def departures():
    station = Run(Options()).station()
    station.start()

    def play(transcript):
        case = case_for(transcript)
        station.take_up(plan_of(case).role)
        (setup,) = station.setups(plan_of(case), full_matrix=False)
        return [
            each.requirement
            for each in CaseRunner(station).perform("a/b", plan_of(case), case, {}, setup).findings
        ]

    yield play
    station.close()


@pytest.mark.parametrize("name", ["responder/trim_ipv6", "requestor/trim_nacks", "switch/un"])
def test_a_device_is_held_to_what_is_required_and_to_nothing_else(departures, name):
    """The transcript is made to differ from the reference, one field at a time."""
    held = 0
    for key, mark in flat(VECTORS[name]["steps"][0]["outputs"][0]["marks"]).items():
        altered = copy.deepcopy(VECTORS[name])
        header, _, field = key.partition(".")
        fields = altered["steps"][0]["outputs"][0]["fields"].get(header, {})
        if isinstance(fields.get(field), int) and field != "dscp":
            fields[field] ^= 1
            required = mark.startswith("MRC-")
            assert len(departures(altered)) == required, key
            held += required
    assert held >= 8


def test_a_device_is_held_to_a_transcripts_end(departures):
    for key, value, requirement in (
        ("memory", "a5" * 256, "MRC-6.3.2-4"),
        ("completions", [], "MRC-6.3.2-3"),
        ("qp_state", "error", "MRC-6.3.1-3"),
    ):
        altered = copy.deepcopy(VECTORS["responder/immediates"])
        altered["final"][key]["value"] = value
        assert departures(altered) == [requirement]
