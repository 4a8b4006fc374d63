"""Decodes a captured frame field by field, for `mrc decode --json` and the page."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from typing import Any

from mrc_conformance.capture.mirrors import outermost_ip
from mrc_conformance.capture.reader import CaptureRecord
from mrc_spec.constants import MRC_OPCODE_SPACE
from mrc_spec.decode import FrameError, decode, envelope_and_bth, ip_offsets
from mrc_spec.headers import CODECS
from mrc_spec.packets import Packet, Sack, Trimmed

_LONGEST_FRAME = 1 << 17


@dataclass(frozen=True)
class Cut:
    captured: int
    uncaptured: int  # the bytes that the capture says it left off
    unexplained: int | None  # further bytes missing by the IP length; None if the IP header is cut

    def __str__(self) -> str:
        parts = [f"cut short at {self.captured} bytes"]
        if self.uncaptured:
            parts.append(f"{self.uncaptured} bytes not captured")
        if self.unexplained:
            parts.append(
                f"{self.unexplained} bytes fewer than its IP length, and the capture does not say why"
            )
        return "; ".join(parts)


@dataclass(frozen=True)
class Dissection:
    """A captured frame, decoded as far as possible. None means that the capture cannot tell."""

    record: CaptureRecord
    content: Packet | FrameError
    cut: Cut | None = None
    trimmed: bool | None = False
    payload_length: int | None = None
    lacks_its_end: bool = False  # the cut took more than Ethernet padding or the FCS
    error_is_the_cut: bool = False


def dissect(
    record: CaptureRecord, ports: Container[int] | None, trimmed_dscps: Container[int] | None
) -> Dissection:
    def decoded(data: bytes, uncaptured: int) -> Packet | FrameError:
        try:
            return decode(data, udp_ports=ports, trimmed_dscps=trimmed_dscps, uncaptured=uncaptured)
        except FrameError as error:
            return error

    data, uncaptured = record.data, record.uncaptured
    content, outer = decoded(data, uncaptured), outermost_ip(data)
    lacking = max(outer.end - len(data), 0) if outer else 0
    unexplained = max(lacking - uncaptured, 0) if outer else None
    cut = Cut(len(data), uncaptured, unexplained) if uncaptured or lacking else None

    if isinstance(content, FrameError):
        # If the same error occurs once the missing bytes are padded, the cut did not cause it.
        filled = decoded(data + bytes(lacking if outer else _LONGEST_FRAME), 0)
        if content.other_traffic or (isinstance(filled, FrameError) and str(filled) == str(content)):
            return Dissection(record, content, cut, lacks_its_end=bool(lacking))
        cut = cut or Cut(len(data), 0, None)
        return Dissection(record, content, cut, None, lacks_its_end=True, error_is_the_cut=True)
    if not lacking:
        return Dissection(record, content, cut, isinstance(content, Trimmed), len(content.payload))
    if isinstance(content, Trimmed):
        # A frame that a mirror silently truncated looks just like a trim with a stale IP length.
        proven = trimmed_dscps is not None or len(data) + lacking < _udp_end(data)
        return Dissection(record, content, cut, True if proven else None, lacks_its_end=True)
    # The frame's length fields agree with each other, so they give the payload's length.
    whole = decoded(data + bytes(lacking), 0)
    length = len(whole.payload) if isinstance(whole, Packet) else None
    return Dissection(record, content, cut, False, length, lacks_its_end=True)


def _udp_end(frame: bytes) -> int:
    envelope, _, ip_start = ip_offsets(frame)
    return ip_start + CODECS[type(envelope.ip)].size + envelope.udp.length


def _header(header: Any) -> dict[str, object]:
    def shown(value: object) -> object:
        if isinstance(value, bytes):
            return value.hex(":") if len(value) == 6 else str(ip_address(value))
        return value

    return {name: shown(value) for name, value in asdict(header).items() if value or name != "reserved"}


def frame_fields(frame: Dissection) -> dict[str, Any]:
    content = frame.content
    cut = asdict(frame.cut) if frame.cut else None
    if isinstance(content, Packet):
        return {
            "mrc": content.bth.opcode in MRC_OPCODE_SPACE,
            "trimmed": frame.trimmed,
            "cut": cut,
            "icrc_ok": content.icrc_ok,
            **_headers(content),
            "payload_length": frame.payload_length,
        }
    error = {"header": content.header, "offset": content.offset, "cause": content.cause}
    fields = {
        "mrc": None if frame.error_is_the_cut else False,
        "trimmed": frame.trimmed,
        "cut": cut,
        "icrc_ok": None,
        "error": None if content.other_traffic else error,
    }
    if frame.error_is_the_cut:
        with suppress(FrameError):
            fields |= _headers(Packet(*envelope_and_bth(frame.record.data, None)))
    return fields


def _headers(content: Packet) -> dict[str, Any]:
    envelope = content.envelope
    headers = {name: getattr(envelope, name) for name in ("eth", "outer", "srh", "ip", "udp")}
    headers |= {name: getattr(content, name) for name in ("bth", *content.STACK)}
    fields: dict[str, Any] = {name: _header(header) for name, header in headers.items() if header}
    if envelope.vlans:
        fields["vlans"] = [_header(vlan) for vlan in envelope.vlans]
    if envelope.srh:
        starts = range(0, (envelope.srh.last_entry + 1) * 16, 16)
        fields["srh"]["segments"] = [
            str(ip_address(envelope.segments[start : start + 16])) for start in starts
        ]
    if isinstance(content, Sack) and content.seth.pr:
        fields["seth"]["probe_id"] = content.seth.ack_psn_offset & 0xFFFF
    return fields
