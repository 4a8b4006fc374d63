"""A capture as the user named it: a file, a pipe or stdin."""

import io
import os
import stat
import sys
import tempfile
from io import BufferedReader
from typing import Any

from mrc_conformance.util.errors import UsageError


class CaptureSource:
    def __init__(self, name: str, *, twice: bool = False) -> None:
        """With `twice`, data from a pipe is copied to a temporary file so that it can be read again."""
        self.name = name
        try:
            if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
                raise UsageError("- reads a capture from stdin, and none is piped in")
            self._file = io.FileIO(sys.stdin.fileno(), closefd=False) if name == "-" else io.FileIO(name)
            status = os.fstat(self._file.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            self._start = self._file.tell() if self.size is not None else 0
            self._kept = tempfile.TemporaryFile(buffering=0) if twice and self.size is None else None  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None
        self.position = 0

    def from_the_start(self) -> BufferedReader:
        self.position = 0
        if self.size is not None:
            self._file.seek(self._start)
        elif self._kept:
            self._kept.seek(0)
        return BufferedReader(_Reading(self))

    def read_into(self, buffer: memoryview) -> int:
        try:
            count = self._kept.readinto(buffer) if self._kept else 0
            if not count:
                count = self._file.readinto(buffer)
                if self._kept and count and self._kept.write(buffer[:count]) != count:
                    raise UsageError(f"no room for a temporary copy of {self.name}; set TMPDIR")
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        self.position += count or 0
        return count or 0

    def close(self) -> None:
        self._file.close()
        if self._kept:
            self._kept.close()


class _Reading(io.RawIOBase):
    def __init__(self, source: CaptureSource) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._source.read_into(memoryview(buffer))
