"""The record of a run, and the run events from which it is gathered."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report.results import CaseResult, Scope
from mrc_spec.device import Capability, Role

FORMAT = 1
SUITE_NAME = "mrc-conformance"
REPORT_NAME = "report.json"
Document = dict[str, Any]


class ReportKind(StrEnum):
    """The command that a report comes from."""

    RUN = "run"
    EXPLORE = "explore"
    REPLAY = "replay"
    CHECK = "check"
    FABRIC = "fabric"


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Incident:
    """Something that kept the run from judging."""

    message: str
    case: str | None = None


@dataclass
class Record:
    """All that a run has gathered so far. `document.build` turns it into a report."""

    seed: int
    profile: Document
    selection: Document
    started: str | None = None  # in ISO 8601
    device: Document | None = None
    cases: dict[str, CaseResult] = field(default_factory=dict)
    readings: Readings = field(default_factory=Readings)
    incidents: list[Incident] = field(default_factory=list)
    commands: list[Document] = field(default_factory=list)
    earlier_incidents: list[Incident] = field(default_factory=list)  # those from before the run was resumed
    # The cases that were not selected, each with its requirements.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    kind: ReportKind = ReportKind.RUN
    every_capture: bool = False
    greetings: list[Document] = field(default_factory=list)  # a digest of each bed's greeting, by role

    @property
    def scope(self) -> Scope:
        device = self.device
        if not device:
            return {Role(self.profile.get("role") or Role.ENDPOINT): None}
        sections = {Role.ENDPOINT: device, Role.SWITCH: device.get("switch", {})}
        return {
            role: frozenset(map(Capability, sections[role]["capabilities"]))
            for role in map(Role, device.get("roles", [Role.ENDPOINT]))
        }


@dataclass
class RunEvent:
    """An update to the record from a test bed. It can travel as JSON, since a worker may be remote."""

    bed: str | None = None
    device: Document | None = None
    selected: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    case: CaseResult | None = None
    capture: bytes = b""  # the case's evidence
    story: str = ""  # the case's replay file
    readings: dict[str, list[str]] = field(default_factory=dict)
    incident: Incident | None = None
    command: Document | None = None
    seconds: float | None = None  # how long the case took
    reached: bool = False  # the agent was started, or the interfaces opened
    greeting: Document | None = None
    private: tuple[str, str, bool] | None = None  # a worker's private output

    def to_json(self) -> str:
        return json.dumps(asdict(self) | {"capture": b64encode(self.capture).decode()})

    @classmethod
    def from_json(cls, text: str) -> "RunEvent":
        values = json.loads(text)
        values["capture"] = b64decode(values["capture"])
        values["case"] = values["case"] and CaseResult.restored(values["case"], values["case"]["findings"])
        values["incident"] = values["incident"] and Incident(**values["incident"])
        return cls(**values)
