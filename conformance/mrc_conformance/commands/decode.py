"""`mrc decode`"""

import argparse
import json
import sys
from contextlib import closing
from ipaddress import ip_address

from mrc_conformance.capture.mirrors import Unwrapper
from mrc_conformance.capture.reader import CutShort, Record, read_capture
from mrc_conformance.capture.sources import Source
from mrc_conformance.report.fields import content_of, frame_fields
from mrc_conformance.report.notation import describe
from mrc_conformance.text import printable
from mrc_spec.constants import MRC_OPCODE_SPACE, UDP_PORTS
from mrc_spec.decode import FrameError
from mrc_spec.packets import Packet


def main(arguments: argparse.Namespace) -> int:
    unwrapper = Unwrapper()
    with closing(Source(arguments.capture)) as source:
        try:
            start = None
            records = map(unwrapper.inner, read_capture(source.from_the_start(), source.name))
            for number, record in enumerate(records, 1):
                start = record.time if start is None else start
                content = content_of(record, arguments.port or UDP_PORTS, arguments.trimmed_dscp)
                if arguments.json:
                    print(json.dumps({"frame": number, "time_ns": record.time, **frame_fields(content)}))
                else:
                    print(f"{number:6} {(record.time - start) / 1e9:12.9f}  {_summary(content, record)}")
        except CutShort as warning:
            print(printable(f"mrc: warning: {warning}"), file=sys.stderr)
    return 0


def _summary(content: Packet | FrameError, record: Record) -> str:
    cut = f"  ({record.uncaptured} bytes not captured)" if record.uncaptured else ""
    if isinstance(content, FrameError):
        return f"not MRC: {content.cause}" if content.other_traffic else f"malformed: {content}{cut}"
    ip, bth = content.envelope.ip, content.bth
    text = describe(content) if bth.opcode in MRC_OPCODE_SPACE else f"not MRC: RoCE opcode 0x{bth.opcode:02X}"
    srv6 = "  SRv6" if content.envelope.outer else ""
    return f"{ip_address(ip.src)} -> {ip_address(ip.dst)}  qp 0x{bth.dqp:06X}  {text}{srv6}{cut}"
