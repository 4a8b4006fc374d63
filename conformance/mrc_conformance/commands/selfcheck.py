"""`mrc selfcheck`"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from mrc_conformance.agent.changes import CHANGES, find
from mrc_conformance.options import Options
from mrc_conformance.selfcheck import combinations
from mrc_conformance.selfcheck.pool import run_all
from mrc_conformance.selfcheck.trials import (
    MOST_STORIES,
    FaultTrial,
    Terms,
    VariantTrial,
    try_fault,
    try_variants,
)
from mrc_spec import catalogue

FORMAT = 1
_COMBINATIONS = 8
Trial = FaultTrial | VariantTrial


def _jobs(arguments: argparse.Namespace) -> list[Callable[[], Trial]]:
    """The longest first, so that the cores finish together."""
    terms = Terms(Options(seed=arguments.seed).checked().seed or 0, arguments.thorough)
    faults = [find(name, is_fault=True) for name in dict.fromkeys(arguments.fault)]
    variants = [find(name, is_fault=False) for name in dict.fromkeys(arguments.variant)]
    everything = _everything(arguments)
    if everything:
        faults = [each for each in CHANGES.values() if each.requirement]
        variants = [each for each in CHANGES.values() if not each.requirement]
    drawn = combinations.draw(_COMBINATIONS if everything else arguments.combinations or 0, terms.seed)
    return [
        *(partial(try_fault, each.name, terms) for each in faults if each.deep),
        *(partial(try_variants, names, terms) for names in (*drawn, *((each.name,) for each in variants))),
        *(partial(try_fault, each.name, terms) for each in faults if not each.deep),
    ]


def _summary(faults: list[FaultTrial], lawful: list[VariantTrial], seed: int) -> list[str]:
    searching = f"explore --stories {MOST_STORIES}"
    lines = [
        f"SURVIVED {each.name}: {each.requirement} is {each.verdict}; mrc "
        f"{searching if CHANGES[each.name].deep else 'run'} --fault {each.name} --seed {seed}"
        for each in faults
        if not each.caught
    ]
    for each in (each for each in lawful if not each.passed):
        lines += [f"FAILED {each.name}:", *(f"  {problem}" for problem in each.problems[:5])]
    caught = [each for each in faults if each.caught]
    binding = {
        name for name, each in catalogue.requirements().items() if each.level.binding and not each.untestable
    }
    covered = binding & {each.requirement for each in caught}
    lines.append(
        f"{len(caught)} of {len(faults)} seeded faults were caught, "
        f"for {len(covered)} of the {len(binding)} MUST and DEF requirements that can be seen from outside."
    )
    for kind, several in (("legal variants", False), ("combinations of them", True)):
        trials = [each for each in lawful if ("+" in each.name) == several]
        if trials:
            lines.append(f"{sum(each.passed for each in trials)} of {len(trials)} {kind} passed.")
    return lines


def _untaken(lawful: list[VariantTrial]) -> list[str]:
    """The options of readings that no device was seen to take."""
    readings = catalogue.readings()
    taken = {
        (name, option)
        for trial in lawful
        for name, options in trial.readings.items()
        for option in options
        if len(options) == 1 or not readings[name].exclusive
    }
    return [
        f"{name} {option}"
        for name, each in readings.items()
        for option in each.options
        if (name, option) not in taken
    ]


def _everything(arguments: argparse.Namespace) -> bool:
    return not (arguments.fault or arguments.variant or arguments.combinations)


def main(arguments: argparse.Namespace) -> int:
    trials = run_all(_jobs(arguments), arguments.workers if isinstance(arguments.workers, int) else None)
    faults = [each for each in trials if isinstance(each, FaultTrial)]
    lawful = [each for each in trials if isinstance(each, VariantTrial)]
    if arguments.json:
        results = {"faults": list(map(asdict, faults)), "variants": list(map(asdict, lawful))}
        print(json.dumps({"format": FORMAT, "seed": arguments.seed, **results}, indent=1))
    untaken = _untaken(lawful) if _everything(arguments) else []
    lines = [
        *(f"UNTAKEN by any variant: reading {each}" for each in untaken),
        *_summary(faults, lawful, arguments.seed),
    ]
    print("\n".join(lines), file=sys.stderr if arguments.json else sys.stdout)
    if untaken or not all(each.caught for each in faults) or not all(each.passed for each in lawful):
        return 1
    return 0 if trials else 3
