"""Helpers for the checks of header fields that several topics make."""

from ipaddress import ip_address

from mrc_conformance.judge.trackers.observations import SackSeen


def ends(source: bytes, destination: bytes) -> str:
    return f"from {ip_address(source)} to {ip_address(destination)}"


def range_text(low: int, high: int, spec: str = "d") -> str:
    return f"{low:{spec}}" if low >= high else f"{low:{spec}} to {high:{spec}}"


def may_be_dynamic(seen: SackSeen) -> bool:
    """Returns whether dynamic MPR may be in use, which it can be on a device that does not declare it."""
    return seen.connection.dynamic_mpr or bool(
        seen.connection.attributes.peer_dynamic_mpr and seen.sack.seth.mpr
    )
