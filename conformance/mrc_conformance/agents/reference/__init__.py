"""Serves the device protocol on the reference endpoint, as it is or with seeded faults and legal variants."""
