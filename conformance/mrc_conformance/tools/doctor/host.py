"""The steps that check the tester's host and links, start the agent, and resolve the device's MAC."""

import socket
from collections.abc import Iterator
from ipaddress import ip_address

from mrc_conformance.device.interfaces import Interfaces
from mrc_conformance.device.net.link import LinkInfo, host_has
from mrc_conformance.runner.attaching import attach
from mrc_conformance.tester.bench import greet, largest_packet
from mrc_conformance.tools.doctor.bed import SEED, BedUnderCheck
from mrc_conformance.tools.doctor.checks import Check, CheckStatus, obstacle, ok, problem, warning
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, UsageError
from mrc_conformance.util.text import one_line
from mrc_spec.device import Capability

_ALTERING = {
    "rx-udp-gro-forwarding": "merges UDP datagrams",
    "rx-gro-list": "merges UDP datagrams",
    "rx-fcs": "leaves the FCS on frames",
    "rx-all": "passes on damaged frames",
}
_STDERR_LINES = 8


def privileges(bed: BedUnderCheck) -> Iterator[Check]:
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except PermissionError:
        yield obstacle("no privilege to send and receive raw frames", "run as root, or with CAP_NET_RAW")
    except (AttributeError, OSError):
        yield obstacle("this system has no packet sockets", "real interfaces need Linux")
    else:
        yield ok("raw frames can be sent and received")


def link(bed: BedUnderCheck) -> Iterator[Check]:
    for name in dict.fromkeys(port.interface or "" for port in bed.profile.ports):
        try:
            bed.links.append(found := LinkInfo(name))
        except UsageError as error:
            yield obstacle(str(error), "correct ports in the profile")
            continue
        if not found.up:
            yield obstacle(f"the link is down: {name} is not up", f"ip link set {found.quoted} up")
        elif not found.carrier:
            mend = "check the cable, that the port at its other end is up, and that speed and FEC agree"
            yield obstacle(f"the link is down: {name} has no carrier", mend)
        else:
            yield ok(f"{name} is up, with carrier")
    answered = [
        *bed.profile.tester_addresses,
        *(each for port in bed.profile.ports for each in port.addresses),
    ]
    for address in filter(host_has, map(ip_address, answered)):
        yield warning(
            f"this host has the tester's address {address}, so its kernel answers MRC frames with "
            "ICMP errors",
            "take it off with `ip addr del`; the tester answers for it",
        )


def offloads(bed: BedUnderCheck) -> Iterator[Check]:
    for each in bed.links:
        try:
            altering = sorted(each.offloads() & _ALTERING.keys())
        except OSError as error:
            yield Check(CheckStatus.UNKNOWN, f"cannot read the offloads of {each.name}: {error.strerror}")
            continue
        for name in altering:
            yield problem(f"{name} on {each.name} {_ALTERING[name]}", f"ethtool -K {each.quoted} {name} off")
        if bound := each.rdma_devices():
            yield warning(
                f"{each.name} has RoCE offload ({', '.join(bound)}), which can swallow or rewrite MRC frames",
                "switch RoCE off on that port, or use one without it",
            )
        elif not altering:
            yield ok(f"none on {each.name} alters frames")


def agent(bed: BedUnderCheck) -> Iterator[Check]:
    profile = bed.profile
    by_hand = "start it by hand to see why"
    if profile.agent[:1] == ("ssh",):
        by_hand += " (it has no terminal, so ssh needs a key and a known host)"
    try:
        bed.attachment = attach(profile)
    except UsageError as error:
        yield obstacle(str(error), "correct agent in the profile; it is started in the profile's folder")
        return
    try:
        bed.declared = declared = greet(profile, bed.attachment, SEED)
    except UsageError as error:
        yield obstacle(str(error))
    except DeviceLost as error:
        said = with_stderr(f"the agent did not start: {error}", bed)
        yield obstacle(said, "" if "| mrc agent: " in said else by_hand)
    except DeviceRefused as error:
        yield obstacle(with_stderr(str(error), bed))
    else:
        yield ok(
            f"{declared.name!r} offers {', '.join(sorted(declared.offered)) or 'no optional capability'}"
        )
        for note in declared.notes:
            yield warning(one_line(note), "")
        if Capability.SRV6 in declared.capabilities and not profile.srv6 and profile.device.ipv6:
            yield warning("SRv6 will not be tested", "give the profile an srv6 section")


def with_stderr(message: str, bed: BedUnderCheck) -> str:
    """Stops the agent, and returns the message followed by the last lines of the agent's stderr."""
    return message + "".join(f"\n| {line}" for line in bed.attachment.close().splitlines()[-_STDERR_LINES:])


def mtu(bed: BedUnderCheck) -> Iterator[Check]:
    needed = largest_packet(bed.declared)
    for each in bed.links:
        if each.mtu < needed:
            yield obstacle(
                f"the MTU is too small: {each.name} has {each.mtu}, and PMTU "
                f"{bed.declared.pmtus[-1]} needs {needed}",
                f"ip link set {each.quoted} mtu 9000, or list smaller pmtus in the profile",
            )
        else:
            yield ok(f"{each.name} has {each.mtu}, and {needed} is needed")


def neighbours(bed: BedUnderCheck) -> Iterator[Check]:
    assert isinstance(bed.attachment, Interfaces)
    for port in bed.profile.ports:
        address = bed.profile.device_on(port.number).all[0]
        shown = ip_address(address)
        if port.next_hop_mac:
            yield ok(f"port {port.number} goes by the router at {port.next_hop_mac.hex(':')}")
        elif answer := bed.attachment.resolve(port.number, address):
            if port.device_mac in (None, answer):
                yield ok(f"{shown} is at {answer.hex(':')} on port {port.number}")
            else:
                yield wrong_mac(port.number, port.device_mac or b"", answer, f"{shown} answers from")
        elif port.device_mac:
            yield ok(f"nobody answers for {shown} on port {port.number}, so its device_mac is used")
        else:
            yield obstacle(
                f"nobody answers for {shown} on {port.interface}",
                f"check the device's address and the VLAN ({port.vlan or 'none'}), and that this is "
                "the cable "
                f"to port {port.number}; or give that port a device_mac, or behind a router a next_hop_mac",
            )


def wrong_mac(port: int, given: bytes, seen: bytes, how: str) -> Check:
    return obstacle(
        f"the MAC is wrong: the profile has {given.hex(':')} for port {port}, but {how} {seen.hex(':')}",
        f"give that port the MAC {seen.hex(':')} in the profile",
    )
