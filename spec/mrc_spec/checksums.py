"""The invariant CRC that MRC inherits from RoCEv2, and the Internet checksum."""

from zlib_ng.zlib_ng import crc32  # It is seven times as quick as the standard library's.

from mrc_spec.headers import BTH, IPV4, IPV6, UDP

ICRC_SIZE = 4
_RESIDUE = crc32(bytes(ICRC_SIZE))  # of any bytes that end in their own CRC
PREAMBLE = b"\xff" * 8  # stands for InfiniBand's local route header
_AFTER_PREAMBLE = crc32(PREAMBLE)


def _variant_bits(ip_mask: int) -> int:
    return (ip_mask << UDP.size * 8 | UDP.mask("checksum")) << BTH.size * 8 | BTH.mask("var_res")


# By IP version: the size of the three headers, and the bits in them that a switch may change.
_VARIANT = {
    4: (IPV4.size + UDP.size + BTH.size, _variant_bits(IPV4.mask("dscp", "ecn", "ttl", "checksum"))),
    6: (IPV6.size + UDP.size + BTH.size, _variant_bits(IPV6.mask("dscp", "ecn", "flow_label", "hop_limit"))),
}


def icrc(packet: bytes, ip_version: int) -> bytes:
    """The iCRC as sent, for a packet from its (inner) IP header to the end of its pad."""
    size, variant = _VARIANT[ip_version]
    masked = (int.from_bytes(packet[:size]) | variant).to_bytes(size)
    crc = crc32(memoryview(packet)[size:], crc32(masked, _AFTER_PREAMBLE))
    return crc.to_bytes(ICRC_SIZE, "little")


def ends_in_its_icrc(frame: bytes, start: int, end: int, ip_version: int) -> bool:
    """For the packet between those offsets, from its (inner) IP header on."""
    size, variant = _VARIANT[ip_version]
    masked = (int.from_bytes(frame[start : start + size]) | variant).to_bytes(size)
    return crc32(frame[start + size : end], crc32(masked, _AFTER_PREAMBLE)) == _RESIDUE


def variant_bits(ip_version: int) -> tuple[int, int]:
    """The size of the IP, UDP and base transport headers, and the bits in them that the iCRC leaves out."""
    return _VARIANT[ip_version]


def internet_checksum(data: bytes) -> int:
    """RFC 1071, for an even number of bytes that are not all zero. Zero if `data` holds a correct one."""
    return -int.from_bytes(data) % 0xFFFF
