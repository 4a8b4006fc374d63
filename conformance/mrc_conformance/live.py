"""`python -m mrc_conformance.live`: the suite against the reference over veth, in network namespaces.

The namespaces have no names outside this process and its children, so the kernel removes them and
the links however the run ends. Arguments go to `mrc run`; --fault and --variant go to the agent.

With --fabric, two agents talk through the tester instead, in pair-live or the scenario that follows, and
arguments go to `mrc fabric`.

With --pair, two agents talk across bridges, and arguments go to `mrc pair`. A fault or variant is the first
device's, or as NAME@B the second's.

With --subnet-per-plane, each port has addresses of its own. With no arguments it runs the fabric, the pair, a
few cases on that bed, and the suite.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from mrc_conformance import cli, live_pair
from mrc_conformance.runner.options import Options
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import printable, shell_line

_INSIDE = "MRC_LIVE_INSIDE"
_DEVICE_NAMESPACE = "mrc-device"
_SCENARIO = "pair-live"
_ABOUT_ADDRESSES = "several_peers or every_shape or plane"  # the cases for -k
_AT_THE_SECOND = "@B"
_PLANES = (1, 2, 3, 4)
_TOOLS = {
    "ip": "iproute2",
    "bridge": "iproute2",
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "mount": "mount",
}


def _refuse(message: str) -> int:
    print(f"mrc live: {message}", file=sys.stderr)
    return 2


def _enter_namespaces(argv: Sequence[str]) -> int:
    os.environ["PATH"] = os.pathsep.join((os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"))
    for tool, package in _TOOLS.items():
        if not shutil.which(tool):
            return _refuse(f"{tool} is missing; this needs Linux and its {package} package")
    for unshare in (["unshare", "-nm"], ["unshare", "-Urnm"]):
        trial = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
        if trial.returncode == 0:
            command = [*unshare, sys.executable, "-m", "mrc_conformance.live", *argv]
            os.execvpe("unshare", command, os.environ | {_INSIDE: os.readlink("/proc/self/ns/net")})  # noqa: PTH115
    return _refuse(
        f"cannot make a network namespace ({trial.stderr.strip()}); run as root, or allow user namespaces"
    )


def _build_bed(sides: Sequence[str]) -> None:
    # `ip netns` keeps its names under /run/netns. A private mount keeps them from the host.
    commands = [f"mount -t tmpfs tmpfs {'/run/netns' if Path('/run/netns').is_dir() else '/run'}"]
    for side in sides:
        namespace = _DEVICE_NAMESPACE + side
        commands.append(f"ip netns add {namespace}")
        for plane in _PLANES:
            commands += [
                f"ip link add tester{side}{plane} mtu 9000 up type veth "
                f"peer name device{plane} mtu 9000 netns {namespace}",
                # With no address of its own, the kernel sends nothing that the device's counters would show.
                f"nsenter --net=/run/netns/{namespace} ip link set device{plane} addrgenmode none"
                * (side in live_pair.SIDES),
                f"nsenter --net=/run/netns/{namespace} ip link set device{plane} up",
            ]
    if live_pair.SIDES[0] in sides:
        commands += live_pair.bridges(_PLANES)
    for command in filter(None, commands):
        subprocess.run(command.split(), capture_output=True, text=True, check=True)


def _agent(side: str, changes: list[str], program: Sequence[str] = ()) -> list[str]:
    program = program or [sys.executable, "-m", "mrc_conformance", "agent"]
    interfaces = [f"--interface=device{plane}" for plane in _PLANES]
    return ["nsenter", f"--net=/run/netns/{_DEVICE_NAMESPACE}{side}", *program, *interfaces, *changes]


def _pair(folder: str, changes: list[str], launcher: list[str]) -> list[str]:
    seconds = [each.removesuffix(_AT_THE_SECOND) for each in changes if each.endswith(_AT_THE_SECOND)]
    agents = [
        _agent(live_pair.SIDES[0], [each for each in changes if not each.endswith(_AT_THE_SECOND)]),
        _agent(live_pair.SIDES[1], seconds, live_pair.second_agent()),
    ]
    devices = live_pair.write_profiles(folder, agents, _PLANES)
    return ["pair", *devices, *live_pair.LOAD, "--launcher", shell_line([*launcher, "--pair"])]


def _write_profile(folder: str, side: str, changes: list[str], bed: str = "live") -> str:
    text = files("mrc_conformance.device.profile").joinpath(f"{bed}.yaml").read_text(encoding="utf-8")
    if (
        side
    ):  # the second device has interfaces of its own, and the addresses that the first knows as the tester's
        text = text.replace("interface: tester", f"interface: tester{side}").replace(
            "over veth", "over veth, second"
        )
        text = re.sub(
            r"^(device|tester):", lambda key: "tester:" if key[1] == "device" else "device:", text, flags=re.M
        )
    profile = Path(folder, f"{bed}{side}.yaml")
    profile.write_text(f"{text}agent: {json.dumps(_agent(side, changes))}\n", encoding="utf-8")
    return str(profile)


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m mrc_conformance.live", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--fault", action="append", default=[], metavar="NAME")
    parser.add_argument("--variant", action="append", default=[], metavar="NAME")
    parser.add_argument("--fabric", nargs="?", const=_SCENARIO, metavar="NAME|FILE")
    parser.add_argument("--subnet-per-plane", action="store_true")
    parser.add_argument("--pair", action="store_true")
    own, for_run = parser.parse_known_args(argv)
    if own.subnet_per_plane and own.fabric:
        return _refuse("--subnet-per-plane is for the suite; in a fabric every port has the same addresses")
    if own.subnet_per_plane and own.pair:
        return _refuse("--subnet-per-plane is for the suite, and not for the pair")
    faults, variants = (
        tuple(name.removesuffix(_AT_THE_SECOND * own.pair) for name in names)
        for names in (own.fault, own.variant)
    )
    try:
        Options(faults=faults, variants=variants).profile()
    except UsageError as error:
        return _refuse(printable(str(error)))
    outer = os.environ.pop(_INSIDE, None)
    if outer is None or outer == str(Path("/proc/self/ns/net").readlink()):
        return _enter_namespaces(argv)
    sides = ("", "b") if own.fabric or not argv else ("",)
    try:
        _build_bed([*sides, *live_pair.SIDES] if own.pair or not argv else sides)
    except subprocess.CalledProcessError as error:
        return _refuse(f"{' '.join(error.cmd)} failed: {error.stderr.strip()}")

    changes = [f"--fault={name}" for name in own.fault] + [f"--variant={name}" for name in own.variant]
    launcher = ["python", "-m", "mrc_conformance.live", *changes]
    with tempfile.TemporaryDirectory() as folder:
        devices = [
            word
            for side in sides
            for word in ("--device", _write_profile(folder, side, changes * (not side)))
        ]
        suite = ["run", *devices[:2], "--launcher", shell_line(launcher)]
        scenario = own.fabric or _SCENARIO
        fabric = ["fabric", scenario, *devices, "--launcher", shell_line([*launcher, "--fabric", scenario])]
        subnets = ["run", "--device", _write_profile(folder, "", changes, "live-subnets")]
        subnets += ["--launcher", shell_line([*launcher, "--subnet-per-plane"])]
        suite = subnets if own.subnet_per_plane else suite
        pair = _pair(folder, changes, launcher)
        everything = [fabric, pair, [*subnets, "-k", _ABOUT_ADDRESSES], suite]
        chosen = [command for command, wanted in ((fabric, own.fabric), (pair, own.pair)) if wanted]
        commands = chosen or ([suite] if argv else everything)
        return next(filter(None, [cli.main([*command, *for_run]) for command in commands]), 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
