# What the model leaves out on purpose.
format: 1
waivers:
  - requirement: [MRC-7.4.7-1, MRC-7.4.8-2]
    reason: The model has no endpoint operations, so it answers neither EV probes nor port status updates.
  - requirement: [MRC-9.3.5.1-1, MRC-9.3.5.1-2]
    reason: The model has no SRv6.
  - requirement: MRC-11.1-1
    cases: [responder/sixteen_qps_and_the_ends_of_each_range*]
    reason: The model takes plain writes only, so its WriteIMM limit is 0 and not 32.
