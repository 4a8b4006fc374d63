"""Writes files other than results: a new profile, the dissector, the agent's bundle and the vectors."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_conformance.report.output.access import locked, writing
from mrc_conformance.report.output.update import Update
from mrc_conformance.util.errors import UsageError


def write_file(
    name: str, content: bytes, reason_to_keep: Callable[[Path], str | None], *, executable: bool = False
) -> None:
    """Writes a file atomically. If one exists, `violation` returns why it must be kept, or None."""
    path = Path(name)
    with writing(path):
        if not path.name or name.endswith(os.sep) or path.is_dir():
            raise UsageError(f"{path} is a folder; name a file")
        if path.exists() and (why := reason_to_keep(path) if path.is_file() else "is not a regular file"):
            raise UsageError(f"{path} {why}")
        path = Path(os.path.realpath(path))  # A symbolic link is kept, and its target is replaced.
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".mrc-{os.getpid()}.tmp")
        try:
            draft.write_bytes(content)
            if executable:
                draft.chmod(draft.stat().st_mode | 0o111)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def updating(root: Path) -> Iterator[Update]:
    """Locks the folder against other commands, and yields an Update for it."""
    update = Update(root, root / ".mrc-update")
    with locked(root), writing(root):
        update.settle()
        yield update
