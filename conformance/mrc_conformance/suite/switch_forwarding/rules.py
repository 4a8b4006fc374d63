"""How a switch forwards a frame: the rules."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.observations import Spread, Stray, TransitEnded, TrimSeen
from mrc_conformance.judge.trackers.switch.prediction import Forwarding, hop_value
from mrc_conformance.judge.trackers.switch.spread import evs_to_reach
from mrc_conformance.judge.trackers.switch.transits import Transit
from mrc_conformance.suite.shared.switching import (
    altered,
    astray,
    misdirected,
    missing,
    named,
    wrong_checksum,
)
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE, icrc
from mrc_spec.switches import Egress


@rule("MRC-6.2.2.1-5", TransitEnded)
def checksums_survive(journey: TransitEnded) -> Outcome:
    transit = journey.transit
    for left in transit.trims if not (journey.config.trimming or transit.under_hold) else ():
        if left.cut:
            return Violation(
                f"a frame of {transit.size} bytes came out cut to {left.size}",
                f"all {transit.size} bytes",
                left.frame.number,
            )
    if transit.already_trimmed or not transit.whole:
        return None
    size, version = len(transit.core), transit.innermost.ip.version
    for left in transit.whole:
        marked = "marked " * (left.packet.ip.ecn != transit.sent.ip.ecn)
        if not left.packet.checksum_ok:
            return wrong_checksum(left, f"a {marked}frame came out with")
        found, right = left.core[size - ICRC_SIZE : size], icrc(left.core[: size - ICRC_SIZE], version)
        if found != right:
            changed = [place for place in range(size) if left.core[place] != transit.core[place]]
            message = (
                f"a {marked}frame came out with a bad iCRC, {found.hex(' ')}; "
                f"its IP packet differs at bytes {changed[:8]}"
            )
            expected = f"no change that the iCRC covers; these bytes need iCRC {right.hex(' ')}"
            return Violation(message, expected, left.frame.number)
    return MET


def _lost_for_its_checksum(journey: TransitEnded) -> bool:
    others_had_one = journey.alike and all(other.udp.checksum for other in journey.alike)
    return bool(journey.lost and not journey.transit.udp.checksum and others_had_one)


@rule("MRC-7.5.5.2-4", TransitEnded)
def zero_udp_checksum_is_forwarded(journey: TransitEnded) -> Outcome:
    transit = journey.transit
    if transit.udp.checksum or transit.odd_length or transit.innermost is not transit.sent:
        return None
    if _lost_for_its_checksum(journey):
        return missing(journey, f"an IPv{transit.sent.ip.version} frame with a zero UDP checksum")
    for left in transit.whole:
        if checksum := headers.UDP.unpack(left.core, transit.innermost.header_size).checksum:
            return Violation(
                f"a zero UDP checksum came out as 0x{checksum:04X}", "UDP checksum 0", left.frame.number
            )
    return MET if transit.whole else None


@rule("MRC-7.5.5.6-4", TransitEnded)
def odd_lengths_are_forwarded(journey: TransitEnded) -> Outcome:
    transit = journey.transit
    if not (transit.odd_length and journey.alike) or transit.course.way is Forwarding.DECAPSULATED:
        return None
    what = "a frame that was trimmed upstream" if transit.already_trimmed else "a trim NACK"
    broken, start = missing(journey, what), transit.innermost.header_size
    for left in transit.exits:
        if left.core[start:] != transit.core[start:]:
            found, sent = altered(left.core[start:], transit.core[start:], "the UDP datagram")
            broken = Violation(
                f"{what} came out changed after its IP header: {found}", sent, left.frame.number
            )
        elif transit.already_trimmed and left.packet.ip.dscp != transit.sent.ip.dscp:
            broken = Violation(
                f"{what} came out with DSCP {left.packet.ip.dscp}",
                f"DSCP {transit.sent.ip.dscp}",
                left.frame.number,
            )
    if broken:
        return Violation(broken.message, broken.expected, broken.frame, warning=not journey.config.trimming)
    return MET if transit.exits else None


@rule("MRC-9.3-1", TransitEnded)
def leaves_once_and_as_it_came(journey: TransitEnded) -> Outcome:
    transit = journey.transit
    course, routed = transit.course, transit.course.way is Forwarding.ROUTED
    if routed and not (transit.odd_length or _lost_for_its_checksum(journey)) and journey.lost:
        return missing(journey, "a frame")
    if routed and (broken := misdirected(transit, "a frame")):
        return broken
    if course.ports and len(transit.exits) > transit.copies:
        ports = ", ".join(str(left.port) for left in transit.exits)
        message = f"a frame came out {len(transit.exits)} times, of ports {ports}"
        return Violation(
            message, f"one frame for each that was sent: {transit.copies}", transit.exits[-1].frame.number
        )
    for left in transit.whole if course.way is not Forwarding.DECAPSULATED else ():
        for name, before, after in (
            ("DSCP", transit.sent.ip.dscp, left.packet.ip.dscp),
            ("flow label", transit.sent.flow_label, left.packet.flow_label),
        ):
            if before != after:
                return Violation(
                    f"{name} {before} came out as {after}", f"{name} {before}", left.frame.number
                )
    return MET if transit.whole else None


@rule("MRC-9.3-1", Stray)
def nothing_else_leaves(stray: Stray) -> Outcome:
    return Violation(
        f"port {stray.port} sent a frame from the tester's address that the tester did not send", "nothing"
    )


@rule("MRC-9.1-2", TransitEnded)
def the_hop_field_alone_picks_the_port(journey: TransitEnded) -> Outcome:
    transit, config = journey.transit, journey.config
    if transit.course.way is not Forwarding.BY_HOP_FIELD:
        return None
    field = next(each for each in config.hop_fields if each.to == transit.sent.ip.dst)
    value = hop_value(field, transit.sent, port_high=config.port_high)
    return astray(journey, f"a frame with {value} in its hop field") or (MET if transit.whole else None)


@rule("MRC-9.3.3-1", TransitEnded)
def ecmp_keeps_to_its_group(journey: TransitEnded) -> Outcome:
    return (
        astray(journey, "a frame for an ECMP group")
        if journey.transit.course.way is Forwarding.HASHED
        else None
    )


@rule("MRC-9.3.3-1", Spread)
def ecmp_is_steady_and_uses_every_path(spread: Spread) -> Outcome:
    egress_of = {port: egress for egress in spread.group.egresses for port in egress}
    taken: dict[object, tuple[Egress, Transit]] = {}
    repeats = 0
    for transit in spread.transits:
        for left in (each for each in transit.whole if each.port in egress_of):
            egress, first = taken.setdefault(transit.flow, (egress_of[left.port], transit))
            repeats += first is not transit
            if left.port not in egress:
                message = (
                    f"the EV of frame {first.frame.number} went by {named(list(egress))}, "
                    f"and later by port {left.port}"
                )
                return Violation(message, f"out of {named(list(egress))}", left.frame.number)
    if len(taken) < evs_to_reach(len(spread.group.egresses)):
        return None
    used = {egress for egress, _ in taken.values()}
    if unused := [port for port, egress in egress_of.items() if egress not in used]:
        return Violation(
            f"none of {len(taken)} EVs went by {named(unused)}", "some EVs on every path of the group"
        )
    return MET if repeats >= len(taken) else None


@rule("MRC-7.5.5.2-3", TrimSeen)
def keeps_the_udp_length(trim: TrimSeen) -> Outcome:
    transit, core = trim.transit, trim.exit.core
    if not trim.exit.cut or len(core) < transit.bth_start:
        return None
    length = headers.UDP.unpack(core, transit.innermost.header_size).length
    if length != transit.udp.length:
        return Violation(f"trimming changed the UDP length to {length}", f"UDP length {transit.udp.length}")
    return MET
