"""Where a requirement's rules, cases and seeded faults are written, for a reader who wants to check them."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mrc_conformance
from mrc_conformance.judge.registry import Rule

_ROOT = Path(mrc_conformance.__file__).parent.parent


@cache
def location(code: Callable[..., Any]) -> str:
    """Returns `file:line`. The path starts at the package, so it is the same in any installation."""
    path = Path(inspect.getfile(inspect.unwrap(code)))
    path = path.relative_to(_ROOT) if path.is_relative_to(_ROOT) else path
    return f"{path.as_posix()}:{inspect.getsourcelines(code)[1]}"


def description(rule: Rule) -> str:
    """Returns the rule's docstring on one line."""
    return " ".join((rule.check.__doc__ or "").split())
