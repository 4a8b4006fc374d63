"""A switch's traffic classes, ECN marking and trimming: the rules.

To congest a switch, the tester holds one egress queue, offers it more frames than it can take, and
releases it. What comes out, and in what order, shows which frames the queue admitted and how deep it was
for each. Some rules judge that whole drained queue, and others each frame that was trimmed or forwarded.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.holds import ENOUGH_FRAMES, Hold
from mrc_conformance.judge.trackers.switch.observations import QueueDrained, TransitEnded, TrimSeen
from mrc_conformance.judge.trackers.switch.prediction import Forwarding
from mrc_conformance.judge.trackers.switch.thresholds import bounds, main_data_dscp
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_conformance.suite.shared.switching import altered, named, wrong_checksum
from mrc_spec import headers
from mrc_spec.constants import ECN_CONGESTED, WRITE_OPCODES
from mrc_spec.datagram import Datagram
from mrc_spec.device import Dscps
from mrc_spec.packets import Packet

_ECN_NAMES = ("Not-ECT", "ECT(1)", "ECT(0)", "CE")
_BTH_TO_TSETH = headers.BTH.size + headers.METH.size + headers.TSETH.size


def _holds_data(drained: QueueDrained) -> bool:
    """Returns whether the held queue was a data queue, and overflowed."""
    return drained.hold.dscp != drained.context.dscps.control and bool(drained.hold.overflow)


def _protected(dscps: Dscps) -> dict[int, str]:
    """Returns the names of the classes that are not to be trimmed, by DSCP."""
    return {dscps.no_trim: "no-trim", dscps.control: "control"}


def _exits(hold: Hold, transits: list[Transit]) -> list[tuple[Transit, Exit]]:
    """Returns the exits of these frames, except of any that may have queued behind the switch's own trims."""
    released = hold.released_after or 0
    stuck = [each.frame.number for each in hold.offered if any(t.frame.number > released for t in each.trims)]
    return [
        (each, left) for each in transits for left in each.exits if not stuck or each.frame.number < stuck[0]
    ]


def _overtaking(hold: Hold, exits: Iterable[tuple[Transit, Exit]], what: str) -> Outcome:
    """Judges whether these frames left ahead of the data that was queued before them.

    One that does is enough, since a class with a weighted share need not always go first.
    """
    judged = list(hold.overtaking(exits))
    if any(first for _, first in judged):
        return MET
    for left, _ in judged:
        return Violation(
            f"{what} waited behind all the data in a full queue",
            f"{what} ahead of the queued data",
            left.frame.number,
        )
    return None


@rule("MRC-7.5.5.1-6", TrimSeen)
def trimmed_frames_are_marked_so(trim: TrimSeen) -> Outcome:
    """A switch must not trim a frame with the no-trim DSCP.

    A frame that it trims must leave with the last-hop trimmed DSCP on a port that the profile lists as a
    last hop, and with the trimmed DSCP on any other. The DSCP is not judged on a frame that the switch
    decapsulates or that arrived trimmed. A trimmed control frame is left to MRC-7.5.5.1-4.
    """
    dscps, trimming = trim.context.dscps, trim.config.trimming
    before, after = trim.transit.sent.ip.dscp, trim.exit.packet.ip.dscp
    if name := _protected(dscps).get(before):
        if before == dscps.control:
            return None  # §7.5.5.1 spares that class only with a SHOULD, which is MRC-7.5.5.1-4.
        return Violation(f"a frame with the {name} DSCP was trimmed", "the frame whole, or nothing")
    if trim.transit.prediction.way is Forwarding.DECAPSULATED or trim.transit.already_trimmed:
        return None
    last_hop = trimming and trim.exit.port in trimming.last_hop_ports
    expected = dscps.trimmed_lasthop if last_hop else dscps.trimmed
    if after != expected:
        kind = "a last hop" if last_hop else "not a last hop"
        return Violation(
            f"a frame trimmed at port {trim.exit.port}, {kind}, has DSCP {after}", f"DSCP {expected}"
        )
    return MET


