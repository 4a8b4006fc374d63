"""Judging captures. See docs/captures.md."""
