"""Whether a frame came out where it had to."""

from ipaddress import ip_address

from mrc_conformance.judge.outcome import Broken
from mrc_conformance.judge.trackers.switch.observations import Journey
from mrc_conformance.judge.trackers.switch.passages import Passage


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
