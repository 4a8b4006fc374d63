"""What a switch made of a frame's bytes, beside what they should have been."""

from dataclasses import replace

from mrc_conformance.judge.outcome import Broken
from mrc_conformance.judge.trackers.switch.passages import Exit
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
