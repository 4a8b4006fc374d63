"""Tells findings apart by their wording, whatever numbers they quote."""

import re

_NUMBER = r"(?:\*|[-+]?(?:0x[0-9A-Fa-f]+|[0-9]+))"
_NUMBERS = re.compile(f"{_NUMBER}(?:[.,: ]{{1,2}}{_NUMBER})*")
_MOST_WORDINGS = 16
ANYTHING = "*"


def wording(message: str) -> str:
    """Returns the message with each run of numbers replaced by *."""
    return _NUMBERS.sub(ANYTHING, message)


def add_message(messages: list[str], new: str) -> None:
    """Keeps one message of each wording, with * for the numbers that differed."""
    if new in messages:
        return
    words = wording(new)
    for place, known in enumerate(messages):
        if wording(known) == words:
            messages[place] = _merged(known, new)
            return
    if len(messages) < _MOST_WORDINGS:
        messages.append(new)
    elif ANYTHING not in messages:
        messages.append(ANYTHING)


def _merged(one: str, other: str) -> str:
    others = iter(_NUMBERS.findall(other))
    return _NUMBERS.sub(lambda number: number[0] if number[0] == next(others, None) else ANYTHING, one)
