"""`mrc selfcheck`"""

import argparse
import json
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TypeVar

from mrc_conformance.judge import extensions
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.changes import CHANGES, Change, find
from mrc_conformance.tools.selfcheck import combinations, mutants
from mrc_conformance.tools.selfcheck.listing import listing
from mrc_conformance.tools.selfcheck.mutant_trials import Fate, MutantTrial, try_mutant
from mrc_conformance.tools.selfcheck.pool import run_all
from mrc_conformance.tools.selfcheck.survivors import Label
from mrc_conformance.tools.selfcheck.trials import (
    MOST_STORIES,
    FaultTrial,
    TrialOptions,
    VariantTrial,
    try_fault,
    try_fault_behind_layers,
    try_the_extensions,
    try_variants,
)
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import shell_line
from mrc_spec import catalogue
from mrc_spec.device import Role

FORMAT = 1
_DRAWS = 8  # of combinations, and of hardware layers
# With --rotation, one in so many
_VARIANTS_SHARE = 32
_LAYERED_FAULTS_SHARE = 32
_KINDS = ("legal variants", "combinations of them", "draws of the hardware layer")
Trial = FaultTrial | VariantTrial
T = TypeVar("T")


def _in_turn(items: list[T], share: int, rotation: str | None) -> list[T]:
    """With a rotation, one in `share` of them."""
    return items if rotation is None else items[zlib.crc32(rotation.encode()) % share :: share]


def _jobs(arguments: argparse.Namespace) -> list[Callable[[], Trial]]:
    """The longest first, so that the cores finish together."""
    terms, rotation = (
        TrialOptions(Options(seed=arguments.seed).checked().seed or 0, arguments.thorough),
        arguments.rotation,
    )
    faults = [find(name, is_fault=True) for name in dict.fromkeys(arguments.fault)]
    variants = [find(name, is_fault=False) for name in dict.fromkeys(arguments.variant)]
    hidden = faults if arguments.behind_layers else []
    counts = arguments.combinations or 0, arguments.layers or 0
    if extensions.LOADED and _everything(arguments):
        own = [each for each in CHANGES.values() if each.extension]
        faults, variants = (
            [each for each in own if each.requirement],
            [each for each in own if not each.requirement],
        )
    elif _everything(arguments):
        plain = [each for each in CHANGES.values() if each.requirement and not each.deep]
        deep = [each for each in CHANGES.values() if each.deep]
        faults = [*_in_turn(deep, len(deep), rotation), *plain]
        hidden = _in_turn([*deep * (rotation is None), *plain], _LAYERED_FAULTS_SHARE, rotation)
        variants = _in_turn(
            [each for each in CHANGES.values() if not each.requirement], _VARIANTS_SHARE, rotation
        )
        counts = _DRAWS, _DRAWS
    elif rotation is not None:
        raise UsageError("--rotation picks from everything, so it goes with no other choice of devices")
    drawn = [
        *_in_turn(combinations.draw_layered(counts[1], terms.seed), _DRAWS, rotation),
        *_in_turn(combinations.draw(counts[0], terms.seed), _DRAWS, rotation),
    ]
    trials: list[tuple[Callable[[str, TrialOptions], Trial], Change]] = [(try_fault, each) for each in faults]
    trials += [(try_fault_behind_layers, each) for each in hidden if each.role is Role.ENDPOINT]
    return [
        *([partial(try_the_extensions, terms)] if extensions.LOADED else []),
        *(partial(trial, each.name, terms) for trial, each in trials if each.deep),
        *(partial(try_variants, names, terms) for names in (*drawn, *((each.name,) for each in variants))),
        *(partial(trial, each.name, terms) for trial, each in trials if not each.deep),
    ]


def _kind_of(trial: VariantTrial) -> str:
    return _KINDS[2] if trial.name.startswith("layer-") else _KINDS["+" in trial.name]


