"""Turns a trace into observations: what the device must, may and cannot have received, and what it said."""
