"""`mrc check`: judges packet captures. See docs/captures.md.

`frames` picks the MRC frames out of each file, and `ordering` merges them in time order. `judging` feeds them
to the checker, and `account` turns its findings into a report.
"""
