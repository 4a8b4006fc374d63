"""Compares a responder's replies with what it can have received.

Each `note_` function yields its observation before it updates the connection, so a rule sees the state as it
was before the reply.
"""

from collections.abc import Iterator
from dataclasses import replace

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Known
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.observations import (
    Accepted,
    AckSeen,
    NackSeen,
    NakSeen,
    Observation,
    Rejected,
    SackSeen,
)
from mrc_conformance.judge.trackers.psn_set import bits_through
from mrc_conformance.judge.trackers.triggers import (
    Reflection,
    entropy_readings,
    find_trigger,
    is_loose,
    may_be_forgotten,
)
from mrc_spec.constants import (
    ACK_SYNDROMES,
    RCVD_BYTES_UNIT,
    RESOURCE_REASONS,
    TRIM_REASONS,
    NackReason,
    Syndrome,
    name_of,
)
from mrc_spec.packets import Ack, Nack, Probe, Sack, Trimmed
from mrc_spec.psn import BITMAP_BITS, mirrored

DATA_SACK, PROBE_ANSWER, NACK = "a write's SACK", "a probe's answer", "a NACK"
_TAKEN = (Disposition.NEW, Disposition.DUPLICATE)


def note_sack(connection: Connection, frame: Frame, sack: Sack) -> Iterator[Observation]:
    seen = _examine_sack(connection, frame, sack)
    if dropped := _shown_dropped(seen):
        yield from reject(
            connection, dropped, f"was dropped: the SACK in frame {frame.number} still lacks it"
        )
        seen = _examine_sack(connection, frame, sack)
    yield seen
    trigger, seth = seen.trigger, sack.seth
    if (
        trigger
        and trigger.can_be_timed
        and (trigger.disposition is Disposition.PROBE or trigger.packet.bth.a)
    ):
        kind = PROBE_ANSWER if trigger.disposition is Disposition.PROBE else DATA_SACK
        connection.replies.latencies.setdefault(kind, []).append(seen.elapsed)
    yield from _confirm(connection, seen.cack)

    if trigger and trigger.disposition is Disposition.PROBE:
        # The network may have duplicated the probe, and then each copy is owed an answer.
        copies = (trigger, *_named_by(connection, sack, seen.cack)) if seth.pr else ()
        if unanswered := next((copy for copy in copies if not copy.probe_answered), None):
            unanswered.probe_answered = True
            probed = connection.certain.probe_bytes + trigger.packet.nominal_size
            connection.certain = replace(connection.certain, probe_bytes=probed)
    elif trigger:
        trigger.sacked = True
        connection.replies.highest_data_sack = max(connection.replies.highest_data_sack, seen.cack)
        if seen.named and trigger.disposition in _TAKEN:
            connection.certain = connection.with_packet(connection.certain, trigger.index)
            connection.reported = connection.reported.plus(trigger.index)
    if not seen.overclaims:
        connection.reported = connection.reported.through(seen.cack)
        for order in seen.bit_orders.keys() & connection.context.readings.still_open("R5"):
            connection.reported = connection.reported.plus(seen.base, seen.bit_orders[order])
        for untaken in connection.not_taken:
            untaken.shown_harmless |= trigger is not None and trigger.epoch > untaken.epoch
    if seth.mpr < connection.replies.advertised_mpr:
        connection.replies.last_shrink = frame.number
    connection.replies.advertised_mpr = seth.mpr
    connection.hooks.penalty_shown |= sack.cc_state.rcv_cwnd_pen > 0
    connection.replies.highest_sack = max(connection.replies.highest_sack, seen.cack)
    connection.replies.last_sack, connection.replies.last_rcvd_bytes = frame.number, sack.cc_state.rcvd_bytes
    # A SACK that was triggered before the last write was accepted could not report that write.
    connection.replies.sacks_since_write += seen.known.psns == connection.possible


def _shown_dropped(seen: SackSeen) -> Arrival | None:
    """Returns a packet that the device must have received, but that the bitmap and ooo_count both omit.

    When the two agree, the SACK is taken to be true and the fault is the drop.
    """
    connection, known = seen.connection, seen.known.psns
    if not connection.healthy or (seen.cack >= known.cack and seen.bit_orders):
        return None
    fewer_than_known = seen.sack.cc_state.ooo_count < known.count_above(seen.cack)
    bitmaps = [
        bits
        for order, bits in _bitmaps(seen.sack).items()
        if order in connection.context.readings.still_open("R5")
    ]
    for index, arrival in sorted(connection.unconfirmed.items()):
        if index <= seen.cack or not known.has(index) or (arrival is seen.trigger and index == seen.cack + 1):
            continue
        in_bitmap = 0 <= index - seen.base < BITMAP_BITS
        bit_is_clear = in_bitmap and not any(bits >> index - seen.base & 1 for bits in bitmaps)
        if fewer_than_known and (bit_is_clear or (index == seen.cack + 1 and not in_bitmap)):
            return arrival
    return None


