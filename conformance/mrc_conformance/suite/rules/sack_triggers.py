"""When a SACK is owed (§7.5.2). One SACK may serve several triggers, so any later one will do."""

from mrc_conformance.judge.assumptions import SACK_THRESHOLD
from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Fate
from mrc_conformance.judge.trackers.observations import Closed, Quiet
from mrc_spec.constants import MIN_ACK_PACKET_SIZE

_ACK_REQUEST, _MARK, _RTX = "the ack-request bit", "an ECN mark", "the rtx bit"


def _triggers(arrival: Arrival) -> list[str]:
    bth = arrival.packet.bth
    return [
        name for name, present in ((_ACK_REQUEST, bth.a), (_MARK, arrival.marked), (_RTX, bth.rtx)) if present
    ]


def _draws_a_sack(requirement: str, trigger: str) -> None:
    @rule(requirement, Closed)
    def sack_follows(seen: Closed) -> Outcome:
        arrival = seen.arrival
        if arrival.fate is not Fate.NEW or not arrival.sure or not seen.connection.healthy:
            return None
        if trigger not in _triggers(arrival):
            return None
        if seen.connection.last_sack < arrival.number:
            return Broken(f"{arrival} had {trigger}, and no SACK followed", "SACK")
        return MET if arrival.sacked and _triggers(arrival) == [trigger] else None


_draws_a_sack("MRC-7.5.2-2", _ACK_REQUEST)
_draws_a_sack("MRC-7.5.2-3", _MARK)
_draws_a_sack("MRC-7.5.2-4", _RTX)


@rule("MRC-7.5.2-1", Quiet)
def sack_follows_the_threshold(seen: Quiet) -> Outcome:
    connection, threshold = seen.connection, seen.context.facts.sack_threshold
    if not connection.healthy:
        return None
    taken = [arrival for arrival in connection.live if arrival.fate is Fate.NEW and arrival.sure]
    sizes = {arrival.number: max(len(arrival.packet.payload), MIN_ACK_PACKET_SIZE) for arrival in taken}
    other_cause = len(taken) < len(connection.live) or any(map(_triggers, taken)) or connection.ack_requests
    if threshold is None:
        return MET if any(arrival.sacked for arrival in taken) and not other_cause else None
    # Those sent before the last SACK was seen may or may not have been counted before it went out.
    unreported = sum(size for number, size in sizes.items() if number > connection.last_sack)
    if unreported > threshold:
        message = f"{unreported} bytes have counted since the last SACK; the threshold is {threshold}"
        return Broken(message, "SACK", taken[-1].number, assumes=(SACK_THRESHOLD,))
    return MET if sum(sizes.values()) > threshold and not other_cause else None


@rule("MRC-7.5.2-6", Quiet)
def sack_follows_when_the_gap_before_an_ack_request_fills(seen: Quiet) -> Outcome:
    connection = seen.connection
    arrived = connection.certain.psns
    requests = [arrival for arrival in connection.ack_requests if arrival.sure and arrival.fate is Fate.NEW]
    if not requests or not connection.healthy or arrived.ahead or arrived != connection.possible:
        return None
    latest = max(requests, key=lambda arrival: arrival.index)
    overtook = any(
        a.fate is Fate.NEW and a.index < latest.index and a.number > latest.number for a in connection.live
    )
    if connection.highest_sack < latest.index:
        message = (
            "no SACK after the gap before an ack request filled" if overtook else f"no SACK covers {latest}"
        )
        return Broken(message, f"SACK cack {latest.index:+d}", latest.number)
    return MET if overtook and connection.highest_data_sack >= latest.index else None
