format: 1
description: An endpoint loses a port, tells its peer by a port status update, and later has it back.
topology: {planes: 4, leaves: 4, spines: 2, nics_per_leaf: 2}
endpoints: 8
routing: srv6
traffic: {pattern: permutation, kib: 16384}
faults:
  - {kind: port-down, plane: 2, endpoint: 0, at_us: 50, for_us: 150}
