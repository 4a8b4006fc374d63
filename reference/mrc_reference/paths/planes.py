"""Which ports may carry a packet: not denied, not reported down by the peer, not busy (§7.4.8, §9.3.2)."""

from collections.abc import Iterable
from math import ceil

from mrc_reference.config import Config
from mrc_reference.pipeline import earliest
from mrc_spec.constants import FRAMING_BYTES


class Planes:
    first_port_bit = 0  # reading R19

    def __init__(self, config: Config) -> None:
        self.config = config
        self.down_at_peer: dict[bytes, set[int]] = {}
        self.busy_until: dict[int, int] = {}

    def mask(self, ports: Iterable[int]) -> int:
        """Returns a port status mask, which has a bit for each reachable port (MRC-7.4.8-1)."""
        return sum(1 << (port - 1 + self.first_port_bit) for port in set(ports))

    def on_port_status(self, peer: bytes, mask: int) -> None:
        self.down_at_peer[peer] = {port for port in self.config.links if not mask & self.mask([port])}

    def towards(self, peer: bytes) -> set[int]:
        """Returns the ports to use for this peer, leaving out those that it reports down (MRC-7.4.8-4).

        Our choice: if that leaves none, all are used, since a later update may have been lost.
        """
        usable = self.config.links.keys() - self.config.disabled_ports
        return usable.difference(self.down_at_peer.get(peer, ())) or usable

    def free(self, ports: set[int], now: int) -> set[int]:
        return ports.difference([port for port, time in self.busy_until.items() if time > now])

    def duration(self, size: int) -> int:
        """Returns how long a frame of this size keeps a port busy."""
        return ceil(8 * (size + FRAMING_BYTES) / self.config.port_gbps) if self.config.paced else 0

    def occupy(self, port: int, size: int, now: int) -> None:
        """Keeps a port busy for one more frame of this size."""
        if self.config.paced:
            self.busy_until[port] = max(self.busy_until.get(port, 0), now) + self.duration(size)

    def next_free(self, now: int) -> int | None:
        return earliest([time for time in self.busy_until.values() if time > now])
