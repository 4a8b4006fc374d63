"""The rules. Each is a passive check of one requirement, and every rule watches every case."""

from mrc_conformance.rules import (
    acknowledgements,  # noqa: F401  (importing a module registers its rules)
    captured,  # noqa: F401  (importing a module registers its rules)
    completions,  # noqa: F401  (importing a module registers its rules)
    delivery,  # noqa: F401  (importing a module registers its rules)
    endpoint_ops,  # noqa: F401  (importing a module registers its rules)
    errors,  # noqa: F401  (importing a module registers its rules)
    frames,  # noqa: F401  (importing a module registers its rules)
    nacks,  # noqa: F401  (importing a module registers its rules)
    no_effect,  # noqa: F401  (importing a module registers its rules)
    placement,  # noqa: F401  (importing a module registers its rules)
    probes,  # noqa: F401  (importing a module registers its rules)
    reflection,  # noqa: F401  (importing a module registers its rules)
    requestor,  # noqa: F401  (importing a module registers its rules)
    sack_content,  # noqa: F401  (importing a module registers its rules)
    sack_triggers,  # noqa: F401  (importing a module registers its rules)
    set_up,  # noqa: F401  (importing a module registers its rules)
    switch,  # noqa: F401  (importing a module registers its rules)
    timing,  # noqa: F401  (importing a module registers its rules)
)
from mrc_conformance.rules.registry import RULES, rules_for

__all__ = ["RULES", "rules_for"]
