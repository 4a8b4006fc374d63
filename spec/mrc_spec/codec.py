"""Derives a struct-based decoder and encoder from a Construct definition."""

import dataclasses
import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

from construct import BitsInteger

H = TypeVar("H")
_INTEGER_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


class FrameError(ValueError):
    """A frame that is not a well-formed MRC packet.

    `offset` is where `header` starts in the frame. `other_traffic` is true if the frame makes no
    claim to be MRC: another EtherType, IP protocol or UDP port.
    """

    def __init__(self, header: str, offset: int, cause: str, *, other_traffic: bool = False) -> None:
        super().__init__(f"{header} at offset {offset}: {cause}")
        self.header = header
        self.offset = offset
        self.cause = cause
        self.other_traffic = other_traffic


class Field(NamedTuple):
    name: str | None  # None for reserved bits
    start: int  # in bits, from the header's first
    width: int
    signed: bool
    is_bytes: bool


class _Word(NamedTuple):
    """Neighbouring fields that struct moves as one item."""

    fields: list[Field]

    @property
    def end(self) -> int:
        return self.fields[-1].start + self.fields[-1].width

    @property
    def width(self) -> int:
        return self.end - self.fields[0].start

    @property
    def code(self) -> str:
        as_bytes = f"{self.width // 8}s"
        return as_bytes if self.fields[0].is_bytes else _INTEGER_CODES.get(self.width, as_bytes)

    @property
    def needs_conversion(self) -> bool:
        return self.width not in _INTEGER_CODES and not self.fields[0].is_bytes


def fields_of(layout: Any) -> list[Field]:
    """The fields of a BitStruct, in wire order."""
    fields, start = [], 0
    for member in layout.subcon.subcons:
        is_integer = isinstance(member.subcon, BitsInteger)
        is_bytes = member.name is not None and not is_integer
        fields.append(
            Field(member.name, start, member.sizeof(), is_integer and member.subcon.signed, is_bytes)
        )
        start += member.sizeof()
    return fields


def _words(fields: list[Field]) -> list[_Word]:
    words: list[_Word] = []
    for field in fields:
        if words and (field.start % 8 or (field.width == 24 and words[-1].width == 8)):
            words[-1].fields.append(field)
        else:
            words.append(_Word([field]))
    return words


def _filling_source(words: list[_Word], variable: str) -> str:
    """Statements that make a header from struct's items. Setting its slots is quicker than its __init__."""
    lines, reserved = [f"{variable} = new({variable}_type)"], []
    for number, word in enumerate(words):
        item = f"{variable}_{number}"
        if word.needs_conversion:
            lines.append(f"{item} = int.from_bytes({item})")
        for field in word.fields:
            shift = word.end - field.start - field.width
            value = f"{item} >> {shift}" if shift else item
            value += f" & {(1 << field.width) - 1}" if field is not word.fields[0] else ""
            if field.name is None:
                reserved.append(f"({value}) << {words[-1].end - field.start - field.width}")
            elif field.signed:
                sign = 1 << field.width - 1
                lines.append(f"{variable}.{field.name} = (({value}) ^ {sign}) - {sign}")
            else:
                lines.append(f"{variable}.{field.name} = {value}")
    lines += [f"{variable}.reserved = {' | '.join(reserved)}"] if reserved else []
    return "".join(f"    {line}\n" for line in lines)


def first_cut(codecs: Sequence["Codec[Any] | None"], offset: int, end: int) -> FrameError:
    """Returns the error for the first of these headers, back to back from `offset`, that runs past `end`."""
    for codec in filter(None, codecs):
        if offset + codec.size > end:
            return FrameError(codec.name, offset, f"needs {codec.size} bytes, {max(end - offset, 0)} remain")
        offset += codec.size
    raise ValueError("the headers are all whole")


