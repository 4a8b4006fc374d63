"""A team's own requirements, rules, cases, faults and stories, from a folder outside the checkout."""

import os
import re
import shlex
import shutil

import pytest

from helpers import ROOT, mrc, run, verdicts

FAULT = ("--fault", "acme-debug-state-in-nacks")
OWN = ("--extend", "acme.py", "-k", "ipv4 and (clean_nack or coalesced)")
HEAD = "from mrc_conformance.extend import *\n"
RULE = '@rule("{}", NackSeen)\ndef no_vendor_info(seen):\n    return Violation("it is 0", "1")\n'


@pytest.fixture
def team(tmp_path):
    shutil.copytree(ROOT / "examples/extension", tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_the_reference_passes_and_the_fault_fails_in_every_form(team):
    clean = run(*OWN, cwd=team)
    assert (clean.status, clean.verdicts["ACME-1"], clean.verdicts["ACME-2"]) == (0, "pass", "pass")
    faulty = run(*OWN, *FAULT, "--out", "out", cwd=team)
    (finding,) = faulty.report["findings"]
    assert (faulty.status, finding["requirement"]) == (1, "ACME-1")
    assert [each["id"] for each in faulty.report["requirements"] if each.get("private")] == [
        "ACME-1",
        "ACME-2",
    ]
    for name in ("summary.md", "report.html", "junit.xml"):
        text = (team / "out" / name).read_text()
        assert "ACME-1" in text
        assert re.search(r"not MRC('|&#39;|&#x27;|\\')s", text)
    assert mrc(*shlex.split(finding["again"])[1:], cwd=team).status == 1
    checked = mrc("check", "--extend", "acme.py", "--json", team / "out" / finding["evidence"], cwd=team)
    assert checked.verdicts["ACME-1"] == "fail"
    (team / "w.yaml").write_text("waivers: [{requirement: ACME-1, reason: known}]")
    assert run(*OWN, *FAULT, "--waivers", "w.yaml", cwd=team).verdicts["ACME-1"] == "waived"
    assert mrc("report", "diff", "out", "out", cwd=team).status == 0


@pytest.mark.rotated(2)
def test_workers_and_the_self_check_load_it(team):
    assert run(*OWN, *FAULT, "-n", "2", cwd=team).verdicts["ACME-1"] == "fail"
    checked = mrc("selfcheck", "--extend", "acme.py", cwd=team)
    assert (checked.status, "1 of 1 seeded faults were caught" in checked.stdout) == (0, True)


def test_it_may_be_a_package(team):
    (team / "lib/acme_checks").mkdir(parents=True)
    (team / "lib/acme_checks/__init__.py").touch()
    (team / "acme.py").rename(team / "lib/acme_checks/nacks.py")
    environment = os.environ | {"PYTHONPATH": str(team / "lib")}
    assert run("--extend", "acme_checks", *OWN[2:], cwd=team, env=environment).verdicts["ACME-1"] == "pass"


def test_a_cases_assert_is_a_failure(team):
    (team / "acme.py").write_text((team / "acme.py").read_text().replace("== 3", "== 4"))
    result = run(*OWN, cwd=team)
    (finding,) = result.report["findings"]
    assert (result.status, finding["requirement"]) == (1, "ACME-2")
    assert re.fullmatch(r"acme.py:\d+: three probes drew 3 SACKs", finding["message"])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (RULE.format("ACME-9"), "names ACME-9, which is not defined"),
        (RULE.format("MRC-6.4-1"), "would change what MRC-6.4-1 means"),
        ('requirement("ACME-1", "MUST", "rsp", "x")', "no rule or case judges ACME-1"),
        ('requirement("MRC-99-1", "MUST", "rsp", "x")', "a prefix of your own"),
        ("def test_x(peer: RequestorPeer): pass", "needs @exercises"),
        ("x = 1 / 0", "bad.py:2: ZeroDivisionError"),
        ("", "defines no requirement"),
    ],
)
def test_what_would_be_ignored_is_an_error(tmp_path, source, words):
    (tmp_path / "bad.py").write_text(HEAD + source)
    result = mrc("run", "--extend", "bad.py", cwd=tmp_path)
    assert (result.status, words in result.stderr) == (2, True), result.stderr


def test_a_draft_brings_its_own_rule_and_leaves_1_0_alone(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    (tmp_path / "draft.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (tmp_path / "draft_rules.py").write_text(HEAD + RULE.format("MRC-7.5.3-20"))
    selection = ("--requirement", "MRC-7.5.3-6", "-k", "ipv4")
    assert run("--spec", tmp_path / "draft.yaml", *selection).verdicts["MRC-7.5.3-20"] == "fail"
    assert run(*selection).status == 0


def test_the_manuals_example_runs(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    (tmp_path / "acme.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    assert run(*OWN, *FAULT, cwd=tmp_path).verdicts["ACME-1"] == "fail"


def test_a_folder_of_stories_is_held_to_its_expect_steps(team):
    story = (team / "stories/trim-then-retransmission.yaml").read_text()
    assert mrc("replay", "stories", "--json", cwd=team).verdicts["STORY-1"] == "pass"
    wrong = {
        "cack": ("cack: 1", "cack: 2"),
        "sent": ("not_sent: ack", "not_sent: nack"),
        "state": ("ready", "error"),
    }
    for name, change in wrong.items():
        (team / f"stories/{name}.yaml").write_text(story.replace(*change))
    result = mrc("replay", "stories", "--json", cwd=team)
    assert result.status == 1
    assert verdicts(result.report, "cases") == {
        **{f"responder/replay[{name}.yaml]": "fail" for name in wrong},
        "responder/replay[trim-then-retransmission.yaml]": "pass",
    }
