"""Wall time of whole commands, each beside a baseline from the same run."""

import shlex
import statistics
import subprocess
import sys
import time

MRC = [sys.executable, "-m", "mrc_conformance"]


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def compare(rounds: int, commands: dict[str, list[str]]) -> None:
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            times[name].append(seconds(command))
    baseline = statistics.median(next(iter(times.values())))
    for name, samples in times.items():
        median = statistics.median(samples)
        print(f"{name:<24} {median:7.3f} s  {median / baseline:5.2f} times the first  (median of {rounds})")


if __name__ == "__main__":
    compare(20, {"python -c pass": [sys.executable, "-c", "pass"], "mrc --help": [*MRC, "--help"]})
    agent = shlex.join([*MRC, "agent"])
    compare(
        3,
        {
            "mrc run -n 1": [*MRC, "run", "-n", "1"],
            "mrc run --agent": [*MRC, "run", "--agent", agent],
            "mrc run": [*MRC, "run"],
        },
    )
