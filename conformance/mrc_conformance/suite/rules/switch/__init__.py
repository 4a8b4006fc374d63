"""The rules for a switch."""

from mrc_conformance.suite.rules.switch import classes, forwarding, marking, trimming, usids  # noqa: F401
