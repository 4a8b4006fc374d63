"""The JSON Schema of the vector files. The schema of each header is derived from its layout."""

from typing import Any

from mrc_conformance.vector_files.spelling import WIDEST_NUMBER, Entry
from mrc_spec import headers
from mrc_spec.codec import Codec

FORMAT = 1
NAME = "vectors.schema.json"
_TEXT, _NUMBER, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def _ref(name: str) -> Entry:
    return {"$ref": f"#/$defs/{name}"}


def _object(required: Entry, **optional: Entry) -> Entry:
    return {"type": "object", "required": list(required), "properties": required | optional}


def _list(item: Entry) -> Entry:
    return {"type": "array", "items": item}


def _map(value: Entry) -> Entry:
    return {"type": "object", "additionalProperties": value}


def _or_null(value: Entry) -> Entry:
    return {"anyOf": [value, {"type": "null"}]}


def _numbers(names: str) -> Entry:
    return dict.fromkeys(names.split(), _NUMBER)


_HEX, _REQUIREMENT = _ref("hex"), _ref("requirement")


def _header(codec: Codec[Any]) -> Entry:
    fields: Entry = {}
    for field in codec.fields:
        if field.name and (field.is_bytes or field.width > WIDEST_NUMBER):
            fields[field.name] = {"type": "string", "pattern": f"^[0-9a-f]{{{-(-field.width // 4)}}}$"}
        elif field.name:
            lowest = -(1 << field.width - 1) if field.signed else 0
            fields[field.name] = _NUMBER | {"minimum": lowest, "maximum": lowest + (1 << field.width) - 1}
    return _object(fields | ({"segments": _HEX} if codec is headers.SRH else {}))


def _frame() -> Entry:
    named = {codec.name: _ref(codec.name) for codec in headers.CODECS.values()}
    named |= {
        "ip": {"anyOf": [named.pop("ipv4"), _ref("ipv6")]},
        "outer": named.pop("ipv6"),
        "inner_vlan": _ref("vlan"),
    }
    return _object(
        {
            "encapsulation": {"enum": ["ipv4", "ipv6", "srv6", "srv6_srh"]},
            "trimmed": _FLAG,
            "offsets": _map(_NUMBER),
            "fields": _object({name: named.pop(name) for name in ("eth", "ip", "udp", "bth")}, **named),
            "payload_length": _NUMBER,
            "icrc": _or_null(_HEX),
            "bytes": _HEX,
        }
    )


def _transcript() -> Entry:
    marks = _map({"anyOf": [_ref("mark"), _map(_ref("mark"))]})
    output = _object(_numbers("time port") | {"required": _or_null(_REQUIREMENT), "marks": marks})
    step = {"note": _TEXT, "time": _NUMBER, "calls": _ref("calls")}
    step |= {
        "inputs": _list(_ref("frame") | _object({"port": _NUMBER})),
        "outputs": _list(_ref("frame") | output),
    }
    outcomes = {
        name: _object({"value": value, "required": _REQUIREMENT})
        for name, value in (("memory", _HEX), ("completions", _list({"type": "object"})), ("qp_state", _TEXT))
    }
    parts = {
        "setup": _ref("calls"),
        "steps": _list(_object(step)),
        "final": _object({"time": _NUMBER}, **outcomes),
    }
    return _object(parts, subject=_TEXT)


def _function(given: Entry, output: Entry) -> Entry:
    return _object({"input": given, "output": output})


