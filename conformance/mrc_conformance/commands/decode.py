"""`mrc decode`"""

import argparse
import json
import sys
from collections.abc import Container
from dataclasses import asdict
from io import BufferedReader
from ipaddress import ip_address
from pathlib import Path
from typing import Any, cast

from mrc_conformance.capture.reader import CutShort, Record, read_capture
from mrc_conformance.errors import UsageError
from mrc_conformance.report.notation import describe
from mrc_conformance.text import printable
from mrc_spec.constants import MRC_OPCODE_SPACE, UDP_PORTS
from mrc_spec.decode import FrameError, decode
from mrc_spec.packets import Packet, Sack, Trimmed


def main(arguments: argparse.Namespace) -> int:
    name = arguments.capture
    try:
        file = cast(BufferedReader, sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    with file:
        try:
            start = None
            for number, record in enumerate(read_capture(file, name), 1):
                start = record.time if start is None else start
                content = _content(record, arguments.port or UDP_PORTS, arguments.trimmed_dscp)
                if arguments.json:
                    print(json.dumps({"frame": number, "time_ns": record.time, **_fields(content)}))
                else:
                    print(f"{number:6} {(record.time - start) / 1e9:12.9f}  {_summary(content, record)}")
        except CutShort as warning:
            print(printable(f"mrc: warning: {warning}"), file=sys.stderr)
    return 0


def _content(
    record: Record, ports: Container[int], trimmed_dscps: Container[int] | None
) -> Packet | FrameError:
    try:
        return decode(record.data, udp_ports=ports, trimmed_dscps=trimmed_dscps, uncaptured=record.uncaptured)
    except FrameError as error:
        return error


def _summary(content: Packet | FrameError, record: Record) -> str:
    cut = f"  ({record.uncaptured} bytes not captured)" if record.uncaptured else ""
    if isinstance(content, FrameError):
        return f"not MRC: {content.cause}" if content.other_traffic else f"malformed: {content}{cut}"
    ip, bth = content.envelope.ip, content.bth
    text = describe(content) if bth.opcode in MRC_OPCODE_SPACE else f"not MRC: RoCE opcode 0x{bth.opcode:02X}"
    srv6 = "  SRv6" if content.envelope.outer else ""
    return f"{ip_address(ip.src)} -> {ip_address(ip.dst)}  qp 0x{bth.dqp:06X}  {text}{srv6}{cut}"


def _header(header: Any) -> dict[str, object]:
    def shown(value: object) -> object:
        if isinstance(value, bytes):
            return value.hex(":") if len(value) == 6 else str(ip_address(value))
        return value

    return {name: shown(value) for name, value in asdict(header).items() if value or name != "reserved"}


def _fields(content: Packet | FrameError) -> dict[str, object]:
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
