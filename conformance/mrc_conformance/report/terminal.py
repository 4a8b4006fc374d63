"""Renders a report for the terminal: each cause with its timeline, then a summary by section."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import capture_digest, digest
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import (
    CaptureReport,
    FindingEntry,
    Report,
    is_of_captures,
    is_simulated,
)
from mrc_conformance.util.private_output import Entry
from mrc_conformance.util.text import as_typed, one_line
from mrc_spec import catalogue

_HEADINGS = {
    Verdict.INCONCLUSIVE: "inconcl.",
    Verdict.NOT_APPLICABLE: "n/a",
    Verdict.NOT_EXERCISED: "not exercised",
}
_STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "bold red",
    Verdict.WARN: "yellow",
    Verdict.WAIVED: "cyan",
    Verdict.INCONCLUSIVE: "magenta",
}
# A requirement with one of these verdicts may have no timeline, so its reason is printed.
_UNEXPLAINED = (Verdict.WARN, Verdict.INCONCLUSIVE, Verdict.NOT_EXERCISED)
_PRIVATE_LINES = 20
_PATHS_SHOWN = 8
_CONNECTIONS_SHOWN = 8


@dataclass(frozen=True)
class View:
    """What the terminal shows in addition to the report itself."""

    out: Path | None = None
    places: Sequence[str] = ()  # lines that say where the output files are
    whole_options: Mapping[str, str] = field(default_factory=dict)  # full forms of the options in `again`
    brief: bool = False


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raises the error. rich would exit with status 1, which here means that a requirement failed."""
        raise BrokenPipeError


def new_console(*, stderr: bool = False) -> Console:
    """Returns a console that prints text literally, with no markup and no line wrapping."""
    file = sys.stderr if stderr else sys.stdout
    return _Console(file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)


def aside(line: str) -> None:
    """Prints a line of progress on stderr. A run goes on even if nobody can read it."""
    with suppress(OSError):
        print(one_line(line), file=sys.stderr)


def show_private(entry: Entry) -> None:
    aside(f"From {entry.source}:")
    for line in entry.text.splitlines()[-_PRIVATE_LINES:]:
        aside(f"  | {line}")


def finding_text(finding: FindingEntry, out: Path | None = None, other_cases: int = 0) -> str:
    requirement = catalogue.requirements()[finding["requirement"]]
    heading = f"{finding['verdict'].upper()} {requirement.id} ({requirement.level}, {requirement.place})"
    lines = [f"{heading}: {finding['message']}", *finding["timeline"]]
    source = f"case: {finding['case']}" if "case" in finding else f"by: {capture_digest.culprit(finding)}"
    lines.append(f"  {source}" + (f", and {other_cases} more" if other_cases else ""))
    lines += [f"  also: {message}" for message in finding.get("also", ())]
    if value := finding.get("depends_on"):
        lines.append(f"  depends on: {value}")
    if "time_ns" in finding:
        lines.append(f"  simulated time: {finding['time_ns']} ns")
    if rule := finding.get("rule"):
        lines.append(f"  rule: {rule['name']}")
    if finding.get("assumes"):
        lines.append(f"  assumes: {', '.join(finding['assumes'])}")
    if finding["evidence"]:
        lines.append(f"  evidence: {as_typed(out / finding['evidence']) if out else finding['evidence']}")
    if finding["again"]:
        lines.append(f"  again: {finding['again']}")
    return "\n".join(map(one_line, lines))


def _with_whole_options(finding: FindingEntry, view: View) -> FindingEntry:
    again = finding["again"]
    for short, whole in view.whole_options.items():
        again = again.replace(short, whole, 1)
    return finding | {"again": again}


def show(document: Report, console: Console, view: View) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(one_line(text), style))

    if notice := document.get("notice"):
        say(notice, _STYLES[Verdict.WARN])
    for cause, consequences in digest.causes(document):
        clearest = _with_whole_options(cause.findings[0], view)
        heading, *lines = finding_text(clearest, view.out, len(cause.findings) - 1).split("\n")
        say(heading, _STYLES[cause.verdict])
        for line in lines:
            say(line)
        if consequences:
            say("  likely consequences:")
        for verdict, name, findings in consequences:
            say(f"    {verdict.upper()} {name}: {digest.versus(findings[0])}")
        console.print()
    if document["device"] and not view.brief:
        console.print(_section_table(document))
    for line in _connections(document) if is_of_captures(document) else ():
        say(line)
    for line in (
        *_header(document),
        *digest.measurements(document),
        *(() if view.brief else _reasons(document)),
    ):
        say(line)
    for warning in document["warnings"] if is_of_captures(document) else ():
        say(f"Warning: {warning}", _STYLES[Verdict.WARN])
    for incident in document["incidents"]:
        case = f"{incident['case']}: " if incident["case"] else ""
        say(case + incident["message"], _STYLES[Verdict.INCONCLUSIVE])
    for line in _gate(document):
        say(line)
    for message, names in digest.problems(document).items():
        say(f"Gate: {digest.listed(names) + ': ' if names else ''}{message}", _STYLES[Verdict.FAIL])
    for line in (*(digest.tally(document, kind) for kind in sorted(document["summary"])), *view.places):
        say(line)
    if document["findings"] and not view.out:
        each = "finding" if is_of_captures(document) else "case that did not pass"
        say(f"Add --out DIR for a report and a capture of each {each}.")
    outcome, conclusion = digest.conclusion(document)
    say(conclusion, _STYLES[outcome])


