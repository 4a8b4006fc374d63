format: 1
role: responder
envelope: ipv4
steps:
  - write: {packets: 2}
  - trim
  - expect: {sent: nack, psn: 0, reason: trimmed}
  - expect: {not_sent: ack}
  - all_arrive
  - expect: {sent: sack, cack: 1}
  - expect: {state: ready}
