"""What a SACK says about the responder's state (§7.5, §7.5.1, §7.5.2, §7.5.4, §7.5.5.4)."""

from mrc_conformance.judge.assumptions import RCVD_BYTES_WIDTH
from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate
from mrc_conformance.judge.trackers.observations import Malformed, Quiet, SackSeen
from mrc_conformance.judge.trackers.psn_set import PsnSet, bits_through
from mrc_conformance.judge.trackers.replies import rcvd_bytes_fit, rcvd_units
from mrc_spec.constants import SACK_CC_TYPE, NackReason
from mrc_spec.psn import BITMAP_BITS, MPR_UNIT

_NARROWEST_COUNTER = 8  # bits


def _between(low: int, high: int, spec: str = "d") -> str:
    return f"{low:{spec}}" if low >= high else f"{low:{spec}} to {high:{spec}}"


@rule("MRC-7.5-2", SackSeen)
def cack_is_the_last_psn_before_the_first_hole(seen: SackSeen) -> Outcome:
    low, high = seen.known.psns.cack, seen.connection.possible.cack
    if low <= seen.cack <= high:
        return MET if low >= 0 and seen.known.psns.ahead else None
    expected = f"SACK cack {_between(low, high, '+d')}"
    if seen.cack > high:
        return Broken(f"cack_psn is {seen.cack:+d}, but psn {high + 1:+d} has not arrived", expected)
    return Broken(f"cack_psn is {seen.cack:+d}, but everything up to {low:+d} had arrived", expected)


@rule("MRC-7.5-3", SackSeen)
def state_starts_below_the_first_psn(seen: SackSeen) -> Outcome:
    connection = seen.connection
    if connection.possible != PsnSet() or any(ghost.fate is not Fate.PROBE for ghost in connection.ghosts):
        return None
    if seen.cack != -1:
        return Broken(f"before any write, cack_psn is {seen.cack:+d}", "SACK cack -1")
    return (
        Broken("before any write, ooo_count is not zero", "ooo_count 0")
        if seen.sack.cc_state.ooo_count
        else MET
    )


@rule("MRC-7.5.2.2-1", SackSeen)
def bitmap_is_true(seen: SackSeen) -> Outcome:
    base, known, possible = seen.base, seen.known.psns, seen.connection.possible

    def behaviour() -> str:
        return f"the bitmap from {base:+d} is 0x{seen.sack.seth.sack_bitmap:016X}"

    if not seen.bit_orders:
        must, may = known.bitmap(base), possible.bitmap(base)
        expected = f"bitmap 0x{must:016X}" + ("" if must == may else f" to 0x{may:016X}")
        return Broken(f"{behaviour()}, which is untrue in either bit order", expected)
    readings = seen.context.readings
    if broken := objection(readings.judge("R5", seen.bit_orders, behaviour)):
        return broken
    through_cack = bits_through(seen.cack, base)
    acknowledged = through_cack & ~bits_through(-1, base)
    for order in readings.still_open("R5"):
        if not acknowledged & ~seen.bit_orders.get(order, 0) and order in seen.bit_orders:
            return MET if known.bitmap(base) & ~through_cack else None
    return Broken(
        f"{behaviour()}, with a zero for a PSN at or below cack_psn",
        f"a one for each PSN up to {seen.cack:+d}",
        warning=True,
    )


@rule("MRC-7.5.2.2-2", SackSeen)
def bitmap_lies_inside_the_window(seen: SackSeen) -> Outcome:
    connection = seen.connection
    if connection.dynamic_mpr:
        return None  # packets taken before a shrink may lie beyond the new window
    if seen.base + BITMAP_BITS - 1 > seen.cack + connection.window:
        return Broken(
            f"the bitmap from {seen.base:+d} reaches past the window of {connection.window}",
            f"a bitmap from {seen.cack + connection.window - BITMAP_BITS + 1:+d} at most",
        )
    near_edge = seen.known.psns.top > seen.cack + connection.window - BITMAP_BITS
    return MET if near_edge else None


@rule("MRC-7.5.2.2-3", Quiet)
def every_packet_gets_reported(seen: Quiet) -> Outcome:
    connection = seen.connection
    arrived = connection.certain.psns
    span = arrived.top - arrived.cack
    if (
        not connection.healthy
        or span <= BITMAP_BITS
        or connection.sacks_since_write < span // BITMAP_BITS + 2
    ):
        return None
    # The specification's own algorithm stops one short of the highest PSN.
    for index in range(arrived.cack + 1, arrived.top):
        if arrived.has(index) and not connection.reported.has(index):
            return Broken(
                f"psn {index:+d} has arrived, but none of {connection.sacks_since_write} SACKs reports it",
                f"SACK have {index:+d}",
            )
    return MET


@rule("MRC-7.5.2.2-5", SackSeen)
def ooo_count_counts_packets_past_the_hole(seen: SackSeen) -> Outcome:
    possible, known = seen.connection.possible, seen.known.psns
    if not known.cack <= seen.cack <= possible.cack:
        return None  # with cack_psn wrong, there is no telling what it should count from
    count, low, high = (
        seen.sack.cc_state.ooo_count,
        known.count_above(seen.cack),
        possible.count_above(seen.cack),
    )
    if not low <= count <= high:
        return Broken(f"ooo_count is {count}", f"ooo_count {_between(low, high)}")
    return MET if low == high > 0 else None


