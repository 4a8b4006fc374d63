"""Shows a long check's progress on stderr: one updating line on a terminal, occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from mrc_conformance.capture.sources import CaptureSource

_FIRST_AFTER_S = 1
_ON_A_TERMINAL_S, _IN_A_LOG_S = 0.2, 10
_ERASE = "\r\x1b[K"


@contextmanager
def showing_progress(sources: Sequence[CaptureSource]) -> Iterator[Callable[[int], None]]:
    """Yields a callback that takes the number of frames read so far."""
    terminal, due = sys.stderr.isatty(), time.monotonic() + _FIRST_AFTER_S
    sizes = [source.size for source in sources]
    shown = False

    def advance(frames: int) -> None:
        nonlocal due, shown
        if time.monotonic() < due:
            return
        due, shown = time.monotonic() + (_ON_A_TERMINAL_S if terminal else _IN_A_LOG_S), True
        read = sum(source.position for source in sources)
        share = f" ({min(read / sum(filter(None, sizes)), 1):.0%})" if all(sizes) else ""
        line = f"{frames:,} frames, {read / 1e6:,.0f} MB{share}"
        with suppress(OSError):  # A check goes on even if nobody can read its progress.
            print(
                _ERASE + line if terminal else line, end="" if terminal else "\n", file=sys.stderr, flush=True
            )

    try:
        yield advance
    finally:
        if shown and terminal:
            print(_ERASE, end="", file=sys.stderr, flush=True)
