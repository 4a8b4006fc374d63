"""The state of one responder QP, as far as it can be known from outside.

A device is a pipeline, and frames on different paths overtake each other, so the state is kept as two bounds.
`possible` holds all that was sent and may have been accepted. `certain` holds what the device has confirmed,
or has had the settle time to accept. A reply must lie between what was certain when its trigger was sent and
what is possible when the reply is seen. A capture keeps the same bounds, and `gaps` says when they hold.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trackers.arrivals import (
    NEW,
    UNKNOWN,
    Arrival,
    Disposition,
    Known,
    NakCause,
    Trait,
)
from mrc_conformance.judge.trackers.context import Context, Span
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_spec.constants import FINAL_OPCODES, Opcode
from mrc_spec.device import Capability, Hook, QpAttributes, Refusal, Status
from mrc_spec.evs import Ev
from mrc_spec.packets import Packet, Write, timestamp_of
from mrc_spec.psn import HALF, MODULUS, MPR_UNIT

FARTHEST = 1 << 15  # No window reaches this far, and no SACK can name a packet further back.
_REMEMBERED_WINDOWS = 8
_LATEST_IN_A_CAPTURE = 128
_UNANSWERED = 2048  # After this many requests in a row, a capture is taken not to show the replies.
_FEW = 8
_FORGOTTEN_TOGETHER = 16
_PROBE = int(Opcode.PROBE)  # Its BTH.PSN may be anything.
_MOST_LATENCIES = 256


def _indistinguishable(one: Packet, other: Packet) -> bool:
    same_path = one.envelope.udp.sport == other.envelope.udp.sport
    return same_path and one.bth == other.bth and timestamp_of(one) == timestamp_of(other)


@dataclass(slots=True)
class ReplyHistory:
    """What a QP's replies have said. Each `last_` field is a frame number, except `last_rcvd_bytes`."""

    last_reply: int = 0
    last_sack: int = 0
    last_ack: int = 0
    last_nack: int = 0
    highest_sack: int = -1
    highest_data_sack: int = -1
    highest_ack: int = -1
    settled_ack: int = -1
    settled_sack: int = 0  # `last_sack` when the trace last settled
    sacks_since_write: int = 0
    advertised_mpr: int = 0
    last_shrink: int = 0  # the latest SACK that lowered the MPR
    # The latency of each request that queued behind no other, by the kind of reply.
    latencies: dict[str, list[int]] = field(default_factory=dict)
    last_rcvd_bytes: int = 0
    spans: dict[str, list[Span]] = field(default_factory=dict)  # the latencies that were stamped
    acks_since_settled: int = 0
    repeats_acks: bool = False  # It has sent more ACKs in an epoch than there were requests.

    def note_latency(self, kind: str, elapsed: int, span: Span | None) -> None:
        if span and len(spans := self.spans.setdefault(kind, [])) < _MOST_LATENCIES:
            spans.append(span)
        if len(latencies := self.latencies.setdefault(kind, [])) < _MOST_LATENCIES:
            latencies.append(elapsed)


@dataclass(slots=True)
class PostedReceives:
    """The receives that were posted to a QP, and the WriteIMMs that are to complete them."""

    wr_ids: deque[int] = field(default_factory=deque)  # of the receives not yet seen to complete
    immediates: dict[int, Arrival] = field(default_factory=dict)  # WriteIMMs not yet seen to complete
    completed_through: int = -1
    posted: int = 0
    posted_in_error: set[int] = field(default_factory=set)  # the ids of those posted after the QP's NAK
    failures: list[Status] = field(default_factory=list)  # of those that completed without success
    events: int = 0  # asynchronous ones on the QP


@dataclass(slots=True)
class HooksInUse:
    """What the tester has made a QP do through the device's hooks."""

    refusal: Refusal | None = None
    forced_reasons: set[int] = field(default_factory=set)
    penalty: int = 0
    penalty_shown: bool = False
    flow_control_off_since: int | None = None  # a frame number


@dataclass(slots=True)
class Coverage:
    """How much of a connection a capture accounts for. `gaps` keeps it up to date."""

    tapped: bool  # The capture is promised to hold every request.
    paired: bool = False  # It has shown the QPNs of both ends.
    anchored: bool = False  # `possible` and `certain` really bound the responder's state.
    from_start: bool = False
    ever_anchored: bool = False
    since: int = 0  # the number of the frame at which it was anchored
    first_reply: tuple[int, int] | None = None  # the first SACK's cack, and the highest index at the time
    lowest: int = 0  # the lowest index seen
    counts_bytes: bool = True  # rcvd_bytes can be judged
    largest_rcvd_bytes: int = 0xFF
    absorbed_through: int = -MODULUS  # `certain` holds packets up to here that no reply has reported.
    whole_dscps: set[int] = field(default_factory=set)  # those that the device does not take for a trim
    nacked_dscps: set[int] = field(default_factory=set)
    awaiting: deque[Arrival] = field(default_factory=lambda: deque(maxlen=256))  # probes and trims
    forgotten_probes: set[int] = field(default_factory=set)  # the ids of those that were still unanswered
    rtx_is_reliable: bool = True
    newest_rcvd_bytes: int = 0
    rcvd_bytes_step: int = 0  # from there to the latest SACK's, which is negative if that is an older count
    # What the replies show to be wrong with the capture
    missed: int = 0  # frames
    unseen: dict[int, int] = field(default_factory=dict)  # by index, the frame that reported it too soon
    out_of_order: tuple[int, int] | None = None  # such a frame, and the later one that it reports


