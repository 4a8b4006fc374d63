"""Checks messages against the protocol's JSON Schema.

The jsonschema package has a compiled dependency, so the few keywords that the schema uses are interpreted
here. The tests check that the two give the same answers.
"""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from mrc_conformance.util.text import excerpt

Message = dict[str, Any]
_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


class ProtocolError(ValueError):
    pass


@cache
def schema() -> Message:
    text = (
        files("mrc_conformance.device.protocol")
        .joinpath("device-protocol.schema.json")
        .read_text(encoding="utf-8")
    )
    loaded: Message = json.loads(text)
    return loaded


def parse_line(line: bytes, definition: str) -> Message:
    try:
        message: Message = json.loads(line)
    except (ValueError, RecursionError):
        raise ProtocolError(f"a line that is not JSON: {excerpt(line.decode(errors='replace'))}") from None
    check(message, definition)
    return message


def check(value: object, definition: str) -> None:
    """Raises ProtocolError unless the value fits `definition`, a name under $defs such as "hello.result"."""
    _check(value, schema()["$defs"][definition], definition)


def _is_a(value: object, kind: type) -> bool:
    return isinstance(value, kind) and isinstance(value, bool) == (kind is bool)


def _is_hex(text: str) -> bool:
    # Memory contents are long, and a regular expression would be slow on them.
    try:
        return len(bytes.fromhex(text)) * 2 == len(text)
    except ValueError:
        return False


def _check(value: Any, rule: Message, path: str) -> None:
    def refuse(expected: str) -> ProtocolError:
        return ProtocolError(f"{path} is {excerpt(value)}; expected {expected}")

    definitions = schema()["$defs"]
    if "$ref" in rule:
        rule = definitions[rule["$ref"].rsplit("/", 1)[1]]
    if "enum" in rule and (value not in rule["enum"] or not _is_a(value, type(rule["enum"][0]))):
        raise refuse(f"one of {rule['enum']}")
    if "type" in rule and not _is_a(value, _TYPES[rule["type"]]):
        raise refuse(f"a JSON {rule['type']}")
    if "minimum" in rule and not rule["minimum"] <= value <= rule["maximum"]:
        raise refuse(f"{rule['minimum']} to {rule['maximum']}")
    if "pattern" in rule and not (
        _is_hex(value) if rule is definitions["bytes"] else re.fullmatch(rule["pattern"], value)
    ):
        raise refuse(f"a match for {rule['pattern']}")
    if "minItems" in rule and len(value) < rule["minItems"]:
        raise refuse(f"at least {rule['minItems']} item")
    for key in rule.get("required", ()):
        if key not in value:
            raise refuse(f"the key {key!r} in it")
    for key, member in rule.get("properties", {}).items():
        if key in value:
            _check(value[key], member, f"{path}.{key}")
    if "items" in rule:
        for position, item in enumerate(value):
            _check(item, rule["items"], f"{path}[{position}]")
