"""`mrc check` as a lab uses it: its files, its refusals and its reports."""

import gzip
import json
import signal
import struct
import subprocess
import zlib
from dataclasses import replace
from functools import cache
from random import Random
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import strategies
from capture_files import block, check, found, in_erspan, pcap, pcapng, run_check, violations
from helpers import MRC, execute, mrc, need_tool, verdicts
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.tools.check import routing
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec import headers
from mrc_spec.datagram import Datagram
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Sack, Trimmed, Write
from traffic import Scene, transfer

AT_RESPONDER = ("--tap", "responder")


@cache
def traffic(*changes, **scene):
    return transfer(Scene(**{"messages": 4} | scene), changes)


def clean(**scene):
    """With whole microseconds between frames, so that every format keeps their times and order."""
    records = traffic(**scene).taps["responder"]
    return [each._replace(time=each.time // 1000 * 1000 + 1000 * n) for n, each in enumerate(records)]


def edited(records, edit):
    return [each._replace(data=edit(each.data)) for each in records]


def gist(report):
    return verdicts(report), report["connections"], report["readings"], report["findings"], report["warnings"]


@pytest.fixture(scope="module")
def as_clean(tmp_path_factory):
    report = check(tmp_path_factory.mktemp("clean"), clean(), *AT_RESPONDER)
    assert (report["exit_status"], report["findings"], report["warnings"]) == (0, [], [])
    assert report["summary"]["requirements"]["pass"] >= 45
    return report


def test_the_outside_captures(shared):
    expected = json.loads((shared / "captures/expected.json").read_text())
    for name, due in expected.items():
        result = run_check("--json", *AT_RESPONDER, shared / "captures" / name)
        assert (result.report["frames"]["mrc"], sorted(found(result.report))) == (
            due["mrc_frames"],
            due["fails"],
        )
        assert (result.status, result.report["warnings"]) == (int(bool(due["fails"])), [])
    assert len(expected) == 15


def tagged(*ethertypes):
    return lambda data: data[:12] + b"".join(struct.pack(">HH", each, 10) for each in ethertypes) + data[12:]


def with_fcs(data):
    return data + zlib.crc32(data).to_bytes(4, "little")


def one_hop_on(data):
    datagram = Datagram.of_frame(data)
    datagram.hops -= 1
    return bytes(12) + data[12:14] + datagram.pack()


def chatter(record):
    roce = decode(clean()[4].data)
    roce.bth.opcode, roce.envelope.udp.dport = 0x0A, 4791
    stray = Datagram(headers.Ipv4(bytes(4), bytes([1] * 4), protocol=17), b"")
    stray.carry(struct.pack(">4H", 53, 4971, 108, 0x1234) + bytes([0xC7]) + Random(1).randbytes(99))
    others = [
        encode(roce),
        bytes(12) + b"\x08\x06" + bytes(46),
        bytes(12) + b"\x08\x00" + stray.pack(),
        b"ab",
    ]
    return [record._replace(data=data) for data in others]


FORMS = {
    "big-endian microseconds": lambda r: pcap(r, order=">", nanoseconds=False),
    "gzip": lambda r: gzip.compress(pcap(r)),
    "pcapng with four interfaces": pcapng,
    "pcapng with two unlike sections": lambda r: pcapng(r[:90]) + pcapng(r[90:], order=">", offset_s=1000),
    "interfaces written in batches": lambda r: pcapng(
        sorted(r, key=lambda each: (each.time // 10**5, each.interface))
    ),
    "VLAN": lambda r: edited(r, tagged(0x8100)),
    "QinQ": lambda r: edited(r, tagged(0x88A8, 0x8100)),
    "FCS": lambda r: edited(r, with_fcs),
    "padding": lambda r: edited(r, lambda data: data.ljust(200, b"\0")),
    "raw IP": lambda r: pcap(edited(r, lambda data: data[14:]), link=101),
    "cooked v1": lambda r: pcap(edited(r, lambda data: bytes(2) + data), link=113),
    "cooked v2": lambda r: pcap(edited(r, lambda data: data[12:14] + bytes(18) + data[14:]), link=276),
    "ERSPAN I": lambda r: in_erspan(r, 1),
    "ERSPAN II": lambda r: in_erspan(r, 2),
    "ERSPAN III": lambda r: in_erspan(r, 3),
    "ERSPAN III with a sub-header": lambda r: in_erspan(r, 3, sub_header=True),
    "mirrored twice": lambda r: [
        copy for each in r for copy in (each, each._replace(data=one_hop_on(each.data)))
    ],
    "other traffic": lambda r: [each for record in r for each in (record, *chatter(record))],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_capture_as_a_lab_saves_it_gives_the_same_result(tmp_path, as_clean, form):
    report = check(tmp_path, FORMS[form](clean()), *AT_RESPONDER)
    # Where a request is seen twice, it is unclear which copy drew a reply, so fewer rules pass.
    if form == "mirrored twice":
        assert (report["connections"], report["findings"]) == (as_clean["connections"], [])
    else:
        assert gist(report) == gist(as_clean)
    assert report["frames"]["mrc"] == as_clean["frames"]["mrc"] * (1 + form.startswith("mirrored"))


@pytest.mark.parametrize("lag", [25_000, 100_500])
def test_a_second_copy_that_comes_much_later_is_counted_once(tmp_path, as_clean, lag):
    records = sorted([*clean(), *(each._replace(time=each.time + lag) for each in clean())])
    report = check(tmp_path, records, *AT_RESPONDER)
    assert (report["findings"], report["exit_status"]) == ([], 0)
    assert [each["writes"] for each in report["connections"]] == [
        each["writes"] for each in as_clean["connections"]
    ]


@pytest.mark.parametrize(
    ("capture", "options"),
    [
        (lambda r: pcap(r, snap=128), ()),
        (lambda r: in_erspan(r, 2, cut=128), ()),
        (lambda r: in_erspan(r, 3, cut=128, flagged=False), ("--truncated-at", 128)),
        (lambda r: edited(r, lambda data: data[:128]), ("--truncated-at", 128)),
        (lambda r: edited(r, lambda data: with_fcs(data[:128])), ("--truncated-at", 132)),
    ],
)
def test_a_cut_by_the_capture_is_no_trim(tmp_path, as_clean, capture, options):
    report = check(tmp_path, capture(clean()), *AT_RESPONDER, *options)
    assert gist(report)[1:] == gist(as_clean)[1:]
    assert verdicts(report) | {"MRC-7.4.4-12": "pass"} == verdicts(as_clean)  # which is about payloads too
    cut = [each for each in clean() if len(each.data) > 128 and not isinstance(decode(each.data), Trimmed)]
    assert report["frames"]["icrc_unchecked"] == len(cut) > 100


def test_a_cut_that_nobody_declared_blames_nobody(tmp_path):
    report = check(tmp_path, edited(clean(), lambda data: data[:128]), *AT_RESPONDER)
    assert (report["findings"], "give --truncated-at" in report["warnings"][0]) == ([], True)


@pytest.mark.parametrize("snap", [60, 70, 74, 90, 100])
def test_headers_that_are_cut_off_are_not_judged(tmp_path, snap):
    report = check(tmp_path, pcap(clean(), snap=snap), *AT_RESPONDER)
    assert (report["findings"], report["exit_status"]) == ([], 3 if snap < 74 else 0)
    assert verdicts(report)["MRC-7.5-2"] == "not-exercised"
    assert (verdicts(report)["MRC-6.2.2-1"] == "pass") == (snap >= 78)  # an ACK's headers
    writes = sum(isinstance(decode(each.data), Write | Trimmed) for each in clean())
    assert sum(each["writes"] for each in report["connections"]) == (writes if snap >= 74 else 0)


def test_files_are_merged_by_time_and_a_finding_names_its_file(tmp_path, as_clean):
    def planes(records):
        for plane in range(4):
            (tmp_path / f"{plane} x").write_bytes(pcap([each for each in records if each.interface == plane]))
            yield tmp_path / f"{plane} x"

    assert gist(run_check("--json", *AT_RESPONDER, *planes(clean())).report) == gist(as_clean)
    records = clean()
    place = max(
        n for n, each in enumerate(records) if each.interface == 2 and type(decode(each.data)) is Sack
    )
    sack = decode(records[place].data)
    sack.bth.ts = 1
    records[place] = records[place]._replace(data=encode(sack))
    (finding,) = run_check("--json", *planes(records)).report["findings"]
    assert (finding["file"], finding["frame"]) == (
        3,
        sum(each.interface == 2 for each in records[: place + 1]),
    )


DROPS = block(5, bytes(12), [(5, struct.pack("<Q", 3))])


@pytest.mark.parametrize(
    ("capture", "why"),
    [
        (lambda r: pcapng(r) + DROPS, "records that 3 frames were dropped"),
        (lambda r: pcap(in_erspan(r, 2, sequence=lambda n: n + (n > 100))), "sequence numbers"),
    ],
)
def test_recorded_drops_demote_the_tap_even_on_a_pipe(tmp_path, capture, why):
    lacking = [each for number, each in enumerate(clean()) if number % 9 != 8]
    unrecorded = check(tmp_path, lacking, *AT_RESPONDER)
    assert (unrecorded["findings"], "that the capture lacks" in unrecorded["warnings"][0]) == ([], True)
    done = subprocess.run(
        [*MRC, "check", "--json", *AT_RESPONDER, "-"], input=capture(lacking), capture_output=True
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["tap"], report["frames"]["mrc"]) == (0, "middle", len(lacking))
    assert why in report["warnings"][0] and why.encode() in done.stderr


def test_a_host_in_both_roles_needs_at(tmp_path):
    def swapped(data):
        packet = decode(data)
        ip = packet.envelope.ip
        ip.src, ip.dst = ip.dst, ip.src
        return encode(packet)

    other_way = edited(traffic(mishaps=0).taps["requestor"], swapped)
    both = sorted([*traffic(mishaps=0).taps["responder"], *other_way], key=lambda each: each.time)
    report = check(tmp_path, both, *AT_RESPONDER)
    assert (report["tap"], "--at ADDRESS" in report["warnings"][0]) == ("middle", True)
    report = check(tmp_path, both, *AT_RESPONDER, "--at", "2001:db8::2")
    assert ({each["tap"] for each in report["connections"]}, report["findings"]) == (
        {"requestor", "responder"},
        [],
    )


@pytest.mark.parametrize("first_psn", [0x1000, 0x1100, 0x700000])
def test_a_qpn_that_is_used_again_is_a_new_connection(tmp_path, first_psn):
    first = traffic(qps=1, rounds=1).taps["responder"]
    again = traffic(qps=1, rounds=1, first_psn=first_psn, pmtu=512).taps["responder"]
    report = check(
        tmp_path, [*first, *(each._replace(time=each.time + 10**9) for each in again)], *AT_RESPONDER
    )
    assert ([each["pmtu"] for each in report["connections"]], report["findings"]) == ([256, 512], [])


@pytest.mark.parametrize("seed", range(24))
def test_a_qpn_that_is_used_again_fails_nothing_however_it_starts(tmp_path, seed):
    scene = Scene(qps=1, rounds=1, messages=2, mishaps=0.1)
    later = replace(
        scene, first_psn=scene.first_psn + seed % 3 * 9, jitter_ns=30_000, most_packets=24 + seed % 2
    )
    first, again = transfer(scene, seed=seed), transfer(later, seed=seed)
    for tap in Tap:
        records = [*first.taps[tap], *(each._replace(time=each.time + 10**9) for each in again.taps[tap])]
        assert violations(tmp_path, records, CaptureOptions(tap)) == []


@pytest.mark.parametrize("by_direction", [False, True])
def test_clocks_that_differ_demote_the_tap(tmp_path, by_direction):
    records = traffic().taps["responder"]
    if by_direction:
        records = [each._replace(interface=decode(each.data).envelope.ip.src[-1]) for each in records]
    skewed = [each._replace(time=each.time + 8000 * (each.interface % 2)) for each in records]
    report = check(tmp_path, pcapng(skewed), *AT_RESPONDER)
    assert (report["findings"], "clocks may differ" in report["warnings"][0]) == ([], True)


def test_the_figures_of_a_connection(tmp_path):
    made = traffic(qps=1)
    (connection,) = check(tmp_path, made.taps["responder"], *AT_RESPONDER)["connections"]
    frames = [(each.time, decode(each.data)) for each in made.taps["responder"]]
    writes = [packet for _, packet in frames if isinstance(packet, Write | Trimmed)]
    times = [time for time, packet in frames if packet.bth.dqp != 2]
    originals = [each.bth.psn for each in writes if not each.bth.rtx]
    assert connection == connection | {
        "requestor": "2001:db8::1",
        "responder_qpn": writes[0].bth.dqp,
        "pmtu": 256,
        "writes": len(writes),
        "payload_bytes": made.payload_bytes,
        "goodput_bps": made.payload_bytes * 8 * 10**9 // (times[-1] - times[0]),
        "retransmissions": len(writes) - len(originals),
        "trims": sum(isinstance(each, Trimmed) for each in writes),
        "marks": sum(each.envelope.ip.ecn == 3 for each in writes),
        "reordering_depth": max(
            max(each.bth.psn for each in writes[: n + 1]) - writes[n].bth.psn
            for n in range(len(writes))
            if not writes[n].bth.rtx
        ),
    }
    assert min(connection[key] for key in ("retransmissions", "trims", "marks", "reordering_depth")) > 0
    assert (connection["evs"]["used"], connection["rtt_ns"]["min"]) == (
        len({each.envelope.udp.sport for each in writes}),
        4000,
    )


def test_a_finding_has_its_frame_side_count_timeline_and_files(tmp_path):
    records = traffic("ack-credit-zero").taps["middle"]
    acks = [number for number, each in enumerate(records, 1) if decode(each.data).bth.opcode == 0xD1]
    (tmp_path / "a <b>.cap").write_bytes(pcap(records))
    result = mrc("check", "a <b>.cap", "--out", "out", cwd=tmp_path)
    report = json.loads((tmp_path / "out/report.json").read_text())
    (finding,) = report["findings"]
    assert (result.status, finding["frame"], finding["side"]) == (1, acks[0], "responder")
    assert finding["count"] + report["frames"]["repeated"] >= len(acks) >= finding["count"] > 1
    assert f"{acks[0]:4}  requestor <- responder  ACK" in result.stdout
    assert "the responder 2001:db8::2" in result.stdout
    assert (finding["again"], "cases" in report) == ("mrc check --tap middle 'a <b>.cap'", False)
    failures = ElementTree.parse(tmp_path / "out/junit.xml").findall(".//failure/..")
    assert [each.get("name") for each in failures] == ["MRC-6.4-1"]
    assert "MRC-6.4-1" in (tmp_path / "out/summary.md").read_text()
    assert "a &lt;b&gt;.cap" in (tmp_path / "out/report.html").read_text()
    evidence = tmp_path / "out" / finding["evidence"]
    comments = execute([need_tool("tshark"), "-r", evidence, "-Tfields", "-eframe.comment"]).stdout
    assert f"frame {acks[0]}" in comments and "MRC-6.4-1" in comments
    assert "would replace" in run_check(evidence, "--out", tmp_path / "out").stderr
    check(tmp_path, clean(), "--out", tmp_path / "out")
    assert not evidence.exists()


def test_only_what_the_tap_and_the_profile_show_can_pass(tmp_path, as_clean):
    (tmp_path / "p.yaml").write_text("attachment: builtin\ndscp: {control: 48}")
    middle, declared = check(tmp_path, clean()), check(tmp_path, clean(), "--device", tmp_path / "p.yaml")
    reasons = {each["id"]: each["reason"] for each in middle["requirements"]}
    assert reasons["MRC-7.5-2"] == "it needs --tap responder"
    assert reasons["MRC-7.5.2.2-4"] == "it needs --tap responder or requestor"
    assert reasons["MRC-7.5.5.1-1"] == "it needs a profile with dscp"
    assert (verdicts(as_clean)["MRC-7.5-2"], verdicts(declared)["MRC-7.5.5.1-1"]) == ("pass", "pass")
    writes_alone = check(
        tmp_path, [each for each in clean() if type(decode(each.data)) is Write], *AT_RESPONDER
    )
    passed = [each for each in writes_alone["requirements"] if each["verdict"] == "pass"]
    assert ({each["role"] for each in passed}, writes_alone["findings"]) == ({"req", "any"}, [])


@pytest.mark.parametrize(
    ("fault", "broken"),
    [("ooo-count-is-span", "MRC-7.5.2.2-5"), ("rcvd-bytes-payload-only", "MRC-7.5.5.4-2")],
)
def test_one_wrong_counter_fails_no_other_requirement(tmp_path, fault, broken):
    assert found(check(tmp_path, transfer(Scene(jitter_ns=0), [fault]).taps["responder"], *AT_RESPONDER)) == {
        broken
    }


def with_one_changed(records, wanted, change):
    place = next(number for number, each in enumerate(records) if wanted(decode(each.data)))
    packet = decode(records[place].data)
    change(packet)
    return [*records[:place], records[place]._replace(data=encode(packet)), *records[place + 1 :]]


def test_an_rqmsn_that_changes_inside_a_message(tmp_path):
    records = with_one_changed(
        traffic(mishaps=0).taps["requestor"],
        lambda packet: packet.bth.opcode == 0xC9,
        lambda packet: setattr(packet.meth, "rqmsn", 77),
    )
    (finding,) = check(tmp_path, records)["findings"]
    assert (finding["requirement"], "in its WriteIMM" in finding["message"]) == ("MRC-6.2.2.4-2", True)


def test_sending_long_after_an_unexpected_event(tmp_path):
    (tmp_path / "p.yaml").write_text("attachment: builtin\ntiming: {settle_ms: 0.4}")
    records = with_one_changed(
        traffic(qps=1, jitter_ns=0).taps["requestor"],
        lambda packet: packet.bth.opcode == 0xDD,
        lambda packet: setattr(packet.neth, "nack_reason", 0x19),
    )
    assert found(check(tmp_path, records, "--tap", "requestor", "--device", tmp_path / "p.yaml")) == {
        "MRC-7.4.4-5"
    }
    assert found(check(tmp_path, records, "--tap", "requestor")) == set()  # it is over within 50 ms


def test_another_port(tmp_path):
    def moved(data):
        packet = decode(data)
        packet.envelope.udp.dport = 5000
        return encode(packet)

    records = edited(traffic(mishaps=0).taps["middle"], moved)
    report = check(tmp_path, records)
    assert (report["exit_status"], report["frames"]["other"]) == (3, {"UDP to port 5000": len(records)})
    assert "UDP to port 5000" in report["incidents"][0]["message"]
    assert check(tmp_path, records, "--port", 5000)["exit_status"] == 0


def test_a_frame_with_a_bad_fcs_is_nobodys_fault(tmp_path):
    records = edited(clean(), with_fcs)
    damaged = records[30].data[:-9] + b"?" + records[30].data[-8:]
    report = check(
        tmp_path, [*records[:30], records[30]._replace(data=damaged), *records[30:]], *AT_RESPONDER
    )
    assert (report["findings"], report["frames"]["other"]) == ([], {"bad FCS": 1})


@pytest.mark.parametrize("form", [pcap, pcapng, lambda records: gzip.compress(pcap(records), 0)])
def test_a_file_that_is_cut_off_is_judged_up_to_there(tmp_path, form):
    report = check(tmp_path, form(clean())[:-30], *AT_RESPONDER)
    assert (report["exit_status"], report["frames"]["mrc"]) == (0, len(clean()) - 1)
    assert "ends in the middle" in report["warnings"][0]


ONE = [CaptureRecord(0, bytes(60), 0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "at offset 0: the file is empty"),
        (b"hello, world", "at offset 0: not a pcap"),
        (pcap([])[:10], "at offset 0: too short"),
        (pcap(ONE) + struct.pack("<4I", 0, 0, 1 << 20, 0), "at offset 108: an impossible record length"),
        (pcapng(ONE) + struct.pack("<3I", 6, 13, 0), "at offset 164: an impossible block length"),
        (pcapng(ONE) + block(6, struct.pack("<5I", 0, 0, 0, 99, 99)), "at offset 180: an impossible record"),
        (pcapng(ONE) + block(6, struct.pack("<5I", 7, 0, 0, 0, 0)), "at offset 160: a block that"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_capture_is_refused(tmp_path, content, cause):
    (tmp_path / "capture").write_bytes(content)
    result = run_check(tmp_path / "capture")
    assert (result.status, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_pipe_is_refused_before_it_ends():
    with subprocess.Popen(
        [*MRC, "check", *AT_RESPONDER, "-"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdin.write(b"no capture")
        child.stdin.flush()
        assert child.wait(60) == 2


def test_ctrl_c_gives_the_report_so_far():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*MRC, "check", "--json", "-"], **pipes) as child:
        child.stdin.write(pcap(clean() + ONE * 30_000))  # more than a pipe holds, so it is reading by the end
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        report = json.loads(child.stdout.read())
    assert (child.returncode, report["complete"], report["frames"]["mrc"]) == (3, False, len(clean()))


def test_a_report_of_a_capture_is_no_baseline(tmp_path):
    check(tmp_path, clean(), "--out", tmp_path)
    result = mrc("run", "--baseline", tmp_path / "report.json")
    assert (result.status, "mrc run" in result.stderr) == (2, True)


def test_bad_usage(tmp_path):
    (tmp_path / "c").write_bytes(pcap(ONE))
    for arguments, cause in (
        ([tmp_path / "none"], "cannot read"),
        ([tmp_path], "cannot read"),
        ([tmp_path / "c", tmp_path / "c"], "named twice"),
        ([tmp_path / "c", "--at", "::1"], "goes with --tap"),
        ([tmp_path / "c", "--out", tmp_path / "c"], "cannot write"),
    ):
        result = run_check(*arguments)
        assert (result.status, cause in result.stderr) == (2, True)


def test_beyond_the_limits_frames_are_still_judged(tmp_path, monkeypatch):
    monkeypatch.setattr(routing, "MOST_CONVERSATIONS", 2)  # one is that of the endpoint operations
    report = check(tmp_path, traffic("ack-credit-zero").taps["responder"], *AT_RESPONDER)
    assert (found(report), len(report["connections"])) == ({"MRC-6.4-1"}, 1)
    assert "judged by itself" in report["incidents"][0]["message"]


def some_frames():
    scenes = ({"envelope": name, "qps": 1, "rounds": 1, "messages": 2} for name in ("ipv4", "ipv6", "srv6"))
    return [record for scene in scenes for record in traffic(**scene).taps["responder"][:40]]


@given(
    st.data(), st.sampled_from([pcap, pcapng, lambda r: pcap(in_erspan(r, 3))]), st.sampled_from(list(Tap))
)
@pytest.mark.rotated(8)
def test_a_damaged_capture_is_judged_or_refused(tmp_path_factory, data, form, tap):
    records = some_frames()
    for place in data.draw(st.lists(st.integers(0, len(records) - 1), max_size=12)):
        damaged = data.draw(strategies.damaged(records[place].data[:130])) + records[place].data[130:]
        records[place] = records[place]._replace(data=with_a_good_icrc(damaged))
    content = form(records)
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data.draw(st.just(content) | strategies.damaged(content)))
    result = run_check("--json", "--tap", tap, path)
    assert result.status == 2 or result.report["exit_status"] == result.status


def with_a_good_icrc(frame):
    try:
        return encode(decode(frame))
    except ValueError:
        return frame
