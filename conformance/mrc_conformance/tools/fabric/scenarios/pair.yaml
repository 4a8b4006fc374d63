format: 1
description: Two endpoints send to each other, and a spine drops all that it is sent for a while.
traffic: {pattern: pair, kib: 16384}
faults:
  - {kind: spine-down, plane: 1, spine: 0, at_us: 50, for_us: 150}
