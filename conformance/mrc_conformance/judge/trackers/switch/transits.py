"""A frame that was sent into a switch, with all that came out of it."""

from dataclasses import dataclass, field

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.switch.prediction import Prediction
from mrc_spec import headers
from mrc_spec.datagram import Datagram, untag
from mrc_spec.device import Dscps
from mrc_spec.headers import Udp

_DQP_IN_BTH, _PSN_IN_BTH, _TAG_HALF = 5, 9, 3
_DEEPEST_TAG = 256


@dataclass(slots=True)
class Exit:
    """One copy of a frame that came out of the switch."""

    frame: Frame
    packet: Datagram
    core: bytes  # as much of the innermost IP packet as came out
    cut: bool
    trimmed: bool  # by this switch: cut, or given a trimmed DSCP

    @property
    def port(self) -> int:
        return self.frame.port

    @property
    def size(self) -> int:
        """The size of the frame, without anything that follows the IP packet."""
        return untag(self.frame.data)[2] + self.packet.size


@dataclass(eq=False)
class Transit:
    """A frame that was sent into the switch, its prediction, and its exits."""

    frame: Frame
    sent: Datagram
    prediction: Prediction
    dscps: Dscps
    under_hold: bool  # a queue was held when it was sent
    copies: int = 1  # how often it was sent
    exits: list[Exit] = field(default_factory=list)
    garbled: Frame | None = None  # a copy that came out but is not an IP packet

    def __post_init__(self) -> None:
        self.innermost = self.sent.inner or self.sent
        self.core = self.innermost.pack()
        self.udp = self.innermost.udp or Udp()
        self.bth_start = self.innermost.header_size + headers.UDP.size  # an offset into `core`
        self.tag = tag_at(self.core, self.bth_start + _DQP_IN_BTH)

    @property
    def size(self) -> int:
        return len(self.frame.data)

    @property
    def flow(self) -> tuple[bytes, bytes, int, int]:
        return self.sent.ip.dst, self.innermost.ip.dst, self.sent.flow_label, self.udp.sport

    @property
    def already_trimmed(self) -> bool:
        return self.sent.ip.dscp in (self.dscps.trimmed, self.dscps.trimmed_lasthop)

    @property
    def odd_length(self) -> bool:
        return self.udp.length != len(self.innermost.payload)

    @property
    def whole(self) -> list[Exit]:
        return [each for each in self.exits if not each.trimmed]

    @property
    def trims(self) -> list[Exit]:
        return [each for each in self.exits if each.trimmed]

    def came_out(self, frame: Frame, tag_start: int | None) -> None:
        """Records an exit. `tag_start` is None if the frame has lost its tag."""
        if (packet := Datagram.of_frame(frame.data)) is None:
            self.garbled = frame
            return
        ip_start = untag(frame.data)[2]
        start = ip_start + self.prediction.expected.size - len(self.core)
        if tag_start is not None:
            start = tag_start - _DQP_IN_BTH - self.bth_start
        core = frame.data[start : ip_start + packet.size]
        cut = len(core) < len(self.core)
        re_marked = packet.ip.dscp in (self.dscps.trimmed, self.dscps.trimmed_lasthop)
        self.exits.append(Exit(frame, packet, core, cut, cut or (re_marked and not self.already_trimmed)))


def tag_at(data: bytes, start: int) -> bytes:
    """Returns the tag that identifies a frame: its BTH's QP number, which is at `start`, and its PSN."""
    psn = start - _DQP_IN_BTH + _PSN_IN_BTH
    return data[start : start + _TAG_HALF] + data[psn : psn + _TAG_HALF]


def tag_starts(data: bytes, tag: bytes) -> list[int]:
    """Returns each offset at which the tag's QP number occurs.

    It searches for the number, because the switch may have got the headers before it wrong.
    """
    starts = [data.find(tag[:_TAG_HALF], 0, _DEEPEST_TAG)]
    while starts[-1] >= 0:
        starts.append(data.find(tag[:_TAG_HALF], starts[-1] + 1, _DEEPEST_TAG))
    return starts[:-1]
