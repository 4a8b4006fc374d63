"""The keys of report.json, as types. Every other form of a report is drawn from these.

A `Report` is its own JSON, so a stored one needs no conversion. One from an earlier release lacks the keys
that were added since, and code that reads stored reports uses `get` for those. report.schema.json is derived
from this module, and docs/reports.md explains each key.
"""

from enum import StrEnum
from typing import Final, Literal, NotRequired, TypedDict, TypeGuard

from mrc_conformance.device.clocks import Clock
from mrc_conformance.judge.engine import Verdict
from mrc_spec.device import Role

FORMAT: Final = 1


class ReportKind(StrEnum):
    """The command that a report comes from."""

    RUN = "run"
    EXPLORE = "explore"
    REPLAY = "replay"
    CHECK = "check"
    FABRIC = "fabric"
    PAIR = "pair"

    @property
    def is_of_cases(self) -> bool:
        """Whether it comes from the tester's own traffic with one device."""
        return self in (ReportKind.RUN, ReportKind.EXPLORE, ReportKind.REPLAY)


class SuiteSection(TypedDict):
    name: str
    version: str
    commit: str | None
    changed: bool | None
    sha256: str


class SpecificationSection(TypedDict):
    name: str
    revision: str
    sha256: str
    changes: list[str]


class PrivateRequirementEntry(TypedDict):
    id: str
    level: str
    role: str
    statement: str
    needs: list[str]


class ExtensionEntry(TypedDict):
    """What --extend loaded. `judges` are the requirements of a draft that it has the rules or cases for."""

    name: str
    sha256: str
    requirements: list[PrivateRequirementEntry]
    judges: list[str]


class Heading(TypedDict):
    notice: NotRequired[str]
    format: Literal[1]
    kind: ReportKind
    suite: SuiteSection
    specification: SpecificationSection
    extensions: NotRequired[list[ExtensionEntry]]


class ProfileSection(TypedDict):
    name: str
    path: str | None
    sha256: str | None
    role: Role | None
    attachment: str
    agent: list[str]
    agent_digest: NotRequired[str]
    faults: list[str]
    variants: list[str]
    timing: dict[str, float]
    text: str
    draft: NotRequired[str]


class SelectionSection(TypedDict):
    keyword: str
    requirements: list[str]
    full_matrix: bool
    soak: NotRequired[bool]
    smoke: NotRequired[bool]
    shard: NotRequired[str]  # K/N


class SwitchSection(TypedDict):
    capabilities: list[str]
    ports: list[int]


class DeviceSection(TypedDict):
    name: str
    roles: list[Role]
    capabilities: list[str]
    hooks: list[str]
    settings: dict[str, str]
    limits: dict[str, int | None]
    envelopes: list[str]
    pmtus: list[int]
    udp_port: NotRequired[int]
    control_p_key: NotRequired[int | None]
    planes_tested: int
    planes: int
    clock: NotRequired[Clock]  # what an endpoint's frames were timed with
    confined: NotRequired[str]  # why each QP was kept to the port that has its address
    notes: list[str]
    lacks: NotRequired[list[str]]  # the parts that a block does not have
    switch: NotRequired[SwitchSection]
    tester_followed: NotRequired[dict[str, str]]


class GreetingEntry(TypedDict):
    """A digest of what a bed's device declared, by which --resume knows it again."""

    bed: str | None
    role: Role
    sha256: str | None  # A switch on real interfaces has no agent, and so no greeting.


class CommandEntry(TypedDict):
    """One of the profile's commands that ran."""

    name: str
    case: str | None
    command: str
    status: int | None
    output: str
    bed: NotRequired[str]


class ReadingEntry(TypedDict):
    """An ambiguous passage of the specification, and the options that fit what the device did."""

    id: str
    subject: str
    taken: list[str]
    pinned: str | None


class RequirementEntry(TypedDict):
    """A requirement's verdict. With --evidence all, a pass says in which frame it was met."""

    id: str
    level: str
    verdict: Verdict
    role: str
    statement: str
    reason: str | None
    private: NotRequired[bool]  # It is a team's own, and not MRC's.
    cases: NotRequired[int]
    case: NotRequired[str]
    evidence: NotRequired[str | None]
    frame: NotRequired[int]
    file: NotRequired[int]


class RuleSection(TypedDict):
    name: str
    description: str


