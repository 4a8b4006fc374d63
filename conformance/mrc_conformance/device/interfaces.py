"""A device in real time: frames on network interfaces, control through an agent command."""

import time
from ipaddress import ip_address

from mrc_conformance.device.attachment import WireFrame
from mrc_conformance.device.channel import Channel
from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.net.ports import Ports
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_spec.device import Link, Role


class Interfaces:
    real_time = True
    clock = Clock.PROCESS
    received_at = 0

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._cabled = {port.number: port for port in profile.ports}
        self._ports = Ports(port.interface or "" for port in profile.ports)
        try:
            for port in profile.ports:
                own = profile.tester_on(port.number).all if self._sends_on(port.number) else []
                self._ports.add(port.number, port.interface or "", port.vlan, [*own, *port.addresses])
            if profile.role is not Role.SWITCH:
                self.clock = self._ports.start_stamping(hardware=profile.hardware_stamps)
            timeout_s = profile.timing.control_timeout_s
            self._channel = Channel(profile.agent, profile.folder, timeout_s) if profile.agent else None
        except BaseException:
            self._ports.close()
            raise
        if self._channel:
            # A NIC resolves its peer while it connects a QP, so ARP has to be answered during calls.
            self._channel.meanwhile = {
                each.fileno(): self._ports.serve for each in self._ports.interfaces.values()
            }
        self._agent_counts = True

    def _sends_on(self, port: int) -> bool:
        """Returns whether the tester sends on this port. A switch is sent frames on its first port only."""
        return self._profile.role is not Role.SWITCH or port == self._profile.ports[0].number

    def ports_on_offer(self) -> list[Message]:
        cabled: list[Message] = [
            {"number": port.number} | ({"vlan": port.vlan} if port.vlan else {})
            for port in self._profile.ports
        ]
        if self._profile.role is Role.SWITCH:
            for offered, port in zip(cabled, self._profile.ports, strict=True):
                offered["peer_mac"] = self._ports.interfaces[port.interface or ""].mac.hex(":")
        return [*cabled, *({"number": number} for number in self._profile.uncabled_ports)]

    def link(self, port: int, largest_packet: int) -> Link:
        cabled = self._cabled[port]
        interface = self._ports.interfaces[cabled.interface or ""]
        if interface.mtu < largest_packet:
            raise UsageError(
                f"{interface.name} has MTU {interface.mtu}, and the largest PMTU needs {largest_packet}; "
                f"run: ip link set {interface.name} mtu 9000, or list smaller pmtus in the profile"
            )
        peer_mac = (cabled.next_hop_mac or cabled.device_mac) if self._sends_on(port) else bytes(6)
        addresses = self._profile.device_on(port).all
        if not (peer_mac := peer_mac or self.resolve(port, addresses[0])):
            raise DeviceLost(
                f"nobody answers for {ip_address(addresses[0])} on {interface.name}: check the cable, "
                f"VLAN and address, or give port {port} a device_mac or next_hop_mac"
            )
        return Link(interface.mac, peer_mac, cabled.vlan)

    def resolve(self, port: int, address: bytes) -> bytes | None:
        return self._ports.resolve(port, address)

    def call(self, op: str, arguments: Message) -> Message:
        if self._channel is None:
            raise DeviceRefused(f"there is no agent to ask for {op}")
        return self._channel.call(op, arguments)

    def now(self) -> int:
        return time.monotonic_ns()

    def send(self, port: int, frame: bytes) -> None:
        self._ports.send(port, frame)

    def send_stamped(self, port: int, frame: bytes) -> Stamp | None:
        return self._ports.send(port, frame, stamped=True)

    def receive(self, until: int) -> list[WireFrame]:
        return self._ports.take((until - self.now()) / 1e9)

    def dropped(self) -> int:
        at_agent = 0
        if self._agent_counts:
            try:
                at_agent = self.call("counters", {})["dropped"]
            except DeviceRefused:
                self._agent_counts = False
        return self._ports.dropped() + at_agent

    def close(self) -> str:
        try:
            return self._channel.close() if self._channel else ""
        finally:
            self._ports.close()
