"""The requirements of MRC 1.0, and the places where its text can be read more than one way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar, cast

import yaml

from mrc_spec import REVISION
from mrc_spec.device import Capability, Role


class Level(StrEnum):
    MUST = "MUST"
    DEF = "DEF"
    SHOULD = "SHOULD"
    INFO = "INFO"

    @property
    def binding(self) -> bool:
        """Whether a violation fails a device; otherwise it warns."""
        return self in (Level.MUST, Level.DEF)


@dataclass(frozen=True, slots=True)
class Requirement:
    id: str
    level: Level
    role: str  # req, rsp, any, sw or ctl
    statement: str
    readings: tuple[str, ...]
    needs: tuple[Capability, ...]  # it applies only to a device that declares all of these
    warn_if_undeclared: bool
    hook: bool  # traffic alone cannot provoke it
    bound: bool  # the specification gives no limit, so the profile does
    untestable: str | None
    source: str | None = None  # if it is inherited or implied, and not stated in MRC itself
    revision: str = REVISION  # that brought it, or last changed it

    @property
    def is_private(self) -> bool:
        """Whether it is a team's own, and not MRC's."""
        return not self.id.startswith("MRC-")

    @property
    def section(self) -> str:
        """Its section of the specification, or the prefix of a private id."""
        return self.id.split("-")[0 if self.is_private else 1]

    @property
    def place(self) -> str:
        return "not MRC's" if self.is_private else f"§{self.section}"

    @property
    def binds(self) -> Role:
        return Role.SWITCH if self.role == "sw" else Role.ENDPOINT

    @property
    def binds_requestor(self) -> bool:
        """Whether it can be judged only on a device that is driven as a requestor."""
        return self.role in ("req", "ctl")


@dataclass(frozen=True, slots=True)
class Reading:
    id: str
    subject: str
    text: str
    accepted: str
    options: tuple[str, ...]  # the first is the reference's
    warns: frozenset[str]
    exclusive: bool  # a device has to keep to one option
    splits: bool  # two conformant devices that differ here can fail to work together
    seen: bool  # public implementations do differ here
    in_bytes: bool = False  # it decides the bytes of a frame
    breaks: str = ""  # between two devices that differ here
    proposal: str = ""  # for the next revision
    revision: str = REVISION
    settled: str | None = None  # the one option that a draft leaves


@dataclass(frozen=True)
class Draft:
    """A later revision, as the entries that it adds or replaces."""

    revision: str
    requirements: Mapping[str, Requirement]
    readings: Mapping[str, Reading]
    text: str  # of its file, without comments


_draft: Draft | None = None
_private: dict[str, Requirement] = {}
_derived: list[Any] = []
F = TypeVar("F", bound=Callable[..., Any])


def derived(function: F) -> F:
    """Caches a function whose results follow from the catalogues, until those are changed."""
    _derived.append(cache(function))
    return cast(F, _derived[-1])


def lay_over(draft: Draft | None) -> None:
    """For the whole process, since every rule and report asks this module."""
    global _draft
    _draft = draft
    for each in _derived:
        each.cache_clear()


def add_private(added: Iterable[Requirement]) -> None:
    _private.update({each.id: each for each in added})
    lay_over(_draft)


def draft() -> Draft | None:
    return _draft


def revision() -> str:
    return _draft.revision if _draft else REVISION


@derived
def requirements() -> Mapping[str, Requirement]:
    return {**published_requirements(), **(_draft.requirements if _draft else {}), **_private}


@derived
def readings() -> Mapping[str, Reading]:
    return {**published_readings(), **(_draft.readings if _draft else {})}


def _load(name: str) -> list[dict[str, Any]]:
    """An entry has its file's revision, unless it names another."""
    text = files("mrc_spec").joinpath(f"{name}.yaml").read_text(encoding="utf-8")
    content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return [{"revision": content["revision"]} | entry for entry in content[name]]


@cache
def published_requirements() -> Mapping[str, Requirement]:
    return {
        entry["id"]: Requirement(
            id=entry["id"],
            level=Level(entry["level"]),
            role=entry["role"],
            statement=entry["statement"],
            readings=tuple(entry.get("readings", ())),
            needs=tuple(map(Capability, entry.get("needs", ()))),
            warn_if_undeclared=entry.get("warn_if_undeclared", False),
            hook=entry.get("hook", False),
            bound=entry.get("bound", False),
            untestable=entry.get("untestable"),
            source=entry.get("source"),
            revision=entry["revision"],
        )
        for entry in _load("requirements")
    }


@cache
def published_readings() -> Mapping[str, Reading]:
    return {
        entry["id"]: Reading(
            id=entry["id"],
            subject=entry["subject"],
            text=entry["text"],
            accepted=entry["accepted"],
            options=tuple(entry.get("options", ())),
            warns=frozenset(entry.get("warns", ())),
            exclusive=entry.get("exclusive", False),
            splits=entry["splits"],
            seen=entry["seen"],
            in_bytes=entry.get("in_bytes", False),
            breaks=entry["breaks"],
            proposal=entry["proposal"],
            revision=entry["revision"],
        )
        for entry in _load("readings")
    }
