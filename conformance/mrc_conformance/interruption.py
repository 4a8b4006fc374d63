"""Ctrl-C, SIGTERM and SIGHUP."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def one_interruption() -> Iterator[Callable[[], None]]:
    """The first signal raises KeyboardInterrupt; no other may then cut the clearing up short."""

    def ignore() -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda number, frame: None)

    def interrupt(number: int, frame: FrameType | None) -> None:
        ignore()
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in _STOP_SIGNALS}
    if previous[signal.SIGHUP] is signal.SIG_IGN:  # under nohup
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield ignore
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
