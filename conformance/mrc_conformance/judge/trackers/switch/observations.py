"""What the rules for a switch look at."""

from dataclasses import dataclass

from mrc_conformance.judge.trackers.observations import Observation
from mrc_conformance.judge.trackers.switch.holds import Hold
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_spec.switches import EcmpGroup, SwitchConfig


@dataclass(slots=True)
class Switched(Observation):
    config: SwitchConfig


@dataclass(slots=True)
class TransitEnded(Switched):
    """One frame, after it has had all its time to come out."""

    transit: Transit
    lost: bool  # it had to come out, of a port that is known to work, and did not
    alike: list[Transit]  # ordinary frames of its flow that met no hold and came out whole


@dataclass(slots=True)
class TrimSeen(Switched):
    transit: Transit
    exit: Exit
    alike: list[Transit]


@dataclass(slots=True)
class QueueDrained(Switched):
    """A queue was held, offered frames, and released."""

    hold: Hold


@dataclass(slots=True)
class Spread(Switched):
    """All that was sent to an ECMP group while no queue was held."""

    group: EcmpGroup
    transits: list[Transit]


@dataclass(slots=True)
class Stray(Switched):
    """A frame from the tester's address that is none of those that it sent."""

    port: int
