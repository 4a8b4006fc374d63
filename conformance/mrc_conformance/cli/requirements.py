"""`mrc requirements`"""

import argparse
import json
import textwrap
from dataclasses import asdict
from functools import cache
from typing import Any

from mrc_conformance.judge.drafts import requirement_id
from mrc_conformance.judge.registry import all_rules
from mrc_conformance.suite import sources, topics
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.suite.inventory import all_cases, cases_by_requirement
from mrc_conformance.vector_files import folder
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import catalogue
from mrc_spec.catalogue import Reading, Requirement

_VECTORS_SHOWN = 8


def main(arguments: argparse.Namespace) -> int:
    if arguments.readings:
        readings = catalogue.readings().values()
        entries = [asdict(reading) | {"warns": sorted(reading.warns)} for reading in readings]
        print(json.dumps(entries, indent=1) if arguments.json else "\n\n".join(map(_reading_text, readings)))
        return 0
    ids = [requirement_id(typed) for typed in arguments.ids] or catalogue.requirements()
    entries = [_entry(catalogue.requirements()[name]) for name in ids]
    entries = [entry for entry in entries if arguments.role in (None, entry["role"])]
    if arguments.ids:
        entries = [entry | _details(entry) for entry in entries]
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


def _details(entry: dict[str, Any]) -> dict[str, Any]:
    """Reading the source and the vectors is slow, so this is only for requirements that were named."""
    topic = topics.topic_of(catalogue.requirements()[entry["id"]])
    rules = [each for each in all_rules() if each.requirement == entry["id"]]
    code = {name: all_cases()[name] for name in entry["cases"]}
    code |= {name: source for name in entry["faults"] if (source := CHANGES[name].source)}
    return {
        "folder": f"mrc_conformance/suite/{topic}" if topic else None,
        "rules": [
            {
                "name": each.check.__name__,
                "defined_in": sources.location(each.check),
                "description": sources.description(each),
                "in_a_capture": str(each.needs) if each.judges_captures else None,
            }
            for each in rules
        ],
        "defined_in": {name: sources.location(each) for name, each in code.items()},
        "vectors": [vector["id"] for vector in _vectors() if entry["id"] in vector["requirements"]],
    }


@cache
def _vectors() -> list[Entry]:
    return list(folder.read(folder.INSTALLED).by_id.values())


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
        f"{entry['id']} ({entry['level']}, {entry['role']}, {catalogue.requirements()[entry['id']].place})",
        _paragraph(entry["statement"]),
    ]
    lines += [_paragraph(f"Untestable: {entry['untestable']}")] if entry["untestable"] else []
    lines += [_paragraph(f"Source: {entry['source']}")] if entry["source"] else []
    lines += [f"  needs: {name}" for name in entry["needs"]]
    lines += [f"  folder: {entry['folder']}"] if entry["folder"] else []
    for rule in entry["rules"]:
        lines.append(f"  rule: {rule['name']}  ({rule['defined_in']})")
        lines += textwrap.wrap(rule["description"], 100, initial_indent="    ", subsequent_indent="    ")
        lines.append(f"    in a capture: {rule['in_a_capture'] or 'not judged'}")
    for kind in ("case", "fault"):
        for name in entry[f"{kind}s"]:
            place = entry["defined_in"].get(name)
            lines.append(f"  {kind}: {name}  ({place})" if place else f"  {kind}: {name}")
    if vectors := entry["vectors"]:
        more = len(vectors) - _VECTORS_SHOWN
        rest = f", and {more} more that --json lists" if more > 0 else ""
        lines.append(_paragraph(f"vectors: {', '.join(vectors[:_VECTORS_SHOWN])}{rest}"))
    return "\n".join([*lines, *(_reading_text(catalogue.readings()[name]) for name in entry["readings"])])
