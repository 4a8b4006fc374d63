"""Transport ACKs and NAKs, and the PSN in a reply's BTH (§6.3, §6.3.1, §6.4, §7.5.5)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome, objection
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate
from mrc_conformance.judge.trackers.observations import AckSeen, Closed, NackSeen, NakSeen, Quiet, SackSeen
from mrc_conformance.suite.rules.nacks import owes_trim_nack
from mrc_spec import psn
from mrc_spec.constants import Syndrome
from mrc_spec.device import Capability


@rule("MRC-6.4-1", AckSeen, assumes=())
def acks_advertise_no_credits(seen: AckSeen) -> Outcome:
    credit = seen.ack.aeth.syndrome
    return (
        MET
        if credit == Syndrome.ACK
        else Broken(f"the AETH's credit field is 0x{credit:02X}, not 0x1F", "credit 0x1F")
    )


@rule("MRC-6.3.1-4", Quiet)
def ack_requests_are_acknowledged(seen: Quiet) -> Outcome:
    connection = seen.connection
    due = [
        arrival
        for arrival in connection.ack_requests
        if arrival.sure and arrival.index <= connection.certain.psns.cack
    ]
    if not due or not connection.healthy:
        return None
    latest = max(due, key=lambda arrival: arrival.index)
    if connection.highest_ack >= latest.index:
        return MET
    message = f"{latest} asked for an acknowledgement and all before it have arrived, but no ACK covers it"
    # RC has no packets out of order, and §7.5.2's example waits until no hole is left.
    later_hole = bool(connection.possible.ahead)
    return Broken(message, f"ACK psn {latest.index:+d}", latest.number, warning=later_hole)


@rule("MRC-6.3.1-4", AckSeen)
def ack_counts_finished_messages(seen: AckSeen) -> Outcome:
    connection, msn = seen.connection, seen.ack.aeth.msn
    if not connection.healthy or not connection.confirmed <= seen.index <= connection.possible.cack:
        return None
    most = connection.messages_through(connection.possible.cack)
    least = connection.messages_through(seen.index) - 1 + seen.context.facts.first_msn
    if psn.diff(msn, most) > 0:
        return Broken(f"AETH.msn is {msn}, but only {most} messages can have finished", f"msn {most} at most")
    # RC lets an ACK go out before its message has finished.
    return (
        Broken(
            f"AETH.msn is {msn} in an ACK that covers {least} messages", f"msn {least} at least", warning=True
        )
        if psn.diff(msn, least) < 0
        else None
    )


@rule("MRC-6.3.1-5", Closed)
def duplicates_are_acknowledged(seen: Closed) -> Outcome:
    arrival, connection, bth = seen.arrival, seen.connection, seen.arrival.packet.bth
    if not connection.healthy or not (bth.a or bth.rtx) or arrival.nack_reason:
        return None
    answered = max(connection.last_ack, connection.last_sack) > arrival.number
    if arrival.fate is Fate.STALE and len(connection.live) == 1:
        option = "acknowledged" if answered else "silence"
        return objection(seen.context.readings.judge("R15", {option}, f"{arrival} is an old duplicate"))
    if not arrival.repeats_known_packet:
        return None
    # Only a transport ACK completes a work request, so only that can make good a lost one.
    if bth.a and arrival.index <= arrival.known.psns.cack and connection.last_ack < arrival.number:
        return Broken(f"a duplicate of {arrival} asked for an acknowledgement and got no ACK", "ACK")
    if not answered and arrival.index <= arrival.known.psns.cack:
        return Broken(f"a retransmitted duplicate of {arrival} got no reply", "ACK or SACK")
    if not answered:
        return Broken(f"a duplicate of {arrival}, inside the window, got no reply", "SACK")
    return MET


@rule("MRC-6.3-3", Quiet)
def every_kind_of_reply_can_be_sent(seen: Quiet) -> Outcome:
    connection = seen.connection
    if connection.last_ack and connection.last_sack and connection.last_nack:
        return MET
    if not connection.healthy:
        return None
    asked = any(a.sure and a.index <= connection.certain.psns.cack for a in connection.ack_requests)
    trim_nack = Capability.TRIM_NACK in seen.context.facts.capabilities
    refused = any(
        a.fate is Fate.FORCED or (trim_nack and owes_trim_nack(connection, a)) for a in connection.live
    )
    if not (asked and (refused or connection.last_nack) and not connection.possible.ahead):
        return None
    missing = "ACK" if not connection.last_ack else "SACK" if not connection.last_sack else "NACK"
    return Broken(f"an ACK, a SACK and a NACK were all owed, and no {missing} has been sent", missing)


@rule("MRC-7.5.5-1", AckSeen)
def ack_carries_the_cumulative_psn(seen: AckSeen) -> Outcome:
    connection = seen.connection
    if seen.index > connection.possible.cack:
        hole = connection.possible.cack + 1
        return Broken(f"an ACK covers psn {hole:+d}, which has not arrived", f"ACK psn {hole - 1:+d} at most")
    if seen.index < connection.settled_ack:
        return Broken("an ACK's PSN went back", f"ACK psn {connection.settled_ack:+d} at least")
    return MET


@rule("MRC-7.5.5-1", NakSeen)
def nak_carries_the_failing_or_the_cumulative_psn(seen: NakSeen) -> Outcome:
    connection = seen.connection
    if not seen.faults or connection.ended:
        return None
    failing = {fault.arrival.index for fault in seen.faults}
    lowest_cack = min(min(fault.arrival.known.psns.cack for fault in seen.faults), min(failing) - 1)
    fitting = {"failing_psn"} if seen.index in failing else set()
    if lowest_cack <= seen.index <= connection.possible.cack:
        fitting.add("cack_psn")
    if lowest_cack < seen.index <= min(connection.possible.cack + 1, *failing):
        fitting.add("expected_psn")
    if not fitting:
        return Broken(
            f"a NAK has psn {seen.index:+d}, not the failing packet's, cack_psn or ePSN",
            f"NAK psn {min(failing):+d}",
        )
    return seen.context.readings.judge("R14", fitting, f"a NAK has psn {seen.index:+d}", may_mix=True)


@rule("MRC-7.5.5-1", SackSeen, assumes=())
def sack_carries_the_cumulative_psn(seen: SackSeen) -> Outcome:
    sack = seen.sack
    if sack.seth.pr:
        return None
    return (
        MET
        if sack.bth.psn == sack.seth.cack_psn
        else Broken(
            f"a SACK's BTH.PSN is 0x{sack.bth.psn:06X}, not its cack_psn",
            f"BTH.PSN 0x{sack.seth.cack_psn:06X}",
        )
    )


@rule("MRC-7.5.5-1", NackSeen)
def nack_carries_the_packets_psn(seen: NackSeen) -> Outcome:
    if seen.trigger is None or seen.loose:
        return None
    return (
        MET
        if seen.nack.bth.psn == seen.trigger.packet.bth.psn
        else Broken(
            f"a NACK's BTH.PSN is 0x{seen.nack.bth.psn:06X}, not the packet's",
            f"BTH.PSN 0x{seen.trigger.packet.bth.psn:06X}",
        )
    )
