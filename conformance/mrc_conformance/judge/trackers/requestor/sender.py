"""The state of one requestor QP, as far as it can be known from outside.

Data and feedback cross in flight. So what feedback allows counts from the moment that it is sent, but what it
demands counts only after the device has next quiesced. An *epoch* is the time between two `Quiesced` events,
so feedback from one epoch has certainly been acted on in the next.
"""

from dataclasses import dataclass, field

from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Connected, Frame, Trouble, WritePosted
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.requestor.episodes import LASTING, Episode
from mrc_conformance.judge.trackers.requestor.nscc_parameters import NsccParameters
from mrc_conformance.judge.trackers.requestor.paths import Paths
from mrc_conformance.judge.trackers.requestor.records import (
    Copy,
    Disturbance,
    FatalCause,
    FatalError,
    Track,
    Work,
)
from mrc_conformance.judge.trackers.requestor.rounds import (
    CONGESTED,
    MATURE,
    Delay,
    Rounds,
    RttDistortion,
    Signal,
    Trend,
)
from mrc_conformance.judge.trackers.requestor.sender_parts import (
    ContentHashes,
    PeerMpr,
    PostedWork,
    RecoveryRecord,
    SentProbes,
    SentTimestamps,
)
from mrc_spec.device import Capability, Part, Status
from mrc_spec.evs import Ev, EvEvent
from mrc_spec.psn import HALF, MODULUS

_REMEMBERED = 1024  # packets behind the last transport ACK

_NO_REST_NS = 100_000  # An EV that carries data again so soon was never set aside as bad.


@dataclass
class SharedState:
    """What the QPs of one trace have in common."""

    epoch: int = 0
    time: int = 0  # of the latest frame, post or `Quiesced` event
    senders: list["Sender"] = field(default_factory=list)
    dialect: dict[str, str] = field(default_factory=dict)  # the peer's option for each reading
    denied: dict[int, set[Ev]] = field(default_factory=dict)  # by EV profile
    announced: dict[EvEvent, tuple[int, int]] = field(default_factory=dict)  # epoch and time
    timers_shown: set[int] = field(default_factory=set)  # `timeout` values that a timer was seen to obey
    trials: list[Trend] = field(default_factory=list)

    def trials_of(self, signal: Signal) -> list[Trend]:
        return [trend for trend in self.trials if trend.signal == signal]

    def held(self, signal: Signal) -> list[Trend]:
        """Returns the trends with this signal in which the window did not shrink.

        A trend counts only if it lasted well beyond the time that the window took to shrink under congestion.
        """
        shrunk = [trend.samples_to_shrink for trend in self.trials_of(CONGESTED) if trend.samples_to_shrink]
        enough = max(MATURE, 2 * min(shrunk, default=0))
        return [t for t in self.trials_of(signal) if t.can_shrink and not t.shrank and t.samples >= enough]

    @property
    def timers_run(self) -> bool:
        return any(sender.sound and sender.acked < sender.top for sender in self.senders)

    @property
    def marks_work(self) -> bool:
        """Whether the window has been seen to shrink under ECN marks with a high delay."""
        return any(trend.shrank for trend in self.trials_of(CONGESTED))

    @property
    def uses_service_time(self) -> bool:
        """Whether the device has been seen to make use of service time.

        It either sends timestamps that a responder can compensate, or subtracts the reported service time
        from the RTT that it measures itself.
        """
        stamps = any(sender.service_time and sender.timestamps.confirmed for sender in self.senders)
        return stamps or (
            self.marks_work and bool(self.held(Signal(True, Delay.FAST, RttDistortion.SERVICE_TIME)))
        )


