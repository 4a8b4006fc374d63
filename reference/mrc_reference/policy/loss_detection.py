"""Finds losses from SACKs, long before the timer does (§7.4.5).

A hole in a SACK is usually just reordering, which must not cause retransmissions (MRC-7.4.5-1). Paths differ
by up to about a round trip. So we take a packet for lost only when all of these hold:

- a SACK shows it missing,
- a packet that was sent after it has arrived, and
- it has had one round trip more than that packet needed.
"""

from mrc_reference.sending.retry import Deadlines
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec import psn


class LossDetector:
    def __init__(self, scoreboard: Scoreboard, base_rtt: int) -> None:
        self.scoreboard = scoreboard
        self.base_rtt = base_rtt
        self.suspects = Deadlines()
        self.latest_serial = -1  # the latest transmission that is known to have arrived
        self.latest_rtt = base_rtt  # how long that one took
        # Time is taken when feedback is processed, not when it arrives, since timers run on that clock too.
        self.now = 0
        self._suspected: dict[int, int] = {}  # by packet number, the serial of the copy that has a deadline

    def on_delivered(self, flight: Flight) -> None:
        self._suspected.pop(flight.number, None)
        # Any copy may be the one that arrived, so only the first copy's place in the order is certain.
        if flight.first_serial > self.latest_serial:
            self.latest_serial = flight.first_serial
            self.latest_rtt = self.now - flight.sent_at

    @property
    def round_trip(self) -> int:
        return max(self.latest_rtt, self.base_rtt)

    def may_suspect(self, flight: Flight) -> bool:
        """SACKs may have a packet sent again only once. After that, only its timer can (MRC-7.4.5-2)."""
        return not flight.lost_by_sack

    def deadline_for(self, flight: Flight) -> int:
        return flight.sent_at + self.latest_rtt + self.round_trip

    def on_sack(self, cack: int, base: int) -> None:
        """Sets a deadline for each hole that this SACK shows, just after `cack` or in its bitmap."""
        board = self.scoreboard
        if not board.sacked:
            return
        shown = {cack + 1, *range(base, base + psn.BITMAP_BITS)}
        for number in shown - board.sacked:
            if board.cack < number < board.highest_arrived:
                self.on_hole(board.flights[number])

    def on_hole(self, flight: Flight) -> None:
        has_deadline = self._suspected.get(flight.number) == flight.serial
        overtaken = flight.serial < self.latest_serial
        if overtaken and not has_deadline and self.may_suspect(flight):
            self._suspected[flight.number] = flight.serial
            self.suspects.add(flight, self.deadline_for(flight))
