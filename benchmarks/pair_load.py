"""How fast the libmrc agent's load loop can post and check, against the same calls over the control channel.

The library is a stand-in whose writes complete at once, so the agent is the only limit. The time of its
copies, which a NIC does by DMA, is left out. It needs gcc and libibverbs' headers.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from mrc_conformance.agents.libmrc.agent import LibmrcAgent
from mrc_conformance.agents.libmrc.library import Library
from mrc_conformance.agents.libmrc.memory import HostMemory
from mrc_conformance.agents.libmrc.settings import Settings, add_arguments
from mrc_conformance.device.channel import Channel

SECONDS, QPS = 2, 16


def open_agent(path):
    """Returns an agent that has skipped `hello`, since the stand-in has no device to open."""
    options = argparse.ArgumentParser()
    add_arguments(options)
    settings = Settings.of(options.parse_args(["--libmrc", path, "--revision", "662a150"]))
    library = Library(settings)
    device = SimpleNamespace(
        library=library, verbs=0, context=0, attributes=SimpleNamespace(mrc_protocol_version=1)
    )
    agent = LibmrcAgent(library, settings, None)
    agent._opened = device, HostMemory(device), None
    return agent


def in_the_agent(path, size):
    """Returns the messages that one agent posts in a second, while it checks as many."""
    agents, qpns = [open_agent(path), open_agent(path)], [[], []]
    for _ in range(QPS):
        for agent, own in zip(agents, qpns, strict=True):
            own.append(agent.op_create_qp({})["qpn"])
    shared = {"seed": 1, "sizes": [size], "depth": 8, "interval_ns": 10**9, "stall_ns": 10**9}
    rings = [agent.op_create_load(shared | {"side": n, "qpns": qpns[n]}) for n, agent in enumerate(agents)]
    for agent, theirs in zip(agents, reversed(rings), strict=True):
        agent.op_start_load(theirs)
    copying = ctypes.c_double.in_dll(ctypes.CDLL(path), "copying")
    copying.value, began = 0, time.monotonic()
    while (took := time.monotonic() - began) < SECONDS:
        for agent in agents:
            agent.work()
    progress = [agent.op_query_load({}) for agent in agents]
    assert not any(each["errors"] for each in progress)
    return sum(qp["checked"] for each in progress for qp in each["qps"]) / (took - copying.value)


def over_the_channel(path):
    """Returns the 64-byte messages a second that a tester could post, receive and read back over a pipe."""
    channel = Channel([sys.executable, __file__, path], None, 10)
    ours, theirs = (channel.call("create_qp", {})["qpn"] for _ in range(2))
    region = channel.call("register_memory", {"length": 128, "remote_write": True})
    key, address = region["r_key"], region["address"]
    write = {"qpn": ours, "local_key": key, "local_address": address, "r_key": key, "length": 64}
    count, began = 0, time.monotonic()
    while (took := time.monotonic() - began) < SECONDS:
        channel.call("post_receive", {"qpn": theirs, "wr_id": count})
        channel.call("post_write", write | {"remote_address": address + 64, "wr_id": count, "immediate": 0})
        channel.call("read_memory", {"r_key": key, "offset": 64, "length": 64})
        if (count := count + 1) % 64 == 0:
            channel.call("poll", {})
    channel.close()
    return count / took


def main():
    with tempfile.TemporaryDirectory() as folder:
        path, source = f"{folder}/libmrc.so", Path(__file__).with_name("instant_nic.c")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", path, source], check=True)
        slow = over_the_channel(path)
        print(f"over the control channel, 64 bytes: {slow:,.0f} messages/s")
        for size in (64, 4 << 10, 64 << 10, 1 << 20):
            rate = in_the_agent(path, size)
            gbps = 8 * size * rate / 1e9
            print(f"{size:>9,} bytes: {rate:,.0f} messages/s ({rate / slow:.1f} times), {gbps:.2f} Gb/s")


if __name__ == "__main__":
    open_agent(sys.argv[1]).serve(sys.stdin.buffer, sys.stdout.buffer) if sys.argv[1:] else main()
