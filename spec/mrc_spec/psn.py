"""Packet sequence numbers, which count modulo 2^24 (§7.5)."""

from collections.abc import Iterator

MODULUS = 1 << 24
HALF = 1 << 23
MPR_UNIT = 128  # packets in one unit of max_psn_range
BITMAP_BITS = 64
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def add(psn: int, count: int) -> int:
    return (psn + count) % MODULUS


def diff(psn: int, origin: int) -> int:
    """How far `psn` lies ahead of `origin`, from -2^23 to 2^23 - 1."""
    return (psn - origin + HALF) % MODULUS - HALF


def later(one: int, other: int) -> int:
    return one if diff(one, other) > 0 else other


def signed16(value: int) -> int:
    """The low 16 bits of `value`, as the two's complement number that a SACK's offsets hold."""
    return (value + 0x8000) % 0x10000 - 0x8000


def mirrored(bitmap: int) -> int:
    """A SACK's bitmap in the other bit order of reading R5."""
    return int.from_bytes(bitmap.to_bytes(BITMAP_BITS // 8).translate(_MIRRORED_BYTES), "little")


def set_bits(number: int) -> Iterator[int]:
    while number:
        lowest = number & -number
        yield lowest.bit_length() - 1
        number ^= lowest
