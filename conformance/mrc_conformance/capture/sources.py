"""A capture as the user named it: a file, a pipe or stdin, plain or compressed."""

import bz2
import gzip
import io
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lz4.frame

from mrc_conformance.util.errors import UsageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# By the bytes that such a file starts with. A zstd file may start with a skippable frame, as pzstd's do.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,
}
DECOMPRESSION_ERRORS = (OSError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_MAGIC_SIZE = 4


class CaptureSource:
    """A regular file is open only during each read, so a ring may have more files than a process may open."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.position = 0  # in the file as it is stored
        self._pipe: io.FileIO | None = None
        self._peeked = b""
        self._compressed = False
        try:
            if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
                raise UsageError("- reads a capture from stdin, and none is piped in")
            file = io.FileIO(sys.stdin.fileno(), closefd=False) if name == "-" else io.FileIO(name)
            status = os.fstat(file.fileno())
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None
        self.size = status.st_size if stat.S_ISREG(status.st_mode) and name != "-" else None
        if self.size is None:
            self._pipe = file
        else:
            file.close()

    def from_the_start(self) -> Callable[[int], bytes]:
        """Returns a function that reads up to so many more bytes, decompressed. A pipe starts only once."""
        self.position, self._peeked = 0, b""
        start = b""
        while len(start) < _MAGIC_SIZE and (more := self.read(_MAGIC_SIZE - len(start))):
            start += more
        self._peeked = start
        for magic, decompressed in _DECOMPRESSORS.items():
            if start.startswith(magic):
                self._compressed = True
                return decompressed(self).read1  # type: ignore[no-any-return]
        return self.read

    def seekable(self) -> bool:
        return False

    def read(self, size: int) -> bytes:
        if self._peeked:
            data, self._peeked = self._peeked[:size], self._peeked[size:]
            return data + (self.read(size - len(data)) if len(data) < size and self._compressed else b"")
        try:
            if self._pipe:
                data = self._pipe.read(size) or b""
            else:
                # A file that is still being written is read only as far as it went, by every process alike.
                with Path(self.name).open("rb", buffering=0) as file:
                    data = os.pread(file.fileno(), min(size, (self.size or 0) - self.position), self.position)
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        self.position += len(data)
        return data

    def close(self) -> None:
        if self._pipe:
            self._pipe.close()
