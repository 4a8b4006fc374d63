"""Raw frames on one Linux interface. It imports scapy (GPL-2.0) on first use."""

import errno
import logging
import select
import socket
import struct
import sys
import time

from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.net.host import interface_counters
from mrc_conformance.device.net.link import LinkInfo
from mrc_conformance.device.net.stamping import Stamper, WallClock
from mrc_conformance.util.errors import DeviceLost, UsageError

_RECEIVE_BUFFER = 32 * 1024 * 1024
_LARGEST_FRAME = 65535
_FRAMES_PER_READ = 256  # so that a flood cannot keep the caller from its deadlines
_FLOAT_ERROR_NS = 1000
_LONGEST_AGE_NS = 100_000_000
_SO_RCVBUFFORCE = 33
_SOL_PACKET = 263
_PACKET_STATISTICS = 6


def _on_monotonic_clock(stamp: float | None) -> int:
    """Converts the kernel's wall-clock timestamp of a frame to the monotonic clock.

    The clocks are read in an order that can only make a frame seem later than it was, which cannot count
    against the device. An age that is out of range means that the wall clock was set, and is ignored.
    """
    age = time.time_ns() - round(stamp * 1e9) - _FLOAT_ERROR_NS if stamp else 0
    return time.monotonic_ns() - (age if 0 < age < _LONGEST_AGE_NS else 0)  # else the wall clock was set


class Interface:
    def __init__(self, name: str) -> None:
        link = LinkInfo(name)
        if not link.up:
            raise UsageError(f"interface {name} is down; run: ip link set {link.quoted} up")
        self.name, self.mac, self.mtu = name, link.mac, link.mtu
        self._link = link
        self._stamper: Stamper | None = None
        self._dropped: int = 0

        logging.getLogger("scapy").setLevel(logging.ERROR)
        import scapy.layers.l2  # noqa: F401  (L2Socket looks its link type up among the loaded layers)
        from scapy.arch.linux import L2Socket

        try:
            self._socket = L2Socket(iface=name, promisc=True, nofilter=1)
        except PermissionError:
            raise UsageError(
                f"no privilege for raw frames on {name}; run as root, or with CAP_NET_RAW"
            ) from None
        try:
            self._socket.ins.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER)
        except PermissionError:
            self._socket.ins.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
        self._poll = select.poll()
        self._poll.register(self.fileno(), select.POLLIN)

    def fileno(self) -> int:
        return int(self._socket.ins.fileno())

    def start_stamping(self, wall: WallClock, *, hardware: bool) -> Clock:
        """Has frames stamped by the best clock that there is, until `close`. Returns that clock."""
        self._stamper = Stamper(self._link, self._socket.ins, wall)
        return self._stamper.start(hardware=hardware)

    def send(self, frame: bytes, *, stamped: bool = False) -> Stamp | None:
        try:
            if stamped and self._stamper and self._stamper.clock is not Clock.PROCESS:
                return self._stamper.send(frame)
            self._socket.outs.send(frame)
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise DeviceLost(f"cannot send on {self.name}: {error.strerror}") from None
            self._dropped += 1
        return None

    def read(self) -> list[tuple[int, bytes, Stamp | None]]:
        """Returns the waiting frames, with their VLAN tags restored, and without those that we sent.

        Each comes with the monotonic time at which the kernel received it, however late it is read,
        and after `start_stamping` with its stamp.
        """
        frames, stamper = [], self._stamper
        try:
            for _ in range(_FRAMES_PER_READ):
                if not (ready := self._poll.poll(0)):
                    break
                if ready[0][1] & select.POLLERR and stamper and stamper.take_sent():
                    continue  # It was no frame, but a stamp that came too late.
                peeked = stamper.peek() if stamper else 0
                _, frame, seconds = self._socket.recv_raw(_LARGEST_FRAME)
                if frame:
                    stamp = stamper.received(peeked, seconds) if stamper else None
                    frames.append((_on_monotonic_clock(seconds), frame, stamp))
        except OSError as error:
            raise DeviceLost(f"cannot receive on {self.name}: {error.strerror}") from None
        return frames

    def dropped(self) -> int:
        """Returns a count that grows whenever the socket or the interface loses a frame."""
        statistics = self._socket.ins.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
        self._dropped += int(struct.unpack("II", statistics)[1])  # reading resets it
        return self._dropped + interface_counters(self.name)["dropped"]

    def close(self) -> None:
        if self._stamper:
            sys.stderr.write(self._stamper.restore())
        self._socket.close()
