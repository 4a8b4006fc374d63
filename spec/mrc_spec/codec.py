"""Derives a struct-based decoder and encoder from a Construct definition."""

import dataclasses
import struct
from collections.abc import Callable, Mapping, Sequence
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


def _value_source(field: Field, word: _Word, item: str, header_width: int) -> str:
    """Returns an expression for a field of the word in `item`. Reserved bits keep their places."""
    shift = word.end - field.start - field.width
    value = f"{item} >> {shift}" if shift else item
    value += f" & {(1 << field.width) - 1}" if field is not word.fields[0] else ""
    if field.name is None:
        return f"({value}) << {header_width - field.start - field.width}"
    sign = 1 << field.width - 1
    return f"(({value}) ^ {sign}) - {sign}" if field.signed else value


def _flags_of(word: _Word) -> list[Field]:
    """Returns the narrow fields at the start of a word, if there are enough to be worth a table."""
    flags = [each for each in word.fields if each.start + each.width - word.fields[0].start <= 8]
    return flags if len(flags) > 2 else []


def _filling_source(codec: "Codec[Any]", variable: str, scope: dict[str, Any]) -> list[str]:
    """Returns statements that make a header from struct's items. Setting slots is quicker than __init__."""
    scope[f"{variable}_type"] = codec.header
    lines, reserved = [f"{variable} = new({variable}_type)"], []
    for number, word in enumerate(_words(codec.fields)):
        item, flags, values = f"{variable}_{number}", _flags_of(word), {}
        if word.needs_conversion:
            lines.append(f"{item} = int.from_bytes({item})")
        for field in word.fields:
            target = f"{variable}.{field.name}" if field.name else f"{variable}_reserved_{field.start}"
            values[target] = _value_source(field, word, item, codec.size * 8)
            reserved += [] if field.name else [target]
        if flags:
            # One look in a table is quicker than a shift and a mask for each.
            targets, rest = list(values)[: len(flags)], word.width - 8
            row = eval(f"lambda {item}: ({', '.join(map(values.pop, targets))})")
            scope[f"{item}_flags"] = [row(byte << rest) for byte in range(256)]
            lines.append(f"{', '.join(targets)} = {item}_flags[{f'{item} >> {rest}' if rest else item}]")
        lines += [f"{target} = {value}" for target, value in values.items()]
    return [*lines, f"{variable}.reserved = {' | '.join(reserved)}"] if reserved else lines


def first_cut(codecs: Sequence["Codec[Any]"], offset: int, end: int) -> FrameError:
    """Returns the error for the first of these headers, back to back from `offset`, that runs past `end`."""
    for codec in codecs:
        if offset + codec.size > end:
            return FrameError(codec.name, offset, f"needs {codec.size} bytes, {max(end - offset, 0)} remain")
        offset += codec.size
    raise ValueError("the headers are all whole")


def _reader(places: Mapping[str, tuple["Codec[Any]", int]], last_lines: list[str], **scope: Any) -> Any:
    """Returns a function that reads each header at its offset into a variable, and ends in those lines."""
    codes, items, lines, end = "", "", [], 0
    for variable, (codec, start) in places.items():
        words = _words(codec.fields)
        codes += f"{start - end}x" + "".join(word.code for word in words)
        items += "".join(f"{variable}_{number}, " for number in range(len(words)))
        lines += _filling_source(codec, variable, scope)
        end = start + codec.size
    scope |= {"new": object.__new__, "unpack_from": struct.Struct(f">{codes}").unpack_from}
    scope |= {"too_short": struct.error, "first_cut": first_cut, "codecs": [c for c, _ in places.values()]}
    exec(
        "def unpack(data, offset=0):\n"
        f"    try:\n        ({items}) = unpack_from(data, offset)\n"
        "    except too_short:\n        raise first_cut(codecs, offset, len(data)) from None\n"
        + "".join(f"    {line}\n" for line in (*lines, *last_lines)),
        scope,
    )
    return scope["unpack"]


def unpacker(record: type[H], places: Mapping[str, tuple["Codec[Any]", int]]) -> Callable[[bytes, int], H]:
    """Returns a function that makes a dataclass from several headers in one step, or raises FrameError.

    `places` gives the codec and the offset for some of its fields. The others get their defaults, or None.
    """
    lines = ["record = new(record_type)"]
    for field in dataclasses.fields(record):  # type: ignore[arg-type]
        default = None if field.default is dataclasses.MISSING else field.default
        lines.append(f"record.{field.name} = {field.name if field.name in places else repr(default)}")
    return cast(Callable[[bytes, int], H], _reader(places, [*lines, "return record"], record_type=record))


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
        self.unpack: Callable[[bytes, int], H] = _reader({"header": (self, 0)}, ["return header"])
        self.pack: Callable[[H], bytes] = scope["pack"]

    def mask(self, *names: str) -> int:
        """The named fields' bits, in the header taken as one big-endian number."""
        return sum(
            (1 << field.width) - 1 << self.size * 8 - field.start - field.width
            for field in self.fields
            if field.name in names
        )

    def bytes_of(self, start: int, *names: str) -> list[int]:
        """The offsets of the bytes that hold the named fields, in a header that begins at `start`."""
        fields = (field for field in self.fields if field.name in names)
        bits = (bit for field in fields for bit in range(field.start, field.start + field.width))
        return sorted({start + bit // 8 for bit in bits})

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
