"""Feeds the captures to the checker. If they contradict --tap, it starts again as with --tap middle."""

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
    """The state of the checker after a pass over the captures, with the options that the pass used."""

    terms: CaptureOptions
    checker: Checker
    frame_counts: FrameCounts
    warnings: list[str] = field(default_factory=list)
    interrupted: bool = False
    unsortable: bool = False


def judge(
    sources: Sequence[CaptureSource], terms: CaptureOptions, on_progress: Callable[[int], None]
) -> Judgement:
    """Judges the captures, calling `on_progress` at intervals with the frames read. Raises UsageError."""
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
        # The interrupt may have come in the middle of a frame, so the end-of-capture checks are skipped.
        judgement.interrupted = True
    else:
        judgement.checker.conclude()
    judgement.warnings += judgement.frame_counts.warnings
    return judgement
