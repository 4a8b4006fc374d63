"""One direction of a connection in a capture: a requestor's packets to one QP, and that QP's replies.

It keeps the two bounds of a `Connection`. `possible` bounds the responder's state only while the flow is
*anchored*: the tap holds every request, and what came before the capture began is accounted for.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mrc_conformance.judge.capture_trackers.arrivals import CapturedArrival, PredictedArrival
from mrc_conformance.judge.capture_trackers.hosts import Host
from mrc_conformance.judge.capture_trackers.needs import Shows
from mrc_conformance.judge.capture_trackers.options import Tap
from mrc_conformance.judge.capture_trackers.statistics import Statistics
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_as_sent
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Known
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_spec.constants import FINAL_OPCODES, RCVD_BYTES_UNIT
from mrc_spec.device import QpAttributes
from mrc_spec.packets import Ack, Nack, Packet, Sack, Write
from mrc_spec.psn import HALF, MODULUS, MPR_UNIT

if TYPE_CHECKING:
    from mrc_conformance.judge.capture_trackers.engine import CaptureEngine, CaptureViolation, RuleSet

LONG_AGO = -MODULUS
UNKNOWN = Known(PsnSet(LONG_AGO))
FARTHEST = 1 << 15  # no window reaches further, and no SACK can name a packet further back
REBUILD_NS = 1_000_000  # a QP is not destroyed, made again and connected in less
ECHO_NS = 5_000_000  # the longest between a mirror's two copies; under the wrap of a timestamp
NEVER = 1 << 127
_FEW = 8
_DISCARDED = Disposition.DISCARDED  # Python 3.11 is slow to look up a member of an enum


@dataclass(slots=True)
class Pause:
    """A flow as it was when it fell silent for long enough for its QPs to have been made anew."""

    number: int  # of the first frame since
    top: int
    highest: Arrival | None
    possible: PsnSet
    acknowledged: int
    rcvd_bytes: int
    most_bytes: int

    def had(self, index: int, lowest: int) -> bool:
        return self.possible.has(index) and (index >= lowest or index <= self.acknowledged)


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Flow(Connection):
    context: Host
    engine: "CaptureEngine"
    requestor: Host
    view: Tap
    statistics: Statistics
    tapped: bool = field(init=False)
    at_responder: bool = field(init=False)
    watches_departures: bool = field(init=False)
    udp_port: int | None = None
    reply_keys: list[tuple[bytes, bytes, int]] = field(default_factory=list)
    context_ids: tuple[int, int] | None = None  # as its replies have them
    closed: bool = False
    pause: Pause | None = None  # until a SACK shows that the connection is the same
    misfits: list[tuple[Frame, Sack | Nack | Ack]] = field(default_factory=list)  # where clocks may differ
    wary: bool = False  # of those replies, or of a stray
    restarted: bool = False  # its QPN served an earlier connection
    echoes: int = 0  # frames that were seen a second time

    # What was sent. Index 0 is the first write seen.
    origin: int | None = None
    top: int = 0
    lowest: int = 0
    sizes: dict[int, int] = field(default_factory=dict)  # nominal, of what is possible and not yet certain
    probes: dict[int, list[CapturedArrival]] = field(default_factory=dict)  # by id
    probes_forgotten: bool = False
    aged_out: int = LONG_AGO  # the highest write that has left the frames that are remembered
    pmtu: int | None = None
    p_key: int | None = None
    newest: Arrival | None = None
    highest: Arrival | None = None
    stray: int | None = None  # the index of the last write, if it was far from all others
    last_immediate: tuple[int, Write] | None = None
    misflagged: bool = False
    rtx_is_reliable: bool = True
    repeats_in_silence: int = 0

    # What the responder said
    anchored: bool = False
    from_start: bool = False
    ever_anchored: bool = False
    floor: Known | None = None  # what even a reply to a packet from before the anchor reflects
    anchored_at: int = 0  # a frame number, if it was anchored late
    first_reply: tuple[int, int] | None = None  # its cack, and `top` at the time
    counts_bytes: bool = True
    highest_tiny: int = LONG_AGO  # a packet that rcvd_bytes may round away
    rcvd_bytes: int = 0  # in the last SACK
    largest_rcvd_bytes: int = 0xFF
    acknowledged: int = LONG_AGO
    routine: object = None  # the mould of a SACK that the rules have passed
    fatal: tuple[Frame, bool] | None = None  # a NAK (true) or NACK that ends it for the requestor

    # What it owes, at its own tap
    alive_from: int = NEVER  # the first frame that it answered; the QP may not have been ready before
    review_at: int = NEVER
    debts: deque[Arrival] = field(default_factory=deque)
    unreported: list[tuple[Arrival, int]] = field(default_factory=list)  # overdue, since which frame
    dropped: Arrival | None = None
    nacked_dscps: dict[int, int] = field(default_factory=dict)
    held: list["CaptureViolation"] = field(default_factory=list)
    held_after: int = 0

    rule_set: "RuleSet" = field(init=False)
    blind_rules: "RuleSet" = field(init=False)  # for a reply whose bounds are not known
    requestors_rules: "RuleSet" = field(init=False)

    @classmethod
    def between(
        cls, engine: "CaptureEngine", requestor: Host, responder: Host, qpn: int, view: Tap, time: int
    ) -> "Flow":
        attributes = QpAttributes(responder.address, requestor.address, 0)
        return cls(
            context=responder,
            qpn=qpn,
            attributes=attributes,
            srv6=False,
            engine=engine,
            requestor=requestor,
            view=view,
            statistics=Statistics(time, time),
        )

    def __post_init__(self) -> None:
        Connection.__post_init__(self)
        self.tapped, self.at_responder = self.view is not Tap.MIDDLE, self.view is Tap.RESPONDER
        self.watches_departures = self.view is Tap.REQUESTOR or (
            self.tapped and self.context.window is not None
        )
        if self.at_responder:
            self.review_at = self.statistics.first_time
        self.not_taken, self.ack_requests, self.live = deque(maxlen=_FEW), deque(maxlen=_FEW), deque()
        self.certain = UNKNOWN
        self.last_marked = 1  # until it is known that no mark came before the capture
        self.confirmed = self.settled_ack = LONG_AGO
        self.highest_ack = self.highest_sack = self.highest_data_sack = LONG_AGO
        self.take_stock()

    def take_stock(self) -> None:
        """Call it when what is known of the flow has changed."""
        self.routine, engine = None, self.engine
        shown = Shows.PAIRED if self.reply_keys else Shows.ANY
        shown |= Shows.ANY if self.view is Tap.MIDDLE else Shows.TAPPED
        own = self.context.declared | shown
        self.blind_rules = engine.rule_set(own)
        if self.anchored:
            shown |= Shows.SENT | (Shows.START if self.from_start else Shows.ANY)
        self.rule_set = engine.rule_set(own | shown | self.arrived)
        departed = Shows.DEPARTED if self.view is Tap.REQUESTOR else Shows.ANY
        self.requestors_rules = engine.rule_set(self.requestor.declared | shown | departed)

    @property
    def arrived(self) -> Shows:
        return Shows.ARRIVED if self.anchored and self.view is Tap.RESPONDER else Shows.ANY

    def index_of(self, packet_psn: int) -> int:
        if self.origin is None:
            return LONG_AGO
        return self.top + (packet_psn - self.origin - self.top + HALF) % MODULUS - HALF

    def is_plainly_new(self, index: int, time: int) -> bool:
        """Whether a sound write has a PSN that was never seen, and needs nothing else looked into."""
        return (
            self.possible.cack < index <= self.top + FARTHEST
            and index > self.forgotten_through
            and index > self.lowest
            and index not in self.by_index
            and time < self.review_at
            and time - self.statistics.last_time < REBUILD_NS
            and not self.wary
            and (self.pause is None or index > self.pause.top)
        )

    def begin_with(self, packet: Packet) -> None:
        self.origin, self.p_key, self.udp_port = packet.bth.psn, packet.bth.p_key, packet.envelope.udp.dport
        self.describe(p_key=packet.bth.p_key)

    def note_pause(self, frame: Frame) -> None:
        """If the frame ends one."""
        long_enough = frame.time - self.statistics.last_time >= REBUILD_NS and self.origin is not None
        if long_enough and not (self.pause and self.pause.number == frame.number):
            said = self.acknowledged, self.rcvd_bytes, self.statistics.most_bytes
            self.pause = Pause(frame.number, self.top, self.highest, self.possible, *said)

    def is_near(self, packet_psn: int) -> bool:
        return self.origin is None or abs(self.index_of(packet_psn) - self.top) <= FARTHEST

    def describe(self, **attributes: int) -> None:
        self.attributes = replace(self.attributes, **attributes)  # type: ignore[arg-type]

    def reach_back(self, index: int) -> None:
        """Until a packet shows otherwise, all before the lowest count as having come before the capture."""
        if index > self.acknowledged and self.possible.cack >= self.lowest - 1:
            cack, ahead = self.possible.cack, self.possible.ahead
            seen = (1 << cack - self.lowest + 1) - 1
            self.possible = PsnSet(index - 1).plus(self.lowest, seen).plus(cack + 1, ahead)
        self.lowest = index

    def may_take(self, index: int, packet: Packet) -> None:
        self.possible = self.possible.plus(index)
        if self.tapped:
            self.sizes[index] = size = packet.nominal_size
            self.write_bytes += size
            if size < RCVD_BYTES_UNIT and index > self.highest_tiny:
                self.highest_tiny = index
            if packet.bth.opcode in FINAL_OPCODES:
                self.message_ends.add(index)

    def credit(self, cack: int, base: int = 0, bits: int = 0) -> None:
        """The responder has said that it has all up to `cack`, and `base` + i for each bit i."""
        known, sizes, added = self.certain, self.sizes, 0
        if cack > self.confirmed:
            covered, self.confirmed = range(self.confirmed + 1, cack + 1), cack
            for index in covered:
                added += sizes.pop(index, 0)
            if ended := self.message_ends.intersection(covered):
                self.message_ends -= ended
                self.messages_confirmed += len(ended)
        psns = known.psns.through(cack)
        if fresh := bits and bits & ~psns.bitmap(base):
            psns = psns.plus(base, fresh)
            while fresh:
                bit = fresh.bit_length() - 1
                added += sizes.pop(base + bit, 0)
                fresh ^= 1 << bit
        if psns is not known.psns:
            self.certain = Known(psns, known.write_bytes + added)

    def lose_anchor(self) -> None:
        self.anchored = self.from_start = False
        self.certain, self.floor, self.first_reply = UNKNOWN, None, (self.top, self.top)
        self.sizes = {index: size for index, size in self.sizes.items() if index in self.by_index}
        self.message_ends.intersection_update(self.sizes)
        self.take_stock()

    def forget_probe(self, arrival: CapturedArrival) -> None:
        probe_id = probe_id_of(arrival.packet)
        self.probes_forgotten = True
        del self.probes[probe_id][0]
        if not self.probes[probe_id]:
            del self.probes[probe_id]

    def forget(self, arrival: CapturedArrival) -> None:
        """The oldest that is remembered."""
        index = arrival.index
        if index == LONG_AGO:
            self.forget_probe(arrival)
            return
        copies = self.by_index.pop(index)
        if len(copies) > 1:
            self.by_index[index] = copies[1:]
        if index > self.forgotten_through:
            self.forgotten_through = index
        if self.anchored and self.top - self.confirmed > 2 * FARTHEST:
            self.lose_anchor()  # its replies are no longer in the capture
        if not self.anchored:
            self.sizes.pop(index, None)
            self.message_ends.discard(index)
            # No requestor gets this far past a hole, so the capture has missed the packet and its reply.
            self.possible = self.possible.through(self.top - FARTHEST)

    def has_aged_out(self, index: int) -> bool:
        """Whether the capture held that write, and it is no longer remembered."""
        return (
            self.lowest <= index <= self.aged_out and index not in self.by_index and self.possible.has(index)
        )

    def is_surely_inside(self, arrival: Arrival) -> bool:
        """Inside the smallest window that a responder can have."""
        known = self.floor if arrival.known is UNKNOWN else arrival.known
        return known is not None and arrival.index - known.psns.cack <= MPR_UNIT

    def whole_copy(self, index: int) -> CapturedArrival | None:
        for copy in self.by_index.get(index, ()):
            if is_whole(copy):
                return copy  # type: ignore[return-value]
        return None


def is_whole(copy: Arrival) -> bool:
    return type(copy) is PredictedArrival or (
        type(copy.packet) is Write and (copy.disposition is not _DISCARDED or _only_its_icrc_is_wrong(copy))
    )


def _only_its_icrc_is_wrong(arrival: Arrival) -> bool:
    return is_as_sent(arrival.frame, arrival.packet) and not arrival.packet.bth.tver


def probe_id_of(packet: Packet) -> int:
    peth = getattr(packet, "peth", None)
    return peth.probe_id if peth else -1
