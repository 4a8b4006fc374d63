"""The keys of a waiver file."""

import re
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path

from mrc_conformance.errors import UsageError
from mrc_conformance.options import requirement_id
from mrc_conformance.profile import typed_yaml as typed
from mrc_conformance.profile.typed_yaml import Value

FORMAT = 1


@dataclass(frozen=True)
class Waiver:
    """One requirement in the cases that fit one pattern. An entry of a file may stand for several."""

    requirement: str
    cases: str | None
    reason: str
    expires: date | None  # the last day on which it holds
    place: str

    def covers(self, case_id: str) -> bool:
        """A pattern may leave out the role, and the set-up in brackets."""
        if self.cases is None:
            return True
        pattern = self.cases if "/" in self.cases else f"*/{self.cases}"
        if "[" not in case_id:
            pattern = pattern.partition("[")[0]
        pattern = re.sub(r"[\[?]", r"[\g<0>]", pattern)
        return fnmatchcase(case_id, pattern) or fnmatchcase(case_id.partition("[")[0], pattern)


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
        "expires": _date,
    }
)


def load_waivers(path: Path) -> list[Waiver]:
    """Raises UsageError with the file, line, key and what was expected."""
    entries = typed.read(path)[0].entries(("format", "waivers"))
    if "format" in entries:
        typed.format_version(FORMAT)(entries["format"])
    waivers = []
    for item in entries["waivers"].items() if "waivers" in entries else ():
        fields = _ENTRY(item)
        for key in ("requirement", "reason"):
            if not fields.get(key):
                item.fail(f"{key}: missing; every waiver has one")
        if fields.get("cases") == ():
            item.fail("cases: expected at least one; leave the key out to waive every case")
        waivers += [
            Waiver(requirement, cases, fields["reason"], fields.get("expires"), item.place)
            for requirement in fields["requirement"]
            for cases in fields.get("cases", (None,))
        ]
    return waivers
