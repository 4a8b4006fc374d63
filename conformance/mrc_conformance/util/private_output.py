"""Text that may hold a secret, such as a command's output. It never enters a report.

A command listens for it, and sends it to the terminal and to the private part of its output folder.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    source: str
    text: str
    for_the_terminal: bool = True


_listeners: list[Callable[[Entry], None]] = []


def keep(source: str, text: str, *, for_the_terminal: bool = True) -> None:
    """Passes text to the most recent listener. With no listener, the text is dropped."""
    if text and _listeners:
        _listeners[-1](Entry(source, text, for_the_terminal))


def keep_error(error: BaseException) -> str:
    """Keeps the traceback of a bug in the suite. Returns a line for the report, without the error's text."""
    keep("an internal error", "".join(traceback.format_exception(error)), for_the_terminal=False)
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}:{place.lineno}"
    return f"internal error in the suite ({type(error).__name__} at {where}); please report it"


@contextmanager
def listening(listener: Callable[[Entry], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
