"""ARP and IPv6 neighbour discovery, for addresses that the host's own stack does not have."""

import struct
from collections.abc import Collection

from mrc_spec import constants, headers
from mrc_spec.checksums import internet_checksum
from mrc_spec.datagram import framed, untag
from mrc_spec.device import Link
from mrc_spec.headers import Ipv6

_ARP = struct.Struct(">6sH6s4s6s4s")
_ARP_FOR_IPV4 = bytes.fromhex("000108000604")
_ARP_REQUEST, _ARP_REPLY = 1, 2
_DISCOVERY = struct.Struct(">BBHI16s")
_SOLICITATION, _ADVERTISEMENT = 135, 136
_SOLICITED_AND_OVERRIDE = 0x6000_0000
_SOURCE_MAC_OPTION, _TARGET_MAC_OPTION = 1, 2
_SOLICITED_NODE = bytes.fromhex("ff0200000000000000000001ff")
_BROADCAST = b"\xff" * 6


def is_neighbour_traffic(frame: bytes) -> bool:
    """Returns whether a frame is ARP or any kind of ICMPv6."""
    _, ethertype, start = untag(frame)
    if ethertype == constants.ETHERTYPE_IPV6 and len(frame) >= start + headers.IPV6.size:
        return headers.IPV6.unpack(frame, start).next_header == constants.PROTOCOL_ICMPV6
    return ethertype == constants.ETHERTYPE_ARP


class Neighbours:
    """One port's side of address resolution."""

    def __init__(self, mac: bytes, vlan: int | None, addresses: Collection[bytes]) -> None:
        self.mac = mac
        self.vlan = vlan
        self.addresses = addresses
        self.resolved: dict[bytes, bytes] = {}
        self._asked: set[bytes] = set()

    def question(self, target: bytes) -> bytes:
        """Returns an ARP request or a neighbour solicitation for `target`."""
        self._asked.add(target)
        own = next(address for address in self.addresses if len(address) == len(target))
        if len(target) == 4:
            return self._arp(_BROADCAST, _ARP_REQUEST, own, bytes(6), target)
        group = _SOLICITED_NODE + target[-3:]
        return self._discovery(b"\x33\x33" + group[-4:], own, group, _SOLICITATION, target)

    def hear(self, frame: bytes) -> bytes | None:
        """Learns a MAC from a reply, or returns the reply to a request for one of our addresses."""
        _, ethertype, start = untag(frame)
        sender = frame[6:12]
        if ethertype == constants.ETHERTYPE_ARP and len(frame) >= start + _ARP.size:
            kind, operation, mac, source, _, target = _ARP.unpack_from(frame, start)
            if kind == _ARP_FOR_IPV4 and operation == _ARP_REQUEST and target in self.addresses:
                return self._arp(sender, _ARP_REPLY, target, mac, source)
            if kind == _ARP_FOR_IPV4 and operation == _ARP_REPLY and source in self._asked:
                self.resolved[source] = mac
        elif (
            ethertype == constants.ETHERTYPE_IPV6
            and len(frame) >= start + headers.IPV6.size + _DISCOVERY.size
        ):
            source = headers.IPV6.unpack(frame, start).src
            kind, _, _, _, target = _DISCOVERY.unpack_from(frame, start + headers.IPV6.size)
            if kind == _SOLICITATION and target in self.addresses and any(source):
                return self._discovery(sender, target, source, _ADVERTISEMENT, target)
            if kind == _ADVERTISEMENT and target in self._asked:
                self.resolved[target] = sender
        return None

    def _arp(self, to: bytes, operation: int, source: bytes, target_mac: bytes, target: bytes) -> bytes:
        body = _ARP.pack(_ARP_FOR_IPV4, operation, self.mac, source, target_mac, target)
        return self._frame(to, constants.ETHERTYPE_ARP, body)

    def _discovery(self, to: bytes, src: bytes, dst: bytes, kind: int, target: bytes) -> bytes:
        asking = kind == _SOLICITATION
        flags = 0 if asking else _SOLICITED_AND_OVERRIDE
        option = bytes([_SOURCE_MAC_OPTION if asking else _TARGET_MAC_OPTION, 1]) + self.mac
        length = _DISCOVERY.size + len(option)
        pseudo_header = src + dst + struct.pack(">II", length, constants.PROTOCOL_ICMPV6)
        checksum = internet_checksum(pseudo_header + _DISCOVERY.pack(kind, 0, 0, flags, target) + option)
        ip = Ipv6(src, dst, hop_limit=255, length=length, next_header=constants.PROTOCOL_ICMPV6)
        body = headers.IPV6.pack(ip) + _DISCOVERY.pack(kind, 0, checksum, flags, target) + option
        return self._frame(to, constants.ETHERTYPE_IPV6, body)

    def _frame(self, to: bytes, ethertype: int, body: bytes) -> bytes:
        return framed(Link(self.mac, to, self.vlan), ethertype, body)
