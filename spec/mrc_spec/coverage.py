"""The bins of the functional coverage model in coverage.yaml."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any

import yaml

from mrc_spec.codec import Field
from mrc_spec.headers import CODECS


@cache
def _model() -> Any:
    return yaml.safe_load(files("mrc_spec").joinpath("coverage.yaml").read_text(encoding="utf-8"))


def _edges(field: Field) -> list[int]:
    half = 1 << field.width - 1
    return [-half, half - 1] if field.signed else [0, 2 * half - 1]


@cache
def field_bins() -> dict[type, dict[str, dict[int, str]]]:
    """Returns each header's fields, with a bin for each of their edge values."""
    model = _model()["fields"]
    left_out = " ".join(model["without_bins"].values()).split()
    bins: dict[type, dict[str, dict[int, str]]] = {}
    for header, codec in CODECS.items():
        for field in codec.fields:
            if field.name and (name := f"{codec.name}.{field.name}") not in left_out:
                edges = model["edges"].get(name) or _edges(field)
                bins.setdefault(header, {})[field.name] = {edge: f"field/{name}={edge:#x}" for edge in edges}
    return bins


def _combinations(group: str) -> list[list[str]]:
    """Returns the lists of points whose values make bins: each point alone, and each cross."""
    model = _model()["groups"][group]
    return [*([point] for point in model["points"]), *model.get("crosses", ())]


def _name(group: str, points: list[str], sample: Mapping[str, str]) -> str:
    return f"{group}/{','.join(f'{point}={sample[point]}' for point in points)}"


def bins_in(group: str, sample: Mapping[str, str]) -> list[str]:
    """Returns the bins that one sample of a group's points hits."""
    return [_name(group, points, sample) for points in _combinations(group)]


def _bins_of(group: str, points: list[str]) -> dict[str, dict[str, str]]:
    rows = product(*(_model()["groups"][group]["points"][point] for point in points))
    samples = (dict(zip(points, values, strict=True)) for values in rows)
    return {_name(group, points, sample): sample for sample in samples}


def crossings_of(group: str) -> dict[str, dict[str, str]]:
    """Returns each bin of a group's crosses, with the values of its points."""
    crosses = _model()["groups"][group]["crosses"]
    return {name: sample for points in crosses for name, sample in _bins_of(group, points).items()}


def _group_bins() -> Iterator[str]:
    for group in _model()["groups"]:
        for points in _combinations(group):
            yield from _bins_of(group, points)


@cache
def all_bins() -> list[str]:
    of_fields = (
        name for fields in field_bins().values() for edges in fields.values() for name in edges.values()
    )
    return [*of_fields, *_group_bins()]


@cache
def why_missed(name: str, offered: frozenset[str]) -> str | None:
    """Returns the model's reason why a run with these capabilities, hooks and options cannot hit a bin."""
    for row in _model()["misses"]:
        if row.get("unless") not in offered and any(fnmatchcase(name, pattern) for pattern in row["bins"]):
            return str(row["reason"])
    return None
