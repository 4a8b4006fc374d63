"""NSCC, and responder flow control."""

SECTIONS = ("7.5.1", "8.2", "8.3", "8.3.1", "8.4", "8.5", "8.7")
