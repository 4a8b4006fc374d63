"""Turns an attempt into a case's result, with its timelines, its capture and the command to run it again."""

import re
import time
from dataclasses import dataclass
from typing import NamedTuple

from mrc_conformance.capture.writer import pcapng
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge import trace
from mrc_conformance.judge.engine import Finding, Verdict
from mrc_conformance.judge.trackers.requestor.measurements import Measurement
from mrc_conformance.report.model import MeasurementEntry
from mrc_conformance.report.results import CaseResult, ReportedFinding
from mrc_conformance.report.switch_timeline import switch_timeline
from mrc_conformance.report.timeline import timeline
from mrc_conformance.runner.attempts import Attempt
from mrc_conformance.runner.options import Options
from mrc_spec.device import Role


class SavedStory(NamedTuple):
    """A story to keep beside a case's capture."""

    text: str
    shows: str | None = None  # set if the story shows only this requirement's finding


@dataclass(frozen=True)
class EvidenceCollector:
    options: Options
    profile: Profile
    seed: int
    role: Role
    time_origin_ns: int | None  # the simulator's time at the protocol's 0; None on real interfaces

    def result(
        self, case_id: str, requirements: list[str], attempt: Attempt, story: SavedStory | None
    ) -> tuple[CaseResult, bytes]:
        """Returns the case's result and its pcapng capture, which is empty if none is to be kept."""
        out, capture = self.options.out, self._capture(attempt)
        stem = re.sub(r"[^\w/-]+", ".", case_id).rstrip(".")
        evidence = f"{stem}.pcapng" if capture else None
        replay = f"{stem}.yaml" if story and out else None

        def reported(finding: Finding) -> ReportedFinding:
            shown_by = replay if story and story.shows in (None, finding.requirement) else None
            again = self.options.command_for(case_id, self.seed, self.profile.bed, shown_by)
            own = ReportedFinding.of(finding, case_id, self._timeline(attempt, finding), evidence, again)
            own.time_ns = self._time_of(finding, attempt)
            return own

        result = CaseResult(
            case_id,
            attempt.verdict,
            requirements,
            sorted(attempt.exercised),
            attempt.doubt or attempt.reason if attempt.verdict is Verdict.INCONCLUSIVE else attempt.reason,
            attempt.number,
            not (attempt.lost or attempt.spoilt or attempt.aborted),
            evidence,
            list(map(reported, attempt.findings)),
            [_entry(each, case_id) for each in attempt.measurements],
            self.profile.bed,
            replay=replay,
            met_at=self._met_at(attempt) if capture else {},
        )
        return result, capture

    def _time_of(self, finding: Finding, attempt: Attempt) -> int | None:
        """Returns the simulator's time of the device's frame at fault.

        If the fault is a frame that never came, it is the time of the case's last frame before the finding.
        """
        frames = [each for each in attempt.events[: finding.position + 1] if isinstance(each, trace.Frame)]
        about = [each for each in frames if each.number == finding.frame and each.from_device] or [
            each for each in frames if not each.sentinel
        ]
        return self.time_origin_ns + about[-1].time if about and self.time_origin_ns is not None else None

    def _timeline(self, attempt: Attempt, finding: Finding) -> list[str]:
        if self.role is Role.SWITCH:
            return switch_timeline(attempt.events, finding)
        msb_first = attempt.readings.still_open("R5") == {"msb_first"} or any(
            isinstance(event, trace.PeerReadings) and event.options["R5"] == "msb_first"
            for event in attempt.events[:1]
        )
        return timeline(attempt.events, finding, msb_first=msb_first)

    def _met_at(self, attempt: Attempt) -> dict[str, int]:
        wanted = attempt.exercised if self.options.every_capture else ()
        return {name: frame for name, frame in sorted(attempt.met_at.items()) if name in wanted}

    def _capture(self, attempt: Attempt) -> bytes:
        if not self.options.out or (attempt.verdict is Verdict.PASS and not self.options.every_capture):
            return b""
        frames = [event for event in attempt.events if isinstance(event, trace.Frame)]
        comments: dict[int, str] = {}
        for finding in attempt.findings:
            earlier = comments.get(finding.frame or 0, "")
            comments[finding.frame or 0] = f"{earlier}\n{finding.requirement}: {finding.message}".lstrip()
        origin = time.time_ns() - time.monotonic_ns() if self.time_origin_ns is None else self.time_origin_ns
        return pcapng(frames, comments, origin) if frames else b""


def _entry(taken: Measurement, case_id: str) -> MeasurementEntry:
    entry = MeasurementEntry(
        name=taken.name, value=taken.value, unit=taken.unit, requirement=taken.requirement, case=case_id
    )
    if taken.bounds:
        entry["bounds"] = list(taken.bounds)
    return entry
