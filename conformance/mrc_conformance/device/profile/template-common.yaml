udp_port: 4971
dscp: {no_trim: 24, trimmable: 26, retransmit: 28, trimmed: 9, trimmed_lasthop: 11, control: 48}

# The agent declares what the device can do. These keys only narrow it.
# capabilities: {dynamic_mpr: no}
# envelopes: [ipv4, ipv6]
# pmtus: [1024, 4096]

# Fail any other reading of an ambiguous passage. `mrc requirements --readings` lists them.
# readings: {R3: requestor_in_spdcid}

# How a setting is changed: api, fixed, or a command.
# settings:
#   udp_port: [./set-udp-port, "{value}"]

# commands:
#   identify: [./firmware-version]
#   on_failure: [./dump-counters]
#   reset: [./reset-device]
