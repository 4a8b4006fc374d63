"""Sends tagged frames into a switch for one case, and records what comes out of every port."""

from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING

from mrc_conformance.device.attachment import WireFrame
from mrc_conformance.device.net.neighbours import is_neighbour_traffic
from mrc_conformance.judge.engine import SwitchJudge
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.judge.trackers.switch.transits import Transit, tag_at, tag_starts
from mrc_conformance.tester.pace import Pace
from mrc_conformance.tester.recorder import Recorder, content_of
from mrc_conformance.tester.switching.frames import Load, SwitchFlow, build
from mrc_spec.constants import ETHERTYPE_MAC_CONTROL, PROTOCOL_ICMP
from mrc_spec.datagram import Datagram, framed, untag

if TYPE_CHECKING:
    from mrc_conformance.tester.switching.bench import SwitchBench

TRIES = 3  # a switch may drop frames while it resolves a next hop
_MOST_PAUSES_KEPT = 16
_LOCAL_EXPERIMENTAL = 0x88B5  # an EtherType that IEEE 802 gives to no protocol


class SwitchWire(Recorder[SwitchJudge]):
    def __init__(self, bench: "SwitchBench", readings: Readings, random: Random, pace: Pace) -> None:
        facts = replace(pace.applied_to(bench.facts), proven=bench.history.proven)
        super().__init__(
            bench.attachment, bench.profile, pace, SwitchJudge(facts, readings, bench.profile.switch)
        )
        self.bench = bench
        self.timing = bench.profile.timing
        self._earlier_serials = range(bench.first_serial, bench.next_serial)
        self._sport, self._label = random.randrange(0xC000, 0x10000), random.randrange(0x8000, 0x10000)
        self._pauses = 0

    def send(self, flow: SwitchFlow, load: Load, *, sentinel: bool = False) -> Transit:
        """Sends a frame with a new tag, and returns its transit. A `sentinel` is evidence, but not judged."""
        bench = self.bench
        sport = self._sport if flow.sport is None else flow.sport
        flow = replace(flow, sport=sport, label=self._label if flow.label is None else flow.label)
        if load.udp_checksum is None:
            load = replace(
                load, udp_checksum=not flow.container and len(flow.to) in bench.drops_zero_checksums
            )
        data = build(bench.profile, bench.link, flow, load, bench.qpn, bench.next_serial)
        bench.next_serial += 1
        self._send(data, sentinel)
        return next(reversed(self.judge.observer.transits.values()))

    def send_other_than_ip(self) -> None:
        self._send(framed(self.bench.link, _LOCAL_EXPERIMENTAL, b""), sentinel=False)

    def _send(self, data: bytes, sentinel: bool) -> None:
        port = self.bench.ingress
        self.record(
            Frame(self.number(), self.attachment.now(), port, False, data, content_of(data, None), sentinel)
        )
        self.attachment.send(port, data)
        self.allow(2 * len(self.bench.ports))

    def insist(self, transits: list[Transit]) -> list[Transit]:
        """Waits for these frames, and resends those that do not come out. Returns those that never do."""

        def missing() -> list[Transit]:
            return [each for each in transits if not (each.exits or each.garbled)]

        for attempt in range(1, TRIES + 1):
            if self.wait(self.pace.reply_timeout_ns, lambda: not missing()) or attempt == TRIES:
                break
            for transit in missing():
                self._send(transit.frame.data, transit.frame.sentinel)
                self.linger(transit)
        return [each for each in transits if not each.exits]

    def linger(self, transit: Transit) -> None:
        """Waits up to the settle time for a frame to come out, so that no queue builds up."""
        self.wait(self.timing.settle_ns, lambda: transit.exits)

    def take(self, received: WireFrame) -> None:
        data = received.data
        if untag(data)[1] == ETHERTYPE_MAC_CONTROL:
            self._pauses += 1
            if self._pauses > _MOST_PAUSES_KEPT:
                return
        elif self._is_ours(data):
            self.bench.heard_on.add(received.port)
        else:
            return
        self.heard(Frame(self.number(), received.time, received.port, True, data, content_of(data, None)))

    def _is_ours(self, data: bytes) -> bool:
        """Returns whether a frame came from this case, judging by its tag or else its source address."""
        packet = Datagram.of_frame(data)
        if is_neighbour_traffic(data) or (packet and packet.protocol == PROTOCOL_ICMP):
            return False  # an ICMP error quotes the frame, tag and all
        for start in tag_starts(data, self.bench.qpn.to_bytes(3)):
            tag = tag_at(data, start)
            if tag in self.judge.observer.transits:
                return True
            if int.from_bytes(tag[3:]) in self._earlier_serials:
                return False
        return bool(packet and packet.ip.src in self.bench.profile.tester.all)
