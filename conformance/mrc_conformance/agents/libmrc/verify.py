"""`--verify-abi`: compiles a probe against a vendor's headers, and compares it with `abi`."""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mrc_conformance.agents.libmrc import abi
from mrc_conformance.util.errors import UsageError

_HEADERS = ("mrc.h", "mrc_ctl.h")
_PATIENCE_S = 120
_ERRORS_SHOWN = 12


class Fact(NamedTuple):
    name: str
    expression: str  # in C
    value: int
    at_most: bool = False


class Mismatch(Exception):
    """The headers exist, but the probe program does not compile against them."""


def _members(kind: Any, path: str, start: int) -> Iterator[tuple[str, int, int]]:
    for name, member in kind._fields_:
        offset = start + getattr(kind, name).offset
        yield path + name, offset, ctypes.sizeof(member)
        if hasattr(member, "_fields_") and member.__name__ not in abi.STRUCTS:
            yield from _members(member, f"{path}{name}.", offset)


def facts() -> Iterator[Fact]:
    for name, kind in abi.STRUCTS.items():
        if name not in abi.PREFIX_ONLY:
            size = abi.ROOM.get(name, ctypes.sizeof(kind))
            yield Fact(f"the size of struct {name}", f"sizeof(struct {name})", size, name in abi.ROOM)
        for member, offset, size in _members(kind, "", 0):
            yield Fact(f"the offset of {name}.{member}", f"offsetof(struct {name}, {member})", offset)
            yield Fact(f"the size of {name}.{member}", f"sizeof(((struct {name} *)0)->{member})", size)
    for name, value in {**abi.C.__members__, **abi.MACROS}.items():
        yield Fact(name, f"(uint32_t)({name})", int(value))
    for name, (result, *arguments) in abi.FUNCTIONS.items():
        # sizeof never makes the call, so nothing is linked, but a wrong argument count fails to compile.
        call = f"({name})({', '.join('0' * len(arguments))})"
        size = ctypes.sizeof(result or ctypes.c_char)
        yield Fact(
            f"the size of {name}'s result",
            f"sizeof({call})" if result else f"sizeof(({call}, (char)0))",
            size,
        )


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_S, check=False
        )
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}; CC names a C compiler") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{command[0]} did not finish in {_PATIENCE_S} s") from None


def _measure(headers: Path, expressions: list[str]) -> list[int]:
    lines = [
        f"#include <{name}>" for name in ("stddef.h", "stdint.h", "stdio.h", "infiniband/verbs.h", *_HEADERS)
    ]
    lines += [
        "int main(void) {",
        *(f'printf("%llu\\n", (unsigned long long)({e}));' for e in expressions),
        "}",
    ]
    compiler = shlex.split(f"{os.environ.get('CC') or 'cc'} {os.environ.get('CFLAGS', '')}")
    with tempfile.TemporaryDirectory() as folder:
        source, probe = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text("\n".join(lines) + "\n")
        built = _run([*compiler, "-w", f"-I{headers.resolve()}", str(source), "-o", str(probe)])
        if built.returncode:
            errors = [line.partition("error: ")[2] for line in built.stderr.splitlines() if "error: " in line]
            if any("verbs.h" in line for line in errors):
                raise UsageError("infiniband/verbs.h is missing; install libibverbs-dev or rdma-core-devel")
            raise Mismatch("\n".join(list(dict.fromkeys(errors))[:_ERRORS_SHOWN]) or built.stderr[-2000:])
        values = _run([str(probe)]).stdout.split()
    if len(values) != len(expressions):
        raise UsageError("the probe did not run; CC has to build for this machine")
    return list(map(int, values))


def verify(headers: Path) -> tuple[int, list[str]]:
    """Returns the number of facts compared, and a message for each that differs."""
    for name in _HEADERS:
        if not (headers / name).is_file():
            raise UsageError(f"there is no {name} in {headers}")
    known = list(facts())
    try:
        found = _measure(headers, [fact.expression for fact in known])
    except Mismatch as errors:
        return len(known), [f"the probe does not compile: {line}" for line in str(errors).splitlines()]
    return len(known), [
        f"{fact.name} is {value} in the headers; the agent has {fact.value}"
        for fact, value in zip(known, found)
        if value > fact.value or (value < fact.value and not fact.at_most)
    ]
