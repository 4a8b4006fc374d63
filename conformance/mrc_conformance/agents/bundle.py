"""Packs the libmrc agent into one file, a zip archive that Python can run."""

import io
import zipfile
from importlib.resources import files
from pathlib import Path

from mrc_conformance.agents.libmrc import revisions

_MODULES = (
    "__init__.py",
    "agents/__init__.py",
    "device/__init__.py",
    "device/net/__init__.py",
    "device/net/host.py",
    "device/protocol/__init__.py",
    "device/protocol/device-protocol.schema.json",
    "device/protocol/load.py",
    "device/protocol/real_time.py",
    "device/protocol/schema.py",
    "device/protocol/server.py",
    "util/__init__.py",
    "util/errors.py",
    "util/text.py",
)
_AGENT = "agents/libmrc"
_SHEBANG = b"#!/usr/bin/env python3\n"
_MAIN = """import sys

if sys.version_info < (3, 9):
    sys.exit("mrc agent: it needs Python 3.9 or later, and this is " + sys.version.split()[0])

from mrc_conformance.agents.libmrc.command import main

sys.exit(main())
"""


def bundle(headers: Path | None = None) -> bytes:
    """Returns the archive, with the layouts of `headers`. The same input always gives the same bytes."""
    root = files("mrc_conformance")
    own = sorted(
        f"{_AGENT}/{each.name}" for each in (root / _AGENT).iterdir() if each.name.endswith((".py", ".json"))
    )
    contents = {f"mrc_conformance/{name}": root.joinpath(name).read_bytes() for name in (*_MODULES, *own)}
    if headers:
        contents[f"mrc_conformance/{_AGENT}/{revisions.BUNDLED}"] = revisions.for_a_bundle(headers)
    data = io.BytesIO()
    data.write(_SHEBANG)
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in {"__main__.py": _MAIN.encode(), **contents}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()


def is_a_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            return "__main__.py" in names and any(name.endswith("/libmrc/command.py") for name in names)
    except zipfile.BadZipFile:
        return False
