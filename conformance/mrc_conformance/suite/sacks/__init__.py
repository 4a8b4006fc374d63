"""When a responder sends a SACK, and what it says."""

SECTIONS = ("7.5", "7.5.2", "7.5.2.1", "7.5.2.2", "7.5.2.3")
