"""`mrc init`"""

import argparse
from importlib.resources import files

from mrc_conformance.report.output.plain_files import write_file
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import as_typed, one_line, shell_line


def main(arguments: argparse.Namespace) -> int:
    templates = files("mrc_conformance.device.profile")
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
    violation = None if arguments.force else "exists; name another file, or add --force to replace it"
    write_file(arguments.file, text.encode(), lambda path: violation)
    name, device = one_line(as_typed(arguments.file)), shell_line(["--device", arguments.file])
    print(f"Wrote {name}. Edit it, then: mrc doctor {device} && mrc run {device} --out out")
    return 0
