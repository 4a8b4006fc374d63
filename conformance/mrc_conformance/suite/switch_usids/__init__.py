"""How a switch follows SRv6 uSIDs."""

SECTIONS = ("9.3.5",)
