"""`mrc vectors`"""

import argparse
import sys
from pathlib import Path

from mrc_conformance.judge import drafts
from mrc_conformance.report.output.plain_files import updating
from mrc_conformance.tools.derived.assumptions_page import assumptions_page
from mrc_conformance.tools.derived.diagrams import formats_page
from mrc_conformance.tools.derived.dissector import lua_source
from mrc_conformance.tools.selfcheck.impact import no_longer_passing
from mrc_conformance.tools.vectors.comparison import compared
from mrc_conformance.tools.vectors.making import make
from mrc_conformance.tools.vectors.pages import coverage_page, errata_page
from mrc_conformance.util.errors import DeviceRefused, UsageError
from mrc_conformance.util.files import read_at_most
from mrc_conformance.util.text import printable, shell_line
from mrc_conformance.vector_files import folder
from mrc_conformance.vector_files.folder import INSTALLED, VectorSet
from mrc_conformance.vector_files.schema import NAME
from mrc_spec import catalogue

_CLONE = INSTALLED.parent.parent


def main(arguments: argparse.Namespace) -> int:
    if arguments.action == "diff":
        lines = _compared(folder.read(arguments.old), folder.read(arguments.new))
        lines = lines or [f"{name} differs" for name in _others_that_differ(arguments.old, arguments.new)]
        _say(*lines or ["They are the same."])
        return int(bool(lines))
    drafts.adopt(arguments.spec)
    given = arguments.out if arguments.action == "generate" else arguments.folder
    if arguments.spec and (not given or given.resolve() == INSTALLED.resolve()):
        raise UsageError(
            "a draft's vectors are kept apart from the published revision's; name another folder"
        )
    return _generate(given) if arguments.action == "generate" else _check(given, arguments.spec)


def _say(*lines: str) -> None:
    print(printable("\n".join(lines)))


def _compared(old: VectorSet, new: VectorSet) -> list[str]:
    try:
        return compared(old, new)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(
            f"a vector or an index is damaged: {error!r}; `mrc vectors check` names the file"
        ) from None


def _made() -> VectorSet:
    try:
        kinds = make()
    except (ValueError, DeviceRefused) as error:
        raise UsageError(f"the vectors cannot be made from these formats: {error}") from None
    draft = catalogue.draft()
    return folder.gathered(kinds, no_longer_passing(draft) if draft else {})


def _in_a_clone() -> bool:
    return INSTALLED.parent.name == "vectors" and (_CLONE / "pyproject.toml").exists()


def _files(made: VectorSet, given: Path | None) -> dict[Path, bytes]:
    files = {(given or INSTALLED) / name: content for name, content in folder.files_of(made).items()}
    if given or not _in_a_clone():
        return files
    derived = {
        "docs/assumptions.md": assumptions_page(),
        "docs/coverage.md": coverage_page(made),
        "docs/errata.md": errata_page(made),
        "docs/formats.md": formats_page(),
        "examples/mrc.lua": lua_source(),
    }
    return files | {_CLONE / name: text.encode() for name, text in derived.items()}


def _stored(path: Path) -> bytes | None:
    try:
        return read_at_most(path)
    except UsageError:
        return None


def _others_that_differ(old: Path, new: Path) -> list[str]:
    names = {path.name for place in (old, new) for path in _of_a_set(place)}
    return sorted(name for name in names if _stored(old / name) != _stored(new / name))


def _of_a_set(place: Path) -> list[Path]:
    return sorted(path for suffix in ("json", "pcap") for path in place.glob(f"*.{suffix}"))


def _changes(place: Path, made: VectorSet) -> list[str]:
    try:
        return _compared(folder.read(place), made)
    except UsageError as error:
        return [f"The stored vectors cannot be compared: {error}"]


def _generate(out: Path | None) -> int:
    if not out and not _in_a_clone():
        raise UsageError("outside a clone installed with `pip install -e`, name a folder with --out")
    made, place = _made(), out or INSTALLED
    root = out or _CLONE
    with updating(root) as update:
        files, is_ours = _files(made, out), not out or (out / NAME).exists()
        stale = {path: content for path, content in files.items() if _stored(path) != content}
        if not is_ours and (in_the_way := [path for path in stale if path.exists()]):
            raise UsageError(
                f"{out} is not a folder of vectors, and {in_the_way[0].name} would be replaced; name another"
            )
        is_draft = catalogue.draft() is not None
        changes = _changes(INSTALLED if is_draft else place, made) if is_ours or is_draft else []
        update.apply({str(path.relative_to(root)): content for path, content in stale.items()})
    _say(
        *changes,
        f"{len(made.by_id)} vectors are in {place}; {len(stale)} of {len(files)} files were written.",
    )
    return 0


def _check(given: Path | None, spec: Path | None) -> int:
    place = given or INSTALLED
    if not place.is_dir():
        raise UsageError(f"{place} is not a folder")
    made = _made()
    files = _files(made, given)
    wrong = [
        f"{path} {'differs' if path.exists() else 'is missing'}"
        for path, content in files.items()
        if _stored(path) != content
    ]
    strays = [path for path in _of_a_set(place) if path not in files]
    wrong += [f"{path} is not one of the set; remove it" for path in strays]
    if not wrong:
        _say(f"The {len(made.by_id)} vectors in {place} are as they would be generated.")
        return 0
    _say(*_changes(place, made), *wrong)
    options = [word for pair in (("--out", given), ("--spec", spec)) if pair[1] for word in map(str, pair)]
    print(
        printable(f"mrc: to write them anew: {shell_line(['mrc', 'vectors', 'generate', *options])}"),
        file=sys.stderr,
    )
    return 1
