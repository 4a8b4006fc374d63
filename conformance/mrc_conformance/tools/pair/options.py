"""What the user asks of a pair, and its limits."""

import re
from dataclasses import dataclass

from mrc_conformance.device.protocol.load import GUARD
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import excerpt

MOST_DEPTH = 8  # messages in flight on one QP, each way
_MOST_QPS, _MOST_SIZES = 4096, 256
_LARGEST = 8 << 20
_MOST_MEMORY = 16 << 30  # on each device's host
_LONGEST_S = 7 * 86_400
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


def parse_sizes(text: str) -> tuple[int, ...]:
    """Reads a list such as 1,4K,1MiB. Raises UsageError."""
    sizes = []
    for word in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:([km])i?)?b?\s*", word.lower())
        if not match:
            raise UsageError(f"--sizes: expected bytes, such as 100, 4K or 1M, found {excerpt(word)}")
        sizes.append(int(match[1]) * _UNITS[match[2] or ""])
    return tuple(sizes)


@dataclass(frozen=True)
class PairOptions:
    seconds: float
    qps: int
    sizes: tuple[int, ...]
    seed: int = 1
    timeout: int | None = None  # None means the profiles' `short_timeout`
    nscc: tuple[int, int] | None = None  # the base RTT in nanoseconds, and the largest window in bytes
    faults: bool = True

    def __post_init__(self) -> None:
        if not 0.1 <= self.seconds <= _LONGEST_S:
            raise UsageError(f"--time: expected 0.1 to {_LONGEST_S} seconds")
        if self.qps > _MOST_QPS:
            raise UsageError(f"--qps: the limit is {_MOST_QPS}")
        if len(self.sizes) > _MOST_SIZES or max(self.sizes) > _LARGEST:
            raise UsageError(f"--sizes: the limit is {_MOST_SIZES} sizes, of up to {_LARGEST >> 20}M each")
        memory = self.qps * 2 * MOST_DEPTH * (max(self.sizes) + len(GUARD))
        if memory > _MOST_MEMORY:
            raise UsageError(
                f"these QPs and sizes take {memory >> 30} GiB on each host, and the limit is "
                f"{_MOST_MEMORY >> 30}; lower --qps or the largest of --sizes"
            )
