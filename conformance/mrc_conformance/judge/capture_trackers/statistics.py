"""A connection's statistics, as seen at the tap."""

from dataclasses import dataclass, field

from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, PMTUS

MOST_EVS = 4096


@dataclass(slots=True)
class Statistics:
    first_time: int
    last_time: int
    writes: int = 0
    payload_bytes: int = 0  # counting each PSN once
    retransmissions: int = 0
    trims: int = 0
    marks: int = 0
    probes: int = 0
    sacks: int = 0
    nacks: int = 0
    trim_nacks: int = 0
    marks_echoed: int = 0
    acks: int = 0
    naks: int = 0
    reordering_depth: int = 0
    round_trips: int = 0
    rtt_total: int = 0
    rtt_least: int = 0
    rtt_most: int = 0
    evs: dict[object, int] = field(default_factory=dict)

    @property
    def most_bytes(self) -> int:
        """The most bytes that a responder can have counted for these packets."""
        again = (self.retransmissions + self.trims) * PMTUS[-1]
        return self.payload_bytes + again + (self.writes + self.probes) * LARGEST_NOMINAL_HEADERS

    def note_ev(self, ev: object) -> None:
        if (uses := self.evs.get(ev, 0)) or len(self.evs) < MOST_EVS:
            self.evs[ev] = uses + 1

    def note_round_trip(self, elapsed: int) -> None:
        if elapsed < self.rtt_least or not self.round_trips:
            self.rtt_least = elapsed
        if elapsed > self.rtt_most:
            self.rtt_most = elapsed
        self.round_trips += 1
        self.rtt_total += elapsed
