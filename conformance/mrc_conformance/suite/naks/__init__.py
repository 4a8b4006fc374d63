"""Requests that earn a transport NAK."""

SECTIONS = ("6.3.5",)
