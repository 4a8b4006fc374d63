"""Finds the MRC frames in a capture, and counts the rest."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from mrc_conformance.capture.mirrors import Unwrapper, as_truncated, ends_in_its_fcs, outermost_ip, unwrap
from mrc_conformance.capture.reader import CaptureRecord, CutShort, FileInfo, read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.judge.capture_trackers.fragment import Fragment
from mrc_conformance.judge.capture_trackers.options import CaptureOptions, Tap, WrongTap
from mrc_conformance.judge.capture_trackers.sack_templates import SackTemplates
from mrc_conformance.judge.capture_trackers.write_templates import WriteTemplates
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.requests import PARTITION
from mrc_spec import headers
from mrc_spec.constants import MRC_OPCODE_SPACE, REPLY_OPCODES, VLAN_ETHERTYPES, WRITE_OPCODES, Opcode
from mrc_spec.decode import MAX_VLAN_TAGS, FrameError, decode, envelope_and_bth
from mrc_spec.packets import Ack, Envelope, Packet, Probe, Sack, Trimmed, Write

_TRIMMABLE_OPCODES = WRITE_OPCODES | {Opcode.PROBE, Opcode.ENDPOINT_REQUEST}
_PLAIN_ROCE = "plain RoCE"
_ANY_DSCP = range(64)
_MOST_KINDS = 32
_PROGRESS_STEP = 4096
_LONGEST_FRAME = 1 << 17


@dataclass
class FrameCounts:
    total: int = 0
    mrc: int = 0
    icrc_unchecked: int = 0  # the capture cut these frames short
    headers_cut: int = 0
    stale_lengths: int = 0
    nested: int = 0  # frames inside too many VLAN tags or tunnels to be read
    other: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def note_other(self, kind: str) -> None:
        self.other[kind if kind in self.other or len(self.other) < _MOST_KINDS else "other kinds"] += 1


class FrameFilter:
    """Iterates over the MRC frames of one capture file, and counts the others.

    Each frame's `content` is a Packet, and `from_device` is true if it is a reply. For speed, a frame is
    first compared with the templates of earlier packets, then given to the plain decoder, and only then
    decoded in full.
    """

    def __init__(
        self,
        source: CaptureSource,
        terms: CaptureOptions,
        frame_counts: FrameCounts,
        on_progress: Callable[[int], None],
    ) -> None:
        self._on_progress = on_progress
        self.file_info = FileInfo()
        self._name, self._terms, self._frame_counts = source.name, terms, frame_counts
        self._records = read_capture(source.from_the_start(), source.name, self.file_info)
        self._unwrapper, self._templates, self._sack_templates = (
            Unwrapper(),
            WriteTemplates(),
            SackTemplates(),
        )
        self._trimmed_dscps = terms.trimmed_dscps
        self._keeps_fcs: bool | None = None

    def __iter__(self) -> Iterator[Frame]:
        frame_counts, cut_at, match, plain = (
            self._frame_counts,
            self._terms.truncated_at,
            self._templates.match,
            self._plain,
        )
        try:
            for number, record in enumerate(self._records, 1):
                frame_counts.total += 1
                if not number % _PROGRESS_STEP:
                    self._on_progress(frame_counts.total)
                time, data, uncaptured, interface = record
                frame = match(number, time, interface + 1, data, uncaptured) or plain(number, record)
                if frame is None:
                    inner = self._unwrapped(record, cut_at is not None and len(data) >= cut_at)
                    if inner is not record:
                        frame = match(number, time, interface + 1, inner.data, inner.uncaptured)
                        frame = frame or plain(number, inner)
                    if frame is None:
                        if frame := self._examine(number, inner):
                            yield frame
                        continue
                frame_counts.mrc += 1
                if frame.uncaptured:
                    frame_counts.icrc_unchecked += cast(Packet, frame.content).icrc_ok is None
                yield frame
        except CutShort as warning:
            frame_counts.warnings.append(f"{warning}; it is judged up to there")
        self._refuse_gaps()

    def _plain(self, number: int, record: CaptureRecord) -> Frame | None:
        """Decodes the common case, a well-formed write, SACK, ACK or probe. Returns None for all else."""
        time, data, uncaptured, interface = record
        if predicted := self._sack_templates.match(number, time, interface + 1, data, uncaptured):
            return predicted
        try:
            packet = decode(data, udp_ports=self._terms.ports, trimmed_dscps=(), uncaptured=uncaptured)
        except FrameError:
            return None
        if type(packet) not in (Write, Sack, Ack, Probe) or packet.envelope.srh or packet.envelope.vlans[1:]:
            return None
        if packet.icrc_ok is False or packet.bth.tver:
            return None
        if self._trimmed_dscps and packet.envelope.outermost.dscp in self._trimmed_dscps:
            return None
        if self._keeps_fcs is None and not uncaptured:
            self._keeps_fcs = ends_in_its_fcs(data)
        if type(packet) is Sack and self._terms.predicts:
            self._sack_templates.learn_from(data, packet)
        if type(packet) is not Write:
            is_reply = type(packet) is not Probe
            return Frame(number, time, interface + 1, is_reply, data, packet, False, uncaptured)
        frame = Frame(number, time, interface + 1, False, data, packet, False, uncaptured)
        return self._templates.learn_from(frame, packet) if self._terms.predicts else frame

    def _refuse_gaps(self) -> None:
        if self._terms.tap is not Tap.MIDDLE and self.file_info.drops:
            raise WrongTap(f"{self._name} records that {self.file_info.drops} frames were dropped")
        if self._terms.tap is not Tap.MIDDLE and self._unwrapper.lost:
            raise WrongTap(f"the mirror's sequence numbers in {self._name} have a gap")

    def _unwrapped(self, record: CaptureRecord, truncated: bool) -> CaptureRecord:
        record = self._unwrapper.inner(record)
        self._refuse_gaps()
        return as_truncated(record) if truncated else record

    def _examine(self, number: int, record: CaptureRecord) -> Frame | None:
        """Fully decodes a frame that the fast paths declined. Returns None if it is not to be judged."""
        frame_counts = self._frame_counts
        try:
            envelope, bth = envelope_and_bth(record.data, self._terms.ports)
        except FrameError as error:
            self._note_unreadable(record, error)
            return None
        content = self._content(record, envelope, bth)
        if self._keeps_fcs is None and content.icrc_ok is False and ends_in_its_fcs(record.data):
            # A capture in which every iCRC is wrong has no good frame to show that it keeps the FCS.
            self._keeps_fcs = True
        if kind := self._why_not_mrc(record, content, envelope, bth):
            frame_counts.note_other(kind)
            # An MRC device may have used one of RC's opcodes on its connection.
            if kind != _PLAIN_ROCE or not (content.icrc_ok or _is_roce_but_for_its_icrc(content)):
                return None
        else:
            frame_counts.mrc += 1
            if isinstance(content, Trimmed):
                frame_counts.stale_lengths += (
                    content.stale_length and envelope.outermost.dscp not in self._trimmed_dscps
                )
            else:
                frame_counts.icrc_unchecked += _lacks_its_end(record)
        is_reply = bth.opcode in REPLY_OPCODES
        return Frame(
            number,
            record.time,
            record.interface + 1,
            is_reply,
            record.data,
            content,
            False,
            record.uncaptured,
        )

    def _note_unreadable(self, record: CaptureRecord, error: FrameError) -> None:
        if error.other_traffic:
            self._frame_counts.nested += _is_nested(record)
            self._frame_counts.note_other(_kind(record.data, error))
        elif not record.uncaptured:
            self._frame_counts.note_other("too short or malformed to tell")
        elif self._terms.tap is not Tap.MIDDLE and error.header == headers.BTH.name:
            raise WrongTap(f"{self._name} has frames that were cut inside their BTH")
        else:
            self._frame_counts.note_other("cut by the capture before the end of a BTH")

    def _content(self, record: CaptureRecord, envelope: Envelope, bth: headers.Bth) -> Packet:
        _, data, uncaptured, _ = record
        trimmable = bth.opcode in _TRIMMABLE_OPCODES
        by_dscp = trimmable and envelope.outermost.dscp in self._trimmed_dscps
        trimmed = _ANY_DSCP if by_dscp or (trimmable and _is_short(record, envelope)) else ()
        try:
            return decode(data, udp_ports=None, trimmed_dscps=trimmed, uncaptured=uncaptured)
        except FrameError as error:
            if not _lacks_its_end(record):
                return Fragment(envelope, bth, error)
        try:
            whole = decode(data + bytes(min(uncaptured, _LONGEST_FRAME)), udp_ports=None, trimmed_dscps=())
        except FrameError as error:
            return Fragment(envelope, bth, error)
        if self._terms.tap is not Tap.MIDDLE:
            raise WrongTap(f"{self._name} has frames that were cut inside their MRC headers")
        self._frame_counts.headers_cut += 1
        whole.icrc_ok = None
        return Fragment(envelope, bth, whole)

    def _why_not_mrc(
        self, record: CaptureRecord, content: Packet, envelope: Envelope, bth: headers.Bth
    ) -> str | None:
        damaged = content.icrc_ok is False or (
            isinstance(content, Fragment) and isinstance(content.whole, FrameError)
        )
        unlike_roce = bth.tver or (envelope.udp.checksum and damaged)
        if unlike_roce and not content.icrc_ok and not _is_roce_but_for_its_icrc(content):
            return f"other UDP to port {envelope.udp.dport}"
        if damaged and self._keeps_fcs and not record.uncaptured and not ends_in_its_fcs(record.data):
            return "bad FCS"
        return None if bth.opcode in MRC_OPCODE_SPACE else _PLAIN_ROCE


def _is_nested(record: CaptureRecord) -> bool:
    ethertypes = (record.data[place : place + 2] for place in range(12, 14 + 4 * MAX_VLAN_TAGS, 4))
    return all(int.from_bytes(each) in VLAN_ETHERTYPES for each in ethertypes) or unwrap(record) is not None


def _is_roce_but_for_its_icrc(content: Packet) -> bool:
    """Whether a packet whose iCRC is wrong has a plausible BTH.

    Another protocol's bytes seldom give both a valid P_Key and zeros in all the reserved bits.
    """
    bth = content.bth
    reserved = bth.reserved or bth.var_res or bth.inv_res
    return content.icrc_ok is False and bool(bth.p_key & PARTITION) and not reserved


def _lacks_its_end(record: CaptureRecord) -> bool:
    outer = outermost_ip(record.data)
    return bool(record.uncaptured and outer and outer.end > len(record.data))


def _is_short(record: CaptureRecord, envelope: Envelope) -> bool:
    """Whether the frame was shorter on the wire than its UDP length says, as a trimmed frame is."""
    outer = outermost_ip(record.data)
    assert outer
    udp_start = outer.payload_start
    if envelope.outer:
        inner = headers.CODECS[type(envelope.ip)].size
        udp_start += inner + (headers.SRH.size + len(envelope.segments) if envelope.srh else 0)
    return min(outer.end, len(record.data) + record.uncaptured) - udp_start < envelope.udp.length


def _kind(frame: bytes, error: FrameError) -> str:
    if error.header == headers.UDP.name:
        return f"UDP to port {headers.UDP.unpack(frame, error.offset).dport}"
    return error.cause
