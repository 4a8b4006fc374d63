"""Placing payload in memory, and completing a WriteIMM."""

SECTIONS = ("6.3.2", "6.3.3")
