"""Timestamps and service time."""

SECTIONS = ("6.2.2.3", "7.5.5.8")
