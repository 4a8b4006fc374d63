"""Decodes the frames that are not plainly whole, and tells a mirror's cut from a trim or a fault."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Self

from mrc_conformance.capture.mirrors import ends_in_its_fcs, outermost_ip
from mrc_conformance.judge.trace import FCS_SIZE, Frame, note_payload_crc
from mrc_conformance.tools.check.options import CaptureOptions
from mrc_spec import headers
from mrc_spec.constants import WRITE_OPCODES, Opcode
from mrc_spec.decode import FrameError, decode, envelope_and_bth, ip_offsets
from mrc_spec.packets import Packet, Write

_TRIMMABLE_OPCODES = WRITE_OPCODES | {Opcode.PROBE, Opcode.ENDPOINT_REQUEST}
_ANY_DSCP = range(64)
_MOST_KINDS = 32
_KEPT_OF_A_PAYLOAD = 64  # bytes
_LONGEST_FRAME = 1 << 17
_LONGEST_TRAILER = 24  # of a tap that appends a timestamp, with the FCS
_LONGEST_PADDED = 68  # Ethernet pads short frames, which says nothing of a trailer.


@dataclass
class FrameCounts:
    mrc: int = 0
    repeated: int = 0
    icrc_unchecked: int = 0  # the capture cut these frames short
    headers_cut: int = 0
    silently_cut: int = 0  # shorter than their IP length, with no sign from the capture
    damaged: int = 0
    unfilled: int = 0  # captured before their iCRC was filled in
    unreadable: int = 0  # sent malformed, so that there is no telling what their receiver made of them
    unpaired: int = 0
    unpaired_operations: int = 0  # endpoint operations, for want of room
    owed: int = 0
    nested: int = 0  # frames inside too many VLAN tags or tunnels to be read
    beyond_the_limit: int = 0  # of connections
    too_late: int = 0  # retransmissions whose original is forgotten
    other: Counter[str] = field(default_factory=Counter)

    def note_other(self, kind: str, count: int = 1) -> None:
        self.other[kind if kind in self.other or len(self.other) < _MOST_KINDS else "other kinds"] += count

    def __iadd__(self, more: Self) -> Self:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(more, each.name))
        return self


@dataclass(slots=True)
class Fragment(Packet):
    """A packet of which only the envelope and the BTH can be trusted."""

    whole: Packet | FrameError  # the packet with zeros for what was not captured, or why it is malformed


@dataclass(slots=True)
class Survey:
    """What a capture's first frames show of the mirror that they came through."""

    longest: int = 0  # the longest whole frame
    trailer: int | None = None  # the bytes that follow each whole frame; None if no frame has shown that
    keeps_fcs: bool = False
    cut_to: int = 0  # the longest of the frames that are shorter than their IP length

    @classmethod
    def of(cls, frames: Iterable[bytes]) -> Self:
        survey, trailers = cls(), []
        for data in frames:
            if (ip := outermost_ip(data)) and ip.end > len(data):
                survey.cut_to = max(survey.cut_to, len(data))
            elif ip:
                survey.longest = max(survey.longest, ip.end)
                survey.keeps_fcs = survey.keeps_fcs or (
                    len(data) >= ip.end + FCS_SIZE and ends_in_its_fcs(data)
                )
                if len(data) > _LONGEST_PADDED and _has_a_right_icrc(data):
                    trailers.append(len(data) - ip.end)
        survey.trailer = min(trailers, default=None)
        return survey


def drop_the_payload(frame: Frame, packet: Write) -> None:
    """Keeps only the start and a CRC of a write's payload, to save memory."""
    if (excess := len(packet.payload) - _KEPT_OF_A_PAYLOAD) > 0:
        note_payload_crc(frame, packet)
        packet.payload = packet.payload[:_KEPT_OF_A_PAYLOAD]
        frame.data, frame.uncaptured = frame.data[:-excess], frame.uncaptured + excess


def _has_a_right_icrc(data: bytes) -> bool:
    try:
        return decode(data, udp_ports=None).icrc_ok is True
    except FrameError:
        return False


def examine(frame: Frame, options: CaptureOptions, survey: Survey, counts: FrameCounts) -> Packet | None:
    """Decodes a frame that may be trimmed, cut or malformed. Returns None if there is no BTH to judge."""
    try:
        envelope, bth = envelope_and_bth(frame.data, options.ports)
    except FrameError:
        return None
    trimmable, ip = bth.opcode in _TRIMMABLE_OPCODES, outermost_ip(frame.data)
    assert ip
    udp_start = ip_offsets(frame.data)[2] + headers.CODECS[type(envelope.ip)].size
    trimmed = trimmable and (
        envelope.outermost.dscp in options.trimmed_dscps or ip.end - udp_start < envelope.udp.length
    )
    # A frame of just the size that a mirror cuts to may be cut too, and only seem whole by its trailer.
    trailer = _LONGEST_TRAILER if survey.trailer is None else survey.trailer
    may_be_cut = survey.trailer is not None or len(frame.data) == survey.cut_to
    if ip.end > len(frame.data) - (trailer if may_be_cut else 0) and not frame.uncaptured:
        # A mirror would have cut the longer frames too, so if there are any, this one was short on the wire.
        if survey.longest > len(frame.data):
            trimmed |= trimmable
        else:
            counts.silently_cut += not trimmed
            kept = len(frame.data) - trailer
            if kept < udp_start + headers.UDP.size + headers.BTH.size:
                return None
            frame.data, frame.uncaptured = frame.data[:kept], ip.end - kept
    dscps = _ANY_DSCP if trimmed else ()
    try:
        return decode(frame.data, udp_ports=None, trimmed_dscps=dscps, uncaptured=frame.uncaptured)
    except FrameError as error:
        if not frame.uncaptured or ip.end <= len(frame.data):
            return Fragment(envelope, bth, error.with_traceback(None))
    try:
        whole = decode(
            frame.data + bytes(min(frame.uncaptured, _LONGEST_FRAME)), udp_ports=None, trimmed_dscps=()
        )
    except FrameError as error:
        return Fragment(envelope, bth, error.with_traceback(None))
    counts.headers_cut += 1
    whole.icrc_ok = None
    return Fragment(envelope, bth, whole)
