"""Reads YAML that people type. A value is parsed from its text by what its key expects.

YAML's own guesses are never used: they would turn the MAC 00:11:22:33:44:55 into a number.
"""

import codecs
import math
import re
import shlex
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml

from mrc_conformance.util.command_lines import program_of
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.files import read_at_most
from mrc_conformance.util.text import excerpt, suggestion

T = TypeVar("T")
MAX_BYTES = 256 * 1024
MAX_ALIASES = 64
MAX_DEPTH = 16
MAX_COMMAND_LENGTH = 32 * 1024
_MERGE_TAG = "tag:yaml.org,2002:merge"
_COMMAND_TAG = "!command"
_TRUTHS = {"true": True, "yes": True, "on": True, "y": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "n": False, "0": False}


def _spelling(word: str) -> str:
    return re.sub(r"[-\s]+", "_", word.strip().lower())


@dataclass(frozen=True)
class Value:
    """A YAML node, with its file and key for error messages."""

    node: yaml.Node
    file: Path
    key: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.node.start_mark.line + 1}"

    def fail(self, problem: str) -> NoReturn:
        key = f" {self.key}:" if self.key else ""
        raise UsageError(f"{self.place}:{key} {problem}")

    def expected(self, what: str) -> NoReturn:
        node = self.node
        kind = "a list" if isinstance(node, yaml.SequenceNode) else "a mapping"
        self.fail(
            f"expected {what}, found {excerpt(node.value) if isinstance(node, yaml.ScalarNode) else kind}"
        )

    def text(self, what: str = "text") -> str:
        if not isinstance(self.node, yaml.ScalarNode) or re.search("[\0\ud800-\udfff]", self.node.value):
            self.expected(what)
        return str(self.node.value).strip()

    @property
    def blank(self) -> bool:
        return self.node.tag.endswith(":null")

    def entries(self, keys: Iterable[str], never_blank: Container[str] = ()) -> dict[str, "Value"]:
        """Returns a mapping's values by key, whatever the keys' case and hyphens.

        Blank values are left out. For a key in `never_blank` a blank is an error, because leaving that key
        out would let more pass than the user meant.
        """
        known = {_spelling(key): key for key in keys}
        if not isinstance(self.node, yaml.MappingNode):
            self.expected(f"a mapping with keys among {', '.join(known.values())}")
        found: dict[str, Value] = {}
        lines: dict[str, int] = {}
        for key_node, node in self.node.value:
            typed = Value(key_node, self.file, self.key).text("a key")
            place = Value(key_node, self.file, f"{self.key}.{typed}".lstrip("."))
            key = known.get(_spelling(typed))
            if key is None:
                hint = suggestion(_spelling(typed), known.values())
                place.fail(f"unknown key{hint}; expected one of {', '.join(known.values())}")
            if key in found:
                place.fail(f"repeated key; expected it once, and it is also on line {lines[key]}")
            if key in never_blank and node.tag.endswith(":null"):
                place.fail("blank; give it a value, or remove the key if you mean to let more pass")
            found[key], lines[key] = Value(node, self.file, place.key), key_node.start_mark.line + 1
        return {key: value for key, value in found.items() if not value.blank}

    def items(self, most: int | None = None) -> list["Value"]:
        """Returns a list's members. The brackets around a list may be left out."""
        node = self.node
        if isinstance(node, yaml.SequenceNode):
            members = node.value
        elif isinstance(node, yaml.ScalarNode):
            members = [yaml.ScalarNode(node.tag, part, node.start_mark) for part in node.value.split(",")]
        else:
            members = [node]
        if most is not None and len(members) > most:
            self.fail(f"{len(members):,} entries are over the limit of {most:,}")
        return [Value(member, self.file, self.key) for member in members]


Parser = Callable[[Value], T]


def read(path: Path) -> tuple[Value, str]:
    """Returns the root node of a file, and its text."""
    raw = read_at_most(path, MAX_BYTES)
    try:
        text = raw.decode(
            "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}:{line}: expected UTF-8 text, found byte 0x{raw[error.start]:02X}") from None
    text = re.sub(r"\r\n?", "\n", text)
    return compose(path, text), text


