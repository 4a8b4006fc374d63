"""Finds which revision of the API a library has, or refuses. A wrong layout would corrupt every call.

Almost all of OCP's revisions call themselves 1.0.0, so the version alone says nothing.
"""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

from mrc_conformance.agents.libmrc import probe, wanted
from mrc_conformance.agents.libmrc.api import NVIDIAS_EARLIER, Api, Measurement, Unfit
from mrc_conformance.agents.libmrc.settings import Settings
from mrc_conformance.util.errors import UsageError

KNOWN, BUNDLED = "revisions.json", "bundled-headers.json"
_SHORT = 7  # the digits of a commit's name
_NEWEST = "662a150"
_SAME_HEADERS = {"f652b5a": _NEWEST, "309fb90": "afe1437"}

Exports = Callable[[str], bool]


def _stored(name: str) -> dict[str, Measurement]:
    file = files("mrc_conformance.agents.libmrc").joinpath(name)
    stored: dict[str, Measurement] = json.loads(file.read_bytes()) if file.is_file() else {}
    return stored


def known() -> dict[str, Measurement]:
    """Returns the measurements of some of OCP's commits, which tests/fake_nic/history.py writes."""
    return _stored(KNOWN)


def of_headers(folder: Path) -> Api:
    try:
        return Api(probe.measure(folder), f"the headers in {folder}")
    except Unfit as error:
        raise Unfit(f"the agent cannot drive the API of the headers in {folder}: {error}") from None


def for_a_bundle(folder: Path) -> bytes:
    """Returns the contents of the file in which a bundle carries these headers' layouts."""
    of_headers(folder)
    return json.dumps({"the headers that were bundled": probe.measure(folder)}).encode()


def named(revision: str) -> Api:
    short = revision.strip().lower()[:_SHORT]
    if (measurement := known().get(_SAME_HEADERS.get(short, short))) is None:
        raise UsageError(
            f"--revision: the agent knows {', '.join(known())}; for {revision!r}, give --headers"
        )
    return Api(measurement, f"OCP's revision {short}")


def _beside(library: Path) -> Iterator[Path]:
    """Yields the folders in which an installation or a build would keep this library's headers."""
    folder = library.parent
    yield from (folder, folder / "include")
    # The second of these is for a layout such as lib/x86_64-linux-gnu.
    for lib in (folder, folder.parent):
        if lib.name in ("lib", "lib64"):
            yield from (lib.parent / "include", lib.parent / "include" / "mrc")


def _mismatch(api: Api, exports: Exports) -> str | None:
    for name in wanted.TELLING_FUNCTIONS:
        may_be_elsewhere = name.startswith("mrc_ctl_") and not api.has_a_controller_header
        if exports(name) and name not in api.declared and not may_be_elsewhere:
            return f"the library has {name}, which is not in {api.source}"
    # A library may leave out a feature, but not the call that tells its version.
    if "mrc_query_version" in api.declared and not exports("mrc_query_version"):
        return f"the library lacks mrc_query_version, which is in {api.source}"
    return None


def _recognised(exports: Exports) -> Api | None:
    """Only the newest revision can be told by its symbols.

    Those that have mrc_query_version and no mrc_query_device_ex differ in the arguments of mrc_query_device.
    """
    return named(_NEWEST) if exports("mrc_query_version") and exports("mrc_query_device_ex") else None


def _found(settings: Settings, paths: list[Path], exports: Exports) -> Api:
    if settings.headers:
        return of_headers(settings.headers)
    if settings.revision:
        return named(settings.revision)
    for source, measurement in _stored(BUNDLED).items():
        return Api(measurement, source)
    recognised, cause = _recognised(exports), "no mrc.h lies beside it"
    for folder in (each for path in paths for each in _beside(path) if (each / "mrc.h").is_file()):
        try:
            return of_headers(folder)
        except probe.NoCompiler as error:
            cause = f"the headers in {folder} could not be measured ({error})"
    if recognised:
        return recognised
    raise UsageError(
        f"the library does not say which revision of the API it has, and {cause}. Give --headers with the "
        "folder of its mrc.h, here or to `mrc agent --bundle`; "
        f"or --revision with one of {', '.join(known())}"
    )


def api_of(settings: Settings, paths: list[Path], exports: Exports) -> Api:
    """`paths` are the names of the library's file. No function of it is called. Raises UsageError."""
    if not exports("mrc_create_context"):
        raise UsageError(f"{settings.libraries[0]} has no mrc_create_context, so it is not a libmrc")
    if exports(wanted.NVIDIAS_EARLIER) and not exports("mrc_create_qp_hint"):
        raise Unfit(f"the agent cannot drive {settings.libraries[0]}: {NVIDIAS_EARLIER}")
    api = _found(settings, paths, exports)
    if mismatch := _mismatch(api, exports):
        raise UsageError(f"{mismatch}; give --headers with the folder of the mrc.h that it was built with")
    return api


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("others", ctypes.c_void_p * 3))


def files_of(function: object) -> list[Path]:
    """Returns the file that a loaded function is in, as the loader named it and without symbolic links."""
    info = _DlInfo()
    ctypes.CDLL("libdl.so.2").dladdr(function, ctypes.byref(info))
    path = Path(os.fsdecode(info.file)).absolute()
    return [path, path.resolve()]
