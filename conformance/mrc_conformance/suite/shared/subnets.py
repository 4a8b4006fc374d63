"""A simulated bed with a subnet for each plane, for the seeded faults that show only on such a bed."""

from ipaddress import ip_address

from mrc_conformance.device.profile.model import SIMULATED_DEVICE, SIMULATED_TESTER, Addresses, Port


def _on_plane(first: Addresses, number: int) -> Addresses:
    ipv4, ipv6 = map(ip_address, first.all)
    return Addresses((ipv4 + 16 * (number - 1)).packed, (ipv6 + ((number - 1) << 64)).packed)


SUBNET_PER_PLANE = tuple(
    Port(number, device=_on_plane(SIMULATED_DEVICE, number), tester=_on_plane(SIMULATED_TESTER, number))
    for number in range(1, 5)
)
