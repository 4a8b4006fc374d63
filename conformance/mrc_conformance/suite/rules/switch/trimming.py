"""Trimming (§7.5.3, §7.5.5.1, §7.5.5.2; Ultra Ethernet §4.1)."""

from ipaddress import ip_address

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.switch.course import Way
from mrc_conformance.judge.trackers.switch.observations import Jam, Journey, Trim
from mrc_conformance.suite.rules.switch.alterations import altered, wrong_checksum
from mrc_conformance.suite.rules.switch.whereabouts import named
from mrc_spec import headers
from mrc_spec.constants import WRITE_OPCODES
from mrc_spec.datagram import Datagram
from mrc_spec.packets import Packet

_ECN_NAMES = ("Not-ECT", "ECT(1)", "ECT(0)", "CE")
_BTH_TO_TSETH = headers.BTH.size + headers.METH.size + headers.TSETH.size


def _short_of_the_tseth(trim: Trim) -> int:
    return trim.passage.bth_start + _BTH_TO_TSETH - len(trim.exit.core)


def _needed(trim: Trim) -> int:
    """The size of the frame, were it cut just after the TSETH."""
    link = trim.exit.size - trim.exit.packet.size
    passage = trim.passage
    return link + passage.course.expected.size - len(passage.core) + passage.bth_start + _BTH_TO_TSETH


@rule("MRC-7.5.3-10", Trim)
def keeps_the_headers(trim: Trim) -> Outcome:
    content = trim.passage.frame.content
    if not (trim.exit.cut and isinstance(content, Packet) and content.bth.opcode in WRITE_OPCODES):
        return None
    if _short_of_the_tseth(trim) > 0:
        return Broken(
            f"a frame was trimmed to {trim.exit.size} bytes, and its TSETH ends at {_needed(trim)}",
            f"at least {_needed(trim)} bytes",
        )
    return MET


@rule("MRC-7.5.3-12", Trim)
def only_under_congestion(trim: Trim) -> Outcome:
    if trim.passage.under_hold:
        return None
    return Broken("a frame was trimmed on its way to an idle queue", "the frame whole")


@rule("MRC-7.5.3-12", Jam)
def trims_what_it_cannot_admit(jam: Jam) -> Outcome:
    hold, trimming = jam.hold, jam.config.trimming
    # A frame that is short already may be dropped, and so may any one trimmed frame.
    refused = [each for each in hold.overflow if trimming and each.size > trimming.size + trimming.margin]
    if hold.dscp != jam.context.dscps.trimmable or not refused:
        return None
    if any(each.trims for each in hold.offered):
        return MET
    message = f"the full queue refused {len(refused)} trimmable frames, and none came out trimmed"
    expected, frame = f"trimmed frames on {named(list(hold.ports))}", refused[0].frame.number
    witnesses = [each for each in hold.others if each.already_trimmed and each.frame.number > frame]
    if any(each.exits for each in witnesses):
        return Broken(message, expected, frame)
    doubt = "the trimmed class had no room either, as when the queue takes all of a shared buffer"
    return Broken(f"{message}; {doubt}", expected, frame, warning=True) if witnesses else None


@rule("MRC-7.5.3-13", Trim)
def keeps_the_trim_size(trim: Trim) -> Outcome:
    passage, size, trimming = trim.passage, trim.exit.size, trim.config.trimming
    assert trimming
    original = size - trim.exit.packet.size + passage.course.expected.size
    # Headers and tags may come off, or go on, before the cut or after it.
    removed, added = max(passage.size - original, 0), max(original - passage.size, 0)
    declared = f"{trimming.size} bytes, give or take {trimming.margin}"
    if size > original + removed:
        return Broken(
            f"trimming made a frame of {original} bytes {size} long", f"at most {original + removed} bytes"
        )
    if size < min(trimming.size - trimming.margin - removed, original):
        return Broken(f"a frame of {original} bytes was trimmed to {size}", declared)
    if size > max(trimming.size, _needed(trim)) + trimming.margin + added:
        return Broken(f"a frame was trimmed to {size} bytes, more than is declared", declared, warning=True)
    return MET if trim.exit.cut else None


def _without_udp_length(packet: Datagram, core_start: int, header_size: int) -> bytes:
    """Zeros stand in for it, so that the other bytes keep their offsets."""
    start, payload = core_start + header_size - packet.header_size + 4, packet.payload
    return (payload[:start] + bytes(2) + payload[start + 2 :])[: len(payload)]


def _addresses(packet: Datagram) -> str:
    return f"from {ip_address(packet.ip.src)} to {ip_address(packet.ip.dst)}"


