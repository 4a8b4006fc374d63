"""Puts the frames of several files or interfaces in time order."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS, Tap, WrongTap
from mrc_conformance.judge.trace import Frame, Place, place_of
from mrc_conformance.tools.check.frames import FrameFilter

SORTING_WINDOW = 2048


class Unsortable(WrongTap):
    """A frame is too far out of time order for the sorting window. --tap itself may well be right."""


def in_time_order(frame_filters: Sequence[FrameFilter], tap: Tap) -> Iterator[Frame]:
    """Merges the frames of all files by time. A capture of a single interface keeps its own order."""
    if len(frame_filters) > 1:
        placed = [_placed(frame_filter, file) for file, frame_filter in enumerate(frame_filters, 1)]
        return _sorted(heapq.merge(*placed, key=attrgetter("time")), tap, 0, None)
    return (
        _sorted_if_need_be(frame_filters[0], tap)
        if frame_filters[0].file_info.is_pcapng
        else iter(frame_filters[0])
    )


def _sorted_if_need_be(frame_filter: FrameFilter, tap: Tap) -> Iterator[Frame]:
    frames, last = iter(frame_filter), None
    for frame in frames:
        if frame_filter.file_info.interfaces > 1:
            yield from _sorted(_placed(chain([frame], frames), None), tap, frame.number, last)
            return
        last = frame.time
        yield frame


def _placed(frames: Iterable[Frame], file: int | None) -> Iterator[Frame]:
    for frame in frames:
        place = Place(frame.number)
        place.file, place.number, frame.number = file, frame.number, place
        yield frame


def _sorted(frames: Iterable[Frame], tap: Tap, rank: int, latest: int | None) -> Iterator[Frame]:
    for frame in _through_a_window(frames, tap):
        if latest is not None and frame.time < latest - CLOCK_SLACK_NS and tap is not Tap.MIDDLE:
            raise Unsortable(f"frame {frame.number} is too far out of time order to be sorted")
        latest = max(frame.time, latest or 0)
        rank += 1
        place = Place(rank)
        place.file, place.number = place_of(frame.number)
        frame.number = place
        yield frame


def _through_a_window(frames: Iterable[Frame], tap: Tap) -> Iterator[Frame]:
    """Sorts frames within SORTING_WINDOW. At equal times, what the tapped device received comes first."""
    waiting: list[tuple[int, bool, int, Frame]] = []
    replies_first = tap is Tap.REQUESTOR
    for order, frame in enumerate(frames):
        entry = frame.time, frame.from_device != replies_first, order, frame
        if len(waiting) < SORTING_WINDOW:
            heapq.heappush(waiting, entry)
        else:
            yield heapq.heappushpop(waiting, entry)[-1]
    yield from (entry[-1] for entry in sorted(waiting))
