"""The commands that a user gives. Their arguments may hold secrets, so reports name only the program."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from mrc_conformance.util.errors import UsageError

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")


def program_of(command: Sequence[str]) -> str:
    """Returns the name of a command's program, without its folder or arguments.

    The name ends at a space or an equals sign, since a whole line may have been typed as one word.
    """
    return PurePath(re.split(r"[\s=]", command[0].strip(), maxsplit=1)[0]).name


def expanded(command: Iterable[str]) -> list[str]:
    """Replaces each ${NAME} from the environment, and $${NAME} with ${NAME}. Raises UsageError if unset."""

    def value(match: re.Match[str]) -> str:
        escape, name = match.groups()
        if escape:
            return f"${{{name}}}"
        if name not in os.environ:
            raise UsageError(
                f"a command in the profile uses ${{{name}}}, which is not set; "
                f"set it, or write $${{{name}}} to pass that text on"
            )
        return os.environ[name]

    return [_VARIABLE.sub(value, word) for word in command]


def literal(command: Iterable[str]) -> tuple[str, ...]:
    """Escapes a command, so that `expanded` returns exactly these words."""
    return tuple(re.sub(r"\$(?=\{[A-Za-z_][A-Za-z0-9_]*\})", "$$", word) for word in command)
