"""Loads and validates a waiver file."""

import re
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

import yaml

from mrc_conformance.judge.drafts import requirement_id
from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.typed_yaml import Value

FORMAT = 1
MOST_WAIVERS = 10_000  # after each entry's lists have been expanded


@dataclass(frozen=True)
class Waiver:
    """Excuses one requirement in the cases that fit one pattern. An entry in a file may expand to several."""

    requirement: str
    cases: str | None
    reason: str
    expires: date | None  # the last day on which it holds
    place: str
    matching: str | None = None

    def matches(self, message: str) -> bool:
        """Whether `matching` occurs anywhere in the message. Letter case is ignored, and * is a wildcard."""
        rest = _plain(message)
        for part in _plain(self.matching or "").split("*"):
            if part not in rest:
                return False
            rest = rest[rest.index(part) + len(part) :]
        return True

    def covers(self, case_id: str) -> bool:
        """Whether `cases` matches this case. The pattern may omit the role and the set-up in brackets."""
        if self.cases is None:
            return True
        pattern = self.cases if "/" in self.cases else f"*/{self.cases}"
        if "[" not in case_id:
            pattern = pattern.partition("[")[0]
        pattern = re.sub(r"[\[?]", r"[\g<0>]", pattern)
        return fnmatchcase(case_id, pattern) or fnmatchcase(case_id.partition("[")[0], pattern)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _patterns(value: Value) -> tuple[str, ...]:
    """Parses `matching`. A message may contain commas, so several patterns must be given as a YAML list."""
    what = "a part of a finding's message, in which * stands for anything"
    items = value.items() if isinstance(value.node, yaml.SequenceNode) else [value]
    return tuple(dict.fromkeys(map(_words(what), items)))


def _requirement(value: Value) -> str:
    text = value.text("a requirement's id")
    try:
        return requirement_id(text)
    except UsageError as error:
        value.fail(str(error))


def _words(what: str) -> typed.Parser[str]:
    return lambda value: value.text(what) or value.expected(what)


def _date(value: Value) -> date:
    what = "a date as YYYY-MM-DD"
    parts = re.fullmatch(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})", value.text(what))
    try:
        return date(*map(int, parts.groups())) if parts else value.expected(what)
    except ValueError:
        value.expected(what)


_ENTRY = typed.mapping(
    {
        "requirement": typed.list_of(_requirement),
        "cases": typed.list_of(_words("a case's id, in which * stands for anything")),
        "reason": _words("the reason for the waiver"),
        "matching": _patterns,
        "expires": _date,
    },
    never_blank=("cases", "matching", "expires"),
)


def load_waivers(path: Path) -> list[Waiver]:
    """Loads a waiver file. A UsageError gives the file, line and key at fault."""
    entries = typed.read(path)[0].entries(("format", "waivers"))
    if "format" in entries:
        typed.format_version(FORMAT)(entries["format"])
    waivers: list[Waiver] = []
    for item in entries["waivers"].items() if "waivers" in entries else ():
        fields = _ENTRY(item)
        for key in ("requirement", "reason"):
            if not fields.get(key):
                item.fail(f"{key}: missing; every waiver has one")
        for key in ("cases", "matching"):
            if fields.get(key) == ():
                item.fail(f"{key}: expected at least one; leave the key out to waive them all")
        lists = fields["requirement"], fields.get("cases", (None,)), fields.get("matching", (None,))
        for requirement, cases, matching in product(*lists):
            waivers.append(
                Waiver(requirement, cases, fields["reason"], fields.get("expires"), item.place, matching)
            )
            if len(waivers) > MOST_WAIVERS:
                item.fail(
                    f"with their lists multiplied out, the waivers are over the limit of {MOST_WAIVERS:,}"
                )
    return waivers
