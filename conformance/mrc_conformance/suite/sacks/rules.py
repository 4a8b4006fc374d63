"""When a responder sends a SACK, and what it says: the rules."""

from mrc_conformance.judge.assumptions import SACK_THRESHOLD, TAP
from mrc_conformance.judge.needs import (
    ANYWHERE,
    AT_REQUESTOR,
    AT_RESPONDER,
    RESPONDERS_PART,
    RESPONDERS_STATE,
    Needs,
    Shows,
)
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import NEW, Arrival, Disposition, Trait
from mrc_conformance.judge.trackers.observations import Closed, FeedbackSeen, Quiet, Replied, SackSeen
from mrc_conformance.judge.trackers.psn_set import PsnSet, bits_through
from mrc_conformance.judge.trackers.requestor.observations import Silent
from mrc_conformance.judge.trackers.triggers import entropy_readings
from mrc_conformance.suite.shared.acceptance import must_be_taken
from mrc_conformance.suite.shared.fields import may_be_dynamic, range_text
from mrc_conformance.suite.shared.no_effect import is_not_counted
from mrc_conformance.suite.shared.progress import works_when
from mrc_spec import psn
from mrc_spec.constants import MIN_ACK_PACKET_SIZE, NackReason, PathMark
from mrc_spec.evs import Ev
from mrc_spec.headers import Ipv4
from mrc_spec.packets import Write
from mrc_spec.psn import BITMAP_BITS, MPR_UNIT

_ACK_REQUEST, _MARK, _RTX = "the ack-request bit", "an ECN mark", "the rtx bit"


must_be_taken(
    "MRC-7.5-1", Trait.ACROSS_WRAP, "lies across the 24-bit wrap from cack_psn", capture=RESPONDERS_PART
)
must_be_taken(
    "MRC-7.5-1",
    Trait.ACROSS_SIGN_BIT,
    "lies across PSN 2^23 from cack_psn",
    exercises=False,
    capture=RESPONDERS_PART,
)


@rule("MRC-7.5.2.1-3", Replied)
def replies_take_a_working_path(seen: Replied) -> Outcome:
    """A SACK, NACK, ACK or NAK should travel on a working path.

    It has to leave by a port that is cabled and enabled, with a hop limit above zero and, where they are
    known, with that link's next-hop MAC address and VLAN. A pass needs some port to be disabled or
    uncabled.
    """
    context, port, envelope = seen.context, seen.frame.port, seen.packet.envelope
    if port in context.dead_ports:
        return Violation(f"a reply left by port {port}, which is disabled", "a port that is enabled")
    link, ip = context.facts.links.get(port), envelope.outermost
    if link and envelope.eth.dst != link.mac:
        return Violation(
            f"a reply on port {port} went to MAC {envelope.eth.dst.hex(':')}, not {link.mac.hex(':')}",
            f"MAC {link.mac.hex(':')}",
        )
    vlan = envelope.vlans[0].vid or None if envelope.vlans else None
    if link and vlan != link.vlan:
        return Violation(f"a reply on port {port} has VLAN {vlan or 'none'}", f"VLAN {link.vlan or 'none'}")
    if not (ip.ttl if isinstance(ip, Ipv4) else ip.hop_limit):
        return Violation("a reply has a hop limit of zero", "a hop limit of 1 or more")
    # If every port works, the device had no choice to get wrong.
    return MET if context.dead_ports else None


is_not_counted("MRC-7.5-4", Disposition.TRIMMED, "was trimmed", exercises=True, capture=AT_RESPONDER)


@rule("MRC-7.5-4", SackSeen, capture=AT_RESPONDER)
def trimmed_packets_are_not_acknowledged(seen: SackSeen) -> Outcome:
    """A trimmed packet must not count as received, yet a requestor may take the PSN that ack_psn_offset
    names as received (§7.5.2.2).

    A SACK that names a trimmed packet only warns, since §7.5.3 allows that SACK. The rule holds back for a
    probe response, and if a whole copy of the PSN may have arrived.
    """
    trigger = seen.trigger
    if not (trigger and seen.named and trigger.disposition is Disposition.TRIMMED) or seen.sack.seth.pr:
        return None
    if seen.connection.possible.has(trigger.index):
        return None
    # §7.5.3 allows a SACK here and Table 7-15 has it name its trigger, but §7.5.2.2 counts that as received.
    return Violation(
        f"ack_psn_offset names {trigger}, which was trimmed; a requestor may take it as received",
        "a SACK that names a packet which arrived whole",
        warning=True,
    )


