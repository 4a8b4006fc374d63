"""What the rules, cases and faults of several topics have in common."""
