format: 1
description: One link loses a twentieth of its frames.
topology: {planes: 4, leaves: 2, spines: 4, nics_per_leaf: 4}
endpoints: 8
traffic: {pattern: permutation, kib: 8192}
faults:
  - {kind: loss, plane: 1, leaf: 0, spine: 0, share: 0.05}
