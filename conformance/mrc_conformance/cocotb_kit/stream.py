"""Reads frames off an AXI-Stream bus.

cocotbext-axi's own monitor raises on an X in any lane of tdata, although AXI-Stream lets the lanes that tkeep
leaves out hold anything.
"""

from collections.abc import AsyncIterator
from typing import Any

from cocotb.simtime import convert, get_sim_time
from cocotb.triggers import RisingEdge
from cocotbext.axi import AxiStreamBus

LONGEST_FRAME = 1 << 16  # bytes
_WEAK_LEVELS = str.maketrans("LH", "01")  # VHDL has them


class BusError(Exception):
    """The design drove something that is no frame."""


def now_ns() -> int:
    return int(get_sim_time("step") // convert(1, "ns", to="step"))


def bits(signal: Any, span: slice = slice(None)) -> int:
    """Returns the value of a signal, or of a span of its text. Raises BusError if a bit is X or Z."""
    text = str(signal.value)[span].translate(_WEAK_LEVELS)
    if unknown := text.strip("01"):
        raise BusError(f"{signal._path} is {unknown[0]} at {now_ns():,} ns of simulated time")
    return int(text, 2)


def is_high(bus: AxiStreamBus, name: str) -> bool:
    """A signal that the bus lacks counts as high, as AXI-Stream has it."""
    return not hasattr(bus, name) or bool(bits(getattr(bus, name)))


def _bytes_of_a_beat(bus: AxiStreamBus) -> bytes:
    lanes = len(bus.tdata) // 8
    keep = bits(bus.tkeep) if hasattr(bus, "tkeep") else (1 << lanes) - 1
    if keep and not keep & (keep + 1):
        kept = keep.bit_length()
        return bits(bus.tdata, slice(8 * (lanes - kept), None)).to_bytes(kept, "little")
    starts = (8 * (lanes - 1 - lane) for lane in range(lanes) if keep >> lane & 1)
    return bytes(bits(bus.tdata, slice(start, start + 8)) for start in starts)


def check_the_signals(bus: AxiStreamBus) -> None:
    if missing := [name for name in ("tvalid", "tlast") if not hasattr(bus, name)]:
        raise ValueError(f"the bus of {bus.tdata._path} has no {missing[0]}, so it cannot carry frames")


async def frames_on(bus: AxiStreamBus, clock: Any) -> AsyncIterator[bytes]:
    """Yields each frame at the edge that transfers its last beat. Raises BusError."""
    frame, edge = bytearray(), RisingEdge(clock)
    while True:
        await edge
        if not is_high(bus, "tvalid"):
            await bus.tvalid.value_change  # An idle bus then costs nothing.
        elif is_high(bus, "tready"):
            frame += _bytes_of_a_beat(bus)
            if is_high(bus, "tlast"):
                yield bytes(frame)
                frame.clear()
            elif len(frame) > LONGEST_FRAME:
                where = f"{bus.tlast._path} at {now_ns():,} ns of simulated time"
                raise BusError(f"a frame has passed {LONGEST_FRAME:,} bytes with no {where}")
