"""Renders report.html, a single file that needs no network."""

import hashlib
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import capture_digest, digest
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import (
    MeasurementEntry,
    Report,
    RequirementEntry,
    is_of_a_pair,
    is_of_captures,
)
from mrc_conformance.report.page.evidence import Evidence
from mrc_conformance.report.page.window_plot import window_plot
from mrc_conformance.report.timeline import CAPTURE_ENDS, TEST_ENDS
from mrc_conformance.util.text import printable
from mrc_spec import catalogue
from mrc_spec.device import Capability

_UNTESTED = (Verdict.INCONCLUSIVE, Verdict.NOT_EXERCISED, Verdict.NOT_APPLICABLE, Verdict.UNTESTABLE)
_ROLES = {"req": "requestor", "rsp": "responder", "any": "either role", "ctl": "controller", "sw": "switch"}
_SWITCH_CAPABILITIES = (Capability.TRIMMING, Capability.ECMP)
_OPTIONAL = (
    "device",
    "profile",
    "seed",
    "selection",
    "gate",
    "cases",
    "readings",
    "measurements",
    "commands",
)


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """Makes a string printable. HTML escaping alone lets control characters hide or reorder text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _untested_cases(document: Report) -> dict[tuple[str, str], list[str]]:
    grouped: dict[tuple[str, str], list[str]] = {}
    for case in document.get("cases", ()):
        if case["verdict"] in _UNTESTED:
            grouped.setdefault((case["verdict"], case["reason"] or ""), []).append(case["id"])
    return grouped


def _measured(document: Report) -> dict[tuple[str, str], list[MeasurementEntry]]:
    grouped: dict[tuple[str, str], list[MeasurementEntry]] = {}
    for each in document.get("measurements", ()):
        grouped.setdefault((each["name"], each["requirement"]), []).append(each)
    return grouped


def _plots(document: Report, locate: Callable[[str], Path]) -> dict[str, str]:
    """Returns the plots in base64, by caption. They are embedded as images, which cannot run scripts."""
    experiment = experiment_of(document)
    captions = experiment.plots if experiment else capture_digest.PLOTS if document.get("paths") else {}
    paths = {caption: locate(name) for name, caption in captions.items()}
    return {
        caption: b64encode(path.read_bytes()).decode() for caption, path in paths.items() if path.is_file()
    }


def _window_plots(document: Report) -> dict[str, str]:
    """Returns a plot in base64 for each case that held the window against bounds."""
    steps: dict[str, list[MeasurementEntry]] = {}
    for each in document.get("measurements", ()):
        if "bounds" in each:
            steps.setdefault(each["case"], []).append(each)
    return {case: b64encode(window_plot(case, each)).decode() for case, each in steps.items()}


def _cards(document: Report) -> list[tuple[digest.Group, list[digest.Group]]]:
    """Returns the page's cards: the causes, then warnings on failed requirements, then waived findings."""
    failed = digest.findings_by_requirement(document, Verdict.FAIL)
    rest = [
        digest.Group(verdict, name, found)
        for verdict in (Verdict.WARN, Verdict.WAIVED)
        for name, found in digest.findings_by_requirement(document, verdict).items()
        if verdict is Verdict.WAIVED or name in failed
    ]
    return [*digest.causes(document), *((group, []) for group in rest)]


def page(document: Report, locate: Callable[[str], Path]) -> str:
    """Returns the page's HTML. `locate` finds the captures and plots that the report names."""
    environment = Environment(
        autoescape=True, finalize=_as_text, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style, script, evidence = _asset("style.css"), _asset("filters.js"), Evidence(locate)
    findings = _cards(document)
    groups = [group for cause, consequences in findings for group in (cause, *consequences)]
    sections: dict[str, list[RequirementEntry]] = {}
    for result in document["requirements"]:
        sections.setdefault(digest.section_of(result["id"]), []).append(result)
    untested = digest.reasons(document, _UNTESTED)
    return environment.from_string(_asset("template.html")).render(
        report=dict.fromkeys((*_OPTIONAL, "incidents", "earlier_incidents")) | document,
        digest=digest,
        captures=capture_digest if is_of_captures(document) else None,
        experiment=experiment_of(document),
        plots=_plots(document, locate),
        ends=CAPTURE_ENDS if is_of_captures(document) or is_of_a_pair(document) else TEST_ENDS,
        requirements=catalogue.requirements(),
        readings=catalogue.readings(),
        verdicts=list(Verdict),
        roles=_ROLES,
        capabilities=[name for name in Capability if name not in _SWITCH_CAPABILITIES],
        findings=findings,
        evidence=evidence,
        anchors={name: f"{verdict}-{name}" for verdict, name, _ in reversed(groups)},
        sections=sections,
        untested=sorted(untested.items(), key=lambda item: _UNTESTED.index(Verdict(item[0][0]))),
        untested_cases=_untested_cases(document),
        measured=_measured(document),
        window_plots=_window_plots(document),
        style=Markup(style),
        script=Markup(script),
        hashes=[
            Markup(b64encode(hashlib.sha256(text.encode()).digest()).decode()) for text in (style, script)
        ],
    )
