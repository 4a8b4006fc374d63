"""Reads files with a limit on their size."""

from pathlib import Path

from mrc_conformance.util.errors import UsageError

MAX_JSON_BYTES = 256 << 20


def read_at_most(path: Path, limit: int = MAX_JSON_BYTES) -> bytes:
    """Returns a file's bytes. Raises UsageError if it is unreadable, or larger than `limit`."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise UsageError(f"{path}: larger than the limit of {size}")
    return content
