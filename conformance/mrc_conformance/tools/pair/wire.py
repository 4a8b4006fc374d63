"""Holds the write packets in a mirror's capture against the messages that were posted.

It shows which side of the mirror a byte went wrong on, and when a QP fell silent.
"""

from array import array
from bisect import bisect_right
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from mrc_conformance.capture.mirrors import Unwrapper
from mrc_conformance.capture.reader import CutShort, read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.judge.trace import Frame
from mrc_conformance.report.fields import dissect
from mrc_conformance.tools.pair.mirror import Mirror
from mrc_conformance.tools.pair.running import PairRun
from mrc_conformance.util.errors import UsageError
from mrc_spec import psn
from mrc_spec.packets import Packet, Probe, Trimmed, Write


class Posted(NamedTuple):
    """What one packet must carry."""

    message: int
    offset: int  # in the message
    address: int
    payload: bytes
    immediate: int | None


class Misfit(NamedTuple):
    """A packet with a good iCRC that is not what was posted."""

    frame: Frame
    difference: str
    in_the_immediate: bool


class Stream:
    """One side's messages on one connection, and what one mirror shows of them."""

    def __init__(self, run: PairRun, side: int, index: int, messages: int) -> None:
        self._plan, self._number, self._pmtu = run.plan, 2 * index + side, run.usual.pmtu
        self._ring = run.rings[1 - side][index]
        self._first_psn = run.connections[index][side].attributes.send_psn
        self._starts = array("Q", [0])  # the index of each message's first packet
        for number in range(messages):
            self._starts.append(self._starts[-1] + len(self._packets(number, whole=False)))
        self.packets = self._starts[-1]
        self._cut: tuple[int, list[Posted]] = (-1, [])
        self._seen = bytearray(self.packets)  # whether each packet's first transmission is in the capture
        self._highest = 0
        self.last_ns: int | None = None  # from the load's first packet in the capture
        self.misfit: Misfit | None = None
        self.misfits = 0
        self.wanted: dict[int, Frame | None] = {}  # by index, the first transmission if it was as posted

    def _packets(self, number: int, *, whole: bool = True) -> list[Posted]:
        packets, pool, start = [], self._plan.pool, self._plan.message(self._number, number)[1]
        for piece in self._plan.pieces(self._number, number):
            for offset in range(0, max(piece.length, 1), self._pmtu):
                end = min(offset + self._pmtu, piece.length)
                payload = pool[piece.source + offset : piece.source + end] if whole else b""
                place, immediate = piece.target + offset, piece.immediate if end == piece.length else None
                packets.append(
                    Posted(number, place - start, self._ring["address"] + place, payload, immediate)
                )
        return packets

    def index_of(self, error: Message) -> int | None:
        """Returns the packet with the wrong byte. For an immediate or the guard, it is the last one."""
        if error["message"] + 1 >= len(self._starts):
            return None
        offsets = [each.offset for each in self._packets(error["message"], whole=False)]
        within = bisect_right(offsets, error["offset"]) if "offset" in error else len(offsets)
        return self._starts[error["message"]] + within - 1

    @property
    def seen(self) -> int:
        return self._seen.count(1)

    def note(self, frame: Frame, packet: Packet, since_ns: int) -> None:
        self.last_ns = max(since_ns, self.last_ns or 0)
        index = self._highest + psn.diff(packet.bth.psn, self._first_psn + self._highest)
        if not (isinstance(packet, Write | Trimmed) and 0 <= index < self.packets):
            return
        self._highest = max(index, self._highest)
        self._seen[index] |= not packet.bth.rtx
        if not isinstance(packet, Write) or packet.icrc_ok is not True:
            return
        number = bisect_right(self._starts, index) - 1
        if self._cut[0] != number:
            self._cut = number, self._packets(number)
        if misfit := self._compare(frame, packet, self._cut[1][index - self._starts[number]]):
            self.misfit, self.misfits = self.misfit or misfit, self.misfits + 1
        elif index in self.wanted and not packet.bth.rtx:
            self.wanted[index] = frame

    def _compare(self, frame: Frame, packet: Write, posted: Posted) -> Misfit | None:
        where, payload = f"a packet of message {posted.message}", bytes(packet.payload)
        if len(payload) != len(posted.payload):
            return Misfit(frame, f"{where} has {len(payload)} bytes, not {len(posted.payload)}", False)
        if payload and (packet.reth.va, packet.reth.r_key) != (posted.address, self._ring["r_key"]):
            return Misfit(frame, f"{where} has another address or R_Key than was posted", False)
        if payload != posted.payload:
            at = next(n for n, byte in enumerate(payload) if byte != posted.payload[n])
            found = f"0x{payload[at]:02X} at byte {posted.offset + at} of the message"
            return Misfit(frame, f"{where} has {found}, not 0x{posted.payload[at]:02X}", False)
        immediate = packet.immdt.value if packet.immdt else None
        if immediate != posted.immediate:
            return Misfit(frame, f"{where} has the immediate {immediate}, not {posted.immediate}", True)
        return None


def read(run: PairRun, mirror: Mirror, side: int) -> list[Stream]:
    """Returns what the mirror shows of one side's writes, by connection."""
    posted = mirror.posted[side] or [0] * len(run.connections)
    streams = [Stream(run, side, index, messages) for index, messages in enumerate(posted)]
    for error in run.tallies[1 - side].errors:
        if (index := streams[error["qp"]].index_of(error)) is not None:
            streams[error["qp"]].wanted[index] = None
    by_target = {
        (ends[side].attributes.peer_address, ends[side].attributes.peer_qpn): stream
        for ends, stream in zip(run.connections, streams, strict=True)
    }
    ports, first_ns = {mirror.profile.udp_port}, None
    # A capture that cannot be read is reported when it is judged.
    with suppress(CutShort, UsageError), closing(CaptureSource(str(mirror.path))) as source:
        for number, record in enumerate(map(Unwrapper().inner, read_capture(source)), 1):
            packet = dissect(record, ports, None).content
            if isinstance(packet, Write | Trimmed | Probe) and (
                stream := by_target.get((packet.envelope.ip.dst, packet.bth.dqp))
            ):
                first_ns = record.time if first_ns is None else first_ns
                frame = Frame(number, record.time, 1, False, record.data, packet)
                stream.note(replace(frame, uncaptured=record.uncaptured), packet, record.time - first_ns)
    return streams
