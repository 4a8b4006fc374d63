"""Builds the timeline of the frames that entered and left a switch around a finding."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Finding
from mrc_conformance.judge.notation import describe
from mrc_conformance.report.timeline import abridged, frame_line, note_line
from mrc_spec.constants import ETHERTYPE_MAC_CONTROL
from mrc_spec.datagram import Datagram, untag
from mrc_spec.packets import Packet

_NEIGHBOURS = 1  # frames shown on each side of those that matter


def _psn(frame: trace.Frame) -> int | None:
    return frame.content.bth.psn if isinstance(frame.content, Packet) else None


def _text(frame: trace.Frame, first_psn: int | None) -> str:
    if untag(frame.data)[1] == ETHERTYPE_MAC_CONTROL:
        return f"PAUSE          port {frame.port}"
    content, details = frame.content, [f"port {frame.port}"]
    name = (
        describe(content, first_psn) if isinstance(content, Packet) else f"malformed      {len(frame.data)} B"
    )
    if packet := Datagram.of_frame(frame.data):
        details += [f"to {ip_address(packet.ip.dst)}", f"hops {packet.hops}", f"DSCP {packet.ip.dscp}"]
        details += [f"SRH {srh.segments_left} left"] if (srh := packet.srh) else []
        details += [f"EV {packet.flow_label:05x}:{udp.sport:04x}"] if (udp := packet.udp) else []
    return "  ".join([name, *details])


def switch_timeline(events: Sequence[trace.Event], finding: Finding) -> list[str]:
    frames = [event for event in events if isinstance(event, trace.Frame)]
    decisive = next((frame for frame in frames if frame.number == finding.frame), None)
    tag, first_psn = decisive and _psn(decisive), _psn(frames[0]) if frames else None
    own = {frame.number for frame in frames if frame is decisive or (tag is not None and _psn(frame) == tag)}
    wanted = {number + step for number in own for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}

    def lines() -> Iterator[str | None]:
        for event in events:
            if isinstance(event, trace.Frame) and (not event.sentinel or event.number in wanted):
                yield frame_line(event, _text(event, first_psn)) if event.number in wanted else None
            elif isinstance(event, trace.QueueHeld | trace.QueueReleased):
                verb = "held" if isinstance(event, trace.QueueHeld) else "released"
                yield note_line(f"{verb:<17} DSCP {event.dscp} on port {', '.join(map(str, event.ports))}")

    return abridged(lines(), finding)
