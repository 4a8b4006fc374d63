"""The scapy layers against the vectors. Every Ether has its addresses, or scapy would ask the network."""

import json
import random
import re
import sys
from ipaddress import ip_address

import pytest
from scapy.config import conf
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.packet import Padding, Raw, fuzz

from helpers import ROOT, execute
from mrc_conformance import scapy_layers
from mrc_conformance.scapy_layers import (
    MrcAETH,
    MrcBTH,
    MrcCCState,
    MrcEETH,
    MrcImmDt,
    MrcMETH,
    MrcNETH,
    MrcRETH,
    MrcSETH,
    MrcTSETH,
    bind_port,
)
from mrc_conformance.tools.derived.layouts import transport_codecs
from mrc_spec import headers
from mrc_spec.constants import DEFAULT_UDP_PORT, ETHERTYPE_QINQ, NackReason, Opcode
from mrc_spec.decode import FrameError, decode
from mrc_spec.encode import encode

VECTORS = ROOT / "vectors/mrc_vectors"
FRAMES = json.loads((VECTORS / "frames.json").read_text())["vectors"]
INVALID = json.loads((VECTORS / "invalid_frames.json").read_text())["vectors"]
LAYERS = {layer.codec.name: layer for name, layer in vars(scapy_layers).items() if name.startswith("Mrc")}
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
IPV4, IPV6 = IP(src="192.0.2.1", dst="192.0.2.2"), IPv6(src="2001:db8::1", dst="2001:db8::2")
WRITE = LINK / IPV4 / UDP() / MrcBTH(dqp=7) / MrcMETH() / MrcRETH(dmalen=5) / b"hello"


@pytest.fixture(autouse=True)
def dissectors_may_not_fail_quietly(monkeypatch):
    monkeypatch.setattr(conf, "debug_dissector", True)


def transport_fields(vector):
    return {
        name: {key: int(value, 16) if isinstance(value, str) else value for key, value in fields.items()}
        for name in LAYERS
        if (fields := vector["fields"].get(name))
    }


def ip_layer(ip):
    src, dst = (str(ip_address(bytes.fromhex(ip[end]))) for end in ("src", "dst"))
    marks = ip["dscp"] << 2 | ip["ecn"]
    if ip["version"] == 4:
        return IP(src=src, dst=dst, tos=marks, id=ip["identification"], flags=ip["flags"], ttl=ip["ttl"])
    return IPv6(src=src, dst=dst, tc=marks, fl=ip["flow_label"], hlim=ip["hop_limit"])


def envelope_of(fields):
    """With no length, next header or checksum given."""
    packet = Ether(**{end: bytes.fromhex(fields["eth"][end]).hex(":") for end in ("src", "dst")})
    for name in ("vlan", "inner_vlan"):
        if tag := fields.get(name):
            is_outer = name == "vlan" and fields["eth"]["ethertype"] == ETHERTYPE_QINQ
            packet /= (Dot1AD if is_outer else Dot1Q)(prio=tag["pcp"], dei=tag["dei"], vlan=tag["vid"])
    if "outer" in fields:
        packet /= ip_layer(fields["outer"])
    if srh := fields.get("srh"):
        addresses = [str(ip_address(int(each, 16))) for each in re.findall(".{32}", srh["segments"])]
        packet /= IPv6ExtHdrSegmentRouting(addresses=addresses, segleft=srh["segments_left"])
    return packet / ip_layer(fields["ip"]) / UDP(sport=fields["udp"]["sport"], dport=fields["udp"]["dport"])


def test_each_header_has_a_public_layer():
    assert list(LAYERS) == [codec.name for codec in transport_codecs()]
    assert {layer.__name__ for layer in LAYERS.values()} | {"bind_port"} == set(scapy_layers.__all__)


