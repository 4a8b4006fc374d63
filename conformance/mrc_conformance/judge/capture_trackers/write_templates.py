"""Header prediction for writes: recognises a Middle packet that only continues an earlier one.

Such a packet differs from its template only in its PSN, virtual address, timestamp and path. The address must
be in step with the PSN, and no rule on a captured write looks at the other two, so the rules would say of it
what they said of the template. It is decoded only if something needs its fields.
"""

from dataclasses import dataclass
from typing import Any, cast
from zlib import crc32

from mrc_conformance.judge.capture_trackers.field_layout import UNTRAVELLED, Ev, FieldLayout, shape_for
from mrc_conformance.judge.trace import Frame
from mrc_spec import headers
from mrc_spec.constants import Opcode
from mrc_spec.decode import decode
from mrc_spec.packets import Envelope, Write
from mrc_spec.psn import HALF, MODULUS

MessageKey = tuple[int, ...]  # what the packets of one message have in common
_new = object.__new__
_MIDDLE = int(Opcode.WRITE_MIDDLE)


def ev_of(envelope: Envelope) -> Ev:
    return (
        envelope.udp.sport,
        envelope.flow_label,
        int.from_bytes(envelope.outer.dst) if envelope.outer else 0,
    )


def predict(packet: Write, index: int, pmtu: int) -> MessageKey:
    """Returns the values that are equal in all packets of one message."""
    meth, reth = packet.meth, packet.reth
    return meth.msn, meth.rqmsn, reth.r_key, reth.dmalen, reth.va - index * pmtu


@dataclass(slots=True, eq=False)
class WriteTemplate:
    """A packet that later ones are compared with."""

    packet: Write  # without its payload
    size: int
    nominal_size: int
    psn: int
    va: int
    tseth_start: int
    # These are set once the rules have passed the packet.
    flow: Any = None
    index: int = 0
    message_key: MessageKey = ()
    flags: int = 0


@dataclass(slots=True, eq=False)
class PredictedWrite(Frame):
    """A frame that matches a write template. Until it is decoded, its `content` is the template's."""

    template: WriteTemplate = None  # type: ignore[assignment]
    distance: int = 0  # in PSNs from the template's packet; 0 once `content` is the frame's own
    ev: Ev = (0, 0, 0)

    @property
    def timestamp(self) -> int:
        return headers.TSETH.unpack(self.data, self.template.tseth_start).tx_timestamp


def decoded(frame: PredictedWrite) -> Write:
    if frame.distance:
        own = decode(frame.data, udp_ports=None, uncaptured=frame.uncaptured)
        frame.content, frame.distance = cast(Write, own), 0
    return cast(Write, frame.content)


class WriteTemplates:
    def __init__(self) -> None:
        self.shapes: dict[int, FieldLayout[WriteTemplate]] = {}

    def learn_from(self, frame: Frame, packet: Write) -> Frame:
        """Makes a template from an intact write, if the write is suitable.

        Returns the frame as a PredictedWrite if it made one, and otherwise unchanged.
        """
        if packet.bth.opcode != _MIDDLE or packet.bth.rtx:
            return frame
        data = frame.data
        shape = shape_for(self.shapes, len(data) + frame.uncaptured, packet)
        if shape is None:
            return frame
        bare = Write(
            packet.envelope, packet.bth, packet.meth, packet.tseth, packet.reth, None, icrc_ok=packet.icrc_ok
        )
        template = WriteTemplate(
            bare,
            packet.payload_size,
            packet.nominal_size,
            packet.bth.psn,
            packet.reth.va,
            shape.starts.get("tseth", 0),
        )
        shape.keep(data, template)
        return PredictedWrite(
            frame.number, frame.time, frame.port, False, data, packet, False, frame.uncaptured, template
        )

    def match(self, number: int, time: int, port: int, data: bytes, uncaptured: int) -> PredictedWrite | None:
        """Returns the frame as a PredictedWrite if it matches a template and its checksums are right."""
        captured = len(data)
        shape = self.shapes.get(captured + uncaptured)
        if shape is None or captured < shape.size:
            return None
        head = int.from_bytes(data[: shape.size])
        template = shape.templates.get(head & shape.fixed)
        if template is None:
            return None
        (psn, psns), (va, vas) = shape.psn, shape.va
        distance = ((head >> psn & psns) - template.psn + HALF) % MODULUS - HALF
        if head >> va & vas != template.va + distance * template.size or not distance:
            return None
        if shape.version == 4 and int.from_bytes(data[shape.ip_start : shape.udp_start]) % 0xFFFF:
            return None  # The IPv4 header checksum is wrong.
        like, whole = template.packet, shape.end <= captured
        if whole != (like.icrc_ok is True):
            return None
        ev, crc = shape.paths.get(head & shape.path, UNTRAVELLED)
        if ev is None or (whole and crc32(data[: shape.end]) != crc):
            ev = shape.ev_if_sound(head, data)
            if ev is None:
                return None
        frame = _new(PredictedWrite)  # Calling __init__ would take twice as long.
        frame.number, frame.time, frame.port = number, time, port
        frame.data, frame.content, frame.uncaptured = data, like, uncaptured
        frame.from_device = frame.sentinel = False
        frame.template, frame.distance, frame.ev = template, distance, ev
        return frame
