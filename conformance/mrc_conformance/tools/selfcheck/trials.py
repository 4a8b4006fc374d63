"""Runs the suite on the reference with a seeded fault or legal variants, of which the judge is not told."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from mrc_conformance.judge import extensions
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report.model import Report
from mrc_conformance.report.results import CaseResult
from mrc_conformance.runner.collection import CaseRunner
from mrc_conformance.runner.exploration.search import search
from mrc_conformance.runner.exploration.story import Side
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station
from mrc_conformance.suite.changes import Change, find
from mrc_conformance.suite.inventory import cases_by_requirement
from mrc_conformance.tools.selfcheck.listing import Listed, listing
from mrc_spec import catalogue
from mrc_spec.device import Role

MOST_STORIES = 4000  # the most stories to generate in search of a deep fault
# A hardware layer can hide a fault, as when its jitter exceeds the error in a timer. The fault is then tried
# behind another layer, up to this many.
MOST_LAYERS = 12
_OWN_MODULES = {
    "responder/": {"acknowledging", "feedback", "responder", "stash", "window"},
    "requestor/": {"sending", "paths", "policy"},
    "switch/": {"switching"},
}
_OF_AN_ENDPOINT = ("responder/", "requestor/")


@dataclass(frozen=True)
class TrialOptions:
    seed: int
    thorough: bool = False


@dataclass
class FaultTrial:
    name: str
    requirement: str
    caught: bool
    verdict: str  # the verdict on that requirement
    by: str | None  # the first case that showed it
    layers: list[str] = field(default_factory=list)  # the hardware layers that were tried, in order


@dataclass
class VariantTrial:
    name: str  # the variants' names, joined by +
    passed: bool
    cases: int
    problems: list[str] = field(default_factory=list)
    readings: dict[str, list[str]] = field(default_factory=dict)
    of_extensions: bool = False  # the unchanged reference, with their cases


@contextmanager
def attached(options: Options) -> Iterator[tuple[Run, Station]]:
    run = Run(options)
    station = run.station()
    try:
        station.start()
        yield run, station
    finally:
        station.close()


def run_cases(
    station: Station,
    wanted: Callable[[Listed], bool],
    turn: str | None = None,
    takes: Callable[[str], bool] = lambda _: True,
) -> Iterator[CaseResult]:
    """Runs the wanted cases. With a `turn`, an endpoint's case runs in one set-up, picked by hashing it.

    `takes` is asked about each case's id, which names its set-up too.
    """
    case_runner = CaseRunner(station)
    plans = [(each, station.setups(each.plan, full_matrix=False)) for each in listing() if wanted(each)]
    for each, setups in plans:
        if turn and setups and each.plan.role is Role.ENDPOINT:
            setups = [setups[zlib.crc32(f"{turn}/{each.pattern}".encode()) % len(setups)]]
        for setup in setups or (None,):
            if station.bench and takes(each.id_in(setup)):
                yield case_runner.perform(each.id_in(setup), each.plan, each.function, each.arguments, setup)


def try_fault_behind_layers(name: str, terms: TrialOptions) -> FaultTrial:
    layers: list[str] = []
    while True:
        layers.append(f"layer-{zlib.crc32(f'{terms.seed}/{name}/{len(layers)}'.encode()) % 10**6}")
        trial = try_fault(name, terms, (layers[-1],))
        if trial.caught or len(layers) == MOST_LAYERS:
            return replace(trial, layers=layers)


def try_fault(name: str, terms: TrialOptions, variants: tuple[str, ...] = ()) -> FaultTrial:
    """Runs the reference with one seeded fault, and reports whether its requirement caught it."""
    change = find(name)
    requirement = catalogue.requirements()[change.requirement or ""]
    due = change.due

    def shows(result: CaseResult, *, plainly: bool = False) -> bool:
        own = [each for each in result.findings if (each.requirement, each.verdict) == (requirement.id, due)]
        return any(not (plainly and each.symptom_of) for each in own)

    with attached(Options(faults=(name,), variants=variants, seed=terms.seed)) as (run, station):
        if change.deep:
            story_runner = StoryRunner(station, shrink_s=0)
            search(
                station, story_runner, list(Side), lambda: story_runner.played.total() >= MOST_STORIES, shows
            )
        elif requirement.id not in cases_by_requirement():
            # An extension's rule may have no case of its own, since it watches every case.
            any(map(shows, run_cases(station, lambda case: case.plan.role is requirement.binds, name)))
        elif not any(
            shows(each, plainly=True)
            for each in run_cases(station, lambda case: requirement.id in case.plan.requirements)
        ):
            # A finding that may be a symptom counts only if its possible cause does not mask it, so run the
            # cases of that cause too.
            causes = {each.symptom_of for case in run.record.cases.values() for each in case.findings}
            causes -= {None}
            list(run_cases(station, lambda case: not causes.isdisjoint(case.plan.requirements), name))
    verdict = next(each["verdict"] for each in run.save()["requirements"] if each["id"] == requirement.id)
    by = next((case.id for case in run.record.cases.values() if shows(case)), None)
    return FaultTrial(name, requirement.id, verdict == due and by is not None, verdict, by)


def _problems(report: Report, warns: set[str]) -> list[str]:
    """Returns why a variant's run is not clean. Warnings on the requirements in `warns` are expected."""
    failures = [
        each
        for each in report["findings"]
        if each["verdict"] != Verdict.WARN or each["requirement"] not in warns
    ]
    unclear = [each for each in report["cases"] if each["verdict"] == Verdict.INCONCLUSIVE]
    return [
        *(
            f"{each['verdict']} {each['requirement']}: {each['message']}; {each['again']}"
            for each in failures
        ),
        *(f"{each['id']} is inconclusive: {each['reason']}" for each in unclear),
        *(each["message"] for each in report["incidents"]),
        *([] if report["summary"]["cases"][Verdict.PASS] else ["no case passed"]),
    ]


