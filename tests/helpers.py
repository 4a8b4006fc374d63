"""Running `mrc` as a user does."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import pytest

import forks
import rotation
from mrc_conformance.report import model
from mrc_spec import catalogue

ROOT = Path(__file__).parent.parent
MRC = [sys.executable, "-m", "mrc_conformance"]
LIVE = [sys.executable, "-m", "mrc_conformance.live"]
OWN_PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-p",
    "mrc_conformance.plugin",
    "--pyargs",
    "mrc_conformance.cases",
]
AGENT = shlex.join([*MRC, "agent"])
TIMEOUT_S = 600
ONE_CASE = "sack_follows_when_the_gap"
MICROSECOND_MATTERS = {"MRC-7.3-4", "MRC-7.4.6-6", "MRC-7.5.3-7", "MRC-7.5.5.8-4", "MRC-7.5.5.8-5"}
MICROSECOND_MATTERS |= {"MRC-6.2.2.3-2", "MRC-7.5.5.8-1", "MRC-7.5.5.8-3", "MRC-8.4-2", "MRC-8.4-3"}
# Whether these are exercised on real interfaces depends on how evenly the machine runs.
LATENCY_MATTERS = {
    name
    for name, each in catalogue.requirements().items()
    if "nscc" in each.needs or name.startswith("MRC-6.2.2.3")
} | {"MRC-6.2.3-2", "MRC-7.4.1-2", "MRC-7.4.5-1", "MRC-7.5.5.8-2", "MRC-8.2-5", *MICROSECOND_MATTERS}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @cached_property
    def report(self):
        return typed(json.loads(self.stdout))

    @property
    def verdicts(self):
        return verdicts(self.report)


def typed(output):
    """Holds every report that a test reads to the model, with no key left over."""
    if "specification" in output and "findings" in output:
        kind = model.Report
        if model.is_of_captures(output):
            kind = model.CaptureReport
        elif model.is_of_a_fabric(output):
            kind = model.FabricReport
        elif model.is_of_a_pair(output):
            kind = model.PairReport
        elif model.is_simulated(output):
            kind = model.SimulatedReport
        assert msgspec.convert(output, kind) == output
    return output


def verdicts(report, kind="requirements"):
    return {each["id"]: each["verdict"] for each in report[kind]}


def without_traceback(status, stdout, stderr):
    assert "Traceback" not in stdout + stderr, stderr[-3000:]
    assert "internal error" not in stdout + stderr, (stdout + stderr)[-3000:]
    return Result(status, stdout, stderr)


def execute(command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_S, check=False, **options
    )
    return without_traceback(done.returncode, done.stdout, done.stderr)


def mrc(*arguments, **options):
    """A test that gives stdin or an environment gets a new interpreter, as all do in a full run."""
    can_fork = arguments and arguments[0] in forks.SUBCOMMANDS and options.keys() <= {"cwd"}
    if can_fork and rotation.current() != rotation.EVERYTHING:
        return without_traceback(*forks.run(arguments, TIMEOUT_S, **options))
    return execute([*MRC, *arguments], **options)


def run(*arguments, **options):
    return mrc("run", "--json", *arguments, **options)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_tool(name):
    path = os.pathsep.join((os.environ["PATH"], "/usr/sbin", "/sbin"))
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def need_namespaces():
    """The command prefix that gives a process a network namespace of its own."""
    for tool in ("ip", "unshare", "nsenter", "mount"):
        need_tool(tool)
    for prefix in (["unshare", "-nm"], ["unshare", "-Urnm"]):
        if execute([*prefix, "true"]).status == 0:
            return prefix
    return unavailable("network namespaces cannot be made here")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False
