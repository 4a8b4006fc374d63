"""How an EV is carried in a packet, and EV profiles."""

SECTIONS = ("7.4.3", "9.1", "9.2", "9.4.2", "9.4.3")