class FindingEntry(TypedDict):
    """A violation of a requirement. It names a `case`, or in a capture the `side` and `address` at fault."""

    requirement: str
    verdict: Verdict
    message: str
    expected: str
    frame: int | None
    count: int
    symptom_of: str | None
    timeline: list[str]
    evidence: str | None
    again: str
    assumes: list[str]
    rule: NotRequired[RuleSection | None]
    also: NotRequired[list[str]]
    doubt: NotRequired[str]
    depends_on: NotRequired[str]
    unwaived: NotRequired[Verdict]
    # These are of a case.
    case: NotRequired[str]
    position: NotRequired[int]
    time_ns: NotRequired[int]
    # These are of a fabric run or a pair.
    endpoint: NotRequired[int]
    device: NotRequired[str]
    # These are of a capture.
    file: NotRequired[int]
    side: NotRequired[str]
    address: NotRequired[str]
    other_endpoints: NotRequired[bool]
    trusts_the_tap: NotRequired[bool]


class CauseEntry(TypedDict):
    requirement: str
    message: str
    consequences: list[str]


class CaseEntry(TypedDict):
    id: str
    verdict: Verdict
    requirements: list[str]
    exercised: list[str]
    reason: str | None
    attempts: int
    finished: bool
    evidence: str | None
    bed: NotRequired[str]
    waived: NotRequired[list[str]]
    unwaived: NotRequired[Verdict]
    replay: NotRequired[str]
    blocked_by: NotRequired[str]
    met_at: NotRequired[dict[str, int]]
    simulated_ns: NotRequired[int]
    frames: NotRequired[int]


class MeasurementEntry(TypedDict):
    name: str
    value: float
    unit: str
    requirement: str
    case: str
    bounds: NotRequired[list[float]]  # the least and the most that the requirement allows


class IncidentEntry(TypedDict):
    """Something that kept the run from judging. `stderr` is always empty, since an agent's is private."""

    message: str
    case: str | None
    stderr: str


class ProblemEntry(TypedDict):
    kind: str
    requirement: str | None
    message: str
    verdict: Verdict


class WaiverEntry(TypedDict):
    requirement: str
    cases: str | None
    reason: str
    expires: str | None
    place: str
    matching: str | None
    standing: str
    uses: int
    excused: list[str]


class BaselineSection(TypedDict):
    path: str
    known: list[str]
    improved: list[str]


class GateSection(TypedDict):
    problems: list[ProblemEntry]
    strict: bool
    waivers: list[WaiverEntry]
    baseline: BaselineSection | None


class MissedBinEntry(TypedDict):
    bin: str
    reason: str


class CoverageSection(TypedDict):
    """The bins of the coverage model that the run's stimulus reached on this device, and the others."""

    hit: list[str]
    missed: list[MissedBinEntry]


class Report(Heading):
    """What every command's report has."""

    profile: ProfileSection | None
    started: str | None
    device: DeviceSection | None
    complete: bool
    exit_status: int
    gate: GateSection | None
    summary: dict[str, dict[Verdict, int]]
    readings: list[ReadingEntry]
    requirements: list[RequirementEntry]
    findings: list[FindingEntry]
    causes: list[CauseEntry]
    incidents: list[IncidentEntry]
    # The report of a capture has none of these.
    seed: NotRequired[int]
    selection: NotRequired[SelectionSection | None]
    every_capture: NotRequired[bool]
    greetings: NotRequired[list[GreetingEntry]]
    cases: NotRequired[list[CaseEntry]]
    measurements: NotRequired[list[MeasurementEntry]]
    earlier_incidents: NotRequired[list[IncidentEntry]]
    commands: NotRequired[list[CommandEntry]]
    coverage: NotRequired[CoverageSection]  # only in a run of an endpoint


class SimulatedReport(Report):
    """The report of a run, an exploration or a replay in lock step."""

    simulated_ns: int
    frames: int


# What `mrc check` adds


class FramesSection(TypedDict):
    total: int
    mrc: int
    repeated: int
    icrc_unchecked: int
    headers_cut: int
    unpaired: int
    owed: int
    other: dict[str, int]


class EndpointEntry(TypedDict):
    address: str
    readings: list[ReadingEntry]


class RttSection(TypedDict):
    samples: int
    min: int
    mean: int
    max: int


class EvsSection(TypedDict):
    used: int
    least: int
    most: int


class ConnectionEntry(TypedDict):
    requestor: str
    responder: str
    requestor_qpn: int | None
    responder_qpn: int
    udp_port: int | None
    pmtu: int | None
    tap: str
    duration_ns: int
    goodput_bps: int | None
    writes: int
    payload_bytes: int
    retransmissions: int
    trims: int
    trim_nacks: int
    marks: int
    marks_echoed: int
    probes: int
    sacks: int
    nacks: int
    acks: int
    naks: int
    reordering_depth: int
    rtt_ns: RttSection | None
    evs: EvsSection


class PercentilesSection(TypedDict):
    samples: int
    p50: int
    p90: int
    p99: int
    max: int


