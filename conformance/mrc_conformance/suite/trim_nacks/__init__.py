"""Trimmed packets at a responder, and its NACKs."""

SECTIONS = ("7.5.3", "7.5.5.6")
