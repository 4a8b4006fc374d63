"""Compares what a SACK reports with the least and the most that the responder can have received."""

from functools import cache
from itertools import compress

from mrc_conformance.judge.trackers.arrivals import Known
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.observations import SackSeen
from mrc_conformance.judge.trackers.psn_set import bits_through
from mrc_spec.constants import RCVD_BYTES_UNIT
from mrc_spec.packets import Sack
from mrc_spec.psn import mirrored


def bitmaps_of(sack: Sack) -> dict[str, int]:
    """Returns the bitmap under each option of reading R5, with bit i standing for base + i."""
    bits = sack.seth.sack_bitmap
    return {"lsb_first": bits, "msb_first": bits and mirrored(bits)}


def bound_sack(seen: SackSeen, known: Known) -> None:
    """Fills in how the SACK fits between `known` and what is possible."""
    connection, cack, base, cc_state = seen.connection, seen.cack, seen.base, seen.sack.cc_state
    possible, bitmaps = connection.possible, bitmaps_of(seen.sack)
    may, must = possible.bitmap(base), known.psns.bitmap(base) & ~bits_through(cack, base)
    seen.known, seen.overclaims = known, None
    seen.bit_orders = fitting = {}
    for order, bits in bitmaps.items():
        if bits | may == may and bits | must == bits:
            fitting[order] = bits
    width = counter_width(connection)
    seen.rcvd_bytes_fits, too_many_bytes = rcvd_bytes_fit(connection, known, cc_state.rcvd_bytes, width)
    if cack > possible.cack:
        seen.overclaims = "MRC-7.5-2"
    elif len(fitting) < len(bitmaps) and _has_too_many_bits(connection, bitmaps, may):
        seen.overclaims = "MRC-7.5.2.2-1"
    elif cc_state.ooo_count and cc_state.ooo_count > possible.count_above(cack):
        seen.overclaims = "MRC-7.5.2.2-5"
    elif too_many_bytes:
        seen.overclaims = "MRC-7.5.5.4-2"


def _has_too_many_bits(connection: Connection, bitmaps: dict[str, int], may: int) -> bool:
    for order in connection.context.readings.still_open("R5"):  # noqa: SIM110  (all() is far slower)
        if bitmaps[order] | may == may:
            return False
    return True


def counter_width(connection: Connection) -> int | None:
    """Returns the width of rcvd_bytes in bits, or None if the counter cannot be judged."""
    width, coverage = connection.context.facts.rcvd_bytes_width, connection.coverage
    if coverage is None:
        return width
    # A value that fits at any width also fits at the narrowest width that holds every value seen.
    return (width or coverage.largest_rcvd_bytes.bit_length()) if coverage.counts_bytes else None


def rcvd_units(count: int) -> int:
    return -(-count // RCVD_BYTES_UNIT)


def rcvd_bytes_fit(
    connection: Connection, known: Known, reported: int, width: int | None
) -> tuple[frozenset[str] | None, bool]:
    """Returns the options of reading R22 that explain the counter, and whether the counter is too high."""
    if width is None or not connection.healthy:
        return None, False  # A packet that is NAKed may or may not have been counted.
    modulus, least, writes, probes = (
        1 << width,
        known.write_bytes,
        connection.write_bytes,
        connection.probe_bytes,
    )
    counted, span = reported * RCVD_BYTES_UNIT, modulus * RCVD_BYTES_UNIT
    fits = _options_of_r22(
        _lies_between(counted, least, writes, span),
        _lies_between(counted, least + known.probe_bytes, writes + probes, span),
        _lies_between(
            counted, least + known.duplicate_bytes, writes + probes + connection.duplicate_bytes, span
        ),
    )
    if not fits.isdisjoint(connection.context.readings.still_open("R22")):
        return fits, False
    return fits, (reported - rcvd_units(writes)) % modulus < modulus // 2


def _lies_between(counted: int, low: int, high: int, span: int) -> bool:
    """Returns whether a count from `low` to `high` rounds up to `counted`, which wraps at `span`."""
    return low + (counted - low) % span < high + RCVD_BYTES_UNIT


@cache
def _options_of_r22(*fit: bool) -> frozenset[str]:
    return frozenset(compress(("writes", "writes_and_probes", "duplicates_too"), fit))
