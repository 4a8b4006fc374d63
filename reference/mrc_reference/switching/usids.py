"""uN and uA (§9.3.5; RFC 9800 §4.1), with the PSP and USD flavours (RFC 8986 §4.16)."""

from mrc_spec import headers
from mrc_spec.constants import ECN_CONGESTED
from mrc_spec.datagram import Datagram
from mrc_spec.device import Dscps
from mrc_spec.headers import Ipv6, Srh
from mrc_spec.switches import USID_SIZE, Flavour, Usid, UsidBlock


class UsidProcessor:
    def __init__(self, dscps: Dscps) -> None:
        self.dscps = dscps

    def owned(self, block: UsidBlock, packet: Datagram) -> Usid | None:
        return block.own_by_usid.get(block.active_in(packet.ip.dst))

    def process(self, block: UsidBlock, usid: Usid, packet: Datagram) -> Datagram | None:
        """Returns the packet to forward, before its hop is counted, or None if it ends here."""
        if self.has_argument(block, packet):
            self.shift(block, packet)
            return packet
        if (srh := packet.srh) and srh.segments_left:
            if not block.srh or srh.segments_left > srh.last_entry + 1 or srh.last_entry >= srh.length // 2:
                return None
            self.promote(packet, srh)
            if self.pops_srh(usid, srh):
                self.remove_srh(packet, srh)
            return packet
        inner = packet.inner
        return self.decapsulate(packet, inner) if inner and Flavour.USD in usid.flavours else None

    def has_argument(self, block: UsidBlock, packet: Datagram) -> bool:
        return any(packet.ip.dst[len(block.prefix) + USID_SIZE :])

    def shift(self, block: UsidBlock, packet: Datagram) -> None:
        prefix = block.prefix
        packet.ip.dst = prefix + packet.ip.dst[len(prefix) + USID_SIZE :] + bytes(USID_SIZE)

    def promote(self, packet: Datagram, srh: Srh) -> None:
        srh.segments_left -= 1
        packet.payload = headers.SRH.pack(srh) + packet.payload[headers.SRH.size :]
        packet.ip.dst = packet.segment(srh.segments_left)

    def pops_srh(self, usid: Usid, srh: Srh) -> bool:
        return Flavour.PSP in usid.flavours and not srh.segments_left

    def remove_srh(self, packet: Datagram, srh: Srh) -> None:
        assert isinstance(packet.ip, Ipv6)
        packet.carry(packet.payload[packet.srh_size :])
        packet.ip.next_header = srh.next_header

    def decapsulate(self, outer: Datagram, inner: Datagram) -> Datagram | None:
        """In pipe mode, except that the endpoint has to learn of a trim or a mark."""
        if outer.ip.dscp in (self.dscps.trimmed, self.dscps.trimmed_lasthop):
            inner.ip.dscp = outer.ip.dscp
            inner.carry(inner.payload)
        if outer.ip.ecn == ECN_CONGESTED and inner.ip.ecn:
            inner.ip.ecn = ECN_CONGESTED
        return inner
