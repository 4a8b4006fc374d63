"""`tox -e live`, fabric included, 30 times in a row while the test suite runs again and again beside it.

Usage: live_under_load.py [COMMAND...], where COMMAND takes the place of `tox -e tests`. It runs in a clone,
so that two runs of tox never share an environment. Its output goes to stderr.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

RUNS = 30
ROOT = Path(__file__).resolve().parent.parent
TOX = [sys.executable, "-m", "tox"]


def keep_busy(command: list[str], done: threading.Event) -> None:
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        while not done.is_set():
            status = subprocess.run(command, cwd=clone, stdout=sys.stderr, check=False).returncode
            print(f"the load ended with exit status {status}", flush=True)


def live(number: int) -> tuple[int, float]:
    start = time.perf_counter()
    run = subprocess.run([*TOX, "-e", "live"], cwd=ROOT, capture_output=True, text=True, check=False)
    seconds, load = time.perf_counter() - start, os.getloadavg()[0]
    print(f"run {number}: exit {run.returncode} after {seconds:.0f} s, at a load of {load:.1f}", flush=True)
    if run.returncode:
        print(run.stdout, flush=True)
    return run.returncode, load


def main() -> int:
    done = threading.Event()
    busy = threading.Thread(target=keep_busy, args=(sys.argv[1:] or [*TOX, "-e", "tests"], done))
    busy.start()
    try:
        statuses, loads = zip(*(live(number) for number in range(1, RUNS + 1)), strict=True)
    finally:
        done.set()
        busy.join()
    print(
        f"runs by exit status: {dict(Counter(statuses))}; the median load was {statistics.median(loads):.1f}"
    )
    return int(1 in statuses)


if __name__ == "__main__":
    sys.exit(main())
