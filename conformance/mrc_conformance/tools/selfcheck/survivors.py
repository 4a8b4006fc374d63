"""The labels in survivors.yaml, which say why a mutant is not caught."""

from enum import StrEnum
from functools import cache
from importlib.resources import files

import yaml

from mrc_conformance.tools.selfcheck.mutants import Mutant


class Label(StrEnum):
    EQUIVALENT = "equivalent"
    LAWFUL = "lawful"
    HOLE = "hole"


@cache
def labels() -> dict[tuple[str, str], tuple[Label, str]]:
    """Returns each label and its reason, by the mutant's name and the code that it puts in."""
    groups = yaml.safe_load(files(__package__).joinpath("survivors.yaml").read_bytes())
    return {
        mutant: (Label(group["label"]), group["reason"])
        for group in groups
        for mutant in group["mutants"].items()
    }


def label_of(mutant: Mutant) -> tuple[Label, str] | tuple[None, None]:
    return labels().get((mutant.name, mutant.after), (None, None))
