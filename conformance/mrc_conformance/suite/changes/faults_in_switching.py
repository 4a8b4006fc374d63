"""Seeded faults in how a switch forwards."""

from dataclasses import replace

from mrc_conformance.suite.changes.registry import fault
from mrc_reference.switching.forwarding import Forwarder
from mrc_reference.switching.switch import Switch
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec.datagram import Datagram
from mrc_spec.headers import Ipv4, Srh
from mrc_spec.switches import USID_SIZE, EcmpGroup, Egress, Flavour, HopField, Usid, UsidBlock


@fault("switch-renumbers-ip-id", "MRC-6.2.2.1-5")
class RenumbersIpId(Switch):
    """It gives each IPv4 packet a new identification, which the iCRC covers."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        if isinstance(packet.ip, Ipv4):
            packet.ip.identification += 1
        return super().enqueue(ingress, egress, packet, now)


@fault("switch-cuts-jumbo-frames", "MRC-7.5.3-12")
class CutsJumboFrames(Switch):
    """It forwards only the first 2,048 bytes of a payload."""

    def enqueue(self, ingress: int, egress: int, packet: Datagram, now: int) -> bool:
        packet.carry(packet.payload[:2048])
        return super().enqueue(ingress, egress, packet, now)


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


@fault("usid-shift-unfilled", "MRC-9.3.5-3")
class UsidShiftUnfilled(UsidProcessor):
    """The shift keeps the container's last place, where zeros belong. Only a full container shows it."""

    def shift(self, block: UsidBlock, packet: Datagram) -> None:
        last = packet.ip.dst[-USID_SIZE:]
        super().shift(block, packet)
        packet.ip.dst = packet.ip.dst[:-USID_SIZE] + last


@fault("ua-by-lookup", "MRC-9.3.5-3")
class UaByLookup(UsidProcessor):
    """A uA looks the next uSID up, as a uN does, and ignores its own link."""

    def owned(self, block: UsidBlock, packet: Datagram) -> Usid | None:
        usid = super().owned(block, packet)
        return usid and replace(usid, egress=())


@fault("promotes-and-shifts", "MRC-9.3.5-4")
class PromotesAndShifts(UsidProcessor):
    """It shifts the segment that it has just promoted."""

    def process(self, block: UsidBlock, usid: Usid, packet: Datagram) -> Datagram | None:
        promotes = not self.has_argument(block, packet) and packet.srh and packet.srh.segments_left
        forwarded = super().process(block, usid, packet)
        if promotes and forwarded:
            self.shift(block, forwarded)
        return forwarded


@fault("promotes-a-copy", "MRC-9.3.5-4")
class PromotesACopy(UsidProcessor):
    """At the last uSID it promotes an SRH's entry though no segment is left."""

    def process(self, block: UsidBlock, usid: Usid, packet: Datagram) -> Datagram | None:
        if (srh := packet.srh) and not (
            srh.segments_left or self.has_argument(block, packet) or usid.flavours
        ):
            packet.ip.dst = packet.segment(0)
            return packet
        return super().process(block, usid, packet)


@fault("forwards-hop-limit-one", "MRC-9.3.5-5")
class ForwardsHopLimitOne(Switch):
    """It tests the hop limit against zero."""

    def count_hop(self, packet: Datagram) -> bool:
        if not packet.hops:
            return False
        packet.hops -= 1
        return True


@fault("usid-counts-two-hops", "MRC-9.3.5-5")
class UsidCountsTwoHops(UsidProcessor):
    """The shift lowers the hop limit, and so does the lookup after it."""

    def shift(self, block: UsidBlock, packet: Datagram) -> None:
        super().shift(block, packet)
        packet.hops = max(packet.hops - 1, 0)


@fault("srh-before-container", "MRC-9.3.5-6")
class SrhBeforeContainer(UsidProcessor):
    """With a segment left in the SRH, it promotes at once."""

    def has_argument(self, block: UsidBlock, packet: Datagram) -> bool:
        return super().has_argument(block, packet) and not (packet.srh and packet.srh.segments_left)


@fault("copy-srh-removed", "MRC-9.3.5-6")
class CopySrhRemoved(UsidProcessor):
    """It strips an SRH with no segment left as it shifts."""

    def shift(self, block: UsidBlock, packet: Datagram) -> None:
        super().shift(block, packet)
        if (srh := packet.srh) and not srh.segments_left:
            self.remove_srh(packet, srh)


@fault("psp-keeps-srh", "MRC-9.3.5-7")
class PspKeepsSrh(UsidProcessor):
    """PSP does nothing."""

    def pops_srh(self, usid: Usid, srh: Srh) -> bool:
        return False


@fault("usd-needs-no-srh", "MRC-9.3.5-8")
class UsdNeedsNoSrh(UsidProcessor):
    """USD discards a packet that still has its SRH."""

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        return None if outer.srh else super().decapsulate(outer, inner)


@fault("any-usid-consumed", "MRC-9.3.5-9")
class AnyUsidConsumed(UsidProcessor):
    """Its uN matches all of the block that it has no route for."""

    def owned(self, block: UsidBlock, packet: Datagram) -> Usid | None:
        active = block.usids_in(packet.ip.dst)[0]
        unrouted = active and all(each.usid != active for each in block.next)
        return super().owned(block, packet) or (Usid(active, flavours=(Flavour.USD,)) if unrouted else None)


@fault("pipe-mode-loses-the-trim", "MRC-7.5.3-18")
class PipeModeLosesTheTrim(UsidProcessor):
    """Decapsulation keeps the inner DSCP, even of a trimmed packet."""

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        dscp = inner.ip.dscp
        super().decapsulate(outer, inner)
        inner.ip.dscp = dscp
        return inner
