"""What rules look at in a capture, where no posted work says what a requestor should have sent."""

from dataclasses import dataclass

from mrc_conformance.judge.trackers.observations import Observation, OnArrival
from mrc_spec.packets import Probe, Write


@dataclass(slots=True)
class Written(Observation):
    """The first whole copy of a PSN."""

    index: int
    packet: Write
    size: int  # of its payload on the wire
    pmtu: int | None  # the size of the connection's first full packet


@dataclass(slots=True)
class Adjacent(Observation):
    """Two writes with consecutive PSNs."""

    index: int  # of the later
    before: Write
    after: Write


@dataclass(slots=True)
class Continued(Adjacent):
    """Their opcodes put them in one message."""

    step: int  # the payload size of the one before


@dataclass(slots=True)
class Ended(Observation):
    """A message's Last packet, and the packet where its dmalen puts the First."""

    index: int
    last: Write
    packets: int
    first: Write


@dataclass(slots=True)
class NextImmediate(Observation):
    """The final packets of two WriteIMMs."""

    index: int
    earlier: Write
    later: Write
    consecutive: bool  # every packet between them was seen, and none had an immediate value


@dataclass(slots=True)
class Misflagged(Observation):
    """A write that makes sense only with the other value of BTH.ts."""

    packet: Write


@dataclass(slots=True)
class Begun(Observation):
    """A PSN above all that the requestor had sent."""

    index: int
    packet: Write
    in_a_burst: bool  # right behind the first transmission of the PSN before it
    acknowledged: int  # the highest cumulative acknowledgement that can have reached the requestor
    window: int | None  # the widest that the responder's profile allows


@dataclass(slots=True)
class Resent(Observation):
    """A further copy of a PSN, and no mere echo of an earlier one."""

    index: int
    packet: Write
    earlier: Write
    original_seen: bool
    cut: bool  # the capture lacks part of a payload


@dataclass(slots=True)
class Waited(Observation):
    """The only outstanding packet went again twice, with nothing heard in between."""

    index: int
    at_most: int  # nanoseconds
    timeout: int


@dataclass(slots=True)
class SentAfterError(Observation):
    """A write left when the settle time had passed since a NAK or a fatal NACK."""

    index: int
    by_nak: bool
    error_frame: int


@dataclass(slots=True)
class ProbeSent(Observation):
    probe: Probe
    qpn: int | None  # the requestor's, once a reply has shown it
    p_key: int | None  # that of its writes


@dataclass(slots=True)
class DamageTaken(OnArrival):
    """A reply makes sense only if this packet was taken, though it fails a header check."""