def _bitmaps(sack: Sack) -> dict[str, int]:
    """Returns the bitmap under each option of reading R5, with bit i standing for base + i."""
    bits = sack.seth.sack_bitmap
    return {"lsb_first": bits, "msb_first": mirrored(bits)}


def _named_by(connection: Connection, sack: Sack, cack: int) -> list[Arrival]:
    """Returns the arrivals that a SACK names, by PSN or by probe id."""
    offset = sack.seth.ack_psn_offset
    if not sack.seth.pr:
        return [
            a for a in connection.by_index.get(cack + offset, ()) if a.disposition is not Disposition.PROBE
        ]
    return [
        arrival
        for arrival in connection.history
        if isinstance(probe := arrival.packet, Probe | Trimmed)
        and probe.peth
        and probe.peth.probe_id == offset & 0xFFFF
    ]


def _examine_sack(connection: Connection, frame: Frame, sack: Sack) -> SackSeen:
    """Builds the observation for a SACK: finds its trigger, and compares it with the two bounds."""
    seth, cc_state = sack.seth, sack.cc_state
    cack = connection.index_of(seth.cack_psn)
    base = cack + seth.sack_offset
    named = _named_by(connection, sack, cack)
    echo = Reflection(
        frame.time, seth.entropy, cc_state.tx_timestamp, sack.bth.rtx, is_nack=False, marked=bool(seth.m)
    )
    trigger = find_trigger(connection, named, echo)
    # A responder may repeat its state unprompted, and then there is no request for it to reflect.
    no_event = (
        cack <= connection.replies.highest_sack and cc_state.rcvd_bytes == connection.replies.last_rcvd_bytes
    )
    unprompted = no_event and not (trigger and entropy_readings(trigger.packet, seth.entropy))
    untraceable = not seth.pr and (
        unprompted or may_be_forgotten(connection, cack + seth.ack_psn_offset, trigger, echo)
    )
    if untraceable:
        trigger = None
    known = trigger.known if trigger else connection.settled
    if trigger and trigger in named and trigger.disposition in _TAKEN and trigger.sure and not trigger.faults:
        known = connection.with_packet(known, trigger.index)
    if connection.derailed:
        known = Known()

    seen = SackSeen(
        connection.context,
        frame.number,
        connection,
        trigger=trigger,
        named=trigger in named,
        loose=untraceable or (trigger is not None and is_loose(trigger, for_nack=False)),
        elapsed=frame.time - trigger.frame.time if trigger else 0,
        entropy=seth.entropy,
        context_ids=(seth.spdcid, seth.dpdcid),
        timestamp=cc_state.tx_timestamp,
        sack=sack,
        cack=cack,
        base=base,
        known=known,
        bit_orders={},
        rcvd_bytes_fits=None,
        overclaims=None,
    )
    bound_sack(seen, known, connection.context.facts.rcvd_bytes_width)
    return seen


def bound_sack(seen: SackSeen, known: Known, rcvd_bytes_width: int | None) -> None:
    """Fills in how the SACK fits between `known` and what is possible.

    If `rcvd_bytes_width` is None, rcvd_bytes is not judged.
    """
    connection, cack, base, cc_state = seen.connection, seen.cack, seen.base, seen.sack.cc_state
    possible, bitmaps = connection.possible, _bitmaps(seen.sack)
    may, open_orders = possible.bitmap(base), connection.context.readings.still_open("R5")
    must = known.psns.bitmap(base) & ~bits_through(cack, base)
    seen.known, seen.overclaims = known, None
    seen.bit_orders = {order: bits for order, bits in bitmaps.items() if not bits & ~may and not must & ~bits}
    seen.rcvd_bytes_fits, too_many_bytes = rcvd_bytes_fit(
        connection, known, cc_state.rcvd_bytes, rcvd_bytes_width
    )
    if cack > possible.cack:
        seen.overclaims = "MRC-7.5-2"
    elif open_orders.isdisjoint(seen.bit_orders) and all(bitmaps[order] & ~may for order in open_orders):
        seen.overclaims = "MRC-7.5.2.2-1"
    elif cc_state.ooo_count > possible.count_above(cack):
        seen.overclaims = "MRC-7.5.2.2-5"
    elif too_many_bytes:
        seen.overclaims = "MRC-7.5.5.4-2"


