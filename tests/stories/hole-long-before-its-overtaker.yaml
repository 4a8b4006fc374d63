# MRC-7.4.5-1 (fail): of 16 packets that were only briefly out of order, 11 were sent again
format: 1
role: requestor
envelope: ipv4
pmtu: 256
first_psn: 0x100000
seed: 117
steps:
  - post: {packets: 2}
  - post: {packets: 6}
  - post: {packets: 3}
  - post: {packets: 2}
  - post: {packets: 3}
  - post
  - old_feedback
  - arrive: {pick: -1, feedback: late}
  - duplicate
  - all_arrive