def _has_no_flow_label(seen: FeedbackSeen) -> bool:
    return seen.trigger is not None and isinstance(seen.trigger.packet.envelope.outermost, Ipv4)


@rule("MRC-7.5.2.1-1", FeedbackSeen, capture=ANYWHERE)
def entropy_is_reflected(seen: FeedbackSeen) -> Outcome:
    """A SACK or NACK must return, in its entropy field, the UDP source port and the low 16 bits of the
    flow label of the request that triggered it.

    The halves may be in either order (reading R4), and under SRv6 the label may be the inner or the outer
    one (reading R27), but a device must keep to one choice. Over IPv4 this rule requires only the port. It
    holds back if the trigger cannot be identified, or is an old duplicate (reading R15), a trimmed probe
    or, for a SACK, any trimmed packet.
    """
    if seen.trigger is None or seen.loose:
        return None
    envelope, readings = seen.trigger.packet.envelope, seen.context.readings
    fitting = entropy_readings(seen.trigger.packet, seen.entropy)

    def behaviour() -> str:
        return (
            f"the entropy field is 0x{seen.entropy:08X} for a request with "
            f"flow label 0x{envelope.flow_label:05X} and source port 0x{envelope.udp.sport:04X}"
        )

    if not fitting:
        port_is_there = envelope.udp.sport in divmod(seen.entropy, 1 << 16)
        return (
            None
            if _has_no_flow_label(seen) and port_is_there
            else Violation(
                behaviour(),
                f"entropy 0x{envelope.flow_label & 0xFFFF:04X}{envelope.udp.sport:04X}, "
                "with its halves either way round",
            )
        )
    outcome = readings.judge("R4", [order for order, _ in fitting], behaviour)
    if outcome is MET and envelope.outer:
        return readings.judge("R27", {source for _, source in fitting}, behaviour)
    return outcome


@rule("MRC-7.5.2.1-2", FeedbackSeen, capture=ANYWHERE)
def absent_flow_label_is_returned_as_zero(seen: FeedbackSeen) -> Outcome:
    """IPv4 has no flow label, so in a SACK or NACK for an IPv4 request the half of the entropy field
    beside the source port must be zero.

    The rule holds back if neither half holds the port, which is for MRC-7.5.2.1-1 to report. It also holds
    back if the trigger cannot be identified, or is an old duplicate (reading R15), a trimmed probe or, for
    a SACK, any trimmed packet.
    """
    if seen.trigger is None or seen.loose or not _has_no_flow_label(seen):
        return None
    halves = divmod(seen.entropy, 1 << 16)
    if seen.trigger.packet.envelope.udp.sport not in halves:
        return None
    return (
        MET
        if 0 in halves
        else Violation(
            f"the entropy field is 0x{seen.entropy:08X}, but IPv4 has no flow label",
            f"zero beside source port 0x{seen.trigger.packet.envelope.udp.sport:04X}",
        )
    )


# A capture that may lack requests finds the trigger by this very field, so it cannot judge the field.
@rule("MRC-7.5.2.2-4", SackSeen, assumes=(), capture=Needs(Shows.SENT))
def offset_names_the_trigger(seen: SackSeen) -> Outcome:
    """A SACK's cack_psn plus its signed ack_psn_offset must be the PSN of the packet that triggered it.

    The trigger is identified by that PSN together with the entropy and timestamp that the SACK reflects.
    The rule holds back for a probe response, for a SACK that only repeats earlier state, and for a trigger
    that is trimmed or too old to name or trace (reading R15). A pass needs a non-zero offset.
    """
    trigger, offset = seen.trigger, seen.sack.seth.ack_psn_offset
    if seen.sack.seth.pr or seen.loose or (trigger and trigger.disposition is Disposition.PROBE):
        return None
    if trigger is None:
        return Violation(
            f"ack_psn_offset {offset} names psn {seen.cack + offset:+d}, which was never sent",
            "the offset of a packet that arrived",
        )
    if not seen.named:
        return Violation(
            f"ack_psn_offset is {offset} in a SACK for {trigger}",
            f"ack_psn_offset {trigger.index - seen.cack}",
        )
    return MET if offset else None


