"""Where a switch sent a frame, and what it altered."""

from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.judge.outcome import Violation
from mrc_conformance.judge.trackers.switch.observations import TransitEnded
from mrc_conformance.judge.trackers.switch.transits import Exit, Transit
from mrc_spec.checksums import internet_checksum
from mrc_spec.headers import IPV4, Ipv4


def altered(found: bytes, sent: bytes, what: str) -> tuple[str, str]:
    """Describes the first difference between two byte strings, as what was found and what was expected."""
    for place, (after, before) in enumerate(zip(found, sent, strict=False)):
        if after != before:
            return (
                f"byte {place} of {what} is 0x{after:02X}",
                f"0x{before:02X} at byte {place}, as it was sent",
            )
    return f"{what} has {len(found)} bytes", f"{len(sent)} bytes, as it was sent"


def wrong_checksum(left: Exit, lead: str) -> Violation:
    ip = left.packet.ip
    assert isinstance(ip, Ipv4)
    right = internet_checksum(IPV4.pack(replace(ip, checksum=0)))
    message = f"{lead} a wrong IPv4 header checksum, 0x{ip.checksum:04X}"
    return Violation(message, f"checksum 0x{right:04X}", left.frame.number)


def named(ports: list[int]) -> str:
    return f"port {' or '.join(map(str, ports))}"


def wanted(transit: Transit) -> str:
    """Describes where the frame should have gone, for a violation's expected value."""
    prediction = transit.prediction
    where = f" on {named(prediction.ports)}" if prediction.ports else ""
    return f"to {ip_address(prediction.expected.ip.dst)}{where}"


def missing(ended_transit: TransitEnded, what: str) -> Violation | None:
    """Returns a violation if the frame never came out of the switch as an IP packet."""
    transit = ended_transit.transit
    if not ended_transit.lost:
        return None
    if transit.garbled:
        return Violation(f"{what} came out as no IP packet", wanted(transit), transit.garbled.number)
    return Violation(f"{what} did not come out, though it was sent {transit.copies} times", wanted(transit))


def misdirected(transit: Transit, what: str) -> Violation | None:
    """Returns a violation if a whole copy of the frame left by a port that its route does not allow."""
    ports = transit.prediction.ports
    for left in transit.whole if ports else ():
        if left.port not in ports:
            message = f"{what} came out of port {left.port}, not {named(ports)}"
            return Violation(message, wanted(transit), left.frame.number)
    return None


def lost_or_misdirected(ended_transit: TransitEnded, what: str) -> Violation | None:
    """Returns a violation if the frame was lost or left by the wrong port."""
    return missing(ended_transit, what) or misdirected(ended_transit.transit, what)
