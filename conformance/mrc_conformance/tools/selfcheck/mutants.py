"""Makes one-token changes to the reference, which nobody chose.

The mutation libraries rewrite files and run pytest on each. A trial here swaps one function's code in its
own process, so that an installed suite is never written to, and a run can stop at its first finding.
"""

import ast
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from random import Random
from types import CodeType
from typing import Any

from mrc_conformance.util.errors import UsageError

_PACKAGE = "mrc_reference"
_PAIRS = (
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.BitOr, ast.BitAnd),
    (ast.LShift, ast.RShift),
    (ast.And, ast.Or),
)
_OTHER_OPERATOR: dict[type, type] = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
_OTHER_NAME = {"min": "max", "max": "min", "any": "all", "all": "any"}
_NO_BEHAVIOUR = (ast.Assert, ast.Raise, ast.JoinedStr, ast.arguments)


@dataclass(frozen=True)
class Mutant:
    module: str  # within the reference's package
    function: str
    number: int  # of the change, among the function's
    line: int
    before: str
    after: str

    @property
    def name(self) -> str:
        return f"{self.module}:{self.function}:{self.number}"


def _changed(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Yields each of a node's fields that can be changed by one token, with its new value."""
    match node:
        case ast.Compare(ops=operators):
            for place, operator in enumerate(operators):
                yield "ops", [*operators[:place], _OTHER_OPERATOR[type(operator)](), *operators[place + 1 :]]
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp() if type(node.op) in _OTHER_OPERATOR:
            yield "op", _OTHER_OPERATOR[type(node.op)]()
        case ast.UnaryOp(op=ast.Not()):
            yield "operand", ast.copy_location(ast.UnaryOp(ast.Not(), node.operand), node)
        case ast.Constant(value=bool(value)):
            yield "value", not value
        case ast.Constant(value=int(value)):
            yield "value", value + 1
        case ast.Call(func=ast.Name(id=name)) if name in _OTHER_NAME:
            yield "func", ast.copy_location(ast.Name(_OTHER_NAME[name], ast.Load()), node)


def _changes_in(node: ast.AST) -> Iterator[tuple[Any, str, object]]:
    yield from ((node, field, value) for field, value in _changed(node))
    for field, content in ast.iter_fields(node):
        for child in content if isinstance(content, list) else [content]:
            if field not in ("annotation", "returns") and isinstance(child, ast.AST):
                yield from () if isinstance(child, _NO_BEHAVIOUR) else _changes_in(child)


def _parsed(module: str) -> tuple[ast.Module, dict[str, ast.FunctionDef]]:
    """Returns a new syntax tree of a module, and its functions and methods by name."""
    tree = ast.parse(inspect.getsource(importlib.import_module(f"{_PACKAGE}.{module}")))
    scopes = [
        ("", tree.body),
        *((f"{each.name}.", each.body) for each in tree.body if isinstance(each, ast.ClassDef)),
    ]
    return tree, {
        prefix + each.name: each
        for prefix, body in scopes
        for each in body
        if isinstance(each, ast.FunctionDef)
    }


@cache
def all_mutants() -> dict[str, Mutant]:
    package, mutants = importlib.import_module(_PACKAGE), []
    found = pkgutil.walk_packages(package.__path__, f"{_PACKAGE}.")
    for module in (each.name.removeprefix(f"{_PACKAGE}.") for each in found if not each.ispkg):
        for name, function in _parsed(module)[1].items():
            for number, (node, field, value) in enumerate(list(_changes_in(function)), 1):
                before, original = ast.unparse(node), getattr(node, field)
                setattr(node, field, value)
                mutants.append(Mutant(module, name, number, node.lineno, before, ast.unparse(node)))
                setattr(node, field, original)
    return {each.name: each for each in mutants}


def draw(count: int, seed: int) -> list[Mutant]:
    """A larger count with the same seed gives the same mutants first."""
    mutants = list(all_mutants().values())
    if count > len(mutants):
        raise UsageError(f"--mutants: the reference has only {len(mutants):,}")
    Random(seed).shuffle(mutants)
    return mutants[:count]


def find(name: str) -> Mutant:
    if name not in all_mutants():
        raise UsageError(
            f"there is no mutant {name!r}; give a name that `mrc selfcheck --mutants N` has printed"
        )
    return all_mutants()[name]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _codes_in(each)


@contextmanager
def applied(mutant: Mutant) -> Iterator[None]:
    """Changes the reference for the whole process, within a `with` block."""
    tree, functions = _parsed(mutant.module)
    node, field, value = list(_changes_in(functions[mutant.function]))[mutant.number - 1]
    setattr(node, field, value)
    module = importlib.import_module(f"{_PACKAGE}.{mutant.module}")
    member: Any = reduce(getattr, mutant.function.split("."), module)
    # A property, a cached property, a class method and a cache each wrap their function.
    holders = "fget", "func", "__func__", "__wrapped__"
    function = next((getattr(member, each) for each in holders if hasattr(member, each)), member)
    forget_results = getattr(member, "cache_clear", lambda: None)
    original = function.__code__
    codes = _codes_in(compile(tree, original.co_filename, "exec"))
    function.__code__ = next(each for each in codes if each.co_qualname == mutant.function)
    forget_results()
    try:
        yield
    finally:
        function.__code__ = original
        forget_results()
