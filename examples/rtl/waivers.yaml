# What the design leaves out on purpose.
format: 1
waivers:
  - requirement: MRC-11.1-1
    cases: [responder/sixteen_qps_and_the_ends_of_each_range*]
    reason: The design has a window of 128 packets, and takes no WriteIMM.
