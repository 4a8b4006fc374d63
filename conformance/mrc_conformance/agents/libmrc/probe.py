"""Measures a vendor's headers, by compiling a program that prints what the agent needs to know of them."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mrc_conformance.agents.libmrc import verbs, wanted
from mrc_conformance.agents.libmrc.api import Measurement, Unfit
from mrc_conformance.agents.libmrc.wanted import forms, name_of
from mrc_conformance.util.errors import UsageError

_PATIENCE_S = 120
_FIRST_LINE = 100_000  # of the expressions, which a #line sets apart from the program's other lines
_STRICT = ("-Werror=incompatible-pointer-types", "-Werror=int-conversion")
# What __builtin_classify_type gives for each kind, in GCC and in Clang
_CLASSES = {wanted.INTEGER: (1, 2, 3, 4), wanted.POINTER: (5,), wanted.FLOAT: (8,)}
_SIZES = {
    wanted.INTEGER: (1, 2, 4, 8),
    wanted.POINTER: (ctypes.sizeof(ctypes.c_void_p),),
    wanted.FLOAT: (4, 8),
}


class NoCompiler(UsageError):
    """This machine cannot measure headers."""


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "LC_ALL": "C"}  # The errors are read in English.
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_S, env=environment
        )
    except OSError as error:
        raise NoCompiler(f"cannot run {command[0]}: {error.strerror}; CC names a C compiler") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{command[0]} did not finish in {_PATIENCE_S} s") from None


def _program(includes: list[str], expressions: list[str]) -> str:
    # A compiler reports an unknown name once in each function, so each expression has a function of its own.
    lines = [
        *(f"#include <{name}>" for name in ("stdint.h", "stdio.h", "infiniband/verbs.h", *includes)),
        f"#line {_FIRST_LINE}",
        *(f"static unsigned long long f{n}(void) {{ return {each}; }}" for n, each in enumerate(expressions)),
        "#line 1",
        "int main(void) {",
        *(f'printf("%llu\\n", f{n}());' for n in range(len(expressions))),
        "return 0; }\n",
    ]
    return "\n".join(lines)


def _evaluate(headers: Path, includes: list[str], wishes: Iterable[str]) -> dict[str, int]:
    """Returns the value of each expression that compiles. Raises Unfit if the headers themselves do not."""
    expressions = list(dict.fromkeys(wishes))
    compiler = shlex.split(f"{os.environ.get('CC') or 'cc'} {os.environ.get('CFLAGS', '')}")
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.c"), Path(folder, "probe")
        while True:
            source.write_text(_program(includes, expressions))
            built = _run([*compiler, *_STRICT, f"-I{headers.resolve()}", str(source), "-o", str(program)])
            if not built.returncode:
                break
            places = re.findall(r"^(.*?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", built.stderr, re.MULTILINE)
            if any("infiniband/verbs.h" in message for _, _, message in places):
                raise NoCompiler("infiniband/verbs.h is missing; install libibverbs-dev or rdma-core-devel")
            own = {int(line) - _FIRST_LINE for file, line, _ in places if file == str(source)}
            others = [f"{Path(file).name}:{n}: {text}" for file, n, text in places if int(n) < _FIRST_LINE]
            if others or not own:
                raise Unfit(f"the headers do not compile: {(*others, built.stderr.strip()[-500:])[0]}")
            expressions = [each for number, each in enumerate(expressions) if number not in own]
        values = _run([str(program)]).stdout.split()
    if len(values) != len(expressions):
        raise UsageError("the probe did not run; CC has to build for this machine")
    return dict(zip(expressions, map(int, values)))


def _of_a_member(tag: str, path: str) -> tuple[str, str, str]:
    member = f"((struct {tag} *)0)->{path}"
    return (
        f"__builtin_offsetof(struct {tag}, {path})",
        f"sizeof({member})",
        f"__builtin_classify_type({member})",
    )


def _verbs_members(kind: Any, path: str, start: int) -> Iterator[tuple[str, int, int]]:
    for name, member in kind._fields_:
        offset = start + getattr(kind, name).offset
        yield path + name, offset, ctypes.sizeof(member)
        if hasattr(member, "_fields_") and member.__name__ not in verbs.STRUCTS:
            yield from _verbs_members(member, f"{path}{name}.", offset)


def _of_verbs() -> dict[str, int]:
    """Returns expressions about libibverbs, each with the value that the agent is written for."""
    facts = {f"(uint32_t){name}": int(value) for name, value in verbs.Verbs.__members__.items()}
    for name, kind in verbs.STRUCTS.items():
        if name in verbs.ROOM:
            facts[f"sizeof(struct {name}) <= {verbs.ROOM[name]}"] = 1
        elif name not in verbs.PREFIX_ONLY:
            facts[f"sizeof(struct {name})"] = ctypes.sizeof(kind)
        for path, offset, size in _verbs_members(kind, "", 0):
            facts.update(zip(_of_a_member(name, path), (offset, size)))
    return facts


def _fits(function: str, tags: dict[str, str]) -> str:
    """Returns an expression that compiles if the function takes the agent's arguments, and is 1 if it also
    returns what the agent expects. The call is never made, so nothing is linked."""

    def in_c(kind: str) -> str:
        base = kind.rstrip("*")
        return f"struct {tags.get(base, base)}{kind[len(base) :]}" if base[:4] in ("mrc_", "ibv_") else kind

    result, arguments = wanted.signature(function)
    values = ", ".join(f"({in_c(each)})8" for each in arguments)
    return f"__builtin_types_compatible_p(__typeof__(({function.split()[0]})({values})), {in_c(result)})"


def _struct(entry: str, found: dict[str, int]) -> dict[str, Any] | None:
    tag = next((each for each in forms(entry) if f"sizeof(struct {each})" in found), None)
    if tag is None:
        return None
    members = {}
    for member, kind in wanted.STRUCTS[entry].items():
        for path in reversed(forms(member)):
            offset, size, group = (found.get(each) for each in _of_a_member(tag, path))
            is_of_its_kind = (
                size == kind if isinstance(kind, int) else (size in _SIZES[kind] and group in _CLASSES[kind])
            )
            if offset is not None and is_of_its_kind:
                members[name_of(member)] = [path, offset, size]
    return {"tag": tag, "size": found[f"sizeof(struct {tag})"], "members": members}


def _wishes() -> Iterator[str]:
    yield from _of_verbs()
    yield from (f"(uint32_t)({name})" for entry in wanted.CONSTANTS for name in forms(entry))
    yield from (f"sizeof(&{name})" for name in wanted.TELLING_FUNCTIONS)
    for entry, members in wanted.STRUCTS.items():
        for tag in forms(entry):
            yield f"sizeof(struct {tag})"
            yield from (e for member in members for path in forms(member) for e in _of_a_member(tag, path))
            yield from (_fits(each, {name_of(entry): tag}) for each in wanted.FUNCTIONS)


def measure(headers: Path) -> Measurement:
    """Raises UsageError if there is nothing to measure or no compiler, and Unfit for broken headers."""
    if not (headers / "mrc.h").is_file():
        raise UsageError(f"there is no mrc.h in {headers}")
    includes, trouble = ["mrc.h", *["mrc_ctl.h"] * (headers / "mrc_ctl.h").is_file()], None
    try:
        found = _evaluate(headers, includes, _wishes())
    except Unfit as error:
        includes, trouble = includes[:1], str(error)  # The controller is optional.
        found = _evaluate(headers, includes, _wishes())
    for fact, value in _of_verbs().items():
        if found.get(fact) != value:
            raise Unfit(f"libibverbs is not as the agent expects: {fact} is {found.get(fact)}, not {value}")
    structs = {name_of(entry): each for entry in wanted.STRUCTS if (each := _struct(entry, found))}
    tags = {name: each["tag"] for name, each in structs.items()}
    constants = {
        name_of(entry): found[f"(uint32_t)({name})"]
        for entry in wanted.CONSTANTS
        for name in reversed(forms(entry))
        if f"(uint32_t)({name})" in found
    }
    return {
        "pointer": ctypes.sizeof(ctypes.c_void_p),
        "no_controller": None if "mrc_ctl.h" in includes else trouble or "there is no mrc_ctl.h",
        "declared": [name for name in wanted.TELLING_FUNCTIONS if f"sizeof(&{name})" in found],
        "functions": [name for name in wanted.FUNCTIONS if found.get(_fits(name, tags))],
        "constants": constants,
        "structs": structs,
    }