@rule("MRC-7.5.5.4-1", SackSeen, assumes=())
def sack_has_cc_state_of_type_zero(seen: SackSeen) -> Outcome:
    if seen.sack.payload:
        return Broken(f"the CC_STATE is {8 + len(seen.sack.payload)} bytes long, not 8", "8 bytes")
    cc_type = seen.sack.seth.cc_type
    return (
        MET
        if cc_type == SACK_CC_TYPE
        else Broken(f"a SACK's cc_type is {cc_type}, not 0", f"cc_type {SACK_CC_TYPE}")
    )


@rule("MRC-7.5.5.4-1", Malformed)
def cc_state_is_whole(seen: Malformed) -> Outcome:
    return (
        Broken(f"a SACK lacks its CC_STATE: {seen.error}", "8 bytes of CC_STATE")
        if seen.error.header == "cc_state"
        else None
    )


def _fits_a_narrower_counter(seen: SackSeen) -> bool:
    """Table 7-5 lets a responder keep fewer bits."""
    count = seen.sack.cc_state.rcvd_bytes
    widths = range(max(count.bit_length(), _NARROWEST_COUNTER), seen.context.facts.rcvd_bytes_width)
    return any(rcvd_bytes_fit(seen.connection, seen.known, count, width)[0] for width in widths)


@rule("MRC-7.5.5.4-2", SackSeen)
def rcvd_bytes_sums_nominal_sizes(seen: SackSeen) -> Outcome:
    connection = seen.connection
    if seen.rcvd_bytes_fits is None or seen.cack < seen.known.psns.cack:
        return None
    low, high = rcvd_units(seen.known.write_bytes), rcvd_units(connection.write_bytes)

    def behaviour() -> str:
        return (
            f"rcvd_bytes is {seen.sack.cc_state.rcvd_bytes} where the new writes make {_between(low, high)}"
        )

    if not seen.rcvd_bytes_fits:
        narrower = (RCVD_BYTES_WIDTH,) if _fits_a_narrower_counter(seen) else ()
        return Broken(behaviour(), f"rcvd_bytes {_between(low, high)}", assumes=narrower)
    outcome = seen.context.readings.judge("R22", seen.rcvd_bytes_fits, behaviour)
    # Only over several packets do their headers add up to a unit.
    return outcome if low == high and seen.known.psns.count_above(-1) >= 4 else objection(outcome)


@rule("MRC-7.5.1-1", SackSeen)
def flow_control_can_be_switched_off(seen: SackSeen) -> Outcome:
    connection, penalty = seen.connection, seen.sack.cc_state.rcv_cwnd_pen
    since = connection.flow_control_off_since
    if since is None and connection.penalty_shown and connection.penalty and not penalty:
        elsewhere = seen.context.flow_control_switched_off
        return (
            Broken(
                "switching flow control off on another QP ended this one's penalty too", "a penalty above 0"
            )
            if elsewhere
            else None
        )
    if since is None or seen.trigger is None or seen.trigger.number <= since:
        return None
    if penalty:
        return Broken(f"rcv_cwnd_pen is {penalty} on a QP with flow control switched off", "rcv_cwnd_pen 0")
    return MET if connection.penalty and connection.penalty_shown else None


def _may_be_dynamic(seen: SackSeen) -> bool:
    """A device may have dynamic MPR without declaring it."""
    return seen.connection.dynamic_mpr or bool(
        seen.connection.attributes.peer_dynamic_mpr and seen.sack.seth.mpr
    )


@rule("MRC-7.5.4-1", SackSeen, assumes=())
def mpr_is_zero_unless_dynamic(seen: SackSeen) -> Outcome:
    if _may_be_dynamic(seen):
        return None
    mpr = seen.sack.seth.mpr
    behaviour = f"SACK.mpr is {mpr} with dynamic MPR off"
    if mpr not in (0, seen.connection.attributes.mpr):
        return Broken(behaviour, "mpr 0")
    return seen.context.readings.judge("R8", {"own_value" if mpr else "zero"}, behaviour)


@rule("MRC-7.5.4-3", SackSeen, assumes=())
def dynamic_mpr_is_always_given(seen: SackSeen) -> Outcome:
    if not seen.connection.dynamic_mpr:
        return None
    return MET if seen.sack.seth.mpr else Broken("SACK.mpr is 0 with dynamic MPR on", "mpr 1 or more")


@rule("MRC-7.5.2-7", SackSeen)
def advertised_range_is_really_tracked(seen: SackSeen) -> Outcome:
    connection, mpr = seen.connection, seen.sack.seth.mpr
    if not connection.dynamic_mpr:
        tracked = connection.attributes.mpr
        if mpr in (0, tracked) or _may_be_dynamic(seen):
            return None
        return Broken(f"SACK.mpr is {mpr}, but the QP tracks {tracked}", f"mpr 0 or {tracked}")
    outcome: Outcome = None
    for edge in connection.promises:
        later = seen.trigger is not None and seen.trigger.epoch > edge.epoch
        if edge.nack_reason is None and seen.cack >= edge.index:
            outcome = MET
        elif not later or mpr < edge.promised_mpr or connection.last_shrink > edge.number:
            continue  # the device may have shrunk its window before the packet came
        elif seen.cack + 1 == edge.index and edge.nack_reason in (None, NackReason.PSN_OOR_WINDOW):
            reach = edge.promised_mpr * MPR_UNIT
            return Broken(
                f"SACKs advertise {reach} packets, but {edge}, the last of them, was dropped",
                f"SACK cack {edge.index:+d}",
                frame=edge.number,
            )
    return outcome
