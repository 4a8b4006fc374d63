"""How a switch follows SRv6 uSIDs: the rules."""

from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.course import Way
from mrc_conformance.judge.trackers.switch.observations import Journey
from mrc_conformance.judge.trackers.switch.passages import Exit, Passage
from mrc_conformance.suite.shared.switching import altered, astray, wanted
from mrc_spec.constants import ECN_CONGESTED


def _what(passage: Passage) -> str:
    return f"a frame for {ip_address(passage.sent.ip.dst)}"


def _broken(passage: Passage, left: Exit, problem: str, expected: str, *, warning: bool = False) -> Broken:
    return Broken(f"{_what(passage)} {problem}", expected, left.frame.number, warning)


def _allowing_for_doubt(passage: Passage, broken: Broken | None) -> Outcome:
    if doubt := passage.course.doubt:
        return broken and replace(broken, message=f"{broken.message} ({doubt})", warning=True)
    return broken or (MET if passage.whole and passage.course.ports else None)


def _readdressed(passage: Passage) -> Broken | None:
    for left in passage.whole:
        if left.packet.ip.dst != passage.course.expected.ip.dst:
            return _broken(passage, left, f"came out for {ip_address(left.packet.ip.dst)}", wanted(passage))
    return None


def _touched_inside(passage: Passage) -> Broken | None:
    for left in passage.whole:
        if left.core != passage.core:
            found, sent = altered(left.core, passage.core, "the inner packet")
            return _broken(passage, left, f"came out with its inner packet changed: {found}", sent)
    return None


def _forwarded_wrongly(journey: Journey) -> Broken | None:
    passage = journey.passage
    return _readdressed(passage) or astray(journey, _what(passage)) or _touched_inside(passage)


def _on(journey: Journey, *ways: Way) -> bool:
    """Frames with odd lengths have rules of their own."""
    return journey.passage.course.way in ways and not journey.passage.odd_length


def _srh_bytes(passage: Passage, left: Exit) -> bytes:
    return left.packet.payload[: len(left.packet.payload) - len(passage.core)]


@rule("MRC-9.3.5-3", Journey)
def shifts_and_forwards(journey: Journey) -> Outcome:
    passage = journey.passage
    if _on(journey, Way.IN_TRANSIT):
        return _forwarded_wrongly(journey)
    if not _on(journey, Way.SHIFTED) or passage.sent.srh or (journey.lost and passage.sent.hops == 2):
        return None
    return _allowing_for_doubt(passage, _forwarded_wrongly(journey))


@rule("MRC-9.3.5-6", Journey)
def an_srh_waits_its_turn(journey: Journey) -> Outcome:
    passage = journey.passage
    if not (_on(journey, Way.SHIFTED) and passage.sent.srh):
        return None
    if broken := _forwarded_wrongly(journey):
        return replace(broken, message=f"with an SRH, {broken.message}", symptom_of="MRC-9.3.5-3")
    for left in passage.whole:
        if not left.packet.srh:
            return _broken(passage, left, "came out with its SRH removed", "the SRH as it was sent")
        if left.packet.payload != passage.sent.payload:
            found, sent = altered(left.packet.payload, passage.sent.payload, "the SRH")
            return _broken(passage, left, f"came out with its SRH changed: {found}", sent)
    return MET if passage.whole else None


@rule("MRC-9.3.5-4", Journey)
def promotes_the_next_segment(journey: Journey) -> Outcome:
    passage = journey.passage
    if _on(journey, Way.ARRIVED) and passage.sent.srh:
        for left in passage.whole:
            if left.packet.ip.dst == passage.sent.segment(0):
                problem = f"had no segment left, yet one was promoted: {ip_address(left.packet.ip.dst)}"
                return _broken(passage, left, problem, "nothing, or the frame as it was")
        return None
    if not _on(journey, Way.PROMOTED) or (journey.lost and passage.sent.hops == 2):
        return None
    broken, sent = _forwarded_wrongly(journey), passage.sent.srh
    for left in passage.whole if sent and not broken else ():
        if sent and (srh := left.packet.srh) and srh.segments_left != sent.segments_left - 1:
            broken = _broken(
                passage,
                left,
                f"came out with {srh.segments_left} segments left",
                f"{sent.segments_left - 1} segments left",
            )
    return _allowing_for_doubt(passage, broken)


