"""SO_TIMESTAMPING on a packet socket, as in Linux's Documentation/networking/timestamping.rst.

A NIC's stamps are used if it can stamp every frame in both directions, and otherwise the kernel's. A frame
that is sent is stamped only on request, since many NICs can hold just one such stamp at a time.
"""

import select
import socket
import struct
import time
from contextlib import suppress

from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.net.link import HardwareStamping, LinkInfo

# From linux/net_tstamp.h and asm-generic/socket.h
SO_TIMESTAMPING = 37
TX_HARDWARE, TX_SOFTWARE, RX_HARDWARE, SOFTWARE, RAW_HARDWARE = 1, 1 << 1, 1 << 2, 1 << 4, 1 << 6
TX_OFF, TX_ON = 0, 1
FILTER_ALL, FILTER_SOME = 1, 2
_TIMESPECS = struct.Struct("6l")  # The kernel's stamp is the first of three, and the NIC's is the last.
_ANCILLARY_SIZE = 512
_LARGEST_FRAME = 65535
_STAMP_WAIT_S = 0.02
_STEP_NS = 5000  # a change in the wall clock's offset that shows it was set

Ancillary = list[tuple[int, int, bytes]]


def _time_in(ancillary: Ancillary, clock: Clock) -> int:
    """Returns that clock's stamp from a message's ancillary data, or 0 if there is none."""
    for level, kind, data in ancillary:
        if (level, kind, len(data)) == (socket.SOL_SOCKET, SO_TIMESTAMPING, _TIMESPECS.size):
            values: tuple[int, ...] = _TIMESPECS.unpack(data)
            seconds, nanoseconds = values[4:] if clock is Clock.HARDWARE else values[:2]
            return seconds * 10**9 + nanoseconds
    return 0


class WallClock:
    """Counts the times that the wall clock has been set, since the kernel stamps frames with it."""

    def __init__(self) -> None:
        self._steps = 0
        self._least, self._most = self._offset()

    @staticmethod
    def _offset() -> tuple[int, int]:
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        return wall - after, wall - before

    def scale(self) -> str:
        least, most = self._offset()
        if least > self._most + _STEP_NS or most < self._least - _STEP_NS:
            self._steps += 1
            self._least, self._most = least, most
        elif most - least < self._most - self._least:
            self._least, self._most = least, most
        return f"wall clock, set {self._steps} times"


class Stamper:
    def __init__(self, link: LinkInfo, handle: socket.socket, wall: WallClock) -> None:
        self._link, self._handle, self._wall = link, handle, wall
        self._found: HardwareStamping | None = None  # the NIC's setting, if it has been changed
        self._nic = link.name
        self.clock = Clock.PROCESS

    def start(self, *, hardware: bool) -> Clock:
        """Switches on the best stamps that the interface has, until `restore`. Returns their clock."""
        with suppress(OSError):  # Without stamps, the rules that need them hold back.
            self.clock = self._switch_on(hardware=hardware)
        return self.clock

    def _switch_on(self, *, hardware: bool) -> Clock:
        offered, needed = self._link.stamps_offered(), TX_HARDWARE | RX_HARDWARE | RAW_HARDWARE
        stamps_all = offered.tx_types >> TX_ON & 1 and offered.rx_filters >> FILTER_ALL & 1
        if hardware and offered.flags & needed == needed and stamps_all:
            self._handle.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, RX_HARDWARE | RAW_HARDWARE)
            if self._configure_the_nic():
                self._nic = f"ptp{offered.phc_index}" if offered.phc_index >= 0 else self._nic
                return Clock.HARDWARE
        if not offered.flags & TX_SOFTWARE:
            return Clock.PROCESS
        self._handle.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, SOFTWARE)
        # With GRO, veth queues what it receives, and stamps it later.
        is_direct = self._link.driver() == "veth" and "rx-gro" not in self._link.offloads()
        return Clock.VETH if is_direct else Clock.KERNEL

    def _configure_the_nic(self) -> bool:
        """Has the NIC stamp every frame, and returns whether it does. That may take CAP_NET_ADMIN."""
        try:
            found = self._link.hardware_stamping()
            wanted = found._replace(tx_type=TX_ON, rx_filter=FILTER_ALL)
            if found == wanted:
                return True
            # A PTP daemon depends on a one-step mode, and FILTER_SOME cannot be asked for again.
            if found.tx_type not in (TX_OFF, TX_ON) or found.rx_filter == FILTER_SOME:
                return False
            self._found = found  # Noted first, so that it is put back after an interruption too.
            taken = self._link.set_hardware_stamping(wanted)
        except OSError:
            self._found = None  # A driver that refuses has changed nothing.
            return False
        return (taken.tx_type, taken.rx_filter) == (TX_ON, FILTER_ALL)

    def restore(self) -> str:
        """Puts the NIC's setting back. Returns what the user has to do about it, if that fails."""
        found, self._found = self._found, None
        try:
            if found:
                self._link.set_hardware_stamping(found)
        except OSError as error:
            assert found
            return (
                f"cannot put back the timestamping of {self._link.name}: {error.strerror}; "
                f"run: hwstamp_ctl -i {self._link.quoted} -t {found.tx_type} -r {found.rx_filter}\n"
            )
        return ""

    def _scale(self) -> str:
        return self._nic if self.clock is Clock.HARDWARE else self._wall.scale()

    def send(self, frame: bytes) -> Stamp | None:
        """Sends a frame, and returns its stamp unless that fails to come. Raises OSError."""
        scale, flag = self._scale(), TX_HARDWARE if self.clock is Clock.HARDWARE else TX_SOFTWARE
        self._handle.sendmsg([frame], [(socket.SOL_SOCKET, SO_TIMESTAMPING, struct.pack("I", flag))])
        errors, deadline = select.poll(), time.monotonic() + _STAMP_WAIT_S
        errors.register(self._handle, 0)  # POLLERR needs no asking.
        while not (stamp := self.take_sent().get(frame)):
            if (left := deadline - time.monotonic()) <= 0:
                return None
            errors.poll(left * 1000)
        return Stamp(stamp, self.clock, scale)

    def take_sent(self) -> dict[bytes, int]:
        """Empties the socket's error queue, where each stamp comes with a copy of its frame."""
        stamps = {}
        with suppress(BlockingIOError):
            while True:
                flags = socket.MSG_ERRQUEUE | socket.MSG_DONTWAIT
                frame, ancillary, _, _ = self._handle.recvmsg(_LARGEST_FRAME, _ANCILLARY_SIZE, flags)
                stamps[frame] = _time_in(ancillary, self.clock)
        return stamps

    def peek(self) -> int:
        """Returns the NIC's stamp of the next frame, which scapy would discard, or 0."""
        if self.clock is not Clock.HARDWARE:
            return 0
        return _time_in(self._handle.recvmsg(1, _ANCILLARY_SIZE, socket.MSG_PEEK)[1], self.clock)

    def received(self, peeked: int, seconds: float | None) -> Stamp | None:
        """Returns a frame's stamp, given what `peek` and scapy said of it."""
        stamp = peeked if self.clock is Clock.HARDWARE else round((seconds or 0) * 1e9)
        return Stamp(stamp, self.clock, self._scale()) if stamp else None
