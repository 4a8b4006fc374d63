"""Finds which lawful devices a draft of the specification would fail, by running them."""

from functools import partial

from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.selfcheck.pool import run_all
from mrc_conformance.tools.selfcheck.trials import failures_of
from mrc_spec import catalogue
from mrc_spec.catalogue import Draft

REFERENCE = "the reference itself"
# For each of these readings, a further requirement whose cases reveal the option that a device takes. Every
# option meets that requirement, so the catalogue does not link it to the reading.
_ALSO_SHOWN_FOR = {
    "R7": "MRC-7.5.3-2",
    "R15": "MRC-6.3.1-4",
    "R16": "MRC-6.3.1-4",
    "R26": "MRC-6.2.3-3",
    "R34": "MRC-7.5-2",
}


def tightened(draft: Draft) -> frozenset[str]:
    """Returns the requirements whose level the draft raises, or whose readings it settles."""
    published = catalogue.published_requirements()
    return frozenset(
        name
        for name, each in catalogue.requirements().items()
        if not each.untestable
        and (each.level.binding > published[name].level.binding or draft.readings.keys() & each.readings)
    ) | {_ALSO_SHOWN_FOR[name] for name in draft.readings.keys() & _ALSO_SHOWN_FOR}


def no_longer_passing(draft: Draft) -> dict[str, list[str]]:
    """Returns, for each variant, the requirements that it fails in the cases that the draft affects."""
    if not (requirements := tightened(draft)):
        return {}
    devices = {REFERENCE: (), **{name: (name,) for name, each in CHANGES.items() if not each.requirement}}
    failures = run_all([partial(failures_of, variants, requirements) for variants in devices.values()])
    return {name: failed for name, failed in zip(devices, failures, strict=True) if failed}
