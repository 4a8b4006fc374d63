"""Works out which files of an output folder belong to the run that is stored in it."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import capture_digest, stored
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import Report, is_of_captures
from mrc_conformance.report.output import manifest
from mrc_conformance.report.record import REPORT_NAME, SUITE_NAME
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.files import read_at_most

PAGE_NAME, SUMMARY_NAME, JUNIT_NAME = "report.html", "summary.md", "junit.xml"
REPORT_NAMES = (REPORT_NAME, PAGE_NAME, SUMMARY_NAME, JUNIT_NAME)
PRIVATE = "private"
_JUDGED = (Verdict.PASS, Verdict.WARN, Verdict.FAIL, Verdict.WAIVED)


def attachments(report: Report) -> set[str]:
    """Returns the captures, stories and plots that a report names."""
    cases = report.get("cases", [])
    named = [
        *(case.get("replay") for case in cases),
        *(case.get("evidence") for case in cases),
        *(finding.get("evidence") for finding in report["findings"]),
        *(result.get("evidence") for result in report["requirements"]),
    ]
    names = {
        name for name in named if name and name.endswith((".pcapng", ".yaml")) and manifest.is_inside(name)
    }
    if is_of_captures(report) and report.get("paths"):
        return names | set(capture_digest.PLOTS)
    experiment = experiment_of(report)
    return names | set(experiment.plots if experiment else ())


def has_results(report: Report) -> bool:
    return bool(report["findings"]) or any(each["verdict"] in _JUDGED for each in report["requirements"])


def is_whole(report: Report) -> bool:
    """Whether the run finished with results and no incident, so that it may replace an earlier run."""
    return bool(report["complete"]) and not report["incidents"] and has_results(report)


@dataclass
class StoredRun:
    is_whole: bool = False
    has_results: bool = False
    digests: dict[str, str] = field(default_factory=dict)  # for the files unchanged since the run wrote them
    stories: set[str] = field(default_factory=set)  # replay files and their captures; later runs keep them


def stored_run(folder: Path) -> StoredRun:
    """Returns the run that is stored in the folder, or an empty one if it has no report of this suite."""
    if (folder / REPORT_NAME).is_file():
        with suppress(UsageError), stored.opened(folder) as report:
            if report["suite"]["name"] == SUITE_NAME:
                cases = [case for case in report.get("cases", ()) if case.get("replay")]
                stories = {name for case in cases for name in (case["replay"], case["evidence"]) if name}
                return StoredRun(is_whole(report), has_results(report), _unchanged(folder, report), stories)
    return StoredRun()


def _unchanged(folder: Path, report: Report) -> dict[str, str]:
    present = [name for name in (*REPORT_NAMES, *attachments(report)) if (folder / name).is_file()]
    digests = {name: manifest.digest_of(folder / name) for name in present}
    if "sha256" in report["suite"] and (folder / manifest.NAME).is_file():
        listed = manifest.read(folder)
        own = {name: digest for name, digest in digests.items() if listed.get(name) == digest}
        return own | {manifest.NAME: ""}
    # Without a manifest, a report file counts as ours if it contains the suite's name.
    return {
        name: digest
        for name, digest in digests.items()
        if name not in REPORT_NAMES or SUITE_NAME.encode() in read_at_most(folder / name)
    }
