"""Draws a header as an RFC-style diagram, 32 bits to a row."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from mrc_spec.codec import Field

_ROW_BITS = 32
_MOST_LINES = 3  # the lines that a long name may take in a narrow cell
_MARGIN = " " * 5


def draw(fields: Sequence[Field]) -> str:
    """Returns the diagram of a header.

    A name that is too wide for its cell is wrapped. If it still does not fit, a capital letter stands in for
    it, and a key below the diagram gives the name.
    """
    size = sum(field.width for field in fields)
    key: list[str] = []
    lines = [
        _MARGIN + "".join(f" {bit // 10 if bit % 10 == 0 else ' '}" for bit in range(_ROW_BITS)),
        "byte " + "".join(f" {bit % 10}" for bit in range(_ROW_BITS)),
        _rule(min(size, _ROW_BITS)),
    ]
    for start in range(0, size, _ROW_BITS):
        stop = min(start + _ROW_BITS, size)
        cells = [(_fitted(label, room, key), room) for label, room in _cells(fields, start, stop)]
        for line in range(max(1, *(len(pieces) for pieces, _ in cells))):
            margin = _MARGIN if line else f"{start // 8:>4} "
            lines.append(f"{margin}|{'|'.join(_line_of(pieces, line, room) for pieces, room in cells)}|")
        lines.append(_rule(stop - start))
    lines += [f"{_MARGIN}{letter}: {label}" for letter, label in zip(ascii_uppercase, key, strict=False)]
    return "\n".join(line.rstrip() for line in lines)


def _rule(bits: int) -> str:
    return f"{_MARGIN}{'+-' * bits}+"


def _cells(fields: Sequence[Field], start: int, stop: int) -> Iterator[tuple[str, int]]:
    """Yields the label and the width in characters of each field that overlaps bits `start` to `stop`."""
    for field in fields:
        end = field.start + field.width
        first, last = max(field.start, start), min(end, stop)
        if first < last:
            is_part = field.name and last - first < field.width
            label = f"{field.name}[{end - first - 1}:{end - last}]" if is_part else field.name or ""
            yield label, 2 * (last - first) - 1


def _fitted(label: str, room: int, key: list[str]) -> list[str]:
    if len(label) <= room * _MOST_LINES:
        return [label[at : at + room] for at in range(0, len(label), room)]
    key.append(label)
    return [ascii_uppercase[len(key) - 1]]


def _line_of(pieces: list[str], line: int, room: int) -> str:
    if not pieces:
        return " ".join("." * (room // 2 + 1))
    return (pieces[line] if line < len(pieces) else "").center(room)
