"""The parts of a `Sender`'s state that each serve one group of rules."""

from array import array
from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass, field
from operator import attrgetter

from mrc_conformance.judge.trace import Frame, WritePosted
from mrc_conformance.judge.trackers.requestor.clock import Clock, ClockSample
from mrc_conformance.judge.trackers.requestor.lags import Lags
from mrc_conformance.judge.trackers.requestor.records import Copy, Track, Work
from mrc_spec.device import Status
from mrc_spec.evs import Ev

_FIRST = attrgetter("first")
_HASHES_KEPT = 1 << 15  # as far as any window reaches


@dataclass(slots=True)
class PostedWork:
    """The writes that were posted to the QP, and how they completed."""

    works: list[Work] = field(default_factory=list)  # those whose packets may still be seen
    incomplete: deque[Work] = field(default_factory=deque)
    failed: list[Work] = field(default_factory=list)  # in the order of their completions
    failed_by: int | None = None  # a time by which the first of those had been polled
    packets: int = 0
    messages: int = 0
    immediates: int = 0
    busy_since: int = 0  # the time at which it last went from no work to some
    preset: bool = False
    msn_origin: int | None = None
    rqmsn_origin: int | None = None

    def add(self, posted: WritePosted, pmtu: int) -> None:
        request, first = posted.request, self.packets
        self.packets += request.packets(pmtu)
        work = Work(
            request, posted.data, first, self.packets - 1, posted.time, self.messages, self.immediates
        )
        self.messages += 1
        self.immediates += request.immediate is not None
        if not self.incomplete:
            self.busy_since = posted.time
        self.works.append(work)
        self.incomplete.append(work)

    def work_of(self, index: int) -> Work | None:
        place = bisect_right(self.works, index, key=_FIRST) - 1
        return self.works[place] if place >= 0 and index <= self.works[place].last else None

    def all_succeeded(self) -> bool:
        return bool(self.works) and not self.incomplete and self.works[-1].status is Status.SUCCESS

    def forget_below(self, index: int) -> None:
        while len(self.works) > 1 and self.works[0].last < index:
            del self.works[0]


class ContentHashes:
    """Eight bytes for each packet that is otherwise forgotten, to compare a late retransmission with."""

    def __init__(self, first_index: int) -> None:
        self._start = self._first_index = first_index
        self._hashes = array("q")

    def extend(self, tracks: list[Track | None]) -> None:
        self._hashes.extend([_content_hash(track.first) if track else 0 for track in tracks])
        while len(self._hashes) > 2 * _HASHES_KEPT:
            del self._hashes[:_HASHES_KEPT]
            self._first_index += _HASHES_KEPT

    def has_dropped(self, index: int) -> bool:
        return self._start <= index < self._first_index

    def matches(self, copy: Copy) -> bool | None:
        """Returns whether the copy has the first one's content, or None if that cannot be told."""
        place, own = copy.index - self._first_index, _content_hash(copy)
        kept = self._hashes[place] if 0 <= place < len(self._hashes) else 0
        return kept == own if kept and kept & 1 == own & 1 else None


def _content_hash(copy: Copy) -> int:
    """Returns a hash whose lowest bit says whether it covers the payload."""
    packet, crc = copy.packet, copy.frame.payload_crc or copy.payload_crc
    reth, immediate = packet.reth, packet.immdt.value if packet.immdt else -2
    content = packet.bth.opcode, packet.meth.msn, reth.va, reth.r_key, reth.dmalen, immediate, crc or 0
    return hash(content) & ~1 | (crc is not None)


@dataclass(slots=True)
class SentTimestamps:
    """What the TSETHs of its packets show of the device's clocks."""

    real_time: bool
    clocks: defaultdict[int, Clock] = field(default_factory=lambda: defaultdict(Clock))
    latest: dict[int, ClockSample] = field(default_factory=dict)  # by port
    lags: defaultdict[int, Lags] = field(default_factory=lambda: defaultdict(Lags))  # by port
    confirmed: bool = False  # They were seen to count 128 ns.

    def clock_of(self, port: int) -> Clock:
        """Returns the estimate of a port's clock.

        On real interfaces all ports share one estimate, because it takes all their packets to make it precise
        enough.
        """
        return self.clocks[0 if self.real_time else port]


@dataclass(slots=True)
class SentProbes:
    """The QP's reliability probes."""

    unanswered: dict[int, tuple[Frame, Ev]] = field(default_factory=dict)  # by id
    sent: int = 0
    after_timeouts: int = 0
    last_answered: int = 0  # a frame number
    last_early: int = 0  # the time of the latest probe that came too soon to be the timer's


@dataclass(slots=True)
class PeerMpr:
    """The responder's MPR, as the requestor may have understood it."""

    possible: set[int]  # the MPRs that it may be obeying
    narrowest: int  # the smallest MPR that it has had to adopt
    advertised: set[int] = field(default_factory=set)  # by the SACKs of this epoch
    moved_at: int | None = None  # the cack of this epoch's last SACK to advance cack
    held_by_shrink: bool = False
    foreign: tuple[int, int] | None = None  # a SACK.mpr that it must ignore, and its epoch
    zero_reported: bool = False


@dataclass(slots=True)
class RecoveryRecord:
    """The losses that the QP was told of, and how it has recovered from them."""

    holes: dict[int, Track] = field(default_factory=dict)
    loss_suspected: bool = False
    reordered: int = 0
    reordered_and_repeated: int = 0
    late_arrivals: set[int] = field(default_factory=set)
    trims: int = 0
    reasons_obeyed: set[int] = field(default_factory=set)  # NACK reasons that drew a retransmission
    retries: int = 0  # NACKs, and retransmissions without a NACK, over all packets
    self_timed: bool = False  # It has retransmitted before its timer, with no feedback to go on.
    by_timer: bool = False  # It retransmitted a packet when its timer may have been the cause.
    linear_waits: list[int] = field(default_factory=list)
