# MRC-7.5.5.4-2 (fail): rcvd_bytes is 3 where the new writes make 2: that is writes_and_probes of reading R22,
# but the device has so far kept to duplicates_too
format: 1
role: responder
envelope: ipv4
pmtu: 256
first_psn: 0x100000
seed: 1097
steps:
  - write: {last_bytes: 0}
  - arrive: {no_timestamp: true}
  - write: {last_bytes: 254}
  - arrive: {no_timestamp: true}
  - other_qp
  - other_qp
  - write: {last_bytes: 0}
  - arrive
  - duplicate: {pick: 1}
