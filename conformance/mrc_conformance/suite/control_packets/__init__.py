"""The addresses, traffic classes and fixed fields of SACKs, NACKs, ACKs and probes."""

SECTIONS = ("7.5.1.1", "7.5.5", "7.5.5.1", "7.5.5.2", "7.5.5.3", "7.5.5.4")
