"""Trimmed packets at a responder, and its NACKs: the rules."""

from mrc_conformance.judge.assumptions import DSCPS
from mrc_conformance.judge.needs import ANYWHERE, AT_RESPONDER, ONE_FRAME, WITH_A_CLOCK, Needs, Shows
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import CAUGHT_UP, Closed, NackSeen
from mrc_conformance.judge.trackers.replies import NACK
from mrc_conformance.judge.trackers.requestor.observations import Audited, Repeated
from mrc_conformance.judge.trackers.requestor.records import Disturbance
from mrc_conformance.suite.shared.latency import as_fast_as_data, stamped_of
from mrc_conformance.suite.shared.no_effect import leaves_memory_and_queues_alone
from mrc_conformance.suite.shared.progress import survives
from mrc_conformance.suite.shared.resending import not_sent_again, plainly_ignored
from mrc_conformance.suite.shared.timers import TIMER_ASSUMPTIONS
from mrc_conformance.suite.shared.trim_nacks import (
    DEFINED_REASONS,
    TRUE_UDP_LENGTH,
    drew_nack,
    has_stale_length,
    is_lone_trimmed_write,
    owes_trim_nack,
)
from mrc_conformance.suite.timers.rules import no_loss_outlasts_the_timer
from mrc_spec.constants import NACK_CC_TYPE, TRIM_REASONS, NackReason, Opcode, name_of
from mrc_spec.device import Refusal
from mrc_spec.headers import Ipv4
from mrc_spec.packets import timestamp_of

_BITMAP_ERROR_REASONS = (NackReason.NO_RESOURCE, NackReason.UNEXP_EVENT, NackReason.PSN_OOR_WINDOW)


@rule("MRC-7.5.3-3", Closed, assumes=(*CAUGHT_UP, DSCPS), capture=AT_RESPONDER)
def trimmed_packets_draw_a_nack(seen: Closed) -> Outcome:
    """A write that arrives inside the window with the trimmed DSCP must draw a NACK with reason TRIMMED.

    If the frame still has its original IP length, silence only warns (reading R26). No NACK is demanded if
    a whole copy of the PSN may also have arrived, or on a QP that has had an error or has dropped a valid
    packet. Last-hop trims and newly configured DSCPs are left to MRC-7.5.3-5 and MRC-7.5.3-4. In a capture
    whose DSCPs are not declared, any trim may be a last-hop one, so TRIMMED_LASTHOP neither passes nor fails.
    """
    arrival = seen.arrival
    if not is_lone_trimmed_write(seen.connection, arrival) or arrival.traits & {
        Trait.LASTHOP,
        Trait.CHANGED_DSCP,
    }:
        return None
    if has_stale_length(arrival) and arrival.nack_reason in (None, NackReason.TRIMMED):
        option = "stale_length_taken" if arrival.nack_reason else "stale_length_dropped"
        stale = "length and checksum" if isinstance(arrival.packet.envelope.outermost, Ipv4) else "length"
        behaviour = f"a trim with a stale IP {stale} drew {'a' if arrival.nack_reason else 'no'} NACK"
        return violation_only(seen.context.readings.judge("R26", {option}, behaviour))
    if Shows.DSCPS not in seen.context.facts.shows and arrival.nack_reason != NackReason.TRIMMED:
        return violation_only(drew_nack(arrival, "was trimmed", *sorted(TRIM_REASONS)))
    return drew_nack(arrival, "was trimmed", NackReason.TRIMMED)


@rule("MRC-7.5.3-4", Closed)
def trimmed_dscps_can_be_configured(seen: Closed) -> Outcome:
    """The trimmed DSCPs must be configurable, so a write that arrives inside the window with a newly
    configured one must draw a TRIMMED NACK.

    For the last-hop DSCP, TRIMMED_LASTHOP is accepted too. No NACK is demanded if the frame still has its
    original IP length, if a whole copy of the PSN may also have arrived, or on a QP that has had an error
    or has dropped a valid packet.
    """
    arrival = seen.arrival
    if not owes_trim_nack(seen.connection, arrival) or Trait.CHANGED_DSCP not in arrival.traits:
        return None
    reasons = sorted(TRIM_REASONS) if Trait.LASTHOP in arrival.traits else [NackReason.TRIMMED]
    return drew_nack(arrival, "had a newly configured trimmed DSCP", *reasons)