@rule("MRC-7.5.2.3-1", SackSeen, assumes=(), capture=ANYWHERE)
def rtx_is_the_triggers(seen: SackSeen) -> Outcome:
    """A SACK's BTH.rtx must equal that of the packet that triggered it.

    The rule holds back if the trigger cannot be identified, was trimmed or is an old duplicate (reading
    R15). A pass needs a trigger with rtx set.
    """
    if seen.trigger is None or seen.loose:
        return None
    rtx, sent = seen.sack.bth.rtx, seen.trigger.packet.bth.rtx
    if rtx != sent:
        return Violation(f"the SACK's rtx bit is {rtx}; that of {seen.trigger} was {sent}", f"rtx {sent}")
    return MET if sent else None


@rule("MRC-7.5.2.3-2", SackSeen, capture=ANYWHERE)
def congestion_mark_is_echoed(seen: SackSeen) -> Outcome:
    """A SACK whose trigger was ECN-marked must have m = SKIP or ALWAYS_SKIP, and no SACK may have the
    reserved value 3.

    A SACK that has m set with no new ECN mark to explain it only warns; one that serves several packets
    may echo the mark of any. No echo is demanded if the trigger cannot be identified, was trimmed or is an
    old duplicate (reading R15).
    """
    mark = seen.sack.seth.m
    if mark > PathMark.ALWAYS_SKIP:
        return Violation("m is 3, which is reserved", "m 0, 1 or 2")
    # A SACK that serves several packets may echo the mark of any, unless an earlier SACK has echoed it.
    newly_marked = seen.connection.last_marked > seen.connection.replies.settled_sack
    if mark and not (newly_marked or (seen.trigger and seen.trigger.marked)):
        return Violation(
            f"m is {PathMark(mark).name}, with no new ECN mark and on a path that works",
            "SACK m NONE",
            warning=True,
            assumes=() if seen.context.is_a_run else (TAP,),
        )
    if seen.trigger is None or seen.loose or not seen.trigger.marked:
        return None
    return (
        MET if mark else Violation(f"{seen.trigger} was ECN-marked, but its SACK has m = NONE", "SACK m SKIP")
    )


@rule("MRC-7.5-2", SackSeen, capture=RESPONDERS_STATE)
def cack_is_the_last_psn_before_the_first_hole(seen: SackSeen) -> Outcome:
    """A SACK's cack_psn must be the last PSN before the first hole.

    Packets may still be in the responder's pipeline, so the rule accepts a range: at least what the SACK's
    trigger and the packets certainly processed before it give, and at most what all the valid packets sent
    so far give. A packet is certainly processed once it has been acknowledged or the settle time has
    passed. A pass needs a SACK with received packets on both sides of a hole.
    """
    low, high = seen.known.psns.cack, seen.connection.possible.cack
    if low <= seen.cack <= high:
        return MET if low >= 0 and seen.known.psns.ahead else None
    expected = f"SACK cack {range_text(low, high, '+d')}"
    if seen.cack > high:
        return Violation(f"cack_psn is {seen.cack:+d}, but psn {high + 1:+d} has not arrived", expected)
    return Violation(f"cack_psn is {seen.cack:+d}, but everything up to {low:+d} had arrived", expected)


@rule("MRC-7.5-3", SackSeen)
def state_starts_below_the_first_psn(seen: SackSeen) -> Outcome:
    """Before any write has arrived, a SACK must have cack_psn one below the initial PSN, and ooo_count 0.

    The rule holds back once the QP has been sent a write inside or beyond its window, even a trimmed or
    damaged one.
    """
    connection = seen.connection
    if connection.possible != PsnSet() or any(
        untaken.disposition is not Disposition.PROBE for untaken in connection.not_taken
    ):
        return None
    if seen.cack != -1:
        return Violation(f"before any write, cack_psn is {seen.cack:+d}", "SACK cack -1")
    return (
        Violation("before any write, ooo_count is not zero", "ooo_count 0")
        if seen.sack.cc_state.ooo_count
        else MET
    )


