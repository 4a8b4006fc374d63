"""One direction of a connection in a capture: a requestor's packets to one QP, and that QP's replies."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address

from mrc_conformance.judge import trace
from mrc_conformance.judge.capture_judge import CaptureJudge, RecentFrames
from mrc_conformance.judge.needs import Shows
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers import gaps, requests
from mrc_conformance.judge.trackers.arrivals import NEW, PROBE, TRIMMED, Arrival
from mrc_conformance.judge.trackers.observations import ControlSent, Sent, sent
from mrc_conformance.judge.trackers.readings import FIRST_MSNS, Readings
from mrc_conformance.judge.trackers.requestor import feedback, transmissions
from mrc_conformance.judge.trackers.requests import PARTITION
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_conformance.report.model import ConnectionEntry
from mrc_conformance.tools.check.figures import Figures
from mrc_conformance.tools.check.frames import FrameCounts
from mrc_conformance.tools.check.options import (
    OF_ANY_CONNECTION,
    OF_THE_REQUESTOR,
    OF_THE_RESPONDER,
    CaptureOptions,
    Tap,
)
from mrc_conformance.tools.check.results import EndResult, FlowResult
from mrc_spec import psn
from mrc_spec.constants import FULL_MEMBER, WRITE_OPCODES
from mrc_spec.device import Region
from mrc_spec.evs import EvFormat, EvMode, EvProfile
from mrc_spec.packets import Ack, Nack, Packet, Probe, Sack, Trimmed, Write

_NO_REGIONS: dict[int, Region] = {}  # A capture does not show them.
_REPLIES_REMEMBERED = 64
_FIRST_FEW = 8
_RECONNECT_NS = 20_000  # No QP is reset and connected again in less time.
ECHO_NS = 5_000_000  # the longest between two copies of a frame; it is less than the wrap of a timestamp

# Where a frame was captured: its port, and its VLANs.
Scope = int | tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Setting:
    """What all the flows of a capture share."""

    options: CaptureOptions
    began: int
    tick_ns: int


class Flow:
    """Feeds each frame to a judge for the end that sent it, and to one for the end that it went to."""

    def __init__(self, setting: Setting, counts: FrameCounts, frame: Frame, packet: Packet) -> None:
        ip = packet.envelope.ip
        view = setting.options.view_by_address(ip.src, ip.dst)
        self.qpn, self.udp_port = packet.bth.dqp, packet.envelope.udp.dport
        self.result = FlowResult(ip.src, ip.dst, [], frame.time, frame.time, frame.number)
        self.result.view, self.result.view_by_role = view or setting.options.tap, view is None
        self.scopes: set[Scope] = set()
        self.beds: set[Scope] = set()  # the files and VLANs of its requests
        self.reply_beds: set[Scope] = set()
        self.rivals: set[Scope] = set()  # where another connection has the same QPN
        self.reply_qpns: list[int] = []
        self.early_acks: deque[Frame] = deque(maxlen=4)  # They wait for a SACK or NACK to pair the flow.
        self.most_rcvd_bytes = 0
        self.figures = Figures()
        self.highest: Arrival | None = None  # the write with the highest PSN
        self.top = 0  # its index
        self.last_request = frame.number
        self.has_restarted = False  # A SACK has shown that the QP was connected again.
        self.resumed_at = 0  # the number of the first request after the latest pause
        self.copies_until = 0  # Up to this time, a mirror is known to send late copies.
        self._setting, self._counts = setting, counts
        self.silence_ns = setting.options.settle_ns + setting.tick_ns  # after which every reply is overdue
        self.reconnect_ns = _RECONNECT_NS - setting.tick_ns  # the shortest pause that may hide a reconnection
        self._recent = RecentFrames()
        self._replies: dict[object, int] = {}  # when each of the latest was seen
        self._review_at, self._review_through = frame.time, 0
        # Python 3.11 is slow to look up a member of an enum.
        self._at_responder, self._at_requestor = (
            self.result.view is end for end in (Tap.RESPONDER, Tap.REQUESTOR)
        )
        self._connect(packet)

    def _connect(self, first: Packet) -> None:
        result, options, tick = self.result, self._setting.options, self._setting.tick_ns
        is_write = type(first) is not Probe and not getattr(first, "peth", None)
        result.origin = first.bth.psn if is_write else None
        of_responder = options.declared(result.responder) | OF_ANY_CONNECTION | OF_THE_RESPONDER[result.view]
        of_requestor = options.declared(result.requestor) | OF_ANY_CONNECTION | OF_THE_REQUESTOR[result.view]
        if options.widest_mpr(result.responder):
            of_requestor |= Shows.WIDEST_WINDOW
        other_key = (
            options.profile
            and options.gives("p_key")
            and (options.profile.p_key ^ first.bth.p_key) & PARTITION
        )
        if other_key or not is_write:  # Only a write shows the QP's own P_Key.
            of_responder, of_requestor = of_responder & ~Shows.P_KEY, of_requestor & ~Shows.P_KEY
        # Only a responder's own tap shows whether a packet still had its outer header when it arrived.
        unseen = () if result.view is Tap.RESPONDER else ("R27",)
        self.responder, self.requestor = (
            CaptureJudge(
                options.facts(own, shows, tick),
                Readings(options.profile_of(own).readings, {}, unseen),
                self._recent,
            )
            for own, shows in ((result.responder, of_responder), (result.requestor, of_requestor))
        )
        attributes = options.attributes(result.responder, result.requestor, first.bth.psn, first.bth.p_key)
        self.responder.feed(trace.Connected(self.qpn, attributes))
        attributes = options.attributes(result.requestor, result.responder, first.bth.psn, first.bth.p_key)
        evs = options.profile_of(result.requestor).captured.evs
        profile = EvProfile(EvFormat.STRUCTURED, EvMode.GENERATED, count=evs) if evs else None
        self.requestor.feed(trace.Connected(0, replace(attributes, peer_qpn=self.qpn), ev_profile=profile))
        self.requestor.show(of_requestor)
        self.connection = self.responder.observer.connections[self.qpn]
        self.sender = self.requestor.scoreboard_of(0)
        assert self.connection.coverage
        self.coverage = self.connection.coverage
        if self.reply_qpns:
            self._tell_the_judges(self.reply_qpns[0], first.bth.p_key)

    def begin_writing(self, first: Packet) -> None:
        """Starts afresh at the first write, since probes do not show where the PSNs lie."""
        probes = self.coverage.forgotten_probes.union(self.connection.by_probe_id)
        self._conclude_judges()
        self._connect(first)
        self.coverage.forgotten_probes = probes  # Their answers may still come.

    def pair(self, reply: Packet) -> None:
        """Records that replies to this QPN are the flow's."""
        qpn = reply.bth.dqp
        # A device may put the whole QPN in its ACKs, and only 16 bits of it in its SACKs.
        self.result.confused |= any(
            (qpn ^ other) & 0xFFFF or min(qpn, other) >> 16 for other in self.reply_qpns
        )
        self.reply_qpns = [*self.reply_qpns[-3:], qpn]
        # One end may be a full member of the partition, and the other a limited one.
        own = self.connection.attributes.p_key
        self._tell_the_judges(
            max(self.reply_qpns), reply.bth.p_key if reply.bth.p_key ^ own == FULL_MEMBER else own
        )
        while self.early_acks:
            frame = self.early_acks.popleft()
            if isinstance(frame.content, Ack) and frame.content.bth.dqp == qpn:
                self._counts.unpaired -= 1
                self.figures.count_ack(frame.content)
                self.responder.take_unjudged(frame, frame.content)

    def _tell_the_judges(self, qpn: int, p_key: int) -> None:
        self.responder.observer.pair(self.connection, qpn, p_key)
        self.coverage.paired, self.sender.qpn = True, qpn
        gaps.show(self.connection)
        self.requestor.show(self.requestor.shows | Shows.PAIRED)

    def is_due(self, packet_psn: int) -> bool:
        """Returns whether a PSN is so near the flow's latest that a flipped bit has hardly made it."""
        return abs(self.connection.index_of(packet_psn) - self.connection.possible.top) < psn.MPR_UNIT

    def has_sent(self, packet_psn: int) -> bool:
        return self.connection.index_of(packet_psn) in self.connection.by_index

    def named_by(self, reply: Sack | Nack) -> Sequence[Arrival]:
        connection = self.connection
        if isinstance(reply, Nack):
            return connection.by_index.get(connection.index_of(reply.neth.nack_psn), ())
        if reply.seth.pr:
            return connection.by_probe_id.get(reply.seth.ack_psn_offset & 0xFFFF, ())
        return connection.by_index.get(
            connection.index_of(reply.seth.cack_psn) + reply.seth.ack_psn_offset, ()
        )

    def is_named_by(self, reply: Sack | Nack) -> bool:
        """Returns whether the reply's ids and PSNs are those of the flow."""
        near = isinstance(reply, Sack) and self.has_sent(psn.add(reply.seth.cack_psn, 1))
        return self.has_ids_of(reply) and (bool(self.named_by(reply)) or near or self.has_sent(reply.bth.psn))

    def is_answered_by(self, reply: Sack | Nack) -> bool:
        """Returns whether the reply names one of the flow's requests, and reflects its entropy."""
        entropy = (reply.seth if isinstance(reply, Sack) else reply.neth).entropy
        return any(entropy_readings(each.packet, entropy) for each in self.named_by(reply))

    def has_ids_of(self, reply: Sack | Nack) -> bool:
        ids = reply.seth if isinstance(reply, Sack) else reply.neth
        return sorted((ids.spdcid, ids.dpdcid)) == sorted((self.qpn & 0xFFFF, reply.bth.dqp & 0xFFFF))

    def forget_the_last_suspicions(self, frame: Frame) -> None:
        """Call it if a new connection shows in this frame, since the frames just before may be its own."""
        began_earlier = self.has_just_resumed(frame) and not self.may_have_reconnected_before(frame)
        for judge in (self.responder, self.requestor) if began_earlier else (self.responder,):
            since = self.resumed_at if began_earlier else self.last_request + 1
            judge.suspicions = {
                key: each
                for key, each in judge.suspicions.items()
                if not (each.rests_on & Shows.CONNECTION and (each.frame or 0) >= since)
            }

    # Requests

    def note_request(self, frame: Frame, packet: Packet, index: int, acceptable: bool) -> None:
        """`acceptable` says that the frame's iCRC lets it in."""
        if frame.time - self.result.last_time >= self.reconnect_ns:
            self.resumed_at = frame.number
        self.result.last_time, self.last_request = frame.time, frame.number
        self._recent.add_request(frame, packet)
        connection, sender, is_new = self.connection, self.sender, False
        if frame.repeated:
            self._counts.repeated += 1
        elif type(packet) is Write:
            self.requestor.check(Sent(sender.context, frame.number, frame, packet))
            is_new = not packet.bth.tver and transmissions.note_write(sender, frame, packet)
        else:
            self._note_sent(frame, packet)
        if packet.icrc_ok is False and acceptable:
            packet = replace(packet, icrc_ok=None)
        arrival = requests.note_request(connection, frame, packet, index, _NO_REGIONS)
        if packet.bth.opcode in WRITE_OPCODES and not frame.repeated and self.result.origin is not None:
            self._note_write(arrival, is_new)
        if connection.forgotten_through >= sender.floor:
            sender.forget_below(connection.forgotten_through + 1)

    def note_late_copy(self, frame: Frame) -> None:
        self._counts.repeated += 1
        self.copies_until = frame.time + ECHO_NS
        self.result.mixed |= not self.has_just_resumed(frame)

    def note_damaged_write(self, frame: Frame, packet: Write) -> None:
        """Takes a write that the responder must discard, and that says nothing of its sender."""
        self.result.last_time, self.last_request = frame.time, frame.number
        self._recent.add_request(frame, packet)
        self.responder.observer.note_request(frame, packet)

    def _note_sent(self, frame: Frame, packet: Packet) -> None:
        sender = self.sender
        if type(packet) is Trimmed:
            if packet.meth and not packet.bth.rtx and not packet.stale_length:
                sender.trimmed_originals.add(sender.index_of(packet.bth.psn))
            return
        self.requestor.check(sent(sender.context, frame, packet))
        if type(packet) is Probe and not packet.bth.tver:
            self.figures.totals.probes += 1
            transmissions.note_probe(sender, frame, packet)

    def _note_write(self, arrival: Arrival, is_new: bool) -> None:
        packet, index = arrival.packet, arrival.index
        if index >= self.top or self.highest is None:
            self.highest, self.top = arrival, index
        is_new = is_new and (arrival.disposition is NEW or index > self.connection.confirmed)
        self.figures.count_write(arrival, is_new, self.top)
        if packet.bth.rtx:
            if index < self.sender.floor and self.sender.hashes.has_dropped(index):
                self._counts.too_late += 1
            self.figures.count_loss(self.connection, arrival, all_arrived=self._at_responder)

    def note_cut_write(self, frame: Frame, packet: Write) -> None:
        """Takes a write whose headers were not all captured, for the figures only."""
        self.result.last_time = frame.time
        self.figures.count_cut_write(frame, packet)

    def may_have_reconnected_before(self, frame: Frame) -> bool:
        return frame.time - self.result.last_time >= self.reconnect_ns

    def has_just_resumed(self, frame: Frame) -> bool:
        """Returns whether a pause came before this frame or a little earlier.

        A new connection's first packets to arrive may happen to fit the old one.
        """
        live = self.connection.live
        lately = len(live) <= _FIRST_FEW or live[-_FIRST_FEW].number <= self.resumed_at
        return self.may_have_reconnected_before(frame) or (lately and self.resumed_at > 0)

    def settle(self, frame: Frame, *, responder_is_alive: bool) -> None:
        """Tells the judges that the connection was silent for the settle time before this frame."""
        if responder_is_alive and self._at_responder:
            self.responder.feed(trace.Settled(frame.time - self.result.last_time))
        if self._at_requestor:
            self.requestor.feed(trace.Quiesced(frame.time, silent=True))

    # Replies

    def note_reply(self, frame: Frame, packet: Sack | Nack | Ack) -> None:
        result, responder = self.result, self.responder
        if self._at_requestor and frame.time - result.last_time >= self.silence_ns:
            self.settle(frame, responder_is_alive=False)
        result.last_time = result.last_reply_time = frame.time
        self._recent.add_reply(frame, packet)
        if self._is_an_echo(frame, packet):
            self._counts.repeated += 1
            responder.take_unjudged(frame, packet)  # The device may really have sent it twice.
            return
        responder.check(ControlSent(responder.context, frame.number, frame, packet))
        seen = responder.observer.note_reply(frame, packet)
        if isinstance(packet, Ack):
            self.figures.count_ack(packet)
        elif seen:
            self.figures.count_feedback(
                frame, packet, seen.trigger if seen.named and not seen.guessed else None
            )
            if type(packet) is Sack and packet.cc_state.rcvd_bytes > self.most_rcvd_bytes:
                self.most_rcvd_bytes = packet.cc_state.rcvd_bytes
        if self.sender.hears_feedback and packet.icrc_ok is not False and result.origin is not None:
            if responder.context.readings.still_open("R5") == {"msb_first"}:
                self.sender.shared.dialect["R5"] = "msb_first"
            feedback.note_feedback(self.sender, frame, packet)
        if frame.time >= self._review_at and self._at_responder:
            responder.feed(trace.Overdue(self._review_through))
            self._review_at, self._review_through = (
                frame.time + responder.context.facts.settle_ns,
                frame.number,
            )

    def _is_an_echo(self, frame: Frame, packet: Sack | Nack | Ack) -> bool:
        if type(packet) is Sack:
            seth, state = packet.seth, packet.cc_state
            said: object = seth.ack_psn_offset, seth.entropy, seth.m, state.tx_timestamp, state.rcvd_bytes
        elif type(packet) is Ack:
            said = packet.aeth.syndrome, packet.aeth.msn
        else:
            assert type(packet) is Nack
            if not packet.neth.tx_timestamp:
                return False  # Nothing tells the NACKs for two copies of a packet apart.
            said = packet.neth.nack_reason, packet.neth.entropy, packet.neth.tx_timestamp
        signature, replies = (packet.bth.psn, packet.bth.rtx, packet.envelope.udp.sport, said), self._replies
        if (earlier := replies.get(signature)) is not None and frame.time - earlier <= ECHO_NS:
            return True
        replies[signature] = frame.time
        if len(replies) > 2 * _REPLIES_REMEMBERED:
            self._replies = dict(list(replies.items())[_REPLIES_REMEMBERED:])
        return False

    # The end

    def so_far(self) -> FlowResult:
        """Returns what it takes to weigh the suspicions up to now, and leaves the flow open."""
        result = replace(self.result, ends=[*self.result.ends, *self._ends()])
        self._note_the_doubts(result)
        return result

    def _ends(self) -> list[EndResult]:
        keep = self._setting.options.keeps_passes
        return [
            EndResult.of(self.result.responder, self.responder, with_frames=keep),
            EndResult.of(self.result.requestor, self.requestor, with_frames=keep),
        ]

    def _note_the_doubts(self, result: FlowResult) -> None:
        result.missed, result.out_of_order = self.coverage.missed, self.coverage.out_of_order
        # Replies from its own bed and from one that has none of its requests may be another connection's.
        result.confused |= bool(self.reply_beds - self.beds and self.reply_beds & self.beds)
        result.slowest_reply_ns = self.figures.slowest_reply_ns

    def conclude(self) -> FlowResult:
        result, coverage = self.result, self.coverage
        self._conclude_judges()
        self._note_the_doubts(result)
        result.acknowledged = self.connection.confirmed >= coverage.lowest
        result.never_anchored = (
            bool(coverage.tapped and coverage.first_reply and self.highest) and not coverage.ever_anchored
        )
        figures, paths = self.figures, self.figures.paths
        paths.history.sample(result.last_time, figures.totals.payload_bytes, self.top)
        result.paths, result.history = paths.entries(self._setting.began), paths.history
        result.entry, result.unlisted_packets = self._entry(), paths.unlisted_packets
        return result

    def _conclude_judges(self) -> None:
        connection, result = self.connection, self.result
        if self.coverage.anchored and self._at_responder:
            self._counts.owed += _excuse_the_unanswered(self, list(connection.live))
        if self.coverage.from_start and (track := self.sender.tracks.get(self.coverage.lowest)):
            readings, option = self.requestor.context.readings, FIRST_MSNS.get(track.first.packet.meth.msn)
            if option and option in readings.still_open("R13"):
                readings.judge("R13", {option}, "the first MSN")
        self.responder.conclude(trace.Settled(0))
        self.requestor.conclude(trace.Quiesced(result.last_time, silent=True))
        result.ends += self._ends()

    def _entry(self) -> ConnectionEntry:
        result, totals = self.result, self.figures.totals
        duration = result.last_time - result.first_time
        return {
            "requestor": str(ip_address(result.requestor)),
            "responder": str(ip_address(result.responder)),
            "requestor_qpn": max(self.reply_qpns, default=None),
            "responder_qpn": self.qpn,
            "udp_port": self.udp_port,
            "pmtu": self.sender.pmtu or None,
            "tap": result.view if self.coverage.ever_anchored else Tap.MIDDLE,
            "duration_ns": max(duration, 0),
            "goodput_bps": totals.payload_bytes * 8 * 10**9 // duration if duration > 0 else None,
            "writes": totals.writes,
            "payload_bytes": totals.payload_bytes,
            "retransmissions": totals.retransmissions,
            "trims": totals.trims,
            "trim_nacks": totals.trim_nacks,
            "marks": totals.marks,
            "marks_echoed": totals.marks_echoed,
            "probes": totals.probes,
            "sacks": totals.sacks,
            "nacks": totals.nacks,
            "acks": totals.acks,
            "naks": totals.naks,
            "reordering_depth": totals.reordering_depth,
            "rtt_ns": self.figures.round_trips,
            "evs": self.figures.evs,
        }


def _excuse_the_unanswered(flow: Flow, arrivals: Sequence[Arrival]) -> int:
    """Leaves out the requests whose replies the end of the capture may have cut off, and counts them."""
    history, owed = flow.connection.replies, 0
    for arrival in arrivals:
        asks = arrival.disposition in (PROBE, TRIMMED) or arrival.packet.bth.a
        replied_since = max(history.last_sack, history.last_ack) > arrival.number
        if asks and not arrival.answered and (arrival.disposition in (PROBE, TRIMMED) or not replied_since):
            owed += gaps.is_owed_a_reply(flow.connection, arrival)
            arrival.doubtful = True
    return owed
