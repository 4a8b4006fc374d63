"""A story as YAML. docs/exploring.md describes the format."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.runner.exploration import expecting
from mrc_conformance.runner.exploration.playing import VOCABULARY
from mrc_conformance.runner.exploration.story import Side, Step, Story
from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.text import printable
from mrc_conformance.util.typed_yaml import Parser, Value, choice, integer
from mrc_spec import psn
from mrc_spec.constants import PMTUS

FORMAT = 1
MAX_STEPS = 200
_NUMBERS = {"packets": integer(1, 127), "last_bytes": integer(0, PMTUS[-1]), "plane": integer(0, 31)}


def _step_text(side: Side, step: Step) -> str:
    choices = VOCABULARY[side][step.name]
    unusual = {
        field: step.fields[field]
        for field in choices
        if step.fields.get(field, choices[field][0]) != choices[field][0]
    }
    pairs = ", ".join(f"{field}: {str(value).lower()}" for field, value in unusual.items())
    return f"  - {step.name}: {{{pairs}}}" if pairs else f"  - {step.name}"


def to_text(story: Story, remark: str) -> str:
    lines = [f"# {line}" for line in textwrap.wrap(printable(" ".join(remark.split())), 108)]
    lines += [
        f"format: {FORMAT}",
        f"role: {story.role}",
        f"envelope: {story.envelope}",
        f"pmtu: {story.pmtu}",
    ]
    lines += [f"first_psn: 0x{story.first_psn:06X}", *["short_timer: true"] * story.short_timer]
    lines += [f"seed: {story.seed}", "steps:" if story.steps else "steps: []"]
    return "\n".join([*lines, *(_step_text(story.role, step) for step in story.steps), ""])


def _pick(value: Value) -> int:
    what = "a whole number: 0 for the oldest, -1 for the newest"
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,4}", text := value.text(what)) else value.expected(what)


def _field(name: str, choices: Sequence[Any]) -> Parser[Any]:
    if isinstance(choices[0], bool):
        return typed.boolean
    return choice(choices) if isinstance(choices[0], str) else _NUMBERS.get(name, _pick)


def _step(side: Side, value: Value) -> Step:
    known = VOCABULARY[side]
    if isinstance(value.node, yaml.ScalarNode):
        return Step(choice(known)(value), {})
    if not (isinstance(value.node, yaml.MappingNode) and len(value.node.value) == 1):
        value.expected("a step: its name, or its name and its fields")
    ((key, node),) = value.node.value
    name = choice([*known, expecting.EXPECT])(Value(key, value.file, value.key))
    fields = Value(node, value.file, f"{value.key}.{name}")
    if name == expecting.EXPECT:
        return Step(name, expecting.parse(fields))
    parsers = {field: _field(field, choices) for field, choices in known[name].items()}
    return Step(name, {} if fields.blank else typed.mapping(parsers)(fields))


def load_story(path: Path) -> Story:
    """Raises UsageError with the file, line and key."""
    root, _ = typed.read(path)
    parsers: dict[str, Parser[Any]] = {
        "format": typed.format_version(FORMAT),
        "role": choice(Side),
        "envelope": choice(Encapsulation),
        "pmtu": typed.one_of(PMTUS),
        "first_psn": integer(0, psn.MODULUS - 1),
        "short_timer": typed.boolean,
        "seed": integer(0, (1 << 64) - 1),
    }
    entries = root.entries([*parsers, "steps"])
    values = {key: parsers[key](entry) for key, entry in entries.items() if key != "steps"}
    values.pop("format", None)
    for key in ("role", "steps"):
        if key not in entries:
            root.fail(f"{key}: missing; expected a file that `mrc explore` wrote, or one like it")
    if len(items := entries["steps"].items()) > MAX_STEPS:
        entries["steps"].fail(f"over the limit of {MAX_STEPS} steps")
    return Story(steps=tuple(_step(values["role"], item) for item in items), **values)
