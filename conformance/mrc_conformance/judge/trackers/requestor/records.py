"""What is kept about a work request, a PSN and one transmission of it."""

from dataclasses import dataclass
from enum import Enum

from mrc_conformance.judge.trace import Frame, note_payload_crc
from mrc_spec.constants import FINAL_OPCODES
from mrc_spec.device import Status, WriteRequest
from mrc_spec.evs import Ev
from mrc_spec.headers import Meth
from mrc_spec.packets import Write

UNKNOWN_PATH = Ev(0, b"")  # Away from the requestor, no rule asks which EV a packet took.


@dataclass(slots=True, eq=False)
class Work:
    """A posted write, and the range of packets that it takes."""

    request: WriteRequest
    data: bytes | None  # None if the device may not read it
    first: int  # packets are indexed from the connection's first PSN, without wrapping
    last: int
    posted_at: int
    ordinal: int  # among the QP's messages
    immediate_ordinal: int  # among its WriteIMMs
    meth: Meth | None = None  # of the first packet that was seen
    status: Status | None = None

    def __str__(self) -> str:
        return f"work request {self.request.wr_id}"


@dataclass(slots=True, eq=False)
class Copy:
    """One transmission of a PSN."""

    index: int
    frame: Frame
    packet: Write
    path: Ev

    @property
    def payload_crc(self) -> int | None:
        return note_payload_crc(self.frame, self.packet)

    def __str__(self) -> str:
        return f"psn {self.index:+d}"


class Track:
    """The history of one PSN: its transmissions, and the feedback about them.

    Most PSNs keep most of these values, so a track takes them from the class until it has its own.
    """

    copies: int = 1
    reported_in: int | None = None  # the epoch in which the device was first told that it arrived
    first_missing: int | None = None  # when a SACK first showed it missing
    left_behind: bool = False  # It was overtaken too far to count as only slightly out of order.

    # About the latest copy
    nack_reason: int | None = None
    odd_nack: bool = False  # the NACK had BTH fields set that are to be ignored
    held_back: bool = False  # NACKed, and still not retransmitted when the device quiesced
    missing_since: int | None = None  # when a SACK showed it missing and a later packet there
    evident_since: int | None = None  # when enough later packets had been SACKed to bind any detector
    shown_by_probe: bool = False
    sacks_passed_it: int = 0  # packets first sent after it, and SACKed since
    misnamed: bool = False  # a probe's answer would acknowledge it, if read as an ordinary SACK

    # About its retries
    nacks: int = 0
    # A device that counts retries per QP may clear its count on any progress.
    nacks_without_progress: int = 0
    progress: int = 0  # `Sender.progress` at this PSN's latest NACK
    unprompted: int = 0  # retransmissions that SACKs explain, and neither a NACK nor the timer
    unprobed: int = 0  # those of `unprompted` that no probe's answer explains
    timeouts: int = 0  # timeouts without feedback since it was first sent, or a NACK reset its timer
    early_copies: int = 0  # retransmissions before its first timeout, put down to fast loss detection
    earlier_paths: frozenset[Ev] = frozenset()  # the EVs of the copies before the latest
    backoff_undone: int | None = None  # the value of `timeouts` when a NACK reset its timer
    armed_after: int = 0  # the earliest that its timer can have started

    def __init__(self, work: Work | None, first: Copy) -> None:
        self.work = work
        self.first = self.latest = first
        self.original_seen = not first.packet.bth.rtx
        self.asked = first.packet.bth.a == 1  # Some copy had the ack-request bit.

    @property
    def index(self) -> int:
        return self.first.index

    @property
    def size(self) -> int:
        return self.first.packet.nominal_size

    @property
    def ends_its_message(self) -> bool:
        return self.work.last == self.index if self.work else self.first.packet.bth.opcode in FINAL_OPCODES

    @property
    def missing(self) -> bool:
        """Whether the SACKs so far show it missing.

        Once a SACK reports it, it may still be retransmitted to draw a transport ACK.
        """
        return self.missing_since is not None and self.reported_in is None

    @property
    def waiting(self) -> bool:
        """Whether it was NACKed and is owed a retransmission."""
        return self.nack_reason is not None and self.reported_in is None

    def __str__(self) -> str:
        return str(self.first)


class Disturbance(Enum):
    """Something that a requestor must survive. If the QP stalls or fails, the latest one is blamed."""

    UNSENT_PSN_ACKED = "an acknowledgement of something never sent or long complete"
    ODD_BTH = "feedback with BTH fields set that are to be ignored"
    ENDPOINT_NOISE = "repeated or stray endpoint packets"
    TRIM_NACK = "a trim NACK"
    OTHER_NACK = "a retriable NACK"
    REPEATED_NACK = "repeated NACKs within the retry limit"
    SILENCE = "timeouts within the retry limit"
    SILENT_LOSS = "a loss that drew no NACK, from a peer that sends no trim NACKs"
    FOREIGN_MPR = "a SACK.mpr that is to be ignored"
    ZERO_MPR = "a SACK.mpr of zero"
    COUNTER_WRAP = "the wrap of rcvd_bytes"


class FatalCause(Enum):
    NAK = "a NAK"
    NAK_AFTER_SACK = "a NAK for a packet that had been SACKed"
    UNEXPECTED_EVENT = "NACK UNEXP_EVENT"
    PROTECTION = "a local buffer that its key does not cover"


@dataclass(frozen=True, slots=True)
class FatalError:
    """Something that has to put the QP in ERROR."""

    cause: FatalCause
    work: Work
    status: Status
    epoch: int
    alone: bool  # All earlier work requests had completed, so only this one can get the status.
