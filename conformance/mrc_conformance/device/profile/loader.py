"""The keys of a device profile, and the checks between them."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml

from mrc_conformance.device.profile import model, switch_section
from mrc_conformance.device.profile.model import AttachmentKind, Profile
from mrc_conformance.device.profile.port_addresses import with_port_addresses
from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.typed_yaml import Value, choice, integer, list_of, mapping, record
from mrc_spec import catalogue
from mrc_spec.constants import PMTUS
from mrc_spec.device import Capability, Dscps, Part, Role, Setting

_BED_KEYS = (
    "name",
    "agent",
    "ports",
    "uncabled_ports",
    "device",
    "tester",
    "srv6",
    "qp",
    "settings",
    "commands",
    "pair",
    "switch",
)
_ENDPOINT_KEYS = (
    "uncabled_ports",
    "srv6",
    "envelopes",
    "control_p_key",
    "capabilities",
    "settings",
    "qp",
    "lacks",
    "pair",
)
_MOST_PORTS, _MOST_BEDS, _MOST_FAULTS = 32, 64, 64
_PORT_NUMBER = integer(1, _MOST_PORTS)
_PROFILE_ID = integer(0, (1 << 64) - 1)
_ADDRESSES = record(model.Addresses, {"ipv4": typed.address(4), "ipv6": typed.address(6)})
_PORT = mapping(
    {
        "number": _PORT_NUMBER,
        "interface": Value.text,
        "vlan": integer(1, 4094),
        "device_mac": typed.mac,
        "next_hop_mac": typed.mac,
        "name": Value.text,
        "addresses": list_of(typed.address()),
        "device": _ADDRESSES,
        "tester": _ADDRESSES,
    }
)


def _p_key(value: Value) -> int:
    p_key = integer(0, 0xFFFF)(value)
    return p_key if p_key & 0x7FFF else value.expected("a P_Key whose low 15 bits are not all zero")


def _lateness(value: Value) -> float:
    factor = typed.positive(64)(value)
    return factor if factor >= 1 else value.expected("a factor from 1 to 64")


def _ports(value: Value) -> tuple[model.Port, ...]:
    ports: list[model.Port] = []
    for position, item in enumerate(value.items(_MOST_PORTS), 1):
        fields = _PORT(item)
        port = model.Port(fields.pop("number", position), **fields)
        if any(other.number == port.number for other in ports):
            item.fail(f"port {port.number} is listed twice")
        if port.interface and any(
            (other.interface, other.vlan) == (port.interface, port.vlan) for other in ports
        ):
            item.fail("two ports on one interface need different VLANs")
        ports.append(port)
    return tuple(ports)


def _dscps(value: Value) -> Dscps:
    dscps = record(Dscps, dict.fromkeys(asdict(Dscps()), integer(0, 63)))(value)
    numbers = asdict(dscps)
    for trimmed in ("trimmed", "trimmed_lasthop"):
        for other in ("no_trim", "trimmable", "retransmit", "control"):
            if numbers[trimmed] == numbers[other]:
                value.fail(f"{trimmed} and {other} are both {numbers[other]}; expected them to differ")
    return dscps


def _setting(value: Value) -> str | model.Command:
    words = typed.command(value)
    if len(words) == 1 and words[0].lower() in ("api", "fixed"):
        return words[0].lower()
    if not any("{value}" in word for word in words):
        value.expected("api, fixed, or a command with {value} in it")
    return words


def _faults(value: Value) -> tuple[model.LabFault, ...]:
    faults = []
    for item in value.items(_MOST_FAULTS):
        fields = mapping({"name": Value.text, "start": typed.command, "stop": typed.command})(item)
        for key in ("name", "start", "stop"):
            if not fields.get(key):
                item.fail(f"{key}: missing; a fault has a name, a start command and a stop command")
        faults.append(model.LabFault(**fields))
    return tuple(faults)


def _parsers() -> dict[str, typed.Parser[Any]]:
    pinnable = {
        reading.id: choice(reading.options) for reading in catalogue.readings().values() if reading.options
    }
    return {
        "format": typed.format_version(model.FORMAT),
        "name": Value.text,
        "role": choice(Role),
        "attachment": choice(AttachmentKind),
        "agent": typed.command,
        "socket": typed.boolean,
        "lacks": list_of(choice(Part)),
        "ports": _ports,
        "uncabled_ports": list_of(_PORT_NUMBER),
        "hardware_stamps": typed.boolean,
        "device": _ADDRESSES,
        "tester": _ADDRESSES,
        "srv6": record(
            model.Srv6,
            {
                "device_sid": typed.address(6),
                "return_path": typed.address(6),
                "ev_profile_id": _PROFILE_ID,
                "inner_ip_version": typed.one_of((4, 6)),
            },
        ),
        "envelopes": list_of(choice(model.Encapsulation)),
        "pmtus": list_of(typed.one_of(PMTUS)),
        "udp_port": integer(1, 0xFFFF),
        "p_key": _p_key,
        "control_p_key": integer(0, 0xFFFF),
        "dscp": _dscps,
        "capabilities": mapping(dict.fromkeys(Capability, typed.boolean)),
        "limits": mapping(
            {
                "max_mpr": integer(1, 255),
                "max_wimm": integer(0, 0xFFFF),
                "sack_threshold": integer(0, (1 << 24) - 1),
                "rcvd_bytes_width": integer(8, 24),
                "max_message": integer(1 << 16, (1 << 32) - 1),
                "trim_size": integer(60, 9000),
                "burst": integer(1, 256),
                "loss_packets": integer(1, 120),
                "failover_losses": integer(1, 256),
                "ev_recovery_ns": integer(0, (1 << 63) - 1),
                "max_evs": integer(1, (1 << 32) - 1),
                "structured_ev_ip_versions": list_of(typed.one_of((4, 6))),
            },
        ),
        "readings": mapping(pinnable),
        "timing": mapping(
            {
                "settle_ms": typed.positive(60_000),
                "reply_timeout_ms": typed.positive(600_000),
                "control_delay_ms": typed.positive(600_000, or_zero=True),
                "control_timeout_s": typed.positive(86_400),
                "patience_s": typed.positive(86_400),
                "command_timeout_s": typed.positive(86_400),
                "unaccounted_ns": integer(0, 10**9),
                "fast_path_ns": integer(0, 10**9),
                "ack_timeout": integer(0, 24),
                "retries": integer(0, 20),
                "short_timeout": integer(0, 18),
                "timer_lateness": _lateness,
                "failover_ms": typed.positive(600_000),
                "captured_timeout": integer(0, 24),
                "latency_ns": integer(1, 10**9),
                "path_ns": integer(0, 10**9),
            }
        ),
        "settings": mapping(dict.fromkeys(Setting, _setting)),
        "qp": record(
            model.QpExtras,
            {"ev_profile_id": _PROFILE_ID, "cc_profile_id": _PROFILE_ID, "vendor_cfg": typed.hex_bytes(128)},
        ),
        "captured": record(
            model.CapturedQps,
            {
                "mpr": integer(1, 255),
                "dynamic_mpr": typed.boolean,
                "linear_retries": integer(0, 7),
                "exponential_retries": integer(0, 25),
                "evs": integer(2, 1 << 16),
            },
        ),
        "commands": record(model.Commands, dict.fromkeys(asdict(model.Commands()), typed.command)),
        "pair": record(
            model.PairCommands,
            {"faults": _faults, "mirror": typed.command, "mirror_limit_mib": integer(1, 1 << 20)},
        ),
    }


def load_profile(path: Path, text: str | None = None, *, with_a_tester: bool = True) -> Profile:
    """Reads and checks a profile. Raises UsageError with the file, line and key.

    If the file lists beds, the result is the first bed's profile, with all of them in `beds`. `text`, if
    given, is used in place of the file's contents. A device of a pair needs no tester's address or interface.
    """
    root, text = typed.read(path) if text is None else (typed.compose(path, text), text)
    shared = root.entries([*_parsers(), "switch", "beds"])
    if "beds" not in shared:
        return replace(_profile(root, shared, text, with_a_tester), public_text=typed.public_text(root.node))
    listed, beds, used = shared.pop("beds"), list[Profile](), set[str]()
    for position, item in enumerate(listed.items(_MOST_BEDS), 1):
        own = item.entries(_BED_KEYS)
        name = own.pop("name").text() if "name" in own else str(position)
        if not name or any(bed.bed == name for bed in beds):
            item.fail(f"expected a name that no other bed has, found {name!r}")
        beds.append(replace(_profile(item, shared | own, text, with_a_tester), bed=name))
        used |= shared.keys() - own.keys()
        if beds[-1].attachment is not beds[0].attachment:
            item.fail(f"expected the first bed's attachment, {beds[0].attachment}")
    if not beds:
        listed.fail("expected at least one")
    # A key that every bed overrides was never parsed, so its commands are not tagged for redaction. It is
    # left out of the public text.
    unused = {id(each.node) for key, each in shared.items() if key not in used}
    pairs = [(key, node) for key, node in root.node.value if id(node) not in unused]
    return replace(
        beds[0], beds=tuple(beds), public_text=typed.public_text(yaml.MappingNode(root.node.tag, pairs))
    )


def _profile(root: Value, entries: dict[str, Value], text: str, with_a_tester: bool) -> Profile:
    parsers, path = _parsers(), root.file
    values = {key: parsers[key](entry) for key, entry in entries.items() if key != "switch"}
    values.pop("format", None)
    given = frozenset([*values, *values.get("timing", ()), *values.get("limits", ())])
    values["limits"] = model.Limits(**values.get("limits", {}))
    cabled = not with_a_tester or any(port.interface for port in values.get("ports", ()))
    implied = AttachmentKind.INTERFACES if cabled else AttachmentKind.PROCESS if "agent" in values else None
    if values.setdefault("attachment", implied) is None:
        root.fail(f"attachment: missing; expected one of {', '.join(AttachmentKind)}")
    real = values["attachment"] is AttachmentKind.INTERFACES
    if not (real or with_a_tester):
        entries["attachment"].fail("a pair is two devices in real time; expected interfaces")
    virtual = model.SIMULATOR_TIMING if values.get("socket") else model.Timing()
    values["timing"] = replace(model.REAL_TIMING if real else virtual, **values.get("timing", {}))
    if real:
        # Nothing is sent to an address that the user did not give.
        values = {"device": model.Addresses(), "tester": model.Addresses(), "srv6": None} | values
    values.setdefault("name", path.stem)
    values.setdefault("role", Role.ENDPOINT)
    profile = Profile(**values, path=path, text=text, given=given)
    if any(port.device or port.tester for port in profile.ports):
        if profile.role is Role.SWITCH:
            entries["ports"].fail("a port's device and tester are for an endpoint; a switch's has addresses")
        profile = with_port_addresses(profile, entries["ports"], with_a_tester)
    _check(profile, root, entries, with_a_tester)
    return switch_section.with_switch(profile, root, entries) if profile.role is Role.SWITCH else profile


def _check(profile: Profile, root: Value, entries: dict[str, Value], with_a_tester: bool) -> None:
    def require(condition: object, key: str, problem: str) -> None:
        if not condition:
            entries[key].fail(problem) if key in entries else root.fail(f"{key}: missing; {problem}")

    switch = profile.role is Role.SWITCH
    for key in _ENDPOINT_KEYS if switch else ():
        require(key not in entries, key, "a profile with role: switch has no use for it")
    require(switch or "switch" not in entries, "switch", "it goes with role: switch")
    require(
        switch or not any(port.name or port.addresses for port in profile.ports),
        "ports",
        "name and addresses go with role: switch; an endpoint's port has device and tester",
    )
    builtin = profile.attachment is AttachmentKind.BUILTIN
    agentless = builtin or (switch and profile.attachment is AttachmentKind.INTERFACES)
    require(agentless or profile.agent, "agent", "expected the command that serves the device protocol")
    require(not (builtin and profile.agent), "agent", "the builtin attachment runs no command")
    in_lock_step = profile.attachment is AttachmentKind.PROCESS
    require(in_lock_step or not profile.socket, "socket", "it goes with the process attachment")
    if profile.attachment is AttachmentKind.INTERFACES:
        require(not profile.lacks, "lacks", "a block is tested in lock step, and not on interfaces")
        require(not profile.timing.latency_ns, "timing", "latency_ns is for lock step; set settle_ms here")
    else:
        require("path_ns" not in profile.given, "timing", "path_ns is for real interfaces")
        require("hardware_stamps" not in entries, "hardware_stamps", "it is for real interfaces")
    interfaces = [port.interface for port in profile.ports]
    if profile.attachment is AttachmentKind.INTERFACES:
        listed = (interfaces and all(interfaces)) or not with_a_tester
        require(listed, "ports", "expected a list of ports, each with an interface")
    else:
        require(not any(interfaces), "ports", "only the interfaces attachment uses an interface")
    both = {port.number for port in profile.ports} & set(profile.uncabled_ports)
    require(not both, "uncabled_ports", f"{sorted(both)} also stand under ports")
    require(profile.pmtus != (), "pmtus", "expected at least one")
    if switch:
        return
    device, tester = profile.device, profile.tester
    require(device.all, "device", "expected its ipv4 or ipv6 address")
    require(profile.envelopes != (), "envelopes", "expected at least one")
    if not with_a_tester:
        return
    same_families = list(map(len, device.all)) == list(map(len, tester.all))
    require(
        same_families, "tester", "expected an address of each IP version that the device has, and no other"
    )
    require(set(device.all).isdisjoint(tester.all), "tester", "expected addresses that are not the device's")
