"""Retransmission after NACKs and SACKs."""

SECTIONS = ("7.4.4", "7.4.5")