def test_every_vector_is_dissected_into_its_fields_and_rebuilt_from_them():
    for vector in FRAMES:
        frame, expected = bytes.fromhex(vector["bytes"]), transport_fields(vector)
        packet = Ether(frame)
        seen = {
            name: {
                field.name: packet[layer].getfieldval(field.name)
                for field in layer.codec.fields
                if field.name
            }
            for name, layer in LAYERS.items()
            if layer in packet
        }
        assert seen == expected, vector["id"]
        start, size = vector["offsets"]["payload"], vector["payload_length"]
        if size or not vector["trimmed"]:
            assert (packet[Raw].load if Raw in packet else b"") == frame[start : start + size], vector["id"]
        if not vector["trimmed"]:
            assert (packet[MrcBTH].icrc.hex(), packet[MrcBTH].icrc_ok()) == (vector["icrc"], True), vector[
                "id"
            ]
        elif len(frame) < vector["offsets"]["udp"] + vector["fields"]["udp"]["length"]:
            assert packet[MrcBTH].icrc_ok() is None, vector["id"]
        assert bytes(packet) == frame, vector["id"]
        packet.clear_cache()
        assert bytes(packet) == frame, vector["id"]


def test_every_whole_vector_is_built_with_its_lengths_pad_and_icrc_left_out():
    for vector in (each for each in FRAMES if not each["trimmed"]):
        frame, fields, offsets = bytes.fromhex(vector["bytes"]), transport_fields(vector), vector["offsets"]
        packet = envelope_of(vector["fields"])
        del fields["bth"]["pad"]
        if "neth" in fields:
            packet[UDP].len = vector["fields"]["udp"]["length"]
        if "eeth" in fields:
            fields["eeth"]["missing_bytes"] = headers.EETH.size - (offsets["payload"] - offsets["eeth"])
        for name, values in fields.items():
            packet /= LAYERS[name](**values)
        packet /= frame[offsets["payload"] :][: vector["payload_length"]]
        assert bytes(packet) == frame, vector["id"]


@pytest.mark.parametrize(
    ("stack", "opcode", "ts"),
    [
        (MrcMETH() / MrcRETH() / b"abc", Opcode.WRITE_ONLY, 0),
        (MrcMETH() / MrcTSETH() / MrcRETH() / MrcImmDt(), Opcode.WRITE_ONLY_IMM, 1),
        (MrcSETH() / MrcCCState(), Opcode.SACK, 0),
        (MrcAETH(syndrome="ACK"), Opcode.ACK, 0),
        (MrcEETH(), Opcode.ENDPOINT_RESPONSE, 0),
    ],
)
def test_what_is_left_out_follows_from_the_layers(stack, opcode, ts):
    frame = bytes(LINK / IPV6 / UDP() / MrcBTH() / stack)
    packet = decode(frame)
    assert (packet.bth.opcode, packet.bth.ts, packet.icrc_ok) == (opcode, ts, True)
    assert (packet.envelope.udp.dport, packet.envelope.udp.checksum) == (DEFAULT_UDP_PORT, 0)
    assert encode(packet) == frame


def test_the_pad_and_icrc_can_be_made_wrong():
    def built(**fields):
        packet = WRITE.copy()
        for name, value in fields.items():
            setattr(packet[MrcBTH], name, value)
        return bytes(packet)

    def model(pad):
        packet = decode(bytes(WRITE))
        packet.bth.pad = pad
        return packet

    assert built(icrc=b"abcd") == encode(model(3), icrc=b"abcd")
    assert built(icrc=b"") == encode(model(3), icrc=b"")
    assert built(padding=b"xyz") == encode(model(3), padding=b"xyz")
    assert built(pad=1) == encode(model(1), padding=bytes(1))
    with pytest.raises(TypeError, match="icrc takes bytes"):
        built(icrc=0)


def test_an_edited_packet_keeps_its_icrc_until_that_is_deleted():
    packet = Ether(bytes(WRITE))
    packet[MrcRETH].va = 1 << 63
    assert packet[MrcBTH].icrc_ok() is decode(bytes(packet)).icrc_ok is False
    del packet[MrcBTH].icrc
    assert decode(bytes(packet)).icrc_ok


