"""Round-trip samples, from reflected timestamps or from stored send times (§7.5.5.8, §8.4)."""

from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.scoreboard import Flight
from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.headers import Tseth


def ticks(now: int) -> int:
    return now // TIMESTAMP_UNIT_NS % TIMESTAMP_MODULUS


class RoundTrip:
    def __init__(self, qp: QueuePair) -> None:
        self.qp = qp
        self.timestamps = qp.config.timestamps

    def stamp(self, now: int) -> Tseth | None:
        return Tseth(ticks(now)) if self.timestamps else None

    def sample(self, flight: Flight | None, timestamp: int, rtx: int, now: int) -> int | None:
        """Returns the round trip that a SACK or NACK for `flight` shows, or None if it cannot be told."""
        if self.timestamps:
            # The responder reflects our timestamp, and may have added its service time (MRC-7.5.5.8-4).
            return (ticks(now) - timestamp) % TIMESTAMP_MODULUS * TIMESTAMP_UNIT_NS
        if flight is None or not self.is_unambiguous(flight, rtx):
            return None
        sample = now - flight.sent_at - self.service_time(timestamp)  # MRC-7.5.5.8-3
        return sample if sample >= 0 else None

    def is_unambiguous(self, flight: Flight, rtx: int) -> bool:
        """Returns whether the reply's rtx bit proves that it is about the latest copy."""
        return flight.transmissions == (2 if rtx else 1)

    def service_time(self, timestamp: int) -> int:
        return timestamp * TIMESTAMP_UNIT_NS if self.qp.service_time else 0