class Sender:
    """The scoreboard of one requestor QP: what was posted, what it sent, and what it was told."""

    def __init__(self, context: Context, shared: SharedState, connected: Connected) -> None:
        self.context = context
        self.shared = shared
        self.qpn = connected.qpn
        self.attributes = attributes = connected.attributes
        self.srv6 = connected.srv6
        self.dynamic_mpr = attributes.peer_dynamic_mpr and Capability.DYNAMIC_MPR in context.facts.offered
        self.service_time = attributes.peer_service_time and Capability.SERVICE_TIME in context.facts.offered
        shows = context.facts.shows
        # Away from the requestor, a capture shows what it sent, and not when or why.
        self.is_watched = Shows.DEPARTED in shows
        self.hears_feedback = self.is_watched or Shows.TAPPED | Shows.WIDEST_WINDOW in shows
        self.pmtu = attributes.pmtu  # In a capture, 0 until a full packet has shown it.
        self.paths = Paths(connected)
        self.episode: Episode | None = None
        cc = connected.cc_profile
        self.has_a_window = cc is not None and cc.algorithm != "none"  # A window may hold any packet back.
        self.rounds: Rounds | None = None
        # A case that measures the window sets at least one of these two.
        if cc and cc.algorithm == "nscc" and (cc.max_cwnd or cc.target_delay):
            gbps, trimming = context.facts.link_gbps, attributes.peer_trim_nack
            if parameters := NsccParameters.of(cc, attributes.pmtu, gbps, trimming=trimming):
                self.rounds = Rounds(parameters)

        self.posted = PostedWork()
        self.timestamps = SentTimestamps(context.facts.real_time)
        self.probes = SentProbes()
        self.mpr = PeerMpr({attributes.peer_mpr}, attributes.peer_mpr)
        self.recovery = RecoveryRecord()

        # What it sent
        self.tracks: dict[int, Track] = {}
        self.floor = 0 if context.is_a_run else -_REMEMBERED  # the tracks below it are forgotten
        self.hashes = ContentHashes(self.floor)
        self.trimmed_originals: set[int] = set()  # A capture downstream of a switch may show only these.
        self.last_immediate: Copy | None = None
        self.top = -1  # the highest index sent
        self.newest: Copy | None = None
        self.unreported_bytes = 0  # neither reported nor NACKed
        self.widest = 0  # the most by which a PSN has led the cumulative acknowledgement
        self.most_unacked = 0  # the same for the transport ACK
        self.last_data = 0  # a frame number
        self.astray = False  # Its packets have stopped lining up with the posted work.

        # What it was told
        # `cack` is the cumulative acknowledgement from any reply, `acked` that from transport ACKs and NAKs
        # alone, and `settled_ack` the value of `acked` when the device last quiesced.
        self.cack = self.acked = self.settled_ack = -1
        self.reported = 0  # bit i is set if cack + 1 + i has been reported
        self.rcvd_bytes = 0
        self.at_counter_wrap: tuple[int, int] | None = None  # `acked` and `most_unacked` at the wrap
        self.last_feedback = 0  # a frame number
        self.roused_at: int | None = None  # the time of this epoch's first post or feedback
        self.last_activity = 0
        self.progress = 0
        self.marked = False  # a SACK has told it to skip an EV
        self.disturbances: dict[Disturbance, None] = {}  # an ordered set, with the latest last
        self.envelopes: set[bool] = set()  # whether feedback had an outer header
        self.fatal_error: FatalError | None = None
        self.told_to_stop: Frame | None = None  # by a fatal NAK or NACK
        self.failure_reported = False  # it was found to have failed, so nothing more is owed

    def post(self, posted: WritePosted) -> None:
        self.posted.add(posted, self.attributes.pmtu)
        self.rouse(posted.time)

    def rouse(self, time: int) -> None:
        """Records a post or feedback, either of which may prompt the device to send."""
        self.roused_at = time if self.roused_at is None else self.roused_at
        self.last_activity = max(self.last_activity, time)

    def note_disturbance(self, disturbance: Disturbance) -> None:
        """Records a disturbance as the latest."""
        self.disturbances.pop(disturbance, None)
        self.disturbances[disturbance] = None

    def begin(
        self, trouble: Trouble, affected_evs: frozenset[Ev], ports: frozenset[int] = frozenset()
    ) -> None:
        """Starts an episode of trouble on the EVs in `affected_evs`, or on all the EVs of `ports`."""
        shared, paths = self.shared, self.paths
        if ports:
            affected_evs = frozenset(ev for ev in paths.uses or paths.listed if ev.port in ports)
        epoch = shared.epoch - (not self.posted.works)  # With no work posted, ORDERED trouble binds at once.
        share = paths.share_of(affected_evs)
        if trouble is Trouble.DOWN_AT_PEER and not share:
            # The device may still treat these planes as down after an earlier report.
            share = sum(ev.port in ports for ev in paths.listed) / max(len(paths.listed), 1)
        self.episode = Episode(trouble, affected_evs, share, shared.time, epoch, ports)
        if trouble in LASTING:
            facts = self.context.facts
            self.episode.rest = min((facts.ev_recovery_ns or 0) // 2, facts.failover_ns // 10)
            if facts.ev_recovery_ns is not None:
                self.episode.recovery = facts.ev_recovery_ns
            elif not facts.real_time:
                self.episode.recovery = min(facts.at_once_ns, _NO_REST_NS)
        self.episode.during_traffic = paths.total > 0
        paths.undisturbed &= trouble is Trouble.DENIED and not paths.total

    def end_episode(self, *troubles: Trouble) -> None:
        if self.episode and self.episode.ended_at is None and self.episode.trouble in troubles:
            self.episode.ended_at = self.shared.time

    def expect_fatal_error(self, cause: FatalCause, work: Work, status: Status) -> None:
        """Records that `work` must fail with `status`, unless an earlier fatal error is already due."""
        alone = bool(self.posted.incomplete) and self.posted.incomplete[0] is work
        self.fatal_error = self.fatal_error or FatalError(cause, work, status, self.shared.epoch, alone)

    def index_of(self, packet_psn: int) -> int:
        return self.top + (packet_psn - self.attributes.send_psn - self.top + HALF) % MODULUS - HALF

    def timer_may_have_fired(self, time: int) -> bool:
        """Returns whether the ACK timer can have expired by `time`.

        One timer may serve the whole QP, so it can have been running since the QP last had no work.
        """
        return (
            time - self.posted.busy_since
            >= 0.99 * self.attributes.wait_ns() - self.context.facts.unaccounted_ns
        )

    @property
    def primed_later(self) -> int:
        """How long a probe may have postponed the timer, since any packet may restart it (§7.4.2)."""
        return max(self.probes.last_early - self.last_activity, 0)

    @property
    def backlog(self) -> int:
        """The number of packets that have been posted and not yet sent."""
        return self.posted.packets - 1 - self.top

    @property
    def span(self) -> int:
        """How far the highest PSN sent is ahead of the cumulative acknowledgement."""
        return self.top - self.cack

    @property
    def outstanding(self) -> list[Track]:
        """The packets that were sent and are not covered by a transport ACK."""
        return [self.tracks[index] for index in range(self.acked + 1, self.top + 1) if index in self.tracks]

    @property
    def others_wait(self) -> bool:
        """Whether another QP has packets unacknowledged, which may fill a window that the two share."""
        return any(
            other is not self and other.sound and other.acked < other.top for other in self.shared.senders
        )

    @property
    def first_gap(self) -> int | None:
        """The lowest unacknowledged index below `top` that has not been seen, if there is one."""
        start = max(self.acked + 1, self.floor) if self.context.is_a_run else self.cack + 1
        return next((index for index in range(start, self.top) if index not in self.tracks), None)

    @property
    def patience(self) -> int:
        """How long to wait, in nanoseconds, for something that is owed with no deadline.

        The wait is not extended while an ACK timer runs, because a timeout would end the silence.
        """
        facts = self.context.facts
        return facts.patience_ns if self.shared.timers_run else max(facts.patience_ns, facts.budget_ns)

    @property
    def has_data_ready(self) -> bool:
        """Whether only a window can be what holds its next packet back."""
        work = self.posted.work_of(self.top + 1)
        queued = self.context.facts.queues_writes and work and work.first > self.top > self.acked
        return self.backlog > 0 and not queued

    @property
    def lone(self) -> Track | None:
        """The only outstanding packet, if there is just one."""
        return self.tracks.get(self.top) if self.top == self.acked + 1 and not self.backlog else None

    @property
    def only_holes_remain(self) -> bool:
        """Whether every outstanding packet has been either SACKed or shown to be a hole.

        If so, no congestion window can be holding the QP back, unless it is down to a few packets.
        """
        return all(
            track.reported_in is not None or track.index in self.recovery.holes for track in self.outstanding
        )

    @property
    def sound(self) -> bool:
        """Whether the QP must still work normally, with no error due, raised or found."""
        failed = self.fatal_error or self.told_to_stop or self.posted.failed
        return not (failed or self.astray or self.failure_reported)

    @property
    def completions_owed(self) -> list[Work]:
        if self.astray or self.failure_reported or Part.COMPLETIONS in self.context.facts.lacks:
            return []
        if self.fatal_error or self.posted.failed:
            return list(self.posted.incomplete)
        return [work for work in self.posted.incomplete if work.last <= self.acked]

    def forget_old(self) -> None:
        if self.context.is_a_run:
            self.forget_below(self.acked - _REMEMBERED)
            self.posted.forget_below(self.floor)

    def forget_below(self, index: int) -> None:
        if index <= self.floor:
            return
        forgotten, self.floor = range(self.floor, index), index
        tracks = [self.tracks.pop(each, None) for each in forgotten]
        if not self.context.is_a_run:
            self.hashes.extend(tracks)
            for each in forgotten if self.recovery.holes or self.trimmed_originals else ():
                self.recovery.holes.pop(each, None)
                self.trimmed_originals.discard(each)
