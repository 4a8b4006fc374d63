# MRC-7.4.4-12 (fail): the retransmission of psn +0 has another RETH
format: 1
role: requestor
envelope: ipv4
pmtu: 256
first_psn: 0x100000
seed: 12
steps:
  - post: {immediate: true}
  - nack
  - nack: {reason: no_bitmap}
