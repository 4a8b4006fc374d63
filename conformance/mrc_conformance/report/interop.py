"""Finds the readings on which two lawful devices differ so that they would fail to work together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import stored
from mrc_conformance.report.model import DeviceSection, Report
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue
from mrc_spec.device import Capability, Role

_STALE_LENGTHS, _ANSWERS_EV_PROBES = "MRC-7.5.3-15", "MRC-7.4.7-1"
# These readings matter only if both devices, or at least one of them, have the capability.
_IF_BOTH_HAVE = {"R19": Capability.MULTI_PLANE, "R27": Capability.SRV6}
_IF_ONE_HAS = {"R19": Capability.PORT_STATUS, "R24": Capability.EV_PROBE}
_UNJUDGED = Verdict.NOT_EXERCISED, Verdict.INCONCLUSIVE
_BY_OPTIONS = ("R3", "R4", "R5", "R7", "R13", "R14", "R19", "R21", "R24", "R27")


@dataclass(frozen=True)
class InteropProfile:
    name: str
    readings: Mapping[str, frozenset[str]]
    capabilities: frozenset[Capability] | None  # None for a device that is only a switch
    udp_port: int | None = None
    control_p_key: int | None = None
    answers_ev_probes: bool | None = False  # as observed, not as declared; None if it was never probed
    is_a_switch: bool = False
    leaves_stale_lengths: bool | None = False  # None if its trims were not judged

    def has(self, capability: Capability) -> bool:
        return capability in (self.capabilities or ())


class Split(NamedTuple):
    """A reading on which two devices differ, or may differ, with the position of each."""

    reading: str
    positions: tuple[str, str]
    known: bool = True  # False if a report does not show which option its device takes


def _options(reading: str, pair: tuple[InteropProfile, InteropProfile]) -> Iterator[Split]:
    both, one = _IF_BOTH_HAVE.get(reading), _IF_ONE_HAS.get(reading)
    if (both and not all(each.has(both) for each in pair)) or (
        one and not any(each.has(one) for each in pair)
    ):
        return
    first, second = (each.readings.get(reading, frozenset()) for each in pair)
    positions = " or ".join(sorted(first)) or "not seen", " or ".join(sorted(second)) or "not seen"
    exclusive = catalogue.readings()[reading].exclusive
    if first and second and (first.isdisjoint(second) if exclusive else first != second):
        yield Split(reading, positions)
    elif not (first and second) or (exclusive and len(first | second) > 1):
        yield Split(reading, positions, known=False)
    elif reading == "R21" and first == {"declared_p_key"} and pair[0].control_p_key != pair[1].control_p_key:
        yield Split(
            reading, (f"P_Key {pair[0].control_p_key or 0:#06x}", f"P_Key {pair[1].control_p_key or 0:#06x}")
        )


def _between_endpoints(pair: tuple[InteropProfile, InteropProfile]) -> Iterator[Split]:
    ports = [each.udp_port for each in pair]
    if None in ports:
        yield from _options("R1", pair)
    elif ports[0] != ports[1]:
        yield Split("R1", (f"UDP port {ports[0]}", f"UDP port {ports[1]}"))
    for reading in _BY_OPTIONS:
        yield from _options(reading, pair)
    for way in (1, -1):
        one, other = pair[::way]
        if one.has(Capability.EV_PROBE) and not (other.has(Capability.EV_PROBE) or other.answers_ev_probes):
            known = other.answers_ev_probes is not None
            yield Split(
                "R29", _facing("sends EV probes", "answers none" if known else "not seen", way), known
            )
        if one.has(Capability.SRV6) and not other.has(Capability.SRV6):
            yield Split("R32", _facing("sends SRv6", "lacks SRv6", way))


def _facing(one: str, other: str, way: int) -> tuple[str, str]:
    return (one, other) if way > 0 else (other, one)


def splits(first: InteropProfile, second: InteropProfile) -> list[Split]:
    found = (
        list(_between_endpoints((first, second)))
        if None not in (first.capabilities, second.capabilities)
        else []
    )
    for way in (1, -1):
        switch, endpoint = (first, second)[::way]
        taken = endpoint.readings.get("R26", frozenset())
        spared = switch.leaves_stale_lengths is False or taken == {"stale_length_taken"}
        if switch.is_a_switch and endpoint.has(Capability.TRIM_NACK) and not spared:
            trims = "leaves a trimmed frame's IP length stale" if switch.leaves_stale_lengths else "not seen"
            known = bool(switch.leaves_stale_lengths and taken)
            found.append(
                Split("R26", _facing(trims, "drops such a frame" if taken else "not seen", way), known)
            )
    return sorted(found, key=lambda split: int(split.reading[1:]))


def _habits_in(report: Report, device: DeviceSection) -> InteropProfile:
    p_key = device.get("control_p_key")
    verdicts = {each["id"]: each["verdict"] for each in report["requirements"]}
    roles, on_trims = device.get("roles", [Role.ENDPOINT]), verdicts.get(_STALE_LENGTHS)
    on_probes = verdicts.get(_ANSWERS_EV_PROBES)
    known = frozenset(each for each in Capability if each in device["capabilities"])
    return InteropProfile(
        str(device["name"]),
        {each["id"]: frozenset(map(str, each["taken"])) for each in report["readings"]},
        known if Role.ENDPOINT in roles else None,
        device.get("udp_port"),
        p_key and int(p_key),
        None if on_probes in _UNJUDGED else on_probes == Verdict.PASS,
        Role.SWITCH in roles,
        None if on_trims in _UNJUDGED else on_trims not in (Verdict.PASS, Verdict.NOT_APPLICABLE),
    )


def read_habits(path: Path) -> tuple[InteropProfile, list[str]]:
    """Reads a report of `mrc run`, or its folder. Raises UsageError.

    Returns the device's readings and capabilities, and the requirements that it failed.
    """
    with stored.opened(path) as report:
        if not stored.kind_of(report).is_of_cases:
            raise UsageError(f"{path} is not a report of `mrc run`")
        if not report["device"]:
            raise UsageError(f"the run in {path} never reached its device")
        return _habits_in(report, report["device"]), [
            str(each["id"]) for each in report["requirements"] if each["verdict"] == Verdict.FAIL
        ]
