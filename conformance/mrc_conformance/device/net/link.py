"""What Linux says about an interface. Only `set_hardware_stamping` needs a privilege."""

import ctypes
import fcntl
import shlex
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import NamedTuple

from mrc_conformance.util.errors import UsageError

_SIOCGIFFLAGS, _SIOCGIFMTU, _SIOCGIFHWADDR, _SIOCETHTOOL = 0x8913, 0x8921, 0x8927, 0x8946
_SIOCSHWTSTAMP, _SIOCGHWTSTAMP = 0x89B0, 0x89B1
_GET_DRIVER, _GET_TS_INFO = 0x03, 0x41
_DRIVER_INFO_SIZE = 192  # struct ethtool_drvinfo, after its command
_TS_INFO = struct.Struct("IiI12xI12x")  # struct ethtool_ts_info, likewise
_IFF_UP, _IFF_RUNNING = 0x1, 0x40
_GET_SET_INFO, _GET_STRINGS, _GET_FEATURES = 0x37, 0x1B, 0x3A
_FEATURE_SET = 4
_STRING_SIZE = 32


class StampsOffered(NamedTuple):
    flags: int  # of SO_TIMESTAMPING
    phc_index: int  # the NIC's clock, or -1
    tx_types: int  # a bit for each value of `HardwareStamping.tx_type`
    rx_filters: int


class HardwareStamping(NamedTuple):
    """struct hwtstamp_config."""

    flags: int
    tx_type: int
    rx_filter: int


def host_has(address: IPv4Address | IPv6Address) -> bool:
    """Returns whether this host's own IP stack has the address."""
    with suppress(OSError):  # no IPv6, say
        if address.version == 6:
            return address.packed.hex() in Path("/proc/net/if_inet6").read_text(errors="replace")
        return f"-- {address} /32 host LOCAL" in " ".join(Path("/proc/net/fib_trie").read_text().split())
    return False


class LinkInfo:
    def __init__(self, name: str) -> None:
        if sys.platform != "linux":
            raise UsageError("real interfaces need Linux")
        names = [found for _, found in socket.if_nameindex()]
        if name not in names:
            raise UsageError(f"there is no interface {name!r}; name one of {', '.join(names)}")
        self.name = name
        self.quoted = shlex.quote(name)
        (flags,) = struct.unpack_from("H", self._query(_SIOCGIFFLAGS))
        self.up, self.carrier = bool(flags & _IFF_UP), bool(flags & _IFF_RUNNING)
        self.mac = self._query(_SIOCGIFHWADDR)[2:8]
        self.mtu: int = struct.unpack_from("i", self._query(_SIOCGIFMTU))[0]

    def _query(self, request: int, argument: bytes = b"") -> bytes:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            return fcntl.ioctl(
                handle, request, (self.name.encode().ljust(16, b"\0") + argument).ljust(40, b"\0")
            )[16:]

    def _ethtool(self, header: bytes, room: int) -> bytes:
        data = ctypes.create_string_buffer(header, len(header) + room)
        self._query(_SIOCETHTOOL, struct.pack("P", ctypes.addressof(data)))
        return data.raw[len(header) :]

    def offloads(self) -> set[str]:
        """Returns the features that are on, under the names of `ethtool -K`. Raises OSError."""
        (count,) = struct.unpack(
            "I", self._ethtool(struct.pack("IIQ", _GET_SET_INFO, 0, 1 << _FEATURE_SET), 4)
        )
        names = self._ethtool(struct.pack("III", _GET_STRINGS, _FEATURE_SET, count), count * _STRING_SIZE)
        words = -(-count // 32)
        blocks = self._ethtool(struct.pack("II", _GET_FEATURES, words), 16 * words)
        active = sum(block[2] << 32 * n for n, block in enumerate(struct.iter_unpack("4I", blocks)))
        return {
            names[n * _STRING_SIZE :].partition(b"\0")[0].decode(errors="replace")
            for n in range(count)
            if active >> n & 1
        }

    def driver(self) -> str:
        """Raises OSError, as do the next three."""
        name = self._ethtool(struct.pack("I", _GET_DRIVER), _DRIVER_INFO_SIZE)[:_STRING_SIZE]
        return name.partition(b"\0")[0].decode(errors="replace")

    def stamps_offered(self) -> StampsOffered:
        return StampsOffered(*_TS_INFO.unpack(self._ethtool(struct.pack("I", _GET_TS_INFO), _TS_INFO.size)))

    def hardware_stamping(self) -> HardwareStamping:
        return self._stamping(_SIOCGHWTSTAMP, HardwareStamping(0, 0, 0))

    def set_hardware_stamping(self, wanted: HardwareStamping) -> HardwareStamping:
        """Returns the setting that the driver has taken, which may differ."""
        return self._stamping(_SIOCSHWTSTAMP, wanted)

    def _stamping(self, request: int, setting: HardwareStamping) -> HardwareStamping:
        data = (ctypes.c_int * 3)(*setting)
        self._query(request, struct.pack("P", ctypes.addressof(data)))
        return HardwareStamping(*data)

    def rdma_devices(self, sysfs: Path = Path("/sys/class")) -> list[str]:
        """Returns the RDMA devices, hardware or software, that take RoCE traffic from this interface."""
        found = {path.name for path in (sysfs / "net" / self.name / "device/infiniband").glob("*")}
        for parent in (sysfs / "infiniband").glob("*/parent"):
            with suppress(OSError):
                found |= {parent.parent.name} if parent.read_text().strip() == self.name else set()
        return sorted(found)
