"""How a switch follows SRv6 uSIDs: the seeded faults."""

from dataclasses import replace

from mrc_conformance.suite.mutations import fault
from mrc_reference.switching.switch import Switch
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec.datagram import Datagram
from mrc_spec.headers import Srh
from mrc_spec.switches import USID_SIZE, Flavour, Usid, UsidBlock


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


@fault("unknown-usid-flooded", "MRC-9.3.5-9")
class UnknownUsidFlooded(Switch):
    """A packet whose active uSID is unknown leaves by every other port."""

    def forward(self, ingress: int, arrived: Datagram, now: int) -> None:
        block = self.config.block_of(arrived.ip.dst)
        if block and not self.usids.owned(block, arrived) and not self.forwarder.egress(arrived):
            for port in self.ports.keys() - {ingress}:
                self.enqueue(ingress, port, arrived.copy(), now)
        else:
            super().forward(ingress, arrived, now)
