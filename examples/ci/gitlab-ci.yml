# For .gitlab-ci.yml. The CI/CD variable MRC_CONFORMANCE says where pip finds the suite:
# a path, or git+URL@COMMIT. Pin it, so that the gate moves only when you choose.
.mrc:
  before_script:
    - python3 -m venv .venv && .venv/bin/pip install -q "$MRC_CONFORMANCE"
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
  # A profile runs commands, so the lab's runner takes only protected branches. It needs CAP_NET_RAW.
  rules:
    - if: $CI_COMMIT_REF_PROTECTED == "true"
  tags: [mrc-lab]
  resource_group: mrc-lab
  script:
    - .venv/bin/mrc doctor --device lab.yaml
    - .venv/bin/mrc run --device lab.yaml --baseline baseline.json -n auto --out out
