"""Identifies the catalogue that a report was judged against, and how it differs from the released one.

Run as a module, it prints released-catalogue.json for the current catalogue.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files

from mrc_conformance.report.model import SpecificationSection
from mrc_spec import REVISION, catalogue
from mrc_spec.catalogue import Reading, Requirement

_NAME = "OCP MRC"
_CHANGES_SHOWN = 8
_TOLD_APART = ("level", "revision", "settled")


def _entries() -> dict[str, Requirement | Reading]:
    of_mrc = {name: each for name, each in catalogue.requirements().items() if not each.is_private}
    return {**of_mrc, **catalogue.readings()}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=sorted).encode()).hexdigest()


def _fingerprint(entry: Requirement | Reading) -> str:
    """Returns the entry's level ("-" for a reading), and a digest of its other fields."""
    rest = {key: value for key, value in asdict(entry).items() if key not in _TOLD_APART}
    return f"{getattr(entry, 'level', '-')} {_digest(rest)[:16]}"


def _changes() -> Iterator[str]:
    released = json.loads(files(__package__).joinpath("released-catalogue.json").read_bytes())
    entries = _entries()
    for name, entry in entries.items():
        if name not in released:
            yield f"{name} was added"
            continue
        (old_level, old_digest), (level, digest) = released[name].split(), _fingerprint(entry).split()
        if level != old_level:
            yield f"{name} is {level}, not {old_level}"
        if isinstance(entry, Reading) and entry.settled:
            yield f"{name} is settled as {entry.settled}"
        elif digest != old_digest:
            yield f"{name} was edited"
    yield from (f"{name} was removed" for name in released if name not in entries)


@catalogue.derived
def describe() -> SpecificationSection:
    changes = list(_changes())
    edited = changes and not catalogue.draft()
    return {
        "name": _NAME,
        "revision": f"{REVISION}-edited" if edited else catalogue.revision(),
        "sha256": _digest([asdict(entry) for entry in _entries().values()]),
        "changes": changes,
    }


def notice(specification: SpecificationSection) -> str | None:
    """Returns the notice that heads a report not judged against the published revision, or None."""
    if specification["revision"] == REVISION:
        return None
    changes = specification.get("changes", [])
    more = [f"and {len(changes) - _CHANGES_SHOWN} more"] if len(changes) > _CHANGES_SHOWN else []
    listed = "; ".join([*changes[:_CHANGES_SHOWN], *more])
    return f"Judged against a changed catalogue, {specification['revision']}{': ' if listed else ''}{listed}"


if __name__ == "__main__":
    print(json.dumps({name: _fingerprint(entry) for name, entry in _entries().items()}, indent=0))