def test_ranges_and_random_values_each_get_their_own_icrc():
    packets = list(LINK / IPV4 / UDP(sport=(1, 2)) / MrcBTH(psn=[5, 6]) / MrcSETH() / MrcCCState())
    packets += [
        LINK / IPV4 / UDP() / MrcBTH() / fuzz(layer) for layer in (MrcSETH() / MrcCCState(), MrcEETH())
    ]
    assert [decode(bytes(each)).icrc_ok for each in packets] == [True] * 6


@pytest.mark.parametrize("udp_length", [24, 40, 4000])
@pytest.mark.parametrize("trailer", [b"", b"\xee" * 4])
def test_a_trim_nack_is_read_by_its_ip_length(udp_length, trailer):
    neth = MrcNETH(nack_reason=NackReason.TRIMMED, tx_timestamp=77)
    frame = bytes(LINK / IPV4 / UDP(len=udp_length) / MrcBTH() / neth) + trailer
    packet = Ether(frame)
    assert decode(frame).icrc_ok and packet[MrcBTH].icrc_ok()
    assert packet[MrcNETH].tx_timestamp == 77
    assert (packet[Padding].load if Padding in packet else b"") == trailer
    packet.clear_cache()
    assert bytes(packet) == frame


def test_invalid_vectors_round_trip_and_their_icrc_is_judged_as_the_decoder_does():
    for vector in INVALID:
        frame = bytes.fromhex(vector["bytes"])
        packet = Ether(frame)
        assert packet.show(dump=True) and packet.summary()
        packet.clear_cache()
        assert bytes(packet) == frame, vector["id"]
        try:
            expected = decode(frame).icrc_ok
        except FrameError:
            continue
        assert packet[MrcBTH].icrc_ok() is expected, vector["id"]


def test_damaged_and_cut_frames_round_trip():
    chance = random.Random(1)
    for vector in FRAMES:
        whole, offsets = bytes.fromhex(vector["bytes"]), vector["offsets"]
        damaged = bytearray(whole)
        for _ in range(3):
            # From the UDP length on: what lies before is for scapy's own layers.
            damaged[chance.randrange(offsets["udp"] + 4, offsets["bth"] + 2)] = chance.choice(
                (0, 30, 0xDD, 0xC9)
            )
        for frame in (bytes(damaged), whole[: chance.randrange(offsets["bth"], offsets["payload"] + 8)]):
            packet = Ether(frame)
            packet.clear_cache()
            assert bytes(packet) == frame, vector["id"]


def test_another_port_can_be_bound(monkeypatch):
    monkeypatch.setattr(UDP, "payload_guess", UDP.payload_guess)
    frame = bytes(LINK / IPV4 / UDP(dport=6000) / MrcBTH() / MrcAETH())
    assert MrcBTH not in Ether(frame)
    bind_port(6000)
    assert MrcAETH in Ether(frame)


SHARING_A_PORT = """
import {}, {}
from scapy.contrib import roce
from scapy.layers.inet import IP, UDP
from mrc_conformance import scapy_layers as mrc

for sport, ack in ((50000, roce.BTH(opcode=0x11) / roce.AETH()), (53, mrc.MrcBTH() / mrc.MrcAETH())):
    packet = IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=sport, dport=4791) / ack
    print(*(layer.__name__ for layer in IP(bytes(packet)).layers()[2:]))
print(*set(mrc.__all__) & set(vars(roce)))
"""


@pytest.mark.parametrize("step", [1, -1])
def test_plain_roce_is_left_to_scapy_whichever_is_imported_first(step):
    modules = ("scapy.layers.dns, scapy.contrib.roce", "mrc_conformance.scapy_layers")[::step]
    done = execute([sys.executable, "-c", SHARING_A_PORT.format(*modules)])
    assert done.stdout.splitlines() == ["BTH AETH", "MrcBTH MrcAETH", ""]


def test_the_manuals_example_runs_and_it_lists_the_public_names():
    page = (ROOT / "docs/wireshark.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(example, {})
    assert [name for name in scapy_layers.__all__ if f"`{name}" not in page] == []
