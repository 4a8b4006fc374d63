"""What a device declares: its agent's greeting, narrowed by the profile."""

import hashlib
import json
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypeVar

from mrc_conformance.device import protocol
from mrc_conformance.device.profile.model import AttachmentKind, Command, Encapsulation, Profile
from mrc_conformance.device.protocol.schema import Message
from mrc_conformance.judge import assumptions
from mrc_conformance.judge.assumptions import Assumption
from mrc_conformance.util.errors import DeviceLost, UsageError
from mrc_conformance.util.text import excerpt
from mrc_spec.constants import PMTUS
from mrc_spec.device import Capability, Hook, Part, Role, Setting

E = TypeVar("E", bound=StrEnum)
_IN_A_GREETING = {
    "ev_recovery_ns",
    "rcvd_bytes_width",
    "max_message",
    "unaccounted_ns",
    "fast_path_ns",
    "control_p_key",
}
_POLLED_HOOKS = {Hook.ERROR_EVENTS, Hook.ZERO_MPR_EVENT}
_FIRST_MSNS = {"from_zero": 0, "from_one": 1}


@dataclass(frozen=True)
class Declaration:
    name: str
    digest: str  # of the whole greeting
    roles: frozenset[Role]
    notes: tuple[str, ...]
    offered: frozenset[Capability]
    capabilities: frozenset[Capability]
    hooks: frozenset[Hook]
    settings: dict[Setting, Literal["api", "fixed"] | Command]
    ports: tuple[int, ...]  # the cabled ones
    envelopes: tuple[Encapsulation, ...]
    pmtus: tuple[int, ...]
    max_mpr: int
    mpr_resolution: int
    max_wimm: int
    sack_threshold: int | None
    rcvd_bytes_width: int
    max_message: int | None
    default_udp_port: int | None
    control_p_key: int | None  # None if control packets carry their QP's P_Key
    first_msn: int
    first_msn_is_declared: bool
    ev_recovery_ns: int | None
    max_evs: int | None
    structured_ev_ip_versions: tuple[int, ...]
    declares_structured_ev_ip_versions: bool
    unaccounted_ns: int
    fast_path_ns: int
    latency_ns: int | None
    link_gbps: int | None
    lacks: frozenset[Part]
    cannot_set: frozenset[str]  # attributes of connect_qp
    choices: frozenset[str]
    ours: frozenset[Assumption]  # the assumptions that neither the greeting nor the profile settles
    confined: str | None = None  # why a QP keeps to the port that has its address, if it does

    @property
    def planes(self) -> tuple[int, ...]:
        """The ports that requests are sent to."""
        sprays = Capability.MULTI_PLANE in self.capabilities and not self.confined
        return self.ports if sprays else self.ports[:1]

    @property
    def sets_retries(self) -> bool:
        return self.cannot_set.isdisjoint(("linear_retries", "exponential_retries"))

    def nearest_mpr(self, wanted: int) -> int:
        """Returns `wanted` rounded up to the device's MPR resolution, and capped at its largest MPR."""
        step = self.mpr_resolution
        return min(-(-wanted // step), self.max_mpr // step) * step


def _known(kind: type[E], names: list[str]) -> frozenset[E]:
    """Returns the members with these names. Unknown names, as from a newer agent, are ignored."""
    return frozenset(member for member in kind if member in names)


def _first(*values: int | None) -> int:
    return next(value for value in values if value is not None)


def digest_of(greeting: Message) -> str:
    return hashlib.sha256(json.dumps(greeting, sort_keys=True).encode()).hexdigest()


def check_greeting(profile: Profile, greeting: Message, mode: str) -> None:
    if greeting["protocol"] != protocol.VERSION:
        raise DeviceLost(f"the agent speaks device protocol {greeting['protocol']}, not {protocol.VERSION}")
    if greeting["mode"] != mode:
        raise UsageError(
            f"the agent's mode is {greeting['mode']}; the {profile.attachment} attachment needs {mode}"
        )


def declare(profile: Profile, greeting: Message, mode: str) -> Declaration:
    """Combines the greeting with the profile. Raises UsageError if the profile does not fit the device."""
    check_greeting(profile, greeting, mode)
    limits, offered = greeting["limits"], _known(Capability, greeting["capabilities"])
    _narrows(profile, "capabilities", {name for name, on in profile.capabilities.items() if on} - offered)
    lacks = _lacks(profile, greeting)
    capabilities = frozenset(
        name for name in offered if profile.capabilities.get(name, True) and name.value not in lacks
    )
    if Part.COMPLETIONS in lacks:
        capabilities -= {Capability.EV_EVENTS}
    if Part.RESPONDER in lacks and Capability.REQUESTOR not in capabilities:
        raise UsageError("the device lacks a responder and does not declare requestor, so it has no role")

    by_api = _known(Setting, greeting.get("settings", []))
    _narrows(profile, "settings", {name for name, way in profile.settings.items() if way == "api"} - by_api)
    pmtus = set(limits.get("pmtus", PMTUS))
    _narrows(profile, "pmtus", set(profile.pmtus or ()) - pmtus)
    envelopes = _possible_envelopes(profile, capabilities, limits.get("ip_versions", (4, 6)))
    envelopes = [each for each in envelopes if each.value not in lacks]
    if beyond := set(profile.envelopes or ()) - set(envelopes):
        raise UsageError(
            f"{profile.path}: envelopes: {', '.join(sorted(beyond))} cannot be used; "
            "each needs addresses of its IP "
            "version, and SRv6 needs the srv6 capability and, on real interfaces, the srv6 section"
        )
    if not envelopes:
        raise UsageError(f"{profile.path}: device: the agent supports no IP version that has an address here")
    max_mpr = min(limits["max_mpr"], profile.limits.max_mpr or limits["max_mpr"])
    if (resolution := limits.get("mpr_resolution", 1)) > max_mpr:
        raise UsageError(f"the largest MPR, {max_mpr}, is below the device's resolution of {resolution}")

    def limit(key: str) -> Any:
        given = getattr(profile.limits, key)
        return limits.get(key) if given is None else given

    def timing(key: str) -> int:
        usual: int = getattr(profile.timing, key)
        return usual if key in profile.given else limits.get(key, usual)

    control_p_key = limits.get("control_p_key") if limits.get("control_p_key") != profile.p_key else None
    structured = limit("structured_ev_ip_versions")
    return Declaration(
        name=greeting["name"][:200],
        digest=digest_of(greeting),
        roles=_known(Role, greeting.get("roles", [])),
        notes=tuple(note[:500] for note in greeting.get("notes", [])[:32]),
        offered=offered,
        capabilities=capabilities,
        hooks=_known(Hook, greeting.get("hooks", []))
        - (_POLLED_HOOKS if Part.COMPLETIONS in lacks else set()),
        settings={name: profile.settings.get(name, "api" if name in by_api else "fixed") for name in Setting},
        ports=_cabled_ports(profile, set(greeting["ports"])),
        envelopes=tuple(each for each in envelopes if each in (profile.envelopes or envelopes)),
        pmtus=tuple(sorted(profile.pmtus or pmtus)),
        max_mpr=max_mpr,
        mpr_resolution=resolution,
        max_wimm=min(limits["max_wimm"], _first(profile.limits.max_wimm, limits["max_wimm"])),
        sack_threshold=limit("sack_threshold"),
        rcvd_bytes_width=limit("rcvd_bytes_width") or 24,
        max_message=limit("max_message"),
        first_msn=_FIRST_MSNS.get(profile.readings.get("R13", ""), limits.get("first_msn", 1)),
        first_msn_is_declared="R13" in profile.readings or "first_msn" in limits,
        ev_recovery_ns=limit("ev_recovery_ns"),
        max_evs=limit("max_evs"),
        structured_ev_ip_versions=tuple((4, 6) if structured is None else structured),
        declares_structured_ev_ip_versions=structured is not None,
        unaccounted_ns=timing("unaccounted_ns"),
        fast_path_ns=timing("fast_path_ns"),
        latency_ns=declared_latency(profile, greeting),
        link_gbps=limits.get("link_gbps"),
        lacks=lacks,
        cannot_set=frozenset(greeting.get("cannot_set", ())),
        choices=frozenset(greeting.get("choices", ())),
        ours=undeclared(profile, limits.keys() & _IN_A_GREETING),
        default_udp_port=limits.get("default_udp_port"),
        control_p_key=control_p_key if profile.control_p_key is None else profile.control_p_key,
    )


def declared_latency(profile: Profile, greeting: Message) -> int | None:
    """Returns the latency that waits scale to. On real interfaces most of it would be the tester's own."""
    if profile.attachment is AttachmentKind.INTERFACES:
        return None
    return profile.timing.latency_ns or greeting.get("limits", {}).get("latency_ns") or None


def _lacks(profile: Profile, greeting: Message) -> frozenset[Part]:
    named = greeting.get("lacks", [])
    # An unknown capability can be ignored, but a part that is silently taken to exist would fail the block.
    if unknown := [name for name in named if name not in tuple(Part)]:
        raise UsageError(f"the agent lacks {excerpt(unknown[0])}; expected one of {', '.join(Part)}")
    if named and profile.attachment is AttachmentKind.INTERFACES:
        raise UsageError("the agent declares a block, which is tested in lock step and not on interfaces")
    return frozenset((*profile.lacks, *map(Part, named)))


def undeclared(profile: Profile, in_greeting: Container[str] = ()) -> frozenset[Assumption]:
    """Returns the tester's assumptions that neither the profile nor the greeting settles."""
    ours = {
        each for each in assumptions.OURS if each.name not in profile.given and each.name not in in_greeting
    }
    if profile.attachment is not AttachmentKind.INTERFACES:
        ours.discard(assumptions.DSCPS)  # A model adopts the DSCPs that `hello` gives it.
    return frozenset(ours)


def _narrows(profile: Profile, key: str, beyond: set[E] | set[int]) -> None:
    """Raises UsageError if `beyond`, which the profile asks for and the agent lacks, is not empty."""
    if beyond:
        names = ", ".join(sorted(map(str, beyond)))
        raise UsageError(
            f"{profile.path}: {key}: the agent does not declare {names}; a profile can only narrow"
        )


def _possible_envelopes(
    profile: Profile, capabilities: frozenset[Capability], versions: list[int]
) -> list[Encapsulation]:
    usable = {version for version in versions if profile.device.of_version(version)}
    srv6 = profile.srv6 and Capability.SRV6 in capabilities and usable >= {6, profile.srv6.inner_ip_version}
    plain = {Encapsulation.IPV4: 4 in usable, Encapsulation.IPV6: 6 in usable}
    return [envelope for envelope in Encapsulation if plain.get(envelope, srv6)]


def _cabled_ports(profile: Profile, present: set[int]) -> tuple[int, ...]:
    uncabled = set(profile.uncabled_ports)
    cabled = {port.number for port in profile.ports} or present - uncabled
    _narrows(profile, "ports", (cabled | uncabled) - present)
    if unknown := present - cabled - uncabled:
        raise UsageError(
            f"{profile.path}: ports: the device also has port {min(unknown)}, where replies could go unseen; "
            "add it to ports or to uncabled_ports"
        )
    if not cabled:
        raise UsageError(f"{profile.path}: uncabled_ports: no port is left")
    return tuple(sorted(cabled))
