"""For each seeded endpoint fault that fails a requirement: is it named first, and how long does its run take?

Each fault gets every case of its role, in one set-up each, and is timed against the reference on the same
cases. Then pairs of faults with no broken requirement in common are run together. Arguments name the faults
to run, if not all.
"""

import statistics
import sys
import time
from functools import partial
from random import Random

from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.selfcheck.pool import run_all
from mrc_conformance.tools.selfcheck.trials import TrialOptions, folders_of, run_role
from mrc_spec import catalogue
from mrc_spec.device import Role

PAIRS = 20
ROLES = ("responder/", "requestor/")


def folders(fault: str) -> tuple[str, ...]:
    role = catalogue.requirements()[CHANGES[fault].requirement].role
    return {"rsp": ROLES[:1], "req": ROLES[1:]}.get(role) or folders_of(CHANGES[fault], thorough=False)


def measure(faults: tuple[str, ...], cases: tuple[str, ...]) -> tuple[list[dict], float]:
    start = time.process_time()
    report = run_role(faults, cases, TrialOptions(seed=1))
    return report["causes"], time.process_time() - start


def broken(causes: list[dict]) -> set[str]:
    return {name for cause in causes for name in (cause["requirement"], *cause["consequences"])}


def main() -> None:
    faults = sys.argv[1:] or [
        name
        for name, each in CHANGES.items()
        if each.requirement and each.role is Role.ENDPOINT and not each.deep and each.due == "fail"
    ]
    jobs = [partial(measure, (), (role,)) for role in ROLES]
    results = run_all([*jobs, *(partial(measure, (name,), folders(name)) for name in faults)])
    baseline = {role: seconds for role, (_, seconds) in zip(ROLES, results, strict=False)}
    causes, ratios = {}, {}
    for name, (found, seconds) in zip(faults, results[len(ROLES) :], strict=True):
        causes[name], ratios[name] = found, seconds / sum(baseline[role] for role in folders(name))

    first = {name: found[0]["requirement"] if found else None for name, found in causes.items()}
    right = [name for name in faults if first[name] == CHANGES[name].requirement]
    for name in sorted(set(faults) - set(right)):
        print(f"{name}: {first[name]} is first, not {CHANGES[name].requirement}")
    print(f"{len(right)} of {len(faults)} faults are named first ({len(right) / len(faults):.1%})")
    slowest = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.get)[-6:])
    print(f"time over the reference's: median {statistics.median(ratios.values()):.2f}; at most {slowest}")

    random, pairs = Random(1), []
    candidates = [(one, other) for one in right for other in right if one < other]
    for one, other in random.sample(candidates, len(candidates)):
        unrelated = folders(one) == folders(other) and broken(causes[one]).isdisjoint(broken(causes[other]))
        if unrelated and len(pairs) < PAIRS:
            pairs.append((one, other))
    apart = 0
    for pair, (found, _) in zip(
        pairs, run_all([partial(measure, pair, folders(pair[0])) for pair in pairs]), strict=True
    ):
        if {CHANGES[name].requirement for name in pair} <= {cause["requirement"] for cause in found}:
            apart += 1
        else:
            print(f"{' and '.join(pair)}: the causes are {[cause['requirement'] for cause in found]}")
    print(f"{apart} of {len(pairs)} pairs of unrelated faults give both as causes")


if __name__ == "__main__":
    main()
