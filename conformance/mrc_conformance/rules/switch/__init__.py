"""The rules for a switch."""

from mrc_conformance.rules.switch import (
    classes,  # noqa: F401  (importing a module registers its rules)
    forwarding,  # noqa: F401  (importing a module registers its rules)
    marking,  # noqa: F401  (importing a module registers its rules)
    trimming,  # noqa: F401  (importing a module registers its rules)
    usids,  # noqa: F401  (importing a module registers its rules)
)
