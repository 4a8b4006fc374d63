"""`mrc selfcheck` can fail. CI runs the whole of it apart from these tests."""

import sys

import pytest

from helpers import ROOT, execute, mrc
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.selfcheck import combinations, mutant_trials, mutants, survivors
from mrc_reference.config import CAPABILITIES
from mrc_reference.stash import Stash
from mrc_spec import catalogue

MISLABELLED = """
import sys
from dataclasses import replace
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.cli import main
CHANGES["harmless"] = replace(CHANGES["merged-acks"], name="harmless", requirement="MRC-6.4-1")
CHANGES["elsewhere"] = replace(CHANGES["sack-cc-type"], name="elsewhere", requirement="MRC-6.4-1")
CHANGES["a-symptom"] = replace(CHANGES["in-order-only"], name="a-symptom", requirement="MRC-7.5-1")
CHANGES["unlawful"] = replace(CHANGES["never-marks"], name="unlawful", requirement=None)
if __name__ == "__main__":
    sys.exit(main())
"""
FAULTS = [each for each in CHANGES.values() if each.requirement]
VARIANTS = [each for each in CHANGES.values() if not each.requirement]


def test_what_is_right_passes():
    result = mrc(
        "selfcheck", "--json", "--fault", "no-backoff", "--fault", "trim-marks-ecn", "--variant", "lag-sprays"
    )
    assert [
        (each["name"], each["requirement"], each["caught"], each["verdict"])
        for each in result.report["faults"]
    ] == [
        ("no-backoff", "MRC-7.4.2-2", True, "fail"),
        ("trim-marks-ecn", "MRC-7.5.3-16", True, "warn"),
    ]
    assert ([each["passed"] for each in result.report["variants"]], result.status) == ([True], 0)
    again = mrc("run", "--json", "--fault", "no-backoff", "-k", result.report["faults"][0]["by"])
    assert again.verdicts["MRC-7.4.2-2"] == "fail"


def test_what_is_wrong_is_named(tmp_path):
    (tmp_path / "mislabelled.py").write_text(MISLABELLED)
    changes = ("--fault", "harmless", "--fault", "elsewhere", "--fault", "a-symptom", "--variant", "unlawful")
    result = execute([sys.executable, tmp_path / "mislabelled.py", "selfcheck", *changes])
    headings = [line.partition(":")[0] for line in result.stdout.splitlines() if line[0].isupper()]
    assert headings == ["SURVIVED harmless", "SURVIVED elsewhere", "SURVIVED a-symptom", "FAILED unlawful"]
    assert ("0 of 3 seeded faults were caught" in result.stdout, result.status) == (True, 1)


def test_combinations_follow_the_seed_and_never_clash():
    drawn = combinations.draw(8, 1)
    assert (len(set(drawn)), drawn == combinations.draw(8, 1), drawn == combinations.draw(8, 2)) == (
        8,
        True,
        False,
    )
    assert all(len(names) > 1 and len({CHANGES[name].role for name in names}) == 1 for names in drawn)
    clashing = ["jittery", "probes-first", "smallest-limits", "no-immediates", "no-srv6", "no-nscc"]
    assert combinations.compatible(clashing) == ("jittery", "smallest-limits", "no-srv6", "no-nscc")


def test_each_optional_capability_is_lacked_by_a_variant():
    assert {name for each in VARIANTS for name in each.config.get("without", ())} == CAPABILITIES


def test_the_readme_has_the_totals():
    binding = [
        each for each in catalogue.requirements().values() if each.level.binding and not each.untestable
    ]
    assert {each.id for each in binding} <= {each.requirement for each in FAULTS}
    readme = " ".join((ROOT / "README.md").read_text().split())
    for total in (
        f"{len(FAULTS)} seeded faults",
        f"{len(VARIANTS)} lawful",
        f"all {len(binding)} MUST and DEF",
    ):
        assert total in readme


