import inspect
import re
from dataclasses import replace

import pytest

from mrc_conformance.judge import registry
from mrc_conformance.judge.registry import all_rules
from mrc_conformance.report.results import rule_section
from mrc_conformance.suite import topics
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.suite.inventory import cases_by_requirement
from mrc_conformance.suite.sources import description
from mrc_conformance.tester.case import plan_of
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue

REQUIREMENTS = catalogue.requirements()


def test_readings_are_numbered_in_order():
    assert list(catalogue.readings()) == [f"R{number}" for number in range(1, len(catalogue.readings()) + 1)]


def test_a_rule_with_no_entry_in_the_catalogue_is_named(monkeypatch):
    stray = replace(all_rules()[0], requirement="MRC-6.4-99")
    monkeypatch.setattr(registry, "_RULES", [stray])
    with pytest.raises(UsageError, match=rf"{stray.check.__name__} judges MRC-6.4-99.*requirements.yaml"):
        all_rules.__wrapped__()


def test_references_lead_somewhere():
    assert {name for each in REQUIREMENTS.values() for name in each.readings} <= set(catalogue.readings())
    assert all(
        reading.warns < set(reading.options) for reading in catalogue.readings().values() if reading.options
    )


def test_ids_levels_and_roles_are_those_of_the_checklist(shared):
    rows = re.findall(
        r"^\| (MRC-\S+) \| (\w+) \| (\w+) \|", (shared / "mrc-1.0/requirements.md").read_text(), re.M
    )
    assert rows == [(each.id, each.level, each.role) for each in REQUIREMENTS.values() if not each.source]


def test_whatever_is_judged_has_a_rule_a_case_and_a_fault():
    ruled = {rule.requirement for rule in all_rules()}
    assert ruled >= {each.id for each in REQUIREMENTS.values() if not each.untestable}
    assert ruled == set(cases_by_requirement())
    assert ruled == {change.requirement for change in CHANGES.values() if change.requirement}


def test_a_requirements_rules_cases_and_faults_are_in_the_folder_of_its_section():
    def folder(requirement):
        return f"mrc_conformance.suite.{topics.topic_of(catalogue.requirements()[requirement])}"

    assert all(topics.topic_of(each) for each in catalogue.requirements().values())
    for each in all_rules():
        assert each.check.__module__.startswith((folder(each.requirement), "mrc_conformance.suite.shared"))
    for module in topics.load("cases"):
        for plan in filter(None, map(plan_of, vars(module).values())):
            assert module.__package__ == folder(plan.requirements[0])
    for module in topics.load("faults"):
        named = re.findall(r'\(\s*"[a-z0-9-]+",\s*"(MRC-[^"]+)"', inspect.getsource(module))
        assert {folder(each) for each in named} == {module.__package__}


def test_every_rule_describes_itself():
    assert [each.check.__name__ for each in all_rules() if not each.check.__doc__] == []


def test_a_findings_requirement_and_rule_name_lead_to_its_own_description():
    for each in all_rules():
        assert rule_section(each.requirement, each.check.__name__)["description"] == description(each)
