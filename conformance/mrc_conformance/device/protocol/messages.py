"""Converts the types of `mrc_spec` to and from the device protocol's JSON."""

from dataclasses import asdict, fields
from ipaddress import ip_address
from typing import Any

from mrc_conformance.device.protocol.schema import Message
from mrc_spec.constants import EndpointOp
from mrc_spec.device import Completion, EndpointOrder, QpAttributes, Queue, Status
from mrc_spec.evs import Ev, EvEvent, EvField, EvFormat, EvMode, EvProfile, EvState

_ADDRESSES = ("local_address", "peer_address")


def without_nulls(record: Any) -> Message:
    return {key: value for key, value in asdict(record).items() if value is not None}


def known_fields(kind: type, message: Message) -> Message:
    return {field.name: message[field.name] for field in fields(kind) if field.name in message}


def mac_from_json(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


def attributes_to_json(attributes: QpAttributes) -> Message:
    message = without_nulls(attributes)
    if vendor_cfg := message.pop("vendor_cfg"):
        message["vendor_cfg"] = vendor_cfg.hex()
    return message | {key: str(ip_address(message[key])) for key in _ADDRESSES}


def attributes_from_json(message: Message) -> QpAttributes:
    values: Message = known_fields(QpAttributes, message) | {
        key: ip_address(message[key]).packed for key in _ADDRESSES
    }
    values["vendor_cfg"] = bytes.fromhex(message.get("vendor_cfg", ""))
    return QpAttributes(**values)


def completion_from_json(message: Message) -> Completion:
    queue, status = Queue(message["queue"]), Status(message["status"])
    return Completion(message["qpn"], queue, message["wr_id"], status, message.get("immediate"))


def ev_to_json(ev: Ev) -> Message:
    return {"port": ev.port, "value": ev.value.hex()}


def ev_from_json(message: Message) -> Ev:
    return Ev(message["port"], bytes.fromhex(message["value"]))


def ev_profile_to_json(profile: EvProfile) -> Message:
    message = asdict(profile) | {
        "widths": list(profile.widths),
        "fields": list(map(asdict, profile.fields)),
        "evs": list(map(ev_to_json, profile.evs)),
    }
    return {key: value for key, value in message.items() if value}


def ev_profile_from_json(message: Message) -> EvProfile:
    values: Message = known_fields(EvProfile, message) | {
        "format": EvFormat(message["format"]),
        "mode": EvMode(message.get("mode", EvMode.EXPLICIT)),
        "widths": tuple(message.get("widths", ())),
        "fields": tuple(EvField(**known_fields(EvField, each)) for each in message.get("fields", ())),
        "evs": tuple(map(ev_from_json, message.get("evs", ()))),
    }
    return EvProfile(**values)


def ev_event_to_json(event: EvEvent) -> Message:
    return {"ev_profile_id": event.ev_profile_id, **ev_to_json(event.ev), "state": event.state}


def ev_event_from_json(message: Message) -> EvEvent:
    return EvEvent(message["ev_profile_id"], ev_from_json(message), EvState(message["state"]))


def order_to_json(order: EndpointOrder) -> Message:
    return {
        "kind": order.op.name.lower(),
        "request_id": order.request_id,
        **{key: str(ip_address(getattr(order, key))) for key in _ADDRESSES},
        "format": order.format,
        **ev_to_json(order.ev),
        "dscp": order.dscp,
        "reachable": list(order.reachable),
    }


def order_from_json(message: Message) -> EndpointOrder:
    local, peer = (ip_address(message[key]).packed for key in _ADDRESSES)
    return EndpointOrder(
        EndpointOp[message["kind"].upper()],
        message["request_id"],
        local,
        peer,
        EvFormat(message["format"]),
        ev_from_json(message),
        message["dscp"],
        tuple(message.get("reachable", ())),
    )
