"""One direction of a connection in a capture: a requestor's packets to one QP, and that QP's replies.

It keeps the two bounds of a `Connection`. `possible` bounds the responder's state only while the flow is
*anchored*: the tap holds every request, and what came before the capture began is accounted for.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mrc_conformance.check.caught import Caught, Foreseen
from mrc_conformance.check.hosts import Host
from mrc_conformance.check.reach import Sight
from mrc_conformance.check.statistics import Statistics
from mrc_conformance.check.terms import Tap
from mrc_conformance.observe.arrivals import Arrival, Fate, Known
from mrc_conformance.observe.connection import Connection
from mrc_conformance.observe.psn_set import PsnSet
from mrc_conformance.trace import Frame
from mrc_spec.constants import FINAL_OPCODES, RCVD_BYTES_UNIT
from mrc_spec.device import QpAttributes
from mrc_spec.packets import Ack, Nack, Packet, Sack, Write
from mrc_spec.psn import HALF, MODULUS, MPR_UNIT

if TYPE_CHECKING:
    from mrc_conformance.check.court import Court, Docket, Objection

LONG_AGO = -MODULUS
UNKNOWN = Known(PsnSet(LONG_AGO))
FARTHEST = 1 << 15  # no window reaches further, and no SACK can name a packet further back
REBUILD_NS = 1_000_000  # a QP is not destroyed, made again and connected in less
ECHO_NS = 5_000_000  # the longest between a mirror's two copies; under the wrap of a timestamp
NEVER = 1 << 127
_FEW = 8
_DISCARDED = Fate.DISCARDED  # Python 3.11 is slow to look up a member of an enum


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


class Flow(Connection):
    context: Host

    def __init__(
        self, court: "Court", requestor: Host, responder: Host, qpn: int, view: Tap, time: int
    ) -> None:
        super().__init__(responder, qpn, QpAttributes(responder.address, requestor.address, 0), srv6=False)
        self.requestor, self.view = requestor, view
        self.tapped, self.at_responder = view is not Tap.MIDDLE, view is Tap.RESPONDER
        self.watches_departures = view is Tap.REQUESTOR or (self.tapped and responder.window is not None)
        self.statistics = Statistics(time, time)
        self.udp_port: int | None = None
        self.reply_keys: list[tuple[bytes, bytes, int]] = []
        self.context_ids: tuple[int, int] | None = None  # as its replies have them
        self.closed = False
        self.pause: Pause | None = None  # until a SACK shows that the connection is the same
        self.misfits: list[tuple[Frame, Sack | Nack | Ack]] = []  # replies, where clocks may differ
        self.wary = False  # of those, or of a stray
        self.restarted = False  # its QPN served an earlier connection
        self.echoes = 0  # frames that were seen a second time

        # What was sent. Index 0 is the first write seen.
        self.origin: int | None = None
        self.top = self.lowest = 0
        self.possible, self.certain = PsnSet(), UNKNOWN
        self.sizes: dict[int, int] = {}  # nominal, of what is possible and not yet certain
        self.probes: dict[int, list[Caught]] = {}  # by id
        self.probes_forgotten = False
        self.pmtu: int | None = None
        self.p_key: int | None = None
        self.newest: Arrival | None = None
        self.highest: Arrival | None = None
        self.stray: int | None = None  # the index of the last write, if it was far from all others
        self.last_immediate: tuple[int, Write] | None = None
        self.misflagged = False
        self.rtx_is_reliable = True
        self.repeats_in_silence = 0
        self.ghosts, self.ack_requests = deque(maxlen=_FEW), deque(maxlen=_FEW)
        self.live = deque()
        self.last_marked = 1  # until it is known that no mark came before the capture

        # What the responder said
        self.anchored = self.from_start = self.ever_anchored = False
        self.floor: Known | None = None  # what even a reply to a packet from before the anchor reflects
        self.anchored_at = 0  # a frame number, if it was anchored late
        self.first_reply: tuple[int, int] | None = None  # its cack, and `top` at the time
        self.counts_bytes = True
        self.highest_tiny = LONG_AGO  # a packet that rcvd_bytes may round away
        self.rcvd_bytes = 0  # in the last SACK
        self.largest_rcvd_bytes = 0xFF
        self.confirmed = self.acknowledged = self.settled_ack = LONG_AGO
        self.highest_ack = self.highest_sack = self.highest_data_sack = LONG_AGO
        self.routine: object = None  # the fixed fields of a SACK that the rules have passed
        self.fatal: tuple[Frame, bool] | None = None  # a NAK (true) or NACK that ends it for the requestor

        # What it owes, at its own tap
        self.alive_from = NEVER  # the first frame that it answered; the QP may not have been ready before
        self.review_at = time if view is Tap.RESPONDER else NEVER
        self.debts: deque[Arrival] = deque()
        self.unreported: list[tuple[Arrival, int]] = []  # overdue, with the last frame before it was
        self.dropped: Arrival | None = None
        self.nacked_dscps: dict[int, int] = {}
        self.held: list[Objection] = []
        self.held_after = 0

        self.docket: Docket
        self.blind_docket: Docket  # for a reply whose bounds are not known
        self.requestors_docket: Docket
        self._court = court
        self.take_stock()

    def take_stock(self) -> None:
        """Call it when what is known of the flow has changed."""
        self.routine, court = None, self._court
        shown = Sight.PAIRED if self.reply_keys else Sight.ANY
        shown |= Sight.ANY if self.view is Tap.MIDDLE else Sight.TAPPED
        own = self.context.declared | shown
        self.blind_docket = court.docket(own)
        if self.anchored:
            shown |= Sight.SENT | (Sight.START if self.from_start else Sight.ANY)
        self.docket = court.docket(own | shown | self.arrived)
        departed = Sight.DEPARTED if self.view is Tap.REQUESTOR else Sight.ANY
        self.requestors_docket = court.docket(self.requestor.declared | shown | departed)

    @property
    def arrived(self) -> Sight:
        return Sight.ARRIVED if self.anchored and self.view is Tap.RESPONDER else Sight.ANY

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

    def forget_probe(self, arrival: Caught) -> None:
        probe_id = probe_id_of(arrival.packet)
        self.probes_forgotten = True
        del self.probes[probe_id][0]
        if not self.probes[probe_id]:
            del self.probes[probe_id]

    def forget(self, arrival: Caught) -> None:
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

    def is_surely_inside(self, arrival: Arrival) -> bool:
        """Inside the smallest window that a responder can have."""
        known = self.floor if arrival.known is UNKNOWN else arrival.known
        return known is not None and arrival.index - known.psns.cack <= MPR_UNIT

    def whole_copy(self, index: int) -> Caught | None:
        for copy in self.by_index.get(index, ()):
            if type(copy) is Foreseen or (copy.fate is not _DISCARDED and type(copy.packet) is Write):
                return copy  # type: ignore[return-value]
        return None


def probe_id_of(packet: Packet) -> int:
    peth = getattr(packet, "peth", None)
    return peth.probe_id if peth else -1
