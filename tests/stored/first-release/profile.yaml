# The password of the lab's console is comment-secret.
format: 1
name: Lab model
agent: mrc agent --fault ack-credit-zero
envelopes: [ipv4, ipv6]
pmtus: [256, 1024]
dscp: {control: 0x30}
timing:
  settle_ms: 1
  retries:
commands:
  identify: echo firmware 1.2
  on_failure: [echo, argument-secret]
