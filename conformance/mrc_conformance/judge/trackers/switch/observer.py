"""Pairs what a switch sends with what it was sent. Rules see the result once the trace has settled."""

from collections.abc import Iterator
from itertools import islice
from operator import eq

from mrc_conformance.judge import trace
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.switch.holds import Hold
from mrc_conformance.judge.trackers.switch.observations import (
    QueueDrained,
    Spread,
    Stray,
    Switched,
    TransitEnded,
    TrimSeen,
)
from mrc_conformance.judge.trackers.switch.prediction import predict
from mrc_conformance.judge.trackers.switch.transits import Transit, tag_at, tag_starts
from mrc_spec.constants import ETHERTYPE_MAC_CONTROL
from mrc_spec.datagram import Datagram, untag
from mrc_spec.switches import SwitchConfig

_MOST_CANDIDATES = 64


class SwitchObserver:
    def __init__(self, context: Context, config: SwitchConfig) -> None:
        self.context = context
        self.config = config
        self.transits: dict[bytes, Transit] = {}  # by tag
        self.holds: list[Hold] = []
        self._holding: Hold | None = None
        self._strays: list[trace.Frame] = []
        self._unproven: frozenset[int] = frozenset()
        self._last_frame = 0

    def feed(self, event: trace.Event) -> Iterator[Switched]:
        match event:
            case trace.Frame():
                self._last_frame = event.number
                self._left(event) if event.from_device else self._entered(event)
            case trace.QueueHeld(ports, dscp):
                self._holding = Hold(ports, dscp)
                self.holds.append(self._holding)
            case trace.QueueReleased() if self._holding:
                self._holding.released_after = self._last_frame
                self._holding = None
            case trace.PortsUnproven(ports):
                self._unproven = ports
            case trace.Settled():
                yield from self._conclude()

    def _entered(self, frame: trace.Frame) -> None:
        if (packet := Datagram.of_frame(frame.data)) is None:
            return
        hold = self._holding
        transit = Transit(frame, packet, predict(self.config, packet), self.context.dscps, bool(hold))
        if earlier := self.transits.get(transit.tag):
            earlier.copies += 1
            return
        self.transits[transit.tag] = transit
        if hold and not frame.sentinel:
            (hold.offered if packet.ip.dscp == hold.dscp else hold.others).append(transit)

    def _left(self, frame: trace.Frame) -> None:
        if untag(frame.data)[1] == ETHERTYPE_MAC_CONTROL:
            if self._holding:
                self._holding.pauses.append(frame)
            return
        for start in tag_starts(frame.data, next(iter(self.transits))) if self.transits else ():
            if transit := self.transits.get(tag_at(frame.data, start)):
                transit.came_out(frame, start)
                return
        if transit := self._likeliest_source(frame):
            transit.came_out(frame, None)
        else:
            self._strays.append(frame)

    def _likeliest_source(self, frame: trace.Frame) -> Transit | None:
        """Returns the likeliest source of a frame whose tag was cut off or changed.

        That is the most similar of the frames that have not come out yet, and the latest among equals.
        """
        if (packet := Datagram.of_frame(frame.data)) is None:
            return None

        def predicted(transit: Transit) -> tuple[bool, int, bool, int]:
            expected = transit.prediction.expected
            shared = sum(map(eq, packet.payload, expected.payload))
            return (
                packet.ip.dst == expected.ip.dst,
                shared,
                packet.ip.ecn == expected.ip.ecn,
                transit.frame.number,
            )

        # A frame that was trimmed upstream is not cut again, so it would have kept its tag.
        out_there = (
            each for each in reversed(self.transits.values()) if not (each.exits or each.already_trimmed)
        )
        return max(islice(out_there, _MOST_CANDIDATES), key=predicted, default=None)

    def _conclude(self) -> Iterator[Switched]:
        context, config = self.context, self.config
        ordinary: dict[object, list[Transit]] = {}
        for transit in self.transits.values():
            if transit.whole and not (transit.under_hold or transit.odd_length):
                ordinary.setdefault(transit.flow, []).append(transit)
        judged = [transit for transit in self.transits.values() if not transit.frame.sentinel]
        for transit in judged:
            alike, ports = ordinary.get(transit.flow, []), transit.prediction.ports
            lost = bool(ports) and not (transit.exits or transit.under_hold or self._unproven & set(ports))
            yield TransitEnded(context, transit.frame.number, config, transit, lost, alike)
            for left in transit.trims:
                yield TrimSeen(context, left.frame.number, config, transit, left, alike)
        for hold in self.holds:
            if hold.offered and hold.released_after is not None:
                yield QueueDrained(context, hold.offered[-1].frame.number, config, hold)
        for group in config.ecmp:
            if sent := [each for each in judged if each.sent.ip.dst == group.to and not each.under_hold]:
                yield Spread(context, sent[-1].frame.number, config, group, sent)
        for frame in self._strays:
            yield Stray(context, frame.number, config, frame.port)
