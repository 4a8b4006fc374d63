"""Builds the timeline of the events that lead to a finding, with PSNs relative to the connection's first."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Finding
from mrc_conformance.judge.notation import describe
from mrc_spec.constants import ENDPOINT_QPN
from mrc_spec.decode import FrameError
from mrc_spec.device import Queue
from mrc_spec.evs import EvEvent
from mrc_spec.packets import Ack, Nack, Sack

_LAST_LINES = 12
_NO_NUMBER = " " * 4
_EXPECTED = f"{_NO_NUMBER}  expected          "
_FRAME_LINE = re.compile(r" *(\d+)  (?:tester|requestor) (->|<-) (?:device|responder)  (.*)")
TEST_ENDS, CAPTURE_ENDS = ("tester", "device"), ("requestor", "responder")


class TimelineRow(NamedTuple):
    text: str
    frame: int | None = None
    from_device: bool = False


def steps(lines: Sequence[str]) -> list[TimelineRow]:
    """Parses a stored timeline into rows, leaving out the line that says what was expected."""
    return [
        TimelineRow(frame[3], int(frame[1]), frame[2] == "<-")
        if (frame := _FRAME_LINE.match(line))
        else TimelineRow(line.strip())
        for line in lines
        if not line.startswith(_EXPECTED)
    ]


def timeline(events: Sequence[trace.Event], finding: Finding, *, msb_first: bool) -> list[str]:
    connected = [event for event in events if isinstance(event, trace.Connected)]
    told = [event for event in events[: finding.position + 1] if not getattr(event, "sentinel", False)]
    lines = [
        (event, line) for event in told if (line := _line(event, connected, msb_first, event is told[-1]))
    ]
    return abridged(
        (
            line
            if place >= len(lines) - _LAST_LINES or getattr(event, "number", 0) == finding.frame
            else None
            for place, (event, line) in enumerate(lines)
        ),
        finding,
    )


def abridged(lines: Iterable[str | None], finding: Finding) -> list[str]:
    """Replaces each run of None before a line with a count, and appends what the finding expected."""
    shown, skipped = [], 0
    for line in lines:
        if line and skipped:
            shown.append(note_line(f"({skipped} more)"))
        shown += [line] if line else []
        skipped = 0 if line else skipped + 1
    return [*shown, expected_line(finding.expected)] if finding.expected else shown


def frame_line(frame: trace.Frame, text: str, ends: tuple[str, str] = TEST_ENDS) -> str:
    return f"{frame.number:4}  {ends[0]} {'<-' if frame.from_device else '->'} {ends[1]}  {text}"


def expected_line(text: str) -> str:
    return _EXPECTED + text


def note_line(text: str) -> str:
    return f"{_NO_NUMBER}  {text}"


def _line(
    event: trace.Event, connected: list[trace.Connected], msb_first: bool, decisive: bool
) -> str | None:
    if isinstance(event, trace.Frame):
        return frame_line(event, _frame(event, connected, msb_first))
    text = None
    match event:
        case trace.Settled(silence, pinged):
            time = f"{silence / 1e6:g} ms" if silence < 10**9 else f"{silence / 1e9:,.1f} s"
            if pinged:
                text = f"(a sentinel was answered; then {time} passed, and another was)"
            else:
                text = f"({time} passed, in which the tester sent nothing)"
        case trace.Completed(completion):
            immediate = "" if completion.immediate is None else f"  imm 0x{completion.immediate:08X}"
            work = f"  work request {completion.wr_id}" if completion.queue is Queue.SEND else ""
            text = f"completion        {completion.status}{immediate}{work}"
        case trace.WritePosted(_, request):
            kind = "Write" if request.immediate is None else "WriteIMM"
            text = f"posted            {kind}  {request.length} B  work request {request.wr_id}"
        case trace.Quiesced(_, silent):
            text = (
                "(the device fell silent)" if silent else "(the device had the settle time, and kept sending)"
            )
        case trace.PathsChanged(_, paths, trouble):
            text = (
                f"network           {len(paths)} of its EVs {trouble}"
                if trouble
                else "network           mended"
            )
        case trace.EvStateSet(_, ev, state):
            text = f"configured        EV {ev.value.hex()} on port {ev.port} {state}"
        case trace.Notified(EvEvent(_, ev, state)):
            text = f"event             EV {ev.value.hex()} on port {ev.port} {state}"
        case trace.UnsupportedPosted(_, operation, refused):
            text = f"posted            {operation}  {'refused' if refused else 'accepted'}"
        case trace.EvProfileOffered(profile, refused) if decisive:
            text = f"configured        {profile.format} EV profile  {'refused' if refused else 'accepted'}"
        case trace.CapabilityTried(capability, str()):
            text = f"configured        {capability}  refused"
        case trace.RefusalArmed(_, refusal):
            text = f"hook              the next write meets {refusal}"
        case trace.ReceivedBytesPreset(_, rcvd_bytes):
            text = f"hook              rcvd_bytes {rcvd_bytes}"
        case trace.QpUnready(qpn, destroyed):
            text = f"QP 0x{qpn:06X} is {'destroyed' if destroyed else 'created, and not connected'}"
        case trace.MemoryFreed():
            text = "the region is deregistered"
        case trace.PenaltySet(_, penalty):
            text = f"hook              penalty {penalty}"
        case trace.Configured(setting, value):
            text = f"configured        {setting} = {value}"
        case trace.PortSet(port, enabled):
            text = f"configured        port {port} {'enabled' if enabled else 'disabled'}"
        case trace.MemoryRead() if decisive:
            text = "memory is read"
        case trace.StateRead(_, state) if decisive:
            text = f"QP state          {state}"
        case trace.CompletionsDrained() if decisive:
            text = "(completions were polled until the reply timeout)"
    return text and note_line(text)


def _frame(frame: trace.Frame, connected: list[trace.Connected], msb_first: bool) -> str:
    packet = frame.content
    if isinstance(packet, FrameError):
        return f"malformed      {len(frame.data)} B: {packet}"
    owners = [n for n, each in enumerate(connected) if packet.bth.dqp in (each.qpn, each.attributes.peer_qpn)]
    first_psn = None
    if connected:
        attributes = connected[owners[0] if owners else -1].attributes
        device_asks = frame.from_device != isinstance(packet, Sack | Nack | Ack)
        first_psn = attributes.send_psn if device_asks else attributes.receive_psn
    text = describe(packet, first_psn, msb_first=msb_first)
    if owners and len(connected) > 1:
        text += f"  QP {owners[0] + 1}"
    elif not owners and packet.bth.dqp != ENDPOINT_QPN:
        text += f"  dqp 0x{packet.bth.dqp:06X}"
    return text if frame.port == 1 else f"{text}  port {frame.port}"