@rule("MRC-7.5.5.1-6", QueueDrained)
def other_classes_overflow_untrimmed(drained: QueueDrained) -> Outcome:
    """Only trimmable DSCPs may be trimmed.

    This rule can only pass, and does when a no-trim or control queue overflows and none of its frames
    comes out trimmed.
    """
    hold = drained.hold
    spared = hold.dscp in _protected(drained.context.dscps) and not any(each.trims for each in hold.offered)
    return MET if spared and hold.overflow else None


@rule("MRC-7.5.5.1-6", QueueDrained)
def trimmed_frames_go_first(drained: QueueDrained) -> Outcome:
    """Trimmed frames must travel in the high class, whether this switch or an earlier one trimmed them.

    For each of the two kinds, it is a violation if none overtakes any of the data that waited before it in
    a full queue. Only frames with at least eight data frames ahead are judged, and not those from upstream
    that may have queued behind the switch's own trims. The rule only warns unless control frames were seen
    to overtake, since the two may share a class whose priority is only a SHOULD.
    """
    hold = drained.hold
    if not _holds_data(drained):
        return None
    own = [(each, left) for each in hold.offered for left in each.trims]
    upstream = [
        each
        for each in hold.others
        if each.already_trimmed and each.prediction.way is not Forwarding.DECAPSULATED
    ]
    violation = violation_only(_overtaking(hold, own, "trimmed frames")) or violation_only(
        _overtaking(hold, _exits(hold, upstream), "frames that were trimmed upstream")
    )
    # Trimmed frames may share the control class, whose priority is only a SHOULD. So this fails only if
    # control frames did go first.
    return violation and replace(violation, warning=control_goes_first(drained) is not MET)


@rule("MRC-7.5.5.1-4", TrimSeen)
def control_is_not_trimmed(trim: TrimSeen) -> Outcome:
    """A switch should not trim a frame with the control DSCP.

    Cutting it short and giving it a trimmed DSCP both count as trimming.
    """
    is_control = trim.transit.sent.ip.dscp == trim.context.dscps.control
    return (
        Violation("a frame with the control DSCP was trimmed", "the frame whole, or nothing")
        if is_control
        else None
    )


@rule("MRC-7.5.5.1-4", QueueDrained)
def control_goes_first(drained: QueueDrained) -> Outcome:
    """The control class should have priority over data.

    While a data queue is full, it is a violation if four or more control frames are sent and all are lost,
    or if none overtakes any of the data that waited before it. One that overtakes is enough, since the
    class may have a weighted share. Order is judged only for frames that had at least eight data frames
    ahead and cannot have queued behind the switch's own trims.
    """
    hold = drained.hold
    control = [each for each in hold.others if each.sent.ip.dscp == drained.context.dscps.control]
    if not _holds_data(drained):
        return None
    late = [each for each in control if each.frame.number > hold.overflow[0].frame.number]
    if len(late) >= ENOUGH_FRAMES and not any(each.exits for each in late):
        message = f"{len(late)} control frames were all lost while a data queue was full"
        return Violation(message, "the control frames, from a queue of their own", late[0].frame.number)
    return _overtaking(hold, _exits(hold, control), "control frames")


@rule("MRC-7.5.5.1-4", QueueDrained)
def control_is_dropped_only_at_the_tail(drained: QueueDrained) -> Outcome:
    """The control class should not be subject to WRED.

    It is a violation if four or more control frames are dropped while their queue holds some frames, but
    under three quarters of the bytes that it went on to hold. The rule holds back unless the control queue
    overflowed and gave frames back.
    """
    hold = drained.hold
    if hold.dscp != drained.context.dscps.control or not (hold.overflow and hold.queued):
        return None
    depth, early, roomy = 0, [], hold.deepest * 3 // 4
    for transit in hold.offered:
        if hold.waited(transit):
            depth += transit.size
        elif not transit.exits and 0 < depth < roomy:
            early.append(transit)
    if len(early) >= ENOUGH_FRAMES:
        message = f"{len(early)} control frames were dropped from a queue that had room, as WRED drops them"
        return Violation(
            message, f"no drop until the queue holds about {hold.deepest} bytes", early[0].frame.number
        )
    return MET


