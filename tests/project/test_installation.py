"""The suite, installed outside the checkout."""

import shutil
import sys

import pytest

from helpers import ROOT, execute, need_tool, run, verdicts

SOURCES = ("spec", "reference", "conformance", "vectors")
SELECTION = ("-k", "sack_follows or trimmed_packet")


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.rotated(16)
def test_mrc_run_works_once_installed(tmp_path, source):
    copy, environment = tmp_path / "copy", tmp_path / "environment"
    for folder in SOURCES:
        shutil.copytree(
            ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "setup.py", ".gitignore", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    assert execute([sys.executable, "-m", "venv", environment]).status == 0
    pip = [environment / "bin/pip", "-q"]
    built_from = None, None
    if source == "wheel":
        assert execute([*pip, "wheel", "--no-deps", "-w", tmp_path, copy]).status == 0
        (package,) = tmp_path.glob("*-py3-none-any.whl")
    else:
        git = [
            need_tool("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=no",
        ]
        for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            assert execute([*git, *command], cwd=copy).status == 0
        built_from = execute([*git, "rev-parse", "HEAD"], cwd=copy).stdout.strip(), False
        package = f"git+{copy.as_uri()}"
    installed = execute([*pip, "install", "--no-compile", package])
    assert installed.status == 0, installed.stderr
    shutil.rmtree(copy)

    mrc = environment / "bin/mrc"
    assert execute([mrc, "init", "--attachment", "process"], cwd=tmp_path).status == 0
    assert execute([mrc, "vectors", "check"], cwd=tmp_path).status == 0
    assert "name a folder with --out" in execute([mrc, "vectors", "generate"], cwd=tmp_path).stderr
    assert execute([mrc, "dissector"], cwd=tmp_path).status == 0
    assert "link-flaps" in execute([mrc, "fabric"], cwd=tmp_path).stdout
    for device in ((), ("--device", "device.yaml")):
        result = execute(
            [mrc, "run", "--json", *device, *SELECTION], cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}
        )
        assert result.status == 0
        assert (result.report["suite"]["commit"], result.report["suite"]["changed"]) == built_from
        assert verdicts(result.report, "cases") == verdicts(run(*SELECTION).report, "cases")
    (rules,) = environment.glob("lib/*/site-packages/mrc_conformance/suite/write_packets/rules.py")
    rules.write_text(rules.read_text() + "# A local change.\n")
    assert execute([mrc, "run", "--json", *SELECTION], cwd=tmp_path).report["suite"]["changed"] is True
