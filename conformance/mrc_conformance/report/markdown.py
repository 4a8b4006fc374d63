"""Renders summary.md: the outcome on one screen, for a CI job's page or a pull request."""

import re
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import capture_digest, digest
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import Report, is_of_captures
from mrc_conformance.util.text import printable

_LONGEST_TEXT = 400


def _literal(text: object) -> str:
    """Returns the text as a code span, so that nothing in it becomes markup, a link or a mention."""
    shown = " ".join(printable(str(text)).split())
    shown = shown if len(shown) <= _LONGEST_TEXT else f"{shown[:_LONGEST_TEXT]}..."
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    return f"{fence} {shown} {fence}"


def summary(document: Report) -> str:
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["literal"] = _literal
    template = files(__package__).joinpath("summary.md.j2").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        report=document,
        digest=digest,
        Verdict=Verdict,
        baseline=digest.baseline_of(document),
        captures=capture_digest if is_of_captures(document) else None,
        experiment=experiment_of(document),
    )