@dataclass(slots=True, eq=False, repr=False)
class Connection:
    """The scoreboard of one responder QP. An epoch is the time between two `Settled` events."""

    context: Context
    qpn: int
    attributes: QpAttributes
    _: KW_ONLY
    srv6: bool
    window: int = field(init=False)
    dynamic_mpr: bool = field(init=False)
    service_time: bool = field(init=False)
    at_responder: bool = field(init=False)  # The trace is taken at the device's own ports.
    narrowest_window: int = field(init=False)
    widest_window: int = field(init=False)
    first_index: int = 0  # A capture may hold packets that were sent before the first that it shows.
    coverage: Coverage | None = None  # None for a run, which shows every frame
    denied_evs: set[Ev] = field(default_factory=set)  # ever since before the QP was connected

    # What was sent
    possible: PsnSet = field(default_factory=PsnSet)
    certain: Known = field(default_factory=Known)
    settled: Known = field(default_factory=Known)  # `certain` when the trace last settled
    write_bytes: int = 0  # These three byte counts are upper bounds.
    probe_bytes: int = 0
    duplicate_bytes: int = 0
    epoch: int = 0
    history: deque[Arrival] = field(default_factory=deque)
    _forget_at: int = 0  # the length at which the history is next shortened
    forgotten_through: int = -MODULUS  # the highest index to have left the history this epoch
    by_index: dict[int, list[Arrival]] = field(default_factory=dict)
    by_probe_id: dict[int, list[Arrival]] = field(default_factory=dict)
    live: deque[Arrival] = field(init=False)  # the arrivals of this epoch
    not_taken: deque[Arrival] = field(init=False)  # arrivals that must not change the QP's state
    has_outsiders: bool = False  # One of those may lie beyond the window.
    ack_requests: deque[Arrival] = field(init=False)
    promises: deque[Arrival] = field(init=False)  # arrivals on the edge of an advertised dynamic MPR
    unconfirmed: dict[int, Arrival] = field(default_factory=dict)  # possible, and above any reported cack
    message_ends: set[int] = field(default_factory=set)  # the unconfirmed indexes that end a message
    last_marked: int = 0  # the frame number of the latest ECN-marked request

    # What the device has confirmed
    confirmed: int = -1  # the highest cumulative acknowledgement that can be true
    messages_confirmed: int = 0
    whole_through: int = -1  # the end of the last message that is confirmed
    reported: PsnSet = field(default_factory=PsnSet)  # what any SACK has reported
    traits_accepted: set[Trait] = field(default_factory=set)

    replies: ReplyHistory = field(default_factory=ReplyHistory)
    receive_queue: PostedReceives = field(default_factory=PostedReceives)
    hooks: HooksInUse = field(default_factory=HooksInUse)

    # Errors
    faults: list[NakCause] = field(default_factory=list)
    answered_faults: list[NakCause] = field(default_factory=list)
    ended: bool = False  # by a NAK or a fatal NACK
    dead: bool = False  # ended, and settled since
    derailed: bool = False  # It dropped or refused a valid packet, so `certain` cannot be trusted.

    def __post_init__(self) -> None:
        attributes, facts = self.attributes, self.context.facts
        self.window = attributes.mpr * MPR_UNIT
        self.dynamic_mpr = attributes.peer_dynamic_mpr and Capability.DYNAMIC_MPR in facts.offered
        self.service_time = attributes.peer_service_time and Capability.SERVICE_TIME in facts.offered
        self.at_responder = Shows.ARRIVED in facts.shows
        # A dynamic MPR may shrink to one unit at any time, before any SACK says so.
        fixed = Shows.WINDOW in facts.shows and not self.dynamic_mpr
        self.narrowest_window = self.window if fixed else MPR_UNIT
        self.widest_window = self.window if fixed else FARTHEST - MPR_UNIT
        remembered = _REMEMBERED_WINDOWS * self.window if self.context.is_a_run else _LATEST_IN_A_CAPTURE
        self.live, self.not_taken, self.ack_requests, self.promises = (
            deque(maxlen=remembered) for _ in range(4)
        )

    @property
    def healthy(self) -> bool:
        """Whether the QP must still process packets normally, with no error due, raised or found."""
        return not (self.faults or self.ended or self.derailed)

    @property
    def owes_an_event(self) -> bool:
        """Whether it has NAKed a request, and neither an event nor a receive's own error has said so."""
        queue = self.receive_queue
        reported = queue.events or any(status is not Status.FLUSHED for status in queue.failures)
        return bool(self.answered_faults) and not reported and Hook.ERROR_EVENTS in self.context.facts.hooks

    @property
    def knows_its_window(self) -> bool:
        """Whether the trace shows where the window begins."""
        return self.coverage is None or (self.coverage.anchored and self.at_responder)

    def index_of(self, packet_psn: int) -> int:
        """Returns the index of a PSN, taking the one nearest to the next expected packet."""
        expected = self.possible.cack + 1
        return expected + (packet_psn - self.attributes.receive_psn - expected + HALF) % MODULUS - HALF

    def messages_through(self, index: int) -> int:
        """Returns how many messages end at or before `index`, which must not be below `confirmed`."""
        return self.messages_confirmed + sum(end <= index for end in self.message_ends)

    def place_in_window(self, arrival: Arrival) -> None:
        """Records whether the arrival is certainly inside the window, or on the edge of a dynamic MPR."""
        distance = arrival.index - arrival.known.psns.cack
        arrival.sure = arrival.index >= self.first_index and distance <= self.narrowest_window
        if (
            self.dynamic_mpr
            and distance == self.replies.advertised_mpr * MPR_UNIT
            and arrival.disposition is NEW
        ):
            arrival.promised_mpr = self.replies.advertised_mpr
            self.promises.append(arrival)

    def remember(self, arrival: Arrival) -> None:
        """Adds an arrival to the history, and now and then drops the oldest ones."""
        live, index, packet = self.live, arrival.index, arrival.packet
        if index not in self.by_index:
            self.by_index[index] = [arrival]
        else:
            self.by_index[index].append(arrival)
            if live and live[0].index == index and _indistinguishable(live[0].packet, packet):
                live[0].alone = False  # A reply may be for either copy, so it cannot be timed.
        live.append(arrival)
        self.history.append(arrival)
        if type(packet) is not Write and (peth := getattr(packet, "peth", None)):
            self.by_probe_id.setdefault(peth.probe_id, []).append(arrival)
        if len(self.history) > self._forget_at:
            self._forget_the_oldest()

    def _forget_the_oldest(self) -> None:
        """Drops the arrivals that no reply is likely to name."""
        history, by_index, coverage = self.history, self.by_index, self.coverage
        for _ in range(len(history) - (self.live.maxlen or 0)):
            if coverage and history[0].index > self.confirmed and self._is_awaited(history[0]):
                break
            oldest = history.popleft()
            index, packet = oldest.index, oldest.packet
            is_recent = packet.bth.opcode != _PROBE if coverage else oldest.epoch == self.epoch
            if is_recent and index > self.forgotten_through:
                self.forgotten_through = index
            if len(copies := by_index.pop(index)) > 1:
                by_index[index] = copies[1:]
            if type(packet) is not Write and (peth := getattr(packet, "peth", None)):
                self._forget_a_probe(oldest, peth.probe_id)
        self._forget_at = len(history) + _FORGOTTEN_TOGETHER

    def _is_awaited(self, oldest: Arrival) -> bool:
        """Returns whether a reply may yet name this arrival, in a capture that does not show the window."""
        history = self.history
        if oldest.packet.bth.opcode == _PROBE or len(history) > FARTHEST:
            return False
        return len(history) <= _UNANSWERED or history[-_UNANSWERED].number < self.replies.last_reply

    def _forget_a_probe(self, probe: Arrival, probe_id: int) -> None:
        if len(copies := self.by_probe_id.pop(probe_id)) > 1:
            self.by_probe_id[probe_id] = copies[1:]
        if self.coverage and not probe.probe_answered:
            self.coverage.forgotten_probes.add(probe_id)

    def admit(self, arrival: Arrival) -> None:
        """Records that the device may accept this packet."""
        index, packet = arrival.index, arrival.packet
        self.possible = self.possible.plus(index)
        self.unconfirmed[index] = arrival
        self.write_bytes += arrival.size
        self.replies.sacks_since_write = 0
        if packet.bth.opcode in FINAL_OPCODES:
            self.message_ends.add(index)
            if self.context.is_a_run and arrival.disposition is NEW and arrival.immediate is not None:
                self.receive_queue.immediates[index] = arrival

    def note_rival(self, duplicate: Arrival) -> None:
        """Raises the upper bound on bytes if a duplicate is larger than the copies before it.

        The duplicate may overtake them and be the one that is counted. Sizes differ when, for example, only
        one copy has a TSETH.
        """
        if not self.certain.psns.has(duplicate.index):
            size = duplicate.packet.nominal_size
            self.write_bytes += max(size - max(self._sizes(duplicate.index), default=size), 0)

    def _sizes(self, index: int) -> list[int]:
        copies = self.by_index.get(index, ())
        return [
            copy.packet.nominal_size
            for copy in copies
            if copy.disposition in (Disposition.NEW, Disposition.DUPLICATE)
        ]

    def retract(self, arrival: Arrival) -> None:
        """Undoes `admit` for a packet that the device did not accept. Any duplicate takes its place."""
        arrival.sure = False
        index, size = arrival.index, arrival.packet.nominal_size
        if self.unconfirmed.get(index) is not arrival:
            return
        del self.unconfirmed[index]
        self.possible = self.possible.minus(index)
        self.write_bytes -= size
        self.message_ends.discard(index)
        self.receive_queue.immediates.pop(index, None)
        if self.certain.psns.has(index):
            known = self.certain
            self.certain = replace(known, psns=known.psns.minus(index), write_bytes=known.write_bytes - size)
        for copy in self.by_index.get(index, ()):
            if copy.disposition is Disposition.DUPLICATE and copy.nack_reason is None:
                copy.disposition = Disposition.NEW
                self.admit(copy)
                return

    def least_size(self, index: int) -> int:
        """Returns the size of a packet's smallest copy, or 0 if the device cannot have taken any."""
        copies, taken = self.by_index.get(index, ()), self.unconfirmed.get(index)
        if taken and len(copies) < 2:
            return taken.size
        taken = taken or self._latest_new(copies)
        return min(self._sizes(index), default=taken.size) if taken else 0

    @staticmethod
    def _latest_new(copies: Sequence[Arrival]) -> Arrival | None:
        return next((copy for copy in reversed(copies) if copy.disposition is NEW), None)

    def with_packet(self, known: Known, index: int) -> Known:
        """Returns `known` with this packet added."""
        if known.psns.has(index) or not self.possible.has(index):
            return known
        write_bytes = known.write_bytes + self.least_size(index)
        return Known(known.psns.plus(index), write_bytes, known.probe_bytes, known.duplicate_bytes)

    def confirm(self, cack: int) -> list[Arrival]:
        """Records a cumulative acknowledgement, and returns the packets that it newly covers."""
        if not self.confirmed < cack <= self.possible.cack:
            return []
        known, added, covered = self.certain, 0, []
        for index in range(self.confirmed + 1, cack + 1):
            if not known.psns.has(index):
                added += self.least_size(index)
            covered.append(self.unconfirmed.pop(index))
            if index in self.message_ends:
                self.message_ends.remove(index)
                self.messages_confirmed += 1
                self.whole_through = index
        self.confirmed = cack
        write_bytes = known.write_bytes + added
        self.certain = Known(known.psns.through(cack), write_bytes, known.probe_bytes, known.duplicate_bytes)
        # Every SACK is compared with these, so long traffic must not pile them up.
        while len(self.not_taken) > _FEW and self.not_taken[0].index <= cack:
            self.not_taken.popleft()
        return covered

    def waive_optional_faults(self) -> list[NakCause]:
        """Removes and returns the pending NAK causes, if all are optional and no NAK can still come.

        A device may delay a NAK until the holes before the packet have filled (reading R14).
        """
        due = all(fault.optional and fault.arrival.index <= self.possible.cack for fault in self.faults)
        if self.ended or not due:
            return []
        waived, self.faults = self.faults, []
        for fault in waived:
            if fault.arrival.disposition is Disposition.FOREIGN:
                self.retract(fault.arrival)
                self.not_taken.append(fault.arrival)
        return waived

    def absorb(self) -> None:
        """Marks as certain all that the device was bound to accept. Call it after the settle time."""
        if not self.healthy or self.certain is UNKNOWN:
            return
        for arrival in self.unconfirmed.values():
            if arrival.sure:
                self.certain = self.with_packet(self.certain, arrival.index)
        repeats = [a for a in self.live if a.disposition is Disposition.DUPLICATE and a.nack_reason is None]
        repeated = sum(arrival.size for arrival in repeats if not self.coverage)
        self.certain = replace(self.certain, duplicate_bytes=self.certain.duplicate_bytes + repeated)

    def next_epoch(self) -> None:
        self.epoch += 1
        if not self.coverage:
            self.forgotten_through = -MODULUS
        self.live.clear()
        self.replies.acks_since_settled = 0
        self.settled = self.certain
        self.replies.settled_ack, self.replies.settled_sack = self.replies.highest_ack, self.replies.last_sack
        self.dead = self.ended
        if self.possible == self.certain.psns and not self.possible.ahead:
            self.ack_requests.clear()