@rule("MRC-7.5.2.2-1", SackSeen, capture=RESPONDERS_STATE)
def bitmap_is_true(seen: SackSeen) -> Outcome:
    """The 64 bits of a SACK's bitmap, from cack_psn + sack_offset, must be 1 for each packet that the
    responder has certainly processed and 0 for each that cannot have arrived; a packet that may still be
    in its pipeline can have either.

    Both bit orders are accepted, but a device must keep to one (reading R5). A 0 for a PSN at or below
    cack_psn only warns. A pass needs a bitmap that has to report a packet above cack_psn.
    """
    base, known, possible = seen.base, seen.known.psns, seen.connection.possible

    def behaviour() -> str:
        return f"the bitmap from {base:+d} is 0x{seen.sack.seth.sack_bitmap:016X}"

    if not seen.bit_orders:
        must, may = known.bitmap(base), possible.bitmap(base)
        expected = f"bitmap 0x{must:016X}" + ("" if must == may else f" to 0x{may:016X}")
        return Violation(f"{behaviour()}, which is untrue in either bit order", expected)
    readings = seen.context.readings
    if (outcome := readings.judge("R5", seen.bit_orders, behaviour)) is not MET:
        return outcome
    through_cack = bits_through(seen.cack, base)
    acknowledged = through_cack & ~bits_through(-1, base)
    for order in readings.still_open("R5"):
        if not acknowledged & ~seen.bit_orders.get(order, 0) and order in seen.bit_orders:
            return MET if known.bitmap(base) & ~through_cack else None
    return Violation(
        f"{behaviour()}, with a zero for a PSN at or below cack_psn",
        f"a one for each PSN up to {seen.cack:+d}",
        warning=True,
    )


@rule("MRC-7.5.2.2-2", SackSeen, capture=Needs(Shows.SENT | Shows.WINDOW, Shows.ARRIVED))
def bitmap_lies_inside_the_window(seen: SackSeen) -> Outcome:
    """A SACK's bitmap should end at or before cack_psn + max_psn_range; it may start below cack_psn
    (reading R6).

    The rule holds back with dynamic MPR on, since packets taken before a shrink may lie beyond the new
    window. A pass needs a packet to have arrived in the last 64 PSNs of the window.
    """
    connection = seen.connection
    if connection.dynamic_mpr:
        return None  # Packets taken before a shrink may lie beyond the new window.
    if seen.base + BITMAP_BITS - 1 > seen.cack + connection.window:
        return Violation(
            f"the bitmap from {seen.base:+d} reaches past the window of {connection.window}",
            f"a bitmap from {seen.cack + connection.window - BITMAP_BITS + 1:+d} at most",
        )
    near_edge = seen.known.psns.top > seen.cack + connection.window - BITMAP_BITS
    return MET if near_edge else None


@rule("MRC-7.5.2.2-3", Quiet, capture=AT_RESPONDER)
def every_packet_gets_reported(seen: Quiet) -> Outcome:
    """When received packets reach more than 64 PSNs past cack_psn, successive SACKs should move their
    bitmaps so that every one gets reported.

    The rule judges only after the responder has sent, since the last write, one SACK for each whole 64
    PSNs of that span and two more. The highest PSN is exempt, since the algorithm of §7.5.2.2 stops one
    short of it. The rule holds back on a QP that has had an error or has dropped a valid packet.
    """
    connection = seen.connection
    arrived = connection.certain.psns
    span = arrived.top - arrived.cack
    if (
        not connection.healthy
        or span <= BITMAP_BITS
        or connection.replies.sacks_since_write < span // BITMAP_BITS + 2
    ):
        return None
    # The specification's own algorithm stops one short of the highest PSN.
    for index in range(arrived.cack + 1, arrived.top):
        if arrived.has(index) and not connection.reported.has(index):
            sacks = connection.replies.sacks_since_write
            return Violation(
                f"psn {index:+d} has arrived, but none of {sacks} SACKs reports it",
                f"SACK have {index:+d}",
            )
    return MET


@rule("MRC-7.5.2.2-5", SackSeen, capture=RESPONDERS_STATE)
def ooo_count_counts_packets_past_the_hole(seen: SackSeen) -> Outcome:
    """A SACK's ooo_count must be the number of PSNs above cack_psn that have arrived.

    Any count is accepted from those that the responder has certainly processed to those that it may have.
    The rule holds back if cack_psn is itself wrong, and a pass needs a count that is exactly known and
    above zero.
    """
    possible, known = seen.connection.possible, seen.known.psns
    if not known.cack <= seen.cack <= possible.cack:
        return None  # If cack_psn is wrong, the count has no known starting point.
    count, low, high = (
        seen.sack.cc_state.ooo_count,
        known.count_above(seen.cack),
        possible.count_above(seen.cack),
    )
    if not low <= count <= high:
        return Violation(f"ooo_count is {count}", f"ooo_count {range_text(low, high)}")
    return MET if low == high > 0 else None


