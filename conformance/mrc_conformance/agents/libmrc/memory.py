"""Memory regions."""

from __future__ import annotations

import ctypes
import mmap
from typing import NamedTuple

from mrc_conformance.agents.libmrc import verbs
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.verbs import Verbs

_LARGEST = 1 << 30
# A margin on each side keeps a software provider that overruns a region from crashing the agent.
_MARGIN = 2 * mmap.PAGESIZE


class HostRegion(NamedTuple):
    handle: int
    pages: mmap.mmap
    address: int
    length: int
    local_key: int

    def span(self, offset: int, length: int) -> slice:
        if offset + length > self.length:
            raise CallRefused(f"the region has {self.length} bytes, not {offset + length}")
        return slice(_MARGIN + offset, _MARGIN + offset + length)


class HostMemory:
    def __init__(self, device: Device) -> None:
        self._library = device.library
        self.domain: int = device.library.call("ibv_alloc_pd", device.verbs)
        self.regions: dict[int, HostRegion] = {}

    def register(self, length: int, *, remote_write: bool) -> int:
        """Registers a region, and returns its R_Key, or its L_Key if a local region has no usable R_Key."""
        if not 0 < length <= _LARGEST:
            raise CallRefused(f"a region holds 1 to {_LARGEST} bytes, not {length}")
        pages = mmap.mmap(-1, length + 2 * _MARGIN)
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages, _MARGIN))
        access = Verbs.IBV_ACCESS_LOCAL_WRITE | Verbs.IBV_ACCESS_REMOTE_WRITE * remote_write
        try:
            handle = self._library.call("ibv_reg_mr", self.domain, address, length, access)
        except CallRefused as failure:
            raise CallRefused(f"{failure}; is `ulimit -l` too low?") from None
        keys = verbs.Mr.from_address(handle)
        # A provider need not give an R_Key to a region without remote access.
        key: int = keys.rkey if remote_write or (keys.rkey and keys.rkey not in self.regions) else keys.lkey
        self.regions[key] = HostRegion(handle, pages, address, length, keys.lkey)
        return key

    def region(self, key: int) -> HostRegion:
        if key not in self.regions:
            raise CallRefused(f"no region has key {key:#x}")
        return self.regions[key]

    def deregister(self, key: int) -> None:
        self._library.call("ibv_dereg_mr", self.region(key).handle)
        del self.regions[key]
