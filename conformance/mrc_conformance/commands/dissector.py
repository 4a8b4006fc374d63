"""`mrc dissector`"""

import argparse
import os
import shlex
from pathlib import Path

from mrc_conformance.derived.dissector import SIGNATURE, lua_source
from mrc_conformance.errors import UsageError
from mrc_conformance.files import write_atomically
from mrc_conformance.text import printable


def main(arguments: argparse.Namespace) -> int:
    if arguments.file == "-":
        print(lua_source(), end="")
        return 0
    path = Path(arguments.file)
    try:
        if not path.name or arguments.file.endswith(os.sep) or path.is_dir():
            raise UsageError(f"{path} is a folder; name a file, such as {path / 'mrc.lua'}")
        if path.exists() and not _is_ours(path):
            raise UsageError(f"{path} exists, and `mrc dissector` did not write it; name another file")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    # A plugins folder often holds a link, which should stay one.
    write_atomically(Path(os.path.realpath(path)) if path.is_symlink() else path, lua_source().encode())
    option = shlex.quote(f"lua_script:{path}")
    print(printable(f"Wrote {path}. Put it among Wireshark's Lua plugins, or: tshark -X {option} -r CAPTURE"))
    return 0


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    signature = SIGNATURE.rstrip().encode()
    with path.open("rb") as file:
        return file.read(len(signature)) == signature
