"""`mrc pair`: two devices write to each other, with the tester out of the path. See docs/pair.md.

options -> devices -> running (with mirror) -> blame (with wire) -> account, plots
"""
