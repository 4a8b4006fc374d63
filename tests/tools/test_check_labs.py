"""`mrc check` on what real labs bring: their files, their gaps, and their question of which path is bad."""

import bz2
import gzip
import json
import lzma
import resource
import struct
import subprocess
from xml.etree import ElementTree

import lz4.frame
import pytest

from capture_files import block, check, found, pcap, pcapng, run_check
from helpers import MRC, execute, need_tool, verdicts
from lab_conditions import is_a_reply
from mrc_conformance.capture.ordering import SORTING_WINDOW
from mrc_conformance.capture.sources import zstd
from mrc_conformance.judge.trackers import connection
from mrc_spec import headers
from mrc_spec.constants import NackReason
from mrc_spec.datagram import Datagram
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Nack, Sack, Write
from traffic import Scene, transfer

AT_RESPONDER = ("--tap", "responder")


@pytest.fixture(scope="module")
def records():
    taps = transfer(Scene(messages=4)).taps
    return [each._replace(interface=0) for each in taps["responder"]]


def gist(report):
    return verdicts(report), report["connections"], report["paths"], report["findings"], report["warnings"]


def test_the_outside_lab_captures(shared):
    expected = json.loads((shared / "labs/expected.json").read_text())
    for name, due in expected.items():
        result = run_check("--json", "--tap", due["tap"], shared / "labs" / name)
        assert result.status == due["exit_status"], name
        assert found(result.report) <= set(due.get("fails_one_of", ())), name
        assert result.report["frames"]["mrc"] == due.get("mrc_frames", result.report["frames"]["mrc"]), name
    assert len(expected) >= 38


def in_ip(protocol, body):
    outer = Datagram(headers.Ipv4(bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2]), protocol=protocol), b"")
    outer.carry(body)
    return bytes(12) + b"\x08\x00" + outer.pack()


def in_udp(port, body):
    return in_ip(17, struct.pack(">4H", 50000, port, 8 + len(body), 0) + body)


def in_erf(data, extensions=0):
    more = b"".join(bytes([0x80 * (n < extensions - 1) | 3]) + bytes(7) for n in range(extensions))
    body = more + bytes(2) + data
    body += bytes(-len(body) % 8)
    return (
        bytes(8) + struct.pack(">BBHHH", 2 | 0x80 * bool(extensions), 4, 16 + len(body), 0, len(data)) + body
    )


# Each with its link type
WRAPPINGS = {
    "raw IP 12": (12, lambda data: data[14:]),
    "raw IP 14": (14, lambda data: data[14:]),
    "IPv6": (229, lambda data: data[14:]),
    "ERF": (197, in_erf),
    "ERF with extension headers": (197, lambda data: in_erf(data, 2)),
    "Arista, 64 bits": (1, lambda data: data[:12] + bytes.fromhex("d28b00010010") + bytes(8) + data[12:]),
    "Arista, 48 bits in UTC": (
        1,
        lambda data: data[:12] + bytes.fromhex("d28b00010120") + bytes(6) + data[12:],
    ),
    "VXLAN": (1, lambda data: in_udp(4789, bytes.fromhex("0800000000002a00") + data)),
    "TZSP": (1, lambda data: in_udp(37008, bytes.fromhex("01000001 00 2902 0100 01") + data)),
    "GRE 0x8949": (1, lambda data: in_ip(47, bytes.fromhex("00008949") + bytes(range(22)) + data)),
}


def wrapped(records, name):
    link, wrap = WRAPPINGS[name]
    return pcap([each._replace(data=wrap(each.data)) for each in records], link=link)


@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_wrapped_frame_gives_the_same_result(tmp_path, records, name):
    assert gist(check(tmp_path, wrapped(records, name), *AT_RESPONDER)) == gist(
        check(tmp_path, records, *AT_RESPONDER)
    )


@pytest.mark.parametrize("name", [each for each in WRAPPINGS if each != "GRE 0x8949"])
def test_wireshark_finds_the_same_frame_in_each_wrapping(tmp_path, records, name):
    (tmp_path / "c").write_bytes(wrapped(records[:5], name))
    fields = ["-Tfields", "-Eoccurrence=l", "-eudp.srcport", "-eipv6.flow"]
    lines = execute([need_tool("tshark"), "-r", tmp_path / "c", *fields]).stdout.splitlines()
    envelopes = [decode(each.data).envelope for each in records[:5]]
    assert [[int(word, 0) for word in line.split()] for line in lines] == [
        [each.udp.sport, each.flow_label] for each in envelopes
    ]