@rule("MRC-7.5.5.1-5", QueueDrained)
def data_is_not_paused(drained: QueueDrained) -> Outcome:
    """Data classes should be best-effort, so a switch should send no PFC or other pause frame while a data
    queue is held and fills.

    A held control queue is not judged, and the rule never counts as a pass.
    """
    for pause in drained.hold.pauses if drained.hold.dscp != drained.context.dscps.control else ():
        return Violation(
            "the switch sent a pause frame when a data queue filled", "no pause frame", pause.number
        )
    return None


def _markable(transit: Transit) -> bool:
    return transit.sent.ip.ecn not in (0, ECN_CONGESTED)


def _marked(left: Exit) -> bool:
    return left.packet.ip.ecn == ECN_CONGESTED


def _zones(drained: QueueDrained) -> Iterator[list[tuple[Exit, int]]]:
    """Yields two lists of ECN-capable frames, each frame with the queue depth that it met.

    The first has those surely below the low threshold, and the second those surely above the high one.
    """
    hold, ecn = drained.hold, drained.config.ecn
    judged = ecn and hold.overflow and hold.dscp != drained.context.dscps.control
    met = (
        [(left, depth) for each, left, depth in hold.depths(ecn.at) if _markable(each)]
        if ecn and judged
        else []
    )
    low, high = bounds(ecn, hold.filler_size, drained.context.facts.leak_frames) if ecn else (0, 0)
    yield [(left, depth) for left, depth in met if depth < low]
    yield [(left, depth) for left, depth in met if depth > high]


def _marks(drained: QueueDrained) -> Outcome:
    """Judges whether the queue marked any frame, if it was surely deep enough to."""
    hold, (_, deep) = drained.hold, _zones(drained)
    if any(_markable(each) and _marked(left) for each, left in hold.queued) and hold.overflow:
        return MET
    if len(deep) < ENOUGH_FRAMES or (drained.config.ecn and drained.config.ecn.averaged):
        return None
    message = f"no frame with DSCP {hold.dscp} was marked, in a queue that held {hold.deepest} bytes"
    expected = "CE; if the switch marks by an average depth, set ecn.averaged"
    return Violation(message, expected, max(deep, key=lambda each: each[1])[0].frame.number)


@rule("MRC-9.3.1-3", QueueDrained)
def marks_under_congestion(drained: QueueDrained) -> Outcome:
    """A switch must mark ECN under congestion, which is judged on the trimmable class, or on the no-trim
    class if the switch does not trim.

    One ECN-capable frame that leaves a full queue with CE earns a pass. It is a violation if none does,
    though four or more met a depth surely above the high threshold. No violation is reported if the queue
    never overflowed, or if the profile gives no ECN thresholds or says that the switch marks by an average
    depth.
    """
    return (
        _marks(drained)
        if drained.hold.dscp == main_data_dscp(drained.config, drained.context.dscps)
        else None
    )


@rule("MRC-7.5.5.1-5", QueueDrained)
def each_data_class_is_marked(drained: QueueDrained) -> Outcome:
    """Every data class should be ECN-marked under congestion.

    One ECN-capable frame that leaves the class's full queue with CE earns a pass. It is a violation if
    none does, though four or more met a depth surely above the high threshold. No violation is reported if
    the queue never overflowed, or if the profile gives no ECN thresholds or says that the switch marks by
    an average depth.
    """
    return _marks(drained) if drained.hold.dscp != drained.context.dscps.control else None


@rule("MRC-9.3.1-13", QueueDrained)
def marks_between_the_thresholds(drained: QueueDrained) -> Outcome:
    """A data queue should mark no frame below its low ECN threshold, and every ECN-capable frame above its
    high one.

    Switches count cells and the tester bytes, so each threshold has a margin of a quarter of its value,
    two frames, and any frames that a held queue may leak. A pass needs frames on both sides. The rule
    holds back if the queue never overflowed, or if the profile gives no thresholds or says that the switch
    marks by an average depth.
    """
    ecn, (shallow, deep) = drained.config.ecn, _zones(drained)
    if ecn is None or ecn.averaged:
        return None
    for left, depth in shallow:
        if _marked(left):
            message = f"a frame was marked with {depth} bytes in the queue at its {ecn.at}"
            return Violation(message, f"no mark below {ecn.min_bytes} bytes", left.frame.number)
    for left, depth in deep:
        if not _marked(left):
            message = f"a frame was not marked with {depth} bytes in the queue at its {ecn.at}"
            return Violation(message, f"CE above {ecn.max_bytes} bytes", left.frame.number)
    return MET if shallow and deep else None


