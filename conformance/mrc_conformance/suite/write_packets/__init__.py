"""The headers and payload of a write's packets."""

SECTIONS = ("6.2.2", "6.2.2.1", "6.2.2.2", "6.2.2.4")
