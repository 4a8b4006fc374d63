"""Keeps text from users and devices from acting on a terminal or breaking a file."""

import difflib
import shlex
from collections.abc import Iterable


def printable(text: str) -> str:
    """Returns the text with every control character except the newline written as an escape."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Returns `printable` text with newlines escaped too, so that no part can pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def as_typed(argument: object) -> str:
    """Returns a command-line argument decoded as UTF-8, which Python does not do in the C locale."""
    return str(argument).encode(errors="surrogateescape").decode(errors="surrogateescape")


def shell_line(words: Iterable[object]) -> str:
    """Returns a line that gives a POSIX shell exactly these arguments, and holds no control character."""
    return " ".join(_shell_word(as_typed(word)) for word in words)


def _shell_word(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    octal = "".join(f"\\{byte:03o}" for byte in word.encode(errors="surrogateescape"))
    return f"\"$(printf '{octal}')\""


def excerpt(value: object, limit: int = 80) -> str:
    shown = repr(value)
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""
