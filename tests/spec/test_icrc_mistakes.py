"""A wrong iCRC is explained, hides nothing else, and is suspected by the doctor."""

import json
import sys
import zlib
from functools import cache

import pytest

from capture_files import check, found, violations
from helpers import ROOT, mrc, run
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec.constants import Opcode
from mrc_spec.decode import decode, ip_offsets
from mrc_spec.encode import encode
from mrc_spec.headers import Bth, Ethernet, Ipv4, Ipv6, Meth, Reth, Udp
from mrc_spec.icrc_mistakes import Icrc
from mrc_spec.packets import Envelope, Sack, Write
from traffic import ADDRESSES, REQUESTOR, RESPONDER, TAPS, Scene, transfer

ICRC = "MRC-6.2.2.1-1"
ONES = b"\xff" * 8
# Each variant field's bits, by the byte's offset from the IP header
MASKS = {
    4: {
        "DSCP/ECN": {1: 0xFF},
        "the TTL": {8: 0xFF},
        "the IP checksum": {10: 0xFF, 11: 0xFF},
        "the UDP checksum": {26: 0xFF, 27: 0xFF},
        "BTH byte 4": {32: 0xFF},
    },
    6: {
        "DSCP/ECN": {0: 0x0F, 1: 0xF0},
        "the flow label": {1: 0x0F, 2: 0xFF, 3: 0xFF},
        "the hop limit": {7: 0xFF},
        "the UDP checksum": {46: 0xFF, 47: 0xFF},
        "BTH byte 4": {52: 0xFF},
    },
}


def write(version, outer=None, size=5, checksum=0x1234, var_res=0x40):
    ip = Ipv4(*ADDRESSES[4], 9, 2) if version == 4 else Ipv6(*ADDRESSES[6], 9, 2, 0x12345)
    envelope = Envelope(Ethernet(), ip, Udp(50000, 4971, checksum=checksum), outer=outer)
    bth = Bth(Opcode.WRITE_ONLY, 7, 41, var_res=var_res)
    return encode(Write(envelope, bth, Meth(0, 1), None, Reth(0, 1, size), None, payload=b"x" * size))


def masked(packet, version, unmasked=(), zeroed=()):
    data = bytearray(packet)
    for name, bits_at in MASKS[version].items():
        for place, bits in bits_at.items() if name not in unmasked else ():
            data[place] = data[place] & ~bits if name in zeroed else data[place] | bits
    return bytes(data)


def crc(data):
    return zlib.crc32(data).to_bytes(4, "little")


def causes(frame, value):
    return [str(mistake) for mistake in Icrc(frame[:-4] + value).mistakes()]


def wrong_values(version):
    frame = write(version)
    raw, fields, udp = frame[14:-4], MASKS[version], {4: 20, 6: 40}[version]
    good = masked(raw, version)
    return {
        "it leaves out the 8 bytes of ones before the IP header": crc(good),
        "it starts with 8 bytes of zeros, not ones": crc(bytes(8) + good),
        "it starts at the Ethernet header": crc(ONES + frame[:14] + good),
        "it starts at the Ethernet header without the 8 bytes of ones, with no masks": crc(frame[:-4]),
        "it starts at the UDP header": crc(ONES + good[udp:]),
        "it starts at the BTH without the 8 bytes of ones": crc(good[udp + 8 :]),
        "no variant field is masked": crc(ONES + raw),
        "the variant fields are masked with zeros, not ones": crc(ONES + masked(raw, version, zeroed=fields)),
        **{f"{name} is not masked": crc(ONES + masked(raw, version, [name])) for name in fields},
        **{
            f"{name} is masked with zeros, not ones": crc(ONES + masked(raw, version, zeroed=[name]))
            for name in fields
        },
        "it leaves out the pad": crc(ONES + good[:-3]),
        "it lacks the final inversion": bytes(byte ^ 0xFF for byte in frame[-4:]),
    }


@pytest.mark.parametrize("version", [4, 6])
def test_each_mistake_is_named_in_either_byte_order(version):
    frame = write(version)
    for cause, value in wrong_values(version).items():
        assert causes(frame, value) == [cause]
        assert causes(frame, value[::-1]) == [f"{cause}, and its bytes are in reverse order"]
    assert causes(frame, bytes(4)) == ["it is left as zero"]
    assert causes(frame, b"what") == causes(frame, frame[-4:]) == []


def test_a_start_at_the_outer_header_is_named():
    frame = write(4, Ipv6(*ADDRESSES[6]))
    outer, inner = frame[14:54], masked(frame[54:-4], 4)
    start = "it starts at the outer SRv6 header"
    assert causes(frame, crc(ONES + b"\x6f\xff\xff\xff" + outer[4:7] + b"\xff" + outer[8:] + inner)) == [
        start
    ]
    assert causes(frame, crc(ONES + outer + inner)) == [f"{start}, with masks on the inner headers only"]


def test_just_the_mistakes_that_a_frame_can_show_are_named():
    frame = write(4, size=4, checksum=0)
    assert causes(frame, frame[-4:][::-1]) == ["its bytes are in reverse order"]
    assert causes(frame, crc(ONES + masked(frame[14:-4], 4, ["the UDP checksum"]))) == [
        "the UDP checksum is not masked",
        "the UDP checksum is masked with zeros, not ones",
    ]


