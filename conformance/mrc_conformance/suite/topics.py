"""Finds the folders of the topics, so that a new one needs no entry in any list."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from mrc_conformance import suite
from mrc_spec.catalogue import Requirement
from mrc_spec.device import Role

_FOR_A_SWITCH = "switch_"


@cache
def sections_by_topic() -> dict[str, tuple[str, ...]]:
    """In the order of the specification, which is also the order in which the cases run."""
    folders = [each.name for each in pkgutil.iter_modules(suite.__path__) if each.ispkg]
    packages = {name: importlib.import_module(f"{suite.__name__}.{name}") for name in folders}
    sections = {name: package.SECTIONS for name, package in packages.items() if hasattr(package, "SECTIONS")}
    in_order = sorted(sections, key=lambda name: [int(part) for part in sections[name][0].split(".")])
    return {name: sections[name] for name in in_order}


def load(kind: str) -> list[ModuleType]:
    """Imports every topic's `rules`, `cases` or `faults`."""
    return [importlib.import_module(f"{suite.__name__}.{topic}.{kind}") for topic in sections_by_topic()]


def topic_of(requirement: Requirement) -> str | None:
    """None if no folder covers its section, as with a section that a draft adds."""
    for topic, sections in sections_by_topic().items():
        role = Role.SWITCH if topic.startswith(_FOR_A_SWITCH) else Role.ENDPOINT
        if role is requirement.binds and requirement.section in sections:
            return topic
    return None