@rule("MRC-9.3.1-13", TransitEnded)
def marks_mean_congestion(ended_transit: TransitEnded) -> Outcome:
    """A switch should change a frame's ECN bits only from ECT to CE, and should not mark in an idle queue.

    A mark in an idle queue is not judged if the profile gives no thresholds, a low one of two such frames
    or less, or an average depth. The rule holds back for trimmed frames, and where decapsulation exposes
    an inner header with other ECN bits. It never counts as a pass.
    """
    transit, ecn = ended_transit.transit, ended_transit.config.ecn
    before = transit.prediction.expected.ip.ecn
    for left in transit.whole if before == transit.sent.ip.ecn else ():
        after, frame = left.packet.ip.ecn, left.frame.number
        if after != before and not (_markable(transit) and _marked(left)):
            return Violation(
                f"ECN bits {before:02b} came out as {after:02b}",
                f"ECN bits {before:02b}{', or CE' * _markable(transit)}",
                frame,
            )
        if (
            after != before
            and not transit.under_hold
            and ecn
            and not ecn.averaged
            and ecn.min_bytes > 2 * transit.size
        ):
            return Violation(
                "a frame was marked on its way through an idle queue",
                f"no mark below {ecn.min_bytes} bytes",
                frame,
            )
    return None


def _short_of_the_tseth(trim: TrimSeen) -> int:
    return trim.transit.bth_start + _BTH_TO_TSETH - len(trim.exit.core)


def _needed(trim: TrimSeen) -> int:
    """Returns the size that the frame would have if it were cut just after the TSETH."""
    link = trim.exit.size - trim.exit.packet.size
    transit = trim.transit
    return link + transit.prediction.expected.size - len(transit.core) + transit.bth_start + _BTH_TO_TSETH


@rule("MRC-7.5.3-10", TrimSeen)
def keeps_the_headers(trim: TrimSeen) -> Outcome:
    """A trimmed write should keep all its encapsulation and its headers through the BTH, METH and TSETH.

    Room for a TSETH is required whether or not the packet has one. Other opcodes are not judged, nor is a
    frame that was only given a trimmed DSCP and not cut.
    """
    content = trim.transit.frame.content
    if not (trim.exit.cut and isinstance(content, Packet) and content.bth.opcode in WRITE_OPCODES):
        return None
    if _short_of_the_tseth(trim) > 0:
        return Violation(
            f"a frame was trimmed to {trim.exit.size} bytes, and its TSETH ends at {_needed(trim)}",
            f"at least {_needed(trim)} bytes",
        )
    return MET


@rule("MRC-7.5.3-12", TrimSeen)
def only_under_congestion(trim: TrimSeen) -> Outcome:
    """A switch must trim a packet only when its queue does not admit it.

    A frame that comes out cut short, or newly given a trimmed DSCP, is a violation if it was sent while
    the tester held no queue.
    """
    if trim.transit.under_hold:
        return None
    return Violation("a frame was trimmed on its way to an idle queue", "the frame whole")


