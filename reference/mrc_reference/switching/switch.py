"""The switch: it takes a frame through uSID processing and forwarding to an egress queue."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random

from mrc_reference.config import Refused
from mrc_reference.switching.congestion import Marker, Trimmer
from mrc_reference.switching.forwarding import Forwarder
from mrc_reference.switching.queues import EgressPort, link_header_size
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec.datagram import Datagram
from mrc_spec.device import Dscps, Link
from mrc_spec.switches import Egress, SwitchConfig

DEFAULT_LIMIT_BYTES = 96_000


@dataclass(frozen=True)
class Hardware:
    links: Mapping[int, Link]
    dscps: Dscps = field(default_factory=Dscps)
    gbps: float = 100


@dataclass(frozen=True)
class SwitchParts:
    forwarder: type[Forwarder] = Forwarder
    usids: type[UsidProcessor] = UsidProcessor
    port: type[EgressPort] = EgressPort
    marker: type[Marker] = Marker
    trimmer: type[Trimmer] = Trimmer


class Switch:
    def __init__(
        self, config: SwitchConfig, hardware: Hardware, parts: SwitchParts | None = None, seed: int = 0
    ) -> None:
        parts, random, dscps = parts or SwitchParts(), Random(seed), hardware.dscps
        if lacking := {port for egress in config.egresses() for port in egress} - hardware.links.keys():
            raise Refused(f"the switch has no port {min(lacking)}")
        self.config, trimming = config, config.trimming
        self.forwarder = parts.forwarder(config, seed)
        self.usids = parts.usids(dscps)
        self.ports = {
            number: parts.port(
                link,
                dscps,
                DEFAULT_LIMIT_BYTES if config.limit_bytes is None else config.limit_bytes,
                hardware.gbps,
                parts.marker(config.ecn, random) if config.ecn else None,
                parts.trimmer(trimming, dscps, number, link_header_size(link)) if trimming else None,
            )
            for number, link in hardware.links.items()
        }
        self.sent: list[tuple[int, bytes]] = []
        self._in_use: set[int] = set()  # the ports that may have something queued

    def receive(self, port: int, frame: bytes, now: int) -> None:
        if (packet := Datagram.of_frame(frame, self._port(port).link)) and self.forwarder.accepts(packet):
            self.forward(port, packet, now)

    def forward(self, ingress: int, arrived: Datagram, now: int) -> None:
        packet: Datagram | None = arrived
        egress: Egress = ()
        # A uN may uncover another uSID of this switch's.
        while packet and not egress:
            block = self.config.block_of(packet.ip.dst)
            usid = self.usids.owned(block, packet) if block else None
            if block is None or usid is None:
                break
            packet = self.usids.process(block, usid, packet)
            egress = usid.egress
        if packet is None or not self.count_hop(packet):
            return
        egress = egress or self.forwarder.egress(packet)
        if egress:
            self.enqueue(ingress, self.forwarder.member(egress, packet), packet, now)

    def count_hop(self, packet: Datagram) -> bool:
        """Lowers the TTL or hop limit, and returns whether the packet may go on."""
        if (hops := packet.hops) <= 1:
            return False
        packet.hops = hops - 1
        return True

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        """Returns whether the packet was queued whole."""
        self._run(egress, now)
        return self.ports[egress].offer(packet, now)

    def set_held(self, port: int, dscp: int, now: int, *, held: bool) -> None:
        """Stops or starts the queue that this DSCP goes to."""
        self._port(port)
        self._run(port, now)
        self.ports[port].set_held(dscp, now, held=held)

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        for number in sorted(self._in_use):
            if (port := self.ports[number]).free_at <= now:
                self._run(number, now)
            if not port.queued:
                self._in_use.remove(number)
        sent, self.sent = self.sent, []
        return sent

    def next_deadline(self) -> int | None:
        soonest = math.inf
        for number in self._in_use:
            if (port := self.ports[number]).free_at < soonest and port.busy:
                soonest = port.free_at
        return None if soonest == math.inf else math.ceil(soonest)

    def _run(self, port: int, now: int) -> None:
        self._in_use.add(port)
        if (egress := self.ports[port]).queued:
            for frame in egress.transmit(now):
                self.sent.append((port, frame))

    def _port(self, number: int) -> EgressPort:
        if number not in self.ports:
            raise Refused(f"the switch has no port {number}")
        return self.ports[number]
