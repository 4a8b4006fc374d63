"""`mrc selfcheck`: checks that the suite catches its seeded faults and passes its legal variants."""
