"""Turns a trace into findings: trackers make observations of it, and the engine puts those to the rules."""
