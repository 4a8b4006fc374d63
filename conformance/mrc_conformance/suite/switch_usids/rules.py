"""How a switch follows SRv6 uSIDs: the rules."""

from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.observations import TransitEnded
from mrc_conformance.judge.trackers.switch.prediction import Forwarding
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_conformance.suite.shared.switching import altered, lost_or_misdirected, wanted
from mrc_spec.constants import ECN_CONGESTED


def _what(transit: Transit) -> str:
    return f"a frame for {ip_address(transit.sent.ip.dst)}"


def _broken(transit: Transit, left: Exit, problem: str, expected: str, *, warning: bool = False) -> Violation:
    return Violation(f"{_what(transit)} {problem}", expected, left.frame.number, warning)


def _allowing_for_doubt(transit: Transit, violation: Violation | None) -> Outcome:
    """Turns a violation into a warning, and withholds a pass, if the prediction for this frame is in
    doubt.
    """
    if doubt := transit.prediction.doubt:
        return violation and replace(violation, message=f"{violation.message} ({doubt})", warning=True)
    return violation or (MET if transit.whole and transit.prediction.ports else None)


def _readdressed(transit: Transit) -> Violation | None:
    for left in transit.whole:
        if left.packet.ip.dst != transit.prediction.expected.ip.dst:
            return _broken(transit, left, f"came out for {ip_address(left.packet.ip.dst)}", wanted(transit))
    return None


def _touched_inside(transit: Transit) -> Violation | None:
    for left in transit.whole:
        if left.core != transit.core:
            found, sent = altered(left.core, transit.core, "the inner packet")
            return _broken(transit, left, f"came out with its inner packet changed: {found}", sent)
    return None


def _forwarded_wrongly(ended_transit: TransitEnded) -> Violation | None:
    """Returns a violation for a wrong destination address, a loss, a wrong port or a changed inner packet."""
    transit = ended_transit.transit
    return (
        _readdressed(transit)
        or lost_or_misdirected(ended_transit, _what(transit))
        or _touched_inside(transit)
    )


def _on(ended_transit: TransitEnded, *ways: Forwarding) -> bool:
    """Returns whether the switch is to forward the frame in one of these ways.

    It is False for a frame whose UDP length is not its own, since those have rules of their own.
    """
    return ended_transit.transit.prediction.way in ways and not ended_transit.transit.odd_length


def _srh_bytes(transit: Transit, left: Exit) -> bytes:
    return left.packet.payload[: len(left.packet.payload) - len(transit.core)]


@rule("MRC-9.3.5-3", TransitEnded)
def shifts_and_forwards(ended_transit: TransitEnded) -> Outcome:
    """At its own uN or uA uSID, a switch must remove that uSID, shift the rest left and forward the frame
    accordingly, with the inner packet untouched.

    A frame whose active uSID is a neighbour's must go to that neighbour with its address unchanged. A
    violation only warns for a container with a gap or more than six uSIDs, or if the profile gives no port
    for the next uSID. Other requirements judge a shift with an SRH, a loss at hop limit 2, and frames
    whose UDP length is not their own.
    """
    transit = ended_transit.transit
    if _on(ended_transit, Forwarding.IN_TRANSIT):
        return _forwarded_wrongly(ended_transit)
    if (
        not _on(ended_transit, Forwarding.SHIFTED)
        or transit.sent.srh
        or (ended_transit.lost and transit.sent.hops == 2)
    ):
        return None
    return _allowing_for_doubt(transit, _forwarded_wrongly(ended_transit))


@rule("MRC-9.3.5-6", TransitEnded)
def an_srh_waits_its_turn(ended_transit: TransitEnded) -> Outcome:
    """While the container has more uSIDs, a switch must shift and forward a frame that has an SRH like any
    other, and leave the SRH exactly as it was.

    Frames whose UDP length is not their own are not judged.
    """
    transit = ended_transit.transit
    if not (_on(ended_transit, Forwarding.SHIFTED) and transit.sent.srh):
        return None
    if violation := _forwarded_wrongly(ended_transit):
        return replace(violation, message=f"with an SRH, {violation.message}", symptom_of="MRC-9.3.5-3")
    for left in transit.whole:
        if not left.packet.srh:
            return _broken(transit, left, "came out with its SRH removed", "the SRH as it was sent")
        if left.packet.payload != transit.sent.payload:
            found, sent = altered(left.packet.payload, transit.sent.payload, "the SRH")
            return _broken(transit, left, f"came out with its SRH changed: {found}", sent)
    return MET if transit.whole else None