@rule("MRC-7.5.3-14", Trim)
def changes_nothing_else(trim: Trim) -> Outcome:
    passage, packet = trim.passage, trim.exit.packet
    expected = passage.course.expected
    place = expected.size - len(passage.core), passage.innermost.header_size
    if (packet.ip.src, packet.ip.dst) != (expected.ip.src, expected.ip.dst):
        message = (
            f"a trimmed frame came out with other addresses than a whole one would: {_addresses(packet)}"
        )
        return Broken(message, _addresses(expected))
    if (packet.flow_label, packet.protocol) != (expected.flow_label, expected.protocol):
        return Broken(
            f"trimming changed the flow label or the protocol, to {packet.flow_label} and {packet.protocol}",
            f"flow label {expected.flow_label} and protocol {expected.protocol}",
        )
    kept, whole = _without_udp_length(packet, *place), _without_udp_length(expected, *place)
    if not whole.startswith(kept):
        found, sent = altered(kept, whole, "its payload")
        return Broken(f"trimming changed bytes after the outermost IP header: {found}", sent)
    usual = {
        left.packet.hops
        for other in trim.alike
        if other.sent.hops == passage.sent.hops
        for left in other.whole
    }
    if usual and packet.hops not in usual:
        return Broken(
            f"a trimmed frame left with hop limit {packet.hops}, and a whole one with {min(usual)}",
            f"hop limit {min(usual)}",
        )
    return MET if trim.exit.cut else None


@rule("MRC-7.5.3-15", Trim)
def corrects_the_ip_header(trim: Trim) -> Outcome:
    packet = trim.exit.packet
    ip, present = packet.ip, packet.ip.length - packet.missing
    if packet.missing > 0 and ip.length == trim.passage.course.expected.ip.length:
        message = f"a trimmed frame still has IP length {ip.length}, for {present} bytes (reading R26)"
        return Broken(message, f"IP length {present}", warning=True)
    if packet.missing:
        message = f"a trimmed frame has IP length {ip.length}, for {present} bytes"
        return Broken(message, f"IP length {present}", warning=ip.version == 6)
    if not packet.checksum_ok:
        return wrong_checksum(trim.exit, "a trimmed frame has")
    return MET if trim.exit.cut else None


@rule("MRC-7.5.3-16", Trim)
def keeps_the_ecn_bits(trim: Trim) -> Outcome:
    before, after = trim.passage.sent.ip.ecn, trim.exit.packet.ip.ecn
    if trim.passage.course.way is Way.DECAPSULATED:
        return None
    if before == after:
        return MET
    return Broken(f"trimming made {_ECN_NAMES[before]} into {_ECN_NAMES[after]}", _ECN_NAMES[before])


@rule("MRC-7.5.3-17", Trim)
def keeps_to_the_path(trim: Trim) -> Outcome:
    taken = {left.port for other in trim.alike for left in other.whole}
    # A LAG is one path, whichever member a frame takes.
    path = [port for egress in trim.passage.course.egresses if taken & set(egress) for port in egress]
    if path and trim.exit.port not in path:
        return Broken(
            f"a trimmed frame left by port {trim.exit.port}, and its flow goes by {named(path)}",
            f"out of {named(path)}",
        )
    return MET if path else None


@rule("MRC-7.5.3-18", Journey)
def the_trimmed_dscp_survives_decapsulation(journey: Journey) -> Outcome:
    passage, dscps = journey.passage, journey.context.dscps
    if passage.course.way is not Way.DECAPSULATED:
        return None
    if passage.already_trimmed and journey.lost and journey.alike:
        return Broken("a trimmed frame was discarded at decapsulation", "the frame, with a trimmed DSCP")
    short = passage.exits if passage.already_trimmed else passage.trims
    for left in short:
        if left.packet.ip.dscp not in (dscps.trimmed, dscps.trimmed_lasthop):
            message = (
                f"a frame left decapsulated and cut short, with DSCP {left.packet.ip.dscp}, "
                "so its responder cannot know that it was trimmed"
            )
            return Broken(message, "a trimmed DSCP", left.frame.number)
    return MET if short else None


@rule("MRC-7.5.5.2-3", Trim)
def keeps_the_udp_length(trim: Trim) -> Outcome:
    passage, core = trim.passage, trim.exit.core
    if not trim.exit.cut or len(core) < passage.bth_start:
        return None
    length = headers.UDP.unpack(core, passage.innermost.header_size).length
    if length != passage.udp.length:
        return Broken(f"trimming changed the UDP length to {length}", f"UDP length {passage.udp.length}")
    return MET
