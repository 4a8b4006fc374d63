format: 1
revision: 1.1-draft
requirements:
  - id: MRC-7.5.2-4
    level: MUST
  - id: MRC-7.5.2-8
    level: SHOULD
    role: rsp
    statement: A SACK leaves within 2 µs of its trigger.
readings:
  R9: zero
