"""Plays the golden transcripts to a device, translated to its own QPNs, keys, addresses and configuration."""
