"""The docs say what the product does."""

import re
import shlex
from dataclasses import fields, is_dataclass

import pytest

from helpers import MRC, ROOT, execute, mrc
from mrc_conformance.device.profile import model
from mrc_conformance.tools.fabric import scenario
from mrc_conformance.tools.fabric.scenario_file import load_scenario
from mrc_spec.device import Dscps

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(",", "").replace(" ", "-") for heading in headings]


def test_the_readmes_failure_is_what_its_command_prints(tmp_path):
    command, shown = re.search(r"from `mrc (run [^`]*)`:\n\n```text\n(.*?)```", README, re.S).groups()
    assert mrc(*shlex.split(command), cwd=tmp_path).stdout.startswith(shown)


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in README.splitlines() if line.endswith("tox -e tests")]
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_the_api_example_runs():
    example = re.findall(
        r"```python\n(from mrc_spec.*?)```", (ROOT / "docs/development.md").read_text(), re.S
    )
    assert len(example) == 2
    exec("".join(example), {})


def test_every_profile_key_is_described():
    records = [
        Dscps,
        *filter(is_dataclass, (kind for kind in vars(model).values() if isinstance(kind, type))),
    ]
    keys = {field.name for record in records for field in fields(record)} - {
        "path",
        "text",
        "public_text",
        "given",
    }
    described = re.findall(
        r"\w+",
        " ".join(
            re.findall(
                r"`([^`\n]+)`",
                "".join((ROOT / "docs" / name).read_text() for name in ("profiles.md", "switches.md")),
            )
        ),
    )
    assert keys - set(described) == set()


def test_the_ci_pages_commands_end_as_it_says(tmp_path):
    page = (ROOT / "docs/ci.md").read_text()
    (tmp_path / "waivers.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    statuses = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        program, *arguments = shlex.split(line.replace("-k responder/", "-k gap_before"))
        statuses.append(execute([*(MRC if program == "mrc" else [program]), *arguments], cwd=tmp_path).status)
    assert statuses == [0, 1, 0, 0]


def test_the_fabric_pages_scenario_loads_and_every_key_is_described(tmp_path):
    page = (ROOT / "docs/fabric.md").read_text()
    (tmp_path / "example.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    assert len(load_scenario(str(tmp_path / "example.yaml")).faults) == 2
    records = scenario.Scenario, scenario.Topology, scenario.Traffic, scenario.Qp, scenario.Queues
    keys = {field.name for record in records for field in fields(record)} - {"name", "single_path"}
    assert (
        keys - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", page.replace("```", "`"))))) == set()
    )