@rule("MRC-7.5.2-7", SackSeen, capture=Needs(Shows.ARRIVED | Shows.WINDOW))
def advertised_range_is_really_tracked(seen: SackSeen) -> Outcome:
    """A non-zero SACK.mpr must be the range that the responder really tracks.

    With dynamic MPR off, that is the QP's own MPR, unless the peer offered dynamic MPR and the device may
    have it without declaring it. With it on, a packet sent at the last PSN of the advertised range must be
    taken, and it is a violation if a later SACK's cack_psn stops just before that packet. The rule holds
    back if a SACK has since advertised a smaller range, or if the packet drew a NACK other than
    PSN_OOR_WINDOW.
    """
    connection, mpr = seen.connection, seen.sack.seth.mpr
    if not connection.dynamic_mpr:
        tracked = connection.attributes.mpr
        if mpr in (0, tracked) or may_be_dynamic(seen):
            return None
        return Violation(f"SACK.mpr is {mpr}, but the QP tracks {tracked}", f"mpr 0 or {tracked}")
    outcome: Outcome = None
    for edge in connection.promises:
        later = seen.trigger is not None and seen.trigger.epoch > edge.epoch
        if edge.nack_reason is None and seen.cack >= edge.index:
            outcome = MET
        elif not later or mpr < edge.promised_mpr or connection.replies.last_shrink > edge.number:
            continue  # The SACK may predate the packet, or the window may have shrunk before it came.
        elif seen.cack + 1 == edge.index and edge.nack_reason in (None, NackReason.PSN_OOR_WINDOW):
            reach = edge.promised_mpr * MPR_UNIT
            return Violation(
                f"SACKs advertise {reach} packets, but {edge}, the last of them, was dropped",
                f"SACK cack {edge.index:+d}",
                frame=edge.number,
            )
    return outcome


def _triggers(arrival: Arrival) -> dict[str, int]:
    """Returns whether the packet has each reason to draw a SACK, other than the byte threshold."""
    bth = arrival.packet.bth
    return {_ACK_REQUEST: bth.a, _MARK: arrival.marked, _RTX: bth.rtx}


def _draws_a_sack(requirement: str, trigger: str) -> None:
    """Registers the rule that a packet with this trigger is followed by a SACK."""

    @rule(requirement, Closed, capture=AT_RESPONDER)
    def sack_follows(seen: Closed) -> Outcome:
        """A new packet with this requirement's trigger (the ack-request bit, an ECN mark or the rtx bit)
        should be followed by a SACK within the settle time.

        Any later SACK on the QP avoids a violation, since one may serve several packets (reading R20). A
        pass needs a SACK for that very packet, and the packet must have had neither of the other two
        triggers. The rule holds back for duplicates, trimmed packets and packets that may lie beyond the
        window, and on a QP that has had an error or has dropped a valid packet.
        """
        arrival = seen.arrival
        triggers = _triggers(arrival)
        if not (
            triggers[trigger] and arrival.disposition is NEW and arrival.sure and seen.connection.healthy
        ):
            return None
        if seen.connection.replies.last_sack < arrival.number:
            return Violation(f"{arrival} had {trigger}, and no SACK followed", "SACK")
        return MET if arrival.sacked and sum(triggers.values()) == 1 else None


_draws_a_sack("MRC-7.5.2-2", _ACK_REQUEST)
_draws_a_sack("MRC-7.5.2-3", _MARK)
_draws_a_sack("MRC-7.5.2-4", _RTX)


def _payload_size(arrival: Arrival) -> int:
    return arrival.packet.payload_size if isinstance(arrival.packet, Write) else len(arrival.packet.payload)