@rule("MRC-9.3.5-7", Journey)
def psp_removes_the_srh(journey: Journey) -> Outcome:
    passage = journey.passage
    course = passage.course
    if not (_on(journey, Way.PROMOTED) and passage.whole) or _readdressed(passage):
        return None
    for left in passage.whole:
        if bool(_srh_bytes(passage, left)) == course.pops_srh:
            problem = (
                "kept its SRH, though its uSID has PSP and no segment is left"
                if course.pops_srh
                else "lost its SRH, which only PSP removes, and only with the last segment"
            )
            return _broken(passage, left, problem, "no SRH" if course.pops_srh else "the SRH")
        if (left.packet.protocol, left.packet.missing) != (course.expected.protocol, 0):
            packet = left.packet
            found = f"{packet.protocol} and {packet.ip.length}"
            problem = f"came out with a stale next header or payload length: {found}"
            expected = f"next header {course.expected.protocol} and payload length {len(packet.payload)}"
            return _broken(passage, left, problem, expected, warning=True)
    return _allowing_for_doubt(passage, None) if course.pops_srh else None


@rule("MRC-9.3.5-8", Journey)
def usd_decapsulates(journey: Journey) -> Outcome:
    passage = journey.passage
    if not _on(journey, Way.DECAPSULATED):
        return None
    inner = passage.innermost
    for left in passage.whole:
        if left.packet.size != inner.size:
            problem = f"came out with its outer header still on, as {left.packet.size} bytes"
            return _broken(passage, left, problem, f"the inner packet alone, of {inner.size} bytes")
        if left.packet.ip.dst != inner.ip.dst:
            problem = f"came out with its inner packet changed: it is for {ip_address(left.packet.ip.dst)}"
            return _broken(passage, left, problem, wanted(passage))
        if left.packet.payload != inner.payload:
            found, sent = altered(left.packet.payload, inner.payload, "the UDP datagram")
            return _broken(passage, left, f"came out with its inner packet changed: {found}", sent)
    if broken := astray(journey, _what(passage)):
        return broken
    for left in passage.whole:
        if passage.sent.ip.ecn == ECN_CONGESTED != left.packet.ip.ecn and inner.ip.ecn:
            return _broken(passage, left, "lost its ECN mark with its outer header", "CE", warning=True)
    return MET if passage.whole else None


@rule("MRC-9.3.5-5", Journey)
def hop_limit_counts(journey: Journey) -> Outcome:
    passage = journey.passage
    hops = passage.sent.hops
    if _on(journey, Way.EXPIRED):
        for left in passage.exits:
            message = f"{_what(passage)} arrived with hop limit {hops}, and was forwarded"
            return Broken(message, "nothing", left.frame.number)
        return MET if journey.alike else None  # silence from a uSID that forwards nothing proves nothing
    if not _on(journey, Way.SHIFTED, Way.PROMOTED) or passage.course.doubt:
        return None
    if journey.lost and hops == 2 and any(other.course.way is passage.course.way for other in journey.alike):
        return Broken(f"{_what(passage)} arrived with hop limit 2, and was discarded", wanted(passage))
    for left in passage.whole:
        if left.packet.hops != hops - 1:
            return _broken(
                passage,
                left,
                f"arrived with hop limit {hops}, and left with {left.packet.hops}",
                f"hop limit {hops - 1}",
            )
    return None


@rule("MRC-9.3.5-9", Journey)
def an_unknown_usid_is_left_alone(journey: Journey) -> Outcome:
    passage = journey.passage
    if not (_on(journey, Way.UNKNOWN) and journey.config.block_of(passage.sent.ip.dst)):
        return None
    if len(ports := {left.port for left in passage.exits}) > passage.copies:
        return Broken(f"{_what(passage)}, an unknown uSID, came out of ports {sorted(ports)}", "nothing")
    # A default route may take it on as it is.
    broken = _readdressed(passage)
    return replace(broken, expected="nothing, or the frame as it was") if broken else MET
