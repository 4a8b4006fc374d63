"""One run of the suite: it gathers the run events of its test beds into one record, and keeps the report.

A `Station` sends each event to `Run.absorb`, directly or from a worker through the `Dispatcher`. With an
output folder, the report is saved as results arrive, so that an interrupted run can be resumed.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from mrc_conformance.device.clocks import coarsest
from mrc_conformance.device.profile.model import AttachmentKind, Profile
from mrc_conformance.judge import extensions
from mrc_conformance.report import document
from mrc_conformance.report.model import DeviceSection, Report, ReportKind, SelectionSection
from mrc_conformance.report.output.folder import Folder
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.report.record import Incident, Record, RunEvent, now
from mrc_conformance.report.results import CaseResult
from mrc_conformance.runner import resuming, selection
from mrc_conformance.runner.options import DEFAULT_SEED, Options, short_agent
from mrc_conformance.runner.station import SANITY_CASE, Station
from mrc_conformance.util import private_output
from mrc_conformance.util.errors import DeviceLost, OutputError, UsageError
from mrc_conformance.util.interruption import one_interruption
from mrc_conformance.util.text import shell_line
from mrc_spec import catalogue
from mrc_spec.device import Role

_CHECKPOINT_INTERVAL_S = 10
NOTHING_SELECTED = "no case matches the selection, so nothing was exercised"


class Run:
    def __init__(self, options: Options, kind: ReportKind = ReportKind.RUN) -> None:
        """Reads and checks all input, and touches no device. Raises UsageError."""
        self.options = options = options.checked()
        self.profile = options.profile()
        self.beds = options.beds_of(self.profile)
        self.gate = options.gate(kind)
        self.record = _fresh(options, self.profile, kind)
        if options.resume and options.out:
            resuming.resumed(options.out, options, self.record)  # Its errors are clearer than Reporter's.
        self.reporter = Reporter(options.out, options.inputs)
        if options.agent:
            short, whole = (
                shell_line(["--agent", each]) for each in (short_agent(options.agent), options.agent)
            )
            self.reporter.whole_options[short] = whole
        self.on_progress: Callable[[CaseResult, int], None] = lambda result, total: None
        self.unlike_beds: set[str | None] = set()
        self._first: RunEvent | None = None
        self._resumed_device: DeviceSection | None = None
        self._attached: set[str | None] = set()  # the beds that have given a result since this run started
        self._selected = 0
        self.must_stop = False
        self._saved_at = time.monotonic()

    def begin(self) -> bool:
        """Prepares the record and the output folder. Call it before reaching a device.

        Returns False, and leaves the folder alone, if it holds earlier results and no case is selected.
        """
        options, folder = self.options, self.reporter.folder
        if options.resume and options.out:
            # Read the record again, because from here on no other run can change it.
            self.record = resuming.resumed(options.out, options, self.record)
            self.options = replace(options, every_capture=self.record.every_capture)
            self.record.readings.pinned = self.profile.readings
            self._resumed_device = self.record.device
            self.reporter.resume()
        elif (
            folder and folder.earlier.has_results and selection.is_empty(self.profile, self.record.selection)
        ):
            self.note(f"{NOTHING_SELECTED}; {options.out} is left as it was")
            self.reporter.leave_the_folder_alone()
            return False
        else:
            self.reporter.begin(document.unfinished(self.record, self.gate))
        return True

    def carry_out(self, work: Callable[[Station], None]) -> Report:
        """Begins, does the work and saves the report, which is marked if the work was cut short."""
        with one_interruption() as ignore_signals:
            if self.begin():
                station = self.station()
                try:
                    try:
                        work(station)
                    finally:
                        ignore_signals()
                        station.close()
                except UsageError:
                    raise
                except (Exception, KeyboardInterrupt) as stop:
                    self.note_stop(stop)
            return self.save()

    @property
    def most_workers(self) -> int | None:
        """The number of test beds, or None if each worker can start a model of its own."""
        limited = self.profile.beds or self.profile.attachment is AttachmentKind.INTERFACES
        return len(self.beds) if limited else None

    def station(self) -> Station:
        """Returns a station for a run on one bed, in this process."""
        return Station(self.options, self.beds, self.record.seed, self.record.readings.copy(), self.absorb)

    def absorb(self, run_event: RunEvent) -> None:
        """Merges a run event into the record. Raises UsageError or DeviceLost if the device has changed."""
        record, where = self.record, f"bed {run_event.bed}: " if run_event.bed else ""
        if run_event.reached:
            self.reporter.note_a_device()
        if run_event.private:
            entry = private_output.Entry(*run_event.private)
            self.reporter.keep(entry._replace(source=where + entry.source))
        self._refuse_another_device(run_event)
        if run_event.device:
            self._meet(run_event, run_event.device)
        if run_event.bed in self.unlike_beds or not self._merge_readings(run_event):
            return
        for case_id, requirements in run_event.selected.items():
            record.cases.setdefault(case_id, CaseResult.pending(case_id, requirements))
        self._selected = self._selected or len(run_event.selected)
        record.left_out |= run_event.left_out
        record.bins.update(run_event.bins)
        if run_event.greeting and run_event.greeting not in record.greetings:
            record.greetings.append(run_event.greeting)
        if run_event.command:
            record.commands.append(run_event.command | ({"bed": run_event.bed} if run_event.bed else {}))
        if incident := run_event.incident:
            record.incidents.append(replace(incident, message=where + incident.message))
        if run_event.case:
            self._take_result(run_event, run_event.case)

    def _take_result(self, run_event: RunEvent, case: CaseResult) -> None:
        folder = self.reporter.folder
        if folder and (run_event.capture or run_event.story):
            _store(folder, case, run_event)
        self.record.cases[case.id] = case
        self._attached.add(run_event.bed)
        if run_event.seconds is not None:
            self.reporter.durations.cases[case.id] = run_event.seconds
        if case.id != SANITY_CASE:
            self.on_progress(self.gate.waived(case), self._selected)
        is_new = run_event.seconds is not None  # and not a result of the run that is being resumed
        if self.options.stop_at_a_failure and is_new and self.gate.is_failed_by(case):
            self.must_stop = True
        # A story is saved at once, since the next run event may be an hour away.
        if folder and (run_event.story or time.monotonic() - self._saved_at > _CHECKPOINT_INTERVAL_S):
            self.reporter.checkpoint(document.unfinished(self.record, self.gate))
            self._saved_at = time.monotonic()

    def _refuse_another_device(self, run_event: RunEvent) -> None:
        change = resuming.change_of_device(self.record, run_event)
        if (
            not change
            and run_event.device
            and run_event.greeting
            and run_event.greeting["role"] == self._first_role
        ):
            same_bed = not self.profile.beds
            stored = resuming.with_new_hooks(self._resumed_device, run_event.device)
            keys = resuming.differences(stored, run_event.device, same_bed=same_bed)
            change = keys and f"it and the stored run's differ in {keys}"
        device = f"the device on bed {run_event.bed}" if run_event.bed else "the device"
        if change and self.options.resume and run_event.bed not in self._attached:
            raise UsageError(
                f"--resume: {device} is not the one of the stored run: {change}; run again from the start"
            )
        if change:
            raise DeviceLost(f"{device} came back as another: {change}")

    @property
    def _first_role(self) -> Role:
        return self.profile.role or Role.ENDPOINT

    def _meet(self, run_event: RunEvent, device: DeviceSection) -> None:
        """Records a bed's device. A bed whose device differs from the first is left out of the report."""
        self._first = first = self._first or run_event
        if run_event.bed != first.bed and (differences := resuming.differences(first.device, device)):
            self._set_apart(
                run_event.bed, f"the devices on beds {first.bed} and {run_event.bed} differ in {differences}"
            )
        else:
            known = self.record.device or device
            self.record.device = known | device
            if "clock" in known and "clock" in device:
                self.record.device["clock"] = coarsest(known["clock"], device["clock"])

    def _merge_readings(self, run_event: RunEvent) -> bool:
        """Merges a bed's readings into the record. Returns False if they conflict with the other beds'."""
        merged = {}
        for name, options in run_event.readings.items():
            known, exclusive = (
                self.record.readings.taken.get(name, frozenset(options)),
                catalogue.readings()[name].exclusive,
            )
            merged[name] = known.intersection(options) if exclusive else known.union(options)
            if not merged[name]:
                self._set_apart(run_event.bed, f"the beds took different options of reading {name}")
                return False
        self.record.readings.taken |= merged
        return True

    def _set_apart(self, bed: str | None, why: str) -> None:
        self.unlike_beds.add(bed)
        self.note(f"{why}; narrow the profile to what they share, or run them apart with --bed")

    def note(self, message: str) -> None:
        """Adds an incident to the record, unless it is there already."""
        if Incident(message) not in self.record.incidents:
            self.record.incidents.append(Incident(message))

    def note_stop(self, stop: BaseException) -> None:
        if isinstance(stop, KeyboardInterrupt):
            advice = "; --resume finishes it" if self.record.kind is ReportKind.RUN else ""
            self.note(f"the run was interrupted{advice}")
        else:
            is_expected = isinstance(stop, OutputError | DeviceLost)
            self.note(str(stop) if is_expected else extensions.blame(stop) or private_output.keep_error(stop))

    def save(self) -> Report:
        if self.must_stop and not all(case.finished for case in self.record.cases.values()):
            self.note("-x stopped the run at its first failure; --resume finishes it")
        return self.reporter.finish(document.build(self.record, self.gate))


