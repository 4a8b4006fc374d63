format: 1
description: A ring of eight, in which each step waits for the one before, and a link fails on the way.
topology: {planes: 4, leaves: 4, spines: 2, nics_per_leaf: 2}
endpoints: 8
routing: srv6
traffic: {pattern: all-reduce, kib: 4096}
faults:
  - {kind: link-down, plane: 3, leaf: 1, spine: 0, at_us: 50, for_us: 120}