class AbsenceEntry(TypedDict):
    """A time in which a path carried none of its connection's data. Times count from the first frame."""

    left_ns: int
    back_ns: int | None


class PathEntry(TypedDict):
    """One EV of one connection, on one plane."""

    connection: int  # an index into `connections`
    ev: str
    plane: int
    udp_source_port: int
    flow_label: int
    usids: str | None
    packets: int
    lost: int
    trimmed: int
    marked: int
    behind: NotRequired[float]  # the mean of the PSNs by which its packets were overtaken
    rtt_ns: PercentilesSection | None
    out_of_use: list[AbsenceEntry]
    severity: float


class PlaneEntry(TypedDict):
    connection: int
    plane: int
    packets: int
    lost: int
    trimmed: int
    marked: int


class CaptureReport(Report):
    """The report of `mrc check`, once it has read its captures."""

    files: list[str]
    tap: str
    tap_asked_for: str
    frames: FramesSection
    warnings: list[str]
    endpoints: list[EndpointEntry]
    connections: list[ConnectionEntry]
    paths: NotRequired[list[PathEntry]]  # worst first
    planes: NotRequired[list[PlaneEntry]]


# What `mrc fabric` adds


class ScenarioSection(TypedDict):
    name: str
    description: str
    endpoints: list[str]
    routing: str
    single_path: bool
    convergence_ns: int | None
    base_rtt_ns: float
    real_time: bool


class TopologySection(TypedDict):
    planes: int
    leaves: int
    spines: int
    gbps: float
    nics: int
    switches: int
    optics: int
    switches_built: int
    against_three_tiers: dict[str, str] | None


class FaultEntry(TypedDict):
    kind: str
    what: str
    start_ns: float
    end_ns: float | None
    met_data: bool
    packets_lost: int
    last_loss_ns: float | None
    failover_ns: float | None
    used_again_ns: float | None


class ClashEntry(TypedDict):
    """A reading on which the two ends of a flow differ."""

    reading: str
    endpoints: list[int]
    positions: list[str]
    seen: str


class FlowError(TypedDict):
    message: int
    status: str


class FlowEntry(TypedDict):
    source: int
    destination: int
    bytes: int
    finished_ns: float | None
    error: FlowError | None
    bytes_wrong: int
    packets: int
    retransmissions: int
    trims: int
    marks: int
    paths: int


class FabricFigures(TypedDict):
    scenario: ScenarioSection
    topology: TopologySection
    completion_ns: float | None
    ideal_ns: int
    completion_over_ideal: float | None
    flows_unfinished: int
    gave_up: bool
    tester_lag_ns: int | None
    qp_errors: int
    bytes_wrong: int
    packets: int
    retransmissions: int
    trims: int
    marks: int
    failover_ns: float | None
    faults: list[FaultEntry]
    clashes: list[ClashEntry]
    flows: list[FlowEntry]


class FabricReport(Report, FabricFigures):
    """The report of `mrc fabric`, once its scenario has run."""

    bed_trouble: str | None


# What `mrc pair` adds


class PairDeviceEntry(TypedDict):
    """One device of a pair. The figures are of its own writes."""

    label: str
    name: str
    identity: str | None
    profile: ProfileSection
    notes: list[str]
    messages: int
    bytes: int
    goodput_gbps: float
    stalls: int
    longest_wait_ns: int
    longest_turn_ns: int
    qp_states: dict[str, int]
    counters: dict[str, int]


class LabFaultEntry(TypedDict):
    name: str
    device: str  # the label of the profile that brought it
    start_ns: int
    end_ns: int | None
    recovered_ns: int | None
    longest_wait_ns: int
    goodput_gbps: float


class MirrorEntry(TypedDict):
    device: str
    frames: int
    retransmissions: int
    warnings: list[str]


class PairSection(TypedDict):
    devices: list[PairDeviceEntry]
    qps: int
    sizes: list[int]
    depth: int
    pmtu: int
    timeout_ns: int
    duration_ns: int
    faults: list[LabFaultEntry]
    mirrors: list[MirrorEntry]
    # These went wrong, and could not be laid at one device. The network may have caused the doubts.
    failures: list[str]
    doubts: list[str]


class PairReport(Report):
    """The report of `mrc pair`, once its QPs are connected."""

    pair: PairSection


def is_of_a_pair(report: Report) -> TypeGuard[PairReport]:
    return "pair" in report


def is_of_captures(report: Report) -> TypeGuard[CaptureReport]:
    return "tap" in report


def is_simulated(report: Report) -> TypeGuard[SimulatedReport]:
    return "simulated_ns" in report


def is_of_a_fabric(report: Report) -> TypeGuard[FabricReport]:
    return "scenario" in report
