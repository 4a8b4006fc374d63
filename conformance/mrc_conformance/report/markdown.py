"""Renders summary.md: the outcome on one screen, for a CI job's page or a pull request."""

import re
from collections.abc import Iterable, Iterator

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import capture_digest, digest, fabric_digest
from mrc_conformance.report.model import CaptureReport, Report, is_of_a_fabric, is_of_captures
from mrc_conformance.util.text import printable

# These limits keep a summary well under GitHub's limit of 1 MiB for a step.
_MOST_ITEMS = 100
_MOST_EXCUSED = 12
_LONGEST_TEXT = 400


def _literal(text: object) -> str:
    """Returns the text as a code span, so that nothing in it becomes markup, a link or a mention."""
    shown = " ".join(printable(str(text)).split())
    shown = shown if len(shown) <= _LONGEST_TEXT else f"{shown[:_LONGEST_TEXT]}..."
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    return f"{fence} {shown} {fence}"


def _section(heading: str, items: Iterable[str]) -> Iterator[str]:
    listed = list(items)
    if listed:
        more = [f"and {len(listed) - _MOST_ITEMS} more"] if len(listed) > _MOST_ITEMS else []
        yield f"### {heading}"
        yield "\n".join(f"- {item}" for item in [*listed[:_MOST_ITEMS], *more])


def _grouped(groups: Iterable[tuple[str, list[str]]]) -> Iterator[str]:
    for text, names in groups:
        yield f"{digest.listed(names, 12)}: {_literal(text)}" if names else _literal(text)


def _findings(document: Report, verdict: Verdict) -> Iterator[str]:
    baseline = digest.baseline_of(document)
    known = baseline["known"] if baseline else []
    for cause, consequences in (each for each in digest.causes(document) if each[0].verdict is verdict):
        name, (clearest, *others) = cause.requirement, cause.findings
        count = f" (and {len(others)} more)" if others else ""
        old = ", as in the baseline" if name in known else ""
        again = f"\\\n  again: {_literal(clearest['again'])}" if clearest.get("again") else ""
        by = f", by {_literal(capture_digest.culprit(clearest))}" if "side" in clearest else ""
        beneath = "".join(
            f"\n  - likely consequence, {each.verdict} {each.requirement}: "
            f"{_literal(digest.versus(each.findings[0]))}"
            for each in consequences
        )
        also = "".join(f"\n  - also: {_literal(each)}" for each in clearest.get("also", ()))
        yield f"**{name}**{old}: {_literal(digest.versus(clearest))}{by}{count}{again}{also}{beneath}"


def _waived(document: Report) -> Iterator[str]:
    for reason, names in digest.waivers_in_use(document).items():
        excused = digest.excused(document, reason)[:_MOST_EXCUSED]
        beneath = "".join(f"\n  - excused: {_literal(line)}" for line in excused)
        yield f"{digest.listed(names, 12)}: {_literal(reason)}{beneath}"


def _reasons(document: Report, verdict: Verdict) -> Iterator[str]:
    return _grouped((reason, names) for (_, reason), names in digest.reasons(document, [verdict]).items())


def _about_captures(document: CaptureReport) -> list[str]:
    return [*capture_digest.notes(document), *(f"Warning: {each}" for each in document["warnings"])]


def summary(document: Report) -> str:
    device, notice = document.get("device"), document.get("notice")
    about = [f"Device {_literal(device['name'])}"] if device else []
    about += [f"Capture {_literal(capture_digest.subject(document))}"] if is_of_captures(document) else []
    about += [f"profile {_literal(document['profile']['name'])}"] if document["profile"] else []
    about += [f"seed {document['seed']}"] if "seed" in document else []
    baseline = digest.baseline_of(document)
    about += [f"against the baseline {_literal(baseline['path'])}"] if baseline else []
    incidents = (_literal(incident["message"]) for incident in document.get("incidents", ()))
    blocks = [
        *([f"**Not the published specification.** {_literal(notice)}"] if notice else []),
        f"## MRC conformance: {digest.conclusion(document)[1]}",
        ", ".join([*about, digest.suite(document)]) + ".",
        "\n".join(f"- {digest.tally(document, kind)}" for kind in document["summary"]),
        *_section("Failures", _findings(document, Verdict.FAIL)),
        *_section("Warnings", [*_findings(document, Verdict.WARN), *_reasons(document, Verdict.WARN)]),
        *_section(
            "The capture", map(_literal, _about_captures(document)) if is_of_captures(document) else ()
        ),
        *_section(
            "The fabric",
            map(_literal, fabric_digest.notes(document)) if is_of_a_fabric(document) else (),
        ),
        *_section("The gate", _grouped(digest.problems(document).items())),
        *_section("Incidents", incidents),
        *_section("Waived", _waived(document)),
        *_section("Inconclusive", _reasons(document, Verdict.INCONCLUSIVE)),
        *_section("Not exercised", _reasons(document, Verdict.NOT_EXERCISED)),
    ]
    return "\n\n".join(blocks) + "\n"
