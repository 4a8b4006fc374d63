"""Numbered ports over interfaces and VLANs, which answer ARP and neighbour solicitations."""

import select
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mrc_conformance.device.attachment import WireFrame
from mrc_conformance.device.clocks import Clock, Stamp, coarsest
from mrc_conformance.device.net.interface import Interface
from mrc_conformance.device.net.neighbours import Neighbours, is_neighbour_traffic
from mrc_conformance.device.net.stamping import WallClock
from mrc_spec.constants import ETHERTYPE_MAC_CONTROL
from mrc_spec.datagram import untag

_QUESTIONS = 6
_QUESTION_INTERVAL_S = 0.5
_MAX_UNREAD = 100_000


class _Port(NamedTuple):
    interface: Interface
    neighbours: Neighbours


class Ports:
    def __init__(self, interface_names: Iterable[str]) -> None:
        self.interfaces: dict[str, Interface] = {}
        self._ports: dict[int, _Port] = {}
        self._unread: list[WireFrame] = []
        self._overflow = 0
        try:
            for name in dict.fromkeys(interface_names):
                self.interfaces[name] = Interface(name)
        except BaseException:
            self.close()
            raise

    def add(self, number: int, interface_name: str, vlan: int | None, addresses: Collection[bytes]) -> None:
        interface = self.interfaces[interface_name]
        self._ports[number] = _Port(interface, Neighbours(interface.mac, vlan, addresses))

    def start_stamping(self, *, hardware: bool) -> Clock:
        """Has frames stamped on every interface, and returns the coarsest of their clocks."""
        wall = WallClock()
        return coarsest(*(each.start_stamping(wall, hardware=hardware) for each in self.interfaces.values()))

    def send(self, port: int, frame: bytes, *, stamped: bool = False) -> Stamp | None:
        return self._ports[port].interface.send(frame, stamped=stamped)

    def serve(self) -> None:
        """Reads what has arrived. Neighbour traffic is dealt with, and the rest kept for `take`."""
        for interface in self.interfaces.values():
            by_vlan = {
                port.neighbours.vlan: n for n, port in self._ports.items() if port.interface is interface
            }
            for arrived, frame, stamp in interface.read():
                vlan, ethertype, _ = untag(frame)
                # A pause frame is for the whole link, and never has a tag.
                number = (
                    min(by_vlan.values(), default=None)
                    if ethertype == ETHERTYPE_MAC_CONTROL
                    else by_vlan.get(vlan)
                )
                if number is None:
                    continue
                if is_neighbour_traffic(frame):
                    if answer := self._ports[number].neighbours.hear(frame):
                        interface.send(answer)
                elif len(self._unread) < _MAX_UNREAD:
                    self._unread.append(WireFrame(number, arrived, frame, stamp))
                else:
                    self._overflow += 1

    def _wait(self, seconds: float) -> None:
        select.select(list(self.interfaces.values()), [], [], max(seconds, 0))
        self.serve()

    def take(self, timeout_s: float = 0) -> list[WireFrame]:
        """Returns the unread frames in time order. If there are none, it first waits up to `timeout_s`."""
        self._wait(0 if self._unread else timeout_s)
        frames, self._unread = self._unread, []
        return sorted(frames, key=lambda frame: frame.time)

    def resolve(self, port: int, address: bytes) -> bytes | None:
        """Returns the MAC that answers for an IP address on this port, or None."""
        interface, neighbours = self._ports[port]
        for _ in range(_QUESTIONS):
            if address in neighbours.resolved:
                break
            interface.send(neighbours.question(address))
            deadline = time.monotonic() + _QUESTION_INTERVAL_S
            while address not in neighbours.resolved and time.monotonic() < deadline:
                self._wait(deadline - time.monotonic())
        return neighbours.resolved.get(address)

    def dropped(self) -> int:
        return self._overflow + sum(interface.dropped() for interface in self.interfaces.values())

    def close(self) -> None:
        for interface in self.interfaces.values():
            interface.close()
