"""Packets to bytes, right or deliberately wrong."""

from mrc_spec import constants, headers
from mrc_spec.checksums import ICRC_SIZE, internet_checksum
from mrc_spec.checksums import icrc as compute_icrc
from mrc_spec.decode import ip_offsets
from mrc_spec.headers import CODECS, Ipv4, Ipv6
from mrc_spec.packets import EndpointResponse, Envelope, Packet, Write


def encode(
    packet: Packet,
    *,
    udp_length: int | None = None,
    ip_length: int | None = None,
    padding: bytes | None = None,
    icrc: bytes | None = None,
) -> bytes:
    """Builds the frame, and fills in the packet's lengths, next-header fields, IPv4 checksum and pad count.

    Each keyword replaces what would be computed: `udp_length` is how a trim NACK gets its odd one.
    With `padding`, BTH.pad is left as it is. Every other field is sent as given, and so is every
    header that the packet holds, whether or not its opcode and BTH.ts call for it.
    """
    if type(packet) is Write:
        packet.payload_size = len(packet.payload)
        if padding is None:
            packet.bth.pad = -packet.payload_size % 4
            padding = bytes(packet.bth.pad)
    stack = b""
    for name in packet.STACK:
        if (header := getattr(packet, name)) is not None:
            stack += CODECS[type(header)].pack(header)
    if isinstance(packet, EndpointResponse):
        stack = stack[: len(stack) - packet.missing_bytes]
    transport = b"".join((headers.BTH.pack(packet.bth), stack, packet.payload, padding or b""))

    envelope = packet.envelope
    datagram_size = headers.UDP.size + len(transport) + (ICRC_SIZE if icrc is None else len(icrc))
    envelope.udp.length = datagram_size if udp_length is None else udp_length
    ip = envelope.ip
    if isinstance(ip, Ipv4):
        ip.protocol, ip.length = constants.PROTOCOL_UDP, headers.IPV4.size + datagram_size
    else:
        ip.next_header, ip.length = constants.PROTOCOL_UDP, datagram_size
    if ip_length is not None:
        ip.length = ip_length
    covered = b"".join((_pack_ip(ip), headers.UDP.pack(envelope.udp), transport))
    if icrc is None:
        icrc = compute_icrc(covered, 4 if isinstance(ip, Ipv4) else 6)
    return b"".join((_link(envelope), _tunnel(envelope, len(covered) + len(icrc)), covered, icrc))


def _pack_ip(ip: Ipv4 | Ipv6) -> bytes:
    if isinstance(ip, Ipv6):
        return headers.IPV6.pack(ip)
    ip.checksum = 0
    ip.checksum = internet_checksum(headers.IPV4.pack(ip))
    return headers.IPV4.pack(ip)


def _link(envelope: Envelope) -> bytes:
    ethertype = constants.ETHERTYPE_IPV4 if isinstance(envelope.outermost, Ipv4) else constants.ETHERTYPE_IPV6
    tags = b""
    for vlan in reversed(envelope.vlans):
        vlan.ethertype = ethertype
        ethertype = constants.ETHERTYPE_QINQ if tags else constants.ETHERTYPE_VLAN
        tags = headers.VLAN.pack(vlan) + tags
    envelope.eth.ethertype = ethertype
    return headers.ETHERNET.pack(envelope.eth) + tags


def _tunnel(envelope: Envelope, inner_size: int) -> bytes:
    outer, srh = envelope.outer, envelope.srh
    if outer is None:
        return b""
    outer.next_header = constants.PROTOCOL_IPV4 if isinstance(envelope.ip, Ipv4) else constants.PROTOCOL_IPV6
    extension = b""
    if srh is not None:
        srh.next_header, outer.next_header = outer.next_header, constants.PROTOCOL_ROUTING
        srh.length = len(envelope.segments) // 8
        extension = headers.SRH.pack(srh) + envelope.segments
    outer.length = len(extension) + inner_size
    return headers.IPV6.pack(outer) + extension


def smallest_trim(frame: bytes) -> int:
    """The frame size that keeps everything up to and including a TSETH (§7.5.3)."""
    envelope, _, ip_start = ip_offsets(frame)
    kept = (CODECS[type(envelope.ip)], headers.UDP, headers.BTH, headers.METH, headers.TSETH)
    return ip_start + sum(codec.size for codec in kept)


def trim(frame: bytes, size: int, dscp: int, *, stale_length: bool = False) -> bytes:
    """Cuts a frame to `size` bytes as a switch does; only the outermost IP header changes.

    With `stale_length`, its length and checksum keep their old values (reading R26).
    """
    envelope, start, _ = ip_offsets(frame)
    ip = envelope.outermost
    ip.dscp = dscp
    if stale_length:
        header = CODECS[type(ip)].pack(ip)
    else:
        ip.length -= max(len(frame) - size, 0)
        header = _pack_ip(ip)
    return frame[:start] + header + frame[start + len(header) : size]
