"""Reads a report that this release or an earlier one wrote."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_conformance.report.model import FORMAT, Report, ReportKind
from mrc_conformance.report.record import REPORT_NAME
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.files import read_at_most


def path_of(report_or_folder: Path) -> Path:
    return report_or_folder / REPORT_NAME if report_or_folder.is_dir() else report_or_folder


@contextmanager
def opened(report_or_folder: Path) -> Iterator[Report]:
    """Yields the report. Raises UsageError, even for a missing key or wrong type inside the `with` block."""
    path = path_of(report_or_folder)
    try:
        report = json.loads(read_at_most(path))
        if report["format"] != FORMAT:
            raise UsageError(f"{path} has report format {report['format']!r}; upgrade the suite")
        yield report
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a report, or is damaged: {error!r:.200}") from None


def kind_of(report: Report) -> ReportKind:
    """Returns the command that wrote a report. Without a `kind` key, it is inferred from the contents."""
    if "kind" in report:
        return ReportKind(report["kind"])
    if "frames" in report or "scenario" in report:
        return ReportKind.CHECK if "frames" in report else ReportKind.FABRIC
    names = {case["id"].partition("/")[2].partition("[")[0] for case in report["cases"]}
    return (
        ReportKind.EXPLORE
        if "exploration" in names
        else ReportKind.REPLAY
        if "replay" in names
        else ReportKind.RUN
    )
