"""Which code is judging: its commit, and whether its files were changed since.

A clone asks git. An installed copy has a stamp that setup.py wrote with this module, which therefore imports
only the standard library.
"""

import hashlib
import importlib.util
import json
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

PACKAGES = ("mrc_spec", "mrc_reference", "mrc_conformance")
STAMP = "built-from.json"
_SOURCES = ("spec", "reference", "conformance")
_SUFFIXES = (".py", ".yaml", ".json", ".ini", ".html", ".css", ".js", ".lua")


def digest_of(packages: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for package in packages:
        for path in sorted(package.rglob("*")):
            if path.suffix in _SUFFIXES and path.name != STAMP and path.is_file():
                digest.update(f"{path.relative_to(package.parent)}\0".encode(errors="surrogateescape"))
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def state_of(clone: Path) -> dict[str, Any]:
    """Returns a clone's `commit`, and whether its sources have `changed`. Both are None if git cannot say."""

    def git(*arguments: str) -> bytes:
        command = ["git", "--no-optional-locks", "--git-dir=.git", "--work-tree=.", *arguments]
        return subprocess.run(command, cwd=clone, capture_output=True, check=True).stdout.strip()

    try:
        commit, changes = git("rev-parse", "HEAD"), git("status", "--porcelain", "-uall", "--", *_SOURCES)
    except (OSError, subprocess.CalledProcessError):
        return {"commit": None, "changed": None}
    return {"commit": commit.decode(), "changed": bool(changes)}


@cache
def of_this_suite() -> dict[str, Any]:
    """Returns the running suite's commit, whether it has changed since, and a digest of its files."""
    here, specs = Path(__file__).parent.parent, map(importlib.util.find_spec, PACKAGES)
    digest = digest_of(Path(spec.origin).parent for spec in specs if spec and spec.origin)
    if not (here / STAMP).exists():
        return state_of(here.parent.parent) | {"sha256": digest}
    stamp = json.loads((here / STAMP).read_bytes())
    return {
        "commit": stamp["commit"],
        "changed": digest != stamp["sha256"] or stamp["changed"],
        "sha256": digest,
    }
