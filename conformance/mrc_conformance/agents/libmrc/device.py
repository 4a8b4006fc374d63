"""Finds and opens the RDMA device, and looks up its GIDs and P_Keys."""

from __future__ import annotations

import ctypes
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import Any, NamedTuple

from mrc_conformance.agents.libmrc import verbs
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.library import Failure, Library
from mrc_conformance.agents.libmrc.verbs import Verbs

_MOST_PORTS = 32
_IPV4_MAPPED = bytes(10) + b"\xff\xff"


class GidPlace(NamedTuple):
    port: int
    position: int
    interface: int


def gid_of(address: str) -> bytes:
    packed = ip_address(address).packed
    return packed if len(packed) == 16 else _IPV4_MAPPED + packed


def _address_of(gid: bytes) -> str:
    address = IPv6Address(gid)
    return str(address.ipv4_mapped or address)


class Device:
    def __init__(self, library: Library, name: str, verbs: int) -> None:
        self.library = library
        self.name = name
        self.verbs = verbs
        self.gids = dict(self._roce_gids())
        self.context = 0
        self.version = 0
        self.attributes = library.api.new("mrc_device_attr")

    def port(self, number: int) -> Any:
        room = (ctypes.c_uint64 * (verbs.PORT_ATTR_ROOM // 8))()
        self.library.call("ibv_query_port", self.verbs, number, room)
        return verbs.PortAttr.from_buffer(room)

    def _roce_gids(self) -> Iterator[tuple[bytes, GidPlace]]:
        for port in range(_MOST_PORTS, 0, -1):  # downwards, so that the lowest port with an address wins
            with suppress(Failure):
                for index in range(self.port(port).gid_tbl_len):
                    entry = verbs.GidEntry()
                    with suppress(Failure):  # an empty entry of the GID table fails
                        self.library.call(
                            "_ibv_query_gid_ex", self.verbs, port, index, entry, 0, ctypes.sizeof(entry)
                        )
                        if entry.gid_type == Verbs.IBV_GID_TYPE_ROCE_V2:
                            yield bytes(entry.gid.raw), GidPlace(port, index, entry.ndev_ifindex)

    def place_of(self, address: str) -> GidPlace:
        if gid_of(address) not in self.gids:
            raise CallRefused(f"{self.name} has no RoCEv2 GID for {address}")
        return self.gids[gid_of(address)]

    def interfaces(self) -> list[str]:
        """Returns the network interfaces that the device's GIDs belong to."""
        indexes = {place.interface for place in self.gids.values()}
        return [name for index, name in socket.if_nameindex() if index in indexes]

    def pkey_index(self, port: int, p_key: int) -> int:
        for index in range(self.port(port).pkey_tbl_len):
            value = ctypes.c_uint16()
            self.library.call("ibv_query_pkey", self.verbs, port, index, value)
            if socket.ntohs(value.value) == p_key:
                return index
        raise CallRefused(f"{self.name} has no P_Key {p_key:#x}; set p_key in the profile")

    def start_mrc(self) -> None:
        library, api, supported = self.library, self.library.api, ctypes.c_int()
        self.version = api["MRC_API_VER_USED"]
        library.check_version("mrc_query_version", self.version)
        asked = api.new("mrc_context_attr", mrc_api_version_used=self.version)
        self.context = library.call("mrc_create_context", self.verbs, asked)
        if library.has("mrc_query_device_ex"):
            library.call("mrc_query_device_ex", self.verbs, self.context, self.attributes, supported)
        else:
            library.call("mrc_query_device", self.verbs, self.attributes, supported)
        versions = self.attributes.mrc_protocol_version
        if not supported.value or (versions and not versions & api["MRC_PROTOCOL_VERSION_1"]):
            raise CallRefused(f"{self.name} does not support MRC 1")


def open_device(library: Library, name: str | None, addresses: Sequence[str]) -> Device:
    """Opens the first device that has all these addresses, and this name if one is given."""
    count, seen = ctypes.c_int(), []
    try:
        listed = library.call("ibv_get_device_list", count)
    except Failure as failure:
        raise CallRefused(f"there is no RDMA device ({failure}); is its driver loaded?") from None
    try:
        for handle in (ctypes.c_void_p * count.value).from_address(listed):
            found = library.call("ibv_get_device_name", handle).decode(errors="replace")
            if name not in (None, found):
                seen.append(found)
                continue
            try:
                device = Device(library, found, library.call("ibv_open_device", handle))
            except Failure as failure:
                seen.append(f"{found} ({failure})")
                continue
            if all(gid_of(address) in device.gids for address in addresses):
                return device
            seen.append(f"{found} with {', '.join(map(_address_of, device.gids)) or 'no address'}")
            library.call("ibv_close_device", device.verbs)
    finally:
        library.call("ibv_free_device_list", listed)
    raise CallRefused(
        f"no RDMA device{f' named {name}' if name else ''} has RoCEv2 GIDs for {' and '.join(addresses)}; "
        f"found {'; '.join(seen) or 'none'}. "
        "Give the addresses to its interface with `ip addr add`, or change the profile"
    )
