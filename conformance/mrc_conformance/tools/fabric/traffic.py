"""Turns a scenario's traffic pattern into flows, each with a source, a destination and its messages."""

from dataclasses import dataclass
from itertools import permutations
from random import Random

from mrc_conformance.tools.fabric.scenario import Pattern, Scenario


@dataclass(frozen=True)
class Demand:
    source: int
    destination: int
    messages: tuple[int, ...]  # the length of each message
    in_steps: bool = False  # if set, message n + 1 waits until the source has itself received n messages


def _pairs(scenario: Scenario, random: Random) -> list[tuple[int, int]]:
    endpoints = range(scenario.endpoints)
    match scenario.traffic.pattern:
        case Pattern.INCAST:
            return [(source, 0) for source in endpoints[1:]]
        case Pattern.ALL_REDUCE:
            return [(source, (source + 1) % len(endpoints)) for source in endpoints]
        case Pattern.PERMUTATION:
            ring = random.sample(endpoints, len(endpoints))
            return sorted(zip(ring, [*ring[1:], ring[0]], strict=True))
    return list(permutations(endpoints, 2))


def _messages(scenario: Scenario) -> tuple[int, ...]:
    traffic, size = scenario.traffic, 1024 * scenario.traffic.kib
    if traffic.pattern is Pattern.ALL_REDUCE:
        return (-(-size // scenario.endpoints),) * 2 * (scenario.endpoints - 1)
    whole, rest = divmod(size, 1024 * traffic.message_kib)
    return (1024 * traffic.message_kib,) * whole + (rest,) * bool(rest)


def demands(scenario: Scenario, random: Random) -> list[Demand]:
    messages, in_steps = _messages(scenario), scenario.traffic.pattern is Pattern.ALL_REDUCE
    return [Demand(*pair, messages, in_steps) for pair in _pairs(scenario, random)]


def size_of(scenario: Scenario) -> tuple[int, int]:
    """Returns the number of flows and their total size in bytes."""
    flows = len(_pairs(scenario, Random(0)))
    return flows, flows * sum(_messages(scenario))