def test_a_worker_that_dies_ends_it(tmp_path):
    dying = MISLABELLED.replace(
        "if __name__", "import os, gc; gc.set_threshold = lambda n: os._exit(9)\nif __name__"
    )
    (tmp_path / "dying.py").write_text(dying)
    result = execute([sys.executable, tmp_path / "dying.py", "selfcheck", "--fault", "no-backoff"])
    assert (result.status, "a worker of the self-check died" in result.stderr) == (3, True)


def mutant_named(function, after):
    return next(
        name
        for name, each in mutants.all_mutants().items()
        if (each.function, each.after) == (function, after)
    )


def test_each_mutant_gets_its_own_fate():
    fates = {
        mutant_named("Switch.count_hop", "hops + 1"): "failed",
        mutant_named("EgressPort.dequeue", "queue.depth += self.size(packet)"): "warned",
        mutant_named("Switch._port", "number in self.ports"): "stopped",
        mutant_named("Forwarder.member", "len(egress) >= 1"): "survived",
    }
    result = mrc("selfcheck", "--json", "-n", 1, *(f"--mutant={name}" for name in fates))
    assert ({each["name"]: each["fate"] for each in result.report["mutants"]}, result.status) == (fates, 0)


@pytest.mark.rotated(16)
def test_a_mutant_that_refuses_a_case_is_not_counted_as_caught():
    name = mutant_named("Profile.set_state", "any((path.ev != ev for path in self.paths))")
    (trial,) = mrc("selfcheck", "--json", "--mutant", name).report["mutants"]
    assert (trial["fate"], "denied" in trial["by"]) == ("unexercised", True)


def test_every_label_is_for_a_mutant_that_exists():
    """After a change to the reference, try the mutants of that function again and mend survivors.yaml."""
    existing = {(each.name, each.after) for each in mutants.all_mutants().values()}
    assert survivors.labels().keys() - existing == set()


MISLABELLED_MUTANT = """
import sys
from mrc_conformance.cli import main
from mrc_conformance.tools.selfcheck import survivors
survivors.labels()[sys.argv[-1], "hops + 1"] = survivors.Label.LAWFUL, "It seems so."
sys.exit(main())
"""


def test_a_mutant_that_is_labelled_lawful_has_to_pass():
    name = mutant_named("Switch.count_hop", "hops + 1")
    result = execute([sys.executable, "-c", MISLABELLED_MUTANT, "selfcheck", "--mutant", name])
    assert (result.status, "lawful: It seems so." in result.stdout) == (1, True)
    assert "Of the other 0, 0 were caught." in result.stdout


def test_a_mutant_of_each_function_can_be_applied():
    one_of_each = {(each.module, each.function): each for each in mutants.all_mutants().values()}
    applied = []
    for mutant in one_of_each.values():
        with mutants.applied(mutant):
            applied.append(mutant.function)
    assert len(applied) == len(one_of_each) > 200


def test_mutants_follow_the_seed_and_leave_the_reference_as_it_was():
    assert mutants.draw(5, 1) == mutants.draw(9, 1)[:5] != mutants.draw(5, 2)
    with mutants.applied(mutants.find(mutant_named("Stash.has_room", "len(self.held) <= self.capacity"))):
        assert Stash(0).has_room()
    assert not Stash(0).has_room()


def test_a_mutant_is_tried_in_the_set_up_that_runs_its_code():
    name = mutant_named("Forwarder.ev", "port >> 16")
    (trial,) = mrc("selfcheck", "--json", "--mutant", name).report["mutants"]
    assert (trial["fate"], trial["by"], trial["variant"]) == (
        "failed",
        "MRC-9.1-2",
        "switch-port-high-entropy",
    )


def test_every_other_set_up_is_a_variant_for_some_mutant():
    for start, names in mutant_trials.OTHER_SET_UPS.items():
        assert any(name.startswith(start) for name in mutants.all_mutants()), start
        assert {CHANGES[name].requirement for name in names} == {None}
