format: 1
description: A spine drops everything for 150 µs. Paths are named by structured EVs.
topology: {planes: 4, leaves: 2, spines: 4, nics_per_leaf: 4}
endpoints: 8
routing: structured
traffic: {pattern: permutation, kib: 16384}
faults:
  - {kind: spine-down, plane: 2, spine: 1, at_us: 50, for_us: 150}
