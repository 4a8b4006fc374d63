"""A request that was sent to the device, and what MRC says the device must do with it."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.psn_set import PsnSet
from mrc_spec.constants import Syndrome
from mrc_spec.device import Refusal
from mrc_spec.packets import Packet, Trimmed, Write
from mrc_spec.psn import MODULUS


class Disposition(Enum):
    """How a responder must treat a request."""

    NEW = auto()
    DUPLICATE = auto()
    STALE = auto()  # behind the window, but too far behind for a SACK to name (reading R15)
    OUTSIDE = auto()  # beyond the receive window
    DISCARDED = auto()  # fails one of RC's header checks
    FOREIGN = auto()  # another transport's opcode (reading R16)
    TRIMMED = auto()
    INVALID = auto()  # must draw a NAK
    FORCED = auto()  # must be refused, because a test hook asked for that
    PROBE = auto()
    AFTER_ERROR = auto()  # sent after an error had ended the connection


# Python 3.11 is slow to look up a member of an enum, and nearly every packet is compared with these.
NEW, PROBE, TRIMMED = Disposition.NEW, Disposition.PROBE, Disposition.TRIMMED
TAKEN = (NEW, Disposition.DUPLICATE)


class Trait(IntEnum):
    """A circumstance that some requirement is about."""

    AHEAD = auto()  # arrived ahead of a missing PSN
    AHEAD_OF_OTHER_MESSAGE = auto()
    AHEAD_OF_OWN_MESSAGE = auto()
    ACROSS_WRAP = auto()
    ACROSS_SIGN_BIT = auto()
    WINDOW_EDGE = auto()
    ENCAPSULATED = auto()
    DECAPSULATED = auto()
    AFTER_TRIM = auto()  # a trimmed copy came first
    AFTER_ENDPOINT_NOISE = auto()
    FILLS_STASH = auto()  # the WriteIMMs that await completion are at the QP's limit
    OVERFLOWS_STASH = auto()  # the WriteIMMs that await completion exceed the limit
    CHANGED_UDP_PORT = auto()
    CHANGED_DSCP = auto()
    LASTHOP = auto()
    MISADDRESSED = auto()  # Its IP addresses are not those of the connection.


@dataclass(slots=True, unsafe_hash=True)
class Known:
    """What the device has certainly processed. An instance is never changed, so arrivals can share it."""

    psns: PsnSet = field(default_factory=PsnSet)
    write_bytes: int = 0
    probe_bytes: int = 0
    duplicate_bytes: int = 0


# In a capture, nothing is certain until a SACK has shown where the responder stands.
UNKNOWN = Known(PsnSet(-MODULUS))


@dataclass(slots=True, eq=False)
class Arrival:
    """One copy of a request that was sent to the device, and the replies that it has drawn."""

    frame: Frame
    packet: Packet
    index: int
    disposition: Disposition
    known: Known  # what the device had certainly processed when this was sent
    epoch: int  # how often the trace had settled before it
    alone: bool  # the first request of its epoch, so it queued behind no other
    marked: bool  # with ECN CE
    size: int  # what it counts for in rcvd_bytes
    sure: bool = False  # The device got it like this, and inside the window whatever it had processed.
    promised_mpr: int = 0  # the advertised dynamic MPR, if this lies on the edge of that window
    traits: frozenset[Trait] = frozenset()
    refusal: Refusal | None = None
    faults: tuple["NakCause", ...] = ()
    sacked: bool = False
    probe_answered: bool = False
    nack_reason: int | None = None
    shown_harmless: bool = False  # A later SACK showed that it had no effect.
    timed: bool = False  # A capture's figures have its round trip.
    doubtful: bool = False  # A capture shows it, but the device may have got it in another form.

    @property
    def number(self) -> int:
        return self.frame.number

    @property
    def answered(self) -> bool:
        return self.sacked or self.probe_answered or self.nack_reason is not None

    @property
    def immediate(self) -> int | None:
        packet = self.packet
        return packet.immdt.value if isinstance(packet, Write | Trimmed) and packet.immdt else None

    @property
    def can_be_timed(self) -> bool:
        """Whether it queued behind no other request, and has had no reply yet."""
        return self.alone and not (self.sacked or self.probe_answered or self.nack_reason)

    @property
    def repeats_known_packet(self) -> bool:
        return self.disposition is Disposition.DUPLICATE and self.known.psns.has(self.index)

    def __str__(self) -> str:
        return "the probe" if self.disposition is Disposition.PROBE else f"psn {self.index:+d}"


@dataclass(slots=True, eq=False)
class NakCause:
    """A reason for a transport NAK."""

    arrival: Arrival
    requirements: tuple[str, ...]
    syndrome: Syndrome
    why: str
    # Set if the NAK is optional: the reading's id, its option with a NAK, and its option without.
    optional: tuple[str, str, str] | None = None