def _bodies() -> Entry:
    reactions = [
        "drop",
        "nack_psn_oor_window",
        "nak_invalid_request",
        "nak_remote_access_error",
        "nak_remote_operational_error",
    ]
    ev_field = _object({"width": _NUMBER} | dict.fromkeys(("init", "mask", "min", "max"), _TEXT))
    link = _object(_numbers("gbps base_rtt mtu") | {"trimming": _FLAG})
    event = _object({"kind": {"enum": ["sack", "trim_nack", "nack", "loss"]}})
    return {
        "frames": _ref("frame"),
        "invalid_frames": _object(
            {"reactions": _list({"enum": reactions}), "bytes": _HEX, "setup": _ref("calls")}
        ),
        "icrc": _function(_object({"packet": _HEX}), _object({"masked": _HEX, "icrc": _HEX})),
        "psn": _function(
            _map(_NUMBER),
            _object({}, **_numbers("sum ahead"), standing={"enum": ["new", "duplicate", "outside"]}),
        ),
        "sack_bitmaps": _function(
            _object(_numbers("cack_psn sack_offset") | {"arrived_past_the_hole": _list(_NUMBER)}),
            _object(_numbers("base_psn ooo_count") | {"sack_bitmap": _HEX}),
        ),
        "timeouts": _function(
            _object({"timeout": _NUMBER}), _object({"linear_ns": _NUMBER, "exponential_ns": _list(_NUMBER)})
        ),
        "evs": _function(
            _object({"format": _TEXT, "widths": _list(_NUMBER), "fields": _list(ev_field), "ev": _HEX}),
            _object({"valid": _FLAG}, expanded=_HEX),
        ),
        "usids": _function(
            _object(
                {"format": _TEXT, "block": _HEX, "usid": _NUMBER, "flavours": _list(_TEXT), "packet": _HEX}
            ),
            _object({"forwarded": _FLAG}, destination=_HEX, packet=_HEX),
        ),
        "trimming": _function(
            _object({"frame": _HEX} | _numbers("trim_size trimmed_dscp")), _object({"frame": _HEX})
        ),
        "nscc": _function(
            _object({"link": link, "now": _NUMBER, "state": _object({"cwnd": _NUMBER}), "event": event}),
            _object(_numbers("cwnd tolerance")),
        ),
        **dict.fromkeys(("responder", "requestor", "switch"), _ref("transcript")),
    }


def _index() -> Entry:
    place = _object(_numbers("bit width") | {"signed": _FLAG})
    basis = {"enum": ["text", "inferred", "inherited"]}
    return {
        "kinds": _map(_NUMBER),
        "layouts": _map(
            _object(
                {"basis": basis, "source": _TEXT, "revision": _TEXT, "size": _NUMBER, "fields": _map(place)}
            )
        ),
        "requirements": _map(
            _object(dict.fromkeys(("level", "revision", "statement"), _TEXT) | {"needs": _list(_TEXT)})
        ),
        "readings": _map(_object({"revision": _TEXT, "options": _list(_TEXT), "settled": _or_null(_TEXT)})),
        "no_longer_passing": _map(_list(_REQUIREMENT)),
    }


def schema() -> Entry:
    contents = {
        kind: {"vectors": _list({"allOf": [_ref("vector"), body]})} for kind, body in _bodies().items()
    }
    contents["index"] = _index()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Golden vectors for MRC",
        **_object({"format": {"const": FORMAT}, "revision": _TEXT, "kind": {"enum": list(contents)}}),
        "allOf": [
            {"if": _object({"kind": {"const": kind}}), "then": _object(each)}
            for kind, each in contents.items()
        ],
        "$defs": {
            "hex": _TEXT | {"pattern": "^([0-9a-f]{2})*$"},
            "requirement": _TEXT | {"pattern": "^MRC-[0-9.]+-[0-9]+$"},
            "mark": _TEXT | {"pattern": "^(MRC-[0-9.]+-[0-9]+|R[0-9]+|derived|choice)$"},
            "vector": _object(
                {"id": _TEXT, "why": _TEXT, "requirements": _list(_REQUIREMENT), "readings": _map(_TEXT)}
            ),
            "calls": _list(
                _object({"op": _TEXT, "arguments": {"type": "object"}, "result": {"type": "object"}})
            ),
            "frame": _frame(),
            "transcript": _transcript(),
            **{codec.name: _header(codec) for codec in headers.CODECS.values()},
        },
    }
