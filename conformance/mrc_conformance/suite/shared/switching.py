"""Where a switch sent a frame, and what it altered."""

from dataclasses import replace
from ipaddress import ip_address

from mrc_conformance.judge.outcome import Broken
from mrc_conformance.judge.trackers.switch.observations import Journey
from mrc_conformance.judge.trackers.switch.passages import Exit, Passage
from mrc_spec.checksums import internet_checksum
from mrc_spec.headers import IPV4, Ipv4


def altered(found: bytes, sent: bytes, what: str) -> tuple[str, str]:
    """The first difference: a clause for the message, and what was expected."""
    for place, (after, before) in enumerate(zip(found, sent, strict=False)):
        if after != before:
            return (
                f"byte {place} of {what} is 0x{after:02X}",
                f"0x{before:02X} at byte {place}, as it was sent",
            )
    return f"{what} has {len(found)} bytes", f"{len(sent)} bytes, as it was sent"


def wrong_checksum(left: Exit, lead: str) -> Broken:
    ip = left.packet.ip
    assert isinstance(ip, Ipv4)
    right = internet_checksum(IPV4.pack(replace(ip, checksum=0)))
    message = f"{lead} a wrong IPv4 header checksum, 0x{ip.checksum:04X}"
    return Broken(message, f"checksum 0x{right:04X}", left.frame.number)


def named(ports: list[int]) -> str:
    return f"port {' or '.join(map(str, ports))}"


def wanted(passage: Passage) -> str:
    course = passage.course
    where = f" on {named(course.ports)}" if course.ports else ""
    return f"to {ip_address(course.expected.ip.dst)}{where}"


def missing(journey: Journey, what: str) -> Broken | None:
    passage = journey.passage
    if not journey.lost:
        return None
    if passage.garbled:
        return Broken(f"{what} came out as no IP packet", wanted(passage), passage.garbled.number)
    return Broken(f"{what} did not come out, though it was sent {passage.copies} times", wanted(passage))


def misdirected(passage: Passage, what: str) -> Broken | None:
    ports = passage.course.ports
    for left in passage.whole if ports else ():
        if left.port not in ports:
            message = f"{what} came out of port {left.port}, not {named(ports)}"
            return Broken(message, wanted(passage), left.frame.number)
    return None


def astray(journey: Journey, what: str) -> Broken | None:
    return missing(journey, what) or misdirected(journey.passage, what)
