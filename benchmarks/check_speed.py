"""`mrc check` against tshark, as whole processes on the same captures, and its memory at two sizes.

python benchmarks/check_speed.py [FRAMES [FOLDER]]    200,000 frames take 1.5 GB; a FOLDER keeps the captures
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from capture_files import pcap
from traffic import Scene, transfer

PAIRS = 3
ARGUMENTS = ["check", "--json", "--tap", "responder"]
CHECK = [sys.executable, "-m", "mrc_conformance", *ARGUMENTS]
TSHARK = ["tshark", "-n", "-d", "udp.port==4971,infiniband", "-T", "fields"]
TSHARK += [f"-einfiniband.bth.{name}" for name in ("opcode", "destqp", "psn", "a", "p_key")]
# The process's own high-water mark, since rusage would count what it had before exec.
PEAK = """
import pathlib, sys
from mrc_conformance.cli import main
main(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""
# Packets of 4 KB, sprayed, reordered, and now and then lost, trimmed or marked
BULK = Scene("ipv6", 4096, qps=1, rounds=10**6, messages=4, most_packets=128, mishaps=0.001, evs=64, mpr=8)
SCENES = {
    "64 connections": (BULK, 64),
    "64 connections, short messages": (replace(BULK, messages=16, most_packets=1), 64),
    "one connection": (BULK, 1),
}


def interleaved(scene, connections, count):
    each = count // connections * 11 // 10
    runs = [transfer(scene, seed=seed, most_frames=each).taps["responder"] for seed in range(connections)]
    return sorted((record for run in runs for record in run), key=lambda record: record.time)[:count]


def timed(command):
    start = time.perf_counter()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, done.stdout


def peak_megabytes(path):
    return int(timed([sys.executable, "-c", PEAK, *ARGUMENTS, "-n", "1", path])[1].split()[-1]) / 1000


def measure(name, whole, tenth, count):
    pairs = []
    for _ in range(PAIRS):
        (ours, report), (theirs, lines) = timed([*CHECK, whole]), timed([*TSHARK, "-r", whole])
        pairs.append((ours, theirs))
    report = json.loads(report)
    assert (report["frames"]["mrc"], report["tap"], report["findings"]) == (count, "responder", [])
    assert sum(bool(line.strip()) for line in lines.splitlines()) == count
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    ratios = sorted(theirs / ours for ours, theirs in pairs)
    print(
        f"{name}: {count / ours:,.0f} frames/s against tshark's {count / theirs:,.0f}: "
        f"{statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"peak memory {peak_megabytes(tenth):.0f} MB at a tenth, {peak_megabytes(whole):.0f} MB at all",
        flush=True,
    )


def main(count=200_000, folder=None):
    count = int(count)
    with tempfile.TemporaryDirectory() as temporary:
        for number, (name, traffic) in enumerate(SCENES.items()):
            whole, tenth = (Path(folder or temporary, f"{number}-{n}.pcap") for n in (count, count // 10))
            if not whole.exists():
                records = interleaved(*traffic, count)
                whole.write_bytes(pcap(records))
                tenth.write_bytes(pcap(records[: count // 10]))
                del records
            measure(name, whole, tenth, count)


if __name__ == "__main__":
    main(*sys.argv[1:])
