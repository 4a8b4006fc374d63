"""How a switch forwards a frame: the seeded faults."""

from dataclasses import replace

from mrc_conformance.device.profile.simulated_switch import SIMULATED_SWITCH
from mrc_conformance.suite.mutations import declare, fault
from mrc_conformance.suite.shared.faulty_parts import IPV4_CHECKSUM, CutsLongPayloads, EditsWhatItForwards
from mrc_reference.switching.congestion import Trimmer
from mrc_reference.switching.forwarding import Forwarder
from mrc_reference.switching.queues import EgressPort, Queue, link_header_size
from mrc_reference.switching.switch import Switch
from mrc_spec import headers
from mrc_spec.datagram import Datagram, framed
from mrc_spec.headers import Ipv4, Ipv6
from mrc_spec.switches import EcmpGroup, Egress, HopField


def _set_udp(packet: Datagram, **fields: int) -> None:
    if udp := packet.udp:
        packet.payload = headers.UDP.pack(replace(udp, **fields)) + packet.payload[headers.UDP.size :]


@fault("trim-corrects-udp-length", "MRC-7.5.5.2-3")
class TrimCorrectsUdpLength(Trimmer):
    """It makes the UDP length fit the trimmed packet."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        _set_udp(packet, length=len(packet.payload))


@fault("mark-keeps-ipv4-checksum", "MRC-6.2.2.1-5")
class MarkKeepsIpv4Checksum(EgressPort):
    """A mark at dequeue comes after the IPv4 checksum has been worked out."""

    def dequeue(self, queue: Queue) -> bytes:
        packet = queue.packets[0]
        unmarked, frame = packet.pack(), bytearray(super().dequeue(queue))
        if packet.ip.version == 4:
            memoryview(frame)[link_header_size(self.link) :][IPV4_CHECKSUM] = unmarked[IPV4_CHECKSUM]
        return bytes(frame)


@fault("switch-renumbers-ip-id", "MRC-6.2.2.1-5")
class RenumbersIpId(EditsWhatItForwards):
    """It gives each IPv4 packet a new identification, which the iCRC covers."""

    def edit(self, packet: Datagram) -> None:
        if isinstance(packet.ip, Ipv4):
            packet.ip.identification += 1


@fault("switch-drops-zero-checksum", "MRC-7.5.5.2-4")
class DropsZeroChecksum(Forwarder):
    """It drops UDP over IPv6 with a zero checksum, as a host would."""

    def accepts(self, packet: Datagram) -> bool:
        return super().accepts(packet) and not (
            packet.ip.version == 6 and packet.udp and not packet.udp.checksum
        )


@fault("switch-checks-udp-length", "MRC-7.5.5.6-4")
class ChecksUdpLength(Forwarder):
    """It drops a packet whose UDP length runs past its end."""

    def accepts(self, packet: Datagram) -> bool:
        return super().accepts(packet) and not (packet.udp and packet.udp.length > len(packet.payload))


@fault("switch-leaks-a-copy", "MRC-9.3-1")
class LeaksACopy(Switch):
    """A frame for a plain route also leaves by the port that it came in on."""

    def forward(self, ingress: int, arrived: Datagram, now: int) -> None:
        if any(route.to == arrived.ip.dst for route in self.config.routes):
            self.enqueue(ingress, ingress, arrived.copy(), now)
        super().forward(ingress, arrived, now)


@fault("hop-field-one-bit-off", "MRC-9.1-2")
class HopFieldOneBitOff(Forwarder):
    """It reads the hop field one bit too low."""

    def ev(self, packet: Datagram) -> int:
        return super().ev(packet) << 1


@fault("hop-field-one-bit-wide", "MRC-9.1-2")
class HopFieldOneBitWide(Forwarder):
    """Its match includes the last bit of the field before, as zero."""

    def by_hop_field(self, field: HopField, packet: Datagram) -> Egress:
        return super().by_hop_field(replace(field, offset=field.offset - 1, width=field.width + 1), packet)


@fault("ecmp-per-packet", "MRC-9.3.3-1")
class EcmpPerPacket(Forwarder):
    """Its hash takes in the BTH, so that one EV goes by many paths."""

    def flow(self, packet: Datagram) -> bytes:
        return super().flow(packet) + packet.payload[8:20]


@fault("ecmp-never-the-last-path", "MRC-9.3.3-1")
class EcmpNeverTheLastPath(Forwarder):
    """It takes its hash modulo one less than the number of paths."""

    def by_hash(self, group: EcmpGroup, packet: Datagram) -> Egress:
        return super().by_hash(replace(group, egresses=group.egresses[:-1]), packet)


@fault("switch-garbles-the-ethertype", "MRC-9.3-1")
class GarblesTheEthertype(EgressPort):
    """A packet in the queue for retransmissions leaves with its length in place of the EtherType."""

    def dequeue(self, queue: Queue) -> bytes:
        packet, frame = queue.packets[0], super().dequeue(queue)
        garbled = packet.ip.dscp == self.dscps.retransmit
        return framed(self.link, packet.size, packet.pack()) if garbled else frame


@fault("switch-cuts-without-trimming", "MRC-6.2.2.1-5")
class CutsWithoutTrimming(CutsLongPayloads):
    """It declares no trimming, and forwards only the first 2,048 bytes of a payload."""


declare("switch-cuts-without-trimming", switch=replace(SIMULATED_SWITCH, trimming=None))


@fault("switch-fills-in-udp-checksum", "MRC-7.5.5.2-4")
class FillsInUdpChecksum(EditsWhatItForwards):
    """It sends a zero UDP checksum as 0xFFFF."""

    def edit(self, packet: Datagram) -> None:
        if packet.udp and not packet.udp.checksum:
            _set_udp(packet, checksum=0xFFFF)


@fault("switch-corrects-odd-lengths", "MRC-7.5.5.6-4")
class CorrectsOddLengths(EditsWhatItForwards):
    """It makes every UDP length fit its packet."""

    def edit(self, packet: Datagram) -> None:
        _set_udp(packet, length=len(packet.payload))


@fault("switch-distrusts-the-trimmed-dscp", "MRC-7.5.5.6-4")
class DistrustsTheTrimmedDscp(EditsWhatItForwards):
    """A frame that arrives with the trimmed DSCP leaves with the control DSCP."""

    def edit(self, packet: Datagram) -> None:
        if packet.ip.dscp == self.usids.dscps.trimmed:
            packet.ip.dscp = self.usids.dscps.control


@fault("switch-clears-the-flow-label", "MRC-9.3-1")
class ClearsTheFlowLabel(EditsWhatItForwards):
    """Every IPv6 packet leaves with a flow label of zero."""

    def edit(self, packet: Datagram) -> None:
        if isinstance(packet.ip, Ipv6):
            packet.ip.flow_label = 0


@fault("switch-sends-twice", "MRC-9.3-1")
class SendsTwice(Switch):
    """Every frame leaves twice by its port."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        super().enqueue(ingress, egress, packet.copy(), now)
        return super().enqueue(ingress, egress, packet, now)


@fault("switch-sends-a-runt", "MRC-9.3-1")
class SendsARunt(Switch):
    """Each frame is followed by its IP header alone."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        admitted, runt = super().enqueue(ingress, egress, packet, now), packet.copy()
        runt.carry(b"")
        super().enqueue(ingress, egress, runt, now)
        return admitted


@fault("last-frame-stays-queued", "MRC-9.3-1")
class LastFrameStaysQueued(Switch):
    """A frame that finds its port busy is sent only when another arrives."""

    def next_deadline(self) -> int | None:
        return None

    def transmit(self, now: int) -> list[tuple[int, bytes]]:
        sent = super().transmit(now)
        self._in_use.clear()
        return sent


@fault("other-protocols-shift-the-parser", "MRC-9.3-1")
class OtherProtocolsShiftTheParser(Switch):
    """The packet after a frame that is not IP loses its DSCP."""

    confused = False

    def receive(self, port: int, frame: bytes, now: int) -> None:
        super().receive(port, frame, now)
        self.confused = Datagram.of_frame(frame) is None

    def forward(self, ingress: int, arrived: Datagram, now: int) -> None:
        if self.confused:
            arrived.ip.dscp = 0
        super().forward(ingress, arrived, now)
