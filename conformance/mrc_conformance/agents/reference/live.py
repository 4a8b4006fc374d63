"""The reference's agent on real interfaces, in real time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from ipaddress import ip_address
from typing import BinaryIO

from mrc_conformance.agents.reference.control import Agent
from mrc_conformance.device.net.host import interface_counters
from mrc_conformance.device.net.ports import Ports
from mrc_conformance.device.protocol.messages import mac_from_json
from mrc_conformance.device.protocol.real_time import RealTimeServer
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.util.errors import UsageError
from mrc_reference.config import Refused
from mrc_spec.device import Link

_UNRESOLVED = "00:00:00:00:00:00"


def _packed(addresses: Sequence[str]) -> list[bytes]:
    return [ip_address(each).packed for each in addresses]


class LiveAgent(RealTimeServer, Agent):
    rest_s = 0.002  # Only a frame or a deadline brings a completion, so this just keeps the samples coming.

    def __init__(self, changes: Sequence[str], interface_names: Sequence[str]) -> None:
        super().__init__(changes)
        if self.layers:
            raise UsageError("a variant that uses the hardware layer runs only in lock step")
        self._names = dict(enumerate(interface_names, 1))
        self._ports = Ports(interface_names)
        self._next_hops: dict[int, list[bytes]] = {}  # by port, if each has a subnet of its own

    def links(self, ports: list[Message], addresses: frozenset[bytes]) -> dict[int, Link]:
        vlans = {port["number"]: port.get("vlan") for port in ports}
        peers = {port["number"]: port.get("peer_mac") for port in ports}
        own = {port["number"]: _packed(port.get("addresses", ())) for port in ports}
        self._next_hops = {port["number"]: _packed(port.get("peer_addresses", ())) for port in ports}
        for number, name in self._names.items():
            self._ports.add(number, name, vlans.get(number), own.get(number) or addresses)
        return {
            number: Link(
                self._ports.interfaces[name].mac,
                mac_from_json(peers.get(number) or _UNRESOLVED),
                vlans.get(number),
            )
            for number, name in self._names.items()
        }

    def now(self) -> int:
        return time.monotonic_ns()

    def op_connect_qp(self, request: Message) -> None:
        self._resolve_peer(request)
        super().op_connect_qp(request)

    def op_send_endpoint_request(self, request: Message) -> None:
        self._resolve_peer(request)
        super().op_send_endpoint_request(request)

    def _resolve_peer(self, request: Message) -> None:
        config, peer = self.endpoint.config, ip_address(request["peer_address"])
        if not any(len(address) == len(peer.packed) for address in config.addresses):
            raise Refused(f"this endpoint has no IPv{peer.version} address")
        for port in config.usable_ports:
            on_link = (each for each in self._next_hops.get(port, ()) if len(each) == len(peer.packed))
            mac = self._ports.resolve(port, next_hop := next(on_link, peer.packed))
            if mac is None:
                raise Refused(f"nobody answers for {ip_address(next_hop)} on {self._names[port]}")
            config.links[port] = replace(config.links[port], peer_mac=mac)

    def op_counters(self, request: Message) -> Message:
        each = [interface_counters(name) for name in self._ports.interfaces]
        frames = {key: sum(counters[key] for counters in each) for key in ("received", "sent")}
        return {"dropped": self._ports.dropped(), **frames}

    def _run_wire(self) -> float | None:
        """Moves frames both ways, and returns the seconds until the device's next deadline, if it has one."""
        frames = self._ports.take()
        if self.device is None:
            return None
        for port, arrived, frame, _ in frames:
            self.device.receive(port, frame, arrived)
        for port, frame in self.device.transmit(time.monotonic_ns()):
            self._ports.send(port, frame)
        deadline = self.device.next_deadline()
        return None if deadline is None else max(deadline - time.monotonic_ns(), 0) / 1e9

    def descriptors(self) -> list[int]:
        return [interface.fileno() for interface in self._ports.interfaces.values()]

    def work(self) -> float | None:
        waits = self._run_wire(), super().work()
        return min((each for each in waits if each is not None), default=None)

    def serve(self, requests: BinaryIO, replies: BinaryIO) -> None:
        try:
            super().serve(requests, replies)
        finally:
            self._ports.close()
