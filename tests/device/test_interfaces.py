"""The interface adapter in a network namespace of its own, against the Linux kernel and against mistakes."""

import json
import os
import shlex
import sys

import pytest

from helpers import MRC, ONE_CASE, execute, need_namespaces

VETH = "ip link add near mtu {mtu} up type veth peer name far mtu {far_mtu}; ip link set far up"
NEIGHBOURS = """
import json, socket, subprocess, time
from ipaddress import ip_address
from mrc_conformance.device.net.ports import Ports

ports = Ports(["near"])
ports.add(1, "near", None, [ip_address("192.0.2.1").packed, ip_address("2001:db8::1").packed])
resolved = [ports.resolve(1, ip_address(kernel).packed).hex(":") for kernel in ("192.0.2.2", "2001:db8::2")]
subprocess.run(["ip", "neigh", "flush", "dev", "far"], check=True)
for family, ours in ((socket.AF_INET, "192.0.2.1"), (socket.AF_INET6, "2001:db8::1")):
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"resolved!", (ours, 9))
arrived, deadline = 0, time.monotonic() + 10
while arrived < 2 and time.monotonic() < deadline:
    arrived += sum(frame.data.endswith(b"resolved!") for frame in ports.take(0.1))
print(json.dumps([resolved, arrived]))
"""


def in_namespace(set_up, command):
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return execute(
        [*need_namespaces(), "sh", "-ec", f"{set_up}; exec {shlex.join(map(str, command))}"], env=environment
    )


def run_over_veth(tmp_path, set_up=VETH.format(mtu=9000, far_mtu=9000), prefix=(), **changes):  # noqa: B008
    profile = {
        "agent": [*MRC, "agent", "--interface", "far"],
        "ports": [{"interface": "near"}],
        "device": {"ipv6": "2001:db8::2"},
        "tester": {"ipv6": "2001:db8::1"},
        "timing": {"settle_ms": 5},
    }
    (tmp_path / "bed.yaml").write_text(json.dumps(profile | changes))
    return in_namespace(
        set_up, [*prefix, *MRC, "run", "--json", "--device", tmp_path / "bed.yaml", "-k", ONE_CASE]
    )


def test_neighbours_resolve_both_ways_with_the_kernel():
    set_up = VETH.format(mtu=1500, far_mtu=1500) + "; ip link set far address 02:00:00:00:00:99"
    set_up += "; ip addr add 192.0.2.2/24 dev far; ip addr add 2001:db8::2/64 dev far nodad"
    result = in_namespace(set_up, [sys.executable, "-c", NEIGHBOURS])
    assert json.loads(result.stdout) == [["02:00:00:00:00:99"] * 2, 2]


def test_an_uncabled_port_is_denied_and_counted(tmp_path):
    set_up = VETH.format(mtu=9000, far_mtu=9000) + "; ip link add spare up type veth peer name loose"
    agent = [*MRC, "agent", "--interface", "far", "--interface", "spare", "--variant", "replies-on-any-plane"]
    result = run_over_veth(tmp_path, set_up, agent=agent, uncabled_ports=[2])
    assert result.status == 0
    assert (result.report["device"]["planes_tested"], result.report["device"]["planes"]) == (1, 2)
    undeclared = run_over_veth(tmp_path, set_up, agent=agent)
    assert (undeclared.status, "add it to ports or to uncabled_ports" in undeclared.stderr) == (2, True)


@pytest.mark.parametrize(
    ("changes", "status", "advice"),
    [
        ({"ports": [{"interface": "eth9"}]}, 2, "there is no interface 'eth9'; name one of"),
        ({"set_up": "ip link add near type veth peer name far"}, 2, "run: ip link set near up"),
        ({"set_up": VETH.format(mtu=1500, far_mtu=1500)}, 2, "run: ip link set near mtu 9000"),
        ({"prefix": ["unshare", "-U"]}, 2, "run as root, or with CAP_NET_RAW"),
        ({"set_up": VETH.format(mtu=9000, far_mtu=1500)}, 3, "check the MTU along the path"),
        (
            {"ports": [{"interface": "near", "device_mac": "02:00:00:00:00:77"}]},
            3,
            "the sanity exchange failed",
        ),
        ({"agent": [*MRC, "agent"]}, 3, "needs `mrc agent` with --interface"),
    ],
    ids=[
        "no interface",
        "down",
        "small MTU",
        "no privilege",
        "small MTU at the far end",
        "wrong MAC",
        "wrong mode",
    ],
)
@pytest.mark.rotated(8)
def test_a_bad_bed_says_what_to_do_and_fails_no_requirement(tmp_path, changes, status, advice):
    result = run_over_veth(tmp_path, **changes)
    assert advice in result.stderr
    assert result.status == status
