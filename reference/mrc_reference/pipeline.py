"""The time between a packet's arrival and its processing."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Generic, TypeVar

from mrc_reference.config import Config
from mrc_spec.constants import TIMESTAMP_MODULUS, TIMESTAMP_UNIT_NS
from mrc_spec.packets import Packet, timestamp_of

P_co = TypeVar("P_co", bound=Packet, covariant=True)


def earliest(deadlines: Iterable[int | None]) -> int | None:
    soonest = None
    for time in deadlines:
        if time is not None and (soonest is None or time < soonest):
            soonest = time
    return soonest


@dataclass(frozen=True)
class Received(Generic[P_co]):
    packet: P_co
    port: int
    time: int

    def reflected_timestamp(self, now: int, *, service_time: bool) -> int:
        """The timestamp field of a reply that leaves at `now` (§7.5.5.8)."""
        spent = (now - self.time) // TIMESTAMP_UNIT_NS if service_time else 0
        stamp = timestamp_of(self.packet)
        if stamp is None:
            return min(spent, TIMESTAMP_MODULUS - 1)
        return stamp.tx_timestamp if stamp.tsr else (stamp.tx_timestamp + spent) % TIMESTAMP_MODULUS


class Pipeline:
    def __init__(self, config: Config, random: Random) -> None:
        self.config = config
        self.random = random
        self._waiting: list[tuple[int, int, Received[Packet]]] = []
        self._order = count()

    def delay(self, received: Received[Packet]) -> int:
        return self.config.service_time_ns

    def push(self, received: Received[Packet]) -> None:
        heapq.heappush(self._waiting, (received.time + self.delay(received), next(self._order), received))

    def pop(self, now: int) -> Received[Packet] | None:
        return heapq.heappop(self._waiting)[2] if self._waiting and self._waiting[0][0] <= now else None

    @property
    def deadline(self) -> int | None:
        return self._waiting[0][0] if self._waiting else None
