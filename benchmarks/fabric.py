"""The reference on the fabric, with every rule on.

python benchmarks/fabric.py scenarios [NAME...]  each built-in scenario, with seeds 1 to 5
python benchmarks/fabric.py single [NAME...]     sprayed, and on a single path
python benchmarks/fabric.py load                 one scenario, and the same with ten times the bytes
python benchmarks/fabric.py against COMMIT       packets a second, in turn with that commit of this clone
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mrc_conformance.tools.fabric.scenario_file import BUILT_IN

SEEDS = range(1, 6)


def fabric(*arguments, environment=None):
    """The report, with the seconds that the whole process took."""
    started = time.monotonic()
    command = [sys.executable, "-m", "mrc_conformance", "fabric", "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    return json.loads(done.stdout) | {"seconds": time.monotonic() - started}


def span(reports, key, scale=1, digits=0):
    values = [each[key] / scale for each in reports if each[key] is not None]
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}" if values else "none"


def scenarios(pool, names):
    runs = {name: [pool.submit(fabric, name, "--seed", seed) for seed in SEEDS] for name in names}
    for name, futures in runs.items():
        reports = [each.result() for each in futures]
        speed = statistics.median(each["packets"] / each["seconds"] for each in reports)
        wrong = {
            key: sum(each[key] for each in reports)
            for key in ("bytes_wrong", "qp_errors", "flows_unfinished")
        }
        findings = {(each["requirement"], each["verdict"]) for one in reports for each in one["findings"]}
        print(
            f"{name:<13} over ideal {span(reports, 'completion_over_ideal', digits=3)}; "
            f"failover {span(reports, 'failover_ns', 1000)} us; {span(reports, 'seconds')} s; "
            f"{speed:,.0f} packets/s; {wrong}; findings {sorted(findings)}",
            flush=True,
        )


def single(pool, names):
    for name in names:
        sprayed, pinned = pool.map(lambda more, name=name: fabric(name, *more), ((), ("--single-path",)))
        ratios = [each["completion_over_ideal"] for each in (sprayed, pinned)]
        print(f"{name:<13} over ideal: {ratios}; QPs in error on a single path: {pinned['qp_errors']}")


def load():
    with tempfile.TemporaryDirectory() as folder:
        path, reports = Path(folder, "load.yaml"), []
        for kib in (2048, 20480):
            path.write_text(f"endpoints: 8\nrouting: srv6\ntraffic: {{pattern: permutation, kib: {kib}}}")
            reports.append(report := fabric(path))
            packets, seconds = report["packets"], report["seconds"]
            print(f"{packets:,} packets in {seconds:.1f} s: {packets / seconds:,.0f} a second")
    packets, seconds = (reports[1][key] / reports[0][key] for key in ("packets", "seconds"))
    print(f"{packets:.1f} times the packets took {seconds:.1f} times as long")


def against(commit):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        packages = (str(Path(folder, each)) for each in ("spec", "reference", "conformance", "vectors"))
        earlier = os.environ | {"PYTHONPATH": os.pathsep.join(packages)}
        for name in ("permutation", "incast", "link-flaps"):
            pairs = [[fabric(name, environment=each) for each in (None, earlier)] for _ in range(2)]
            now, then = (
                max(each["packets"] / each["seconds"] for each in side) for side in zip(*pairs, strict=True)
            )
            print(
                f"{name:<13} {now:,.0f} packets a second against {then:,.0f}: {now / then:.2f} times",
                flush=True,
            )


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as workers:
        if sys.argv[1] == "load":
            load()
        elif sys.argv[1] == "against":
            against(sys.argv[2])
        else:
            {"scenarios": scenarios, "single": single}[sys.argv[1]](workers, sys.argv[2:] or BUILT_IN)
