format: 1
description: As pair, and slow enough for a software tester between two devices on real interfaces.
topology: {planes: 4, leaves: 2, spines: 2, nics_per_leaf: 1, gbps: 0.002, delay_ns: 1000000}
# A timestamp wraps in 8 ms, so NSCC could not measure these round trips. The MPR is the only window.
qp: {pmtu: 1024, evs: 16, mpr: 1, timeout: 19, congestion_control: false}
queues: {limit_bytes: 256000}
traffic: {pattern: pair, kib: 3072, message_kib: 64}
faults:
  - {kind: spine-down, plane: 1, spine: 0, at_us: 300000, for_us: 1000000}
