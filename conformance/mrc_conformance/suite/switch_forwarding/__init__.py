"""How a switch forwards a frame."""

SECTIONS = ("6.2.2.1", "7.5.5.2", "7.5.5.6", "9.1", "9.3", "9.3.3")