@rule("MRC-9.3.5-4", TransitEnded)
def promotes_the_next_segment(ended_transit: TransitEnded) -> Outcome:
    """When the container is used up, a switch must make the SRH's next segment the destination, lower
    Segments Left by one and forward the frame accordingly, with the inner packet untouched.

    If Segments Left is already 0, it must promote nothing. A wrong promotion only warns if the SRH has
    several segments, or if the profile gives no port for the new destination. A loss at hop limit 2, and
    frames whose UDP length is not their own, are left to other requirements.
    """
    transit = ended_transit.transit
    if _on(ended_transit, Forwarding.ARRIVED) and transit.sent.srh:
        for left in transit.whole:
            if left.packet.ip.dst == transit.sent.segment(0):
                problem = f"had no segment left, yet one was promoted: {ip_address(left.packet.ip.dst)}"
                return _broken(transit, left, problem, "nothing, or the frame as it was")
        return None
    if not _on(ended_transit, Forwarding.PROMOTED) or (ended_transit.lost and transit.sent.hops == 2):
        return None
    violation, sent = _forwarded_wrongly(ended_transit), transit.sent.srh
    for left in transit.whole if sent and not violation else ():
        if sent and (srh := left.packet.srh) and srh.segments_left != sent.segments_left - 1:
            violation = _broken(
                transit,
                left,
                f"came out with {srh.segments_left} segments left",
                f"{sent.segments_left - 1} segments left",
            )
    return _allowing_for_doubt(transit, violation)


@rule("MRC-9.3.5-4", TransitEnded)
def no_segment_is_read_from_beyond_the_srh(ended_transit: TransitEnded) -> Outcome:
    """A switch should promote nothing from an SRH that counts more segments than it holds (RFC 8986 §4.1).

    MRC does not repeat that check, so this rule only warns.
    """
    transit = ended_transit.transit
    for left in transit.whole if _on(ended_transit, Forwarding.MALFORMED) else ():
        if left.packet.ip.dst != transit.sent.ip.dst:
            problem = (
                f"counted more segments than its SRH holds, and left for {ip_address(left.packet.ip.dst)}"
            )
            return _broken(transit, left, problem, "nothing", warning=True)
    return None


@rule("MRC-9.3.5-8", TransitEnded)
def only_usd_decapsulates(ended_transit: TransitEnded) -> Outcome:
    """A last uSID without USD should not forward the inner packet.

    The rule only warns, since the switch may have a flavour that the profile does not list.
    """
    transit = ended_transit.transit
    for left in transit.whole if _on(ended_transit, Forwarding.ARRIVED) else ():
        if left.packet.size == transit.innermost.size != transit.sent.size:
            problem = "was decapsulated, though the profile gives its uSID no usd flavour"
            return _broken(transit, left, problem, "nothing", warning=True)
    return None


@rule("MRC-9.3.5-7", TransitEnded)
def psp_removes_the_srh(ended_transit: TransitEnded) -> Outcome:
    """A switch must remove the SRH when a uSID with PSP promotes the last segment, and at no other
    promotion.

    A next header or payload length that does not match the result only warns. The rule holds back if the
    frame did not come out whole with the right destination, or if its UDP length is not its own. A pass
    needs an SRH of one segment to have been removed.
    """
    transit = ended_transit.transit
    prediction = transit.prediction
    if not (_on(ended_transit, Forwarding.PROMOTED) and transit.whole) or _readdressed(transit):
        return None
    for left in transit.whole:
        if bool(_srh_bytes(transit, left)) == prediction.pops_srh:
            problem = (
                "kept its SRH, though its uSID has PSP and no segment is left"
                if prediction.pops_srh
                else "lost its SRH, which only PSP removes, and only with the last segment"
            )
            return _broken(transit, left, problem, "no SRH" if prediction.pops_srh else "the SRH")
        if (left.packet.protocol, left.packet.missing) != (prediction.expected.protocol, 0):
            packet = left.packet
            found = f"{packet.protocol} and {packet.ip.length}"
            problem = f"came out with a stale next header or payload length: {found}"
            expected = f"next header {prediction.expected.protocol} and payload length {len(packet.payload)}"
            return _broken(transit, left, problem, expected, warning=True)
    return _allowing_for_doubt(transit, None) if prediction.pops_srh else None


