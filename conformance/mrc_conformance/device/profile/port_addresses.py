"""Addresses that differ from port to port: their defaults, and the checks between them."""

from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.device.profile.model import Addresses, Port, Profile
from mrc_conformance.util.typed_yaml import Value


def _versions(addresses: Addresses) -> str:
    return " and ".join(f"ipv{version}" for version in (4, 6) if addresses.of_version(version))


def _completed(profile: Profile, port: Port, end: str) -> Addresses:
    """Returns one end's addresses on a port, with the top-level one for an IP version that it lacks."""
    own, usual = getattr(port, end) or Addresses(), getattr(profile, end)
    if end not in profile.given and all(getattr(each, end) for each in profile.ports):
        usual = Addresses()  # A model's simulated addresses would add an IP version that nobody asked for.
    return Addresses(own.ipv4 or usual.ipv4, own.ipv6 or usual.ipv6)


def with_port_addresses(profile: Profile, listed: Value, with_a_tester: bool) -> Profile:
    """Gives every port both ends' addresses, unless they are the same on all. Raises UsageError."""
    ends = {
        port.number: (_completed(profile, port, "device"), _completed(profile, port, "tester"))
        for port in profile.ports
    }
    first, devices = profile.ports[0].number, {each for device, _ in ends.values() for each in device.all}
    for item, (number, (device, tester)) in zip(listed.items(), ends.items(), strict=True):
        for end, addresses in [("device", device), *[("tester", tester)] * with_a_tester]:
            if not addresses.all:
                item.fail(f"port {number} has no {end} address; give it {end}, or give one at the top level")
            if _versions(addresses) != _versions(ends[first][0]):
                item.fail(
                    f"the {end} has {_versions(addresses)} on port {number}, and the device has "
                    f"{_versions(ends[first][0])} on port {first}; expected the same IP versions throughout"
                )
        if shared := devices.intersection(tester.all):
            item.fail(f"the tester's address {ip_address(min(shared))} is also one of the device's")
    alike = len(set(ends.values())) == 1
    ports = tuple(
        replace(port, device=None if alike else device, tester=None if alike else tester)
        for port, (device, tester) in zip(profile.ports, ends.values(), strict=True)
    )
    device, tester = ends[min(ends)]
    given = {end for end in ("device", "tester") if any(getattr(port, end) for port in profile.ports)}
    return replace(profile, ports=ports, device=device, tester=tester, given=profile.given | given)
