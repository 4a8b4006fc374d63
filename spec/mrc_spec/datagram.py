"""An IP packet as a switch sees it: one header, and bytes. It may be cut anywhere after that header."""

from dataclasses import dataclass, replace
from functools import lru_cache

from mrc_spec import constants, headers
from mrc_spec.checksums import internet_checksum
from mrc_spec.device import Link
from mrc_spec.evs import SEGMENT_SIZE
from mrc_spec.headers import Ethernet, Ipv4, Ipv6, Srh, Udp, Vlan

_ETHERTYPES = {4: constants.ETHERTYPE_IPV4, 6: constants.ETHERTYPE_IPV6}
_SHORTEST_FRAME = 60
_ETHERNET_SIZE, _IPV4_SIZE, _IPV6_SIZE = headers.ETHERNET.size, headers.IPV4.size, headers.IPV6.size


def untag(frame: bytes) -> tuple[int | None, int, int]:
    """A frame's VLAN, its EtherType, and where its payload starts. A runt has EtherType 0."""
    start = _ETHERNET_SIZE
    if len(frame) < start + headers.VLAN.size:
        return None, 0, len(frame)
    ethertype = frame[start - 2] << 8 | frame[start - 1]
    if ethertype != constants.ETHERTYPE_VLAN:
        return None, ethertype, start
    tag = headers.VLAN.unpack(frame, start)
    return tag.vid or None, tag.ethertype, start + headers.VLAN.size


@lru_cache(maxsize=1024)
def _link_header(mac: bytes, peer_mac: bytes, vlan: int | None, ethertype: int) -> bytes:
    if vlan is None:
        return headers.ETHERNET.pack(Ethernet(peer_mac, mac, ethertype))
    tag = headers.VLAN.pack(Vlan(vlan, ethertype=ethertype))
    return headers.ETHERNET.pack(Ethernet(peer_mac, mac, constants.ETHERTYPE_VLAN)) + tag


def framed(link: Link, ethertype: int, body: bytes) -> bytes:
    return (_link_header(link.mac, link.peer_mac, link.vlan, ethertype) + body).ljust(_SHORTEST_FRAME, b"\0")


@dataclass(slots=True)
class Datagram:
    ip: Ipv4 | Ipv6
    payload: bytes  # up to the IP length, or to the end of the frame if that comes first

    @classmethod
    def parse(cls, data: bytes, start: int = 0) -> "Datagram | None":
        ip: Ipv4 | Ipv6
        if len(data) >= start + _IPV6_SIZE and data[start] >> 4 == 6:
            ip = headers.IPV6.unpack(data, start)
            return cls(ip, data[start + _IPV6_SIZE : start + _IPV6_SIZE + ip.length])
        if len(data) >= start + _IPV4_SIZE and data[start] == 0x45:  # MRC has no IPv4 options
            ip = headers.IPV4.unpack(data, start)
            return cls(ip, data[start + _IPV4_SIZE : start + ip.length])
        return None

    @classmethod
    def of_frame(cls, frame: bytes, link: Link | None = None) -> "Datagram | None":
        """With `link`, it takes only a frame that is addressed to that link's own MAC and VLAN."""
        vlan, ethertype, start = untag(frame)
        if link and (vlan != link.vlan or not frame.startswith(link.mac)):
            return None
        found = cls.parse(frame, start)
        return found if found and _ETHERTYPES[found.ip.version] == ethertype else None

    def copy(self) -> "Datagram":
        return Datagram(replace(self.ip), self.payload)

    @property
    def header_size(self) -> int:
        return _IPV4_SIZE if isinstance(self.ip, Ipv4) else _IPV6_SIZE

    @property
    def size(self) -> int:
        return len(self.payload) + (_IPV6_SIZE if type(self.ip) is Ipv6 else _IPV4_SIZE)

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
