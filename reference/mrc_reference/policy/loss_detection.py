"""Finds losses from SACKs, long before the timer does (§7.4.5).

Paths differ by up to about a round trip. So a packet is lost once a SACK shows it missing, a packet
sent after it has arrived, and it has had a round trip longer than that one needed.
"""

from mrc_reference.sending.retry import Deadlines
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec import psn


class LossDetector:
    def __init__(self, scoreboard: Scoreboard, base_rtt: int) -> None:
        self.scoreboard = scoreboard
        self.base_rtt = base_rtt
        self.suspects = Deadlines()
        self.latest_serial = -1  # of the transmissions that are known to have arrived
        self.latest_rtt = base_rtt
        self.now = 0  # when the present feedback is processed, since the next has as long to wait
        self._suspected: dict[int, int] = {}  # by packet number, the transmission that has a deadline

    def on_delivered(self, flight: Flight) -> None:
        self._suspected.pop(flight.number, None)
        if flight.first_serial > self.latest_serial:  # any copy may be the one that arrived
            self.latest_serial, self.latest_rtt = flight.first_serial, self.now - flight.sent_at

    @property
    def round_trip(self) -> int:
        return max(self.latest_rtt, self.base_rtt)

    def may_suspect(self, flight: Flight) -> bool:
        return not flight.lost_by_sack

    def deadline_for(self, flight: Flight) -> int:
        return flight.sent_at + self.latest_rtt + self.round_trip

    def on_sack(self, cack: int, base: int) -> None:
        """The SACK shows the state of the packet after `cack`, and of the bitmap's from `base`."""
        board = self.scoreboard
        shown = board.relative(base, (1 << psn.BITMAP_BITS) - 1) | board.relative(cack + 1, 1)
        for bit in psn.set_bits(shown & ~board.sacked & (1 << board.sacked.bit_length()) - 1):
            flight = board.flights[board.cack + 1 + bit]
            fresh = self._suspected.get(flight.number) != flight.serial
            if fresh and flight.serial < self.latest_serial and self.may_suspect(flight):
                self._suspected[flight.number] = flight.serial
                self.suspects.add(flight, self.deadline_for(flight))
