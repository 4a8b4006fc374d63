format: 1
description: Two endpoints, and a link that goes down.
topology: {planes: 2, leaves: 2, spines: 2, nics_per_leaf: 1}
endpoints: 2
routing: srv6
traffic: {pattern: pair, kib: 128, message_kib: 64}
faults:
  - {kind: link-down, plane: 1, leaf: 0, spine: 0, at_us: 2, for_us: 30}
