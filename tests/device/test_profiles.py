import contextlib
import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ONE_CASE, ROOT, mrc, run, verdicts
from mrc_conformance.device.profile import load_profile
from mrc_conformance.util.errors import UsageError

CLEAN = """\
format: 1
name: lab
attachment: interfaces
agent: [ssh, host, ./agent]
ports:
  - number: 1
    interface: eth1
    vlan: 10
    device_mac: "00:11:22:33:44:55"
device: {ipv4: 192.0.2.2, ipv6: "2001:db8::2"}
tester: {ipv4: 192.0.2.1, ipv6: "2001:db8::1"}
udp_port: 4971
pmtus: [1024, 4096]
envelopes: [ipv6]
capabilities: {trim_nack: true, dynamic_mpr: false}
readings: {R3: responder_in_spdcid}
"""


def load(tmp_path, content):
    path = tmp_path / "lab.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return replace(load_profile(path), text="", public_text="")


def test_a_clean_profile(tmp_path):
    profile = load(tmp_path, CLEAN)
    assert profile.ports[0].device_mac == bytes.fromhex("001122334455")
    assert (profile.udp_port, profile.pmtus, profile.agent) == (
        4971,
        (1024, 4096),
        ("ssh", "host", "./agent"),
    )
    assert profile.capabilities == {"trim_nack": True, "dynamic_mpr": False}
    assert (profile.timing.settle_ms, profile.srv6) == (50, None)


@pytest.mark.parametrize(
    "typed",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("udp_port: ", "udp_port:\t"),
        CLEAN.replace("  ", "\xa0\xa0"),
        "---\n" + CLEAN + "...\n",
        CLEAN + "timing:\n#  settle_ms: 1\n",
        CLEAN.replace("udp_port", "UDP-Port").replace("interfaces", "Interfaces").replace("[ipv6]", "IPv6"),
        CLEAN.replace("R3: responder_in_spdcid", "r3: Responder-In-SPDCID").replace("db8", "DB8"),
        CLEAN.replace("4971", "0x136B").replace("1024", "0X400").replace("vlan: 10", "vlan: 010"),
        CLEAN.replace("4971", '"4971"').replace("[1024, 4096]", "1024, 4096"),
        CLEAN.replace("true", "Yes").replace("false", "OFF"),
        CLEAN.replace('"00:11:22:33:44:55"', "00:11:22:33:44:55"),
        CLEAN.replace('"00:11:22:33:44:55"', "001122334455"),
        CLEAN.replace('"00:11:22:33:44:55"', "0011.2233.4455"),
        CLEAN.replace('"00:11:22:33:44:55"', "00-11-22-33-44-55"),
        CLEAN.replace("[ssh, host, ./agent]", "ssh host ./agent").replace("192.0.2.2", "192.0.2.2/24"),
        CLEAN.replace("attachment: interfaces\n", "").replace("- number: 1\n    ", "- "),
    ],
    ids=lambda _: "",
)
def test_profiles_as_people_type_them(tmp_path, typed):
    assert load(tmp_path, typed) == load(tmp_path, CLEAN)


def test_a_mac_that_yaml_takes_for_a_base_60_number(tmp_path):
    profile = load(tmp_path, CLEAN.replace('"00:11:22:33:44:55"', "52:54:00:12:34:56"))
    assert profile.ports[0].device_mac == bytes.fromhex("525400123456")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("udp_port", "udp_prot", r":12: udp_prot: unknown key \(did you mean udp_port\?\)"),
        ("vlan: 10", "vlan: 10\n    VLAN: 11", r":9: ports.VLAN: repeated key.*line 8"),
        ("4971", "70000", r":12: udp_port: expected a whole number from 1 to 65535.*found '70000'"),
        ("4971", "[1]", r":12: udp_port: expected a whole number.*found a list"),
        ("1024", "1500", r":13: pmtus: expected one of 256, 512, 1024, 2048, 4096"),
        ("true", "maybe", r":15: capabilities.trim_nack: expected yes or no"),
        ("00:11", "01:11", r":9: ports.device_mac: expected a unicast MAC"),
        ("192.0.2.2", "2001:db8::9", r":10: device.ipv4: expected an IPv4 address"),
        (
            "responder_in_spdcid",
            "either",
            r":16: readings.R3: expected one of requestor_in_spdcid, responder_in",
        ),
        ("format: 1", "format: 2", r":1: format: this version reads format 1"),
        ("agent: [ssh, host, ./agent]\n", "", r":1: agent: missing"),
        ("ipv4: 192.0.2.1, ", "", r":11: tester: expected an address of each IP version"),
        ("udp_port: 4971", "dscp: {trimmed: 48}", r":12: dscp: trimmed and control are both 48"),
        ("udp_port: 4971", "timing: {settle_ms: .nan}", r":12: timing.settle_ms: expected a number above 0"),
        (
            "udp_port: 4971",
            "settings: {udp_port: [./set]}",
            r":12: settings.udp_port: expected api, fixed, or a",
        ),
        ("    vlan", "\tvlan", r":8: not valid YAML.*spaces, not tabs"),
        ("[1024, 4096]", "[1024", r":14: not valid YAML"),
        ("name: lab", "name: !!python/object/apply:os.getpid []", r":2: expected a plain value"),
        ("name: lab", "name: " + "[" * 5000, r":2: over the limit"),
        ("name: lab", "name: [&a x" + ", *a" * 100 + "]", r":2: over the limit of 64 aliases"),
        ("name: lab", "name: &a [*a]", r":2: an alias refers to the value that holds it"),
        ("name: lab", "#" + "x" * 300_000, r": larger than the limit of 256 KiB"),
        ("name: lab", "name: \x00", r":2: not valid YAML"),
        ("./agent", '"\\ud800"', r":4: agent: expected an argument"),
        (CLEAN, "", r": the file is empty"),
        (CLEAN, "- a", r":1: expected a mapping"),
    ],
    ids=lambda value: value[:20].encode("unicode_escape").decode(),
)
def test_a_mistake_gives_file_line_key_and_what_was_expected(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=r"lab\.yaml" + message):
        load(tmp_path, CLEAN.replace(old, new))


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 20),
    st.text(max_size=8) | st.text("[]{}:,&*!|>'\"-# \n\\", max_size=6),
)
def test_any_slip_loads_or_raises_a_usage_error(tmp_path_factory, start, length, slip):
    with contextlib.suppress(UsageError):
        assert load(tmp_path_factory.getbasetemp(), CLEAN[:start] + slip + CLEAN[start + length :]).agent


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_load(example):
    assert load_profile(example, with_a_tester=example.stem != "pair").agent


