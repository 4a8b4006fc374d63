"""`mrc dissector`"""

import argparse
from pathlib import Path

from mrc_conformance.report.output.plain_files import write_file
from mrc_conformance.tools.derived.dissector import SIGNATURE, lua_source
from mrc_conformance.util.text import as_typed, one_line, shell_line


def main(arguments: argparse.Namespace) -> int:
    if arguments.file == "-":
        print(lua_source(), end="")
        return 0
    write_file(arguments.file, lua_source().encode(), _violation)
    name, command = (
        one_line(as_typed(arguments.file)),
        shell_line(["tshark", "-X", f"lua_script:{arguments.file}"]),
    )
    print(f"Wrote {name}. Put it among Wireshark's Lua plugins, or: {command} -r CAPTURE")
    return 0


def _violation(path: Path) -> str | None:
    signature = SIGNATURE.rstrip().encode()
    with path.open("rb") as file:
        is_ours = file.read(len(signature)) == signature
    return None if is_ours else "exists, and `mrc dissector` did not write it; name another file"
