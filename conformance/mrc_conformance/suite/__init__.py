"""What is tested: the rules, cases and seeded faults, and the lawful variants."""
