"""Captures as tools write them, and `mrc check` without the start of a process."""

import json
import struct
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from io import StringIO

from helpers import Result
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.cli import main
from mrc_conformance.tools.check.judging import judge
from mrc_conformance.tools.check.proof import weigh
from mrc_spec import headers
from mrc_spec.datagram import Datagram


def pcap(records, *, order="<", nanoseconds=True, link=1, snap=262144):
    parts = [struct.pack(f"{order}IHH8xII", 0xA1B23C4D if nanoseconds else 0xA1B2C3D4, 2, 4, snap, link)]
    for time, data, uncaptured, _ in records:
        seconds, rest = divmod(time, 10**9)
        kept, ticks = data[:snap], rest if nanoseconds else rest // 1000
        parts += [struct.pack(f"{order}4I", seconds, ticks, len(kept), len(data) + uncaptured), kept]
    return b"".join(parts)


def block(kind, body, options=(), order="<"):
    body += bytes(-len(body) % 4)
    for code, value in options:
        body += struct.pack(f"{order}HH", code, len(value)) + value + bytes(-len(value) % 4)
    length = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + length + body + length


def pcapng(records, *, order="<", offset_s=0):
    """One section, with an interface for each that the records name."""
    parts = [block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order=order)]
    options = [(9, b"\x09"), (14, struct.pack(f"{order}q", offset_s))]
    for _ in range(1 + max(record.interface for record in records)):
        parts.append(block(1, struct.pack(f"{order}HHI", 1, 0, 0), options, order))
    for time, data, uncaptured, interface in records:
        ticks = divmod(time - offset_s * 10**9, 1 << 32)
        header = struct.pack(f"{order}5I", interface, *ticks, len(data), len(data) + uncaptured)
        parts.append(block(6, header + data, order=order))
    return b"".join(parts)


def in_erspan(records, version, *, sub_header=False, cut=None, flagged=True, sequence=lambda number: number):
    def wrapped(number, record):
        data = record.data[:cut]
        word = version - 1 << 28 | (flagged and data != record.data) << 10 | 5
        gre = {
            1: struct.pack(">HH", 0, 0x88BE),
            2: struct.pack(">HHIII", 0x1000, 0x88BE, sequence(number), word % 2**32, 0),
            3: struct.pack(">HHIIII", 0x1000, 0x22EB, sequence(number), word, 0, sub_header)
            + bytes(8 * sub_header),
        }[version]
        outer = Datagram(headers.Ipv4(bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2]), protocol=47), b"")
        outer.carry(gre + data)
        return record._replace(data=bytes(12) + b"\x08\x00" + outer.pack())

    return [wrapped(number, record) for number, record in enumerate(records)]


def run_check(*arguments):
    stdout, stderr = StringIO(), StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = main(["check", *map(str, arguments)])
    return Result(status, stdout.getvalue(), stderr.getvalue())


def check(folder, capture, *arguments):
    """The report on a file's bytes, or on records."""
    path = folder / "capture"
    path.write_bytes(capture if isinstance(capture, bytes) else pcap(capture))
    return json.loads(run_check("--json", path, *arguments).stdout)


def found(report, verdict="fail"):
    return {each["requirement"] for each in report["findings"] if each["verdict"] == verdict}


def weighed(paths, options, processes=1):
    """With no report drawn."""
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(CaptureSource(str(path)))) for path in paths]
        return weigh(judge(sources, options, lambda frames: None, processes))


def judged(folder, records, options):
    path = folder / "capture"
    path.write_bytes(pcap(records))
    return weighed([path], options)


def violations(folder, records, options):
    return judged(folder, records, options).charges


def failures(outcome):
    """The requirement and the message of each proven failure."""
    proven = [each.suspicion for each in outcome.charges if not each.doubt]
    return {(each.requirement, each.broken.message) for each in proven if each.verdict == "fail"}
