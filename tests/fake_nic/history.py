"""OCP's headers at each commit, from the clone of its repository that MRC_OCP_HISTORY names.

`python -m fake_nic.history`, run in tests/, measures the revisions that the agent knows by name again.
"""

import json
import os
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

from mrc_conformance.agents.libmrc import probe, revisions

NAMED = ("b3adcdc", "afe1437", "662a150")


def clone():
    return os.environ.get("MRC_OCP_HISTORY")


def _git(*arguments):
    return subprocess.run(["git", "-C", clone(), *arguments], capture_output=True, check=True).stdout


def _headers_at(commit):
    return tuple(line for line in _git("ls-tree", commit).decode().splitlines() if line.endswith(".h"))


def distinct_commits():
    """Returns a commit for each different set of headers, on any branch."""
    commits = _git("rev-list", "--all", "--abbrev-commit").decode().split()
    return [commit for headers, commit in {_headers_at(each): each for each in commits}.items() if headers]


def write_real_headers(commit, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for line in _headers_at(commit):
        name = line.split("\t")[1]
        (folder / name).write_bytes(_git("show", f"{commit}:{name}"))
    return folder


def measured():
    with tempfile.TemporaryDirectory() as folder:
        return {each: probe.measure(write_real_headers(each, Path(folder, each))) for each in NAMED}


if __name__ == "__main__":
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in measured().items())
    Path(str(files("mrc_conformance.agents.libmrc")), revisions.KNOWN).write_text(f"{{\n{rows}\n}}\n")
