"""The suite against its own seeded faults and legal variants."""
