"""How a switch forwards a frame: the rules."""

from mrc_conformance.judge.assumptions import REPLY_TIMEOUT
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.observations import Spread, Stray, TransitEnded, TrimSeen
from mrc_conformance.judge.trackers.switch.prediction import Forwarding, hop_value
from mrc_conformance.judge.trackers.switch.spread import evs_to_reach
from mrc_conformance.judge.trackers.switch.transits import Transit
from mrc_conformance.suite.shared.switching import (
    altered,
    lost_or_misdirected,
    misdirected,
    missing,
    named,
    wrong_checksum,
)
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE, icrc
from mrc_spec.switches import Egress


@rule("MRC-6.2.2.1-5", TransitEnded)
def checksums_survive(ended_transit: TransitEnded) -> Outcome:
    """A frame that a switch forwards whole, marked or not, must still have a valid iCRC and IPv4 header
    checksum.

    It is also a violation if a switch that does not trim cuts a frame short while no queue is held. The
    checksums of trimmed frames are not judged here, and neither is a frame that is lost.
    """
    transit = ended_transit.transit
    for left in transit.trims if not (ended_transit.config.trimming or transit.under_hold) else ():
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


def _lost_for_its_checksum(ended_transit: TransitEnded) -> bool:
    """Returns whether a frame with a zero UDP checksum was lost, and its flow got through only with one."""
    others_had_one = ended_transit.alike and all(other.udp.checksum for other in ended_transit.alike)
    return bool(ended_transit.lost and not ended_transit.transit.udp.checksum and others_had_one)


@rule("MRC-7.5.5.2-4", TransitEnded)
def zero_udp_checksum_is_forwarded(ended_transit: TransitEnded) -> Outcome:
    """Every MRC packet has a zero UDP checksum, so a switch must forward such a frame with the checksum
    still zero, over IPv6 too.

    A loss counts only if frames of the same flow got through with a checksum, and none without. The rule
    holds back for encapsulated frames, and for those whose UDP length is not their own.
    """
    transit = ended_transit.transit
    if transit.udp.checksum or transit.odd_length or transit.innermost is not transit.sent:
        return None
    if _lost_for_its_checksum(ended_transit):
        return missing(ended_transit, f"an IPv{transit.sent.ip.version} frame with a zero UDP checksum")
    for left in transit.whole:
        if checksum := headers.UDP.unpack(left.core, transit.innermost.header_size).checksum:
            return Violation(
                f"a zero UDP checksum came out as 0x{checksum:04X}", "UDP checksum 0", left.frame.number
            )
    return MET if transit.whole else None


@rule("MRC-7.5.5.6-4", TransitEnded)
def odd_lengths_are_forwarded(ended_transit: TransitEnded) -> Outcome:
    """A trim NACK, or a frame that was trimmed upstream, must be forwarded though its UDP length is not
    its own.

    Everything after its innermost IP header must be unchanged, and a trimmed frame must keep its DSCP. For
    a switch that does not trim, a violation only warns. The rule holds back unless ordinary frames of the
    same flow got through, and for a frame that the switch decapsulates.
    """
    transit = ended_transit.transit
    if not (transit.odd_length and ended_transit.alike) or transit.prediction.way is Forwarding.DECAPSULATED:
        return None
    what = "a frame that was trimmed upstream" if transit.already_trimmed else "a trim NACK"
    violation, start = missing(ended_transit, what), transit.innermost.header_size
    for left in transit.exits:
        if left.core[start:] != transit.core[start:]:
            found, sent = altered(left.core[start:], transit.core[start:], "the UDP datagram")
            violation = Violation(
                f"{what} came out changed after its IP header: {found}", sent, left.frame.number
            )
        elif transit.already_trimmed and left.packet.ip.dscp != transit.sent.ip.dscp:
            violation = Violation(
                f"{what} came out with DSCP {left.packet.ip.dscp}",
                f"DSCP {transit.sent.ip.dscp}",
                left.frame.number,
            )
    if violation:
        return Violation(
            violation.message, violation.expected, violation.frame, warning=not ended_transit.config.trimming
        )
    return MET if transit.exits else None


