"""`mrc check` against tshark and scapy, as whole processes on one capture, and its memory at ten times the frames.

python benchmarks/check_speed.py [FRAMES]    default 200,000, which takes 0.7 GB in the temporary folder
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from capture_files import pcap
from traffic import Scene, transfer

PAIRS = 5
PCAP_HEADER_SIZE = 24
CHECK = [sys.executable, "-m", "mrc_conformance", "check", "--json", "--tap", "responder"]
FIELDS = ("opcode", "destqp", "psn", "a", "p_key")
TSHARK = ["tshark", "-n", "-d", "udp.port==4971,infiniband", "-T", "fields"]
SCAPY = """
import sys
from scapy.all import UDP, PcapReader, bind_layers, raw
from scapy.contrib.roce import BTH
bind_layers(UDP, BTH, dport=4971)
frames = good = 0
for packet in PcapReader(sys.argv[1]):
    frames += 1
    good += packet[BTH].compute_icrc(None) == raw(packet)[-4:]
print(frames, good)
"""


def responder_frames(count, envelope):
    """Eight QPs of 4 KB packets over IPv4, sprayed, reordered, and now and then lost, trimmed or marked."""
    scene = Scene(
        envelope, 4096, qps=8, rounds=10**6, messages=4, most_packets=128, mishaps=0.001, evs=64, mpr=8
    )
    return transfer(scene, most_frames=count + count // 100).taps["responder"][:count]


def timed(command, **options):
    start = time.perf_counter()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options)
    return time.perf_counter() - start, done.stdout


def peak_megabytes(path):
    child = subprocess.Popen([*CHECK, path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    peak = 0

    def watch():
        nonlocal peak
        while child.poll() is None:  # its own high-water mark: rusage would count this process's too
            lines = [
                each for each in Path(f"/proc/{child.pid}/status").read_text().splitlines() if "VmHWM" in each
            ]
            peak = int(lines[0].split()[1]) if lines else peak
            time.sleep(0.01)

    watcher = threading.Thread(target=watch)
    watcher.start()
    frames = json.loads(child.stdout.read())["frames"]["mrc"]
    watcher.join()
    return frames, peak / 1000


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = (os.fspath(Path(folder, name)) for name in ("whole.pcap", "tenth.pcap"))
        records = responder_frames(count)
        Path(whole).write_bytes(pcap(records))
        Path(tenth).write_bytes(pcap(records[: count // 10]))
        del records
        listing = [*TSHARK, *(f"-einfiniband.bth.{name}" for name in FIELDS), "-r", whole]
        pairs = []
        for _ in range(PAIRS):
            (ours, report), (theirs, lines) = timed([*CHECK, whole]), timed(listing)
            pairs.append((ours, theirs))
        report = json.loads(report)
        assert (report["frames"]["mrc"], report["tap"], report["findings"]) == (count, "responder", [])
        assert sum(bool(line.strip()) for line in lines.splitlines()) == count
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios = sorted(theirs / ours for ours, theirs in pairs)
        writes = sum(each["writes"] for each in report["connections"])
        print(
            f"{count:,} frames, {writes:,} of them writes; {report['summary']['requirements']['pass']} requirements pass"
        )
        print(f"mrc check  {count / ours:8,.0f} frames/s")
        print(
            f"tshark     {count / theirs:8,.0f} frames/s; ours is {statistics.median(ratios):.2f} times that ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            flush=True,
        )
        scapy, said = timed([sys.executable, "-c", SCAPY, whole])
        assert int(said.split()[0]) == count
        print(f"scapy      {count / scapy:8,.0f} frames/s; ours is {scapy / ours:.1f} times that")
        (few, small), (many, large) = peak_megabytes(tenth), peak_megabytes(whole)
        print(
            f"peak memory: {small:.0f} MB at {few:,} frames, {large:.0f} MB at {many:,}: {large / small:.2f} times"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
