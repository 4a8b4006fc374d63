# Copy to .github/workflows/mrc.yml. The repository variable MRC_CONFORMANCE says where pip finds the suite:
# a path, or git+URL@COMMIT. Pin it, so that the gate moves only when you choose.
#
# BEFORE YOU CONNECT THE LAB'S RUNNER: nothing in this file keeps a pull request off it, since a pull
# request can change this file or add another. These settings do (see docs/ci.md in the suite):
#   1. The repository is private, and "Run workflows from fork pull requests" is off.
#   2. The runner is in the organization's runner group mrc-lab, which only this repository may use.
#   3. On GitHub Enterprise, the group's workflow access is only
#      OWNER/REPO/.github/workflows/mrc.yml@refs/heads/main, and that branch is protected.
#      Without this, anyone who can push a branch can run commands in the lab.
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
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -q "${MRC_CONFORMANCE:?}"
      - run: make
      - run: .venv/bin/mrc run --agent ./model --waivers waivers.yaml --strict -n auto --out out
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: mrc-model
          path: |
            out
            !out/private

  nic:
    # This condition only chooses when to run. The settings above protect the runner, which needs CAP_NET_RAW.
    if: github.event_name == 'push' && github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on:
      group: mrc-lab
      labels: [self-hosted, linux]
    concurrency: mrc-lab
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -q "${MRC_CONFORMANCE:?}"
      - run: .venv/bin/mrc doctor --device lab.yaml
      - run: .venv/bin/mrc run --device lab.yaml --baseline baseline.json -n auto --out out
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: mrc-nic
          path: |
            out
            !out/private
