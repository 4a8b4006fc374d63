"""A switch's traffic classes, ECN marking and trimming: the seeded faults."""

from mrc_conformance.suite.mutations import fault
from mrc_conformance.suite.shared.faulty_parts import IPV4_CHECKSUM, CutsLongPayloads
from mrc_reference.switching.congestion import Marker, Trimmer
from mrc_reference.switching.queues import EgressPort, Queue, link_header_size
from mrc_reference.switching.switch import Switch
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec import headers
from mrc_spec.constants import ECN_CAPABLE, ECN_CONGESTED, ETHERTYPE_MAC_CONTROL
from mrc_spec.datagram import Datagram, framed
from mrc_spec.device import Link
from mrc_spec.switches import Moment

_PFC_ADDRESS = bytes.fromhex("0180c2000001")
_PFC_PAUSE = bytes.fromhex("0101 0008 0000 0000 0000 ffff")


@fault("trims-blind-to-srv6", "MRC-7.5.3-10")
class TrimsBlindToSrv6(Trimmer):
    """It cuts at the trim size, though 128 bytes do not reach the BTH behind an SRH."""

    def kept(self, packet: Datagram) -> int:
        return self.configured(packet)


@fault("drops-instead-of-trimming", "MRC-7.5.3-12")
class DropsInsteadOfTrimming(Trimmer):
    """It does not know an SRv6 packet for trimmable."""

    def may_trim(self, packet: Datagram) -> bool:
        return super().may_trim(packet) and not packet.inner


@fault("trims-jumbo-frames", "MRC-7.5.3-12")
class TrimsJumboFrames(EgressPort):
    """It trims a trimmable packet of over 4,096 bytes, whatever room there is."""

    def admits(self, queue: Queue, packet: Datagram) -> bool:
        return super().admits(queue, packet) and not (
            packet.ip.dscp == self.dscps.trimmable and packet.size > 4096
        )


@fault("trim-size-counts-twice", "MRC-7.5.3-13")
class TrimSizeCountsTwice(Trimmer):
    """It takes the Ethernet header off the trim size twice."""

    def configured(self, packet: Datagram) -> int:
        return super().configured(packet) - self.link_header_size


@fault("trim-costs-a-hop", "MRC-7.5.3-14")
class TrimCostsAHop(Trimmer):
    """A trimmed packet goes round the pipeline again, and loses another hop."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        packet.hops -= 1


@fault("trim-keeps-ipv4-checksum", "MRC-7.5.3-15")
class TrimKeepsIpv4Checksum(EgressPort):
    """It corrects a trimmed packet's IPv4 length, and leaves the checksum as it arrived."""

    def dequeue(self, queue: Queue) -> bytes:
        ip = queue.packets[0].ip
        arrived = (
            headers.IPV4.pack(ip)
            if isinstance(ip, headers.Ipv4) and ip.dscp == self.dscps.trimmed_lasthop
            else b""
        )
        frame = bytearray(super().dequeue(queue))
        if arrived:
            memoryview(frame)[link_header_size(self.link) :][IPV4_CHECKSUM] = arrived[IPV4_CHECKSUM]
        return bytes(frame)


@fault("trim-marks-ecn", "MRC-7.5.3-16")
class TrimMarksEcn(Trimmer):
    """It marks a packet that it trims."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        packet.ip.ecn = packet.ip.ecn and ECN_CONGESTED


@fault("trims-return-to-sender", "MRC-7.5.3-17")
class TrimsReturnToSender(Switch):
    """A trimmed packet leaves by the port that it came in on."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        port, trimmer = self.ports[egress], self.ports[ingress].trimmer
        if trimmer and trimmer.may_trim(packet) and not port.admits(port.queue_for(packet.ip.dscp), packet):
            trimmer.trim(packet)
            egress = ingress
        return super().enqueue(ingress, egress, packet, now)


@fault("trims-no-trim", "MRC-7.5.5.1-6")
class TrimsNoTrim(Trimmer):
    """It trims every data class."""

    def may_trim(self, packet: Datagram) -> bool:
        return packet.ip.dscp != self.dscps.control


@fault("trims-control", "MRC-7.5.5.1-4")
class TrimsControl(Trimmer):
    """It trims all but the no-trim class."""

    def may_trim(self, packet: Datagram) -> bool:
        return packet.ip.dscp != self.dscps.no_trim


@fault("no-last-hop-dscp", "MRC-7.5.5.1-6")
class NoLastHopDscp(Trimmer):
    """A last-hop port gives the plain trimmed DSCP."""

    def trimmed_dscp(self) -> int:
        return self.dscps.trimmed


@fault("trimmed-stays-in-line", "MRC-7.5.5.1-6")
class TrimmedStaysInLine(EgressPort):
    """A trimmed packet joins the end of the data queue that refused it."""

    def offer_trimmed(self, packet: Datagram) -> None:
        self.enqueue(self.data[self.dscps.trimmable], packet)


@fault("control-shares-a-data-queue", "MRC-7.5.5.1-4")
class ControlSharesADataQueue(EgressPort):
    """The control DSCP is mapped to the trimmable queue."""

    def queue_for(self, dscp: int) -> Queue:
        return super().queue_for(self.dscps.trimmable if dscp == self.dscps.control else dscp)


@fault("control-goes-last", "MRC-7.5.5.1-4")
class ControlGoesLast(EgressPort):
    """The high class has a queue of its own, and the lowest priority."""

    def next_queue(self) -> Queue:
        return self.next_data_queue() if any(map(self.is_ready, self.data.values())) else self.high


