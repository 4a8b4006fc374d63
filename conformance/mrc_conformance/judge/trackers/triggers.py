"""Finds the request that a SACK or NACK answers: by what it names and reflects, never by adjacency."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from mrc_conformance.judge.trackers.arrivals import NEW, Arrival, Disposition, Trait
from mrc_conformance.judge.trackers.connection import Connection
from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS, WRITE_OPCODES, Opcode
from mrc_spec.packets import Packet, timestamp_of

_ROUNDING = 2  # in timestamp units, since each end of an interval may be rounded


@dataclass(slots=True)
class Reflection:
    """What a reply reflects of its trigger."""

    time: int  # the latest that the reply can have left
    entropy: int
    timestamp: int
    rtx: int
    is_nack: bool
    marked: bool = False
    for_a_trim: bool = False
    for_the_last_hop: bool = False


def entropy_readings(request: Packet, entropy: int) -> frozenset[tuple[str, str]]:
    """Returns the pairs of options of readings R4 and R27 under which `entropy` reflects the request."""
    envelope = request.envelope
    inner, outer = envelope.flow_label, envelope.outer
    return _readings(envelope.udp.sport, inner, outer.flow_label if outer else inner, entropy)


@lru_cache(maxsize=1 << 14)
def _readings(port: int, inner: int, outer: int, entropy: int) -> frozenset[tuple[str, str]]:
    high, low = entropy >> 16, entropy & 0xFFFF
    return frozenset(
        (order, source)
        for order, label, sport in (("label_high", high, low), ("port_high", low, high))
        for source, own in (("inner_label", inner), ("outer_label", outer))
        if (sport, label) == (port, own & 0xFFFF)
    )


def most_ticks(elapsed: int) -> int:
    """Returns the longest service time, in timestamp units, that fits into `elapsed` nanoseconds."""
    return elapsed // TIMESTAMP_UNIT_NS + _ROUNDING


def reflects_timestamp(request: Packet, timestamp: int, elapsed: int) -> bool:
    """Returns whether `timestamp` is the request's, plus a service time that fits into `elapsed`."""
    stamp = timestamp_of(request)
    return stamp is not None and (timestamp - stamp.tx_timestamp) % TIMESTAMP_MODULUS <= most_ticks(elapsed)


def is_loose(arrival: Arrival, *, for_nack: bool) -> bool:
    """Returns whether a reply to this arrival need not, or cannot, name it (readings R15 and R34)."""
    if arrival.disposition is NEW:
        return False
    if arrival.disposition is Disposition.TRIMMED:
        return not for_nack or arrival.packet.bth.opcode == Opcode.PROBE
    return arrival.disposition is Disposition.STALE


def may_be_forgotten(connection: Connection, index: int, trigger: Arrival | None, echo: Reflection) -> bool:
    """Returns whether a reply for that index may answer a copy that has left the history."""
    if index > connection.forgotten_through:
        return False
    if trigger is None or trigger.index != index or trigger.packet.bth.rtx != echo.rtx:
        return True
    return not (fits_exactly(trigger, echo) and trigger.marked == echo.marked)


def fits_exactly(arrival: Arrival, echo: Reflection) -> bool:
    """Returns whether the reply reflects the arrival's entropy, and its timestamp if it has one."""
    packet, elapsed = arrival.packet, echo.time - arrival.frame.time
    stamp_fits = not timestamp_of(packet) or reflects_timestamp(packet, echo.timestamp, elapsed)
    return stamp_fits and bool(entropy_readings(packet, echo.entropy))


def find_trigger(connection: Connection, named: Sequence[Arrival], echo: Reflection) -> Arrival | None:
    """Returns the arrival that best fits the reply. A tie goes to the earliest, which demands the least."""
    if len(named) == 1 and entropy_readings(named[0].packet, echo.entropy):
        return named[0]
    return _likeliest(connection, named, echo)


def _likeliest(connection: Connection, named: Sequence[Arrival], echo: Reflection) -> Arrival | None:
    def reflected(arrival: Arrival) -> bool:
        return bool(entropy_readings(arrival.packet, echo.entropy))

    def fit(arrival: Arrival) -> tuple[bool, ...]:
        refusable = arrival.disposition not in (Disposition.NEW, Disposition.DUPLICATE)
        return (
            reflected(arrival),
            reflects_timestamp(arrival.packet, echo.timestamp, echo.time - arrival.frame.time),
            arrival.epoch == connection.epoch,
            arrival.packet.bth.rtx == echo.rtx,
            # One EV may carry many copies.
            echo.is_nack and (arrival.disposition is Disposition.TRIMMED) == echo.for_a_trim,
            refusable == echo.is_nack,
            echo.is_nack and arrival.nack_reason is None,
            echo.for_a_trim and (Trait.LASTHOP in arrival.traits) == echo.for_the_last_hop,
            # The network may mark only one copy of a duplicate. A NACK does not report the mark.
            not echo.is_nack and arrival.marked == echo.marked,
        )

    def likelihood(arrival: Arrival) -> tuple[bool, ...]:
        return (*fit(arrival)[1:3], not (arrival.sacked or arrival.probe_answered))

    best = max(named, key=fit, default=None)
    if best and reflected(best):
        return best
    # Either the PSN or probe id is wrong or the entropy is, and the timestamp says which.
    other = max((arrival for arrival in connection.live if reflected(arrival)), key=fit, default=None)
    if other and (
        best is None or is_loose(other, for_nack=echo.is_nack) or likelihood(other) > likelihood(best)
    ):
        return other
    return best or next((a for a in connection.live if is_loose(a, for_nack=echo.is_nack)), None)


def is_proven(connection: Connection, trigger: Arrival, named: Sequence[Arrival], echo: Reflection) -> bool:
    """Returns whether this must be the reply's trigger, even if a capture has missed other requests.

    It relies on the fact that only one of a write's transmissions has BTH.rtx clear.
    """
    if trigger not in named:
        return False
    packet, elapsed = trigger.packet, echo.time - trigger.frame.time
    stamp = timestamp_of(packet)
    entropy_fits = bool(entropy_readings(packet, echo.entropy))
    stamp_fits = not stamp or (
        stamp.tx_timestamp == echo.timestamp
        or (not stamp.tsr and reflects_timestamp(packet, echo.timestamp, elapsed))
    )
    is_write = packet.bth.opcode in WRITE_OPCODES
    if is_write and not echo.rtx and connection.coverage and connection.coverage.rtx_is_reliable:
        if not packet.bth.rtx:
            # After a pause, the QP may have been created again with the same PSNs.
            lately = elapsed < 2 * connection.context.facts.clock_error_ns
            return (entropy_fits and stamp_fits) or (lately and (entropy_fits or stamp_fits))
        if originals := [each for each in named if not each.packet.bth.rtx]:
            return entropy_fits and not any(entropy_readings(each.packet, echo.entropy) for each in originals)
    mark_fits = echo.is_nack or echo.marked or not trigger.marked
    return entropy_fits and stamp_fits and mark_fits and packet.bth.rtx == echo.rtx
