"""Records the frames at one endpoint's ports, and routes each to the judge of its QP."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Finding, Judge
from mrc_conformance.judge.trackers.arrivals import NEW
from mrc_conformance.report.timeline import note_line, timeline
from mrc_conformance.tester.recorder import content_of
from mrc_conformance.tools.fabric.members import FabricEndpoint
from mrc_spec.constants import REPLY_OPCODES, Opcode
from mrc_spec.decode import FrameError
from mrc_spec.packets import Packet, Probe, Sack, Write

SNAP_LENGTH = 192  # enough for every header of a write over SRv6
_EVENTS_REMEMBERED = 64
_JUDGED_TOGETHER = 128  # A processor is much quicker at one kind of work at a time.
# A timeline describes these events as actions of the tester, which would mislead in a fabric run.
_UNTOLD = (trace.Settled, trace.MemoryFreed)
_OF_ENDPOINTS = frozenset({Opcode.ENDPOINT_REQUEST, Opcode.ENDPOINT_RESPONSE})
_UNREAD = FrameError("eth", 0, "it is kept only for the capture")


def _is_of_a_probe(packet: Packet) -> bool:
    return isinstance(packet, Probe) or (isinstance(packet, Sack) and bool(packet.seth.pr))


class QpEnd:
    """The QP at one end of a flow. It has its own judge, since two devices may use the same QPN or R_Key."""

    def __init__(self, member: FabricEndpoint, peer: FabricEndpoint, connected: trace.Connected) -> None:
        self.member, self.peer, self.qpn = member, peer, connected.qpn
        self.attributes = connected.attributes
        self._judge = Judge(member.facts, member.readings)
        self._unjudged: list[trace.Event] = []
        self._timelines: list[list[str]] = []  # one for each finding
        # It is called with each write that is new to this QP, when that is judged.
        self.on_new_write: Callable[[trace.Frame, Write], None] = lambda frame, write: None
        self._together = 1 if member.bench.attachment.real_time else _JUDGED_TOGETHER
        self.closed = False  # its flow is over, and nothing more is delivered to it
        self._connected = connected
        self._recent: deque[trace.Event] = deque(maxlen=_EVENTS_REMEMBERED)
        self._judge.feed(trace.PeerReadings(peer.dialect))
        self.record(connected)

    @property
    def judge(self) -> Judge:
        self.catch_up()
        return self._judge

    @property
    def timelines(self) -> list[list[str]]:
        self.catch_up()
        return self._timelines

    def record(self, event: trace.Event) -> None:
        self._unjudged.append(event)
        if len(self._unjudged) >= self._together:
            self.catch_up()

    def catch_up(self) -> None:
        """Judges all that has been recorded."""
        judge, events, self._unjudged = self._judge, self._unjudged, []
        for event in events:
            if type(event) not in _UNTOLD:
                self._recent.append(event)
            judge.feed(event)
            if judge.count > len(self._timelines):
                self._timelines += map(self._timeline, judge.findings[len(self._timelines) :])
            if type(event) is trace.Frame:
                self._after_judging(event)

    def _after_judging(self, frame: trace.Frame) -> None:
        if type(frame.content) is Write:
            frame.data = frame.data[:SNAP_LENGTH]  # The judge keeps the frame for long, and has its payload.
            if (
                not frame.from_device
                and self._judge.observer.connections[self.qpn].history[-1].disposition is NEW
            ):
                self.on_new_write(frame, frame.content)

    def _timeline(self, finding: Finding) -> list[str]:
        events = [self._connected, *(each for each in self._recent if each is not self._connected)]
        speaker = self.peer if self._judge.observer.senders.active else self.member
        lines = timeline(
            events, replace(finding, position=len(events) - 1), msb_first=speaker.dialect["R5"] == "msb_first"
        )
        shown = any(getattr(each, "number", None) == finding.frame for each in events)
        return (
            lines
            if shown
            else [note_line(f"(it is about frame {finding.frame}, which came earlier)"), *lines]
        )


class EndpointMonitor:
    """Watches one endpoint's ports, and keeps their capture if one is wanted."""

    def __init__(self, member: FabricEndpoint, *, captures: bool) -> None:
        self.member = member
        self.sending: dict[bytes, QpEnd] = {}  # by the peer's address
        self.receiving: dict[bytes, QpEnd] = {}
        self.frames = 0
        self.capture: list[trace.Frame] | None = [] if captures else None
        self.capture_name: str | None = None
        dscps = member.profile.dscp
        self._trimmed_dscps = dscps.trimmed, dscps.trimmed_lasthop

    @property
    def ends(self) -> list[QpEnd]:
        return [*self.sending.values(), *self.receiving.values()]

    def end_towards(self, peer: bytes) -> QpEnd | None:
        """Returns a QP to the peer, for packets that name no QP.

        The sending QP is preferred, because a port status update affects the sender.
        """
        return self.sending.get(peer) or self.receiving.get(peer)

    def _end_of(self, packet: Packet, *, from_device: bool) -> QpEnd | None:
        """Finds a packet's QP by QPN, since either end may probe, and failing that by its direction."""
        ip, opcode = packet.envelope.ip, packet.bth.opcode
        peer = ip.dst if from_device else ip.src
        if opcode in _OF_ENDPOINTS:
            return self.end_towards(peer)
        usual = (self.receiving if (opcode in REPLY_OPCODES) == from_device else self.sending).get(peer)
        for end in (usual, self.sending.get(peer), self.receiving.get(peer)):
            if end and packet.bth.dqp == (end.attributes.peer_qpn if from_device else end.qpn):
                return end
        return None if _is_of_a_probe(packet) else usual or self.end_towards(peer)

    def see(
        self, time: int, port: int, data: bytes, *, from_device: bool
    ) -> tuple[QpEnd | None, Packet | None]:
        """Records a frame. Returns the QP that it belongs to and the decoded packet, where there are any."""
        self.frames += 1
        content = content_of(data, () if from_device else self._trimmed_dscps)
        frame = trace.Frame(self.frames, time, port, from_device, data, content)
        if self.capture is not None:
            cut = data[:SNAP_LENGTH]
            self.capture.append(
                trace.Frame(self.frames, time, port, from_device, cut, _UNREAD, False, len(data) - len(cut))
            )
        end, packet = None, content if isinstance(content, Packet) else None
        if packet:
            end = self._end_of(packet, from_device=from_device)
            if end is None and _is_of_a_probe(packet):
                return None, packet  # Any QP may probe, even one that carries no flow.
        end = end or next(iter(self.ends * from_device), None)
        if end and (from_device or not end.closed):
            end.record(frame)
        return end, packet
