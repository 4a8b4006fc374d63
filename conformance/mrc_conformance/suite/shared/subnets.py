"""A simulated bed with a subnet for each plane, and a framer for the faults that show only on such a bed."""

from ipaddress import ip_address

from mrc_conformance.device.profile.model import SIMULATED_DEVICE, SIMULATED_TESTER, Addresses, Port
from mrc_reference.framing import Framer
from mrc_spec.packets import Packet


def _on_plane(first: Addresses, number: int) -> Addresses:
    ipv4, ipv6 = map(ip_address, first.all)
    return Addresses((ipv4 + 16 * (number - 1)).packed, (ipv6 + ((number - 1) << 64)).packed)


SUBNET_PER_PLANE = tuple(
    Port(number, device=_on_plane(SIMULATED_DEVICE, number), tester=_on_plane(SIMULATED_TESTER, number))
    for number in range(1, 5)
)


class FromItsFirstAddress(Framer):
    """Gives each packet of some kinds the lowest of the device's addresses as its source."""

    kinds: tuple[type[Packet], ...] = ()

    def build(self, packet: Packet, udp_length: int | None) -> bytes:
        if isinstance(packet, self.kinds):
            ip = packet.envelope.ip
            ip.src = min(address for address in self.config.addresses if len(address) == len(ip.src))
        return super().build(packet, udp_length)
