"""Marks each field of a transcript's output as required by MRC, set by a reading, derived, or a choice."""

from collections.abc import Mapping

from mrc_conformance.vector_files.spelling import Entry, vector
from mrc_spec import catalogue

CHOICE, DERIVED = "choice", "derived"
# Maps `header.field`, `header.*` or a name in _PARTS to a requirement ("7.5-2"), a reading or another mark.
Marks = Mapping[str, str]
_PARTS = ("port", "encapsulation", "payload")
_DERIVED = (
    *("eth.ethertype", "vlan.ethertype", "ip.version", "ip.ihl", "ip.length", "ip.protocol", "ip.checksum"),
    *(
        "ip.next_header",
        "outer.version",
        "outer.length",
        "outer.next_header",
        "srh.next_header",
        "srh.length",
    ),
    "udp.length",
)


def _spelt(mark: str) -> str:
    return f"MRC-{mark}" if mark[0].isdigit() else mark


def mark(output: Entry, required: str | None, marks: Marks) -> None:
    """Adds marks to an output frame. `required` is the requirement, if any, under which it must be sent."""

    def of(name: str, group: str = "") -> str:
        return _spelt(marks.get(name) or (DERIVED if name in _DERIVED else marks.get(group, CHOICE)))

    output["required"] = required and _spelt(required)
    output["marks"] = {part: of(part) for part in _PARTS} | {
        header: {field: of(f"{header}.{field}", f"{header}.*") for field in fields}
        for header, fields in output["fields"].items()
    }


def required(value: object, requirement: str) -> Entry:
    return {"value": value, "required": _spelt(requirement)}


def transcript(name: str, why: str, aims: str, body: Entry, of_inputs: tuple[str, ...] = ()) -> Entry:
    """Returns a transcript vector. It takes the first option of each reading in its marks or `of_inputs`."""
    known = catalogue.readings()
    marks = {
        each
        for step in body["steps"]
        for output in step["outputs"]
        for part in output["marks"].values()
        for each in (part.values() if isinstance(part, dict) else [part])
    }
    readings = {
        name: "".join(reading.options[:1]) for name, reading in known.items() if name in (*marks, *of_inputs)
    }
    return vector(name, why, aims, readings, **body)