@fault("wred-on-control", "MRC-7.5.5.1-4")
class WredOnControl(EgressPort):
    """The high queue has the data queues' WRED profile, and drops what it cannot mark."""

    def admits(self, queue: Queue, packet: Datagram) -> bool:
        early = (
            queue is self.high and not packet.ip.ecn and self.marker and self.marker.congested(queue.depth)
        )
        return super().admits(queue, packet) and not early


@fault("pauses-when-full", "MRC-7.5.5.1-5")
class PausesWhenFull(Switch):
    """It sends PFC back when a queue is full."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        admitted = super().enqueue(ingress, egress, packet, now)
        if not admitted:
            link = Link(self.ports[ingress].link.mac, _PFC_ADDRESS)
            self.sent.append((ingress, framed(link, ETHERTYPE_MAC_CONTROL, _PFC_PAUSE)))
        return admitted


@fault("retransmissions-unmarked", "MRC-7.5.5.1-5")
class RetransmissionsUnmarked(EgressPort):
    """The queue for retransmissions has no ECN profile."""

    def consider_marking(self, moment: Moment, queue: Queue, packet: Datagram) -> None:
        if packet.ip.dscp != self.dscps.retransmit:
            super().consider_marking(moment, queue, packet)


@fault("never-marks", "MRC-9.3.1-3")
class NeverMarks(Marker):
    """It marks nothing."""

    def mark(self, packet: Datagram) -> None:
        pass


@fault("srv6-unmarked", "MRC-9.3.1-3")
class Srv6Unmarked(Marker):
    """It marks only packets with UDP behind their outermost header."""

    def mark(self, packet: Datagram) -> None:
        if packet.udp:
            super().mark(packet)


@fault("marks-from-the-first-byte", "MRC-9.3.1-13")
class MarksFromTheFirstByte(Marker):
    """It marks whenever anything else is in the queue."""

    def congested(self, depth: int) -> bool:
        return depth > 0


@fault("marks-at-the-other-end", "MRC-9.3.1-13")
class MarksAtTheOtherEnd(Marker):
    """It marks at enqueue when it is to mark at dequeue, and the other way round."""

    def passes(self, moment: Moment, packet: Datagram, depth: int) -> None:
        super().passes(Moment.ENQUEUE if moment is Moment.DEQUEUE else Moment.DEQUEUE, packet, depth)


@fault("switch-cuts-jumbo-frames", "MRC-7.5.3-12")
class CutsJumboFrames(CutsLongPayloads):
    """It forwards only the first 2,048 bytes of a payload."""


@fault("pipe-mode-loses-the-trim", "MRC-7.5.3-18")
class PipeModeLosesTheTrim(UsidProcessor):
    """Decapsulation keeps the inner DSCP, even of a trimmed packet."""

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        dscp = inner.ip.dscp
        super().decapsulate(outer, inner)
        inner.ip.dscp = dscp
        return inner


@fault("control-dropped-beside-a-full-queue", "MRC-7.5.5.1-4")
class ControlDroppedBesideAFullQueue(EgressPort):
    """A control frame is admitted only while every data queue is under three quarters full."""

    def admits(self, queue: Queue, packet: Datagram) -> bool:
        crowded = any(4 * each.depth > 3 * each.limit for each in self.data.values())
        return super().admits(queue, packet) and not (packet.ip.dscp == self.dscps.control and crowded)


@fault("makes-every-packet-ect", "MRC-9.3.1-13")
class MakesEveryPacketEct(Marker):
    """It takes every packet for ECN-capable, and gives it ECT(0)."""

    def passes(self, moment: Moment, packet: Datagram, depth: int) -> None:
        packet.ip.ecn = max(packet.ip.ecn, ECN_CAPABLE)
        super().passes(moment, packet, depth)


@fault("marks-in-an-idle-queue", "MRC-9.3.1-13")
class MarksInAnIdleQueue(Marker):
    """It marks every packet that can be marked."""

    def congested(self, depth: int) -> bool:
        return True


@fault("trim-makes-a-frame-longer", "MRC-7.5.3-13")
class TrimMakesAFrameLonger(Trimmer):
    """It cuts nothing off, and keeps the old FCS as four more bytes."""

    def trim(self, packet: Datagram) -> None:
        packet.carry(packet.payload + bytes(4))
        packet.ip.dscp = self.trimmed_dscp()


@fault("trim-swaps-the-addresses", "MRC-7.5.3-14")
class TrimSwapsTheAddresses(Trimmer):
    """A trimmed packet has its addresses swapped, as if it were to go back to its sender."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        packet.ip.src, packet.ip.dst = packet.ip.dst, packet.ip.src


@fault("trim-clears-the-flow-label", "MRC-7.5.3-14")
class TrimClearsTheFlowLabel(Trimmer):
    """Writing the trimmed DSCP clears the flow label beside it."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        if isinstance(packet.ip, headers.Ipv6):
            packet.ip.flow_label = 0


@fault("trim-ends-in-zeros", "MRC-7.5.3-14")
class TrimEndsInZeros(Trimmer):
    """The last four bytes of a trimmed packet are overwritten, where an iCRC would go."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        packet.payload = packet.payload[:-4] + bytes(4)


@fault("trimmed-ip-length-counts-the-fcs", "MRC-7.5.3-15")
class TrimmedIpLengthCountsTheFcs(Trimmer):
    """A trimmed packet's IP length is four bytes too long."""

    def trim(self, packet: Datagram) -> None:
        super().trim(packet)
        packet.ip.length += 4


@fault("decapsulation-drops-a-trimmed-packet", "MRC-7.5.3-18")
class DecapsulationDropsATrimmedPacket(UsidProcessor):
    """It drops an inner packet that is shorter than its IP length."""

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        return None if inner.missing else super().decapsulate(outer, inner)
