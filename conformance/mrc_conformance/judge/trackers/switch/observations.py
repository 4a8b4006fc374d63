"""The observations that the rules for a switch watch. All are made when the trace settles."""

from dataclasses import dataclass

from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.switch.holds import Hold
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_spec.switches import EcmpGroup, SwitchConfig


@dataclass(slots=True)
class Switched(Observation):
    """The base of the observations about a switch."""

    config: SwitchConfig


@dataclass(slots=True)
class TransitEnded(Switched):
    """Made for each frame that was sent into the switch, once it has had its time to come out."""

    transit: Transit
    lost: bool  # The frame had to come out of a port that is known to work, and did not.
    alike: list[Transit]  # ordinary frames of its flow that met no held queue and came out untrimmed


@dataclass(slots=True)
class TrimSeen(Switched):
    """Made for each copy of a frame that the switch trimmed."""

    transit: Transit
    exit: Exit
    alike: list[Transit]


@dataclass(slots=True)
class QueueDrained(Switched):
    """Made for each queue that was held, offered frames, and released."""

    hold: Hold


@dataclass(slots=True)
class Spread(Switched):
    """Made for each ECMP group that was sent frames while no queue was held, with all those frames."""

    group: EcmpGroup
    transits: list[Transit]


@dataclass(slots=True)
class Stray(Switched):
    """Made for each frame from the tester's address that leaves the switch and matches none sent in."""

    port: int
