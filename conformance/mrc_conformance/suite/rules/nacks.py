"""Reliability NACKs (§7.4.4, §7.5.3, §7.5.5.6)."""

from mrc_conformance.judge.assumptions import DSCPS
from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate, Trait
from mrc_conformance.judge.trackers.connection import Connection
from mrc_conformance.judge.trackers.observations import CAUGHT_UP, Closed, NackSeen
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import NACK_CC_TYPE, TRIM_REASONS, WRITE_OPCODES, NackReason, Opcode, name_of
from mrc_spec.device import Refusal
from mrc_spec.packets import Trimmed

_DEFINED_REASONS = frozenset(NackReason)
_MANDATORY_REASONS = _DEFINED_REASONS - TRIM_REASONS
_BITMAP_ERROR_REASONS = (NackReason.NO_RESOURCE, NackReason.UNEXP_EVENT, NackReason.PSN_OOR_WINDOW)
TRUE_UDP_LENGTH = headers.UDP.size + headers.BTH.size + headers.NETH.size + ICRC_SIZE


def owes_trim_nack(connection: Connection, arrival: Arrival) -> bool:
    """A trimmed write inside the window, with a corrected length, of which no whole copy has come."""
    return _is_lone_trimmed_write(connection, arrival) and not _has_stale_length(arrival)


def _is_lone_trimmed_write(connection: Connection, arrival: Arrival) -> bool:
    return (
        arrival.fate is Fate.TRIMMED
        and arrival.packet.bth.opcode in WRITE_OPCODES
        and arrival.sure
        and connection.healthy
        and (arrival.nack_reason is not None or not connection.possible.has(arrival.index))
    )


def _has_stale_length(arrival: Arrival) -> bool:
    return isinstance(arrival.packet, Trimmed) and arrival.packet.stale_length


def _drew(arrival: Arrival, what: str, *reasons: NackReason) -> Outcome:
    if arrival.nack_reason in reasons:
        return MET
    reply = "no NACK" if arrival.nack_reason is None else f"NACK {name_of(NackReason, arrival.nack_reason)}"
    expected = f"NACK {' or '.join(reason.name for reason in reasons)} psn {arrival.index:+d}"
    return Broken(f"{arrival} {what}, and drew {reply}", expected)


@rule("MRC-7.5.3-3", Closed, assumes=(*CAUGHT_UP, DSCPS))
def trimmed_packets_draw_a_nack(seen: Closed) -> Outcome:
    arrival = seen.arrival
    if not _is_lone_trimmed_write(seen.connection, arrival) or arrival.traits & {
        Trait.LASTHOP,
        Trait.CHANGED_DSCP,
    }:
        return None
    if _has_stale_length(arrival) and arrival.nack_reason in (None, NackReason.TRIMMED):
        option = "stale_length_taken" if arrival.nack_reason else "stale_length_dropped"
        behaviour = f"a trim with a stale IP length drew {'a' if arrival.nack_reason else 'no'} NACK"
        return objection(seen.context.readings.judge("R26", {option}, behaviour))
    return _drew(arrival, "was trimmed", NackReason.TRIMMED)


@rule("MRC-7.5.3-4", Closed)
def trimmed_dscps_can_be_configured(seen: Closed) -> Outcome:
    arrival = seen.arrival
    if not owes_trim_nack(seen.connection, arrival) or Trait.CHANGED_DSCP not in arrival.traits:
        return None
    reasons = sorted(TRIM_REASONS) if Trait.LASTHOP in arrival.traits else [NackReason.TRIMMED]
    return _drew(arrival, "had a newly configured trimmed DSCP", *reasons)


@rule("MRC-7.5.3-5", Closed, assumes=(*CAUGHT_UP, DSCPS))
def last_hop_trims_draw_a_nack(seen: Closed) -> Outcome:
    arrival = seen.arrival
    if not owes_trim_nack(seen.connection, arrival) or Trait.CHANGED_DSCP in arrival.traits:
        return None
    if Trait.LASTHOP not in arrival.traits:
        return None
    return _drew(arrival, "was trimmed at the last hop", NackReason.TRIMMED_LASTHOP, NackReason.TRIMMED)


@rule("MRC-7.5.3-1", Closed)
def trimmed_probes_may_draw_anything(seen: Closed) -> Outcome:
    arrival = seen.arrival
    if arrival.fate is not Fate.TRIMMED or arrival.packet.bth.opcode != Opcode.PROBE:
        return None
    option = "nack" if arrival.nack_reason else "sack" if arrival.sacked else "silence"
    return objection(seen.context.readings.judge("R34", {option}, f"a trimmed probe met with {option}"))


