"""A frame, field by field, as `mrc decode --json` and the page show it."""

from collections.abc import Container
from dataclasses import asdict
from ipaddress import ip_address
from typing import Any

from mrc_conformance.capture.reader import Record
from mrc_spec.constants import MRC_OPCODE_SPACE
from mrc_spec.decode import FrameError, decode
from mrc_spec.packets import Packet, Sack, Trimmed


def content_of(
    record: Record, ports: Container[int] | None, trimmed_dscps: Container[int] | None
) -> Packet | FrameError:
    try:
        return decode(record.data, udp_ports=ports, trimmed_dscps=trimmed_dscps, uncaptured=record.uncaptured)
    except FrameError as error:
        return error


def _header(header: Any) -> dict[str, object]:
    def shown(value: object) -> object:
        if isinstance(value, bytes):
            return value.hex(":") if len(value) == 6 else str(ip_address(value))
        return value

    return {name: shown(value) for name, value in asdict(header).items() if value or name != "reserved"}


def frame_fields(content: Packet | FrameError) -> dict[str, Any]:
    if isinstance(content, FrameError):
        error = {"header": content.header, "offset": content.offset, "cause": content.cause}
        return {
            "mrc": False,
            "trimmed": False,
            "icrc_ok": None,
            "error": None if content.other_traffic else error,
        }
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
    return {
        "mrc": content.bth.opcode in MRC_OPCODE_SPACE,
        "trimmed": isinstance(content, Trimmed),
        "icrc_ok": content.icrc_ok,
        **fields,
        "payload_length": len(content.payload),
    }
