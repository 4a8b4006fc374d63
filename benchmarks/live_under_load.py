"""`tox -e live`, once on an idle machine and then again and again with every core kept busy."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 10
BUSY = "import time\nend = time.monotonic() + 3600\nwhile time.monotonic() < end: pass"


def live(seed: int) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [sys.executable, "-m", "tox", "-e", "live", "--", "--out", out, "--seed", str(seed)]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        seconds = time.perf_counter() - start
        report = json.loads(Path(out, "report.json").read_text())
    retried = sum(case["attempts"] > 1 for case in report["cases"])
    passed, findings = report["summary"]["requirements"]["pass"], len(report["findings"])
    print(
        f"seed {seed}: exit {status}, {passed} pass, {findings} findings, {retried} retried, {seconds:.0f} s"
    )
    return status, seconds


def main() -> int:
    status, idle = live(0)
    hogs = [subprocess.Popen([sys.executable, "-c", BUSY]) for _ in range(os.cpu_count() or 2)]
    try:
        runs = [live(seed) for seed in range(1, RUNS + 1)]
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    good, median = sum(status == 0 for status, _ in runs), statistics.median(seconds for _, seconds in runs)
    print(
        f"{good} of {RUNS} passed beside {len(hogs)} busy loops, in {median / idle:.1f} times the idle time"
    )
    return status or good < RUNS


if __name__ == "__main__":
    sys.exit(main())
