"""SHA256SUMS: a digest of each file of a report, in the format of `sha256sum`."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from mrc_conformance.util.files import read_at_most

NAME = "SHA256SUMS"
_MAX_BYTES = 64 << 20
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](.+)")


def is_inside(name: str) -> bool:
    """Whether a name from a stored file stays within its folder."""
    path = PurePosixPath(name)
    return name.isprintable() and bool(path.name) and not path.is_absolute() and ".." not in path.parts


def digest_of(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_bytes(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def read(folder: Path) -> dict[str, str]:
    """Returns the digests by file name. Raises UsageError if unreadable, and ValueError if damaged."""
    digests = {}
    for number, line in enumerate(
        read_at_most(folder / NAME, _MAX_BYTES).decode("utf-8-sig").splitlines(), 1
    ):
        entry = _LINE.fullmatch(line)
        if entry and is_inside(entry[2]) and entry[2] not in digests:
            digests[entry[2]] = entry[1].lower()
        elif line:
            raise ValueError(f"line {number} is not the digest of one more file in the folder")
    return digests
