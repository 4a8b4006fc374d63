format: 1
description: Three links between leaves and spines go down and come back, twice each.
topology: {planes: 4, leaves: 4, spines: 2, nics_per_leaf: 2}
endpoints: 8
routing: srv6
traffic: {pattern: permutation, kib: 16384}
faults:
  - {kind: link-down, plane: 1, leaf: 0, spine: 0, at_us: 20, for_us: 110, every_us: 170, times: 2}
  - {kind: link-down, plane: 2, leaf: 1, spine: 1, at_us: 40, for_us: 110, every_us: 170, times: 2}
  - {kind: link-down, plane: 4, leaf: 2, spine: 0, at_us: 60, for_us: 110, every_us: 170, times: 2}
