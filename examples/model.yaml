# A model in lock step. This one is the reference, so `mrc run --device examples/model.yaml` works as it is.
format: 1
name: model
attachment: process
agent: [mrc, agent]
ports:
  - {number: 1}
  - {number: 2, vlan: 100}
envelopes: [ipv4, ipv6, srv6]
pmtus: [1024, 4096]
capabilities: {dynamic_mpr: no}
readings: {R3: requestor_in_spdcid, R4: label_high}
