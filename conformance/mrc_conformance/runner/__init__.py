"""Runs cases and stories on test beds, under pytest, and gathers their results."""
