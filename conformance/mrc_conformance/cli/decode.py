"""`mrc decode`"""

import argparse
import json
import sys
from contextlib import closing
from ipaddress import ip_address

from mrc_conformance.capture.mirrors import Unwrapper
from mrc_conformance.capture.reader import CutShort, FileInfo, read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.judge.notation import describe
from mrc_conformance.report.fields import Dissection, dissect, frame_fields
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import printable
from mrc_spec.constants import MRC_OPCODE_SPACE, UDP_PORTS
from mrc_spec.decode import FrameError


def main(arguments: argparse.Namespace) -> int:
    unwrapper, file_info = Unwrapper(), FileInfo()
    with closing(CaptureSource(arguments.capture)) as source:
        start = None
        try:
            for record in map(unwrapper.inner, read_capture(source, file_info)):
                number = file_info.records
                start = record.time if start is None else start
                frame = dissect(record, arguments.port or UDP_PORTS, arguments.trimmed_dscp)
                if arguments.json:
                    print(json.dumps({"frame": number, "time_ns": record.time, **frame_fields(frame)}))
                else:
                    print(f"{number:6} {(record.time - start) / 1e9:12.9f}  {_summary(frame)}")
        except CutShort as warning:
            print(printable(f"mrc: warning: {warning}"), file=sys.stderr)
    passed_over = ", ".join(f"{kind} ({count:,})" for kind, count in file_info.passed_over.items())
    if passed_over and start is None:
        raise UsageError(f"{source.name} has only records that cannot be read: {passed_over}")
    if passed_over:
        print(f"mrc: warning: records that were passed over: {passed_over}", file=sys.stderr)
    return 0


def _summary(frame: Dissection) -> str:
    content, cut = frame.content, f"  ({frame.cut})" if frame.cut else ""
    if isinstance(content, FrameError):
        if content.other_traffic:
            return f"not MRC: {content.cause}{cut}"
        kind = "malformed"
        if frame.error_is_the_cut and frame.cut:
            # With no sign from the capture, the frame may have been this short on the wire.
            kind = "unreadable" if frame.cut.uncaptured and not frame.cut.unexplained else "cut or malformed"
        return f"{kind}: {content}{cut}"
    ip, bth = content.envelope.ip, content.bth
    text = f"not MRC: RoCE opcode 0x{bth.opcode:02X}"
    if bth.opcode in MRC_OPCODE_SPACE:
        text = describe(content, cut=frame.lacks_its_end, doubtful_trim=frame.trimmed is None)
    srv6 = "  SRv6" if content.envelope.outer else ""
    return f"{ip_address(ip.src)} -> {ip_address(ip.dst)}  qp 0x{bth.dqp:06X}  {text}{srv6}{cut}"
