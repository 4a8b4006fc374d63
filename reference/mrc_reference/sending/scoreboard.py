"""Which packets are still under way, which wait to go again, and the PSN window (§7.4.4, §7.5.4)."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from mrc_reference.paths.profiles import Path
from mrc_reference.queue_pair import QueuePair
from mrc_reference.sending.send_queue import Message
from mrc_spec import psn
from mrc_spec.device import ZERO_MPR_EVENT, AsyncEvent

_RECENT_PACKETS = 128


@dataclass(slots=True, eq=False)
class Flight:
    """A packet that has been sent. Its path, time and serial are those of its latest copy."""

    number: int
    message: Message
    size: int = 0  # UDP length + 40, which is what congestion control counts
    path: Path | None = None
    sent_at: int = 0
    serial: int = -1  # its place in the order of all the QP's transmissions
    first_serial: int = -1
    transmissions: int = 0
    retries: int = 0  # NACKs and timeouts, which count against the retry limit
    timeouts: int = 0  # since the last NACK
    lost_by_sack: bool = False  # loss detection has already had it sent again
    waiting: bool = False  # in line to be sent again
    failed_on: Path | None = None  # where its last copy was trimmed, refused or lost
    delivered: bool = False

    def on_sent(self, path: Path, size: int, serial: int, now: int) -> None:
        if self.transmissions == 0:
            self.size = size
            self.first_serial = serial
        self.transmissions += 1
        self.path = path
        self.sent_at = now
        self.serial = serial
        self.waiting = False


class Scoreboard:
    def __init__(self, qp: QueuePair) -> None:
        self.qp = qp
        self.mpr = qp.attributes.peer_mpr  # the responder's maximum PSN range, in units of 128 packets
        self.cack = -1  # This packet and all before it have arrived.
        self.flights: dict[int, Flight] = {}  # every packet sent above cack, by number
        self.sacked: set[int] = set()  # those of them that have arrived
        self.highest_arrived = -1
        # A SACK can arrive after the ACK that covers it, and still gives a round-trip sample.
        self.recently_acked: dict[int, Flight] = {}
        self.highest_sack_cack = -1
        self._waiting: list[int] = []  # a heap of the packets to send again

    def in_window(self, number: int) -> bool:
        """The responder tracks only so many PSNs past cack (MRC-7.4.4-11)."""
        return number <= self.cack + self.mpr * psn.MPR_UNIT

    def find(self, number: int) -> Flight | None:
        return self.flights.get(number) or self.recently_acked.get(number)

    def on_mpr(self, mpr: int, cack: int) -> None:
        if not self.qp.dynamic_mpr:
            return  # MRC-7.5.4-2
        if mpr == 0:
            self.qp.notices.events.append(AsyncEvent(self.qp.qpn, ZERO_MPR_EVENT))  # MRC-7.5.4-6
        elif cack > self.highest_sack_cack:
            self.mpr = mpr  # SACKs overtake each other, and only this one is surely newer (MRC-7.5.4-4).
        self.highest_sack_cack = max(self.highest_sack_cack, cack)

    def advance(self, cack: int) -> list[Flight]:
        """Moves cack up, and returns the packets that were not yet known to have arrived."""
        news = []
        while self.cack < cack:
            self.cack += 1
            flight = self.flights.pop(self.cack)
            self.sacked.discard(flight.number)
            self.recently_acked[flight.number] = flight
            self.recently_acked.pop(flight.number - _RECENT_PACKETS, None)
            if not flight.delivered:
                news.append(flight)
        self.highest_arrived = max(self.highest_arrived, cack)
        return news

    def mark_sacked(self, numbers: Iterable[int]) -> list[Flight]:
        """Records arrivals above cack, and returns the packets that were not yet known to have arrived."""
        news = [number for number in numbers if number in self.flights and number not in self.sacked]
        self.sacked.update(news)
        self.highest_arrived = max([self.highest_arrived, *news])
        return [self.flights[number] for number in news]

    def sacked_after(self, flight: Flight) -> int:
        """Counts the packets with a higher PSN that have arrived."""
        return sum(number > flight.number for number in self.sacked)

    def queue_again(self, flight: Flight) -> None:
        flight.waiting = True
        heapq.heappush(self._waiting, flight.number)

    def next_again(self) -> Flight | None:
        """Returns the lowest packet that waits to be sent again, if the PSN window lets it go."""
        while self._waiting:
            flight = self.flights.get(self._waiting[0])
            if flight and flight.waiting:
                return flight if self.may_repeat(flight) else None
            heapq.heappop(self._waiting)  # It has arrived or been sent since it was put in line.
        return None

    def may_repeat(self, flight: Flight) -> bool:
        """After the responder shrinks its range, even a retransmission can lie beyond it (MRC-7.5.4-5)."""
        return self.in_window(flight.number)
