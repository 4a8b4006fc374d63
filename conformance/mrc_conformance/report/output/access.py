"""Locks an output folder, and tells a wrong path from other failures to write."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_conformance.util.errors import OutputError, UsageError

_OF_A_WRONG_PATH = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}


@contextmanager
def writing(path: Path, *, first: bool = True) -> Iterator[None]:
    """Turns an OSError into UsageError or OutputError. Only a `first` write can reveal a wrong path."""
    try:
        yield
    except OSError as error:
        kind = UsageError if first and error.errno in _OF_A_WRONG_PATH else OutputError
        raise kind(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder if need be, and locks it. The system drops the lock however the process ends."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with writing(folder):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"another run is writing to {folder}; wait for it to end, or name another folder"
                ) from None
        yield
    finally:
        os.close(descriptor)
