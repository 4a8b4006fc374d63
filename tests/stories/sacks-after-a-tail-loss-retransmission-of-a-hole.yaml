# MRC-7.4.5-2 (fail): SACKs caused a second retransmission of psn +0
format: 1
role: requestor
envelope: ipv4
pmtu: 256
first_psn: 0x100000
short_timer: true
seed: 1063
steps:
  - post
  - post: {packets: 2}
  - lose
  - answer_probes
  - nack
  - lose: {pick: 1}
  - all_arrive
  - post
  - arrive: {pick: 1}
