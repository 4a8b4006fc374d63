"""The requirements of MRC 1.0, and the places where its text can be read more than one way."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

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

    @property
    def section(self) -> str:
        return self.id.split("-")[1]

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


def _load(name: str) -> Any:
    text = files("mrc_spec").joinpath(name).read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def requirements() -> Mapping[str, Requirement]:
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
        )
        for entry in _load("requirements.yaml")["requirements"]
    }


@cache
def readings() -> Mapping[str, Reading]:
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
        )
        for entry in _load("readings.yaml")["readings"]
    }
