# MRC-7.5.2.2-3 (warn): psn +1 has arrived, but none of 3 SACKs reports it
format: 1
role: responder
envelope: ipv4
pmtu: 256
first_psn: 0x100000
seed: 115
steps:
  - write: {packets: 3}
  - stream: {packets: 64}
  - arrive: {pick: 2}
  - probe
  - arrive: {pick: 1}
