"""Beds on which each port has addresses of its own."""

import json
import sys
from ipaddress import ip_address

import pytest

from helpers import LIVE, ROOT, execute, mrc, need_namespaces, run
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.judge.trackers.context import Facts
from mrc_conformance.suite.shared.addresses import misaddressing
from mrc_conformance.util.errors import UsageError
from mrc_spec.device import QpAttributes
from mrc_spec.headers import Aeth, Bth, Ethernet, Ipv4, Udp
from mrc_spec.packets import Ack, Envelope

AGENT = [sys.executable, str(ROOT / "tests/subnet_agent.py")]
ABOUT_ADDRESSES = ("-k", "(several_peers or every_shape or plane) and ipv4")
ACROSS_PLANES = ("MRC-9.3.2-1", "MRC-9.3.2-2")


def ports(count=3):
    return [
        {"device": {"ipv4": f"192.0.2.{16 * n + 2}"}, "tester": {"ipv4": f"192.0.2.{16 * n + 1}"}}
        for n in range(count)
    ]


def written(folder, **profile):
    (folder / "bed.yaml").write_text(json.dumps(profile, indent=1))
    return folder / "bed.yaml"


def with_variants(folder, *variants):
    return written(folder, agent=[*AGENT, *(f"--variant={name}" for name in variants)], ports=ports())


def shown(addresses):
    return [str(ip_address(each)) for each in addresses]


def test_top_level_addresses_are_the_defaults_of_each_ip_version(tmp_path):
    usual = {"device": {"ipv4": "192.0.2.2", "ipv6": "2001:db8::2"}}
    usual |= {"tester": {"ipv4": "192.0.2.1", "ipv6": "2001:db8::1"}}
    listed = [{"number": 2, "device": {"ipv4": "192.0.2.18"}}, {"number": 1}]
    profile = load_profile(written(tmp_path, agent="model", ports=listed, **usual))
    assert shown(profile.device_on(2).all) == ["192.0.2.18", "2001:db8::2"]
    assert shown(profile.device_addresses) == ["192.0.2.2", "2001:db8::2", "192.0.2.18"]
    assert shown(profile.tester_addresses) == ["192.0.2.1", "2001:db8::1"]


def test_ports_that_all_have_the_same_addresses_are_an_ordinary_bed(tmp_path):
    profile = load_profile(written(tmp_path, agent="model", ports=ports(1) * 2))
    assert (profile.has_port_addresses, shown(profile.device.all)) == (False, ["192.0.2.2"])


@pytest.mark.parametrize(
    ("second", "more", "message"),
    [
        ({"tester": {"ipv4": "192.0.2.17"}}, {}, "port 2 has no device address"),
        ({"device": {"ipv4": "192.0.2.18"}}, {}, "port 2 has no tester address"),
        (ports()[1] | {"device": {"ipv6": "2001:db8::2"}}, {}, "the device has ipv6 on port 2, and the"),
        (ports()[1] | {"tester": {"ipv4": "192.0.2.2"}}, {}, "192.0.2.2 is also one of the device's"),
        (ports()[1] | {"device": {"ipv4": "192.0.2"}}, {}, "expected an IPv4 address"),
        (ports()[1] | {"addresses": ["192.0.2.9"]}, {}, "an endpoint's port has device and tester"),
        (ports()[1], {"role": "switch"}, "are for an endpoint"),
    ],
)
def test_a_mistake_in_a_ports_addresses_is_named_with_its_line(tmp_path, second, more, message):
    listed = [ports()[0] | {"interface": "eth1"}, second | {"interface": "eth2"}]
    with pytest.raises(UsageError, match=rf"bed\.yaml:\d+.*{message}"):
        load_profile(written(tmp_path, agent="agent", ports=listed, **more))


@pytest.mark.parametrize(
    ("port", "source", "destination", "expected"),
    [
        (1, 2, 1, None),
        (2, 2, 1, None),
        (2, 18, 17, "warning"),
        (2, 18, 1, "warning"),
        (1, 18, 17, "failure"),
        (2, 34, 33, "failure"),
        (2, 18, 33, "failure"),
        (2, 1, 2, "failure"),
    ],
)
def test_a_packet_has_its_qps_addresses_or_at_worst_its_ports(port, source, destination, expected):
    def host(last):
        return bytes([192, 0, 2, last])

    facts = Facts(port_addresses={n + 1: ((host(16 * n + 2), host(16 * n + 1)),) for n in range(3)})
    ack = Ack(Envelope(Ethernet(), Ipv4(host(source), host(destination)), Udp(1, 2)), Bth(0xD1), Aeth(0x1F))
    found = misaddressing(facts, QpAttributes(host(2), host(1), 7), "a reply", ack, port)
    assert (found and ("warning" if found.warning else "failure")) == expected


