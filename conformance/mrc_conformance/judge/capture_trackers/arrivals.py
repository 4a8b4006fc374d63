"""A request as a capture holds it."""

from typing import TYPE_CHECKING, cast

from mrc_conformance.judge.capture_trackers.sack_templates import PredictedSack
from mrc_conformance.judge.capture_trackers.write_templates import MessageKey, PredictedWrite, decoded
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, NakCause, Trait
from mrc_spec.packets import Packet

if TYPE_CHECKING:
    from mrc_conformance.judge.capture_trackers.flow import Flow

# The bits of `CapturedArrival.flags`: the ack-request bit, an ECN mark, and BTH.rtx.
ASKS, MARKED, RTX = 1, 2, 4
_NO_TRAITS: set[Trait] = set()
_NO_FAULTS: list[NakCause] = []


class CapturedArrival(Arrival):
    """An arrival in a capture. Nearly every frame makes one, so all share their empty collections."""

    __slots__ = ("after_gap", "answer", "doubtful", "ev", "flags", "hole", "message_key", "size")
    refusal, alone, shown_harmless, promised_mpr = None, False, False, 0  # only a test run has these

    def __init__(
        self, frame: Frame, packet: Packet | None, index: int, disposition: Disposition, flow: "Flow"
    ) -> None:
        self.frame = frame
        if packet:
            self.packet = packet
        self.index = index
        self.disposition = disposition
        self.known = flow.certain
        self.epoch = flow.epoch
        self.traits = _NO_TRAITS
        self.faults = _NO_FAULTS
        self.nack_reason = None
        self.answer: PredictedSack | None = None  # the SACK that answered it, if that skipped the rules
        self.sure = self.sacked = self.probe_answered = False
        self.hole = flow.possible.cack + 1  # the first PSN that had not been seen before it
        self.size = 0  # of a write's payload on the wire
        self.flags = 0  # why it is owed a SACK
        self.ev: tuple[int, int, int] | None = None
        self.message_key: MessageKey = ()  # identifies the message; set only for a full Middle packet
        self.after_gap = False  # the PSN before it had not been seen
        self.doubtful = False  # The device may not have received it in this form, so no reply is owed.


class PredictedArrival(CapturedArrival):
    """An arrival that matched a template. Reading `packet` decodes it and makes it a CapturedArrival."""

    __slots__ = ()

    @property
    def packet(self) -> Packet:  # type: ignore[override]
        self.__class__ = CapturedArrival  # type: ignore[assignment]
        self.packet = decoded(cast(PredictedWrite, self.frame))  # type: ignore[misc]
        return self.packet
