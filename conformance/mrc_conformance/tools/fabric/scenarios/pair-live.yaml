format: 1
description: As pair, and slow enough for a software tester between two devices on real interfaces.
# About 200 packets a second. A tester that falls behind delays packets, which are then sent again and add to its load.
topology: {planes: 4, leaves: 2, spines: 2, nics_per_leaf: 1, gbps: 0.00025, delay_ns: 8000000}
# A timestamp wraps in 8 ms, so NSCC could not measure these round trips. The MPR is the only window.
qp: {pmtu: 1024, evs: 16, mpr: 1, timeout: 22, congestion_control: false}
queues: {limit_bytes: 256000}
traffic: {pattern: pair, kib: 1536, message_kib: 64}
faults:
  - {kind: spine-down, plane: 1, spine: 0, at_us: 1500000, for_us: 5000000}