def _summary(faults: list[FaultTrial], lawful: list[VariantTrial], seed: int) -> list[str]:
    searching = f"explore --stories {MOST_STORIES}"
    extend = "".join(f"{shell_line(['--extend', each.source])} " for each in extensions.LOADED)
    lines = [
        f"SURVIVED {each.name}: {each.requirement} is {each.verdict}; mrc "
        f"{searching if CHANGES[each.name].deep else 'run'} --fault {each.name} {extend}"
        f"{''.join(f'--variant {layer} ' for layer in each.layers[-1:])}--seed {seed}"
        for each in faults
        if not each.caught
    ]
    for each in (each for each in lawful if not each.passed):
        lines += [f"FAILED {each.name}:", *(f"  {problem}" for problem in each.problems[:5])]
    faults, layered = [each for each in faults if not each.layers], [each for each in faults if each.layers]
    caught = [each for each in faults if each.caught]
    binding = {
        name for name, each in catalogue.requirements().items() if each.level.binding and not each.untestable
    }
    covered = binding & {each.requirement for each in caught}
    lines += [
        f"CAUGHT {each.name}: {each.requirement}, {catalogue.requirements()[each.requirement].place}"
        for each in caught
        if CHANGES[each.name].extension
    ]
    lines.append(
        f"{len(caught)} of {len(faults)} seeded faults were caught, "
        f"for {len(covered)} of the {len(binding)} MUST and DEF requirements that can be seen from outside."
    )
    if layered:
        at_once = sum(each.caught and len(each.layers) == 1 for each in layered)
        lines.append(
            f"{sum(each.caught for each in layered)} of {len(layered)} were caught behind a hardware layer, "
            f"{at_once} of them behind the first that was drawn."
        )
    lines += [
        f"The reference passes the cases of {each.name}."
        for each in lawful
        if each.of_extensions and each.passed
    ]
    lawful = [each for each in lawful if not each.of_extensions]
    for kind in _KINDS:
        if trials := [each for each in lawful if _kind_of(each) == kind]:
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
    return not (arguments.fault or arguments.variant or arguments.combinations or arguments.layers)


def _about_a_mutant(trial: MutantTrial) -> list[str]:
    """Returns nothing for one that was caught and has no label."""
    if trial.caught and not trial.label:
        return []
    head = f"{trial.fate.upper()} {trial.name}, line {trial.line}: `{trial.before}` became `{trial.after}`"
    label = f"  {trial.label}: {trial.reason}" if trial.label else "  no label"
    set_up = f" with --variant {trial.variant}" if trial.variant else ""
    return [f"{head}; by {trial.by}{set_up}" if trial.caught else head, label]


def _mutants_score(trials: list[MutantTrial]) -> list[str]:
    fates = Counter(each.fate for each in trials)
    harmless = Counter(each.label for each in trials if each.is_harmless)
    counted = [each for each in trials if not each.is_harmless]
    caught = sum(each.caught for each in counted)
    labels = ", ".join(f"{harmless[label]} {label}" for label in Label if label is not Label.HOLE)
    return [
        f"Of {len(trials)} mutants, {', '.join(f'{fates[fate]} {fate}' for fate in Fate)}.",
        f"Their labels say {labels}. Of the other {len(counted)}, {caught} were caught.",
    ]


def _try_mutants(arguments: argparse.Namespace, workers: int | None) -> int:
    """A harmless mutant has to pass, as a variant does. Another that survives may only lack its label."""
    if not _everything(arguments) or arguments.rotation is not None:
        raise UsageError("--mutants and --mutant go with no other choice of devices")
    seed = Options(seed=arguments.seed).checked().seed or 0
    chosen = dict.fromkeys(
        [*map(mutants.find, arguments.mutant), *mutants.draw(arguments.mutants or 0, seed)]
    )
    listing()  # A broken case must stop the command here, and not count as every mutant's crash.
    trials = run_all([partial(try_mutant, each, seed) for each in chosen], workers)
    if arguments.json:
        print(json.dumps({"format": FORMAT, "seed": seed, "mutants": list(map(asdict, trials))}, indent=1))
    lines = [*(line for each in trials for line in _about_a_mutant(each)), *_mutants_score(trials)]
    print("\n".join(lines), file=sys.stderr if arguments.json else sys.stdout)
    return int(any(each.caught and each.is_harmless for each in trials))


def main(arguments: argparse.Namespace) -> int:
    workers = arguments.workers if isinstance(arguments.workers, int) else None
    if arguments.mutants or arguments.mutant:
        return _try_mutants(arguments, workers)
    trials = run_all(_jobs(arguments), workers)
    faults = [each for each in trials if isinstance(each, FaultTrial)]
    lawful = [each for each in trials if isinstance(each, VariantTrial)]
    if arguments.json:
        results = {
            "faults": [asdict(each) for each in faults if not each.layers],
            "faults_behind_layers": [asdict(each) for each in faults if each.layers],
            "variants": list(map(asdict, lawful)),
        }
        print(json.dumps({"format": FORMAT, "seed": arguments.seed, **results}, indent=1))
    is_whole = _everything(arguments) and arguments.rotation is None and not extensions.LOADED
    untaken = _untaken(lawful) if is_whole else []
    lines = [
        *(f"UNTAKEN by any variant: reading {each}" for each in untaken),
        *_summary(faults, lawful, arguments.seed),
    ]
    print("\n".join(lines), file=sys.stderr if arguments.json else sys.stdout)
    if untaken or not all(each.caught for each in faults) or not all(each.passed for each in lawful):
        return 1
    return 0 if trials else 3
