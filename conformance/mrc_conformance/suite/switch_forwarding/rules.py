"""How a switch forwards a frame: the rules."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.course import Way, hop_value
from mrc_conformance.judge.trackers.switch.observations import Journey, Spread, Stray, Trim
from mrc_conformance.judge.trackers.switch.passages import Passage
from mrc_conformance.judge.trackers.switch.spread import evs_to_reach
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


@rule("MRC-6.2.2.1-5", Journey)
def checksums_survive(journey: Journey) -> Outcome:
    passage = journey.passage
    for left in passage.trims if not (journey.config.trimming or passage.under_hold) else ():
        if left.cut:
            return Broken(
                f"a frame of {passage.size} bytes came out cut to {left.size}",
                f"all {passage.size} bytes",
                left.frame.number,
            )
    if passage.already_trimmed or not passage.whole:
        return None
    size, version = len(passage.core), passage.innermost.ip.version
    for left in passage.whole:
        marked = "marked " * (left.packet.ip.ecn != passage.sent.ip.ecn)
        if not left.packet.checksum_ok:
            return wrong_checksum(left, f"a {marked}frame came out with")
        found, right = left.core[size - ICRC_SIZE : size], icrc(left.core[: size - ICRC_SIZE], version)
        if found != right:
            changed = [place for place in range(size) if left.core[place] != passage.core[place]]
            message = (
                f"a {marked}frame came out with a bad iCRC, {found.hex(' ')}; "
                f"its IP packet differs at bytes {changed[:8]}"
            )
            expected = f"no change that the iCRC covers; these bytes need iCRC {right.hex(' ')}"
            return Broken(message, expected, left.frame.number)
    return MET


def _lost_for_its_checksum(journey: Journey) -> bool:
    others_had_one = journey.alike and all(other.udp.checksum for other in journey.alike)
    return bool(journey.lost and not journey.passage.udp.checksum and others_had_one)


@rule("MRC-7.5.5.2-4", Journey)
def zero_udp_checksum_is_forwarded(journey: Journey) -> Outcome:
    passage = journey.passage
    if passage.udp.checksum or passage.odd_length or passage.innermost is not passage.sent:
        return None
    if _lost_for_its_checksum(journey):
        return missing(journey, f"an IPv{passage.sent.ip.version} frame with a zero UDP checksum")
    for left in passage.whole:
        if checksum := headers.UDP.unpack(left.core, passage.innermost.header_size).checksum:
            return Broken(
                f"a zero UDP checksum came out as 0x{checksum:04X}", "UDP checksum 0", left.frame.number
            )
    return MET if passage.whole else None


@rule("MRC-7.5.5.6-4", Journey)
def odd_lengths_are_forwarded(journey: Journey) -> Outcome:
    passage = journey.passage
    if not (passage.odd_length and journey.alike) or passage.course.way is Way.DECAPSULATED:
        return None
    what = "a frame that was trimmed upstream" if passage.already_trimmed else "a trim NACK"
    broken, start = missing(journey, what), passage.innermost.header_size
    for left in passage.exits:
        if left.core[start:] != passage.core[start:]:
            found, sent = altered(left.core[start:], passage.core[start:], "the UDP datagram")
            broken = Broken(f"{what} came out changed after its IP header: {found}", sent, left.frame.number)
        elif passage.already_trimmed and left.packet.ip.dscp != passage.sent.ip.dscp:
            broken = Broken(
                f"{what} came out with DSCP {left.packet.ip.dscp}",
                f"DSCP {passage.sent.ip.dscp}",
                left.frame.number,
            )
    if broken:
        return Broken(broken.message, broken.expected, broken.frame, warning=not journey.config.trimming)
    return MET if passage.exits else None


@rule("MRC-9.3-1", Journey)
def leaves_once_and_as_it_came(journey: Journey) -> Outcome:
    passage = journey.passage
    course, routed = passage.course, passage.course.way is Way.ROUTED
    if routed and not (passage.odd_length or _lost_for_its_checksum(journey)) and journey.lost:
        return missing(journey, "a frame")
    if routed and (broken := misdirected(passage, "a frame")):
        return broken
    if course.ports and len(passage.exits) > passage.copies:
        ports = ", ".join(str(left.port) for left in passage.exits)
        message = f"a frame came out {len(passage.exits)} times, of ports {ports}"
        return Broken(
            message, f"one frame for each that was sent: {passage.copies}", passage.exits[-1].frame.number
        )
    for left in passage.whole if course.way is not Way.DECAPSULATED else ():
        for name, before, after in (
            ("DSCP", passage.sent.ip.dscp, left.packet.ip.dscp),
            ("flow label", passage.sent.flow_label, left.packet.flow_label),
        ):
            if before != after:
                return Broken(f"{name} {before} came out as {after}", f"{name} {before}", left.frame.number)
    return MET if passage.whole else None


@rule("MRC-9.3-1", Stray)
def nothing_else_leaves(stray: Stray) -> Outcome:
    return Broken(
        f"port {stray.port} sent a frame from the tester's address that the tester did not send", "nothing"
    )


@rule("MRC-9.1-2", Journey)
def the_hop_field_alone_picks_the_port(journey: Journey) -> Outcome:
    passage, config = journey.passage, journey.config
    if passage.course.way is not Way.BY_HOP_FIELD:
        return None
    field = next(each for each in config.hop_fields if each.to == passage.sent.ip.dst)
    value = hop_value(field, passage.sent, port_high=config.port_high)
    return astray(journey, f"a frame with {value} in its hop field") or (MET if passage.whole else None)


@rule("MRC-9.3.3-1", Journey)
def ecmp_keeps_to_its_group(journey: Journey) -> Outcome:
    return astray(journey, "a frame for an ECMP group") if journey.passage.course.way is Way.HASHED else None


@rule("MRC-9.3.3-1", Spread)
def ecmp_is_steady_and_uses_every_path(spread: Spread) -> Outcome:
    egress_of = {port: egress for egress in spread.group.egresses for port in egress}
    taken: dict[object, tuple[Egress, Passage]] = {}
    repeats = 0
    for passage in spread.passages:
        for left in (each for each in passage.whole if each.port in egress_of):
            egress, first = taken.setdefault(passage.flow, (egress_of[left.port], passage))
            repeats += first is not passage
            if left.port not in egress:
                message = (
                    f"the EV of frame {first.frame.number} went by {named(list(egress))}, "
                    f"and later by port {left.port}"
                )
                return Broken(message, f"out of {named(list(egress))}", left.frame.number)
    if len(taken) < evs_to_reach(len(spread.group.egresses)):
        return None
    used = {egress for egress, _ in taken.values()}
    if unused := [port for port, egress in egress_of.items() if egress not in used]:
        return Broken(
            f"none of {len(taken)} EVs went by {named(unused)}", "some EVs on every path of the group"
        )
    return MET if repeats >= len(taken) else None


@rule("MRC-7.5.5.2-3", Trim)
def keeps_the_udp_length(trim: Trim) -> Outcome:
    passage, core = trim.passage, trim.exit.core
    if not trim.exit.cut or len(core) < passage.bth_start:
        return None
    length = headers.UDP.unpack(core, passage.innermost.header_size).length
    if length != passage.udp.length:
        return Broken(f"trimming changed the UDP length to {length}", f"UDP length {passage.udp.length}")
    return MET
