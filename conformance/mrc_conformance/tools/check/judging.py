"""One pass over the captures, and a second from the middle if they are not what --tap says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mrc_conformance.capture.sources import CaptureSource
from mrc_conformance.judge.capture_trackers.checker import Checker
from mrc_conformance.judge.capture_trackers.options import CaptureOptions, Tap, WrongTap
from mrc_conformance.judge.capture_trackers.wrong_icrcs import with_miscomputed_marked
from mrc_conformance.tools.check.frames import FrameCounts, FrameFilter
from mrc_conformance.tools.check.ordering import Unsortable, in_time_order


@dataclass
class Judgement:
    terms: CaptureOptions
    checker: Checker
    frame_counts: FrameCounts
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False
    unsortable: bool = False


def judge(
    sources: Sequence[CaptureSource], terms: CaptureOptions, on_progress: Callable[[int], None]
) -> Judgement:
    """`on_progress` is told the frames read, every so often. Raises UsageError."""
    try:
        return _one_pass(sources, terms, on_progress)
    except WrongTap as demotion:
        warning = f"{demotion}; it is judged as with --tap middle"
        unsortable = isinstance(demotion, Unsortable)
    judgement = _one_pass(sources, replace(terms, tap=Tap.MIDDLE, at=()), on_progress)
    judgement.warnings.insert(0, warning)
    judgement.unsortable = unsortable
    return judgement


def _one_pass(
    sources: Sequence[CaptureSource], terms: CaptureOptions, on_progress: Callable[[int], None]
) -> Judgement:
    judgement = Judgement(terms, Checker(terms), FrameCounts())
    frame_filters = [FrameFilter(source, terms, judgement.frame_counts, on_progress) for source in sources]
    try:
        judgement.checker.follow(with_miscomputed_marked(in_time_order(frame_filters, terms.tap)))
    except KeyboardInterrupt:
        judgement.interrupted = True  # perhaps in the middle of a frame, so nothing more is concluded
    else:
        judgement.checker.conclude()
    judgement.warnings += judgement.frame_counts.warnings
    return judgement
