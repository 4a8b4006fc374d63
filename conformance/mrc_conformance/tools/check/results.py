"""What is kept of a conversation once it has been judged. It is plain data, to pass between processes."""

from dataclasses import dataclass, field

from mrc_conformance.judge.capture_judge import CaptureJudge, Suspicion
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.report.model import ConnectionEntry, PathEntry
from mrc_conformance.tools.check.frames import FrameCounts
from mrc_conformance.tools.check.options import Tap
from mrc_conformance.tools.check.paths import History


@dataclass(slots=True)
class Pass:
    requirement: str
    rule: str
    rests_on: Shows
    times: int
    frame: Frame | None


@dataclass(slots=True)
class EndResult:
    """What one judge made of one host."""

    address: bytes
    shows: Shows
    suspicions: list[Suspicion]
    passes: list[Pass]
    readings: dict[str, frozenset[str]]

    @classmethod
    def of(cls, address: bytes, judge: CaptureJudge, *, with_frames: bool) -> "EndResult":
        times_met = judge.times_met()
        passes = [
            Pass(
                rule.requirement,
                rule.check.__name__,
                rule.needs.to_fail | rule.needs.to_pass,
                times,
                judge.first_met[rule] if with_frames else None,
            )
            for rule, times in times_met.items()
        ]
        for (rule, *_), suspicion in judge.suspicions.items():
            suspicion.times_met = times_met[rule]
        context = judge.context
        return cls(
            address, context.facts.shows, list(judge.suspicions.values()), passes, context.readings.taken
        )


@dataclass(slots=True)
class FlowResult:
    """One connection's, or that of frames which belong to none."""

    requestor: bytes
    responder: bytes
    ends: list[EndResult]
    first_time: int = 0
    last_time: int = 0
    first_frame: int = 0
    view: Tap = Tap.MIDDLE
    view_by_role: bool = False  # No address said where the tap lies.
    of_endpoints: bool = False
    origin: int | None = None  # the PSN of index 0, if it had writes
    last_reply_time: int | None = None
    slowest_reply_ns: int = 0
    missed: int = 0  # requests that its replies report, and the capture lacks
    out_of_order: tuple[int, int] | None = None  # a reply, and the later frame that it reports
    never_anchored: bool = False
    confused: bool = False  # It may hold frames of another connection.
    crossed: bool = False  # It spans files or VLANs, and they may hold different connections.
    clashed: bool = False  # Two of its first transmissions have one PSN, and differ.
    mixed: bool = False  # Some frames come far out of turn, as a mirror's late copies do.
    shares_its_qpn: bool = False
    acknowledged: bool = False
    entry: ConnectionEntry | None = None
    paths: list[PathEntry] = field(default_factory=list)
    unlisted_packets: int = 0  # on paths beyond the limit
    history: History | None = None


@dataclass(slots=True)
class BlankIcrcs:
    """A sender's frames that have a zero or a constant in place of the iCRC."""

    first: Frame
    at_their_receiver: bool  # as `--tap` has it
    answered: bool = False
    accepted: bool = False  # Writes were acknowledged, although none of its frames has a right iCRC.


@dataclass(slots=True)
class ConversationResult:
    number: int
    hosts: frozenset[bytes]
    udp_port: int
    is_mrc: bool | None  # None if its frames do not say
    counts: FrameCounts
    flows: list[FlowResult]
    sniffed: set[bytes] = field(default_factory=set)  # senders whose wrong iCRCs their peer accepts
    blanks: dict[bytes, BlankIcrcs] = field(default_factory=dict)  # by sender