@rule("MRC-7.5.2-1", Quiet, capture=Needs(Shows.ARRIVED | Shows.THRESHOLD))
def sack_follows_the_threshold(seen: Quiet) -> Outcome:
    """A SACK should go out once the payload bytes received since the last one exceed the threshold, with
    each packet counting at least 1 KiB.

    Only new packets inside the window that were sent after the last SACK was seen, and since the last
    pause in the traffic, count towards a violation. If no threshold is declared, the rule can only pass
    (reading R20), and any pass needs traffic with no other trigger for a SACK. The rule holds back on a QP
    that has had an error or has dropped a valid packet.
    """
    connection, threshold = seen.connection, seen.context.facts.sack_threshold
    if not connection.healthy:
        return None
    taken = [
        arrival for arrival in connection.live if arrival.disposition is Disposition.NEW and arrival.sure
    ]
    sizes = {arrival.number: max(_payload_size(arrival), MIN_ACK_PACKET_SIZE) for arrival in taken}
    triggered = any(any(_triggers(each).values()) for each in taken)
    other_cause = len(taken) < len(connection.live) or triggered or connection.ack_requests
    if threshold is None:
        return MET if any(arrival.sacked for arrival in taken) and not other_cause else None
    # A packet sent before the last SACK was seen may have been counted towards that SACK, so it is left out.
    unreported = sum(size for number, size in sizes.items() if number > connection.replies.last_sack)
    if unreported > threshold:
        message = f"{unreported} bytes have counted since the last SACK; the threshold is {threshold}"
        return Violation(message, "SACK", taken[-1].number, assumes=(SACK_THRESHOLD,))
    return MET if sum(sizes.values()) > threshold and not other_cause else None


@rule("MRC-7.5.2-6", Quiet, capture=AT_RESPONDER)
def sack_follows_when_the_gap_before_an_ack_request_fills(seen: Quiet) -> Outcome:
    """Once a packet with the ack-request bit and all before it have arrived, in any order, a SACK must
    follow whose cack_psn covers that packet.

    The rule holds back while any hole remains, and on a QP that has had an error or has dropped a valid
    packet. A pass needs a lower PSN to have arrived after the ack request, and a covering SACK that is not
    a probe response.
    """
    connection = seen.connection
    arrived = connection.certain.psns
    requests = [
        arrival
        for arrival in connection.ack_requests
        if arrival.sure and arrival.disposition is Disposition.NEW
    ]
    if not requests or not connection.healthy or arrived.ahead or arrived != connection.possible:
        return None
    latest = max(requests, key=lambda arrival: arrival.index)
    overtook = any(
        a.disposition is Disposition.NEW and a.index < latest.index and a.number > latest.number
        for a in connection.live
    )
    if connection.replies.highest_sack < latest.index:
        message = (
            "no SACK after the gap before an ack request filled" if overtook else f"no SACK covers {latest}"
        )
        return Violation(message, f"SACK cack {latest.index:+d}", latest.number)
    return MET if overtook and connection.replies.highest_data_sack >= latest.index else None


works_when(
    "MRC-7.5-1",
    lambda sender: sender.attributes.send_psn + sender.posted.packets > psn.MODULUS,
    "across the PSN wrap",
)


@rule("MRC-7.5.2-5", Silent, capture=AT_REQUESTOR)
def last_packet_asks_for_an_ack(seen: Silent) -> Outcome:
    """The last packet that a requestor sends before it goes idle must have the ack-request bit.

    It is enough if any transmission of the highest PSN has it. The rule holds back while posted data is
    still unsent, and after an error on the QP.
    """
    sender = seen.sender
    last = sender.tracks.get(sender.top)
    if last is None or sender.backlog:
        return None
    if last.asked:
        return MET
    return Violation(
        f"the sender went idle after {last}, which has no ack request",
        f"WRITE {last} AR",
        frame=last.first.frame.number,
    )


@rule("MRC-7.5.2.1-3", Replied)
def srv6_replies_take_a_source_route(seen: Replied) -> Outcome:
    """On an SRv6 connection a reply should have an outer header too, since a fabric that forwards by uSIDs
    may have no other route (§9.3.5).

    It should not take an EV that was DENIED before the QP was connected, and is still. A pass needs
    such an EV.
    """
    if seen.connection is None or not seen.connection.srv6:
        return None
    outer = seen.packet.envelope.outer
    if outer is None:
        return Violation("a reply on an SRv6 connection has no outer header", "an outer IPv6 header")
    if Ev(seen.frame.port, outer.dst) in seen.connection.denied_evs:
        return Violation(f"a reply took the denied EV {outer.dst.hex()}", "an active EV")
    return MET if seen.connection.denied_evs else None
