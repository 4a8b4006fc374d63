"""The bytes in flight, which the congestion window is set against (§8.3.1, §8.4, §8.5)."""

from mrc_reference.sending.scoreboard import Flight
from mrc_spec import psn
from mrc_spec.constants import RCVD_BYTES_UNIT


class InFlight:
    def __init__(self) -> None:
        self.charged = 0  # bytes sent, less those of copies that were refused or lost
        self.distinct = 0  # bytes sent, counting each packet once
        self.prev_rcvd_bytes = 0
        self.counted = 0  # bytes delivered, according to rcvd_bytes in SACKs
        self.acknowledged = 0  # bytes delivered, according to PSNs in SACKs and ACKs
        self._credited = 0  # bytes delivered that congestion control has been told of

    @property
    def delivered(self) -> int:
        """Takes the larger of the two counts, since an ACK has no rcvd_bytes and its SACK may be lost."""
        return max(min(self.counted, self.distinct), self.acknowledged)

    @property
    def bytes(self) -> int:
        return self.charged - self.delivered

    def take_newly_delivered(self) -> int:
        newly = self.delivered - self._credited
        self._credited += newly
        return newly

    def on_sent(self, flight: Flight) -> None:
        self.charged += flight.size
        if flight.transmissions == 1:
            self.distinct += flight.size

    def release(self, flight: Flight) -> None:
        """Takes a copy that was trimmed, refused or lost out of flight."""
        self.charged -= flight.size

    def on_delivered(self, flight: Flight) -> None:
        self.acknowledged += flight.size
        if flight.waiting:
            # It was taken for lost, and so uncharged. Without this, its bytes would come off twice.
            self.charged += flight.size

    def on_counter(self, rcvd_bytes: int) -> None:
        advance = psn.diff(rcvd_bytes, self.prev_rcvd_bytes)  # The counter wraps as PSNs do (MRC-8.3.1-2).
        if advance > 0:
            self.prev_rcvd_bytes = rcvd_bytes
            # The counter is rounded up, and may include probes (reading R22).
            self.counted = min(self.counted + advance * RCVD_BYTES_UNIT, self.distinct + RCVD_BYTES_UNIT - 1)