def folders_for(homes: set[str]) -> tuple[str, ...]:
    """Returns the case folders that can show a change in these top-level modules of the reference."""
    return next(
        ((folder,) for folder, own in _OWN_MODULES.items() if homes and homes <= own), _OF_AN_ENDPOINT
    )


def folders_of(change: Change, *, thorough: bool) -> tuple[str, ...]:
    """Returns the case folders to run for a variant. A role that it leaves unchanged can be skipped."""
    if change.role is Role.SWITCH:
        return ("switch/",)
    if thorough or change.config or change.layer:
        return _OF_AN_ENDPOINT
    bases = (base.__module__.split(".") for part in change.parts for base in part.__mro__)
    return folders_for({module[1] for module in bases if module[0] == "mrc_reference"})


def try_variants(names: tuple[str, ...], terms: TrialOptions) -> VariantTrial:
    name = "+".join(names)
    folders = tuple(folder for each in names for folder in folders_of(find(each), thorough=terms.thorough))
    with attached(Options(variants=names, seed=terms.seed)) as (run, station):
        turn = None if terms.thorough else f"{terms.seed}/{name}"
        cases = len(list(run_cases(station, lambda case: case.pattern.startswith(folders), turn)))
        station.conclude()
    report = run.save()
    problems = _problems(report, {requirement for each in names for requirement in find(each).warns})
    readings = {each["id"]: each["taken"] for each in report["readings"]}
    return VariantTrial(name, not problems, cases, problems, readings)


def try_the_extensions(terms: TrialOptions) -> VariantTrial:
    """Runs the extensions' cases on the reference. If it fails them, catching a fault shows nothing."""
    with attached(Options(seed=terms.seed)) as (run, station):
        cases = len(list(run_cases(station, lambda case: bool(extensions.owner_of(case.function)))))
        if not cases:
            cases = len(list(run_cases(station, lambda case: case.plan.role is Role.ENDPOINT, "extensions")))
    problems = _problems(run.save(), set())
    name = ", ".join(each.name for each in extensions.LOADED)
    return VariantTrial(name, not problems, cases, problems, of_extensions=True)


def run_role(faults: tuple[str, ...], folders: tuple[str, ...], terms: TrialOptions) -> Report:
    """Runs all the cases in these folders, with set-ups chosen as for a variant, and returns the report."""
    with attached(Options(faults=faults, seed=terms.seed)) as (run, station):
        turn = None if terms.thorough else str(terms.seed)
        list(run_cases(station, lambda case: case.pattern.startswith(folders), turn))
    return run.save()


def failures_of(variants: tuple[str, ...], requirements: frozenset[str]) -> list[str]:
    """Runs the cases for these requirements on the reference with the variants, and returns what fails."""
    roles = {find(name).role for name in variants} or set(Role)

    def wanted(case: Listed) -> bool:
        return case.plan.role in roles and not requirements.isdisjoint(case.plan.requirements)

    with attached(Options(variants=variants)) as (_, station):
        results = list(run_cases(station, wanted))
    return sorted(
        {each.requirement for case in results for each in case.findings if each.verdict is Verdict.FAIL}
    )
