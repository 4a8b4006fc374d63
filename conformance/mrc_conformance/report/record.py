"""The record of a run, and the run events from which it is gathered."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.report.model import (
    CommandEntry,
    DeviceSection,
    GreetingEntry,
    ProfileSection,
    ReportKind,
    SelectionSection,
)
from mrc_conformance.report.results import CaseResult, Scope
from mrc_spec.device import Capability, Part, Role

SUITE_NAME = "mrc-conformance"
REPORT_NAME = "report.json"


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _every_case() -> SelectionSection:
    return {"keyword": "", "requirements": [], "full_matrix": False}


@dataclass
class Incident:
    """Something that kept the run from judging."""

    message: str
    case: str | None = None


@dataclass
class Record:
    """All that a run has gathered so far. `document.build` turns it into a report."""

    seed: int
    profile: ProfileSection | None = None  # A fabric run has neither a profile nor a selection.
    selection: SelectionSection = field(default_factory=_every_case)
    started: str | None = None  # in ISO 8601
    device: DeviceSection | None = None
    cases: dict[str, CaseResult] = field(default_factory=dict)
    readings: Readings = field(default_factory=Readings)
    incidents: list[Incident] = field(default_factory=list)
    commands: list[CommandEntry] = field(default_factory=list)
    earlier_incidents: list[Incident] = field(default_factory=list)  # those from before the run was resumed
    # The cases that were not selected, each with its requirements.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    kind: ReportKind = ReportKind.RUN
    every_capture: bool = False
    greetings: list[GreetingEntry] = field(default_factory=list)
    bins: set[str] = field(default_factory=set)  # those of the coverage model that were hit
    # A fabric has several devices. These are the capabilities that any of them declares.
    offered: frozenset[Capability] | None = None

    @property
    def lacks(self) -> list[Part]:
        return [Part(name) for name in self.device.get("lacks", ())] if self.device else []

    @property
    def scope(self) -> Scope:
        device = self.device
        if not device:
            role = self.profile.get("role") if self.profile else None
            return {Role(role or Role.ENDPOINT): self.offered}
        return {
            role: frozenset(
                map(Capability, (device["switch"] if role is Role.SWITCH else device)["capabilities"])
            )
            for role in map(Role, device.get("roles", [Role.ENDPOINT]))
        }


@dataclass
class RunEvent:
    """An update to the record from a test bed. It can travel as JSON, since a worker may be remote."""

    bed: str | None = None
    device: DeviceSection | None = None
    selected: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    case: CaseResult | None = None
    capture: bytes = b""  # the case's evidence
    story: str = ""  # the case's replay file
    readings: dict[str, list[str]] = field(default_factory=dict)
    incident: Incident | None = None
    command: CommandEntry | None = None
    seconds: float | None = None  # how long the case took
    reached: bool = False  # the agent was started, or the interfaces opened
    bins: list[str] = field(default_factory=list)  # of the coverage model, newly hit
    greeting: GreetingEntry | None = None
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