@rule("MRC-9.3-1", TransitEnded)
def leaves_once_and_as_it_came(ended_transit: TransitEnded) -> Outcome:
    """A frame should leave once, by the port that its route names, with its DSCP and flow label unchanged.

    Loss and the choice of port are judged here only for plain routes, and a loss does not count while a
    queue is held or if the port is not known to work. A loss that a zero UDP checksum or an untrue UDP
    length may explain is left to other requirements. The DSCP and flow label are not judged on a frame
    that the switch trims or decapsulates.
    """
    transit = ended_transit.transit
    prediction, routed = transit.prediction, transit.prediction.way is Forwarding.ROUTED
    if routed and not (transit.odd_length or _lost_for_its_checksum(ended_transit)) and ended_transit.lost:
        return missing(ended_transit, "a frame")
    if routed and (violation := misdirected(transit, "a frame")):
        return violation
    if prediction.ports and len(transit.exits) > transit.copies:
        ports = ", ".join(str(left.port) for left in transit.exits)
        message = f"a frame came out {len(transit.exits)} times, of ports {ports}"
        return Violation(
            message, f"one frame for each that was sent: {transit.copies}", transit.exits[-1].frame.number
        )
    for left in transit.whole if prediction.way is not Forwarding.DECAPSULATED else ():
        for name, before, after in (
            ("DSCP", transit.sent.ip.dscp, left.packet.ip.dscp),
            ("flow label", transit.sent.flow_label, left.packet.flow_label),
        ):
            if before != after:
                return Violation(
                    f"{name} {before} came out as {after}", f"{name} {before}", left.frame.number
                )
    return MET if transit.whole else None


@rule("MRC-9.3-1", TransitEnded, assumes=(REPLY_TIMEOUT,))
def no_frame_waits_for_the_next(ended_transit: TransitEnded) -> Outcome:
    """A frame should leave a queue that is not held, without another frame having to arrive behind it.

    It is a violation to come out only after the reply timeout, when the tester has sent it again, and then
    once for each copy. The rule holds back until the flow has got through, since a switch may keep a frame
    while it resolves the next hop.
    """
    transit = ended_transit.transit
    if transit.under_hold or transit.copies < 2 or len(transit.exits) != transit.copies:
        return None
    if not any(each.exits[0].frame.number < transit.frame.number for each in ended_transit.alike):
        return None
    return Violation(
        "a frame stayed in the switch until more were sent",
        "the frame at once",
        transit.exits[0].frame.number,
    )


@rule("MRC-9.3-1", Stray)
def nothing_else_leaves(stray: Stray) -> Outcome:
    """A switch should forward only what it was sent.

    A frame that comes out with the tester's source address, and matches none that the tester sent, is a
    violation.
    """
    return Violation(
        f"port {stray.port} sent a frame from the tester's address that the tester did not send", "nothing"
    )


@rule("MRC-9.1-2", TransitEnded)
def the_hop_field_alone_picks_the_port(ended_transit: TransitEnded) -> Outcome:
    """With structured EVs, a frame must leave by the port that is configured for the value in the switch's
    hop field, whatever the rest of the EV holds.

    A loss is a violation too, unless a queue was held or that port is not known to work. A value with no
    configured port cannot cause a violation.
    """
    transit, config = ended_transit.transit, ended_transit.config
    if transit.prediction.way is not Forwarding.BY_HOP_FIELD:
        return None
    field = next(each for each in config.hop_fields if each.to == transit.sent.ip.dst)
    value = hop_value(field, transit.sent, port_high=config.port_high)
    return lost_or_misdirected(ended_transit, f"a frame with {value} in its hop field") or (
        MET if transit.whole else None
    )


@rule("MRC-9.3.3-1", TransitEnded)
def ecmp_keeps_to_its_group(ended_transit: TransitEnded) -> Outcome:
    """A frame for an ECMP group should leave by a port of that group.

    A loss is a violation too, unless a queue was held or one of the group's ports is not known to work.
    The rule never counts as a pass.
    """
    return (
        lost_or_misdirected(ended_transit, "a frame for an ECMP group")
        if ended_transit.transit.prediction.way is Forwarding.HASHED
        else None
    )


@rule("MRC-9.3.3-1", Spread)
def ecmp_is_steady_and_uses_every_path(spread: Spread) -> Outcome:
    """ECMP should keep each EV on one path, and spread different EVs over all the paths of the group; a
    LAG counts as one path.

    An unused path is a violation only after so many EVs that an even hash would leave one unused less than
    once in 10^9. A pass also needs as many frames that repeat an EV as there are EVs. Frames sent while a
    queue was held are not judged.
    """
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
    """Trimming must leave the UDP length field at its original value.

    The rule holds back for a frame that was only given a trimmed DSCP and not cut, or that was cut before
    the end of its UDP header.
    """
    transit, core = trim.transit, trim.exit.core
    if not trim.exit.cut or len(core) < transit.bth_start:
        return None
    length = headers.UDP.unpack(core, transit.innermost.header_size).length
    if length != transit.udp.length:
        return Violation(f"trimming changed the UDP length to {length}", f"UDP length {transit.udp.length}")
    return MET
