"""One run of the suite: it gathers the news of its test beds into one record, and keeps the report."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from mrc_conformance.errors import UsageError
from mrc_conformance.files import write_atomically
from mrc_conformance.gate.policy import Gate
from mrc_conformance.options import DEFAULT_SEED, Options
from mrc_conformance.profile.model import AttachmentKind, Profile
from mrc_conformance.report import document, folder
from mrc_conformance.report.record import REPORT_NAME, Document, Incident, News, Record
from mrc_conformance.report.results import CaseResult
from mrc_conformance.station import SANITY_CASE, Station
from mrc_spec import catalogue

_CHECKPOINT_INTERVAL_S = 10
_MAY_DIFFER_BETWEEN_BEDS = ("name", "notes", "tester_followed")


class Run:
    def __init__(self, options: Options) -> None:
        """Reads and checks all input, and touches no device. Raises UsageError."""
        self.options = options = options.checked()
        self.profile = options.profile()
        self.beds = options.beds_of(self.profile)
        self.gate = Gate.of(options)
        self.record = _resumed(options, self.profile) if options.resume else _fresh(options, self.profile)
        self.record.readings.pinned = self.profile.readings
        self.on_progress: Callable[[CaseResult, int], None] = lambda result, total: None
        self.unlike_beds: set[str | None] = set()
        self._first: News | None = None
        self._resumed_device = self.record.device if self.profile.beds else None
        self._selected = 0
        self._saved_at = time.monotonic()
        self._folder = folder.Folder(options.out) if options.out else None

    @property
    def most_workers(self) -> int | None:
        """Unless beds are listed, each worker can start a model of its own."""
        limited = self.profile.beds or self.profile.attachment is AttachmentKind.INTERFACES
        return len(self.beds) if limited else None

    def station(self) -> Station:
        """For a run on one bed, in this process."""
        return Station(self.options, self.beds, self.record.seed, self.record.readings.copy(), self.absorb)

    def absorb(self, news: News) -> None:
        record = self.record
        if news.device:
            self._meet(news, news.device)
        if news.bed in self.unlike_beds or not self._merge_readings(news):
            return
        for case_id, requirements in news.selected.items():
            record.cases.setdefault(case_id, CaseResult.pending(case_id, requirements))
        self._selected = self._selected or len(news.selected)
        record.left_out |= news.left_out
        if news.command:
            record.commands.append(news.command | ({"bed": news.bed} if news.bed else {}))
        if incident := news.incident:
            where = f"bed {news.bed}: " if news.bed else ""
            record.incidents.append(replace(incident, message=where + incident.message))
        if case := news.case:
            if self.options.out and case.evidence and news.capture:
                write_atomically(self.options.out / case.evidence, news.capture)
            if self.options.out and case.replay and news.story:
                write_atomically(self.options.out / case.replay, news.story.encode())
            record.cases[case.id] = case
            if case.id != SANITY_CASE:
                self.on_progress(self.gate.waived(case), self._selected)
            if self._folder and time.monotonic() - self._saved_at > _CHECKPOINT_INTERVAL_S:
                self._folder.checkpoint(document.build(record, self.gate))
                self._saved_at = time.monotonic()

    def _meet(self, news: News, device: Document) -> None:
        """One report is about one kind of device."""
        if differences := _differences(self._resumed_device, device):
            raise UsageError(
                f"--resume: the device on bed {news.bed} and the stored run's differ in {differences}"
            )
        self._first = first = self._first or news
        if news.bed != first.bed and (differences := _differences(first.device, device)):
            self._set_apart(
                news.bed, f"the devices on beds {first.bed} and {news.bed} differ in {differences}"
            )
        else:
            self.record.device = (self.record.device or {}) | device

    def _merge_readings(self, news: News) -> bool:
        """Whether they fit those of the other beds."""
        merged = {}
        for name, options in news.readings.items():
            known, exclusive = (
                self.record.readings.taken.get(name, frozenset(options)),
                catalogue.readings()[name].exclusive,
            )
            merged[name] = known.intersection(options) if exclusive else known.union(options)
            if not merged[name]:
                self._set_apart(news.bed, f"the beds took different options of reading {name}")
                return False
        self.record.readings.taken |= merged
        return True

    def _set_apart(self, bed: str | None, why: str) -> None:
        self.unlike_beds.add(bed)
        self.note(f"{why}; narrow the profile to what they share, or run them apart with --bed")

    def note(self, message: str) -> None:
        if Incident(message) not in self.record.incidents:
            self.record.incidents.append(Incident(message))

    def note_interruption(self) -> None:
        self.note("the run was interrupted; --resume finishes it")

    def save(self) -> Document:
        report = document.build(self.record, self.gate)
        if self._folder:
            self._folder.write(report)
        return report


def _differences(known: Document | None, device: Document) -> str:
    return ", ".join(
        key
        for key, value in (known or {}).items()
        if key not in _MAY_DIFFER_BETWEEN_BEDS and value != device.get(key)
    )


def _fresh(options: Options, profile: Profile) -> Record:
    selection = {
        "keyword": options.keyword,
        "requirements": list(options.requirements),
        "full_matrix": options.full_matrix,
    }
    seed = DEFAULT_SEED if options.seed is None else options.seed
    identity = document.identity(profile, options.faults, options.variants)
    return Record(seed, identity, selection, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")


def _resumed(options: Options, profile: Profile) -> Record:
    assert options.out
    record, wanted = document.load(options.out / REPORT_NAME), _fresh(options, profile)
    for key in ("sha256", "attachment", "agent", "faults", "variants", "draft"):
        if record.profile.get(key) != wanted.profile.get(key):
            what = "profile" if key == "sha256" else key
            raise UsageError(
                f"--resume: the run in {options.out} had another {what}; give the same device options"
            )
    if options.seed not in (None, record.seed) or any(
        v and v != record.selection[k] for k, v in wanted.selection.items()
    ):
        raise UsageError(f"--resume: the run in {options.out} had another seed or selection; leave them out")
    record.cases.pop(SANITY_CASE, None)
    return record
