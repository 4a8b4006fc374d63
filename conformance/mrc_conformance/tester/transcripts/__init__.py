"""Plays the golden transcripts to a device, mapped onto what it chose."""
