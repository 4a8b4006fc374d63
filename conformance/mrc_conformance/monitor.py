"""Judges the frames of your own bench as they pass. These names are stable; docs/rtl.md explains them.

It is `mrc check` without the file: the same rules, and the same proof before a failure.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from os import PathLike
from pathlib import Path

from mrc_conformance.capture.ordering import CaptureInfo
from mrc_conformance.capture.reader import FileInfo
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import document
from mrc_conformance.report.model import CaptureReport, FindingEntry, ReportKind
from mrc_conformance.report.output.reporter import Reporter
from mrc_conformance.report.record import now
from mrc_conformance.report.terminal import finding_text
from mrc_conformance.runner.options import Options
from mrc_conformance.suite import extended
from mrc_conformance.tools.check.account import Invocation, Keep, account
from mrc_conformance.tools.check.conversation import Conversation
from mrc_conformance.tools.check.judging import Judgement, Share
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_conformance.tools.check.plots import plots
from mrc_conformance.tools.check.proof import FEWEST_OCCASIONS, weigh
from mrc_conformance.util.errors import UsageError
from mrc_spec.constants import UDP_PORTS

__all__ = ["Finding", "Monitor", "UsageError"]

_File = str | PathLike[str]
_SOURCE = "a bench's monitor"


@dataclass(frozen=True)
class Finding:
    requirement: str
    verdict: str  # "fail" or "warn"
    message: str
    address: str  # of the endpoint at fault
    time_ns: int  # of the frame that first showed it
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Monitor:
    """Give it every frame in both directions, in time order. Bad arguments raise UsageError."""

    def __init__(
        self,
        at: str | Sequence[str] = (),
        *,
        profile: _File | None = None,
        settle_ns: int | None = None,
        waivers: _File | Sequence[_File] = (),
        extend: _File | Sequence[_File] = (),
        out: _File | None = None,
    ) -> None:
        extended.adopt([str(each) for each in _listed(extend)])
        self._options = Options(
            device=Path(profile) if profile else None,
            waivers=tuple(map(Path, _listed(waivers))),
            out=Path(out) if out else None,
        )
        self._gate = self._options.gate(ReportKind.CHECK)
        loaded = load_profile(Path(profile)) if profile else None
        terms = _terms([str(each) for each in _listed(at)], loaded, settle_ns)
        self._called = Invocation([_SOURCE], terms.tap, document.identity(loaded) if loaded else None, now())
        self._file = FileInfo()
        self._info = CaptureInfo([self._file])
        self._share = Share(terms, self._info)
        self._time_ns = 0
        self._saw_the_device = False
        self._ports: set[int] = set()
        self._suspected: dict[Conversation, Counter[str]] = {}
        self._violations: Counter[str] = Counter()  # by requirement
        self.findings: list[Finding] = []
        self.report: CaptureReport | None = None

    def feed(self, frame: bytes, time_ns: float, port: int = 1) -> list[Finding]:
        """Takes an Ethernet frame, and returns the findings that it proves and that are new."""
        if self.report is not None:
            raise UsageError("the monitor is closed")
        if time_ns < self._time_ns:
            raise UsageError(f"a frame at {time_ns} ns follows one at {self._time_ns} ns; give them in order")
        self._time_ns = int(time_ns)
        self._file.records += 1
        self._ports.add(port)
        self._info.ports = len(self._ports)
        for conversation in self._share.take([(self._time_ns, bytes(frame), 0, port, self._file.records, 1)]):
            if self._has_more_to_weigh(conversation):
                return self._new_findings(self._share.so_far(), lambda stem, content: None)[1]
        return []

    def close(self) -> list[Finding]:
        """Judges what was held back, makes `report`, and returns the findings that are new."""
        if self.report is not None:
            return []
        judgement = self._share.conclude()
        at, talks = judgement.options.at, judgement.conversations
        self._saw_the_device = not at or any(each.hosts.intersection(at) for each in talks)
        with Reporter(self._options.out, self._options.inputs) as reporter:
            reporter.begin(document.just_begun(ReportKind.CHECK))
            self.report, findings = self._new_findings(judgement, reporter.keep_capture)
            if reporter.folder:
                for name, content in plots(weigh(judgement), judgement.began).items():
                    reporter.folder.add(name, content)
            reporter.finish(self.report)
            if reporter.write_error:
                raise reporter.write_error
        return findings

    @property
    def passed(self) -> bool:
        """Whether nothing failed. It is False until `close`, and if no MRC frame was the device's."""
        return self.report is not None and self._saw_the_device and self.report["exit_status"] == 0

    def _has_more_to_weigh(self, conversation: Conversation) -> bool:
        """Weighing goes over every connection, so a violation that keeps recurring is weighed ever less."""
        counts: Counter[str] = Counter()
        for each in (each for judge in conversation.judges() for each in judge.suspicions.values()):
            counts[each.requirement] += each.count
        if not counts:
            return False
        added, self._suspected[conversation] = counts - self._suspected.get(conversation, Counter()), counts
        before = {name: self._violations[name] for name in added}
        self._violations += added
        return any(
            count < 4 * FEWEST_OCCASIONS or count.bit_length() < self._violations[name].bit_length()
            for name, count in before.items()
        )

    def _new_findings(self, judgement: Judgement, keep: Keep) -> tuple[CaptureReport, list[Finding]]:
        outcome = weigh(judgement)
        report = account(judgement, outcome, self._called, self._gate, keep)
        times = {frame.number: frame.time for each in outcome.charges for frame in each.suspicion.frames}
        for entry in report["findings"]:
            entry["time_ns"] = times.get(entry["frame"] or 0, self._time_ns)
        known = {(each.requirement, each.verdict, each.address) for each in self.findings}
        new = [
            self._finding(each)
            for each in report["findings"]
            if each["verdict"] in (Verdict.FAIL, Verdict.WARN)
            and (each["requirement"], each["verdict"], each["address"]) not in known
        ]
        self.findings += new
        return report, new

    def _finding(self, entry: FindingEntry) -> Finding:
        text = finding_text(entry, self._options.out)
        verdict = str(entry["verdict"])
        return Finding(
            entry["requirement"], verdict, entry["message"], entry["address"], entry["time_ns"], text
        )


def _listed(given: _File | Sequence[_File]) -> Sequence[_File]:
    return [given] if isinstance(given, str | PathLike) else given


def _terms(at: Sequence[str], profile: Profile | None, settle_ns: int | None) -> CaptureOptions:
    try:
        addresses = [ip_address(each).packed for each in at]
    except ValueError as error:
        raise UsageError(f"at: {error}") from None
    if settle_ns is not None:
        if settle_ns <= 0:
            raise UsageError(f"settle_ns must be above 0, not {settle_ns}")
        profile = profile or Profile()
        timing = replace(profile.timing, settle_ms=settle_ns / 1e6)
        profile = replace(profile, timing=timing, given=profile.given | {"settle_ms"})
    ports = UDP_PORTS | ({profile.udp_port} if profile else set())
    # With an address, the tap is at that device in both of its roles.
    return CaptureOptions(Tap.RESPONDER if addresses else Tap.MIDDLE, addresses, profile, ports)
