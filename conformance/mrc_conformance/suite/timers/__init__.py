"""The local ACK timer, and retry counts."""

SECTIONS = ("6.2.3", "7.4.1", "7.4.2")
