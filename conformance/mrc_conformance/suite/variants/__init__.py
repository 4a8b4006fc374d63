"""Lawful devices that are unlike the reference. None may fail a requirement."""
