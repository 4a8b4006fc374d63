"""Decodes the frames of a finding's capture, and embeds the capture, for the page."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mrc_conformance.capture.reader import CaptureRecord, CutShort, read_capture
from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.report.fields import dissect, frame_fields
from mrc_conformance.report.model import FindingEntry
from mrc_conformance.report.output import manifest
from mrc_conformance.report.timeline import TimelineRow, steps
from mrc_conformance.util.errors import UsageError

_LARGEST_EMBEDDED = 1 << 20
_MOST_EMBEDDED = 12 << 20  # so that the page stays small enough to send by email
_BYTES_SHOWN = 192
_IN_HEX = {"opcode", "p_key", "dqp", "va", "r_key", "entropy", "spdcid", "dpdcid", "sack_bitmap", "syndrome"}
_IN_HEX |= {"ethertype", "flow_label", "checksum", "value", "port_status_mask", "probe_id"}


@dataclass
class Decoded:
    microseconds: float  # since the capture's first frame
    length: int
    headers: dict[str, dict[str, str]]
    dump: str


@dataclass
class FindingEvidence:
    steps: list[TimelineRow]
    frames: dict[int, Decoded] = field(default_factory=dict)  # by index in `steps`
    capture: str = ""  # in base64, if it is small enough


class Evidence:
    def __init__(self, locate: Callable[[str], Path]) -> None:
        self._locate = locate
        self._room = _MOST_EMBEDDED

    def exhibit(self, finding: FindingEntry) -> FindingEvidence:
        """Returns a finding's evidence. If its capture is missing or damaged, only the timeline is shown."""
        exhibit = FindingEvidence(steps(finding["timeline"]))
        if manifest.is_inside(name := finding.get("evidence") or "") and name.endswith(".pcapng"):
            with suppress(OSError, UsageError, CutShort):
                self._read(self._locate(name), exhibit, excerpt="side" in finding)
        return exhibit

    def _read(self, path: Path, exhibit: FindingEvidence, *, excerpt: bool) -> None:
        """Decodes the timeline's frames. An `excerpt` is a capture that holds only those frames, in order."""
        places = [(place, step.frame) for place, step in enumerate(exhibit.steps) if step.frame]
        wanted = {rank if excerpt else frame: place for rank, (place, frame) in enumerate(places, 1)}
        start = 0
        with closing(CaptureSource(str(path))) as source:
            for number, record in enumerate(islice(read_capture(source), max(wanted, default=0)), 1):
                start = record.time if number == 1 else start
                if number in wanted:
                    exhibit.frames[wanted[number]] = _decoded(record, start)
        if (size := path.stat().st_size) <= min(self._room, _LARGEST_EMBEDDED):
            self._room -= size
            exhibit.capture = b64encode(path.read_bytes()).decode()


def _decoded(record: CaptureRecord, start: int) -> Decoded:
    frame = dissect(record, None, None)
    fields = frame_fields(frame)
    del fields["cut"]
    vlans = fields.pop("vlans", None)
    headers = {name: header for name, header in fields.items() if isinstance(header, dict)}
    if isinstance(vlans, list):
        headers["eth"]["vlan"] = ", ".join(str(tag["vid"]) for tag in vlans)
    if "payload_length" in fields:
        icrc = {True: "good", False: "bad"}.get(
            fields["icrc_ok"], "cut off" if frame.lacks_its_end else "none"
        )
        payload = "unknown" if frame.payload_length is None else f"{frame.payload_length} B"
        headers["rest"] = {"payload": payload, "icrc": icrc}
    if frame.cut:
        headers["cut"] = {"frame": str(frame.cut)}
    shown = {
        name: {key: f"0x{value:X}" if key in _IN_HEX else str(value) for key, value in header.items()}
        for name, header in headers.items()
    }
    data = record.data[:_BYTES_SHOWN]
    dump = "\n".join(
        f"{offset:04x}  {data[offset : offset + 32].hex(' ', -2)}" for offset in range(0, len(data), 32)
    )
    return Decoded(
        (record.time - start) / 1000, len(record.data), shown, dump + "\n..." * (data != record.data)
    )
