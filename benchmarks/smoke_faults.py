"""Counts the seeded faults of an endpoint that `mrc run --smoke` catches, with 2 µs of latency declared.

python benchmarks/smoke_faults.py
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.util.processes import cores
from mrc_spec.device import Role


def smoke(*options):
    command = [
        sys.executable,
        "-m",
        "mrc_conformance",
        "run",
        "--smoke",
        "--json",
        "--variant",
        "declares-2-us",
    ]
    return json.loads(subprocess.run([*command, *options], capture_output=True, check=False).stdout)


def found_with(fault):
    report = smoke("--fault", fault.name)
    return {each["id"] for each in report["requirements"] if each["verdict"] in ("fail", "warn")}


def main():
    clean = smoke()
    passed, cases = clean["summary"]["requirements"]["pass"], len(clean["cases"])
    print(f"{cases} cases, {passed} requirements, {clean['simulated_ns']:,} ns, {clean['frames']:,} frames")
    faults = [each for each in CHANGES.values() if each.requirement and each.role is Role.ENDPOINT]
    with ThreadPoolExecutor(cores()) as pool:
        found = list(pool.map(found_with, faults))
    own = sum(fault.requirement in names for fault, names in zip(faults, found, strict=True))
    print(f"of {len(faults)} faults, {sum(map(bool, found))} are caught, {own} under their own id")


if __name__ == "__main__":
    main()