@rule("MRC-9.3.5-8", TransitEnded)
def usd_decapsulates(ended_transit: TransitEnded) -> Outcome:
    """At a last uSID with USD, a switch must remove the outer header and any SRH, and forward the inner
    packet by its own destination, with that address and its UDP datagram unchanged.

    If an outer CE mark is not carried into an ECN-capable inner packet, that only warns. Frames whose UDP
    length is not their own are not judged.
    """
    transit = ended_transit.transit
    if not _on(ended_transit, Forwarding.DECAPSULATED):
        return None
    inner = transit.innermost
    for left in transit.whole:
        if left.packet.size != inner.size:
            problem = f"came out with its outer header still on, as {left.packet.size} bytes"
            return _broken(transit, left, problem, f"the inner packet alone, of {inner.size} bytes")
        if left.packet.ip.dst != inner.ip.dst:
            problem = f"came out with its inner packet changed: it is for {ip_address(left.packet.ip.dst)}"
            return _broken(transit, left, problem, wanted(transit))
        if left.packet.payload != inner.payload:
            found, sent = altered(left.packet.payload, inner.payload, "the UDP datagram")
            return _broken(transit, left, f"came out with its inner packet changed: {found}", sent)
    if violation := lost_or_misdirected(ended_transit, _what(transit)):
        return violation
    for left in transit.whole:
        if transit.sent.ip.ecn == ECN_CONGESTED != left.packet.ip.ecn and inner.ip.ecn:
            return _broken(transit, left, "lost its ECN mark with its outer header", "CE", warning=True)
    return MET if transit.whole else None


@rule("MRC-9.3.5-5", TransitEnded)
def hop_limit_counts(ended_transit: TransitEnded) -> Outcome:
    """A uSID hop that shifts or promotes must lower the hop limit by exactly one, and must discard a frame
    that arrives with 1 or 0.

    Such a discard earns a pass, and a discard at hop limit 2 is a violation, only if other frames of the
    same flow got through. Decapsulation is not judged. Above hop limit 1 the rule also holds back for a
    container with a gap or more than six uSIDs, a promotion from an SRH of several segments, or a next
    uSID with no port in the profile.
    """
    transit = ended_transit.transit
    hops = transit.sent.hops
    if _on(ended_transit, Forwarding.EXPIRED):
        for left in transit.exits:
            message = f"{_what(transit)} arrived with hop limit {hops}, and was forwarded"
            return Violation(message, "nothing", left.frame.number)
        # A discard proves nothing unless this uSID forwards other frames.
        return MET if ended_transit.alike else None
    if not _on(ended_transit, Forwarding.SHIFTED, Forwarding.PROMOTED) or transit.prediction.doubt:
        return None
    if (
        ended_transit.lost
        and hops == 2
        and any(other.prediction.way is transit.prediction.way for other in ended_transit.alike)
    ):
        return Violation(f"{_what(transit)} arrived with hop limit 2, and was discarded", wanted(transit))
    for left in transit.whole:
        if left.packet.hops != hops - 1:
            return _broken(
                transit,
                left,
                f"arrived with hop limit {hops}, and left with {left.packet.hops}",
                f"hop limit {hops - 1}",
            )
    return None


@rule("MRC-9.3.5-9", TransitEnded)
def an_unknown_usid_is_left_alone(ended_transit: TransitEnded) -> Outcome:
    """A switch should neither consume nor flood an active uSID, in one of its blocks, for which its
    profile has no entry.

    It may drop the frame, or forward it by one port with its destination unchanged, as a default route
    would. Frames whose UDP length is not their own are not judged.
    """
    transit = ended_transit.transit
    if not (_on(ended_transit, Forwarding.UNKNOWN) and ended_transit.config.block_of(transit.sent.ip.dst)):
        return None
    if len(ports := {left.port for left in transit.exits}) > transit.copies:
        return Violation(f"{_what(transit)}, an unknown uSID, came out of ports {sorted(ports)}", "nothing")
    # A default route may forward the frame unchanged.
    violation = _readdressed(transit)
    return replace(violation, expected="nothing, or the frame as it was") if violation else MET