@pytest.mark.parametrize("attachment", ["builtin", "process", "interfaces"])
def test_init_writes_a_profile_whose_every_suggestion_loads(tmp_path, attachment):
    path = tmp_path / "new.yaml"
    assert mrc("init", path, "--attachment", attachment).status == 0
    heading, *lines = path.read_text().splitlines()
    suggestions = [
        line.replace("# ", "", 1) if line.lstrip().startswith("# ") and line[-1] != "." else line
        for line in lines
    ]
    assert load(tmp_path, "\n".join(suggestions)).commands.reset == ("./reset-device",)
    assert run("--device", path, "-k", ONE_CASE).status == (2 if attachment == "interfaces" else 0)
    path.write_text(heading)
    assert (mrc("init", path).status, path.read_text()) == (2, heading)


@pytest.mark.rotated(16)
def test_a_profile_narrows_what_is_run(tmp_path):
    text = "attachment: builtin\nenvelopes: [ipv6]\npmtus: [512]\n"
    text += "capabilities: {trim_nack: no}\nports: [{vlan: 7}]"
    (tmp_path / "narrow.yaml").write_text(text)
    result = run("--device", tmp_path / "narrow.yaml")
    assert result.status == 0
    written = [case for case in verdicts(result.report, "cases") if "a_generated_story" not in case]
    assert all("[ipv6-512-" in case or "[none" in case for case in written)
    assert result.verdicts["MRC-7.5.3-3"] == "not-applicable"
    assert result.verdicts["MRC-7.5.2.1-2"] == result.verdicts["MRC-9.3.5.1-1"] == "not-exercised"


def test_a_profile_cannot_widen_what_the_agent_declares(tmp_path):
    (tmp_path / "wide.yaml").write_text("attachment: builtin\ncapabilities: {srv6: yes}")
    result = run("--device", tmp_path / "wide.yaml", "--variant", "no-srv6")
    assert (result.status, "the agent does not declare srv6" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("variant", "verdict"), [([], "fail"), (["--variant", "responder-in-spdcid"], "pass")]
)
def test_a_pinned_reading_fails_the_others(tmp_path, variant, verdict):
    (tmp_path / "pin.yaml").write_text("attachment: builtin\nreadings: {R3: responder_in_spdcid}")
    assert run("--device", tmp_path / "pin.yaml", "-k", ONE_CASE, *variant).verdicts["MRC-7.5.5-2"] == verdict


def test_a_setting_made_by_a_command_is_put_back_even_if_the_device_ignores_it(tmp_path):
    command = '[sh, -c, \'echo "$0" >> ports\', "{value}"]'
    (tmp_path / "set.yaml").write_text(
        f"attachment: builtin\npmtus: 256\nenvelopes: ipv4\nsettings: {{udp_port: {command}}}"
    )
    result = run("--device", tmp_path / "set.yaml", "--requirement", "MRC-7.5.5.2-1")
    ports = (tmp_path / "ports").read_text().split()
    assert ports == ["4972", "4971"] * max(len(ports) // 2, 3)  # A case may run again, with longer waits.
    assert result.verdicts["MRC-7.5.5.2-1"] == "fail"


def test_a_profile_is_unicode_whatever_the_locale(tmp_path):
    text = "attachment: builtin\nname: Zoë\ncommands: {identify: [echo, Zoë]}"
    (tmp_path / "named.yaml").write_text(text, encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    report = run("--device", tmp_path / "named.yaml", "-k", ONE_CASE, env=ascii_only).report
    assert report["profile"]["name"] == report["commands"][0]["output"] == "Zoë"
