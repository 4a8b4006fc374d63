"""The `switch` section of a profile, and the checks between its keys."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from ipaddress import ip_address
from typing import Any, TypeVar

from mrc_conformance.device.profile.model import AttachmentKind, Congestion, Profile
from mrc_conformance.util import typed_yaml as typed
from mrc_conformance.util.typed_yaml import Parser, Value, choice, integer, list_of, mapping
from mrc_spec import switches
from mrc_spec.switches import SwitchConfig

T = TypeVar("T")
MAX_LIMIT_BYTES = 16 << 20  # The tester must receive a whole queue at once when it is released.
_BYTES = integer(0, MAX_LIMIT_BYTES)


def _record(
    kind: Callable[..., T], required: Mapping[str, Parser[Any]], **optional: Parser[Any]
) -> Parser[T]:
    def parse(value: Value) -> T:
        values = mapping({**required, **optional})(value)
        if lacking := [key for key in required if key not in values]:
            value.fail(f"{lacking[0]} is missing")
        return kind(**values)

    return parse


def _checked(parser: Parser[T], problem: Callable[[T], str | None]) -> Parser[T]:
    """Returns a parser that also fails if `problem` returns a message for the parsed value."""

    def parse(value: Value) -> T:
        parsed = parser(value)
        return value.fail(found) if (found := problem(parsed)) else parsed

    return parse


def _repeated(values: Iterable[T]) -> list[T]:
    seen = list(values)
    return [each for place, each in enumerate(seen) if each in seen[:place]]


def _usid(value: Value) -> int:
    """Parses a uSID, which is always hex, as it is written in an address."""
    what = "a uSID of 1 to 4 hex digits that is not zero, such as e001"
    digits = value.text(what).lower().removeprefix("0x")
    valid = 0 < len(digits) <= 4 and set(digits) <= set("0123456789abcdef") and int(digits, 16)
    return int(digits, 16) if valid else value.expected(what)


def _host(value: Value) -> bytes:
    address = typed.address()(value)
    parsed = ip_address(address)
    if parsed.is_multicast or parsed.is_loopback or parsed.is_unspecified or parsed.is_link_local:
        value.expected("a unicast address that a switch can route")
    return address


def _usid_block(block: Value, **rest: Any) -> switches.UsidBlock:
    """Builds a uSID block. A prefix length on its address implies the format."""
    address, length = typed.address(6)(block), block.text().partition("/")[2]
    implied = {"32": switches.UsidFormat.F3216, "16": switches.UsidFormat.F1616}.get(length)
    if length and rest.setdefault("format", implied) is not (implied or False):
        block.expected("a prefix length that fits the format: /32 for f3216, or /16 for f1616")
    return switches.UsidBlock(address, **rest)


def _group_problem(group: switches.EcmpGroup) -> str | None:
    if len(group.egresses) < 2:
        return "expected two egresses or more; a list within the list is a LAG"
    twice = _repeated(port for egress in group.egresses for port in egress)
    return f"port {twice[0]} is in two egresses" if twice else None


def _field_problem(field: switches.HopField) -> str | None:
    if field.shift < 0:
        return f"offset and width run past the {field.ev_width} bits of the EV"
    if wide := [each.value for each in field.egresses if each.value >> field.width]:
        return f"value {wide[0]} does not fit in {field.width} bits"
    if twice := _repeated(each.value for each in field.egresses):
        return f"value {twice[0]} is listed twice"
    distinct = {frozenset(each.egress) for each in field.egresses}
    return "expected values for two different egresses or more" if len(distinct) < 2 else None


def _block_problem(block: switches.UsidBlock) -> str | None:
    if block.container([]) != block.block:
        return f"an {block.format} block has {8 * len(block.prefix)} bits; the rest must be zero"
    if not block.own:
        return "expected a un or a ua"
    if block.un and not block.next:
        return "a un needs next: the uSID of a neighbour, and the egress that leads to it"
    usids = [each.usid for each in (*block.own, *block.next)]
    if twice := _repeated(usids):
        return f"uSID {twice[0]:04x} is listed twice"
    return f"uSID {block.unknown:04x} is in use; give another as unknown" if block.unknown in usids else None


def _ecn_problem(ecn: switches.Ecn) -> str | None:
    return "min_bytes is above max_bytes" if ecn.min_bytes > ecn.max_bytes else None


def _congestion_problem(values: dict[str, Any]) -> str | None:
    return "hold and release go together" if ("hold" in values) != ("release" in values) else None


def _parser(cabled: list[int]) -> Parser[dict[str, Any]]:
    def port(value: Value) -> int:
        number = integer(1, 32)(value)
        known = not cabled or number in cabled
        return number if known else value.expected(f"one of the ports, {', '.join(map(str, cabled))}")

    egress = _checked(list_of(port), lambda ports: None if ports else "expected a port, or those of a LAG")
    flavours = list_of(choice(switches.Flavour))
    hop_field = {
        "to": _host,
        "offset": integer(0, 31),
        "width": integer(1, 32),
        "egresses": list_of(
            _record(switches.HopValue, {"value": integer(0, (1 << 32) - 1), "egress": egress})
        ),
    }
    block = _record(
        _usid_block,
        {"block": lambda value: value},
        format=choice(switches.UsidFormat),
        un=list_of(_record(switches.Usid, {"usid": _usid}, flavours=flavours)),
        ua=list_of(_record(switches.Usid, {"usid": _usid, "egress": egress}, flavours=flavours)),
        next=list_of(_record(switches.Usid, {"usid": _usid, "egress": egress})),
        srh=typed.boolean,
        unknown=_usid,
    )
    congestion: Parser[dict[str, Any]] = _record(
        dict,
        {"limit_bytes": _BYTES},
        hold=typed.command,
        release=typed.command,
        classes=list_of(choice(Congestion.classes)),
        leak_frames=integer(0, 1000),
        timeout_s=typed.positive(3600),
    )
    group = _record(switches.EcmpGroup, {"to": _host, "egresses": list_of(egress)})
    ecn = _record(
        switches.Ecn,
        {"min_bytes": _BYTES, "max_bytes": _BYTES, "at": choice(switches.Moment)},
        averaged=typed.boolean,
    )
    return mapping(
        {
            "routes": list_of(_record(switches.Route, {"to": _host, "egress": egress})),
            "ecmp": list_of(_checked(group, _group_problem)),
            "hop_fields": list_of(_checked(_record(switches.HopField, hop_field), _field_problem)),
            "usid_blocks": list_of(_checked(block, _block_problem)),
            "trimming": _record(
                switches.Trimming,
                {"size": integer(60, 9000)},
                margin=integer(0, 256),
                last_hop_ports=list_of(port),
            ),
            "ecn": _checked(ecn, _ecn_problem),
            "congestion": _checked(congestion, _congestion_problem),
        }
    )


def _config_problem(config: SwitchConfig) -> str | None:
    if not config.routes:
        return "expected at least one under routes, by which the tester knows that the switch is alive"
    if twice := _repeated(config.destinations):
        return f"{ip_address(twice[0])} is the destination of two entries"
    if inside := list(filter(config.block_of, config.destinations)):
        return f"{ip_address(inside[0])} lies in a uSID block; a neighbour's uSID goes under next"
    prefixes = [block.prefix for block in config.usid_blocks]
    for place, prefix in enumerate(prefixes):
        if any(other.startswith(prefix) for other in prefixes[:place] + prefixes[place + 1 :]):
            return f"block {ip_address(prefix.ljust(16, bytes(1)))} overlaps another"
    return None


def with_switch(profile: Profile, root: Value, entries: Mapping[str, Value]) -> Profile:
    """Returns the profile with its switch section, checked against its other keys."""

    def require(condition: object, key: str, problem: str) -> None:
        if not condition:
            entries[key].fail(problem) if key in entries else root.fail(f"{key}: missing; {problem}")

    real = profile.attachment is AttachmentKind.INTERFACES
    require("switch" in entries or not (real or profile.ports), "switch", "expected how it is configured")
    config, congestion = profile.switch, dict[str, Any]()
    if "switch" in entries:
        values = _parser([port.number for port in profile.ports])(entries["switch"])
        congestion = values.pop("congestion", {})
        config = SwitchConfig(**values, limit_bytes=congestion.pop("limit_bytes", None))
        require(not (problem := _config_problem(config)), "switch", problem or "")
    tester, dscps = profile.tester, profile.dscp
    data = (dscps.no_trim, dscps.trimmable, dscps.retransmit)
    require(
        dscps.control not in data, "dscp", "a switch can tell control from data only by a DSCP of its own"
    )
    require(
        dscps.trimmable != dscps.no_trim or not config.trimming,
        "dscp",
        "a switch that trims needs a trimmable DSCP of its own",
    )
    for version in sorted(
        {*(ip_address(to).version for to in config.destinations), *[6] * bool(config.usid_blocks)}
    ):
        require(tester.of_version(version), "tester", f"expected an IPv{version} address to send from")
    if real:
        ingress, device = profile.ports[0], profile.device.all
        askable = device and len(device[0]) in map(len, tester.all)
        require(
            ingress.device_mac or ingress.next_hop_mac or askable,
            "device",
            f"expected the switch's address on port {ingress.number}, of an IP version that the tester has; "
            "or give that port a device_mac",
        )
        over_ipv6 = any(field.ev_width == 32 for field in config.hop_fields)
        require(
            "R4" in profile.readings or not over_ipv6,
            "readings",
            "a hop field over IPv6 needs R4: label_high or port_high, whichever is the top half of the EV",
        )
    config = replace(config, port_high=profile.readings.get("R4") == "port_high")
    return replace(profile, switch=config, congestion=Congestion(**congestion))
