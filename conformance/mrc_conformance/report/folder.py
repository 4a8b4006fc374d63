"""The files of the --out folder."""

import json
from collections.abc import Iterable
from pathlib import Path

from mrc_conformance.files import write_atomically
from mrc_conformance.report.document import to_json
from mrc_conformance.report.junit import junit
from mrc_conformance.report.markdown import summary
from mrc_conformance.report.record import REPORT_NAME, Document

PAGE_NAME, SUMMARY_NAME = "report.html", "summary.md"


class Folder:
    def __init__(self, path: Path, sparing: Iterable[Path] = ()) -> None:
        """Raises UsageError now, not after the run, if it cannot be written. It never removes `sparing`."""
        self._path, spared = path, {each.resolve() for each in sparing}
        self._old_evidence = [
            old for old in _evidence_named_in(path / REPORT_NAME) if old.resolve() not in spared
        ]
        probe = path / f".{REPORT_NAME}"
        write_atomically(probe, b"")
        probe.unlink(missing_ok=True)

    def checkpoint(self, report: Document) -> None:
        """The page is too slow to draw between cases, and an earlier run's must not pass for this one's."""
        self._write_all_but_the_page(report)
        (self._path / PAGE_NAME).unlink(missing_ok=True)

    def write(self, report: Document) -> None:
        from mrc_conformance.report.page import page

        self._write_all_but_the_page(report)
        write_atomically(self._path / PAGE_NAME, page(report, self._path).encode())

    def _write_all_but_the_page(self, report: Document) -> None:
        write_atomically(self._path / REPORT_NAME, to_json(report).encode())
        write_atomically(self._path / "junit.xml", junit(report))
        write_atomically(self._path / SUMMARY_NAME, summary(report).encode())
        current = {self._path / each["evidence"] for each in _with_evidence(report) if each["evidence"]}
        for path in set(self._old_evidence) - current:
            path.unlink(missing_ok=True)


def evidence_path(folder: Path, name: str) -> Path | None:
    """None for a name that a report of ours would not hold."""
    path = Path(name)
    ours = path.suffix == ".pcapng" and not path.is_absolute() and ".." not in path.parts
    return folder / path if ours else None


def _with_evidence(report: Document) -> list[Document]:
    return list(report["cases"] if "cases" in report else report["findings"])


def _evidence_named_in(report: Path) -> list[Path]:
    """The captures of an earlier report in the same folder, so that a new one can clear them away."""
    try:
        # One that belongs to a saved story stays with it.
        cases = [case for case in _with_evidence(json.loads(report.read_bytes())) if "replay" not in case]
        return [path for case in cases if (path := evidence_path(report.parent, case["evidence"] or ""))]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return []
