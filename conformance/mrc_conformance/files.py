"""Writing files so that a reader sees the old one or the new one, never a part."""

import os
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
