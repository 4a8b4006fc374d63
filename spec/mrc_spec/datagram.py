"""An IP packet as a switch sees it: one header, and bytes. It may be cut anywhere after that header."""

from dataclasses import dataclass, replace

from mrc_spec import constants, headers
from mrc_spec.checksums import internet_checksum
from mrc_spec.device import Link
from mrc_spec.evs import SEGMENT_SIZE
from mrc_spec.headers import Ethernet, Ipv4, Ipv6, Srh, Udp, Vlan

_ETHERTYPES = {4: constants.ETHERTYPE_IPV4, 6: constants.ETHERTYPE_IPV6}
_SHORTEST_FRAME = 60
_ETHERTYPE_SIZE = 2


def untag(frame: bytes) -> tuple[int | None, int, int]:
    """A frame's VLAN, its EtherType, and where its payload starts. A runt has EtherType 0."""
    start = headers.ETHERNET.size
    if len(frame) < start + headers.VLAN.size:
        return None, 0, len(frame)
    ethertype = int.from_bytes(frame[start - _ETHERTYPE_SIZE : start])
    if ethertype != constants.ETHERTYPE_VLAN:
        return None, ethertype, start
    tag = headers.VLAN.unpack(frame, start)
    return tag.vid or None, tag.ethertype, start + headers.VLAN.size


def framed(link: Link, ethertype: int, body: bytes) -> bytes:
    if link.vlan is not None:
        body = headers.VLAN.pack(Vlan(link.vlan, ethertype=ethertype)) + body
        ethertype = constants.ETHERTYPE_VLAN
    header = headers.ETHERNET.pack(Ethernet(link.peer_mac, link.mac, ethertype))
    return (header + body).ljust(_SHORTEST_FRAME, b"\0")


@dataclass(slots=True)
class Datagram:
    ip: Ipv4 | Ipv6
    payload: bytes  # up to the IP length, or to the end of the frame if that comes first

    @classmethod
    def parse(cls, data: bytes) -> "Datagram | None":
        ip: Ipv4 | Ipv6
        if len(data) >= headers.IPV6.size and data[0] >> 4 == 6:
            ip = headers.IPV6.unpack(data, 0)
            return cls(ip, data[headers.IPV6.size : headers.IPV6.size + ip.length])
        if len(data) >= headers.IPV4.size and data[0] == 0x45:  # MRC has no IPv4 options
            ip = headers.IPV4.unpack(data, 0)
            return cls(ip, data[headers.IPV4.size : ip.length])
        return None

    @classmethod
    def of_frame(cls, frame: bytes) -> "Datagram | None":
        _, ethertype, start = untag(frame)
        found = cls.parse(frame[start:])
        return found if found and _ETHERTYPES[found.ip.version] == ethertype else None

    def copy(self) -> "Datagram":
        return Datagram(replace(self.ip), self.payload)

    @property
    def header_size(self) -> int:
        return headers.IPV4.size if isinstance(self.ip, Ipv4) else headers.IPV6.size

    @property
    def size(self) -> int:
        return self.header_size + len(self.payload)

    @property
    def missing(self) -> int:
        """How many bytes the IP length counts that are not there."""
        return self.ip.length - (self.size if isinstance(self.ip, Ipv4) else len(self.payload))

    @property
    def checksum_ok(self) -> bool:
        return isinstance(self.ip, Ipv6) or not internet_checksum(headers.IPV4.pack(self.ip))

    @property
    def hops(self) -> int:
        return self.ip.ttl if isinstance(self.ip, Ipv4) else self.ip.hop_limit

    @hops.setter
    def hops(self, hops: int) -> None:
        if isinstance(self.ip, Ipv4):
            self.ip.ttl = hops
        else:
            self.ip.hop_limit = hops

    @property
    def flow_label(self) -> int:
        return self.ip.flow_label if isinstance(self.ip, Ipv6) else 0

    @property
    def protocol(self) -> int:
        return self.ip.protocol if isinstance(self.ip, Ipv4) else self.ip.next_header

    @property
    def udp(self) -> Udp | None:
        whole = self.protocol == constants.PROTOCOL_UDP and len(self.payload) >= headers.UDP.size
        return headers.UDP.unpack(self.payload, 0) if whole else None

    @property
    def srh(self) -> Srh | None:
        """None unless it is there whole."""
        if self.protocol != constants.PROTOCOL_ROUTING or len(self.payload) < headers.SRH.size:
            return None
        srh = headers.SRH.unpack(self.payload, 0)
        whole = headers.SRH.size + 8 * srh.length <= len(self.payload)
        return srh if whole and srh.routing_type == constants.ROUTING_TYPE_SRH else None

    @property
    def srh_size(self) -> int:
        return headers.SRH.size + 8 * srh.length if (srh := self.srh) else 0

    def segment(self, index: int) -> bytes:
        start = headers.SRH.size + index * SEGMENT_SIZE
        return self.payload[start : start + SEGMENT_SIZE]

    @property
    def inner(self) -> "Datagram | None":
        protocol = srh.next_header if (srh := self.srh) else self.protocol
        tunnelled = protocol in (constants.PROTOCOL_IPV4, constants.PROTOCOL_IPV6)
        return Datagram.parse(self.payload[self.srh_size :]) if tunnelled else None

    def carry(self, payload: bytes) -> None:
        """Replaces the payload, and corrects the IP length."""
        self.payload = payload
        self.ip.length = self.size if isinstance(self.ip, Ipv4) else len(payload)

    def pack(self) -> bytes:
        """With a fresh IPv4 checksum."""
        if isinstance(self.ip, Ipv6):
            return headers.IPV6.pack(self.ip) + self.payload
        self.ip.checksum = 0
        self.ip.checksum = internet_checksum(headers.IPV4.pack(self.ip))
        return headers.IPV4.pack(self.ip) + self.payload

    def frame(self, link: Link) -> bytes:
        return framed(link, _ETHERTYPES[self.ip.version], self.pack())
