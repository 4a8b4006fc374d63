"""Getting leave to write: one command to a folder, and errors that say whose fault they are."""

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
    """Only the `first` write to a place can show that the user named a wrong one."""
    try:
        yield
    except OSError as error:
        kind = UsageError if first and error.errno in _OF_A_WRONG_PATH else OutputError
        raise kind(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be. The system drops the lock when this process ends, however it ends."""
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