def test_a_finding_gives_both_values_though_an_fcs_follows(tmp_path):
    frame = write(6, checksum=0, var_res=0)
    right, wrong = frame[-4:], frame[:-4] + frame[-4:][::-1]
    (finding,) = check(tmp_path, [CaptureRecord(0, wrong + crc(wrong), 0)])["findings"]
    assert (finding["message"], finding["expected"]) == (
        f"the iCRC is {right[::-1].hex(' ')}, not {right.hex(' ')}: its bytes are in reverse order",
        f"iCRC {right.hex(' ')}",
    )


@cache
def taps(*faults):
    return transfer(Scene(rounds=1, messages=4, most_packets=12, mishaps=0.03), faults, most_frames=400).taps


def swapped(icrc):
    return icrc[::-1]


def unheard_of(icrc):
    return crc(icrc)


def miscomputed(records, mistake, sides=(REQUESTOR, RESPONDER)):
    senders = [ADDRESSES[6][side] for side in sides]
    return [
        record._replace(data=record.data[:-4] + mistake(record.data[-4:]))
        if decode(record.data).icrc_ok and ip_offsets(record.data)[0].ip.src in senders
        else record
        for record in records
    ]


def broken(folder, records, tap):
    return {each.suspicion.requirement for each in violations(folder, records, CaptureOptions(Tap(tap)))}


@pytest.mark.parametrize("mistake", [swapped, unheard_of])
@pytest.mark.parametrize(
    "fault", ["", "address-not-advanced", "cack-passes-hole", "ecn-not-echoed", "ack-with-rc-opcode"]
)
def test_a_wrong_icrc_at_both_ends_neither_hides_nor_adds_a_finding(tmp_path, fault, mistake):
    seen = set()
    for tap in TAPS:
        records = taps(*filter(None, [fault]))[tap]
        seen |= (others := broken(tmp_path, records, tap))
        assert broken(tmp_path, miscomputed(records, mistake), tap) == others | {ICRC}
    assert bool(seen) == bool(fault)


@pytest.mark.parametrize(
    ("fault", "side"), [("address-not-advanced", REQUESTOR), ("cack-passes-hole", RESPONDER)]
)
def test_a_wrong_icrc_at_one_end_hides_nothing(tmp_path, fault, side):
    records = taps(fault)["responder"]
    others = broken(tmp_path, records, "responder")
    assert broken(tmp_path, miscomputed(records, unheard_of, [side]), "responder") >= others | {ICRC} > {ICRC}


def test_one_right_icrc_among_wrong_ones_changes_nothing(tmp_path):
    first, *rest = taps()["responder"]
    assert broken(tmp_path, [first, *miscomputed(rest, unheard_of)], "responder") == {ICRC}


def test_a_wrong_icrc_beside_a_udp_checksum_is_still_mrc(tmp_path):
    records = miscomputed(taps("udp-checksum-set")["responder"], unheard_of)
    assert found(check(tmp_path, records)) >= {ICRC, CHANGES["udp-checksum-set"].requirement}


def test_a_frame_that_was_damaged_on_its_way_proves_nothing(tmp_path):
    records = list(taps()["responder"])
    place, sack = next((n, p) for n, each in enumerate(records) if isinstance(p := decode(each.data), Sack))
    sack.seth.cack_psn += 50
    records.insert(place, records[place]._replace(data=encode(sack, icrc=records[place].data[-4:])))
    assert broken(tmp_path, records, "responder") == set()


def test_the_mistakes_are_not_tried_on_every_frame(tmp_path, monkeypatch):
    searches, search = [], Icrc.mistakes
    monkeypatch.setattr(Icrc, "mistakes", lambda icrc: searches.append(icrc) or search(icrc))
    records = transfer(Scene(qps=1, rounds=8)).taps["middle"]
    report = check(tmp_path, miscomputed(records, unheard_of))
    assert len(report["findings"]) == 2
    assert 10 * len(searches) < sum(each["count"] for each in report["findings"])


def test_a_run_shows_both_faults():
    result = run("--fault", "icrc-from-bth", "--fault", "cack-passes-hole", "-k", "sack_follows_when_the_gap")
    messages = {each["requirement"]: each["message"] for each in result.report["findings"]}
    assert "it starts at the BTH without the 8 bytes of ones, with no masks" in messages.pop(ICRC)
    assert messages


MISTAKE = "DSCP/ECN is not masked, and its bytes are in reverse order"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["both"], ["and in its own write the iCRC is", MISTAKE]),
        (["both", "no-requestor"], [f"it answers one with this mistake in the iCRC: {MISTAKE}"]),
        (["checking"], [f"it answers one with this mistake in the iCRC: {MISTAKE}"]),
        (["deaf"], ["no answer to a write", "the device's check of the iCRC"]),
    ],
    ids=["overheard", "no requestor", "only in checking", "deaf"],
)
def test_the_doctor_suspects_the_icrc_of_a_silent_device(tmp_path, arguments, words):
    agent = [sys.executable, str(ROOT / "tests/icrc_agent.py"), *arguments]
    (tmp_path / "device.yaml").write_text(json.dumps({"agent": agent}))
    result = mrc("doctor", "--json", "--device", tmp_path / "device.yaml")
    (problem,) = [each for each in result.report["beds"][0]["checks"] if each["status"] == "problem"]
    assert (result.status, problem["step"]) == (3, "write in")
    assert all(each in f"{problem['message']}; {problem['mend']}" for each in words), problem
