"""EV probes and port status updates."""

SECTIONS = ("7.3", "7.4.7", "7.4.8", "7.5.6.1", "7.5.6.2")
