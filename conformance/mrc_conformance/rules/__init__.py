"""The rules. Each is a passive check of one requirement, and every rule watches every case."""

from mrc_conformance.rules import (  # noqa: F401  (importing a module registers its rules)
    acknowledgements,
    captured,
    completions,
    delivery,
    endpoint_ops,
    errors,
    frames,
    nacks,
    no_effect,
    placement,
    probes,
    reflection,
    requestor,
    sack_content,
    sack_triggers,
    set_up,
    switch,
    timing,
)
from mrc_conformance.rules.registry import RULES, rules_for

__all__ = ["RULES", "rules_for"]
