import json

import pytest
from jsonschema import Draft202012Validator

from helpers import ONE_CASE, ROOT, mrc
from mrc_conformance.report import document
from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.schema import schema

PUBLISHED = json.loads((ROOT / "docs/report.schema.json").read_text())
STORED = ROOT / "tests/stored/first-release"


def faults_in(report):
    return [error.json_path for error in Draft202012Validator(PUBLISHED).iter_errors(report)]


def test_the_published_schema_is_that_of_the_model():
    Draft202012Validator.check_schema(PUBLISHED)
    assert schema() == PUBLISHED, "run python -m mrc_conformance.report.schema > docs/report.schema.json"


@pytest.mark.parametrize(
    ("command", "own_key"),
    [
        (["run", "--strict", "--fault", "no-sack-when-gap-fills", "-k", f"{ONE_CASE} and ipv4"], "causes"),
        (["check", STORED / "capture.pcapng"], "connections"),
        (["fabric", STORED / "scenario.yaml"], "flows"),
    ],
    ids=["run", "check", "fabric"],
)
def test_each_commands_report_fits_the_schema_and_a_spoilt_one_does_not(command, own_key):
    report = mrc(*command, "--json").report
    assert faults_in(report) == []
    report[own_key][0] = {}
    assert set(faults_in(report)) == {f"$.{own_key}[0]"}


@pytest.mark.parametrize("kind", ReportKind)
def test_the_report_of_a_run_that_was_killed_fits_the_schema(kind):
    assert faults_in(json.loads(document.to_json(document.just_begun(kind)))) == []
