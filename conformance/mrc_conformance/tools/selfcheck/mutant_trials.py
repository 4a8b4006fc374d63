"""Runs the suite on a mutant of the reference, until the first case that does not pass."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.runner.options import Options
from mrc_conformance.suite.changes import find
from mrc_conformance.tools.selfcheck.mutants import Mutant, applied
from mrc_conformance.tools.selfcheck.survivors import Label, label_of
from mrc_conformance.tools.selfcheck.trials import attached, folders_for, run_cases

_CPU_SECONDS_FOR_A_CASE = 30
# Code that the built-in set-up does not use, by the start of a mutant's name, and the variants that use it.
OTHER_SET_UPS = {
    "acknowledging:SackPolicy.schedule:": ("merged-sacks",),
    "config:Config.planes:": ("no-multi-plane",),
    "controller:Controller.create_cc_profile:": ("no-nscc",),
    "controller:Controller.create_ev_profile:": ("no-explicit-ev",),
    "endpoint:Endpoint._check:": ("structured-evs-on-ipv6-only",),
    "endpoint_ops:EndpointOps.order:": ("no-ev-probe", "no-port-status"),
    "framing:Framer.parse:": ("on-vlans",),
    "paths.planes:": ("paced",),
    "paths.selection:Selector.choose:": ("paced",),
    "policy.take_over:": ("paced",),
    "responder:Responder.deadlines:": ("merged-sacks",),
    "sending.requestor:Requestor.send_one:": ("paced",),
    "switching.forwarding:Forwarder.ev:": ("switch-port-high-entropy",),
    "switching.queues:EgressPort.admits:": ("switch-without-a-buffer",),
    "switching.queues:EgressPort.consider_marking:": ("switch-without-ecn",),
    "switching.queues:link_header_size:": ("switch-on-vlans",),
    "validation:Validator.p_keys_match:": ("limited-member",),
}


class Fate(StrEnum):
    FAILED = "failed"
    WARNED = "warned"
    STOPPED = "stopped"  # It crashed, hung or left a case inconclusive, so that a run would exit with 3.
    UNEXERCISED = "unexercised"  # Nothing was wrong, but a case that the reference passes could not be run.
    SURVIVED = "survived"


@dataclass
class MutantTrial:
    name: str
    line: int
    before: str
    after: str
    fate: Fate
    by: str | None  # the requirement, or the case that was stopped or not exercised
    variant: str | None  # the other set-up in which it met that fate
    label: Label | None = None
    reason: str | None = None  # for the label

    @property
    def caught(self) -> bool:
        return self.fate not in (Fate.UNEXERCISED, Fate.SURVIVED)

    @property
    def is_harmless(self) -> bool:
        return self.label not in (None, Label.HOLE)


class _Hung(BaseException):
    """It is no Exception, so that nothing on the way takes it for a fault of the suite's and goes on."""


@contextmanager
def _watchdog() -> Iterator[None]:
    def hung(*_: object) -> None:
        raise _Hung

    def report_others(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is not _Hung:
            earlier_hook(unraisable)

    earlier = signal.signal(signal.SIGPROF, hung)
    earlier_hook, sys.unraisablehook = sys.unraisablehook, report_others
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
        sys.unraisablehook = earlier_hook


def _restart_the_watchdog() -> None:
    # The signal repeats, because one that lands in a callback of the garbage collector is swallowed.
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_FOR_A_CASE, 1)


def _first_sign(mutant: Mutant, options: Options, unexercised: set[str]) -> tuple[Fate, str | None]:
    """Adds the cases that were not exercised to `unexercised`."""
    expected = {(Verdict.WARN, each) for name in options.variants for each in find(name).warns}
    folders = folders_for({mutant.module.partition(".")[0]})
    _restart_the_watchdog()
    with attached(options) as (run, station):
        # Most mutants show in any set-up, so each case first runs in just one, and then in the others.
        passes = (
            run_cases(
                station,
                lambda case: case.pattern.startswith(folders),
                turn,
                lambda each: each not in run.record.cases,
            )
            for turn in (mutant.name, None)
        )
        for case in chain.from_iterable(passes):
            _restart_the_watchdog()
            findings = [each for each in case.findings if (each.verdict, each.requirement) not in expected]
            for verdict, fate in ((Verdict.FAIL, Fate.FAILED), (Verdict.WARN, Fate.WARNED)):
                if found := [each.requirement for each in findings if each.verdict is verdict]:
                    return fate, found[0]
            if case.verdict is Verdict.INCONCLUSIVE:
                return Fate.STOPPED, case.id
            if case.verdict is Verdict.NOT_EXERCISED:
                unexercised.add(case.id)
    return (Fate.STOPPED if run.record.incidents else Fate.SURVIVED), None


def _first_that_the_reference_passes(case_ids: set[str], options: Options) -> str | None:
    with attached(options) as (_, station):
        cases = run_cases(station, lambda _: True, takes=case_ids.__contains__)
        return next((case.id for case in cases if case.verdict is Verdict.PASS), None)


def _fate_of(mutant: Mutant, options: Options) -> tuple[Fate, str | None]:
    unexercised: set[str] = set()
    with applied(mutant), _watchdog():
        try:
            fate, by = _first_sign(mutant, options, unexercised)
        except (Exception, _Hung):  # The built-in reference runs in this process.
            fate, by = Fate.STOPPED, None
    if fate is Fate.SURVIVED and (by := _first_that_the_reference_passes(unexercised, options)):
        fate = Fate.UNEXERCISED
    return fate, by


def try_mutant(mutant: Mutant, seed: int) -> MutantTrial:
    others = [
        name for start, names in OTHER_SET_UPS.items() if mutant.name.startswith(start) for name in names
    ]
    for variant in (None, *others):
        fate, by = _fate_of(mutant, Options(seed=seed, variants=(variant,) if variant else ()))
        if fate is not Fate.SURVIVED:
            break
    else:
        variant = None
    return MutantTrial(
        mutant.name, mutant.line, mutant.before, mutant.after, fate, by, variant, *label_of(mutant)
    )
