# MRC-6.2.3-1 (fail): psn +0 is unacknowledged, and nothing was sent again in 19,413.2 µs
format: 1
role: requestor
envelope: ipv4
pmtu: 256
first_psn: 0x100000
short_timer: true
seed: 371
steps:
  - post: {packets: 2}
  - lose
  - settle
  - all_arrive
  - time_out
  - settle: {audit: true}
