"""`mrc init`"""

import argparse
import shlex
from importlib.resources import files
from pathlib import Path

from mrc_conformance.errors import UsageError
from mrc_conformance.files import write_atomically


def main(arguments: argparse.Namespace) -> int:
    templates = files("mrc_conformance.profile")
    parts = [f"template-{arguments.attachment}.yaml", "template-common.yaml"]
    if arguments.role == "switch":
        if arguments.attachment != "interfaces":
            raise UsageError(
                "a switch in lock step needs only `role: switch`, and an agent or `attachment: builtin`"
            )
        parts = ["template-switch.yaml"]
    text = "\n".join(templates.joinpath(part).read_text(encoding="utf-8") for part in parts)
    if arguments.file == "-":
        print(text, end="")
        return 0
    path = Path(arguments.file)
    if not path.name or path.is_dir():
        raise UsageError(f"{path} is a folder; name a file")
    if path.exists() and not arguments.force:
        raise UsageError(f"{path} exists; name another file, or add --force to replace it")
    write_atomically(path, text.encode())
    device = f"--device {shlex.quote(str(path))}"
    print(f"Wrote {path}. Edit it, then: mrc doctor {device} && mrc run {device} --out out")
    return 0
