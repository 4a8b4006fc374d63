"""A set of vectors as files: an index, a JSON file for each kind, pcaps of the frames, and the schema."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mrc_vectors
from mrc_conformance.capture import links
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.files import read_at_most
from mrc_conformance.vector_files.schema import FORMAT, NAME, schema
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import catalogue, formats, headers

INSTALLED = Path(mrc_vectors.__file__).parent
INDEX = "index.json"
_AS_PCAP_TOO = ("frames", "invalid_frames")
_PCAP_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 0xFFFF, links.ETHERNET)


@dataclass
class VectorSet:
    index: Entry
    kinds: dict[str, list[Entry]]

    @property
    def by_id(self) -> dict[str, Entry]:
        return {vector["id"]: vector for vectors in self.kinds.values() for vector in vectors}


def _layouts() -> Entry:
    return {
        codec.name: formats.ORIGINS[codec.name]._asdict()
        | {"readings": list(formats.ORIGINS[codec.name].readings), "size": codec.size}
        | {
            "fields": {
                f.name: {"bit": f.start, "width": f.width, "signed": f.signed} for f in codec.fields if f.name
            }
        }
        for codec in headers.CODECS.values()
    }


def gathered(kinds: dict[str, list[Entry]], no_longer_passing: Mapping[str, list[str]]) -> VectorSet:
    """Adds an index of the layouts, requirements and readings, so that two sets can be compared offline."""
    index = {
        "kinds": {kind: len(vectors) for kind, vectors in kinds.items()},
        "layouts": _layouts(),
        "requirements": {
            name: {
                "level": each.level.value,
                "needs": [need.value for need in each.needs],
                "revision": each.revision,
                "statement": each.statement,
            }
            for name, each in catalogue.requirements().items()
        },
        "readings": {
            name: {"revision": each.revision, "options": list(each.options), "settled": each.settled}
            for name, each in catalogue.readings().items()
        },
        "no_longer_passing": dict(no_longer_passing),
    }
    return VectorSet(_heading("index") | index, kinds)


def _heading(kind: str) -> Entry:
    return {"$schema": NAME, "format": FORMAT, "revision": catalogue.revision(), "kind": kind}


def _nests(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(each, dict) or _nests(each) for each in members)


def _dumped(value: Any, indent: str = "") -> str:
    """Formats JSON with one header to a line, which keeps both the files and their diffs short."""
    if not _nests(value):
        return json.dumps(value)
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _dumped(each, inner) for each in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {_dumped(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _pcap(vectors: list[Entry]) -> bytes:
    frames = [bytes.fromhex(each["bytes"]) for each in vectors]
    return _PCAP_HEADER + b"".join(struct.pack("<8xII", len(frame), len(frame)) + frame for frame in frames)


def files_of(made: VectorSet) -> dict[str, bytes]:
    documents = {
        f"{kind}.json": _heading(kind) | {"vectors": vectors} for kind, vectors in made.kinds.items()
    }
    documents |= {NAME: schema(), INDEX: made.index}
    pcaps = {f"{kind}.pcap": _pcap(made.kinds[kind]) for kind in _AS_PCAP_TOO}
    return pcaps | {name: f"{_dumped(document)}\n".encode() for name, document in documents.items()}


def _document(path: Path) -> Entry:
    try:
        document = json.loads(read_at_most(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: it is not JSON ({error})") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int:
        raise UsageError(f"{path} is not a file of vectors: it has no format version")
    if version != FORMAT:
        raise UsageError(f"{path} has format {version}, and this release reads {FORMAT}")
    return dict(document)


def read_kind(folder: Path, kind: str) -> list[Entry]:
    """Reads the vectors of one kind. Raises UsageError if the file is missing or damaged."""
    path = folder / f"{kind}.json"
    vectors = _document(path).get("vectors")
    if not isinstance(vectors, list) or not all(
        isinstance(each, dict)
        and isinstance(each.get("id"), str)
        and isinstance(each.get("requirements"), list)
        for each in vectors
    ):
        raise UsageError(f"{path} is damaged: expected a list of vectors, each with an id and requirements")
    if len({each["id"] for each in vectors}) < len(vectors):
        raise UsageError(f"{path} is damaged: two of its vectors have one id")
    return vectors


def read(folder: Path) -> VectorSet:
    """Reads a whole folder of vectors. Raises UsageError if a file is missing or damaged."""
    if not (folder / INDEX).exists():
        raise UsageError(f"{folder} is not a folder of vectors: it has no {INDEX}")
    index = _document(folder / INDEX)
    for key in ("layouts", "requirements", "readings"):
        if not isinstance(index.get(key), dict) or not all(
            isinstance(each, dict) for each in index[key].values()
        ):
            raise UsageError(f"{folder / INDEX} is damaged: expected its {key}")
    if not isinstance(index.get("kinds"), dict) or not all(kind.isidentifier() for kind in index["kinds"]):
        raise UsageError(f"{folder / INDEX} is damaged: expected its kinds")
    return VectorSet(index, {kind: read_kind(folder, kind) for kind in index["kinds"]})
