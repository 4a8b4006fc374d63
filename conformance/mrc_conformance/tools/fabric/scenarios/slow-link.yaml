format: 1
description: One link runs at a fifth of its rate.
topology: {planes: 4, leaves: 2, spines: 4, nics_per_leaf: 4}
endpoints: 8
routing: srv6
traffic: {pattern: permutation, kib: 8192}
faults:
  - {kind: slow, plane: 1, leaf: 0, spine: 0, gbps: 20}
