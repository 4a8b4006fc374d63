"""Between the device's vocabulary and its spelling in JSON."""

from dataclasses import asdict, fields
from ipaddress import ip_address
from typing import Any

from mrc_conformance.protocol.schema import Message
from mrc_spec.device import Completion, QpAttributes, Queue, Status

_ADDRESSES = ("local_address", "peer_address")


def without_nulls(record: Any) -> Message:
    return {key: value for key, value in asdict(record).items() if value is not None}


def known_fields(kind: type, message: Message) -> Message:
    return {field.name: message[field.name] for field in fields(kind) if field.name in message}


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
