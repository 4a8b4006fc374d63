"""The lab of `tox -e live -- --pair`: a bridge for each plane between two devices, with faults and a mirror.

Run as a module, it is that mirror, and writes what arrives on the named interfaces to stdout as pcap.
"""

import json
import os
import select
import shlex
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from mrc_conformance.device.net.interface import Interface

SIDES = ("p", "q")
# The reference is slow, and shares the machine with the other device and the mirror.
LOAD = ("--time", "3", "--qps", "4", "--sizes", "1,100,4K,4097,24K", "--timeout", "17")
SECOND_AGENT = "MRC_LIVE_AGENT"  # It takes the place of `mrc agent` for the second device.
_PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 0xFFFF, 1)
_DISABLED, _FORWARDING = "0", "3"


def bridges(planes: Sequence[int]) -> list[str]:
    """Returns the commands that join the two sides' links, plane by plane."""
    commands = []
    for plane in planes:
        commands.append(f"ip link add plane{plane} mtu 9000 up type bridge mcast_snooping 0")
        commands += [f"ip link set tester{side}{plane} master plane{plane}" for side in SIDES]
    return commands


def write_profiles(folder: str, agents: list[list[str]], planes: Sequence[int]) -> list[str]:
    """Returns the arguments that name the two profiles. The first has the lab's fault and mirror."""
    # A disabled bridge port drops all frames, and its link stays up.
    port = ["bridge", "link", "set", "dev", f"tester{SIDES[1]}{planes[-1]}", "state"]
    blackhole = {
        "name": f"plane {planes[-1]} blackholed",
        "start": [*port, _DISABLED],
        "stop": [*port, _FORWARDING],
    }
    links = [f"tester{side}{plane}" for side in SIDES for plane in planes]
    lab = {"faults": [blackhole], "mirror": [sys.executable, "-m", __spec__.name, *links]}
    arguments = []
    for number, (name, agent) in enumerate(zip(("first", "second"), agents, strict=True), 1):
        profile = {
            "name": name,
            "agent": agent,
            "ports": [{"number": plane} for plane in planes],
            "device": {"ipv4": f"192.0.2.{number}", "ipv6": f"2001:db8::{number}"},
            "pair": lab if number == 1 else {},
        }
        path = Path(folder, f"{name}.yaml")
        path.write_text(json.dumps(profile), encoding="utf-8")
        arguments += ["--device", str(path)]
    return arguments


def second_agent() -> list[str]:
    return shlex.split(os.environ.get(SECOND_AGENT, ""))


def _mirror(names: Sequence[str]) -> None:
    interfaces, out = [Interface(name) for name in names], sys.stdout.buffer
    out.write(_PCAP_HEADER)
    while True:
        out.flush()
        for interface in select.select(interfaces, [], [])[0]:
            for arrived, frame, _ in interface.read():
                out.write(struct.pack("<4I", *divmod(arrived, 10**9), len(frame), len(frame)) + frame)


if __name__ == "__main__":
    _mirror(sys.argv[1:])
