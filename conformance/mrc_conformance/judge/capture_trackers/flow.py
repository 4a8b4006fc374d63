"""One direction of a connection in a capture: a requestor's packets to one QP, and that QP's replies.

A flow keeps the two bounds of a `Connection`. `possible` bounds the responder's state only while the flow is
*anchored*: the tap holds every request, and what came before the capture began is accounted for (see
`anchoring`). The flow's rule sets follow from its tap, its anchoring and the hosts' profile.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mrc_conformance.judge.capture_trackers.arrivals import CapturedArrival, PredictedArrival
from mrc_conformance.judge.capture_trackers.hosts import Host
from mrc_conformance.judge.capture_trackers.options import Tap
from mrc_conformance.judge.capture_trackers.statistics import Statistics
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_as_sent
from mrc_conformance.judge.needs import Shows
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
REBUILD_NS = 1_000_000  # No QP is destroyed, created again and connected in less time.
# The longest time between a mirror's two copies of a frame. It is less than the wrap of a timestamp.
ECHO_NS = 5_000_000
NEVER = 1 << 127
_FEW = 8
_DISCARDED = Disposition.DISCARDED  # Python 3.11 is slow to look up a member of an enum


@dataclass(slots=True)
class Pause:
    """A flow's state when it fell silent for long enough that its QPs may have been created again."""

    number: int  # the number of the first frame after the pause
    top: int
    highest: Arrival | None
    possible: PsnSet
    acknowledged: int
    rcvd_bytes: int
    most_bytes: int

    def had(self, index: int, lowest: int) -> bool:
        """Returns whether this index had been seen or acknowledged before the pause."""
        return self.possible.has(index) and (index >= lowest or index <= self.acknowledged)


@dataclass(slots=True)
class Anchor:
    """Whether the capture accounts for all that the responder holds, and since when."""

    holds: bool = False
    from_start: bool = False
    ever_held: bool = False
    floor: Known | None = None  # the least that any SACK must report, if anchored at the start
    since: int = 0  # a frame number, if it was anchored late
    first_reply: tuple[int, int] | None = None  # the first SACK's cack, and `top` at the time


@dataclass(slots=True)
class OwedReplies:
    """The replies that the responder owes, which are tracked only at its own tap."""

    alive_from: int = NEVER  # the first frame that it answered; the QP may not have been ready before
    review_at: int = NEVER  # the time at which to look for overdue replies again
    unanswered: deque[Arrival] = field(default_factory=deque)  # requests that have left `live`
    # Packets that are overdue in a SACK, each with the frame at which it became so.
    unreported: list[tuple[Arrival, int]] = field(default_factory=list)
    dropped: Arrival | None = None
    nacked_dscps: dict[int, int] = field(default_factory=dict)
    held: list["CaptureViolation"] = field(default_factory=list)  # violations that await the QP's next reply
    held_after: int = 0


