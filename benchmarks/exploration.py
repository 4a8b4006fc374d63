"""How well `mrc explore` finds the deep faults, and whether it finds anything in lawful devices.

python benchmarks/exploration.py deep            each deep fault, with seeds 1 to 10
python benchmarks/exploration.py lawful MINUTES  shared among the reference and its variants
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mrc_conformance.runner.exploration.story_file import load_story
from mrc_conformance.suite.changes import CHANGES
from mrc_spec.device import Role

SEEDS = range(1, 11)
SHRUNK = 2  # the seeds that are run again, with time to shrink
FIRST_LAWFUL_SEED = 1000


def explore(*arguments):
    """The seconds that it searched and shrank, the stories played, and each failure with its steps."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mrc_conformance", "explore", "--json", "--out", out]
        done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, check=False)
        seconds, played = re.search(r"Stories played in (\d+) s: (.*)", done.stderr).groups()
        report = json.loads(done.stdout)
        failures = [
            (case["id"], {f["requirement"] for f in report["findings"] if f["case"] == case["id"]}, steps)
            for case in report["cases"]
            if case["verdict"] in ("fail", "inconclusive", *["warn"] * ("--strict" in arguments))
            for steps in [len(load_story(Path(out, case["replay"])).steps)]
        ]
    return int(seconds), sum(map(int, re.findall(r"\d+", played))), failures


def find(change, seed, shrink_time):
    """The seconds and the steps of the story that shows the fault under its own id, or None."""
    seconds, _, failures = explore(
        "--fault", change.name, "--seed", seed, "--shrink-time", shrink_time, "--strict"
    )
    lengths = [steps for _, found, steps in failures if change.requirement in found]
    return (seconds, lengths[0]) if lengths and seconds <= 60 + shrink_time else None


def deep(pool):
    for change in (each for each in CHANGES.values() if each.deep):
        runs = list(pool.map(partial(find, change, shrink_time=0.001), SEEDS))
        found = [seed for seed, run in zip(SEEDS, runs, strict=True) if run]
        times = [run[0] for run in runs if run] or [0]
        lengths = [run[1] for run in pool.map(partial(find, change, shrink_time=30), found[:SHRUNK]) if run]
        print(
            f"{change.name:<36} found on {len(found)} of {len(SEEDS)} seeds; "
            f"median {statistics.median(times):g} s, longest {max(times)} s; "
            f"steps after shrinking: {lengths}",
            flush=True,
        )


def lawful(pool, minutes):
    names = [name for name, each in CHANGES.items() if not each.requirement and each.role is Role.ENDPOINT]
    devices = [(), *(("--variant", name) for name in names)]
    each = minutes * 60 / len(devices)
    numbered = enumerate(devices, FIRST_LAWFUL_SEED)
    runs = list(pool.map(lambda pair: explore(*pair[1], "--time", each, "--seed", pair[0]), numbered))
    for device, (_, _, failures) in zip(devices, runs, strict=True):
        for case, requirements, _ in failures:
            print(*device, case, *requirements)
    stories, failures = sum(run[1] for run in runs), sum(len(run[2]) for run in runs)
    print(f"{len(devices)} devices, {minutes:g} minutes, {stories} stories: {failures} failed or unclear")


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as workers:
        deep(workers) if sys.argv[1] == "deep" else lawful(workers, float(sys.argv[2]))