def unpacker(codecs: Sequence["Codec[Any] | None"], *, alone: bool = False) -> Callable[[bytes, int], Any]:
    """Returns a function that reads these headers, back to back, in one step, or raises FrameError.

    The function gives a tuple, with None for each codec that is None. With `alone` it gives the only header.
    """
    present = {f"h{number}": codec for number, codec in enumerate(codecs) if codec}
    layouts = {name: _words(codec.fields) for name, codec in present.items()}
    items = "".join(f"{name}_{number}, " for name, words in layouts.items() for number in range(len(words)))
    codes = "".join(word.code for words in layouts.values() for word in words)
    results = "".join(f"h{number}, " if codec else "None, " for number, codec in enumerate(codecs))
    scope: dict[str, Any] = {f"{name}_type": codec.header for name, codec in present.items()}
    scope |= {"new": object.__new__, "unpack_from": struct.Struct(f">{codes}").unpack_from}
    scope |= {"too_short": struct.error, "first_cut": first_cut, "codecs": codecs}
    exec(
        "def unpack(data, offset=0):\n"
        f"    try:\n        ({items}) = unpack_from(data, offset)\n"
        "    except too_short:\n        raise first_cut(codecs, offset, len(data)) from None\n"
        + "".join(_filling_source(words, name) for name, words in layouts.items())
        + f"    return {'h0' if alone else f'({results})'}\n",
        scope,
    )
    return cast(Callable[[bytes, int], Any], scope["unpack"])


def _pack_source(words: list[_Word]) -> str:
    items, misfits = [], []
    for word in words:
        parts = []
        for field in word.fields:
            mask = (1 << field.width) - 1
            value = f"h.{field.name}"
            if field.name is None:
                value = f"(h.reserved >> {words[-1].end - field.start - field.width} & {mask})"
            elif field.is_bytes:
                misfits.append(f"len({value}) != {field.width // 8}")
            elif field.signed:
                misfits.append(f"{value} + {1 << field.width - 1} >> {field.width}")
                value = f"({value} & {mask})"
            else:
                misfits.append(f"{value} >> {field.width}")
            shift = word.end - field.start - field.width
            parts.append(f"{value} << {shift}" if shift else value)
        item = " | ".join(parts)
        items.append(f"({item}).to_bytes({word.width // 8})" if word.needs_conversion else item)
    return (
        f"def pack(h):\n    if {' or '.join(misfits)}:\n        refuse(h)\n"
        f"    return pack_items({', '.join(items)})\n"
    )


class Codec(Generic[H]):
    """Moves one header between bytes and its dataclass.

    Where the layout has padding, the dataclass has `reserved`: the header as one big-endian
    number with every named field cleared.
    """

    def __init__(self, name: str, layout: Any, header: type[H]) -> None:
        self.name = name
        self.layout = layout
        self.header = header
        self.fields = fields_of(layout)
        self.size: int = layout.sizeof()
        names = [field.name for field in dataclasses.fields(header)]  # type: ignore[arg-type]
        if differing := set(names) ^ {field.name or "reserved" for field in self.fields}:
            raise TypeError(f"{name}: the layout and {header.__name__} differ in {sorted(differing)}")
        words = _words(self.fields)
        items = struct.Struct(">" + "".join(word.code for word in words))
        scope: dict[str, Any] = {"pack_items": items.pack, "refuse": self._refuse}
        exec(_pack_source(words), scope)
        self.unpack: Callable[[bytes, int], H] = unpacker([self], alone=True)
        self.pack: Callable[[H], bytes] = scope["pack"]

    def mask(self, *names: str) -> int:
        """The named fields' bits, in the header taken as one big-endian number."""
        return sum(
            (1 << field.width) - 1 << self.size * 8 - field.start - field.width
            for field in self.fields
            if field.name in names
        )

    def _refuse(self, header: H) -> None:
        for field in self.fields:
            if field.name is None:
                continue
            value = getattr(header, field.name)
            if field.is_bytes:
                fits = len(value) * 8 == field.width
            else:
                fits = not value + (field.signed << field.width - 1) >> field.width
            if not fits:
                raise ValueError(f"{self.name}.{field.name} = {value!r} does not fit its {field.width} bits")
