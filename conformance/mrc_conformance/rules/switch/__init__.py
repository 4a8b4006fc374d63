"""The rules for a switch."""

from mrc_conformance.rules.switch import (  # noqa: F401  (importing a module registers its rules)
    classes,
    forwarding,
    marking,
    trimming,
    usids,
)