@pytest.mark.rotated(16)
def test_a_device_that_sprays_across_subnets_is_judged_on_every_plane(tmp_path):
    result = run("--device", with_variants(tmp_path), *ABOUT_ADDRESSES)
    assert {case["verdict"] for case in result.report["cases"]} == {"pass"}
    assert (result.report["device"]["planes_tested"], "confined" in result.report["device"]) == (3, False)


@pytest.mark.rotated(16)
@pytest.mark.parametrize(
    ("variant", "why"),
    [("strong-host", "is not answered on port 2"), ("routes-by-subnet", "sent nothing on port 2")],
)
def test_a_device_that_keeps_a_qp_to_its_subnet_is_not_failed(tmp_path, variant, why):
    aims = [
        word
        for name in (*ACROSS_PLANES, "MRC-7.5.1.1-1", "MRC-6.2.2.1-4")
        for word in ("--requirement", name)
    ]
    result = run("--device", with_variants(tmp_path, variant), *aims)
    assert (result.status, result.report["findings"], result.report["device"]["planes_tested"]) == (0, [], 1)
    assert (result.verdicts["MRC-7.5.1.1-1"], result.verdicts["MRC-6.2.2.1-4"]) == ("pass", "pass")
    for entry in (each for each in result.report["requirements"] if each["id"] in ACROSS_PLANES):
        assert (entry["verdict"], why in entry["reason"]) == ("not-exercised", True)


@pytest.mark.rotated(16)
def test_a_device_that_gives_a_packet_its_planes_addresses_is_warned(tmp_path):
    result = run("--device", with_variants(tmp_path, "readdresses"), *ABOUT_ADDRESSES)
    found = {(each["requirement"], each["verdict"]) for each in result.report["findings"]}
    assert (result.status, found) == (0, {("MRC-6.2.2.1-4", "warn"), ("MRC-7.5.1.1-1", "warn")})


@pytest.mark.rotated(16)
def test_an_agent_may_refuse_the_other_ports_addresses(tmp_path):
    profile = with_variants(tmp_path, "first-port-only")
    assert run("--device", profile, *ABOUT_ADDRESSES).report["findings"] == []
    doctor = mrc("doctor", "--device", profile)
    assert (doctor.status, "with the addresses of port 2, 3" in " ".join(doctor.stdout.split())) == (0, True)


@pytest.mark.rotated(16)
@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        (None, set()),
        ("replies-from-first-address", {"MRC-7.5.1.1-1"}),
        ("writes-from-first-address", {"MRC-6.2.2.1-4"}),
    ],
)
def test_over_veth_the_reference_passes_and_misaddressing_fails(fault, failed):
    need_namespaces()
    result = execute(
        [*LIVE, "--subnet-per-plane", "--json", *ABOUT_ADDRESSES, *(["--fault", fault] if fault else [])]
    )
    assert {name for name, verdict in result.verdicts.items() if verdict == "fail"} == failed
    assert (result.status, result.report["device"]["planes_tested"]) == (len(failed), 4)


@pytest.mark.rotated(16)
@pytest.mark.parametrize(
    ("variants", "order", "status", "said"),
    [
        ((), "12", 0, "a QP with port 1's addresses uses every plane"),
        (("routes-by-subnet",), "12", 0, "what takes several planes will not be exercised"),
        ((), "21", 3, "nobody answers for 192.0.2.2 on near1"),
    ],
    ids=["sprays", "confined", "crossed cables"],
)
def test_the_doctor_tries_each_port_with_its_own_addresses(
    namespace, tmp_path, variants, order, status, said
):
    for number in "12":
        namespace.cable(f"near{number}", f"far{number}")
    profile = {
        "agent": [
            *AGENT,
            *(f"--interface=far{n}" for n in order),
            *(f"--variant={name}" for name in variants),
        ],
        "ports": [port | {"interface": f"near{n}"} for n, port in enumerate(ports(2), 1)],
        "timing": {"settle_ms": 5, "reply_timeout_ms": 300},
    }
    result = namespace.mrc("doctor", profile, tmp_path)
    checks = result.report["beds"][0]["checks"]
    assert (result.status, any(said in each["message"] for each in checks)) == (status, True)
    assert status or [each["status"] for each in checks if each["step"] == "cabling"] == ["ok"]


@pytest.mark.rotated(16)
def test_a_capture_is_judged_at_each_of_the_devices_addresses(tmp_path):
    profile, out = written(tmp_path, attachment="builtin", ports=ports()), tmp_path / "out"
    run("--device", profile, "-k", "several_peers and ipv4-256", "--evidence", "all", "--out", out)
    (capture,) = out.rglob("*.pcapng")
    # With the device's addresses known, they and not the role that --tap names say where the tap is.
    report = mrc("check", "--json", "--tap", "requestor", "--device", profile, capture).report
    taps = {each["responder"].split()[0]: each["tap"] for each in report["connections"]}
    assert taps == dict.fromkeys(("192.0.2.2", "192.0.2.18", "192.0.2.34"), "responder")
