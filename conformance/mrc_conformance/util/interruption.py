"""Handles Ctrl-C, SIGTERM and SIGHUP so that a run can clean up."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, GeneratorType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def one_interruption() -> Iterator[Callable[[], None]]:
    """Raises KeyboardInterrupt on the first signal, and ignores later ones so that clean-up can finish.

    It yields a function that starts ignoring signals at once.
    """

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


def hide_abandoned_hooks(unraisable: "sys.UnraisableHookArgs") -> None:
    """A `sys.unraisablehook` that hides errors from pytest hooks that a signal left half run."""
    if not (
        isinstance(unraisable.object, GeneratorType) and unraisable.object.__name__.startswith("pytest_")
    ):
        sys.__unraisablehook__(unraisable)
