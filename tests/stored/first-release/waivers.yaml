format: 1
waivers:
  - requirement: MRC-6.4-1
    cases: ["responder/*"]
    reason: The credit field is zero.
    expires: 2099-06-30
