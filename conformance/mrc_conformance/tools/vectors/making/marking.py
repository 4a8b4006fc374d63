"""Says of each part of an output whether MRC requires it, a reading decides it, or the reference chose it."""

from collections.abc import Mapping

from mrc_conformance.vector_files.spelling import Entry, vector
from mrc_spec import catalogue

CHOICE, DERIVED = "choice", "derived"
Marks = Mapping[
    str, str
]  # by `header.field`, `header.*` or a part's name: a section and number, or a reading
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
    """`required` is the requirement by which the frame has to be sent at all."""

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
    """It depends on the first option of each reading that its marks name, or that its inputs follow."""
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