def rcvd_units(count: int) -> int:
    return -(-count // RCVD_BYTES_UNIT)


def rcvd_bytes_fit(
    connection: Connection, known: Known, reported: int, width: int | None
) -> tuple[set[str] | None, bool]:
    """Returns the options of reading R22 that explain the counter, and whether the counter is too high."""
    if width is None or not connection.healthy:
        return None, False  # A packet that is NAKed may or may not have been counted.
    modulus = 1 << width
    writes, probes = connection.write_bytes, connection.probe_bytes
    fits = set()
    for option, low, high in (
        ("writes", known.write_bytes, writes),
        ("writes_and_probes", known.write_bytes + known.probe_bytes, writes + probes),
        (
            "duplicates_too",
            known.write_bytes + known.duplicate_bytes,
            writes + probes + connection.duplicate_bytes,
        ),
    ):
        least, most = rcvd_units(low), rcvd_units(high)
        if (reported - least) % modulus <= most - least:
            fits.add(option)
    still_open = connection.context.readings.still_open("R22")
    return fits, not fits & still_open and (reported - rcvd_units(writes)) % modulus < modulus // 2


def note_nack(connection: Connection, frame: Frame, nack: Nack) -> Iterator[Observation]:
    neth = nack.neth
    copies = connection.by_index.get(connection.index_of(neth.nack_psn), ())
    named = [arrival for arrival in copies if arrival.disposition is not Disposition.PROBE]
    echo = Reflection(
        frame.time,
        neth.entropy,
        neth.tx_timestamp,
        nack.bth.rtx,
        is_nack=True,
        for_a_trim=neth.nack_reason in TRIM_REASONS,
        for_the_last_hop=neth.nack_reason == NackReason.TRIMMED_LASTHOP,
    )
    trigger = find_trigger(connection, named, echo)
    yield NackSeen(
        connection.context,
        frame.number,
        connection,
        trigger=trigger,
        named=trigger in named,
        loose=trigger is not None and is_loose(trigger, for_nack=True),
        elapsed=frame.time - trigger.frame.time if trigger else 0,
        entropy=neth.entropy,
        context_ids=(neth.spdcid, neth.dpdcid),
        timestamp=neth.tx_timestamp,
        nack=nack,
    )
    reason = neth.nack_reason
    connection.replies.last_nack = frame.number
    if trigger and trigger.can_be_timed:
        connection.replies.latencies.setdefault(NACK, []).append(frame.time - trigger.frame.time)
    if trigger and trigger.faults and reason == NackReason.UNEXP_EVENT:
        return  # This is §7.5.3's general error, which may accompany the packet's NAK.
    if trigger:
        if (
            trigger.disposition is Disposition.NEW
            and trigger.sure
            and reason not in RESOURCE_REASONS
            and connection.healthy
        ):
            yield from reject(connection, trigger, f"was refused with NACK {name_of(NackReason, reason)}")
        trigger.nack_reason = reason
        if trigger.disposition is Disposition.FORCED:
            connection.hooks.forced_reasons.add(reason)
        elif trigger.disposition is not Disposition.TRIMMED:
            connection.retract(trigger)
            connection.faults = [fault for fault in connection.faults if fault.arrival is not trigger]
    connection.ended |= reason == NackReason.UNEXP_EVENT


def note_ack(connection: Connection, frame: Frame, ack: Ack) -> Iterator[Observation]:
    index, syndrome = connection.index_of(ack.bth.psn), ack.aeth.syndrome
    if syndrome in ACK_SYNDROMES:
        connection.replies.acks_since_settled += 1
        connection.replies.repeats_acks |= connection.replies.acks_since_settled > len(connection.live)
        yield AckSeen(connection.context, frame.number, connection, ack, index)
        yield from _confirm(connection, index)
        connection.replies.highest_ack = max(connection.replies.highest_ack, index)
        connection.replies.last_ack = frame.number
        return
    faults = [fault for fault in connection.faults if fault.syndrome == syndrome]
    yield NakSeen(connection.context, frame.number, connection, ack, index, faults)
    if not connection.faults and not connection.ended and (culprit := likely_culprit(connection, index)):
        how = f"drew NAK {name_of(Syndrome, syndrome)}"
        if culprit.immediate is not None and syndrome == Syndrome.INVALID_REQUEST:
            how += f" (the tester counts RQMSN from {connection.context.facts.first_msn}; see reading R13)"
        yield from reject(connection, culprit, how, syndrome)
    connection.answered_faults += faults
    connection.ended = True


def likely_culprit(connection: Connection, index: int | None = None) -> Arrival | None:
    """Returns the request to blame for an error that had no valid cause."""
    requests = [arrival for arrival in connection.history if arrival.disposition is not Disposition.PROBE]
    named = [a for a in requests if a.index == index and a.epoch == connection.epoch]
    return (named or requests)[-1] if requests else None


def reject(
    connection: Connection, arrival: Arrival, how: str, syndrome: int | None = None
) -> Iterator[Rejected]:
    """Yields `Rejected` for a connection's first wrongly rejected packet, and marks it `derailed`."""
    if not connection.derailed:
        yield Rejected(connection.context, arrival.number, connection, arrival, how, syndrome)
    connection.derailed = True


def _confirm(connection: Connection, cack: int) -> Iterator[Accepted]:
    for arrival in connection.confirm(cack):
        if arrival.disposition is Disposition.NEW:
            yield Accepted(connection.context, arrival.number, connection, arrival)
