"""One direction of a connection in a capture: a requestor's packets to one QP, and that QP's replies.

It keeps the two bounds of a `Connection`. `possible` bounds the responder's state only while the flow is
*anchored*: the tap holds every request, and what came before the capture began is accounted for.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mrc_conformance.check.hosts import Host
from mrc_conformance.check.reach import Sight
from mrc_conformance.check.statistics import Statistics
from mrc_conformance.check.terms import Tap
from mrc_conformance.observe.arrivals import Arrival, Fate, Known
from mrc_conformance.observe.connection import Connection
from mrc_conformance.observe.psn_set import PsnSet
from mrc_conformance.trace import Frame
from mrc_spec import psn
from mrc_spec.constants import FINAL_OPCODES, RCVD_BYTES_UNIT
from mrc_spec.device import QpAttributes
from mrc_spec.packets import Packet, Write

if TYPE_CHECKING:
    from mrc_conformance.check.court import Court, Docket, Objection

LONG_AGO = -psn.MODULUS
UNKNOWN = Known(PsnSet(LONG_AGO))
FARTHEST = 1 << 15  # no window reaches further, and no SACK can name a packet further back
NEVER = 1 << 127
_FEW = 8


@dataclass(slots=True, eq=False)
class Caught(Arrival):
    """An arrival in a capture."""

    hole: int = 0  # the first PSN that had not been seen before it
    size: int = 0  # of a write's payload on the wire
    after_gap: bool = False  # the PSN before it had not been seen
    doubtful: bool = False  # it may not have reached the device as it is here, so it is owed nothing


class Flow(Connection):
    context: Host

    def __init__(
        self, court: "Court", requestor: Host, responder: Host, qpn: int, view: Tap, time: int
    ) -> None:
        super().__init__(responder, qpn, QpAttributes(responder.address, requestor.address, 0), srv6=False)
        self.requestor, self.view = requestor, view
        self.statistics = Statistics(time, time)
        self.udp_port: int | None = None
        self.reply_keys: list[tuple[bytes, bytes, int]] = []
        self.context_ids: tuple[int, int] | None = None  # as its replies have them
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
        self.stray: int | None = None  # the index of the last write, if it was far from all others
        self.last_immediate: tuple[int, Write] | None = None  # while the packets since have come in order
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
        self.largest_rcvd_bytes = 0xFF
        self.confirmed = self.acknowledged = self.settled_ack = LONG_AGO
        self.highest_ack = self.highest_sack = self.highest_data_sack = LONG_AGO
        self.replies_seen: dict[object, None] = {}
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
        self.take_stock(court)

    def take_stock(self, court: "Court") -> None:
        """Call it when what is known of the flow has changed."""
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
        return self.top + (packet_psn - self.origin - self.top + psn.HALF) % psn.MODULUS - psn.HALF

    def is_near(self, packet_psn: int) -> bool:
        return self.origin is None or abs(self.index_of(packet_psn) - self.top) <= FARTHEST

    def describe(self, **attributes: int) -> None:
        self.attributes = replace(self.attributes, **attributes)  # type: ignore[arg-type]

    def reach_back(self, index: int) -> None:
        """Until a packet shows otherwise, all before the lowest count as having come before the capture."""
        if index > self.acknowledged and self.possible.cack >= self.lowest - 1:
            cack, ahead = self.possible
            seen = (1 << cack - self.lowest + 1) - 1
            self.possible = PsnSet(index - 1).plus(self.lowest, seen).plus(cack + 1, ahead)
        self.lowest = index

    def may_take(self, index: int, packet: Packet) -> None:
        cack, ahead = possible = self.possible
        self.possible = PsnSet(index) if index == cack + 1 and not ahead else possible.plus(index)
        if self.view is not Tap.MIDDLE:
            self.sizes[index] = size = packet.nominal_size
            self.write_bytes += size
            if size < RCVD_BYTES_UNIT and index > self.highest_tiny:
                self.highest_tiny = index
            if packet.bth.opcode in FINAL_OPCODES:
                self.message_ends.add(index)

    def credit(self, cack: int, base: int = 0, bits: int = 0) -> None:
        """The responder has said that it has all up to `cack`, and `base` + i for each bit i."""
        known, sizes, added = self.certain, self.sizes, 0
        for index in range(self.confirmed + 1, cack + 1):
            added += sizes.pop(index, 0)
        if cack > self.confirmed:
            ended = [end for end in self.message_ends if end <= cack]
            self.message_ends.difference_update(ended)
            self.messages_confirmed += len(ended)
            self.confirmed = cack
        psns = known.psns.through(cack)
        if fresh := bits and bits & ~psns.bitmap(base):
            psns = psns.plus(base, fresh)
            for bit in psn.set_bits(fresh):
                added += sizes.pop(base + bit, 0)
        self.certain = Known(psns, known.write_bytes + added)

    def lose_anchor(self, court: "Court") -> None:
        self.anchored = self.from_start = False
        self.certain, self.floor, self.first_reply = UNKNOWN, None, (self.top, self.top)
        self.take_stock(court)

    def forget(self, arrival: Caught) -> None:
        """The oldest that is remembered."""
        if arrival.index == LONG_AGO:
            probe_id = probe_id_of(arrival.packet)
            self.probes_forgotten = True
            del self.probes[probe_id][0]
            if not self.probes[probe_id]:
                del self.probes[probe_id]
            return
        index = arrival.index
        copies = self.by_index[index]
        if len(copies) == 1:
            del self.by_index[index]
        else:
            del copies[0]
        if index > self.forgotten_through:
            self.forgotten_through = index
        if not self.anchored:
            self.sizes.pop(index, None)
            self.message_ends.discard(index)
        if self.possible.cack < self.top - 2 * FARTHEST:
            self._give_up_old_holes()

    def _give_up_old_holes(self) -> None:
        """No requestor gets this far past a hole, so the capture has missed the packet or its reply."""
        self.possible = self.possible.through(self.top - FARTHEST)

    def is_surely_inside(self, arrival: Arrival) -> bool:
        """Inside the smallest window that a responder can have."""
        known = self.floor if arrival.known is UNKNOWN else arrival.known
        return known is not None and arrival.index - known.psns.cack <= psn.MPR_UNIT

    def whole_copy(self, index: int) -> Caught | None:
        for copy in self.by_index.get(index, ()):
            if copy.fate is not Fate.DISCARDED and type(copy.packet) is Write:
                return copy  # type: ignore[return-value]
        return None


def probe_id_of(packet: Packet) -> int:
    peth = getattr(packet, "peth", None)
    return peth.probe_id if peth else -1
