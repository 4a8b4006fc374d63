"""A report for the terminal: each cause as a timeline, then a summary by section."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrc_conformance.judge import Verdict
from mrc_conformance.report import capture_digest, digest, fabric_digest
from mrc_conformance.report.document import to_json
from mrc_conformance.report.record import Document
from mrc_conformance.text import printable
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
_UNEXPLAINED = (Verdict.WARN, Verdict.INCONCLUSIVE, Verdict.NOT_EXERCISED)  # by a timeline
_STDERR_LINES = 20
_CONNECTIONS_SHOWN = 8


def new_console(*, stderr: bool = False) -> Console:
    """Prints text as text: no markup, and no line broken in two."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def deliver(document: Document, out: Path | None, *, as_json: bool, brief: bool = False) -> int:
    """Prints a command's report, and returns its exit status. With JSON on stdout, the rest is on stderr."""
    if as_json:
        sys.stdout.write(to_json(document))
    show(document, new_console(stderr=as_json), out, brief=brief)
    status: int = document["exit_status"]
    return status


def finding_text(finding: Document, out: Path | None = None, other_cases: int = 0) -> str:
    requirement = catalogue.requirements()[finding["requirement"]]
    heading = f"{finding['verdict'].upper()} {requirement.id} ({requirement.level}, §{requirement.section})"
    lines = [f"{heading}: {finding['message']}", *finding["timeline"]]
    source = f"case: {finding['case']}" if "case" in finding else f"by: {capture_digest.culprit(finding)}"
    lines.append(f"  {source}" + (f", and {other_cases} more" if other_cases else ""))
    if finding.get("assumes"):
        lines.append(f"  assumes: {', '.join(finding['assumes'])}")
    if finding["evidence"]:
        lines.append(f"  evidence: {out / finding['evidence'] if out else finding['evidence']}")
    return "\n".join([*lines, f"  again: {finding['again']}"])


def show(document: Document, console: Console, out: Path | None, *, brief: bool = False) -> None:
    def say(text: str, style: str = "") -> None:
        heading, _, rest = printable(text).partition("\n")
        console.print(Text(heading, style) + Text(f"\n{rest}" if rest else ""))

    for cause, consequences in digest.causes(document):
        say(finding_text(cause.findings[0], out, len(cause.findings) - 1), _STYLES[cause.verdict])
        if consequences:
            say("  likely consequences:")
        for verdict, name, findings in consequences:
            say(f"    {verdict.upper()} {name}: {digest.versus(findings[0])}")
        console.print()
    of_captures = capture_digest.is_of_captures(document)
    if document["device"] and not brief:
        console.print(_section_table(document))
    if of_captures:
        for line in _connections(document):
            say(line)
    for line in (*_header(document), *digest.measurements(document), *(() if brief else _reasons(document))):
        say(line)
    for warning in document.get("warnings", ()):
        say(f"Warning: {warning}", _STYLES[Verdict.WARN])
    for incident in document["incidents"]:
        say(
            f"{incident['case'] + ': ' if incident['case'] else ''}{incident['message']}",
            _STYLES[Verdict.INCONCLUSIVE],
        )
        if incident["stderr"]:
            say("  the agent's last stderr:")
            for line in incident["stderr"].splitlines()[-_STDERR_LINES:]:
                say(f"  | {line}")
    for line in _gate(document):
        say(line)
    for message, names in digest.problems(document).items():
        say(f"Gate: {digest.listed(names) + ': ' if names else ''}{message}", _STYLES[Verdict.FAIL])
    for kind in sorted(document["summary"]):
        say(digest.tally(document, kind))
    if out:
        say(f"Report: {out / 'report.html'}")
    elif document["findings"]:
        each = "finding" if of_captures else "case that did not pass"
        say(f"Add --out DIR for a report and a capture of each {each}.")
    outcome, conclusion = digest.conclusion(document)
    say(conclusion, _STYLES[outcome])


def _gate(document: Document) -> Iterator[str]:
    for reason, names in digest.waivers_in_use(document).items():
        yield f"Waived: {digest.listed(names)}: {reason}"
    baseline = (document["gate"] or {}).get("baseline") or {}
    if baseline:
        yield f"Baseline: {baseline['path']}"
    for key, heading in (
        ("known", "Failed in the baseline too"),
        ("improved", "Better than in the baseline"),
    ):
        if baseline.get(key):
            yield f"{heading}: {digest.listed(baseline[key])}"


def _connections(document: Document) -> Iterator[str]:
    for name, figures in capture_digest.busiest(document, _CONNECTIONS_SHOWN):
        labelled = (" ".join(pair) for pair in zip(capture_digest.COLUMNS, figures, strict=True))
        yield f"{name}\n  {', '.join(labelled)}"
    if (more := len(document["connections"]) - _CONNECTIONS_SHOWN) > 0:
        yield f"{more:,} more connections are in the report (--json or --out)"


def _section_table(document: Document) -> Table:
    waived = document["summary"]["requirements"][Verdict.WAIVED]
    columns = [verdict for verdict in Verdict if waived or verdict is not Verdict.WAIVED]
    table = Table("section", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for verdict in columns:
        table.add_column(_HEADINGS.get(verdict, verdict), justify="right", style=_STYLES.get(verdict))
    for section, counts in digest.counts_by_section(document).items():
        if counts.total() > counts[Verdict.NOT_APPLICABLE]:
            table.add_row(f"§{section}", *(str(counts[verdict] or "") for verdict in columns))
    return table


def _header(document: Document) -> Iterator[str]:
    suite, specification, device = document["suite"], document["specification"], document["device"]
    about = [f"{suite['name']} {suite['version']}", f"{specification['name']} {specification['revision']}"]
    about += [f"profile {document['profile']['name']!r}"] if document["profile"] else []
    yield ", ".join([*about, f"seed {document['seed']}"] if "seed" in document else about)
    if capture_digest.is_of_captures(document):
        yield from capture_digest.notes(document)
    if fabric_digest.is_of_a_fabric(document):
        yield from fabric_digest.notes(document)
        unjudged = [case for case in document["cases"] if case["verdict"] == Verdict.INCONCLUSIVE]
        yield from (f"Inconclusive: {case['id']}: {case['reason']}" for case in unjudged[:_CONNECTIONS_SHOWN])
    if device:
        tested = (
            [f"planes tested: {device['planes_tested']} of {device['planes']}"] if device["planes"] else []
        )
        if switch := device.get("switch"):
            tested.append(f"switch egress ports: {', '.join(map(str, switch['ports']))}")
        yield "; ".join([f"Device: {device['name']!r}", *tested])
        yield from (f"The agent says: {note}" for note in device.get("notes", ()))
    if document["readings"]:
        yield "Readings: " + ", ".join(
            f"{each['id']} {'/'.join(each['taken'])}" for each in document["readings"]
        )


def _reasons(document: Document) -> Iterator[str]:
    judged = document["device"] or document.get("frames", {}).get("mrc")
    for (verdict, reason), names in digest.reasons(document, _UNEXPLAINED).items() if judged else ():
        yield f"{verdict.replace('-', ' ').capitalize()}: {digest.listed(names)}: {reason}"
