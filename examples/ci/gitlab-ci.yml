# For .gitlab-ci.yml. The CI/CD variable MRC_CONFORMANCE says where pip finds the suite:
# a path, or git+URL@COMMIT. Pin it, so that the gate moves only when you choose.
#
# BEFORE YOU CONNECT THE LAB'S RUNNER: nothing in this file keeps a merge request off it, since a merge
# request can change this file. These settings do (see docs/ci.md in the suite):
#   1. The runner is "Protected", so that it takes jobs only from protected branches and tags.
#   2. It is a project runner, locked to this project, with the tag mrc-lab and "Run untagged jobs" off.
#   3. Only people who may run commands in the lab can push or merge to those branches, or create those tags.
.mrc:
  before_script:
    - python3 -m venv .venv && .venv/bin/pip install -q "${MRC_CONFORMANCE:?}"
  artifacts:
    when: always
    paths: [out/]
    exclude: [out/private, out/private/**/*]
    reports:
      junit: out/junit.xml

model:
  extends: .mrc
  image: python:3.12
  script:
    - make
    - .venv/bin/mrc run --agent ./model --waivers waivers.yaml --strict -n auto --out out

nic:
  extends: .mrc
  # This rule only chooses when to run. The settings above protect the runner, which needs CAP_NET_RAW.
  # A merge request's pipeline has no CI_COMMIT_BRANCH.
  rules:
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_REF_PROTECTED == "true"
  tags: [mrc-lab]
  resource_group: mrc-lab
  script:
    - .venv/bin/mrc doctor --device lab.yaml
    - .venv/bin/mrc run --device lab.yaml --baseline baseline.json -n auto --out out