@rule("MRC-7.5.3-12", QueueDrained)
def trims_what_it_cannot_admit(drained: QueueDrained) -> Outcome:
    """A switch must trim a trimmable packet that its queue does not admit, and one trimmed frame from a
    full queue earns a pass.

    Refused frames no longer than the trim size plus its margin may simply be dropped. If none comes out
    trimmed, that fails only if frames trimmed upstream got through meanwhile, which shows that the trimmed
    class had room. It only warns if those were lost too, and the rule holds back if none were sent.
    """
    hold, trimming = drained.hold, drained.config.trimming
    # A frame that is too short to be trimmed may be dropped, and so may any single trimmed frame.
    refused = [each for each in hold.overflow if trimming and each.size > trimming.size + trimming.margin]
    if hold.dscp != drained.context.dscps.trimmable or not refused:
        return None
    if any(each.trims for each in hold.offered):
        return MET
    message = f"the full queue refused {len(refused)} trimmable frames, and none came out trimmed"
    expected, frame = f"trimmed frames on {named(list(hold.ports))}", refused[0].frame.number
    monitors = [each for each in hold.others if each.already_trimmed and each.frame.number > frame]
    if any(each.exits for each in monitors):
        return Violation(message, expected, frame)
    doubt = "the trimmed class had no room either, as when the queue takes all of a shared buffer"
    return Violation(f"{message}; {doubt}", expected, frame, warning=True) if monitors else None


@rule("MRC-7.5.3-13", TrimSeen)
def keeps_the_trim_size(trim: TrimSeen) -> Outcome:
    """A trimmed frame must keep at least the declared trim size less its margin, or all of a shorter
    frame, and must be no longer than the original.

    Headers or tags that the switch adds or removes may count before the cut or after it. A frame that
    keeps more than the trim size and more than its headers through the TSETH, by over the margin, only
    warns. A pass needs a frame that was really cut.
    """
    transit, size, trimming = trim.transit, trim.exit.size, trim.config.trimming
    assert trimming
    original = size - trim.exit.packet.size + transit.prediction.expected.size
    # Headers and tags may come off, or go on, before the cut or after it.
    removed, added = max(transit.size - original, 0), max(original - transit.size, 0)
    declared = f"{trimming.size} bytes, give or take {trimming.margin}"
    if size > original + removed:
        return Violation(
            f"trimming made a frame of {original} bytes {size} long", f"at most {original + removed} bytes"
        )
    if size < min(trimming.size - trimming.margin - removed, original):
        return Violation(f"a frame of {original} bytes was trimmed to {size}", declared)
    if size > max(trimming.size, _needed(trim)) + trimming.margin + added:
        return Violation(
            f"a frame was trimmed to {size} bytes, more than is declared", declared, warning=True
        )
    return MET if trim.exit.cut else None


def _without_udp_length(packet: Datagram, core_start: int, header_size: int) -> bytes:
    """Returns the IP payload with its UDP length field zeroed, so that other bytes keep their offsets."""
    start, payload = core_start + header_size - packet.header_size + 4, packet.payload
    return (payload[:start] + bytes(2) + payload[start + 2 :])[: len(payload)]


def _addresses(packet: Datagram) -> str:
    return f"from {ip_address(packet.ip.src)} to {ip_address(packet.ip.dst)}"


@rule("MRC-7.5.3-14", TrimSeen)
def changes_nothing_else(trim: TrimSeen) -> Outcome:
    """Trimming should change only the DSCP, length and checksum of the outermost IP header.

    The addresses, flow label, protocol and all the bytes kept after that header should be as in a frame
    forwarded whole. The hop limit is compared only if a whole frame of the same flow shows what it should
    be, and the UDP length and ECN bits are left to MRC-7.5.5.2-3 and MRC-7.5.3-16. A pass needs a frame
    that was really cut.
    """
    transit, packet = trim.transit, trim.exit.packet
    expected = transit.prediction.expected
    place = expected.size - len(transit.core), transit.innermost.header_size
    if (packet.ip.src, packet.ip.dst) != (expected.ip.src, expected.ip.dst):
        message = (
            f"a trimmed frame came out with other addresses than a whole one would: {_addresses(packet)}"
        )
        return Violation(message, _addresses(expected))
    if (packet.flow_label, packet.protocol) != (expected.flow_label, expected.protocol):
        return Violation(
            f"trimming changed the flow label or the protocol, to {packet.flow_label} and {packet.protocol}",
            f"flow label {expected.flow_label} and protocol {expected.protocol}",
        )
    kept, whole = _without_udp_length(packet, *place), _without_udp_length(expected, *place)
    if not whole.startswith(kept):
        found, sent = altered(kept, whole, "its payload")
        return Violation(f"trimming changed bytes after the outermost IP header: {found}", sent)
    usual = {
        left.packet.hops
        for other in trim.alike
        if other.sent.hops == transit.sent.hops
        for left in other.whole
    }
    if usual and packet.hops not in usual:
        return Violation(
            f"a trimmed frame left with hop limit {packet.hops}, and a whole one with {min(usual)}",
            f"hop limit {min(usual)}",
        )
    return MET if trim.exit.cut else None


