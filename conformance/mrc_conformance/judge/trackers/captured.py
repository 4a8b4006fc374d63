"""The observations that only captures yield.

A capture has no posted work requests to compare a requestor's packets with, so most of these compare the
packets with each other.
"""

from dataclasses import dataclass

from mrc_conformance.judge.trackers.observations import Observation, OnArrival
from mrc_spec.packets import Probe, Write


@dataclass(slots=True)
class Written(Observation):
    """Made for the first untrimmed copy of each PSN."""

    index: int
    packet: Write
    size: int  # of its payload on the wire
    pmtu: int | None  # the size of the connection's first full packet


@dataclass(slots=True)
class Adjacent(Observation):
    """Made when both of two writes with consecutive PSNs have been seen."""

    index: int  # of `after`
    before: Write
    after: Write


@dataclass(slots=True)
class Continued(Adjacent):
    """Made in place of `Adjacent` when the opcodes put the two writes in one message."""

    step: int  # the payload size of `before`


@dataclass(slots=True)
class Ended(Observation):
    """Made for a Last packet if the capture holds the packet that its dmalen points to as the First."""

    index: int
    last: Write
    packets: int
    first: Write


@dataclass(slots=True)
class NextImmediate(Observation):
    """Made for the final packet of a WriteIMM that follows an earlier WriteIMM on its connection."""

    index: int
    earlier: Write
    later: Write
    consecutive: bool  # every packet between them was seen, and none had an immediate value


@dataclass(slots=True)
class Misflagged(Observation):
    """Made for a write whose lengths add up only with the other value of BTH.ts."""

    packet: Write


@dataclass(slots=True)
class NewHighestPsn(Observation):
    """Made, at a tap, for a write whose PSN is above all that the requestor had sent."""

    index: int
    packet: Write
    in_a_burst: bool  # right behind the first transmission of the PSN before it
    acknowledged: int  # the highest cumulative acknowledgement that can have reached the requestor
    window: int | None  # the widest that the responder's profile allows


@dataclass(slots=True)
class Resent(Observation):
    """Made for each further transmission of a PSN, but not for a copy that the network or a mirror made."""

    index: int
    packet: Write
    earlier: Write
    original_seen: bool
    cut: bool  # the capture lacks part of a payload


@dataclass(slots=True)
class RetransmittedInSilence(Observation):
    """Made when the highest PSN is retransmitted a third or later time in a row, with no reply between."""

    index: int
    at_most: int  # nanoseconds since the previous copy
    timeout: int  # the QP's `timeout` attribute, from the profile


@dataclass(slots=True)
class SentAfterError(Observation):
    """Made for a write that leaves the requestor a settle time or more after a fatal NAK or NACK."""

    index: int
    by_nak: bool
    error_frame: int


@dataclass(slots=True)
class ProbeSent(Observation):
    """Made for each intact reliability probe in a capture."""

    probe: Probe
    qpn: int | None  # the requestor's, once a reply has shown it
    p_key: int | None  # the P_Key of the requestor's writes


@dataclass(slots=True)
class DamageTaken(OnArrival):
    """Made when a reply claims too much, for each packet that failed a header check and may explain it."""
