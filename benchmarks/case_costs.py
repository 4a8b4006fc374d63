"""Measures each case's cost on the reference, for `--list`, `--smoke` and `--shard`, and prints the totals.

python benchmarks/case_costs.py    rewrites case-costs.json; run it after adding a case
"""

import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files
from pathlib import Path
from statistics import mean

from mrc_conformance.runner import plain_traffic
from mrc_conformance.runner.costs import name_of
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.inventory import all_cases
from mrc_conformance.tester.case import has_a_fixed_wait, plan_of
from mrc_conformance.tools.selfcheck.trials import attached, run_cases


def measure(variants):
    """Returns the results by case name. The writes that measure the device first are charged to none."""
    results = defaultdict(list)
    with attached(Options(variants=variants)) as (_, station):
        plain_traffic.calibrate(station.bench, requestor=True)
        station.take_cost()
        for case in run_cases(station, lambda _: True):
            results[name_of(case.id)].append(case)
    return results


def average(cases, key):
    """Two digits are enough, and keep the file from changing with every edit of a case."""
    return round(float(f"{mean(getattr(each, key) for each in cases):.2g}"))


def main():
    with ProcessPoolExecutor(2) as pool:
        scaled, usual = pool.map(measure, [("declares-2-us",), ()])
    table = {
        name: [
            average(scaled[name], "simulated_ns"),
            average(cases, "simulated_ns"),
            average(cases, "frames"),
        ]
        for name, cases in usual.items()
    }
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(table.items()))
    Path(str(files("mrc_conformance.runner")), "case-costs.json").write_text(f"{{\n{rows}\n}}\n")
    for title, results in (("2 µs declared", scaled), ("default waits", usual)):
        times = {name: sum(each.simulated_ns for each in cases) / 1e6 for name, cases in results.items()}
        fixed = {name: ms for name, ms in times.items() if has_a_fixed_wait(plan_of(all_cases()[name]))}
        print(f"{title}: {sum(times.values()) - sum(fixed.values()):,.1f} ms, apart from")
        print("".join(f"  {ms:12,.1f} ms  {name}\n" for name, ms in fixed.items()))


if __name__ == "__main__":
    main()