def _store(folder: Folder, case: CaseResult, run_event: RunEvent) -> None:
    """Saves a case's capture and story. They are renamed if the user's own files have their names."""
    stem = (case.replay or case.evidence or "").rpartition(".")[0]
    free = folder.free_stem(stem, run_event.story)
    if case.evidence:
        case.evidence = f"{free}.pcapng"
        folder.add(case.evidence, run_event.capture)
    if case.replay:
        case.replay = f"{free}.yaml"
        folder.add(case.replay, run_event.story.encode())
    old_story, new_story = (shell_line([folder.path / f"{name}.yaml"]) for name in (stem, free))
    for finding in case.findings:
        finding.evidence, finding.again = case.evidence, finding.again.replace(old_story, new_story)


def _fresh(options: Options, profile: Profile, kind: ReportKind) -> Record:
    chosen: SelectionSection = {
        "keyword": options.keyword,
        "requirements": list(options.requirements),
        "full_matrix": options.full_matrix,
    }
    if options.soak:
        chosen["soak"] = True
    if options.smoke:
        chosen["smoke"] = True
    if options.shard:
        chosen["shard"] = options.shard
    seed = DEFAULT_SEED if options.seed is None else options.seed
    identity = document.identity(profile, options.faults, options.variants)
    record = Record(seed, identity, chosen, now(), kind=kind, every_capture=options.every_capture)
    record.readings.pinned = profile.readings
    return record