def compose(path: Path, text: str) -> Value:
    # Text pasted from a web page has no-break spaces, and editors leave tabs after values.
    spaced = re.sub(r"(?<=\S) *\t[ \t]*", " ", text.replace("\xa0", " "))
    tidy = "\n".join(line.rstrip(" \t") for line in spaced.split("\n"))
    try:
        _check_limits(path, tidy)
        root = yaml.compose(tidy, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise UsageError(f"{path}:{line}: not valid YAML: {error.context or 'here'}, {problem}") from None
    except yaml.reader.ReaderError as error:
        line = tidy[: error.position].count("\n") + 1
        raise UsageError(f"{path}:{line}: not valid YAML: {error.reason}") from None
    if root is None:
        raise UsageError(f"{path}: the file is empty")
    _merge_keys(Value(root, path, ""), {})
    return Value(root, path, "")


def _merge_keys(value: Value, done: dict[int, bool]) -> None:
    """Replaces each `<<:` with the keys that it brings. PyYAML's way doubles the work with each alias."""
    node = value.node
    if isinstance(node, yaml.ScalarNode) or done.get(id(node)):
        return
    if id(node) in done:
        value.fail("an alias refers to the value that holds it")
    done[id(node)] = False
    is_mapping = isinstance(node, yaml.MappingNode)
    for child in (child for _, child in node.value) if is_mapping else node.value:
        _merge_keys(Value(child, value.file, ""), done)
    if is_mapping:
        own = [(key, child) for key, child in node.value if key.tag != _MERGE_TAG]
        taken = {_name_of(key) for key, _ in own}
        merged = [Value(child, value.file, "<<") for key, child in node.value if key.tag == _MERGE_TAG]
        for source in (source for each in merged for source in each.items()):
            if not isinstance(source.node, yaml.MappingNode):
                source.expected("a mapping, or an alias of one")
            own += [(key, child) for key, child in source.node.value if _name_of(key) not in taken]
            taken |= {_name_of(key) for key, _ in source.node.value}
        node.value = own
    done[id(node)] = True


def _name_of(key: yaml.Node) -> object:
    return _spelling(key.value) if isinstance(key, yaml.ScalarNode) else id(key)


def public_text(node: yaml.Node) -> str:
    """Returns YAML for a parsed node, with no comments, and only the program of each command."""
    return str(yaml.serialize(_public(node), allow_unicode=True, width=110))


def _public(node: yaml.Node) -> yaml.Node:
    if node.tag == _COMMAND_TAG:
        program = program_of(command(Value(node, Path(), "")))
        return yaml.ScalarNode(yaml.resolver.Resolver.DEFAULT_SCALAR_TAG, program)
    if isinstance(node, yaml.MappingNode):
        pairs = [(_public(key), _public(child)) for key, child in node.value]
        return yaml.MappingNode(node.tag, pairs, flow_style=False)
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_public, node.value)), flow_style=False)
    return yaml.ScalarNode(node.tag, node.value)


def _check_limits(path: Path, text: str) -> None:
    aliases = depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        tag = getattr(event, "tag", None)
        place = f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if aliases > MAX_ALIASES or depth > MAX_DEPTH:
            raise UsageError(f"{place}: over the limit of {MAX_ALIASES} aliases or {MAX_DEPTH} levels")
        if tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|seq|map)", tag):
            raise UsageError(f"{place}: expected a plain value, found the tag {excerpt(tag)}")


def integer(low: int, high: int) -> Parser[int]:
    def parse(value: Value) -> int:
        what = f"a whole number from {low} to {high}, in decimal or 0x hex"
        text = value.text(what).lower().replace("_", "")
        if not re.fullmatch(r"\+?(0x[0-9a-f]{1,32}|[0-9]{1,32}(\.0)?)", text):
            value.expected(what)
        number = int(text, 16) if "x" in text else int(text.removesuffix(".0"))
        return number if low <= number <= high else value.expected(what)

    return parse


