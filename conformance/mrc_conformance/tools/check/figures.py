"""Counts one connection's traffic for the report. No verdict rests on these figures."""

from dataclasses import dataclass

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import PROBE, TRIMMED, Arrival
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.report.model import EvsSection, RttSection
from mrc_conformance.tools.check.paths import PathCounts, path_of
from mrc_spec.constants import ACK_SYNDROMES, ECN_CONGESTED, TRIM_REASONS
from mrc_spec.packets import Ack, Nack, Sack, Trimmed, Write

_MOST_LOSSES = 1024


@dataclass(slots=True)
class Totals:
    writes: int = 0
    payload_bytes: int = 0  # counting each PSN once
    retransmissions: int = 0
    trims: int = 0
    trim_nacks: int = 0
    marks: int = 0
    marks_echoed: int = 0
    probes: int = 0
    sacks: int = 0
    nacks: int = 0
    acks: int = 0
    naks: int = 0
    reordering_depth: int = 0


class Figures:
    def __init__(self) -> None:
        self.totals, self.paths = Totals(), PathCounts()
        self.slowest_reply_ns = 0
        self._lost: set[int] = set()  # the numbers of frames that were counted as lost
        self._rtt: RttSection = {"samples": 0, "min": 1 << 63, "mean": 0, "max": 0}
        self._rtt_sum = 0

    def count_write(self, arrival: Arrival, is_new: bool, top: int) -> None:
        """`is_new` says that its payload is yet to be counted. `top` is the highest index, with this one."""
        frame, packet, totals, paths = arrival.frame, arrival.packet, self.totals, self.paths
        path = paths.note_packet(path_of(frame, packet), frame.time)
        totals.writes += 1
        if is_new and type(packet) is Write:
            totals.payload_bytes += packet.payload_size
        if packet.bth.rtx:
            totals.retransmissions += 1
        elif behind := top - arrival.index:
            path.behind += behind
            if behind > totals.reordering_depth:
                totals.reordering_depth = behind
        if arrival.marked:
            totals.marks += 1
            path.marked += 1
        if type(packet) is Trimmed:
            totals.trims += 1
            path.trimmed += 1
            paths.history.note_trouble(path.key, frame.time)
        if frame.time >= paths.history.due:
            paths.history.sample(frame.time, totals.payload_bytes, top)

    def count_cut_write(self, frame: Frame, packet: Write) -> None:
        """Counts a write whose headers were not all captured."""
        totals, path = self.totals, self.paths.note_packet(path_of(frame, packet), frame.time)
        totals.writes += 1
        if packet.envelope.outermost.ecn == ECN_CONGESTED:
            totals.marks += 1
            path.marked += 1
        if packet.bth.rtx:
            totals.retransmissions += 1
        else:
            totals.payload_bytes += packet.payload_size

    def count_loss(self, connection: Connection, again: Arrival, *, all_arrived: bool) -> None:
        """Counts the copy before this retransmission as lost, unless a reply has accounted for it.

        `all_arrived` says that the tap is at the responder, which no lost packet reaches.
        """
        copies = [each for each in connection.by_index.get(again.index, ()) if not each.frame.repeated]
        if again.index <= connection.confirmed or connection.reported.has(again.index):
            return
        if len(copies) < 2:
            self.paths.unseen_losses += 1
        elif not all_arrived and not (earlier := copies[-2]).answered and earlier.disposition is not TRIMMED:
            self._blame(earlier, lost=1)
            if len(self._lost) > _MOST_LOSSES:
                self._lost.clear()
            self._lost.add(earlier.number)

    def count_ack(self, ack: Ack) -> None:
        if ack.aeth.syndrome in ACK_SYNDROMES:
            self.totals.acks += 1
        else:
            self.totals.naks += 1

    def count_feedback(self, frame: Frame, reply: Sack | Nack, trigger: Arrival | None) -> None:
        """`trigger` is the request that the reply answers, if that is certain."""
        totals = self.totals
        if trigger and self._lost and trigger.number in self._lost:
            self._lost.remove(trigger.number)
            self._blame(trigger, lost=-1)  # It was only late.
        if isinstance(reply, Sack):
            totals.sacks += 1
            totals.marks_echoed += reply.seth.m != 0
            # A later SACK may name the same packet when a hole fills, and says nothing of its path.
            if trigger and not trigger.timed:
                elapsed = frame.time - trigger.frame.time
                self._time(trigger, reply, elapsed if elapsed > 0 else 0)
            return
        totals.nacks += 1
        if reply.neth.nack_reason in TRIM_REASONS:
            totals.trim_nacks += 1
            if trigger and trigger.disposition is not TRIMMED:
                self._blame(trigger, trimmed=1)

    def _time(self, trigger: Arrival, sack: Sack, elapsed: int) -> None:
        trigger.timed, rtt = True, self._rtt
        if elapsed > self.slowest_reply_ns:
            self.slowest_reply_ns = elapsed
        if path := self.paths.by_key.get(path_of(trigger.frame, trigger.packet)):
            path.note_round_trip(elapsed)
            if sack.seth.m and not trigger.marked and trigger.disposition is not PROBE:
                path.marked += 1
        if not (trigger.packet.bth.rtx or sack.seth.pr):
            self._rtt_sum += elapsed
            rtt["samples"] += 1
            if not rtt["min"] <= elapsed <= rtt["max"]:
                rtt["min"], rtt["max"] = min(rtt["min"], elapsed), max(rtt["max"], elapsed)

    def _blame(self, arrival: Arrival, *, lost: int = 0, trimmed: int = 0) -> None:
        if path := self.paths.by_key.get(path_of(arrival.frame, arrival.packet)):
            path.lost += lost
            path.trimmed += trimmed
            self.paths.history.note_trouble(path.key, arrival.frame.time, lost + trimmed)

    @property
    def round_trips(self) -> RttSection | None:
        samples = self._rtt["samples"]
        return self._rtt | {"mean": self._rtt_sum // samples} if samples else None

    @property
    def evs(self) -> EvsSection:
        """How evenly the packets were spread, taking an EV as one on all planes."""
        uses: dict[object, int] = {}
        for path in self.paths.by_key.values():
            uses[path.key[1:]] = uses.get(path.key[1:], 0) + path.packets
        return {
            "used": len(uses),
            "least": min(uses.values(), default=0),
            "most": max(uses.values(), default=0),
        }
