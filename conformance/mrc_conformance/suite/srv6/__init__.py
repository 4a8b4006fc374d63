"""SRv6 at an endpoint."""

SECTIONS = ("9.3.5", "9.3.5.1")