@rule("MRC-7.5.3-2", Closed)
def nack_names_the_missing_resource(seen: Closed) -> Outcome:
    refusal = seen.arrival.refusal
    if refusal not in (Refusal.NO_BITMAP, Refusal.NO_PKT_BUFFER):
        return None
    return _drew(seen.arrival, f"met {refusal}", NackReason[refusal.name])


@rule("MRC-7.5.3-11", Closed)
def bitmap_errors_draw_a_nack(seen: Closed) -> Outcome:
    arrival = seen.arrival
    if arrival.refusal is not Refusal.BITMAP_ERROR:
        return None
    if broken := objection(_drew(arrival, "met an error in the bitmap", *_BITMAP_ERROR_REASONS)):
        return broken
    reason = name_of(NackReason, arrival.nack_reason or 0)
    return seen.context.readings.judge("R11", {reason.lower()}, f"a bitmap error drew NACK {reason}")


@rule("MRC-7.4.4-7", Closed)
def mandatory_reasons_are_supported(seen: Closed) -> Outcome:
    refusal = seen.arrival.refusal
    if refusal is None or refusal is Refusal.BITMAP_ERROR:
        return None
    if broken := objection(_drew(seen.arrival, f"met {refusal}", NackReason[refusal.name])):
        return broken
    return MET if seen.connection.forced_reasons >= _MANDATORY_REASONS else None


@rule("MRC-7.5.3-6", NackSeen)
def nack_names_its_packet(seen: NackSeen) -> Outcome:
    trigger, nack = seen.trigger, seen.nack
    if seen.loose or (trigger and trigger.fate is Fate.PROBE):
        return None
    if trigger is None or not seen.named:
        named = seen.connection.index_of(nack.neth.nack_psn)
        return Broken(
            f"nack_psn is {named:+d}, which is not the packet that it answers",
            f"nack_psn {trigger.index:+d}" if trigger else "the PSN of a request",
        )
    if nack.bth.rtx != trigger.packet.bth.rtx:
        return Broken(
            f"the NACK's rtx bit is {nack.bth.rtx}; that of {trigger} was {trigger.packet.bth.rtx}",
            f"rtx {trigger.packet.bth.rtx}",
        )
    return MET if nack.bth.rtx else None


@rule("MRC-7.5.5.6-1", NackSeen)
def trim_nack_carries_the_original_length(seen: NackSeen) -> Outcome:
    if seen.trigger is None or seen.loose:
        return None
    length, original = seen.nack.envelope.udp.length, seen.trigger.packet.envelope.udp.length
    if seen.nack.neth.nack_reason not in TRIM_REASONS:
        return None
    if length != original:
        return Broken(
            f"the NACK's UDP length is {length}; the trimmed packet's was {original}",
            f"UDP length {original}",
        )
    return MET if original != TRUE_UDP_LENGTH else None


@rule("MRC-6.2.2-1", NackSeen)
def other_nacks_carry_either_length(seen: NackSeen) -> Outcome:
    if seen.trigger is None or seen.nack.neth.nack_reason in TRIM_REASONS:
        return None
    length = seen.nack.envelope.udp.length
    lengths = {"true_length": TRUE_UDP_LENGTH, "request_length": seen.trigger.packet.envelope.udp.length}
    fitting = {option for option, value in lengths.items() if value == length}
    if not fitting:
        return Broken(
            f"a NACK's UDP length is {length}, neither its own nor the request's",
            f"UDP length {TRUE_UDP_LENGTH} or {lengths['request_length']}",
        )
    return seen.context.readings.judge("R7", fitting, f"a NACK's UDP length is {length}")


@rule("MRC-7.5.5.6-2", NackSeen)
def nack_has_a_defined_reason_and_type(seen: NackSeen) -> Outcome:
    neth = seen.nack.neth
    if neth.nack_reason not in _DEFINED_REASONS:
        return Broken(f"nack_reason 0x{neth.nack_reason:02X} is reserved", "a reason of Table 7-17")
    return (
        MET
        if neth.cc_type == NACK_CC_TYPE
        else Broken(f"a NACK's cc_type is {neth.cc_type}, not 2", f"cc_type {NACK_CC_TYPE}")
    )