@rule("MRC-7.5.3-5", Closed, assumes=(*CAUGHT_UP, DSCPS), capture=Needs(Shows.ARRIVED | Shows.DSCPS))
def last_hop_trims_draw_a_nack(seen: Closed) -> Outcome:
    """A write that arrives inside the window with the last-hop trimmed DSCP must draw a NACK with reason
    TRIMMED_LASTHOP or TRIMMED.

    No NACK is demanded if the frame still has its original IP length, if a whole copy of the PSN may also
    have arrived, or on a QP that has had an error or has dropped a valid packet. A newly configured DSCP
    is left to MRC-7.5.3-4.
    """
    arrival = seen.arrival
    if not owes_trim_nack(seen.connection, arrival) or Trait.CHANGED_DSCP in arrival.traits:
        return None
    if Trait.LASTHOP not in arrival.traits:
        return None
    return drew_nack(arrival, "was trimmed at the last hop", NackReason.TRIMMED_LASTHOP, NackReason.TRIMMED)


@rule("MRC-7.5.3-1", Closed)
def trimmed_probes_may_draw_anything(seen: Closed) -> Outcome:
    """A trimmed probe may draw a NACK, a SACK or nothing (reading R34), and this rule records which.

    It reports a violation only if that reading is pinned or settled and the device does otherwise. It
    never counts as a pass.
    """
    arrival = seen.arrival
    if arrival.disposition is not Disposition.TRIMMED or arrival.packet.bth.opcode != Opcode.PROBE:
        return None
    option = "nack" if arrival.nack_reason else "sack" if arrival.sacked else "silence"
    return violation_only(seen.context.readings.judge("R34", {option}, f"a trimmed probe met with {option}"))


@rule("MRC-7.5.3-2", Closed)
def nack_names_the_missing_resource(seen: Closed) -> Outcome:
    """A packet that is dropped for want of a bitmap or a packet buffer must draw a NACK with reason
    NO_BITMAP or NO_PKT_BUFFER respectively.

    Only a packet for which a test hook has forced that shortage is judged.
    """
    refusal = seen.arrival.refusal
    if refusal not in (Refusal.NO_BITMAP, Refusal.NO_PKT_BUFFER):
        return None
    return drew_nack(seen.arrival, f"met {refusal}", NackReason[refusal.name])


@rule("MRC-7.5.3-11", Closed)
def bitmap_errors_draw_a_nack(seen: Closed) -> Outcome:
    """A packet that meets an error in bitmap processing must draw a NACK.

    The reasons that §7.5.3 names for this have no codes, so NO_RESOURCE, UNEXP_EVENT and PSN_OOR_WINDOW
    are all accepted (reading R11). Only a packet for which a test hook has forced the error is judged.
    """
    arrival = seen.arrival
    if arrival.refusal is not Refusal.BITMAP_ERROR:
        return None
    if violation := violation_only(drew_nack(arrival, "met an error in the bitmap", *_BITMAP_ERROR_REASONS)):
        return violation
    reason = name_of(NackReason, arrival.nack_reason or 0)
    return seen.context.readings.judge("R11", {reason.lower()}, f"a bitmap error drew NACK {reason}")


@rule("MRC-7.5.3-6", NackSeen, capture=ANYWHERE)
def nack_names_its_packet(seen: NackSeen) -> Outcome:
    """A NACK's nack_psn must be the PSN of the packet that it answers, and its BTH.rtx must equal that
    packet's.

    The packet is identified by that PSN together with the entropy and timestamp that the NACK reflects.
    The rule holds back for a NACK that answers a probe or an old duplicate (reading R15). A pass needs a
    packet with rtx set.
    """
    trigger, nack = seen.trigger, seen.nack
    if seen.loose or (trigger and trigger.disposition is Disposition.PROBE):
        return None
    if trigger is None or not seen.named:
        named = seen.connection.index_of(nack.neth.nack_psn)
        return Violation(
            f"nack_psn is {named:+d}, which is not the packet that it answers",
            f"nack_psn {trigger.index:+d}" if trigger else "the PSN of a request",
        )
    if nack.bth.rtx != trigger.packet.bth.rtx:
        return Violation(
            f"the NACK's rtx bit is {nack.bth.rtx}; that of {trigger} was {trigger.packet.bth.rtx}",
            f"rtx {trigger.packet.bth.rtx}",
        )
    return MET if nack.bth.rtx else None


@rule("MRC-7.5.5.6-1", NackSeen, capture=ANYWHERE)
def trim_nack_carries_the_original_length(seen: NackSeen) -> Outcome:
    """The UDP length field of a TRIMMED or TRIMMED_LASTHOP NACK must be the trimmed packet's original UDP
    length, not the NACK's own (reading R7).

    The rule holds back for other reasons, and if the packet cannot be identified or is a trimmed probe or
    an old duplicate (reading R15). A pass needs the two lengths to differ.
    """
    if seen.trigger is None or seen.loose:
        return None
    length, original = seen.nack.envelope.udp.length, seen.trigger.packet.envelope.udp.length
    if seen.nack.neth.nack_reason not in TRIM_REASONS:
        return None
    if length != original:
        return Violation(
            f"the NACK's UDP length is {length}; the trimmed packet's was {original}",
            f"UDP length {original}",
        )
    return MET if original != TRUE_UDP_LENGTH else None


