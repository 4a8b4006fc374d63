"""Every seeded fault and lawful variant. Importing this module registers them."""

import importlib
import pkgutil

from mrc_conformance.suite import topics, variants
from mrc_conformance.suite.mutations import CHANGES, Change, build_endpoint, build_switch, find

__all__ = ["CHANGES", "Change", "build_endpoint", "build_switch", "find"]

topics.load("faults")
for _module in pkgutil.iter_modules(variants.__path__):
    importlib.import_module(f"{variants.__name__}.{_module.name}")
