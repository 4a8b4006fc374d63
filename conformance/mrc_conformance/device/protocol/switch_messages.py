"""Converts a switch's configuration to and from the device protocol's JSON."""

from dataclasses import asdict
from ipaddress import ip_address
from typing import Any

from mrc_conformance.device.protocol.schema import Message
from mrc_spec import switches
from mrc_spec.switches import SwitchConfig


def _spelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelt(each) for key, each in value.items() if each not in (None, ())}
    if isinstance(value, tuple):
        return list(map(_spelt, value))
    return str(ip_address(value)) if isinstance(value, bytes) else value


def switch_to_json(config: SwitchConfig) -> Message:
    message: Message = _spelt(asdict(config))
    return message


def _to(entry: Message) -> bytes:
    return ip_address(entry["to"]).packed


def _usids(entries: list[Message]) -> tuple[switches.Usid, ...]:
    return tuple(
        switches.Usid(
            each["usid"],
            tuple(each.get("egress", ())),
            tuple(map(switches.Flavour, each.get("flavours", ()))),
        )
        for each in entries
    )


def _block(entry: Message) -> switches.UsidBlock:
    un, ua, others = (_usids(entry.get(key, [])) for key in ("un", "ua", "next"))
    block = ip_address(entry["block"]).packed
    return switches.UsidBlock(block, switches.UsidFormat(entry["format"]), un, ua, others, entry["srh"])


def _hop_field(entry: Message) -> switches.HopField:
    values = tuple(switches.HopValue(each["value"], tuple(each["egress"])) for each in entry["egresses"])
    field = switches.HopField(_to(entry), entry["offset"], entry["width"], values)
    if field.shift < 0:
        raise ValueError(f"the hop field for {entry['to']} runs past the end of the EV")
    return field


def switch_from_json(message: Message) -> SwitchConfig:
    trimming, ecn = message.get("trimming"), message.get("ecn")
    return SwitchConfig(
        tuple(switches.Route(_to(each), tuple(each["egress"])) for each in message.get("routes", ())),
        tuple(
            switches.EcmpGroup(_to(each), tuple(map(tuple, each["egresses"])))
            for each in message.get("ecmp", ())
        ),
        tuple(map(_hop_field, message.get("hop_fields", ()))),
        tuple(map(_block, message.get("usid_blocks", ()))),
        switches.Trimming(trimming["size"], last_hop_ports=tuple(trimming.get("last_hop_ports", ())))
        if trimming
        else None,
        switches.Ecn(ecn["min_bytes"], ecn["max_bytes"], switches.Moment(ecn["at"])) if ecn else None,
        message.get("limit_bytes"),
        message.get("port_high", False),
    )
