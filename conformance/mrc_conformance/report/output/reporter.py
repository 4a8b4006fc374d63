"""Sends a command's results to its output folder, if it has one, and to the terminal."""

import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from mrc_conformance.report import junit, terminal
from mrc_conformance.report.document import to_json
from mrc_conformance.report.markdown import summary
from mrc_conformance.report.model import Report
from mrc_conformance.report.output.contents import JUNIT_NAME, PAGE_NAME, SUMMARY_NAME
from mrc_conformance.report.output.folder import Folder
from mrc_conformance.report.record import REPORT_NAME
from mrc_conformance.report.results import EXIT_COULD_NOT_JUDGE
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import OutputError, UsageError
from mrc_conformance.util.text import as_typed


class Reporter:
    def __init__(self, out: Path | None, inputs: Iterable[Path] = (), plots: Iterable[str] = ()) -> None:
        """`inputs` are the files that the command reads, which it must not replace. Raises UsageError."""
        self.folder = Folder(out, inputs, plots) if out else None
        self._reached_a_device = False
        self.durations = junit.Durations()
        # For each shortened option in a finding's `again` command, the full form to show on the terminal.
        self.whole_options: dict[str, str] = {}
        self.write_error: OutputError | None = None
        self._started = time.monotonic()
        self._private: dict[private_output.Entry, None] = {}
        self._exits = ExitStack()
        if self.folder:
            self._exits.callback(self.folder.close)

    def __enter__(self) -> Self:
        self._exits.enter_context(private_output.listening(self.keep))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._exits:
            if self.folder and isinstance(error, UsageError) and not self._reached_a_device:
                self.folder.put_back()
            with suppress(OSError):
                self._show_private()

    def note_a_device(self) -> None:
        """Notes that a device was reached. After that, a usage error does not restore the earlier run."""
        self._reached_a_device = True

    def keep(self, entry: private_output.Entry) -> None:
        if self.folder:
            self.folder.log(f"== {entry.source}\n{entry.text}\n")
        if entry.for_the_terminal:
            self._private[entry] = None

    def keep_capture(self, stem: str, content: bytes) -> str | None:
        """Stores a capture, and returns its name in the folder, or None if there is no folder."""
        if self.folder is None:
            return None
        name = f"{self.folder.free_stem(stem)}.pcapng"
        self.folder.add(name, content)
        return name

    def begin(self, report: Report) -> None:
        """Publishes a report that is marked as unfinished. Call it before any device is reached."""
        if self.folder:
            self.folder.begin(report, self._forms(report))

    def resume(self) -> None:
        if self.folder:
            self.folder.open()
            if JUNIT_NAME in self.folder.earlier.digests:
                self.durations = junit.durations_in(self.folder.path / JUNIT_NAME)
                self._started -= self.durations.whole

    def leave_the_folder_alone(self) -> None:
        self.folder = None

    def checkpoint(self, report: Report) -> None:
        """Publishes the results so far, without report.html, which is too slow to render between cases."""
        if self.folder:
            self.folder.publish(report, self._forms(report))

    def finish(self, report: Report) -> Report:
        """Publishes the final report. If that fails, it returns one marked incomplete, for the terminal."""
        if self.folder:
            from mrc_conformance.report.page import page

            forms = self._forms(report) | {PAGE_NAME: page(report, self.folder.locate).encode()}
            try:
                self.folder.publish(report, forms)
            except OutputError as error:
                self.write_error = error
                return report | {"exit_status": EXIT_COULD_NOT_JUDGE, "complete": False}
        return report

    def _forms(self, report: Report) -> dict[str, bytes]:
        self.durations.whole = time.monotonic() - self._started
        return {
            REPORT_NAME: to_json(report).encode(),
            JUNIT_NAME: junit.junit(report, self.durations),
            SUMMARY_NAME: summary(report).encode(),
        }

    def deliver(self, report: Report, *, as_json: bool = False, brief: bool = False) -> int:
        """Prints the report, and returns its exit status. With JSON on stdout, the rest is on stderr."""
        if as_json:
            sys.stdout.write(to_json(report))
        self._show_private()
        folder = None if self.write_error else self.folder
        places = [f"Report: {as_typed(folder.path / PAGE_NAME)}"] if folder else []
        if self.folder and self.folder.kept:
            places.append(f"The last complete run is kept in {as_typed(self.folder.kept)}")
        view = terminal.View(folder.path if folder else None, places, self.whole_options, brief)
        terminal.show(report, terminal.new_console(stderr=as_json), view)
        if self.write_error:
            raise self.write_error
        status: int = report["exit_status"]
        return status

    def _show_private(self) -> None:
        entries, self._private = self._private, {}
        for entry in entries:
            terminal.show_private(entry)
