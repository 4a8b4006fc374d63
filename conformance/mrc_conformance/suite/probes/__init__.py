"""Reliability probes."""

SECTIONS = ("6.5.1", "7.4.6", "7.5.5.5", "7.5.5.7")
