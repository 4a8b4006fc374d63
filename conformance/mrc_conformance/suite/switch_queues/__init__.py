"""A switch's traffic classes, ECN marking and trimming."""

SECTIONS = ("7.5.3", "7.5.5.1", "9.3.1")