def one_of(numbers: tuple[int, ...]) -> Parser[int]:
    def parse(value: Value) -> int:
        number = integer(0, 1 << 32)(value)
        return number if number in numbers else value.expected(f"one of {', '.join(map(str, numbers))}")

    return parse


def format_version(newest: int) -> Parser[int]:
    def check(value: Value) -> int:
        number = integer(1, 1 << 16)(value)
        return number if number <= newest else value.fail(f"this version reads format {newest}; upgrade it")

    return check


def positive(high: float, *, or_zero: bool = False) -> Parser[float]:
    def parse(value: Value) -> float:
        what = f"a number {'from' if or_zero else 'above'} 0 and up to {high:g}, with no unit"
        try:
            number = float(value.text(what))
        except ValueError:
            number = math.nan
        return number if 0 < number <= high or (or_zero and number == 0) else value.expected(what)

    return parse


def boolean(value: Value) -> bool:
    truth = _TRUTHS.get(value.text("yes or no").lower())
    return value.expected("yes or no") if truth is None else truth


def choice(options: Iterable[T]) -> Parser[T]:
    def spelling(word: str) -> str:
        return _spelling(word).replace("_", "")

    known = {spelling(str(option)): option for option in options}
    what = f"one of {', '.join(map(str, known.values()))}"

    def parse(value: Value) -> T:
        typed = spelling(value.text(what))
        return known[typed] if typed in known else value.expected(what)

    return parse


def mac(value: Value) -> bytes:
    what = "a unicast MAC address such as 02:00:00:00:00:01"
    text = value.text(what).lower().removeprefix("0x")
    parts = re.split("[:-]", text)
    digits = (
        "".join(part.zfill(2) for part in parts) if len(parts) == 6 and all(parts) else text.replace(".", "")
    )
    if not re.fullmatch("[0-9a-f][02468ace][0-9a-f]{10}", digits):
        value.expected(what)
    return bytes.fromhex(digits)


def address(version: int | None = None) -> Parser[bytes]:
    def parse(value: Value) -> bytes:
        what = f"an IPv{version} address" if version else "an IP address"
        try:
            parsed = ip_address(re.sub(r"/\d+$", "", value.text(what)))
        except ValueError:
            value.expected(what)
        return parsed.packed if version in (None, parsed.version) else value.expected(what)

    return parse


def hex_bytes(limit: int) -> Parser[bytes]:
    def parse(value: Value) -> bytes:
        what = f"up to {limit} bytes in hex"
        digits = re.sub(r"^0x|[\s:]", "", value.text(what).lower())
        return (
            bytes.fromhex(digits)
            if re.fullmatch(f"([0-9a-f]{{2}}){{0,{limit}}}", digits)
            else value.expected(what)
        )

    return parse


def command(value: Value) -> tuple[str, ...]:
    what = "a command, as a list of arguments"
    if isinstance(value.node, yaml.SequenceNode):
        words = [item.text("an argument (quote one that has braces)") for item in value.items()]
    elif len(value.text(what)) > MAX_COMMAND_LENGTH:
        value.fail(f"longer than the limit of {MAX_COMMAND_LENGTH // 1024} KiB")
    else:
        try:
            words = shlex.split(value.text(what))
        except ValueError as error:
            value.fail(f"expected {what}: {error}")
    value.node.tag = _COMMAND_TAG  # `public_text` uses this tag to leave the arguments out.
    return tuple(words) if words and words[0] else value.expected(what)


def list_of(parser: Parser[T]) -> Parser[tuple[T, ...]]:
    return lambda value: tuple(dict.fromkeys(parser(item) for item in value.items()))


def mapping(parsers: Mapping[Any, Parser[Any]], never_blank: Container[str] = ()) -> Parser[dict[Any, Any]]:
    return lambda value: {
        key: parsers[key](each) for key, each in value.entries(parsers, never_blank).items()
    }


def record(kind: Callable[..., T], parsers: Mapping[str, Parser[Any]]) -> Parser[T]:
    return lambda value: kind(**mapping(parsers)(value))
