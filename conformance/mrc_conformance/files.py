"""Writing files so that a reader sees the old one or the new one, never a part."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mrc_conformance.errors import UsageError


def write_atomically(path: Path, content: bytes, *, executable: bool = False) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            if executable:
                draft.chmod(draft.stat().st_mode | 0o111)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_together(contents: Mapping[Path, bytes]) -> None:
    """All of them or none: no file is replaced until each has been written, and a failure puts them back."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in contents}
    kept = {path: draft.with_suffix(".old") for path, draft in drafts.items()}
    replaced: list[Path] = []
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path].write_bytes(content)
            if path.exists():
                shutil.copy2(path, kept[path])
        for path, draft in drafts.items():
            replaced.append(path)
            draft.replace(path)
    except BaseException as error:
        for each in replaced:
            with suppress(OSError):
                kept[each].replace(each) if kept[each].exists() else each.unlink()
        if isinstance(error, OSError):
            raise UsageError(f"cannot write {path}: {error.strerror}; nothing was changed") from None
        raise
    finally:
        for spare in (*drafts.values(), *kept.values()):
            with suppress(OSError):
                spare.unlink()
