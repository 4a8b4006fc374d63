"""A story is a list of steps. Steps are valid in any order, and name no QPN, key or address."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from mrc_conformance.device.profile.model import Encapsulation

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., None])
Choices = Mapping[str, Sequence[Any]]  # for each field; the first is the plainest, and the default
ORDINARY_PSN = 0x100000
EITHER = (False, True)
SOMETIMES = (False, False, True)
PICKS = (0, 0, 0, 1, 1, 2, 3, 5, -1, -1, -2)


class Side(StrEnum):
    """The role that the device has in a story."""

    RESPONDER = "responder"
    REQUESTOR = "requestor"


class Step(NamedTuple):
    name: str
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class Story:
    role: Side
    steps: tuple[Step, ...]
    envelope: Encapsulation = Encapsulation.IPV6
    pmtu: int = 256
    first_psn: int = ORDINARY_PSN
    short_timer: bool = False  # whether a requestor's ACK timer is short enough to run out
    seed: int = 1  # for payloads, entropy and the free header fields


def step(when: Callable[[Any], object] = lambda _: True, **choices: Sequence[Any]) -> Callable[[F], F]:
    """Marks a player's method as a step. `when` asks the player if there is anything to act on."""

    def mark(method: F) -> F:
        vars(method).update(when=when, choices=choices)
        return method

    return mark


def vocabulary_of(player: type) -> dict[str, Choices]:
    """Returns a player's steps by name, each with the choices for its fields."""
    return {name: member.choices for name, member in vars(player).items() if hasattr(member, "choices")}


def picked(items: Sequence[T], pick: int) -> T:
    """Returns the item at `pick`, which wraps around. 0 is the oldest, and -1 the newest."""
    return items[pick % len(items)]
