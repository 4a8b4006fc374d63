"""The decoder and the encoder against frames that others made."""

import json
from ipaddress import ip_address

from helpers import mrc
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Trimmed


def field(packet, loose_name):
    if loose_name in ("payload", "immdt"):
        return packet.payload.hex() if loose_name == "payload" else packet.immdt.value
    header, name = loose_name.split(".")
    holder = packet.envelope if header in ("eth", "ip", "udp") else packet
    value = getattr(getattr(holder, {"cc": "cc_state"}.get(header, header)), name)
    if isinstance(value, bytes):
        return value.hex(":") if header == "eth" else str(ip_address(value))
    return value


def test_mrc_frames_decode_as_stated(shared):
    entries = json.loads((shared / "outside/mrc-frames.json").read_text())
    assert entries
    for entry in entries:
        frame = bytes.fromhex(entry["hex"])
        packet = decode(frame)
        assert {name: field(packet, name) for name in entry["fields"]} == entry["fields"], entry["what"]
        assert isinstance(packet, Trimmed) == entry["trimmed"]
        if not entry["trimmed"]:
            assert packet.icrc_ok is True
            assert encode(packet, udp_length=packet.envelope.udp.length) == frame


def test_captured_roce_frames_have_the_icrc_that_we_compute(shared):
    entries = json.loads((shared / "outside/roce-frames.json").read_text())
    assert entries
    for entry in entries:
        packet = decode(bytes.fromhex(entry["hex"]))
        assert packet.icrc_ok is True, entry["what"]
        assert encode(packet)[-4:].hex() == entry["icrc"]


def test_decode_finds_the_mrc_frames_of_another_encoders_captures(shared):
    expected = json.loads((shared / "captures/expected.json").read_text())
    del expected["clean-erspan-3.pcap"]  # `mrc decode` does not unwrap ERSPAN
    for name, stated in expected.items():
        lines = [
            json.loads(line)
            for line in mrc("decode", "--json", shared / "captures" / name).stdout.splitlines()
        ]
        assert sum(line["mrc"] for line in lines) == stated["mrc_frames"], name
        assert not any(line["icrc_ok"] is False for line in lines), name