@rule("MRC-7.5.5.6-2", NackSeen, capture=ONE_FRAME)
def nack_has_a_defined_reason_and_type(seen: NackSeen) -> Outcome:
    """Every NACK must have one of the seven reasons of Table 7-17, and cc_type 2."""
    neth = seen.nack.neth
    if neth.nack_reason not in DEFINED_REASONS:
        return Violation(f"nack_reason 0x{neth.nack_reason:02X} is reserved", "a reason of Table 7-17")
    return (
        MET
        if neth.cc_type == NACK_CC_TYPE
        else Violation(f"a NACK's cc_type is {neth.cc_type}, not 2", f"cc_type {NACK_CC_TYPE}")
    )


leaves_memory_and_queues_alone("MRC-7.5.3-1", Disposition.TRIMMED, "was trimmed")


@rule("MRC-7.5.5.6-3", NackSeen, capture=WITH_A_CLOCK)
def nack_returns_the_timestamp_or_zero(seen: NackSeen) -> Outcome:
    """A NACK must return the timestamp of the packet that it answers, or zero if that had none.

    To allow for service time, the value may be advanced by up to the time between the packet and the NACK
    (reading R23), except that a timestamp with tsr 1 must come back unchanged. The rule holds back if the
    packet cannot be identified, is a trimmed probe or an old duplicate (reading R15), or has BTH.ts set
    but no timestamp. A pass needs a packet with a timestamp.
    """
    stamped = stamped_of(seen)
    if stamped is None:
        return None
    if timestamp_of(stamped.request):
        return stamped.within_round_trip()
    return violation_only(stamped.within_round_trip())  # The field may hold a service time (reading R23).


@rule("MRC-7.5.3-7", NackSeen)
def nacks_go_out_promptly(seen: NackSeen) -> Outcome:
    """A NACK should go out promptly: the quickest may take four times as long as the slowest SACK for a
    write, plus `timing.fast_path_ns`.

    A violation needs 16 timings of each kind, and is inconclusive unless the profile gives that key, since
    MRC gives no figure. Only requests that queued behind no other are timed. Real interfaces are judged
    as under MRC-7.4.6-6.
    """
    return as_fast_as_data(seen, seen.trigger, NACK) if seen.trigger and not seen.loose else None


@rule("MRC-7.5.3-8", Repeated)
def trimmed_packets_go_again(seen: Repeated) -> Outcome:
    """A packet named by a TRIMMED or TRIMMED_LASTHOP NACK must be sent again.

    This rule can only pass, and does once the QP has retransmitted after each of the two reasons. A
    retransmission does not count if the ACK timer may have run out, or if a SACK had shown the packet
    missing.
    """
    track = seen.track
    if track.nack_reason not in TRIM_REASONS or seen.by_timer or track.missing_since is not None:
        return None
    return MET if seen.sender.recovery.reasons_obeyed | {track.nack_reason} >= TRIM_REASONS else None


@rule("MRC-7.5.3-8", Audited)
def no_trim_nack_is_ignored(seen: Audited) -> Outcome:
    """A packet named by a TRIMMED or TRIMMED_LASTHOP NACK must be sent again, and it is a violation if the
    requestor stays silent past the reply timeout instead.

    The rule holds back if the packet has since been acknowledged, lies beyond the PSN window or has
    reached the retry limit, and while another packet in flight may be filling the congestion window. It
    leaves to other requirements a NACK that had unused BTH fields set, and a packet that a misread probe
    response may have acknowledged.
    """
    track = plainly_ignored(seen)
    return not_sent_again(seen.sender, track) if track and track.nack_reason in TRIM_REASONS else None


survives("MRC-7.5.3-9", Disturbance.SILENT_LOSS, exercises=True)
survives("MRC-7.5.3-8", Disturbance.TRIM_NACK)


@rule("MRC-7.5.3-9", Audited, assumes=TIMER_ASSUMPTIONS)
def no_silent_loss_outlasts_the_timer(seen: Audited) -> Outcome:
    """Against a peer that sends no trim NACKs, a requestor must still recover from loss.

    It is a violation if packets remain without a transport ACK and nothing is sent again for longer than
    the ACK timer can run. The rule holds back if the requestor has had no feedback at all, or if its only
    outstanding packet has had no answer since it was resent after a NACK, which the timer requirements
    judge. A requestor that met its timeout with a probe that is still unanswered draws a warning at most.
    """
    violation = (
        None if seen.sender.attributes.peer_trim_nack else violation_only(no_loss_outlasts_the_timer(seen))
    )
    return violation and Violation(
        f"after {Disturbance.SILENT_LOSS.value}, {violation.message}",
        violation.expected,
        warning=violation.warning,
        symptom_of="MRC-6.2.3-1",
    )