@rule("MRC-7.5.3-15", TrimSeen)
def corrects_the_ip_header(trim: TrimSeen) -> Outcome:
    """A trimmed frame's IP length must match the bytes that are left, and its IPv4 header checksum must be
    valid.

    A length left at its original value only warns (reading R26), and so does any wrong IPv6 payload
    length, for which the requirement is inferred. The checksum is judged only if the length is right. A
    pass needs a frame that was really cut.
    """
    packet = trim.exit.packet
    ip, present = packet.ip, packet.ip.length - packet.missing
    if packet.missing > 0 and ip.length == trim.transit.prediction.expected.ip.length:
        message = f"a trimmed frame still has IP length {ip.length}, for {present} bytes (reading R26)"
        return Violation(message, f"IP length {present}", warning=True)
    if packet.missing:
        message = f"a trimmed frame has IP length {ip.length}, for {present} bytes"
        return Violation(message, f"IP length {present}", warning=ip.version == 6)
    if not packet.checksum_ok:
        return wrong_checksum(trim.exit, "a trimmed frame has")
    return MET if trim.exit.cut else None


@rule("MRC-7.5.3-16", TrimSeen)
def keeps_the_ecn_bits(trim: TrimSeen) -> Outcome:
    """A trimmed frame should keep the ECN bits that it arrived with, so it should not be marked either.

    The rule holds back for a frame that the switch decapsulates.
    """
    before, after = trim.transit.sent.ip.ecn, trim.exit.packet.ip.ecn
    if trim.transit.prediction.way is Forwarding.DECAPSULATED:
        return None
    if before == after:
        return MET
    return Violation(f"trimming made {_ECN_NAMES[before]} into {_ECN_NAMES[after]}", _ECN_NAMES[before])


@rule("MRC-7.5.3-17", TrimSeen)
def keeps_to_the_path(trim: TrimSeen) -> Outcome:
    """A trimmed frame should leave by the path that whole frames of its flow take; a LAG counts as one
    path.

    The rule holds back unless such a frame, sent while no queue was held, has shown that path.
    """
    taken = {left.port for other in trim.alike for left in other.whole}
    # A LAG is one path, whichever member a frame takes.
    path = [port for egress in trim.transit.prediction.egresses if taken & set(egress) for port in egress]
    if path and trim.exit.port not in path:
        return Violation(
            f"a trimmed frame left by port {trim.exit.port}, and its flow goes by {named(path)}",
            f"out of {named(path)}",
        )
    return MET if path else None


@rule("MRC-7.5.3-18", TransitEnded)
def the_trimmed_dscp_survives_decapsulation(ended_transit: TransitEnded) -> Outcome:
    """A trimmed frame should still have a trimmed DSCP, ordinary or last-hop, once the switch has removed
    its SRv6 header.

    This applies whether this switch or an earlier one trimmed it. Discarding a frame that arrived trimmed
    is a violation too, but only if no queue was held and whole frames of the same flow got through.
    """
    transit, dscps = ended_transit.transit, ended_transit.context.dscps
    if transit.prediction.way is not Forwarding.DECAPSULATED:
        return None
    if transit.already_trimmed and ended_transit.lost and ended_transit.alike:
        return Violation("a trimmed frame was discarded at decapsulation", "the frame, with a trimmed DSCP")
    short = transit.exits if transit.already_trimmed else transit.trims
    for left in short:
        if left.packet.ip.dscp not in (dscps.trimmed, dscps.trimmed_lasthop):
            message = (
                f"a frame left decapsulated and cut short, with DSCP {left.packet.ip.dscp}, "
                "so its responder cannot know that it was trimmed"
            )
            return Violation(message, "a trimmed DSCP", left.frame.number)
    return MET if short else None
