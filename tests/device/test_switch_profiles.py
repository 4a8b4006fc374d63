"""Profiles with role: switch."""

import re
from dataclasses import fields

import pytest

from helpers import ROOT, mrc
from mrc_conformance.device.profile import load_profile
from mrc_conformance.util.errors import UsageError
from mrc_spec import switches

CLEAN = (ROOT / "examples/switches/sonic.yaml").read_text()


def load(tmp_path, text):
    (tmp_path / "switch.yaml").write_text(text)
    return load_profile(tmp_path / "switch.yaml")


def test_the_sonic_example_says_what_it_means(tmp_path):
    profile = load(tmp_path, CLEAN)
    (block,) = profile.switch.usid_blocks
    assert (block.prefix.hex(), block.un[0].flavours, block.next[0].egress) == (
        "fcbbbb00",
        ("usd",),
        (2,),
    )
    assert (profile.switch.limit_bytes, profile.congestion.leak_frames) == (1_000_000, 8)
    assert profile.switch.ecmp[0].egresses == ((2,), (3,))


@pytest.mark.parametrize("typed", ["10", "0010", "0x10", '"10"'])
def test_a_usid_is_hex_however_it_is_typed(tmp_path, typed):
    assert load(tmp_path, CLEAN.replace('"0001"', typed)).switch.usid_blocks[0].un[0].usid == 0x10


HOP = """\
  hop_fields: [{{to: "2001:db8:c::1", offset: {}, width: 4, egresses: [{{value: {}, egress: 2}}, {}]}}]
  ecmp:"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("egress: 3", "egress: 4", "expected one of the ports, 1, 2, 3"),
        (", egress: 3}", "}", "egress is missing"),
        ("egresses: [2, 3]", "egresses: [[2, 3]]", "expected two egresses or more"),
        ("egresses: [2, 3]", "egresses: [2, [2, 3]]", "port 2 is in two egresses"),
        ("2001:db8:a::2", "2001:db8:a::1", "is the destination of two entries"),
        ("2001:db8:a::2", "ff02::1", "a unicast address"),
        ('"2001:db8:a::2"', "203.0.113.1", "tester: expected an IPv4 address"),
        ("fcbb:bb00::", "fcbb:bb00:1::", "the rest must be zero"),
        ("fcbb:bb00::", "fcbb::/16", "a prefix length that fits the format"),
        ("2001:db8:b::1", "fcbb:bb00:2::", "lies in a uSID block"),
        ("control: 48", "control: 24", "tell control from data"),
        ('"0001"', "0", "not zero"),
        ('"0001"', '"0002"', "uSID 0002 is listed twice"),
        ('"0001"', "7bad", "give another as unknown"),
        ('      next: [{usid: "0002", egress: 2}]\n', "", "a un needs next"),
        ("min_bytes: 100000", "min_bytes: 500000", "min_bytes is above max_bytes"),
        (", at: dequeue", "", "at is missing"),
        ("    release:", "    # release:", "hold and release go together"),
        ("trimmable: 26", "trimmable: 24", "a trimmable DSCP of its own"),
        ('device: {ipv6: "2001:db8:1::1"}\n', "", "give that port a device_mac"),
        ("role: switch", "role: switch\nenvelopes: [ipv6]", "has no use for it"),
        ("role: switch\n", "", "it goes with role: switch"),
        ("  ecmp:", HOP.format(30, 1, "{value: 2, egress: 3}"), "run past the 32 bits"),
        ("  ecmp:", HOP.format(0, 16, "{value: 2, egress: 3}"), "does not fit in 4 bits"),
        ("  ecmp:", HOP.format(0, 2, "{value: 2, egress: 3}"), "value 2 is listed twice"),
        ("  ecmp:", HOP.format(0, 1, "{value: 2, egress: 2}"), "two different egresses"),
        ("  ecmp:", HOP.format(0, 1, "{value: 2, egress: 3}"), "a hop field over IPv6 needs R4"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, complaint):
    assert old in CLEAN
    with pytest.raises(UsageError, match=rf"switch\.yaml:\d+: .*{complaint}"):
        load(tmp_path, CLEAN.replace(old, new))


def test_init_writes_a_profile_whose_every_suggestion_loads(tmp_path):
    text = mrc("init", "-", "--role", "switch").stdout
    assert load(tmp_path, text).switch.capabilities == set()
    profile = load(tmp_path, re.sub(r"^( *)# (?=\w+:| )", r"\1", text, flags=re.M))
    assert profile.switch.capabilities == {"ecmp", "srv6", "structured_ev", "trimming"}


def test_every_key_is_described():
    records = [kind for kind in vars(switches).values() if hasattr(kind, "__dataclass_fields__")]
    described = re.findall(
        r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/switches.md").read_text()))
    )
    assert {field.name for record in records for field in fields(record)} - set(described) == set()


def test_a_prefix_length_sets_the_format(tmp_path):
    text = CLEAN.replace("fcbb:bb00::", "fcbb::/16").replace("      format: f3216\n", "")
    assert load(tmp_path, text).switch.usid_blocks[0].format == "f1616"
