"""Registered memory."""

from random import Random

from mrc_reference.config import Refused
from mrc_spec.device import Region

MAX_REGION_SIZE = 1 << 28


class Memory:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._regions: dict[int, tuple[Region, bytearray]] = {}
        self._next_address = 0x7F00_0000_0000 + (random.getrandbits(20) << 12)

    def register(self, length: int, *, remote_write: bool = True, address: int | None = None) -> Region:
        if not 0 < length <= MAX_REGION_SIZE:
            raise Refused(f"a region holds 1 to {MAX_REGION_SIZE} bytes, not {length}")
        if address is not None and address + length > 1 << 64:
            raise Refused("a region cannot run past the end of the address space")
        region = Region(
            self.new_key(), self.new_address(length) if address is None else address, length, remote_write
        )
        self._regions[region.r_key] = (region, bytearray(length))
        return region

    def new_key(self) -> int:
        while (r_key := self._random.getrandbits(32)) in self._regions:
            pass
        return r_key

    def new_address(self, length: int) -> int:
        address = self._next_address
        self._next_address += (length | 0xFFF) + 0x1001
        return address

    def deregister(self, r_key: int) -> None:
        if self._regions.pop(r_key, None) is None:
            raise Refused(f"no region has key {r_key:#x}")

    def region(self, r_key: int) -> Region | None:
        return self._regions[r_key][0] if r_key in self._regions else None

    def read(self, r_key: int, address: int, length: int) -> bytes:
        return bytes(self._view(r_key, address, length))

    def write(self, r_key: int, address: int, data: bytes) -> None:
        self._view(r_key, address, len(data))[:] = data

    def _view(self, r_key: int, address: int, length: int) -> memoryview:
        region = self.region(r_key)
        if region is None or not region.holds(address, length):
            raise Refused(f"key {r_key:#x} does not cover {length} bytes at {address:#x}")
        start = address - region.address
        return memoryview(self._regions[r_key][1])[start : start + length]
