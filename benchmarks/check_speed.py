"""`mrc check` against tshark and scapy, as whole processes on one capture, and its memory at two sizes.

python benchmarks/check_speed.py [ipv6|ipv4] [FRAMES]    200,000 frames take 0.7 GB in the temporary folder
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from capture_files import pcap
from traffic import Scene, transfer

PAIRS = 5
ARGUMENTS = ["check", "--json", "--tap", "responder"]
CHECK = [sys.executable, "-m", "mrc_conformance", *ARGUMENTS]
TSHARK = ["tshark", "-n", "-d", "udp.port==4971,infiniband", "-T", "fields"]
TSHARK += [f"-einfiniband.bth.{name}" for name in ("opcode", "destqp", "psn", "a", "p_key")]
SCAPY = """
import sys
from scapy.contrib.roce import BTH
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6
from scapy.packet import bind_layers
from scapy.utils import PcapReader
bind_layers(UDP, BTH, dport=4971)
print(sum(len(packet[BTH].compute_icrc(None)) == 4 for packet in PcapReader(sys.argv[1])))
"""
# The process's own high-water mark, since rusage would count what it had before exec.
PEAK = """
import pathlib, sys
from mrc_conformance.cli import main
main(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def responder_frames(count, envelope):
    """Eight QPs of 4 KB packets, sprayed, reordered, and now and then lost, trimmed or marked."""
    scene = Scene(
        envelope, 4096, qps=8, rounds=10**6, messages=4, most_packets=128, mishaps=0.001, evs=64, mpr=8
    )
    return transfer(scene, most_frames=count + count // 100).taps["responder"][:count]


def timed(command):
    start = time.perf_counter()
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    # Status 3 means that a limit of the checker left something unjudged, which `measure` prints.
    assert done.returncode in (0, 3), done.args
    return time.perf_counter() - start, done.stdout


def peak_megabytes(path):
    return int(timed([sys.executable, "-c", PEAK, *ARGUMENTS, path])[1].split()[-1]) / 1000


def measure(whole, tenth, count):
    pairs = []
    for _ in range(PAIRS):
        (ours, report), (theirs, lines) = timed([*CHECK, whole]), timed([*TSHARK, "-r", whole])
        pairs.append((ours, theirs))
    report = json.loads(report)
    assert (report["frames"]["mrc"], report["tap"], report["findings"]) == (count, "responder", [])
    assert sum(bool(line.strip()) for line in lines.splitlines()) == count
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    least, _, ratio, _, most = sorted(theirs / ours for ours, theirs in pairs)
    print(f"{count:,} frames, {sum(each['writes'] for each in report['connections']):,} of them writes")
    for incident in report["incidents"]:
        print(f"not judged: {incident['message']}")
    print(f"mrc check {count / ours:8,.0f} frames/s")
    print(f"tshark    {count / theirs:8,.0f} frames/s; ours is {ratio:.2f} times ({least:.2f} to {most:.2f})")
    small, large = peak_megabytes(tenth), peak_megabytes(whole)
    print(
        f"peak memory: {small:.0f} MB at a tenth, {large:.0f} MB at all: {large / small:.2f} times",
        flush=True,
    )
    scapy, said = timed([sys.executable, "-c", SCAPY, whole])
    assert int(said) == count
    print(f"scapy     {count / scapy:8,.0f} frames/s; ours is {scapy / ours:.1f} times")


def main(envelope="ipv6", count=200_000):
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "whole.pcap"), Path(folder, "tenth.pcap")
        records = responder_frames(int(count), envelope)
        whole.write_bytes(pcap(records))
        tenth.write_bytes(pcap(records[: len(records) // 10]))
        del records
        measure(whole, tenth, int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
