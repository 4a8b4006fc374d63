# For .github/workflows/. The repository variable MRC_CONFORMANCE says where pip finds the suite:
# a path, or git+URL@COMMIT. Pin it, so that the gate moves only when you choose.
name: MRC conformance
on: [push, pull_request]
permissions:
  contents: read
env:
  MRC_CONFORMANCE: ${{ vars.MRC_CONFORMANCE }}

jobs:
  model:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install -q "$MRC_CONFORMANCE"
      - run: make
      - run: .venv/bin/mrc run --agent ./model --waivers waivers.yaml --strict -n auto --out out
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: mrc-model
          path: |
            out
            !out/private

  nic:
    # A profile runs commands, so the lab's runner takes no pull requests. It needs CAP_NET_RAW.
    if: github.event_name == 'push'
    runs-on: [self-hosted, linux]
    concurrency: mrc-lab
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install -q "$MRC_CONFORMANCE"
      - run: .venv/bin/mrc doctor --device lab.yaml
      - run: .venv/bin/mrc run --device lab.yaml --baseline baseline.json -n auto --out out
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: mrc-nic
          path: |
            out
            !out/private