@dataclass(slots=True)
class SendingHabits:
    """What the requestor's earlier packets showed, for the rules on its later ones."""

    last_immediate: tuple[int, Write] | None = None
    misflagged: bool = False
    rtx_is_reliable: bool = True
    repeats_in_silence: int = 0


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Flow(Connection):
    """A `Connection` as a capture shows it. `context` is the responder's host."""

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
    # Replies that broke a rule, perhaps only because the capture's clocks differ.
    misfits: list[tuple[Frame, Sack | Nack | Ack]] = field(default_factory=list)
    needs_slow_path: bool = False  # `misfits` or `stray` is set, so no write may take the fast path.
    restarted: bool = False  # its QPN served an earlier connection
    echoes: int = 0  # frames that were seen a second time

    # What was sent. Index 0 is the first write seen.
    origin: int | None = None
    top: int = 0
    lowest: int = 0
    sizes: dict[int, int] = field(default_factory=dict)  # nominal sizes of packets possible but not certain
    probes: dict[int, list[CapturedArrival]] = field(default_factory=dict)  # by id
    probes_forgotten: bool = False
    aged_out: int = LONG_AGO  # the highest index that has left the engine's recent frames
    pmtu: int | None = None
    p_key: int | None = None
    newest: Arrival | None = None
    highest: Arrival | None = None
    stray: int | None = None  # the index of the last write, if it was far from all others

    # What the responder said
    counts_bytes: bool = True  # whether rcvd_bytes can be judged
    highest_tiny: int = LONG_AGO  # the highest packet small enough for rcvd_bytes to round away
    rcvd_bytes: int = 0  # in the last SACK
    largest_rcvd_bytes: int = 0xFF
    acknowledged: int = LONG_AGO
    routine: object = None  # the template of a SACK that the rules have passed
    fatal: tuple[Frame, bool] | None = None  # the reply that must stop the requestor, and whether it is a NAK

    anchor: Anchor = field(default_factory=Anchor)
    owed: OwedReplies = field(default_factory=OwedReplies)
    sending: SendingHabits = field(default_factory=SendingHabits)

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
            self.owed.review_at = self.statistics.first_time
        self.not_taken, self.ack_requests, self.live = deque(maxlen=_FEW), deque(maxlen=_FEW), deque()
        self.certain = UNKNOWN
        self.last_marked = 1  # until it is known that no mark came before the capture
        self.confirmed = self.replies.settled_ack = LONG_AGO
        self.replies.highest_ack = self.replies.highest_sack = self.replies.highest_data_sack = LONG_AGO
        self.choose_rule_sets()

    def choose_rule_sets(self) -> None:
        """Chooses the flow's rule sets again. Call it when what the capture shows of the flow changes."""
        self.routine, engine = None, self.engine
        shown = Shows.PAIRED if self.reply_keys else Shows.ANY
        shown |= Shows.ANY if self.view is Tap.MIDDLE else Shows.TAPPED
        own = self.context.declared | shown
        self.blind_rules = engine.rule_set(own)
        if self.anchor.holds:
            shown |= Shows.SENT | (Shows.START if self.anchor.from_start else Shows.ANY)
        self.rule_set = engine.rule_set(own | shown | self.arrived)
        departed = Shows.DEPARTED if self.view is Tap.REQUESTOR else Shows.ANY
        self.requestors_rules = engine.rule_set(self.requestor.declared | shown | departed)

    @property
    def arrived(self) -> Shows:
        return Shows.ARRIVED if self.anchor.holds and self.view is Tap.RESPONDER else Shows.ANY

    def index_of(self, packet_psn: int) -> int:
        if self.origin is None:
            return LONG_AGO
        return self.top + (packet_psn - self.origin - self.top + HALF) % MODULUS - HALF

    def is_plainly_new(self, index: int, time: int) -> bool:
        """Returns whether an intact write has a PSN that was never seen, and can take the fast path."""
        return (
            self.possible.cack < index <= self.top + FARTHEST
            and index > self.forgotten_through
            and index > self.lowest
            and index not in self.by_index
            and time < self.owed.review_at
            and time - self.statistics.last_time < REBUILD_NS
            and not self.needs_slow_path
            and (self.pause is None or index > self.pause.top)
        )

    def begin_with(self, packet: Packet) -> None:
        self.origin, self.p_key, self.udp_port = packet.bth.psn, packet.bth.p_key, packet.envelope.udp.dport
        self.describe(p_key=packet.bth.p_key)

    def note_pause(self, frame: Frame) -> None:
        """Saves the flow's state in `pause`, if this frame ends a long enough silence."""
        long_enough = frame.time - self.statistics.last_time >= REBUILD_NS and self.origin is not None
        if long_enough and not (self.pause and self.pause.number == frame.number):
            said = self.acknowledged, self.rcvd_bytes, self.statistics.most_bytes
            self.pause = Pause(frame.number, self.top, self.highest, self.possible, *said)

    def is_near(self, packet_psn: int) -> bool:
        return self.origin is None or abs(self.index_of(packet_psn) - self.top) <= FARTHEST

    def describe(self, **attributes: int) -> None:
        self.attributes = replace(self.attributes, **attributes)  # type: ignore[arg-type]

    def extend_down_to(self, index: int) -> None:
        """Lowers `lowest` to `index`, and reopens the indexes in between as holes unless acknowledged.

        Until a lower packet appears, every index below `lowest` counts as having arrived before the capture
        began.
        """
        if index > self.acknowledged and self.possible.cack >= self.lowest - 1:
            cack, ahead = self.possible.cack, self.possible.ahead
            seen = (1 << cack - self.lowest + 1) - 1
            self.possible = PsnSet(index - 1).plus(self.lowest, seen).plus(cack + 1, ahead)
        self.lowest = index

    def may_take(self, index: int, packet: Packet) -> None:
        """Records that the responder may accept this packet."""
        self.possible = self.possible.plus(index)
        if self.tapped:
            self.sizes[index] = size = packet.nominal_size
            self.write_bytes += size
            if size < RCVD_BYTES_UNIT and index > self.highest_tiny:
                self.highest_tiny = index
            if packet.bth.opcode in FINAL_OPCODES:
                self.message_ends.add(index)

    def credit(self, cack: int, base: int = 0, bits: int = 0) -> None:
        """Marks as certain what a reply reports: all up to `cack`, and `base` + i for each bit i."""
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
        self.anchor.holds = self.anchor.from_start = False
        self.certain, self.anchor.floor, self.anchor.first_reply = UNKNOWN, None, (self.top, self.top)
        self.sizes = {index: size for index, size in self.sizes.items() if index in self.by_index}
        self.message_ends.intersection_update(self.sizes)
        self.choose_rule_sets()

    def forget_probe(self, arrival: CapturedArrival) -> None:
        probe_id = probe_id_of(arrival.packet)
        self.probes_forgotten = True
        del self.probes[probe_id][0]
        if not self.probes[probe_id]:
            del self.probes[probe_id]

    def forget(self, arrival: CapturedArrival) -> None:
        """Drops an arrival, which must be the oldest that the flow remembers."""
        index = arrival.index
        if index == LONG_AGO:
            self.forget_probe(arrival)
            return
        copies = self.by_index.pop(index)
        if len(copies) > 1:
            self.by_index[index] = copies[1:]
        if index > self.forgotten_through:
            self.forgotten_through = index
        if self.anchor.holds and self.top - self.confirmed > 2 * FARTHEST:
            self.lose_anchor()  # The capture has stopped showing the flow's replies.
        if not self.anchor.holds:
            self.sizes.pop(index, None)
            self.message_ends.discard(index)
            # No requestor gets this far past a hole, so the capture has missed the packet and its reply.
            self.possible = self.possible.through(self.top - FARTHEST)

    def has_aged_out(self, index: int) -> bool:
        """Returns whether the capture held that write, and it has since been forgotten."""
        return (
            self.lowest <= index <= self.aged_out and index not in self.by_index and self.possible.has(index)
        )

    def is_surely_inside(self, arrival: Arrival) -> bool:
        """Returns whether the arrival is inside the smallest window that a responder can have."""
        known = self.anchor.floor if arrival.known is UNKNOWN else arrival.known
        return known is not None and arrival.index - known.psns.cack <= MPR_UNIT

    def whole_copy(self, index: int) -> CapturedArrival | None:
        for copy in self.by_index.get(index, ()):
            if is_whole(copy):
                return copy  # type: ignore[return-value]
        return None


def is_whole(copy: Arrival) -> bool:
    """Returns whether a copy is an untrimmed write whose headers can be trusted."""
    return type(copy) is PredictedArrival or (
        type(copy.packet) is Write and (copy.disposition is not _DISCARDED or _only_its_icrc_is_wrong(copy))
    )


def _only_its_icrc_is_wrong(arrival: Arrival) -> bool:
    return is_as_sent(arrival.frame, arrival.packet) and not arrival.packet.bth.tver


def probe_id_of(packet: Packet) -> int:
    peth = getattr(packet, "peth", None)
    return peth.probe_id if peth else -1
