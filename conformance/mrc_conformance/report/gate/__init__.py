"""The CI gate: waivers, a baseline and --strict. See docs/ci.md."""
