"""The clocks that frames can be timed with, and what a timestamp from each one proves."""

from enum import StrEnum
from typing import NamedTuple


class Clock(StrEnum):
    """From the coarsest to the finest."""

    PROCESS = "process"  # The interface does not stamp what it sends.
    KERNEL = "kernel"  # A frame leaves after its stamp and arrives before it, by any amount.
    VETH = "veth"  # The kernel's too, but taken in the very call that hands the frame to the other end.
    HARDWARE = "hardware"
    VIRTUAL = "virtual"

    @property
    def is_at_the_wire(self) -> bool:
        """Whether the stamps leave out the tester's own delay, and so can show that a device took long."""
        return self in (Clock.VETH, Clock.HARDWARE)

    @property
    def error_ns(self) -> int:
        """How far rounding can put one stamp off. scapy gives the kernel's as a float of seconds."""
        return 50 if self is Clock.HARDWARE else 500


class Stamp(NamedTuple):
    """When a frame passed one of the tester's interfaces."""

    time: int  # nanoseconds
    clock: Clock
    scale: str  # Two times can be compared only if this is the same: each NIC has a clock of its own.


def coarsest(*clocks: Clock) -> Clock:
    return min(clocks, key=list(Clock).index)
