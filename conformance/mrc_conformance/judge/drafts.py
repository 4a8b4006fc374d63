"""Loads a draft: a file that adds or changes requirements, and settles readings, in the catalogues."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import suggestion
from mrc_conformance.util.typed_yaml import Value
from mrc_spec import REVISION, catalogue
from mrc_spec.catalogue import Draft, Level, Reading, Requirement

FORMAT = 1
ROLES = ("req", "rsp", "any", "sw", "ctl")
_KEYS = ("format", "revision", "requirements", "readings", "extend")
_UNRULED = "no rule judges it as the draft words it"


def _id(value: Value) -> str:
    what = "an id such as MRC-7.5.2-6"
    spelled = f"MRC-{value.text(what).upper().removeprefix('MRC-')}"
    return spelled if re.fullmatch(r"MRC-[0-9]+(\.[0-9]+)*-[0-9]+", spelled) else value.expected(what)


def _words(what: str) -> typed.Parser[str]:
    return lambda value: " ".join(value.text(what).split()) or value.expected(what)


_REQUIREMENT = typed.mapping(
    {
        "id": _id,
        "level": typed.choice(Level),
        "role": typed.choice(ROLES),
        "statement": _words("the requirement, in a sentence"),
        "editorial": typed.boolean,
    },
    never_blank=("level",),
)


def _requirement(item: Value, revision: str) -> Requirement:
    given = _REQUIREMENT(item)
    editorial = given.pop("editorial", False)
    if "id" not in given:
        item.fail("id: missing; every requirement has one")
    if (published := catalogue.published_requirements().get(given["id"])) is None:
        if missing := [key for key in ("level", "role", "statement") if key not in given]:
            item.fail(f"{missing[0]}: missing; {given['id']} is new, so it needs a level, role and statement")
        plain: dict[str, Any] = {
            "readings": (),
            "needs": (),
            "warn_if_undeclared": False,
            "hook": False,
            "bound": False,
        }
        return Requirement(**given, **plain, untestable=_UNRULED, revision=revision)
    if given.get("role", published.role) != published.role:
        item.fail(f"role: {published.id} binds {published.role}; for another role, add a requirement")
    changed = replace(published, **given)
    if changed.statement != published.statement and not editorial:
        changed = replace(changed, untestable=published.untestable or _UNRULED)
    return published if changed == published else replace(changed, revision=revision)


def _settled(reading: Reading, value: Value, revision: str) -> Reading:
    if not reading.options:
        value.fail("it has no options to choose from; change its requirements instead")
    option = typed.choice(reading.options)(value)
    return replace(reading, settled=option, warns=reading.warns - {option}, revision=revision)


def load_draft(path: Path, text: str | None = None) -> Draft:
    """Parses a draft from `text`, or from the file if `text` is None.

    Raises UsageError with the file, line, key and what was expected.
    """
    root = typed.read(path)[0] if text is None else typed.compose(path, text)
    entries = root.entries(_KEYS)
    if "format" in entries:
        typed.format_version(FORMAT)(entries["format"])
    if "revision" not in entries:
        root.fail("revision: missing; name the draft, as in 1.1-draft")
    if (revision := _words("the draft's name")(entries["revision"])) == REVISION:
        entries["revision"].expected("another name than that of the published revision")
    requirements: dict[str, Requirement] = {}
    for item in entries["requirements"].items() if "requirements" in entries else ():
        requirement = _requirement(item, revision)
        if requirement.id in requirements:
            item.fail(f"{requirement.id} is listed twice")
        requirements[requirement.id] = requirement
    published = catalogue.published_readings()
    chosen = entries["readings"].entries(published, never_blank=published) if "readings" in entries else {}
    readings = {name: _settled(published[name], value, revision) for name, value in chosen.items()}
    return Draft(revision, requirements, readings, typed.public_text(root.node))


def adopt(path: Path | None, text: str | None = None) -> None:
    """Lays the draft over the catalogues for the rest of the process. Does nothing without a path."""
    if path:
        catalogue.lay_over(load_draft(path, text))


def extensions_of(path: Path) -> list[str]:
    """Returns the draft's own rules and cases: packages, or paths from the draft's folder."""
    entries = typed.read(path)[0].entries(_KEYS)
    named = typed.list_of(Value.text)(entries["extend"]) if "extend" in entries else ()
    return [str(path.parent / each) if (path.parent / each).exists() else each for each in named]


def requirement_id(typed: str) -> str:
    """Returns the full id of a requirement as a user typed it, or raises UsageError."""
    spelled = typed.strip().upper()
    is_private = re.match(r"(?!MRC-)[A-Z]\w*-", spelled)
    spelled = spelled if is_private else f"MRC-{spelled.removeprefix('MRC-')}"
    if spelled not in catalogue.requirements():
        hint = suggestion(spelled, catalogue.requirements())
        hint += "; one of your own needs --extend" if is_private else ""
        raise UsageError(f"there is no requirement {typed!r}{hint}; `mrc requirements` lists them")
    return spelled
