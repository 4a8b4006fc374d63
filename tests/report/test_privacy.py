"""A secret reaches no file outside private/."""

import base64
import json
import re
import shlex
import sys

import pytest

from helpers import OWN_PYTEST, execute, mrc
from lab import AGENT, NO_CREDIT, ONE_SETUP, STORED, Lab, files_in

ECHO = "sh -c 'echo stdout-of-$0-$CANARY; echo stderr-of-$0-$CANARY >&2; exit $1'"
PROFILE = f"""\
# canary-in-a-comment
name: Lab  # canary-after-a-value
agent: [env, A=canary-in-an-assignment, {", ".join(AGENT)}, --token=canary-in-the-agent, "${{CANARY}}"]
commands:
  identify: sh -c 'echo firmware 7' canary-in-identify
  on_failure: {ECHO} on_failure 1 canary-in-on-failure
  reset: {ECHO} reset 0 canary-in-reset
settings:
  dscp_trimmed: {ECHO} setting 1 {{value}} canary-in-a-setting
"""
FAULTY = {"faults": ["ack-credit-zero"], "stderr": "canary-on-the-agents-stderr"}
GATE = ("--waivers", "waivers.yaml", "--evidence", "all")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("CANARY", "canary-from-the-environment")
    made = Lab(tmp_path)
    made.flash(**FAULTY)
    (tmp_path / "lab.yaml").write_text(PROFILE)
    for name in ("story", "scenario", "draft"):
        (tmp_path / f"{name}.yaml").write_text(
            f"# canary-in-a-{name}\n{(STORED / f'{name}.yaml').read_text()}"
        )
    waiver = "{requirement: MRC-7.5.2-6, reason: Known., expires: 2020-01-01}"
    (tmp_path / "waivers.yaml").write_text(f"waivers: [{waiver}]  # canary-in-a-waiver-file")
    return made


def assert_no_canary_in(out):
    files = files_in(out, private=False)
    assert {"report.json", "report.html", "summary.md", "junit.xml"} <= files.keys()
    embedded = re.findall(rb"base64,([A-Za-z0-9+/=]+)", files["report.html"])
    files["a capture inside the page"] = b"".join(map(base64.b64decode, embedded))
    assert {name: found for name, text in files.items() if (found := re.findall(b"canary-\\S*", text))} == {}


@pytest.mark.parametrize(
    "command",
    [
        ("run", *ONE_SETUP, "--spec", "draft.yaml"),
        ("run", "--requirement", "MRC-7.5.3-4"),
        ("run", "-k", "gap_before", "--tx", "popen//env:KEY=canary-in-a-worker"),
        ("explore", "--stories", "1", "--role", "responder", "--shrink-time", "1"),
        ("replay", "story.yaml"),
        ("fabric", "scenario.yaml"),
        ("check", STORED / "capture.pcapng"),
    ],
    ids=lambda command: " ".join(map(str, command[:1] + command[-2:-1])),
)
def test_nothing_from_commands_or_comments_is_in_a_report(lab, command):
    mrc(*command, "--device", "lab.yaml", *GATE, "--out", "out", cwd=lab.folder)
    assert_no_canary_in(lab.out)


def test_under_the_users_own_pytest_too(lab):
    execute([*OWN_PYTEST, *ONE_SETUP, "--mrc-device", "lab.yaml", "--mrc-out", "out"], cwd=lab.folder)
    assert_no_canary_in(lab.out)


def test_identify_is_for_the_report_and_other_output_for_the_terminal_and_private(lab):
    result = lab.run(*ONE_SETUP, "--json")
    assert_no_canary_in(lab.out)
    assert [
        (each["name"], each["command"], each["output"].strip()) for each in result.report["commands"]
    ] == [
        ("identify", "sh", "firmware 7"),
        ("on_failure", "sh", ""),
    ]
    assert (result.report["profile"]["agent"], "Lab" in result.report["profile"]["text"]) == (["env"], True)
    log = (lab.out / "private/log.txt").read_text()
    for text in ("stdout-of-on_failure-canary-from-the", "stderr-of-on_failure", FAULTY["stderr"]):
        assert (text in log, text in result.stderr) == (True, True)
    assert (lab.out / "private").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("garbage", ["canary-on-the-agents-stdout", '{"id": "canary-as-an-id"}'])
def test_a_lost_device_takes_no_secret_into_the_report(lab, garbage):
    lab.flash(**FAULTY, stdout=garbage)
    assert lab.run(*ONE_SETUP).status == 3
    assert_no_canary_in(lab.out)


def test_only_the_terminal_shows_the_whole_command_to_run_a_case_again(lab):
    agent = shlex.join([*AGENT, "--token", "canary-in-the-option"])
    result = mrc("run", "--json", "--agent", agent, *ONE_SETUP, "--out", "out", cwd=lab.folder)
    assert_no_canary_in(lab.out)
    assert re.search(r"again: mrc run --agent '\S+ \.\.\.' -k", (lab.out / "junit.xml").read_text())
    (again,) = re.findall(r"again: mrc (.*)", result.stderr)
    assert mrc(*shlex.split(again), "--json", cwd=lab.folder).verdicts == result.verdicts


def test_a_beds_and_a_switchs_commands_are_not_in_the_report(lab):
    beds = [{"name": "a", "agent": [*AGENT, "canary-in-a-bed"], "commands": {"on_failure": "echo canary-1"}}]
    (lab.folder / "lab.yaml").write_text(json.dumps({"beds": beds}))
    assert lab.run(*ONE_SETUP).status == 1
    assert_no_canary_in(lab.out)

    congestion = {
        "hold": "echo canary-in-hold {port}",
        "release": "echo canary-in-release",
        "limit_bytes": 9000,
    }
    switch = {"routes": [{"to": "2001:db8::9", "egress": 2}], "congestion": congestion | {"timeout_s": 1}}
    agent = [sys.executable, "-m", "mrc_conformance", "agent"]
    (lab.folder / "lab.yaml").write_text(json.dumps({"role": "switch", "agent": agent, "switch": switch}))
    assert lab.run("-k", "switch/").status != 2
    assert "canary-in-hold" in (lab.out / "private/log.txt").read_text()
    assert_no_canary_in(lab.out)


def test_a_command_takes_variables_from_the_environment(tmp_path, monkeypatch):
    (tmp_path / "lab.yaml").write_text(
        "{attachment: builtin, commands: {identify: 'echo ${WORD}! $${WORD}'}}"
    )
    arguments = ("run", "--json", "--device", tmp_path / "lab.yaml", *NO_CREDIT, *ONE_SETUP)
    result = mrc(*arguments)
    assert (result.status, "${WORD}, which is not set" in result.stderr) == (2, True)
    monkeypatch.setenv("WORD", "it's; $(true)")
    assert mrc(*arguments).report["commands"][0]["output"].strip() == "it's; $(true)! ${WORD}"