COMPRESSORS = {each.__name__: each.compress for each in (gzip, bz2, lzma, lz4.frame, zstd)}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_compressed_file_gives_the_same_result_even_from_a_pipe(tmp_path, records, name):
    content = COMPRESSORS[name](pcap(records))
    due = gist(check(tmp_path, records))
    assert gist(check(tmp_path, content)) == due
    done = subprocess.run([*MRC, "check", "--json", "-"], input=content, capture_output=True)
    assert gist(json.loads(done.stdout)) == due
    middle = len(content) // 2
    (tmp_path / "damaged").write_bytes(content[:middle] + bytes(64) + content[middle + 64 :])
    assert run_check(tmp_path / "damaged").status in (0, 2, 3)


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


@pytest.mark.parametrize("filler", [bytes(16), struct.pack("<4I", 0, 0, 4080, 4080) + bytes(4080)])
def test_a_compressed_bomb_is_refused(tmp_path, filler):
    piece = zstd.compress(filler * ((64 << 20) // len(filler)))
    (tmp_path / "bomb").write_bytes(zstd.compress(pcap([])) + piece * 200)

    def capped():
        limited(resource.RLIMIT_AS, 1 << 30)()
        limited(resource.RLIMIT_CPU, 20)()

    done = subprocess.run(
        [*MRC, "check", tmp_path / "bomb"], capture_output=True, text=True, preexec_fn=capped
    )
    assert (done.returncode, "at offset" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_an_interface_of_another_link_type_is_passed_over(tmp_path, records):
    loopback = block(1, struct.pack("<HHI", 0, 0, 0)) + block(6, struct.pack("<5I", 1, 0, 0, 8, 8) + bytes(8))
    report = check(tmp_path, pcapng(records) + loopback, *AT_RESPONDER)
    assert (report["exit_status"], report["frames"]["other"]) == (0, {"link type 0": 1})
    assert "link type 247 (3)" in check(tmp_path, pcap(records[:3], link=247))["incidents"][0]["message"]


def test_a_ring_has_more_files_than_can_be_open(tmp_path, records):
    names = [f"ring{number}" for number in range(len(records))]
    for name, record in zip(names, records, strict=True):
        (tmp_path / name).write_bytes(pcap([record]))
    command = [*MRC, "check", "--json", *AT_RESPONDER, *names]
    done = subprocess.run(
        command, capture_output=True, cwd=tmp_path, preexec_fn=limited(resource.RLIMIT_NOFILE, 32)
    )
    assert gist(json.loads(done.stdout)) == gist(check(tmp_path, records, *AT_RESPONDER))


@pytest.mark.parametrize(
    "fault", ["", "ooo-count-is-span", "icrc-big-endian", "dqp-16-bits", "context-ids-both-own"]
)
def test_several_processes_give_the_report_of_one(tmp_path, fault):
    taps = transfer(Scene(qps=5, messages=3), list(filter(None, [fault]))).taps
    one, three = (check(tmp_path, pcapng(taps["responder"]), *AT_RESPONDER, "-n", n) for n in (1, 3))
    assert one | {"started": None} == three | {"started": None}
    assert (len(one["connections"]), bool(one["findings"])) == (5, bool(fault))


def test_one_missing_reply_is_no_proof_and_no_pass(tmp_path):
    (tmp_path / "p.yaml").write_text("attachment: builtin\ntiming: {settle_ms: 0.4}")
    taps = transfer(Scene(qps=1, rounds=3, mishaps=0.03)).taps["responder"]
    results = set()
    for missing in [each for each in taps if type(p := decode(each.data)) is Sack and p.seth.pr]:
        records = [each for each in taps if each is not missing]
        report = check(tmp_path, records, *AT_RESPONDER, "--device", tmp_path / "p.yaml")
        results.add((len(found(report)), bool(found(report, "inconclusive")), report["exit_status"]))
    # No answer is demanded until the QP has shown that it takes probes with that DSCP.
    assert results == {(0, False, 0), (0, True, 3)}


def resent(records, place, after_ns, change):
    """The traffic up to its end, and then one write again."""
    packet = decode(records[place].data)
    packet.bth.rtx = 1
    packet.tseth.tx_timestamp ^= 0x100
    change(packet)
    return [*records, records[-1]._replace(time=records[-1].time + after_ns, data=encode(packet))]


@pytest.mark.parametrize("after_ns", [1000, 2_000_000, 10**9])
@pytest.mark.parametrize("remembered", [8, 1000])
def test_a_changed_retransmission_is_caught_after_any_pause(tmp_path, monkeypatch, after_ns, remembered):
    monkeypatch.setattr(connection, "_LATEST_IN_A_CAPTURE", remembered)
    records = transfer(Scene(qps=1, rounds=1, mishaps=0)).taps["middle"]
    place = next(n for n, each in enumerate(records) if type(decode(each.data)) is Write)
    assert check(tmp_path, resent(records, place, after_ns, lambda packet: None))["exit_status"] == 0
    report = check(
        tmp_path, resent(records, place, after_ns, lambda packet: setattr(packet.reth, "va", 4096))
    )
    assert found(report) == {"MRC-7.4.4-12"}


def test_the_paths_of_a_connection(tmp_path):
    records = transfer(Scene(qps=1, evs=4, mishaps=0.03, messages=12)).taps["requestor"]
    (tmp_path / "c").write_bytes(pcapng(records))
    result = run_check(tmp_path / "c", "--tap", "requestor", "--out", tmp_path / "out")
    report = json.loads((tmp_path / "out/report.json").read_text())
    paths, (connection,) = report["paths"], report["connections"]
    writes = [(each.interface + 1, decode(each.data)) for each in records if type(decode(each.data)) is Write]
    assert {(each["plane"], each["ev"], each["packets"]) for each in paths} == {
        (plane, f"{port:04x}", sum((p, w.envelope.udp.sport) == (plane, port) for p, w in writes))
        for plane, port in {(p, w.envelope.udp.sport) for p, w in writes}
    }
    assert sum(each["trimmed"] for each in paths) == connection["trim_nacks"] > 0
    assert 0 < sum(each["lost"] for each in paths) <= connection["retransmissions"] - connection["trim_nacks"]
    assert all(8000 * 0.96 <= each["rtt_ns"]["p50"] <= each["rtt_ns"]["p99"] for each in paths)
    assert [each["severity"] for each in paths] == sorted((each["severity"] for each in paths), reverse=True)
    assert sum(each["packets"] for each in report["planes"]) == connection["writes"]
    assert "Paths, worst first" in result.stdout
    for name in ("goodput", "sequence", "paths"):
        assert ElementTree.parse(tmp_path / f"out/{name}.svg").getroot().tag.endswith("svg")
    assert (tmp_path / "out/report.html").read_text().count("data:image/svg+xml") == 3


def blanked(records, *, replies):
    def blank(record):
        own = decode(record.data).icrc_ok and is_a_reply(record) == replies
        return record._replace(data=record.data[:-4] + bytes(4)) if own else record

    return [blank(each) for each in records]


@pytest.mark.parametrize(("taken_at", "said"), [("requestor", "responder"), ("responder", "requestor")])
def test_blank_icrcs_withdraw_a_tap_at_the_wrong_end(tmp_path, taken_at, said):
    records = blanked(transfer(Scene(messages=4)).taps[taken_at], replies=taken_at == "responder")
    report = check(tmp_path, records, "--tap", said)
    assert (found(report), found(report, "inconclusive")) == (set(), {"MRC-6.2.2.1-1"})
    assert (report["tap"], report["exit_status"]) == ("middle", 3)


def test_blank_icrcs_fail_at_a_responder_that_takes_none_of_them(tmp_path, records):
    unanswered = [each for each in blanked(records, replies=False) if not is_a_reply(each)]
    assert found(check(tmp_path, unanswered, *AT_RESPONDER)) == {"MRC-6.2.2.1-1"}


def test_last_hop_nacks_alone_do_not_pass_the_trimmed_nack(tmp_path):
    def as_of_the_last_hop(record):
        packet = decode(record.data)
        if type(packet) is not Nack or packet.neth.nack_reason != NackReason.TRIMMED:
            return record
        packet.neth.nack_reason = NackReason.TRIMMED_LASTHOP
        return record._replace(data=encode(packet, udp_length=packet.envelope.udp.length))

    records = transfer(Scene(qps=1, rounds=3, mishaps=0.04, pause_ns=60_000_000)).taps["responder"]
    plain, last_hop = (
        verdicts(check(tmp_path, each, *AT_RESPONDER))["MRC-7.5.3-3"]
        for each in (records, list(map(as_of_the_last_hop, records)))
    )
    assert (plain, last_hop) == ("pass", "not-exercised")


def test_a_long_capture_gives_the_same_report_from_any_number_of_processes(tmp_path):
    records = transfer(Scene(qps=4, rounds=50, messages=6), ["ooo-count-is-span"], most_frames=7000).taps
    assert len(records["responder"]) > 3 * SORTING_WINDOW
    one, three = (check(tmp_path, pcapng(records["responder"]), *AT_RESPONDER, "-n", n) for n in (1, 3))
    assert one | {"started": None} == three | {"started": None}
    assert found(one)
