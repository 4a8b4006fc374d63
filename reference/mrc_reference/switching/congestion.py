"""What a switch does to a packet that meets a queue: it marks it (§9.3.1), or trims it (§7.5.3)."""

from random import Random

from mrc_spec import headers
from mrc_spec.constants import ECN_CONGESTED
from mrc_spec.datagram import Datagram
from mrc_spec.device import Dscps
from mrc_spec.switches import Ecn, Moment, Trimming

_THROUGH_TSETH = sum(each.size for each in (headers.UDP, headers.BTH, headers.METH, headers.TSETH))


class Marker:
    def __init__(self, ecn: Ecn, random: Random) -> None:
        self.ecn = ecn
        self.random = random

    def passes(self, moment: Moment, packet: Datagram, depth: int) -> None:
        """`depth` is what the data queue holds besides this packet."""
        if moment is self.ecn.at and packet.ip.ecn and self.congested(depth):
            self.mark(packet)

    def congested(self, depth: int) -> bool:
        low, high = self.ecn.min_bytes, self.ecn.max_bytes
        return depth > low and depth > self.random.uniform(low, high)

    def mark(self, packet: Datagram) -> None:
        packet.ip.ecn = ECN_CONGESTED


class Trimmer:
    def __init__(self, trimming: Trimming, dscps: Dscps, port: int, link_header_size: int) -> None:
        self.trimming = trimming
        self.dscps = dscps
        self.port = port
        self.link_header_size = link_header_size

    def may_trim(self, packet: Datagram) -> bool:
        dscp, dscps = packet.ip.dscp, self.dscps
        return dscp in (dscps.trimmable, dscps.retransmit) and dscp not in (dscps.no_trim, dscps.control)

    def trim(self, packet: Datagram) -> None:
        """Cuts the packet and lowers its IP length. The UDP length stays, and so tells the original size."""
        packet.carry(packet.payload[: self.kept(packet)])
        packet.ip.dscp = self.trimmed_dscp()

    def kept(self, packet: Datagram) -> int:
        """Returns the bytes of IP payload to keep. Whatever the trim size, they include the TSETH."""
        tunnel = packet.srh_size + (inner.header_size if (inner := packet.inner) else 0)
        return max(self.configured(packet), tunnel + _THROUGH_TSETH)

    def configured(self, packet: Datagram) -> int:
        return self.trimming.size - self.link_header_size - packet.header_size

    def trimmed_dscp(self) -> int:
        return self.dscps.trimmed_lasthop if self.port in self.trimming.last_hop_ports else self.dscps.trimmed