def _gate(document: Report) -> Iterator[str]:
    for reason, names in digest.waivers_in_use(document).items():
        yield f"Waived: {digest.listed(names)}: {' '.join(reason.split())}"
        yield from (f"  excused: {line}" for line in digest.excused(document, reason))
    if baseline := digest.baseline_of(document):
        yield f"Baseline: {baseline['path']}"
        if baseline["known"]:
            yield f"Failed in the baseline too: {digest.listed(baseline['known'])}"
        if baseline["improved"]:
            yield f"Better than in the baseline: {digest.listed(baseline['improved'])}"


def _connections(document: CaptureReport) -> Iterator[str]:
    for name, figures in capture_digest.busiest(document, _CONNECTIONS_SHOWN):
        labelled = (" ".join(pair) for pair in zip(capture_digest.COLUMNS, figures, strict=True))
        yield name
        yield f"  {', '.join(labelled)}"
    if (more := len(document["connections"]) - _CONNECTIONS_SHOWN) > 0:
        yield f"{more:,} more connections are in the report (--json or --out)"
    if rows := capture_digest.worst_paths(document, _PATHS_SHOWN):
        table = [list(capture_digest.PATH_COLUMNS), *rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        yield from ("", f"Paths, worst first ({len(rows)} of {len(document['paths']):,}):")
        yield from ("  " + "  ".join(map(str.rjust, row, widths)) for row in table)


def _section_table(document: Report) -> Table:
    waived = document["summary"]["requirements"][Verdict.WAIVED]
    columns = [verdict for verdict in Verdict if waived or verdict is not Verdict.WAIVED]
    table = Table("section", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for verdict in columns:
        table.add_column(_HEADINGS.get(verdict, verdict), justify="right", style=_STYLES.get(verdict))
    for section, counts in digest.counts_by_section(document).items():
        if counts.total() > counts[Verdict.NOT_APPLICABLE]:
            table.add_row(section, *(str(counts[verdict] or "") for verdict in columns))
    return table


def _header(document: Report) -> Iterator[str]:
    specification, device = document["specification"], document["device"]
    about = [digest.suite(document), f"{specification['name']} {specification['revision']}"]
    about += [f"profile {document['profile']['name']!r}"] if document["profile"] else []
    yield ", ".join([*about, f"seed {document['seed']}"] if "seed" in document else about)
    if is_of_captures(document):
        yield from capture_digest.notes(document)
    if experiment := experiment_of(document):
        yield from experiment.notes
        unjudged = [case for case in document["cases"] if case["verdict"] == Verdict.INCONCLUSIVE]
        yield from (f"Inconclusive: {case['id']}: {case['reason']}" for case in unjudged[:_CONNECTIONS_SHOWN])
    if device:
        tested = (
            [f"planes tested: {device['planes_tested']} of {device['planes']}"] if device["planes"] else []
        )
        if switch := device.get("switch"):
            tested.append(f"switch egress ports: {', '.join(map(str, switch['ports']))}")
        yield "; ".join([f"Device: {device['name']!r}", *tested])
        yield from digest.bed_notes(document)
        yield from (f"The agent says: {note}" for note in device.get("notes", ()))
    if is_simulated(document) and document["frames"]:
        yield f"Simulated: {digest.duration(document['simulated_ns'])}, with {document['frames']:,} frames"
    if coverage := document.get("coverage"):
        hit, bins = len(coverage["hit"]), len(coverage["hit"]) + len(coverage["missed"])
        others = "; the report says why not the others" if coverage["missed"] else ""
        yield f"Coverage: {hit} of {bins} bins were hit{others}"
    if document["readings"]:
        yield "Readings: " + ", ".join(
            f"{each['id']} {'/'.join(each['taken'])}" for each in document["readings"]
        )


def _reasons(document: Report) -> Iterator[str]:
    judged = document["device"] or (is_of_captures(document) and document["frames"]["mrc"])
    for (verdict, reason), names in digest.reasons(document, _UNEXPLAINED).items() if judged else ():
        yield f"{verdict.replace('-', ' ').capitalize()}: {digest.listed(names)}: {reason}"
