"""Checks that the files in an output folder are as the run wrote them."""

from collections.abc import Iterator
from pathlib import Path

from mrc_conformance.report import stored
from mrc_conformance.report.output import contents, manifest
from mrc_conformance.report.record import REPORT_NAME
from mrc_conformance.util.errors import UsageError


def problems(folder: Path) -> list[str]:
    if not (folder / manifest.NAME).is_file():
        return [f"{manifest.NAME} is missing"]
    try:
        listed = manifest.read(folder)
    except ValueError as error:
        return [f"{manifest.NAME} is damaged: {error}"]
    found = list(_changes(folder, listed))
    # A file may have been removed together with its line in the manifest.
    return found or [f"{name} is missing from {manifest.NAME}" for name in _due(folder) if name not in listed]


def _changes(folder: Path, listed: dict[str, str]) -> Iterator[str]:
    for name, digest in listed.items():
        try:
            if not (folder / name).is_file():
                yield f"{name} is missing"
            elif manifest.digest_of(folder / name) != digest:
                yield f"{name} was changed"
        except OSError as error:
            raise UsageError(f"cannot read {folder / name}: {error.strerror}") from None


def _due(folder: Path) -> list[str]:
    if not (folder / REPORT_NAME).is_file():
        return [REPORT_NAME]
    with stored.opened(folder) as report:
        has_a_page = report["complete"] or (folder / contents.PAGE_NAME).exists()
        forms = [name for name in contents.REPORT_NAMES if has_a_page or name != contents.PAGE_NAME]
        return [*forms, *sorted(contents.attachments(report))]


def unlisted(folder: Path) -> list[str]:
    """Returns the files outside private/ that the manifest does not list."""
    listed = {manifest.NAME, *manifest.read(folder)}
    public = (each for each in folder.iterdir() if each.name != contents.PRIVATE)
    paths = (path for each in public for path in (each, *each.rglob("*")) if path.is_file())
    return sorted({str(path.relative_to(folder)) for path in paths} - listed)
