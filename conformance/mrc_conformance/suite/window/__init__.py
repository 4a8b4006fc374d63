"""The PSN window, and dynamic MPR."""

SECTIONS = ("7.5.4",)
