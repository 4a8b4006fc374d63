"""Spraying over EVs and planes, and leaving a bad path."""

SECTIONS = ("9.3.1", "9.3.2", "9.3.2.1", "10.2.2")
