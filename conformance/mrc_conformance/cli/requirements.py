"""`mrc requirements`"""

import argparse
import json
import textwrap
from dataclasses import asdict
from typing import Any

from mrc_conformance.judge import drafts
from mrc_conformance.judge.drafts import requirement_id
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.suite.inventory import cases_by_requirement
from mrc_spec import catalogue
from mrc_spec.catalogue import Reading, Requirement


def main(arguments: argparse.Namespace) -> int:
    drafts.adopt(arguments.spec)
    if arguments.readings:
        readings = catalogue.readings().values()
        entries = [asdict(reading) | {"warns": sorted(reading.warns)} for reading in readings]
        print(json.dumps(entries, indent=1) if arguments.json else "\n\n".join(map(_reading_text, readings)))
        return 0
    ids = [requirement_id(typed) for typed in arguments.ids] or catalogue.requirements()
    entries = [_entry(catalogue.requirements()[name]) for name in ids]
    entries = [entry for entry in entries if arguments.role in (None, entry["role"])]
    if arguments.json:
        print(json.dumps(entries, indent=1))
    elif arguments.ids:
        print("\n\n".join(map(_full_text, entries)))
    else:
        print(f"{'id':<15} {'level':<6} role cases faults  statement")
        for entry in entries:
            cases, faults = len(entry["cases"]), len(entry["faults"])
            name = f"{entry['id']:<15} {entry['level']:<6} {entry['role']:<4}"
            print(f"{name} {cases:5} {faults:6}  {entry['statement']}")
        counts = [sum(bool(entry[key]) for entry in entries) for key in ("cases", "faults", "untestable")]
        print(
            "{} requirements: {} with cases, {} with a seeded fault, {} untestable".format(
                len(entries), *counts
            )
        )
    return 0


def _entry(requirement: Requirement) -> dict[str, Any]:
    return asdict(requirement) | {
        "section": requirement.section,
        "cases": cases_by_requirement().get(requirement.id, []),
        "faults": [change.name for change in CHANGES.values() if change.requirement == requirement.id],
    }


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def _reading_text(reading: Reading) -> str:
    options = [f"{option} (warns)" if option in reading.warns else option for option in reading.options]
    parts = [f"The text: {reading.text}", f"Accepted: {reading.accepted}"]
    parts += [f"Options: {', '.join(options)}"] if options else []
    parts += [f"Settled in {reading.revision}: {reading.settled}"] if reading.settled else []
    return "\n".join([f"{reading.id}: {reading.subject}", *map(_paragraph, parts)])


def _full_text(entry: dict[str, Any]) -> str:
    lines = [
        f"{entry['id']} ({entry['level']}, {entry['role']}, §{entry['section']})",
        _paragraph(entry["statement"]),
    ]
    lines += [_paragraph(f"Untestable: {entry['untestable']}")] if entry["untestable"] else []
    lines += [_paragraph(f"Source: {entry['source']}")] if entry["source"] else []
    for key in ("needs", "cases", "faults"):
        lines += [f"  {key[:-1] if key != 'needs' else key}: {name}" for name in entry[key]]
    return "\n".join([*lines, *(_reading_text(catalogue.readings()[name]) for name in entry["readings"])])
