"""Finds the SACKs that differ from an earlier one only in their report, and decodes only the report."""

from dataclasses import dataclass, replace
from typing import cast
from zlib import crc32

from mrc_conformance.judge.capture_trackers.field_layout import UNTRAVELLED, FieldLayout, shape_for
from mrc_conformance.judge.trace import Frame
from mrc_spec.codec import unpacker
from mrc_spec.decode import decode
from mrc_spec.headers import CC_STATE, SETH, CcState, Seth
from mrc_spec.packets import Sack

_new = object.__new__
_SACK_HEADERS = unpacker([SETH, CC_STATE])


@dataclass(slots=True, eq=False)
class SackTemplate:
    packet: Sack  # a private copy, so that `decoded_sack` can tell it from a frame's own packet
    key: tuple[bytes, bytes, int]


@dataclass(slots=True, eq=False)
class PredictedSack(Frame):
    """A frame that matches a SACK template. Until it is decoded, its `content` is the template's."""

    template: SackTemplate = None  # type: ignore[assignment]
    seth: Seth = None  # type: ignore[assignment]
    cc_state: CcState = None  # type: ignore[assignment]


def decoded_sack(frame: PredictedSack) -> Sack:
    if frame.content is frame.template.packet:
        frame.content = cast(Sack, decode(frame.data, udp_ports=None, uncaptured=frame.uncaptured))
    return cast(Sack, frame.content)


class SackTemplates:
    def __init__(self) -> None:
        self._shapes: dict[int, FieldLayout[SackTemplate]] = {}

    def learn_from(self, data: bytes, packet: Sack) -> None:
        """Makes a template from an intact SACK, if the SACK is suitable."""
        if packet.seth.pr or packet.bth.rtx or packet.payload or not packet.icrc_ok:
            return
        if shape := shape_for(self._shapes, len(data), packet):
            ip = packet.envelope.ip
            shape.keep(data, SackTemplate(replace(packet), (ip.src, ip.dst, packet.bth.dqp)))

    def match(self, number: int, time: int, port: int, data: bytes, uncaptured: int) -> PredictedSack | None:
        """Returns the frame as a PredictedSack if it matches a template and its checksums are right."""
        shape = self._shapes.get(len(data))
        if shape is None:
            return None
        head = int.from_bytes(data[: shape.size])
        template = shape.templates.get(head & shape.fixed)
        if template is None:
            return None
        if shape.version == 4 and int.from_bytes(data[shape.ip_start : shape.udp_start]) % 0xFFFF:
            return None  # The IPv4 header checksum is wrong.
        _, crc = shape.paths.get(head & shape.path, UNTRAVELLED)
        if crc32(data[: shape.end]) != crc and not shape.ev_if_sound(head, data):
            return None
        frame = _new(PredictedSack)
        frame.seth, frame.cc_state = _SACK_HEADERS(data, shape.starts["seth"])
        psn, psns = shape.psn
        if head >> psn & psns != frame.seth.cack_psn:
            return None
        frame.number, frame.time, frame.port = number, time, port
        frame.data, frame.content, frame.uncaptured = data, template.packet, uncaptured
        frame.from_device, frame.sentinel, frame.template = True, False, template
        return frame
