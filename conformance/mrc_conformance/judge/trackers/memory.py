"""Explains each byte of a region by the packets that were sent to it."""

from collections.abc import Iterator
from typing import NamedTuple

from mrc_conformance.judge.trackers.arrivals import NEW, Arrival, Disposition
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.observations import Observation, Placement, StrayBytes
from mrc_spec.constants import Syndrome
from mrc_spec.device import Region
from mrc_spec.packets import Trimmed, Write


class _WriteTarget(NamedTuple):
    """The part of an arrival's payload that is addressed to this region."""

    connection: Connection
    arrival: Arrival
    span: slice
    payload: bytes


def may_be_placed(arrival: Arrival) -> bool:
    """Returns whether the device is allowed to write this packet's payload to memory."""
    if arrival.disposition is NEW:
        return True
    if arrival.disposition is Disposition.INVALID:
        # RC may place a payload before it finds the length wrong, but never without access.
        return all(f.syndrome is not Syndrome.REMOTE_ACCESS_ERROR or f.optional for f in arrival.faults)
    return (
        arrival.disposition in (Disposition.FORCED, Disposition.DUPLICATE)
        and not arrival.repeats_known_packet
    )


class RegionView:
    """The scoreboard of one memory region: its fill byte, and every payload that was addressed to it."""

    def __init__(self, context: Context, region: Region, fill: int) -> None:
        self.context = context
        self.region = region
        self.fill = fill
        self.targets: list[_WriteTarget] = []

    def note(self, connection: Connection, arrival: Arrival) -> None:
        packet = arrival.packet
        if not isinstance(packet, (Write, Trimmed)) or packet.reth is None:
            return
        offset = packet.reth.va - self.region.address
        start, end = max(offset, 0), min(offset + len(packet.payload), self.region.length)
        if start < end:
            payload = packet.payload[start - offset : end - offset]
            self.targets.append(_WriteTarget(connection, arrival, slice(start, end), payload))

    def audit(self, data: bytes) -> Iterator[Observation]:
        """Compares the region's contents with those payloads, and yields `Placement` and `StrayBytes`."""
        explained = bytearray([self.fill]) * len(data)
        lawful = [target for target in self.targets if may_be_placed(target.arrival)]
        whole = [target for target in lawful if data[target.span] == target.payload]
        for target in whole:
            explained[target.span] = target.payload
            yield self._placement(target, placed=True)
        for target in lawful:
            if data[target.span] != target.payload:
                _explain(explained, data, target)  # The payload may be partly there.
                # Writes that overlap land in no set order (Table 6-13).
                if not any(_overlap(target.span, other.span) for other in whole):
                    yield self._placement(target, placed=False)
        for target in self.targets:
            # If a valid packet has put the same bytes there, memory shows nothing about this one.
            if not may_be_placed(target.arrival) and explained[target.span] != target.payload:
                yield self._placement(target, placed=_explain(explained, data, target))
        if explained != data:
            offset = next(offset for offset, byte in enumerate(data) if byte != explained[offset])
            # The packet that starts closest before the stray byte is the likeliest to have overrun.
            before = [target for target in self.targets if target.span.start <= offset]
            nearest = max(before, key=lambda target: target.span.start).arrival.number if before else None
            yield StrayBytes(self.context, nearest, self.region, offset, data[offset], explained[offset])

    def _placement(self, target: _WriteTarget, *, placed: bool) -> Placement:
        return Placement(self.context, target.arrival.number, target.connection, target.arrival, placed)


def _overlap(one: slice, other: slice) -> bool:
    return bool(one.start < other.stop and other.start < one.stop)


def _explain(explained: bytearray, data: bytes, target: _WriteTarget) -> bool:
    """Marks the unexplained bytes in the target's span that match its payload as explained.

    Returns whether more than half of them matched.
    """
    if explained[target.span] == data[target.span]:
        return False
    odd = [
        offset for offset in range(target.span.start, target.span.stop) if data[offset] != explained[offset]
    ]
    matching = [offset for offset in odd if data[offset] == target.payload[offset - target.span.start]]
    for offset in matching:
        explained[offset] = data[offset]
    return 2 * len(matching) > len(odd)
